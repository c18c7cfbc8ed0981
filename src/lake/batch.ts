import { flat } from "../base/flat.js";
import type { Delivery, HistoryMark, Removal } from "../model/delivery.js";
import type { RowRef } from "../model/link.js";
import { MappedTenant } from "../model/mapped-tenant.js";
import { type BatchBody, compress } from "./raw.js";

/** A full piece is compressed on another thread while routing goes on. Joined, the pieces are one gzip file. */
const PIECE_BYTES = 256 * 1024;
/** A piece's buffer lives long enough that only a full collection would free it, so it is used again instead. */
const spareBuffers: Buffer[] = [];
const MAX_SPARE = 64;

/** How the lines of one table begin, up to the quote that opens the key. */
interface Head {
  readonly account: string;
  readonly shape: string | null;
  readonly isHistory: boolean;
  readonly text: string;
}

/** A finished batch. Plain data, so that it can pass to another thread. Its commit gives it an id and a sequence. */
export interface SealedBatch extends BatchBody {
  readonly companyId: string;
  readonly tenantId: string;
  readonly source: string;
  readonly changes: number;
  /** Bytes before compression. */
  readonly size: number;
}

/** One tenant's share of a routing window. */
export class Batch {
  changes = 0;
  /** Bytes before compression. */
  size = 0;
  readonly #pieces: Promise<Buffer>[] = [];
  /** Lines are kept as bytes, as a string made of many would burden the garbage collector. */
  #bytes: Buffer = Buffer.allocUnsafe(2048);
  #used = 0;
  readonly #shapes = new Map<string, number>();
  readonly #heads = new Map<string, Head>();

  constructor(
    readonly tenant: MappedTenant,
    readonly source: string,
  ) {
    MappedTenant.assert(tenant);
  }

  upsert(row: Delivery): void {
    const { account, table, key, store, image, shape, revision, path, position, history } = row;
    this.#add(
      `${this.#head(account, table, shape, history !== undefined)}${escaped(key)}${afterKey(store)}${revision},"path":[${refsOf(path)}]` +
        `${evidenceOf(row)}${markOf(history)},"position":${position},"image":${image}}\n`,
    );
  }

  remove({ account, table, key, store, masked, shared, reason, position, history }: Removal): void {
    const head = {
      op: "remove",
      account,
      table,
      shape: history && this.#numberOf(history.shape),
      history: history && true,
    };
    const start = JSON.stringify({ ...head, key, store, masked, shared, reason }).slice(0, -1);
    this.#add(`${start}${markOf(history)},"position":${position}${history ? `,"key_values":${history.image}` : ""}}\n`);
  }

  /** Compresses the lines that have been added so far. */
  async seal(): Promise<SealedBatch> {
    const { source, changes, size } = this;
    const { companyId, tenantId } = this.tenant;
    const shapes = `[${[...this.#shapes.keys()].join(",")}]`;
    this.#endPiece();
    const members = await Promise.all(this.#pieces);
    return { companyId, tenantId, source, changes, size, shapes, lines: Buffer.concat(members) };
  }

  #head(account: string, table: string, shape: string | null, isHistory: boolean): string {
    const last = this.#heads.get(table);
    if (last?.account === account && last.shape === shape && last.isHistory === isHistory) return last.text;
    const head = { op: "upsert", account, table, shape: this.#numberOf(shape), history: isHistory || undefined };
    const text = JSON.stringify({ ...head, key: "" }).slice(0, -'"}'.length);
    this.#heads.set(table, { account, shape, isHistory, text });
    return text;
  }

  #numberOf(shape: string | null): number | null {
    if (shape === null) return null;
    const number = this.#shapes.get(shape) ?? this.#shapes.size;
    this.#shapes.set(shape, number);
    return number;
  }

  #add(line: string): void {
    if (this.#used + line.length * 3 > this.#bytes.length) this.#makeRoom(Buffer.byteLength(line));
    const bytes = this.#bytes.write(line, this.#used);
    this.#used += bytes;
    this.size += bytes;
    this.changes++;
  }

  #makeRoom(needed: number): void {
    if (this.#used + needed <= this.#bytes.length) return;
    const size = Math.min(PIECE_BYTES, this.#bytes.length * 4);
    if (this.#bytes.length >= PIECE_BYTES) this.#endPiece();
    const filled = this.#bytes.subarray(0, this.#used);
    this.#bytes = bufferOf(Math.max(size, this.#used + needed));
    filled.copy(this.#bytes);
  }

  #endPiece(): void {
    const bytes = this.#bytes;
    const release = (): void => {
      if (bytes.length === PIECE_BYTES && spareBuffers.length < MAX_SPARE) spareBuffers.push(bytes);
    };
    this.#pieces.push(compress(bytes.subarray(0, this.#used)).finally(release));
    this.#bytes = Buffer.alloc(0);
    this.#used = 0;
  }
}

function bufferOf(size: number): Buffer {
  return (size === PIECE_BYTES ? spareBuffers.pop() : undefined) ?? Buffer.allocUnsafe(size);
}

function refsOf(rows: readonly RowRef[]): string {
  let text = "";
  for (const { table, key } of rows) text += `${text && ","}${beforeKey(table)}${escaped(key)}"]`;
  return text;
}

/** The members that only some lines have. Written by hand, as this is done for every row. A rank needs no escapes. */
function evidenceOf({ also, masked, shared, isNew, isRepeat, grounds, after }: Delivery): string {
  let text = isNew ? ',"new":true' : isRepeat ? ',"repeat":true' : "";
  if (also !== undefined) text += `,"also":${JSON.stringify(also)}`;
  if (masked) text += ',"masked":true';
  if (shared) text += ',"shared":true';
  if (grounds !== undefined) {
    const { since, claim } = grounds;
    text += since.rank === null ? `,"since":[null,${since.time}]` : `,"since":["${since.rank}",${since.time}]`;
    if (claim !== undefined) text += claim === "some" ? ',"claim":"some"' : `,"claim":[${refsOf(claim)}]`;
  }
  return after > 0 ? `${text},"after":${after}` : text;
}

function markOf(history: HistoryMark | undefined): string {
  return history === undefined
    ? ""
    : `,"order":${history.order},"at":${history.at}${history.restates ? ',"restates":true' : ""}`;
}

const SAFE = /^[\w-]*$/;

/** The inside of a JSON string. */
function escaped(text: string): string {
  return SAFE.test(text) ? text : JSON.stringify(text).slice(1, -1);
}

const MAX_NAMES = 20_000;

/** For the part of a line that depends on a name alone. A line of fewer parts is quicker to join. */
function byName(make: (quoted: string) => string): (name: string) => string {
  const texts = new Map<string, string>();
  return (name) => {
    let text = texts.get(name);
    if (text === undefined) {
      if (texts.size === MAX_NAMES) texts.clear();
      text = flat(make(JSON.stringify(name)));
      // A copy, as a name that was cut from a message would keep its source's whole block alive.
      texts.set(structuredClone(name), text);
    }
    return text;
  };
}

const afterKey = byName((store) => `","store":${store},"revision":`);
const beforeKey = byName((table) => `[${table},"`);
