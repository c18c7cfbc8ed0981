import type { Session } from "./session.js";

/** A place in the log between two changes. */
export interface Position {
  /** Every transaction whose commit record starts before this is behind it. */
  readonly lsn: bigint;
  /**
   * So are this many steps of the transaction whose commit record starts at `lsn`. Zero between transactions.
   * Each change has two steps, as a change of key makes two messages.
   */
  readonly skip: number;
}

export function lsnText(lsn: bigint): string {
  return `${(lsn >> 32n).toString(16)}/${(lsn & 0xffffffffn).toString(16)}`.toUpperCase();
}

/** A `pg_lsn` as SQL that gives its number. */
export function lsnNumber(expression: string): string {
  return `(${expression} - '0/0'::pg_lsn)::text`;
}

/**
 * Gives a position that is past every commit so far. Reading the log's end would not do: the server streams only what it has
 * flushed, and with `synchronous_commit = off` a commit is visible before that. So this commits an empty message, which touches no table.
 */
export async function writeWatermark(session: Session): Promise<bigint> {
  const write = "pg_logical_emit_message(true, 'tenant-cdc', '')";
  return BigInt((await session.row<{ lsn: string }>(`select ${lsnNumber(write)} as lsn`)).lsn);
}

/** Which committed transactions a statement could see, and when that was by the server's clock. */
export class Visibility {
  /** The oldest transaction that was still open. */
  readonly oldestOpen: bigint;
  /** The first transaction that had not ended, of those after the last that had. */
  readonly next: bigint;
  readonly #open: ReadonlySet<number>;
  readonly #nextInLog: number;

  private constructor(
    snapshot: string,
    readonly time: number,
  ) {
    const [oldest = "", next = "", open = ""] = snapshot.split(":");
    this.oldestOpen = BigInt(oldest);
    this.next = BigInt(next);
    this.#nextInLog = inLog(next);
    this.#open = new Set(open === "" ? [] : open.split(",").map(inLog));
  }

  static async read(session: Session): Promise<Visibility> {
    const { snapshot, time } = await session.row<{ snapshot: string; time: number }>(
      "select pg_current_snapshot()::text as snapshot, floor(extract(epoch from clock_timestamp()) * 1000)::float8 as time",
    );
    return new Visibility(snapshot, time);
  }

  /** `xid` is a committed transaction's, as the log has it. Those numbers wrap around, so the difference is what compares. */
  shows(xid: number): boolean {
    return ((xid - this.#nextInLog) | 0) < 0 && !this.#open.has(xid);
  }
}

function inLog(xid: string): number {
  return Number(BigInt.asUintN(32, BigInt(xid)));
}
