import type { PostgresSourceConfig } from "../../config/postgres-source.js";
import type { Chunk, DatabaseContext, Source } from "../source.js";
import { type Change, Changes, messagesOf } from "./changes.js";
import { type Cursor, readCursor } from "./cursor.js";
import { type Opened, openDatabase } from "./opening.js";
import { Outgoing } from "./outgoing.js";
import { pageKeyIn } from "./pages.js";
import { UNCHANGED } from "./pgoutput.js";
import { hasTooManyRereads, ownersOf, withChangeAt, withLeafSeen, withReread } from "./plan.js";
import { writeWatermark } from "./positions.js";
import { isLockTimeout } from "./session.js";
import { Snapshots } from "./snapshots.js";
import { Types } from "./types.js";

const REQUESTS_EVERY_MS = 1000;
/** The log does not show every change to a table's definition, so the catalog is also read this often. */
const REVIEW_EVERY_MS = 10_000;

export async function openPostgresSource(config: PostgresSourceConfig, context: DatabaseContext): Promise<Source> {
  const opened = await openDatabase(config, context);
  try {
    return new PostgresSource(opened, context, await writeWatermark(opened.session));
  } catch (error) {
    await Promise.all([opened.replication.close(), opened.session.close()]);
    throw error;
  }
}

/**
 * Reads a database's log and tables as the one ordered stream that Debezium would send.
 * The slot is told only of positions that the state has committed. So it is never ahead of the state that it belongs to.
 */
class PostgresSource implements Source {
  readonly #outgoing: Outgoing;
  readonly #changes: Changes;
  readonly #snapshots: Snapshots;
  #askedAt = 0;
  #reviewedAt = 0;

  constructor(
    private readonly opened: Opened,
    private readonly context: DatabaseContext,
    /** Where the log ended when the source was opened. */
    private readonly end: bigint,
  ) {
    const { origin, session, replication, cursor } = opened;
    const types = new Types(session);
    this.#outgoing = new Outgoing(cursor);
    this.#changes = new Changes(origin, session, types, replication, cursor);
    this.#snapshots = new Snapshots(opened, context, types, this.#outgoing);
    this.#follow();
  }

  async read(waitMs: number): Promise<Chunk> {
    const deadline = Date.now() + waitMs;
    const isOver = (): boolean => this.context.once && this.#isCaughtUp();
    let isQuiet = false;
    while (this.#outgoing.isEmpty && !isOver()) {
      isQuiet = await this.#step(Math.max(0, deadline - Date.now()));
      if (Date.now() >= deadline) break;
    }
    return this.#outgoing.take(isOver() || (isQuiet && this.#isCaughtUp()), isOver());
  }

  async committed(cursor: string | null): Promise<void> {
    const lsn = readCursor(cursor)?.lsn;
    if (lsn !== undefined) this.opened.replication.confirm(lsn);
  }

  async close(): Promise<void> {
    await Promise.all([this.opened.replication.close(), this.opened.session.close()]);
  }

