import { MappedTenant } from "../model/mapped-tenant.js";
import type { RawRow } from "./lines.js";
import { type BatchBody, compress } from "./raw.js";

interface RawUpsert extends RawRow {
  readonly image: string;
  /** As JSON. */
  readonly shape: string | null;
  /** The mapping's revision. */
  readonly revision: number;
  /** The parents that led to the store. */
  readonly path: readonly { readonly table: string; readonly key: string }[];
  /** As JSON. Null when no event of this row caused the change, as in a move. */
  readonly position: string | null;
}

/** Each piece is compressed on another thread while routing goes on. Joined, they are one gzip file. */
const PIECE_BYTES = 256 * 1024;

/** How the lines of one table begin. */
interface Head {
  readonly account: string;
  readonly shape: string | null;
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
  #bytes = Buffer.allocUnsafe(2048);
  #used = 0;
  readonly #shapes = new Map<string, number>();
  readonly #heads = new Map<string, Head>();

  constructor(
    readonly tenant: MappedTenant,
    readonly source: string,
  ) {
    MappedTenant.assert(tenant);
  }

  upsert({ account, table, key, store, image, shape, revision, path, position }: RawUpsert): void {
    let parents = "";
    for (const parent of path) parents += `${parents && ","}["${escaped(parent.table)}","${escaped(parent.key)}"]`;
    this.#add(
      `${this.#head(account, table, shape)},"key":"${escaped(key)}","store":"${escaped(store)}",` +
        `"revision":${revision},"path":[${parents}],"position":${position},"image":${image}}\n`,
    );
  }

  remove({ account, table, key, store }: RawRow): void {
    this.#add(`${JSON.stringify({ op: "remove", account, table, key, store })}\n`);
  }

  /** Compresses the lines that have been added so far. */
  async seal(): Promise<SealedBatch> {
    const { source, changes, size } = this;
    const { companyId, tenantId } = this.tenant;
    const shapes = `[${[...this.#shapes.keys()].join(",")}]`;
    const members = await Promise.all([...this.#pieces, compress(this.#bytes.subarray(0, this.#used))]);
    return { companyId, tenantId, source, changes, size, shapes, lines: Buffer.concat(members) };
  }

  #head(account: string, table: string, shape: string | null): string {
    const last = this.#heads.get(table);
    if (last?.account === account && last.shape === shape) return last.text;
    if (shape !== null && !this.#shapes.has(shape)) this.#shapes.set(shape, this.#shapes.size);
    const text = JSON.stringify({ op: "upsert", account, table, shape: shape && this.#shapes.get(shape) }).slice(0, -1);
    this.#heads.set(table, { account, shape, text });
    return text;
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
    const filled = this.#bytes.subarray(0, this.#used);
    if (this.#bytes.length >= PIECE_BYTES) {
      this.#pieces.push(compress(filled));
      this.#used = 0;
    }
    this.#bytes = Buffer.allocUnsafe(Math.max(Math.min(PIECE_BYTES, this.#bytes.length * 4), this.#used + needed));
    filled.copy(this.#bytes, 0, 0, this.#used);
  }
}

const SAFE = /^[\w-]*$/;

/** The inside of a JSON string. */
function escaped(text: string): string {
  return SAFE.test(text) ? text : JSON.stringify(text).slice(1, -1);
}
