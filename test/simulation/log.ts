import { binlog, lsn, TOAST } from "../support/events.js";
import type { Table, Values } from "./graph.js";
import type { Random } from "./random.js";
import { type Links, STORES } from "./rules.js";
import type { Traits } from "./traits.js";

export interface Row {
  readonly id: string;
  readonly account: string;
  readonly table: Table;
  /** `mark` is unique to each write. `note` is large, so it is left out of an update that keeps it. */
  readonly values: Values;
  readonly links: Links;
}

export interface Change {
  /** Debezium's letter, or `cascade` for a delete that the database does not log. */
  readonly op: "c" | "u" | "r" | "d" | "t" | "cascade";
  readonly account: string;
  readonly table: Table;
  /** A truncate has none. */
  readonly row?: Row;
  /** The columns that the event leaves out as unchanged, and the row's entry before, which has them. */
  readonly omitted?: { readonly columns: readonly string[]; readonly basis: Entry };
  /** The event nests too deeply to be accepted, but still names its row. */
  readonly isInvalid?: boolean;
}

export interface Entry extends Change {
  /** Commit order. */
  readonly order: number;
  readonly transaction: number;
  readonly followsFailover: boolean;
  readonly body: string | undefined;
  /** The number of messages that have been delivered once this has first been. */
  arrival: number;
  isDiscarded: boolean;
}

export const isUpsert = ({ op }: Change) => op === "c" || op === "u" || op === "r";

const FIRST_POSITION = 5_000_000;
const TOO_DEEP = JSON.parse(`${"[".repeat(70)}${"]".repeat(70)}`);

/** The database's changes, written as Debezium would write them. */
export class Log {
  readonly entries: Entry[] = [];
  hasFailedOver = false;
  #position = FIRST_POSITION;
  #time = 1_800_000_000_000;
  #transaction = 0;
  #written = 0;
  #coordinates: object;

  constructor(
    private readonly random: Random,
    private readonly has: Traits,
  ) {}

  /** The new server may be behind all of the old one's positions, or only some. */
  failOver() {
    this.hasFailedOver = true;
    this.#position = this.random.chance(0.5) ? 1000 : this.random.between(FIRST_POSITION, this.#position) - 7;
  }

  /** Starts a transaction. What is added next shares one position, as the halves of a key change do. */
  begin() {
    this.#transaction++;
    this.#time++;
    this.#position += 100;
    // In PostgreSQL a change may have been written long before the commit that precedes its own.
    const early = this.random.chance(0.3) ? 100 * this.random.between(0, 8) + 11 + (this.#transaction % 80) : 0;
    this.#moveTo(this.#position - (this.has.mysql ? 0 : early));
  }

  /** Goes on to another position in the same transaction. */
  nextStatement() {
    this.#moveTo(Math.max(this.#written, this.#position) + 1);
  }

  #moveTo(written: number) {
    const { mysql, transactions } = this.has;
    const name = mysql
      ? { gtid: `3e11fa47-71ca-11e1-9e33-c80aa9429562:${this.#transaction}` }
      : { txId: this.#transaction };
    this.#written = written;
    this.#coordinates = {
      ...(mysql ? binlog(written) : lsn(written, this.#position - 10)),
      ...(transactions && name),
      ts_ms: this.#time,
    };
  }

  add(change: Change): Entry {
    const { op, account, table, row, omitted, isInvalid = false } = change;
    const body = op === "cascade" ? undefined : this.#bodyOf(change);
    const [order, transaction, followsFailover] = [this.entries.length, this.#transaction, this.hasFailedOver];
    // biome-ignore format: one field a line would add nothing
    const entry = { op, account, table, row, omitted, isInvalid, order, transaction, followsFailover, body, arrival: Infinity, isDiscarded: false };
    this.entries.push(entry);
    return entry;
  }

  #bodyOf({ op, account, table, row, omitted, isInvalid }: Change) {
    // Debezium invents all of `before` but the key.
    const invented = op === "d" && { id: row.values.id, store_id: this.random.pick(STORES), mark: "invented" };
    const image = row && { ...(invented || row.values), ...(isInvalid && { deep: TOO_DEEP }) };
    for (const column of omitted?.columns ?? []) image[column] = TOAST;
    const [before, after] = op === "d" ? [image, null] : [null, image ?? null];
    const source = { name: account, db: "kds", table: table.name, ...this.#coordinates };
    return JSON.stringify({ before, after, source, op });
  }
}
