import { MAX_MESSAGE_BYTES } from "../../base/limits.js";

// Reads what the server sends on a replication connection, in version 1 of the pgoutput protocol. Values stay text.

/** A TOAST value that an update left alone, which the log does not have. */
export const UNCHANGED: unique symbol = Symbol("unchanged");
/** A value that is past the limit of a message by itself, and may be past that of a string. */
export const OVERSIZED: unique symbol = Symbol("oversized");

export type Value = string | null | typeof UNCHANGED | typeof OVERSIZED;

export interface TypedColumn {
  readonly name: string;
  readonly type: number;
  readonly modifier: number;
}

export interface RowFrame {
  readonly kind: "row";
  readonly op: "c" | "u" | "d";
  readonly lsn: bigint;
  readonly oid: number;
  /** The replica identity as it was, with null in other columns. An update has it if that changed, or is the whole row. */
  readonly old: Value[] | null;
  readonly values: Value[] | null;
  readonly bytes: number;
}

export type Frame =
  | { readonly kind: "keepalive"; readonly lsn: bigint; readonly wantsReply: boolean }
  | { readonly kind: "begin"; readonly commitLsn: bigint; readonly time: number; readonly xid: number }
  | { readonly kind: "commit"; readonly endLsn: bigint }
  /** Comes before a table's first change on a connection, and again when its definition may have changed. */
  | { readonly kind: "relation"; readonly oid: number; readonly columns: readonly TypedColumn[] }
  | RowFrame
  | { readonly kind: "truncate"; readonly lsn: bigint; readonly oids: readonly number[] };

/** The protocol counts microseconds from the year 2000. */
const EPOCH_MS = Date.UTC(2000, 0, 1);
/** After the letter w come two positions and a time. */
const PAYLOAD_AT = 25;

export function textOf(bytes: Buffer, start: number, end: number): string | typeof OVERSIZED {
  return end - start > MAX_MESSAGE_BYTES ? OVERSIZED : bytes.toString("utf8", start, end);
}

class Reader {
  constructor(
    private readonly bytes: Buffer,
    private at: number,
  ) {}

  skip(count: number): this {
    this.at += count;
    return this;
  }

  letter(): string {
    return String.fromCharCode(this.bytes.readUInt8(this.at++));
  }

  count(): number {
    return this.skip(2).bytes.readUInt16BE(this.at - 2);
  }

  number(): number {
    return this.skip(4).bytes.readUInt32BE(this.at - 4);
  }

  long(): bigint {
    return this.skip(8).bytes.readBigUInt64BE(this.at - 8);
  }

  name(): string {
    const start = this.at;
    this.at = this.bytes.indexOf(0, start) + 1;
    return this.bytes.toString("utf8", start, this.at - 1);
  }

  tuple(): Value[] {
    const values: Value[] = [];
    for (let left = this.count(); left > 0; left--) {
      const form = this.letter();
      if (form === "t") {
        const length = this.number();
        values.push(textOf(this.bytes, this.at, this.at + length));
        this.at += length;
      } else values.push(form === "u" ? UNCHANGED : null);
    }
    return values;
  }
}

/** Undefined for a frame that says nothing of rows, such as one that names a type or an origin. */
export function readFrame(bytes: Buffer): Frame | undefined {
  const reader = new Reader(bytes, 0);
  const carrier = reader.letter();
  const lsn = reader.long();
  if (carrier === "k") return { kind: "keepalive", lsn, wantsReply: bytes.at(-1) === 1 };
  const tag = reader.skip(PAYLOAD_AT - 9).letter();
  switch (tag) {
    case "B":
      return {
        kind: "begin",
        commitLsn: reader.long(),
        time: Number(BigInt.asIntN(64, reader.long()) / 1000n) + EPOCH_MS,
        xid: reader.number(),
      };
    case "C":
      return { kind: "commit", endLsn: reader.skip(9).long() };
    case "R": {
      const oid = reader.number();
      // The table's schema and name, which it may no longer have, and then its kind of replica identity.
      reader.name();
      reader.name();
      const columns = Array.from({ length: reader.skip(1).count() }, () => ({
        name: reader.skip(1).name(),
        type: reader.number(),
        modifier: reader.number() | 0,
      }));
      return { kind: "relation", oid, columns };
    }
    case "I":
    case "U":
    case "D": {
      const oid = reader.number();
      const old = reader.letter() === "N" ? null : reader.tuple();
      const values = tag === "D" ? null : reader.skip(old === null ? 0 : 1).tuple();
      return {
        kind: "row",
        op: tag === "I" ? "c" : tag === "U" ? "u" : "d",
        lsn,
        oid,
        old,
        values,
        bytes: bytes.length,
      };
    }
    case "T": {
      const length = reader.number();
      reader.skip(1);
      return { kind: "truncate", lsn, oids: Array.from({ length }, () => reader.number()) };
    }
    default:
      return undefined;
  }
}

/** Tells the server that everything before `lsn` is durable here, so that it may remove that log. */
export function statusFrame(lsn: bigint, wantsReply: boolean): Buffer {
  const bytes = Buffer.alloc(34, "r");
  for (const at of [1, 9, 17]) bytes.writeBigUInt64BE(lsn, at);
  bytes.writeBigInt64BE(BigInt(Date.now() - EPOCH_MS) * 1000n, 25);
  bytes.writeUInt8(Number(wantsReply), 33);
  return bytes;
}
