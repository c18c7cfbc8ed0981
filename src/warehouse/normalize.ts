import { isDeepStrictEqual } from "node:util";
import type { Tables } from "../config/tables.js";
import { columnEncoding, conflictOf } from "../values/column-encoding.js";
import type { Cell } from "../values/column-type.js";
import { isObject, type Json, parseExact } from "../values/json.js";
import { isPlaceholder } from "../values/placeholder.js";
import { type Reader, readerFor } from "../values/read-value.js";
import type { FieldSchema, Shape } from "../values/shape.js";

/** An image's columns, and their values in the same order. */
export interface NormalRow {
  readonly names: readonly string[];
  readonly cells: readonly Cell[];
}

interface ColumnReader extends Reader {
  readonly field: FieldSchema | undefined;
  /** What to correct when a value does not fit. */
  readonly blame: string;
}

type Declarations = ReadonlyMap<string, string>;
type Readers = ReadonlyMap<string, ColumnReader>;

const NO_SHAPE: Shape = [];
const NO_DECLARATIONS: Declarations = new Map();
const READERS = new WeakMap<Shape, WeakMap<Declarations, Readers>>();
const UNTYPED = columnReader(undefined, undefined);

function columnReader(field: FieldSchema | undefined, declaration: string | undefined): ColumnReader {
  const encoding = columnEncoding(field, declaration);
  const { empty, read } = readerFor(encoding);
  const conflict = conflictOf(field, declaration);
  const isDeclared = conflict !== undefined || !isDeepStrictEqual(encoding, columnEncoding(field, undefined));
  const blame = isDeclared ? "its type under columns, and run batches retry" : "the value at the source";
  return { field, blame, empty, read: conflict === undefined ? read : (): string => conflict };
}

function readersOf(shape: Shape, declarations: Declarations): Readers {
  let readers = READERS.get(shape)?.get(declarations);
  if (!readers) {
    const fields = new Map(shape.map((schema) => [schema.field ?? "", schema]));
    const names = new Set([...fields.keys(), ...declarations.keys()]);
    readers = new Map([...names].map((name) => [name, columnReader(fields.get(name), declarations.get(name))]));
    READERS.set(shape, (READERS.get(shape) ?? new WeakMap()).set(declarations, readers));
  }
  return readers;
}

/** Reads an image's values by their types, or gives the cause for which its row fails. */
export function normalize(tables: Tables, table: string, image: string, shape: Shape | null): NormalRow | string {
  const row = parseImage(image);
  if (!isObject(row)) return "the row is not a JSON object. Change it at the source, so that it is sent again";
  const readers = readersOf(shape ?? NO_SHAPE, tables.get(table)?.columns ?? NO_DECLARATIONS);
  const names = Object.keys(row);
  // Sized at once, as a grown array keeps spare room.
  const cells = new Array<Cell>(names.length);
  let at = 0;
  for (const name in row) {
    const value = row[name] ?? null;
    const reader = readers.get(name) ?? UNTYPED;
    if (isPlaceholder(value, reader.field)) {
      const next = "Set REPLICA IDENTITY FULL and update the row, or snapshot it again";
      return `${columnLabel(name)} is an unchanged TOAST value that no earlier event supplied. ${next}`;
    }
    const cell = value === null ? reader.empty : reader.read(value);
    if (typeof cell === "string") return `${columnLabel(name)} ${cell}. Correct ${reader.blame}`;
    cells[at++] = cell;
  }
  return { names, cells };
}

export function columnLabel(name: string): string {
  return `column ${JSON.stringify(name.slice(0, 200))}`;
}

function parseImage(image: string): Json {
  try {
    return parseExact(image);
  } catch {
    // The parser's message would quote the row.
    return null;
  }
}
