import { BOOKKEEPING } from "./catalog.js";
import type { Row } from "./table-builder.js";

/** Turns a cell's text into a CSV field that one SQL type reads. */
export type FieldWriter = (text: string) => string;

const CHUNK_BYTES = 4 * 1024 * 1024;
/** A string built by appending is a tree of small ones, which burdens the garbage collector if it lives long. */
const PIECE_LENGTH = 16 * 1024;

export function quoted(text: string): string {
  return `"${text.includes('"') ? text.replaceAll('"', '""') : text}"`;
}

/** An array cell's items, as both DuckDB and PostgreSQL read them between brackets. */
export function arrayItems(text: string, item: (text: string) => string): string {
  const items: (string | null)[] = JSON.parse(text);
  return items.map((one) => (one === null ? "NULL" : `"${item(one).replace(/["\\]/g, "\\$&")}"`)).join(",");
}

/** Rows as CSV, a few megabytes at a time. Only a null is an empty field with no quotes. */
export function* csvChunks(rows: readonly Row[], columns: readonly FieldWriter[]): Generator<Buffer> {
  const writers = [...BOOKKEEPING.map(() => quoted), ...columns];
  let pieces: Buffer[] = [];
  let bytes = 0;
  let piece = "";
  for (const row of rows) {
    for (let at = 0; at < writers.length; at++) {
      const text = row[at];
      if (at > 0) piece += ",";
      if (text != null) piece += (writers[at] as FieldWriter)(text);
    }
    piece += "\n";
    if (piece.length < PIECE_LENGTH) continue;
    const encoded = Buffer.from(piece);
    pieces.push(encoded);
    bytes += encoded.length;
    piece = "";
    if (bytes >= CHUNK_BYTES) {
      yield Buffer.concat(pieces);
      [pieces, bytes] = [[], 0];
    }
  }
  if (bytes + piece.length > 0) yield Buffer.concat([...pieces, Buffer.from(piece)]);
}
