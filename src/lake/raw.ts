import { promisify } from "node:util";
import { type Gunzip, gunzip, gzip } from "node:zlib";
import { codeOf } from "../base/errors.js";
import type { Change } from "../model/change.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import type { Shape } from "../values/shape.js";

export const FORMAT = 1;

/** The first line of a raw object. Each later line is one change. */
interface Header {
  readonly format: number;
  readonly batch: string;
  readonly company_id: string;
  readonly tenant_id: string;
  readonly source: string;
  readonly shapes: readonly Shape[];
  /** Set by a purge that could read only a part of the object. */
  readonly damaged?: true;
}

export interface RawRow {
  readonly account: string;
  readonly table: string;
  readonly key: string;
  /** The store under which this tenant has, or had, the row. */
  readonly store: string;
}

/** One output buffer for the whole of it, since each further one costs a turn of a busy event loop. */
export function compress(content: string | Buffer): Promise<Buffer> {
  return promisify(gzip)(content, { level: 1, chunkSize: Math.max(1024, content.length >> 1) });
}

/** Undefined if the object is damaged. */
export async function decompress(object: Buffer): Promise<string | undefined> {
  const options = { chunkSize: Math.min(object.length * 8 + 1024, 1 << 24), info: true };
  const inflating: Promise<unknown> = promisify(gunzip)(object, options);
  const inflated = await (inflating as Promise<{ buffer: Buffer; engine: Gunzip }>).catch(unlessDamaged);
  // zlib takes a zero where a member should start for padding, and silently leaves the rest unread.
  return inflated?.engine.bytesWritten === object.length ? inflated.buffer.toString() : undefined;
}

export function unlessDamaged(error: unknown): undefined {
  if (codeOf(error) !== "Z_DATA_ERROR" && codeOf(error) !== "Z_BUF_ERROR") throw error;
  return undefined;
}

/** Undefined if the first line is no header. */
export function parseHeader(text: string): Header | undefined {
  let header: Header | null;
  try {
    header = JSON.parse(text.slice(0, text.indexOf("\n") + 1));
  } catch {
    return undefined;
  }
  if (typeof header?.format !== "number") return undefined;
  if (header.format > FORMAT) throw new Error(`a raw object has format ${header.format}. Upgrade tenant-cdc`);
  return header;
}

export interface RawChange extends Change {
  /** Names the source, account and table together. */
  readonly scope: string;
  readonly line: string;
}

interface Head {
  readonly scope: string;
  readonly account: string;
  readonly table: string;
  readonly shape: Shape | null;
}

/** Reads the raw objects of one tenant, giving equal shapes as one object. */
export class RawReader {
  readonly #shapes = new Map<string, Shape>();

  constructor(private readonly tenant: MappedTenant) {}

  /** False if the text is not the whole of that batch, which may show only after some changes were taken. */
  read(text: string, batchId: string, take: (change: RawChange) => void): boolean {
    const header = parseHeader(text);
    if (header?.batch !== batchId || header.tenant_id !== this.tenant.tenantId || header.damaged) return false;
    try {
      return this.#readLines(text, header, take);
    } catch (error) {
      // Its message would quote the line.
      if (error instanceof SyntaxError) return false;
      throw error;
    }
  }

  /** Lines are cut at their member names, which cannot occur inside a JSON string, so that no image is parsed here. */
  #readLines(text: string, { source, shapes }: Header, take: (change: RawChange) => void): boolean {
    const heads = new Map<string, Head>();
    for (let start = text.indexOf("\n") + 1; start < text.length; ) {
      const end = text.indexOf("\n", start);
      const keyAt = text.indexOf(',"key":', start);
      const keyEnd = text.indexOf(',"store":', keyAt);
      if (keyAt === -1 || keyEnd === -1 || keyEnd > end) return false;
      const headText = text.slice(start, keyAt);
      let head = heads.get(headText);
      if (head === undefined) {
        const { account, table, shape }: RawRow & { shape?: number | null } = JSON.parse(`${headText}}`);
        head = { scope: `${source}\n${account}\n${table}`, account, table, shape: this.#shared(shapes[shape ?? -1]) };
        heads.set(headText, head);
      }
      const key: string = JSON.parse(text.slice(keyAt + 7, keyEnd));
      const image = text[start + 7] === "u" ? text.slice(text.indexOf(',"image":', keyEnd) + 9, end - 1) : null;
      take({
        source,
        account: head.account,
        table: head.table,
        key,
        image,
        shape: head.shape,
        earlier: undefined,
        scope: head.scope,
        line: text.slice(start, end),
      });
      start = end + 1;
    }
    return true;
  }

  #shared(shape: Shape | undefined): Shape | null {
    if (shape === undefined) return null;
    const text = JSON.stringify(shape);
    const shared = this.#shapes.get(text) ?? shape;
    this.#shapes.set(text, shared);
    return shared;
  }
}
