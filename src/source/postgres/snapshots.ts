import type { DatabaseContext } from "../source.js";
import { type Definition, readCatalog } from "./catalog.js";
import type { Change } from "./changes.js";
import type { Reread, Snapshot } from "./cursor.js";
import { type Coordinates, Layout } from "./layout.js";
import type { Opened } from "./opening.js";
import type { Outgoing } from "./outgoing.js";
import { FIRST_PAGE_ROWS, Page, type Selection } from "./pages.js";
import { isAsPlanned, withSnapshotBegun, withSnapshotDone } from "./plan.js";
import { Visibility, writeWatermark } from "./positions.js";
import { isLockTimeout } from "./session.js";
import type { Types } from "./types.js";

// Tables are read a page at a time, beside the stream, and no transaction outlasts a page. Each page goes out at one place in
// the stream, and holds just what its rows were at that place:
// 1. The page is read, and then a watermark is written. Every commit that the page saw is before the watermark.
// 2. The stream goes on to the watermark. Each change that the page did not see is also applied to the page.
// 3. The page goes out, with the stream's position.
// No change is given between the start of step 1 and its end, and every earlier one is visible to it: see `changes.ts`.

/** Debezium's marks on the rows of a whole table. */
const MARKERS = ["first_in_data_collection", "true", "last_in_data_collection"];
const RETRY_MS = 1000;
const LOG_EVERY_MS = 10_000;
const MAX_REREAD_ROWS = 500;

interface Held {
  readonly page: Page;
  readonly watermark: bigint;
  /** Undefined for a page of the plan's first snapshot. */
  readonly rereads: readonly Reread[] | undefined;
}

/** Reads what the plan lists, and sends it. */
export class Snapshots {
  /** Set when a table is not as the plan has it. Whoever reads the catalog again clears it. */
  mayHaveChanged = false;
  #held: Held | undefined;
  #reading: Promise<void> | undefined;
  #limits = new Map<string, number>();
  #rereadLimit = MAX_REREAD_ROWS;
  #rereadLast = false;
  #retryAt = 0;
  #loggedAt = Date.now();
  #latestCommit = 0;

  constructor(
    private readonly opened: Opened,
    private readonly context: DatabaseContext,
    private readonly types: Types,
    private readonly outgoing: Outgoing,
  ) {}

  /** Where the stream must get to for the page in hand. */
  get watermark(): bigint | undefined {
    return this.#held?.watermark;
  }

  /** Waits for the page that is being read. Call it before giving a change, or using the session. */
  async settle(): Promise<void> {
    await this.#reading;
    this.#reading = undefined;
  }

  /** Begins to read the next page, if one is wanted. Call it between transactions. */
  readAhead(): void {
    const { snapshots, rereads } = this.outgoing.cursor.plan;
    if (this.#held || this.#reading || snapshots.length + rereads.length === 0 || Date.now() < this.#retryAt) return;
    this.#reading = this.#readNext();
    // It may fail while the router is busy. `settle` throws that.
    this.#reading.catch(() => {});
  }

  /** For when the plan has changed. */
  discard(): void {
    this.#held = undefined;
  }

  note(change: Change): void {
    this.#latestCommit = Math.max(this.#latestCommit, change.transaction.time);
    const page = this.#held?.page;
    if (page?.layout.table !== change.layout.table) return;
    page.apply(change);
    if (!page.isUsable) this.discard();
  }

  /** Sends the page in hand if the stream has reached its watermark, and tells whether it did. Call it between transactions. */
  send(): boolean {
    const held = this.#held;
    const { lsn, plan } = this.outgoing.cursor;
    if (held === undefined || lsn < held.watermark) return false;
    this.#held = undefined;
    const time = Math.max(held.page.visibility.time, this.#latestCommit);
    const at = { order: lsn + plan.shift, lsn, xid: null, time, snapshot: "incremental" };
    if (held.rereads !== undefined) this.#sendRereads(held.page, held.rereads, at);
    else if (plan.snapshots[0] !== undefined) this.#sendSnapshot(held.page, plan.snapshots[0], at);
    return true;
  }

  async #readNext(): Promise<void> {
    const { snapshots, rereads } = this.outgoing.cursor.plan;
    // They take turns, so that neither can keep the other waiting.
    const reread = this.#rereadLast && snapshots.length > 0 ? undefined : rereads[0];
    this.#rereadLast = reread !== undefined;
    try {
      if (reread !== undefined) await this.#readAgain(rereads.filter(({ table }) => table === reread.table));
      else if (snapshots[0] !== undefined) await this.#readOn(snapshots[0]);
    } catch (error) {
      if (!isLockTimeout(error)) throw error;
      this.#wait((reread ?? snapshots[0])?.table, "the snapshot waits for a lock on the table");
    }
  }

  async #readAgain(waiting: readonly Reread[]): Promise<void> {
    const rereads = waiting.slice(0, this.#rereadLimit);
    const page = await this.#read(waiting[0]?.table ?? "", { keys: rereads.map(({ key }) => key) });
    if (page === undefined) return;
    this.#rereadLimit = page.isLast ? MAX_REREAD_ROWS : Math.min(page.nextLimit, Math.ceil(rereads.length / 2));
    if (page.isLast) this.#held = { page, watermark: await writeWatermark(this.opened.session), rereads };
  }

  async #readOn({ table, partition, notBefore = 0n }: Snapshot): Promise<void> {
    const { outgoing, opened } = this;
    if (outgoing.cursor.progress === null) {
      if (notBefore > 0n && (await Visibility.read(opened.session)).oldestOpen < notBefore) {
        return this.#wait(table, "the snapshot waits for transactions that were open when the table was published");
      }
      outgoing.moveTo(withSnapshotBegun(outgoing.cursor));
    }
    const after = outgoing.cursor.progress?.after ?? null;
    const page = await this.#read(table, { after, partition, limit: this.#limits.get(table) ?? FIRST_PAGE_ROWS });
    if (page === undefined) return;
    this.#limits.set(table, page.nextLimit);
    this.#held = { page, watermark: await writeWatermark(opened.session), rereads: undefined };
  }