  /** Whether all that the database had at the opening has been given. */
  #isCaughtUp(): boolean {
    const { lsn, skip, plan } = this.#outgoing.cursor;
    const hasWork = plan.snapshots.length > 0 || plan.rereads.some((one) => one.lsn < this.end);
    return this.#reviewedAt > 0 && !this.#changes.mayHaveChanged && lsn >= this.end && skip === 0 && !hasWork;
  }

  /** Sends a page, or the changes that have come. True if there was nothing to do. */
  async #step(waitMs: number): Promise<boolean> {
    const snapshots = this.#snapshots;
    await snapshots.settle();
    if (this.#outgoing.cursor.skip === 0) {
      await this.#review();
      const sent = snapshots.send();
      // The server reads the next page while the router works on this one. No page could go out before the backlog.
      if (this.#outgoing.cursor.lsn >= this.end) snapshots.readAhead();
      if (sent) return false;
      await snapshots.settle();
    }
    const { lsn, skip } = this.#outgoing.cursor;
    // A transaction that was begun is ended first, so that a review or a page gets its turn under any load.
    const until = skip > 0 ? lsn : lsn < this.end ? this.end : snapshots.watermark;
    const taken = await this.#changes.take(waitMs, until);
    for (const one of taken) {
      const { cursor } = this.#outgoing;
      if (one.kind === "change") this.#send(one);
      else if (one.lsn > cursor.lsn) this.#outgoing.moveTo({ ...cursor, lsn: one.lsn, skip: 0 });
    }
    return taken.length === 0;
  }

  /** Takes on requests for snapshots, and changes to the tables' definitions. */
  async #review(): Promise<void> {
    const { cursor } = this.#outgoing;
    const now = Date.now();
    const isDue =
      now - this.#reviewedAt >= REVIEW_EVERY_MS ||
      this.#changes.mayHaveChanged ||
      this.#snapshots.mayHaveChanged ||
      hasTooManyRereads(cursor);
    if (!isDue && now - this.#askedAt < REQUESTS_EVERY_MS) return;
    this.#askedAt = now;
    const requests = await this.context.requests(cursor.plan.lastRequest);
    if (!isDue && requests.length === 0) return;
    this.#changes.mayHaveChanged = false;
    this.#snapshots.mayHaveChanged = false;
    const reviewed = await this.opened.follower.review(cursor, requests).catch((error: unknown) => {
      // A table is being altered. The stream need not wait for that, unless this is the first look.
      if (isLockTimeout(error) && this.#reviewedAt > 0) return cursor;
      throw error;
    });
    this.#reviewedAt = Date.now();
    if (reviewed !== cursor) {
      this.#snapshots.discard();
      this.#outgoing.moveTo(reviewed);
    }
    this.#follow();
  }

  #follow(): void {
    const planned = new Map(this.#outgoing.cursor.plan.tables);
    const followed = [...this.opened.follower.definitions.values()].filter(
      ({ name, oid }) => planned.get(name)?.oid === oid,
    );
    const givers = new Set([...ownersOf(this.context.tables).values()].flat());
    this.#changes.follow(
      followed,
      followed.filter(({ name }) => givers.has(name)),
    );
  }

  #send(change: Change): void {
    const { layout, transaction, step } = change;
    const outgoing = this.#outgoing;
    const was = outgoing.cursor;
    const lsn = transaction.commitLsn;
    const timed = was.skip === 0 ? withChangeAt(was, transaction.time) : was;
    if (was.plan.snapshots.some(({ table, afterGap }) => afterGap && table === layout.table)) {
      outgoing.moveTo({ ...timed, lsn, skip: step });
      return;
    }
    this.#snapshots.note(change);
    const placed = change.leaf === undefined ? timed : withLeafSeen(timed, layout.table, change.leaf);
    this.#changes.mayHaveChanged ||= placed !== timed;
    const { progress, plan } = this.#withRereadOf(change, placed);
    const messages = messagesOf(change, plan);
    for (const [at, message] of messages.entries()) {
      const skip = step - (messages.length - 1 - at);
      if (lsn > was.lsn || skip > was.skip) outgoing.add(message, { lsn, skip, progress, plan });
    }
  }

  /**
   * A row that a snapshot has yet to reach may get a page key that the snapshot has passed. If that update leaves a TOAST value
   * out, nothing would ever bring the value. Such a row is read again, as is one whose generated values are not known.
   */
  #withRereadOf({ op, layout, old, values, isStale, transaction }: Change, cursor: Cursor): Cursor {
    if (!isStale && (op !== "u" || old === null || !values.includes(UNCHANGED))) return cursor;
    const { snapshots, rereads } = cursor.plan;
    const isBeingRead = [...snapshots, ...rereads].some(({ table }) => table === layout.table);
    const escapes = isBeingRead && old !== null && layout.pageKey.some((at) => old[at] !== values[at]);
    // A page key that the log lacks was made since, and the whole table is being read for that.
    const hasKey = layout.pageKey.length > 0 && layout.pageKey.every((at) => typeof values[at] === "string");
    if (!hasKey || !(isStale || escapes)) return cursor;
    return withReread(cursor, { table: layout.table, key: pageKeyIn(layout, values), lsn: transaction.commitLsn });
  }
}
