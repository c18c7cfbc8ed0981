import { setTimeout } from "node:timers/promises";
import type { Message } from "../../model/message.js";
import { type Definition, readFingerprint } from "./catalog.js";
import type { Plan } from "./cursor.js";
import { addGenerated } from "./generated.js";
import { Layout, loggedColumnsOf, type Origin, signatureOf } from "./layout.js";
import { type Frame, type RowFrame, type TypedColumn, UNCHANGED, type Value } from "./pgoutput.js";
import { type Position, Visibility } from "./positions.js";
import type { Replication } from "./replication.js";
import type { Session } from "./session.js";
import type { Types } from "./types.js";

export type Transaction = Extract<Frame, { kind: "begin" }>;

export interface Change {
  readonly kind: "change";
  readonly op: "c" | "u" | "d" | "t";
  readonly layout: Layout;
  /** The replica identity as it was, where the log has that. */
  readonly old: readonly Value[] | null;
  /** Empty for a delete or a truncate. */
  readonly values: Value[];
  /** See `generated.ts`. */
  isStale: boolean;
  /** The partition that it is in, if it is the first change there that the connection has had. */
  readonly leaf: number | undefined;
  readonly lsn: bigint;
  readonly transaction: Transaction;
  /** The `skip` of the position that follows it. */
  readonly step: number;
}

/** Every transaction that committed before `lsn` has been given. */
export interface Boundary {
  readonly kind: "boundary";
  readonly lsn: bigint;
}

/** How often the server is asked which transactions are visible, at most. */
const VISIBILITY_EVERY_MS = 25;

/**
 * The changes of the followed tables, in commit order, with whole rows but for unchanged TOAST values.
 *
 * A transaction is given only once other sessions can see it. The log has a commit a moment before that, or much longer if the
 * commit waits for a standby. A page of a snapshot that was read in between would lack the change, and undo it.
 */
export class Changes {
  /** Set when the definitions may be out of date. Whoever reads the catalog again clears it. */
  mayHaveChanged = false;
  #definitions = new Map<number, Definition>();
  readonly #logged = new Map<number, readonly TypedColumn[]>();
  readonly #layouts = new Map<number, Layout>();
  #frames: Frame[] = [];
  #next = 0;
  #transaction: Transaction | undefined;
  #count = 0;
  #visibility: Visibility | undefined;
  #askedAt = 0;
  #watched: readonly Definition[] = [];
  #fingerprint = "";
  #lastRelation: number | undefined;

  constructor(
    private readonly origin: Origin,
    private readonly session: Session,
    private readonly types: Types,
    private readonly replication: Replication,
    private readonly start: Position,
  ) {}

  /** The changes of any other table are left out. `watched` are those that give others their owners. */
  follow(definitions: Iterable<Definition>, watched: readonly Definition[] = []): void {
    this.#watched = watched;
    this.#definitions = new Map([...definitions].map((one) => [one.oid, one]));
    this.#layouts.clear();
  }