  async #read(table: string, selection: Selection): Promise<Page | undefined> {
    const { session, origin, follower } = this.opened;
    const { cursor } = this.outgoing;
    const only = new Map([...this.context.tables].filter(([name]) => name === table));
    const isPlanned = (one: Definition | undefined): one is Definition => one !== undefined && isAsPlanned(cursor, one);
    const isCurrent = async (): Promise<boolean> =>
      isPlanned((await readCatalog(session, only, cursor.plan.slot)).definitions.get(table));
    const definition = follower.definitions.get(table);
    const layout = isPlanned(definition) ? await Layout.of(origin, this.types, definition) : undefined;
    const page = layout && (await Page.read(session, layout, selection, isCurrent));
    if (page === undefined) this.mayHaveChanged = true;
    return page;
  }

  #wait(table: string | undefined, message: string): void {
    this.#retryAt = Date.now() + RETRY_MS;
    if (this.#isTimeToLog()) this.context.log.warn({ source: this.context.name, table }, message);
  }

  #isTimeToLog(): boolean {
    if (Date.now() - this.#loggedAt < LOG_EVERY_MS) return false;
    this.#loggedAt = Date.now();
    return true;
  }

  #sendRereads(page: Page, done: readonly Reread[], at: Coordinates): void {
    const { outgoing } = this;
    const { cursor } = outgoing;
    const transport = { slot: cursor.plan.slot, snapshot: page.layout.table };
    for (const { values } of page.entries()) outgoing.add(page.layout.message("r", values, at, transport), cursor);
    const sent = new Set(done);
    outgoing.moveTo({
      ...cursor,
      plan: { ...cursor.plan, rereads: cursor.plan.rereads.filter((one) => !sent.has(one)) },
    });
  }

  #sendSnapshot(page: Page, { table, partition, sweep, estimate }: Snapshot, at: Coordinates): void {
    const { outgoing } = this;
    const { cursor } = outgoing;
    const { slot } = cursor.plan;
    const entries = page.entries();
    let rows = cursor.progress?.rows ?? 0;
    const last = page.isLast ? rows + entries.length : undefined;
    const [first, middle, final] = MARKERS.map((snapshot) => (partition === undefined ? { ...at, snapshot } : at));
    for (const { key, values } of entries) {
      const marked = (++rows === last ? final : rows === 1 ? first : middle) ?? at;
      const message = page.layout.message("r", values, marked, { slot, snapshot: table, row: rows });
      outgoing.add(message, { lsn: cursor.lsn, skip: 0, progress: { after: key, rows }, plan: cursor.plan });
    }
    outgoing.moveTo({ ...cursor, progress: { after: page.lastKey ?? cursor.progress?.after ?? null, rows } });
    const report = { source: this.context.name, table, rows };
    if (!page.isLast) {
      if (this.#isTimeToLog()) this.context.log.info({ ...report, estimated_rows: estimate }, "reading the table");
      return;
    }
    const done = withSnapshotDone(outgoing.cursor);
    // Every row that the table has has now had an event since the sweep's position, so a truncate there removes just the others.
    // Its lsn puts it below the changes of a transaction that commits at that very position.
    const truncate = sweep && { ...sweep, lsn: 1n, xid: null, snapshot: "false" };
    if (truncate) outgoing.add(page.layout.message("t", [], truncate, { slot, snapshot: table }), done);
    else outgoing.moveTo(done);
    this.context.log.info(report, partition === undefined ? "read the table" : "read a new partition of the table");
  }
}
