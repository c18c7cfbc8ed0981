import { promisify } from "node:util";
import { type Gunzip, gunzip, gunzipSync, gzip, gzipSync } from "node:zlib";
import { codeOf } from "../base/errors.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import type { Shape } from "../values/shape.js";
import { type BatchLines, renumberShapes } from "./lines.js";

export const FORMAT = 1;

/** How many of an object's lines are one batch's. */
export interface BatchSpan {
  readonly id: string;
  readonly changes: number;
}

/** The first line of a raw object. Each later line is one change. */
export interface Header {
  readonly format: number;
  /** The object's own name. */
  readonly batch: string;
  readonly company_id: string;
  readonly tenant_id: string;
  readonly source: string;
  readonly shapes: readonly Shape[];
  /** In the order of their lines. Without it, all the lines are those of `batch`. */
  readonly batches?: readonly BatchSpan[];
  /** Set by a rewrite that could read only a part of the object. */
  readonly damaged?: true;
}

/** A batch's changes, as the state keeps them. */
export interface BatchBody {
  /** A JSON array, into which each line's `shape` is an index. */
  readonly shapes: string;
  /** One or more gzip members, each of whole lines. */
  readonly lines: Uint8Array;
}

/** Below this many bytes of text, handing the work to another thread costs more than doing it. */
const WORTH_A_THREAD = 64 * 1024;
/** About how much smaller lines become. */
const COMPRESSION = 8;

/** One output buffer is meant to hold it all, since each further one costs a turn of a busy event loop. */
export async function compress(content: string | Buffer): Promise<Buffer> {
  const options = { level: 1, chunkSize: Math.max(1024, content.length >> 2) };
  return content.length < WORTH_A_THREAD ? gzipSync(content, options) : promisify(gzip)(content, options);
}

/** Undefined if the bytes are damaged. */
export async function decompress(bytes: Uint8Array): Promise<string | undefined> {
  const inflated = await inflate(bytes).catch(unlessDamaged);
  // zlib takes a zero where a member should start for padding, and silently leaves the rest unread.
  return inflated?.engine.bytesWritten === bytes.length ? inflated.buffer.toString() : undefined;
}

interface Inflated {
  readonly buffer: Buffer;
  readonly engine: Gunzip;
}

/** It aims for one output buffer, as several would be copied into one more. */
async function inflate(bytes: Uint8Array): Promise<Inflated> {
  const size = bytes.length * COMPRESSION;
  const options = { chunkSize: Math.min(size + 1024, 1 << 26), info: true };
  const result: unknown = size < WORTH_A_THREAD ? gunzipSync(bytes, options) : promisify(gunzip)(bytes, options);
  return result as Inflated;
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

/**
 * Makes one raw object of batches of one source. The same batches always give the same bytes. A batch is copied still
 * compressed, unless it numbers its shapes otherwise than the batches before it.
 */
export async function joinBatches(
  tenant: MappedTenant,
  { name, source }: { readonly name: string; readonly source: string },
  batches: readonly (BatchSpan & BatchBody)[],
): Promise<Buffer> {
  const known: string[] = [];
  const numberOf = (shape: Shape): number => {
    const text = JSON.stringify(shape);
    return known.includes(text) ? known.indexOf(text) : known.push(text) - 1;
  };
  const members: Uint8Array[] = [];
  for (const { shapes, lines } of batches) {
    const numbers: number[] = JSON.parse(shapes).map(numberOf);
    const text = numbers.every((number, at) => number === at) ? undefined : await decompress(lines);
    // Damaged bytes go as they are. Whoever reads the object finds that out, and later batches are not held up.
    members.push(text === undefined ? lines : await compress(renumberShapes(text, numbers)));
  }
  const header: Header = {
    format: FORMAT,
    batch: name,
    company_id: tenant.companyId,
    tenant_id: tenant.tenantId,
    source,
    shapes: known.map((text): Shape => JSON.parse(text)),
    batches: batches.map(({ id, changes }) => ({ id, changes })),
  };
  return Buffer.concat([await compress(`${JSON.stringify(header)}\n`), ...members]);
}

/** The batches in a tenant's raw object, by id. Empty if the object is damaged, or is not the tenant's. */
export async function splitBatches(tenant: MappedTenant, object: Buffer): Promise<Map<string, BatchLines>> {
  const text = (await decompress(object)) ?? "";
  const header = parseHeader(text);
  const batches = new Map<string, BatchLines>();
  if (header?.tenant_id !== tenant.tenantId || header.damaged) return batches;
  const { source, shapes } = header;
  let end = text.indexOf("\n") + 1;
  if (header.batches === undefined) return batches.set(header.batch, { source, shapes, text: text.slice(end) });
  for (const { id, changes } of header.batches) {
    const start = end;
    for (let line = 0; line < changes; line++) {
      end = text.indexOf("\n", end) + 1;
      if (end === 0) return new Map();
    }
    batches.set(id, { source, shapes, text: text.slice(start, end) });
  }
  return end === text.length ? batches : new Map();
}