  /** Gives what has come, as far as the first boundary at or past `until`. Waits up to `waitMs` if nothing has. */
  async take(waitMs: number, until: bigint | undefined): Promise<(Change | Boundary)[]> {
    if (this.#next === this.#frames.length) [this.#frames, this.#next] = [await this.replication.take(waitMs), 0];
    const taken: (Change | Boundary)[] = [];
    for (let frame = this.#frames[this.#next]; frame !== undefined; frame = this.#frames[++this.#next]) {
      if (frame.kind === "begin") {
        if (!this.#visibility?.shows(frame.xid) && !(await this.#mayBegin(frame.xid))) break;
        [this.#transaction, this.#count] = [frame, 0];
      } else if (frame.kind === "relation") this.#noteColumns(frame.oid, frame.columns);
      else if (frame.kind === "row") {
        const layout = this.#layouts.get(frame.oid) ?? (await this.#layoutOf(frame.oid));
        this.#add(taken, layout, frame);
      } else if (frame.kind === "truncate") {
        for (const oid of frame.oids) {
          this.#add(taken, await this.#layoutOf(oid), { op: "t", lsn: frame.lsn, old: null, values: null });
        }
      } else if (frame.kind === "commit" || this.#transaction === undefined) {
        const lsn = frame.kind === "commit" ? frame.endLsn : frame.lsn;
        this.#transaction = undefined;
        // The server starts some way back, to find the transactions that were open, and its keepalives tell of that.
        if (lsn <= this.start.lsn) continue;
        taken.push({ kind: "boundary", lsn });
        if (until !== undefined && lsn >= until) {
          this.#next++;
          break;
        }
      }
    }
    await this.#addGenerated(taken);
    return taken;
  }

  /**
   * DDL can give a parent's rows other owners, and log nothing. A child that follows must not be given before that is known. So if a
   * watched table has changed, the transaction is left for the next call, and the catalog is read in between.
   */
  async #mayBegin(xid: number): Promise<boolean> {
    const waitMs = this.#askedAt + VISIBILITY_EVERY_MS - performance.now();
    if (waitMs > 0) await setTimeout(waitMs);
    this.#askedAt = performance.now();
    this.#visibility = await Visibility.read(this.session);
    const before = this.#fingerprint;
    this.#fingerprint = await readFingerprint(this.session, this.#watched);
    this.mayHaveChanged ||= this.#fingerprint !== before;
    return this.#visibility.shows(xid) && this.#fingerprint === before;
  }

  #noteColumns(oid: number, columns: readonly TypedColumn[]): void {
    this.#logged.set(oid, columns);
    this.#lastRelation = oid;
    this.#layouts.delete(oid);
    const definition = this.#definitions.get(oid);
    if (definition && signatureOf(loggedColumnsOf(definition)) !== signatureOf(columns)) this.mayHaveChanged = true;
  }

  async #layoutOf(oid: number): Promise<Layout | undefined> {
    const definition = this.#definitions.get(oid);
    if (definition === undefined) return undefined;
    const layout = await Layout.of(this.origin, this.types, definition, this.#logged.get(oid));
    this.#layouts.set(oid, layout);
    return layout;
  }

  #add(
    taken: (Change | Boundary)[],
    layout: Layout | undefined,
    { op, lsn, old, values }: Pick<RowFrame, "lsn" | "old" | "values"> & Pick<Change, "op">,
  ): void {
    const transaction = this.#transaction;
    if (transaction === undefined) throw new Error("the source database sent a change outside a transaction");
    // Changes of every table count, so that a position means the same under another configuration.
    const step = 2 * ++this.#count;
    // The server describes a partition's root, then the partition, and then sends the change under the root's name.
    const leaf = op !== "t" && layout?.definition.isPartitioned ? this.#lastRelation : undefined;
    this.#lastRelation = undefined;
    if (layout === undefined || (step <= this.start.skip && transaction.commitLsn === this.start.lsn)) return;
    // A null in the old row is a column outside the replica identity, since a null is never stored out of line.
    const filled =
      old === null ? values : values?.map((value, at) => (value === UNCHANGED ? (old[at] ?? value) : value));
    taken.push({ kind: "change", op, layout, old, values: filled ?? [], isStale: false, leaf, lsn, transaction, step });
  }

  async #addGenerated(taken: readonly (Change | Boundary)[]): Promise<void> {
    const byLayout = new Map<Layout, Change[]>();
    for (const one of taken) {
      if (one.kind === "boundary" || one.layout.generated.length === 0 || one.values.length === 0) continue;
      if (byLayout.get(one.layout)?.push(one) === undefined) byLayout.set(one.layout, [one]);
    }
    for (const [layout, rows] of byLayout) await addGenerated(this.session, layout, rows);
  }
}

/** Whether an update gave its row another key. */
export function changesKey({ op, old, values, layout }: Change): boolean {
  return op === "u" && old !== null && layout.rowKey.some((at) => old[at] !== null && old[at] !== values[at]);
}

/** Debezium sends a change of key as a delete and a create, at one position. */
export function messagesOf(change: Change, { slot, shift }: Plan): Message[] {
  const { op, layout, old, values, lsn, transaction, step } = change;
  const { commitLsn, xid, time } = transaction;
  const at = { order: commitLsn + shift, lsn, xid, time, snapshot: "false" };
  const transport = { slot, xid, change: step / 2 };
  if (op !== "d" && !changesKey(change)) return [layout.message(op, values, at, transport)];
  const deleted = layout.message("d", old ?? [], at, transport);
  return op === "d" ? [deleted] : [deleted, layout.message("c", values, at, transport)];
}
