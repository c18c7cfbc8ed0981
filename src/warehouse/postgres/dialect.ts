import { type Cell, type ColumnType, isTemporal, type Misfit, REACH } from "../../values/column-type.js";
import { type CatalogTable, shortHash } from "../catalog.js";
import { arrayItems, type FieldWriter, quoted } from "../csv.js";
import { type Dialect, fixedNumberType, renderFor } from "../dialect.js";

/** A row must fit one 8 kB page, less the headers, the null bitmap and the bookkeeping columns. */
const MAX_ROW_BYTES = 7800;
/** Anything longer can be moved out of the row. */
const MAX_INLINE_BYTES = 24;

function sqlType(type: ColumnType): string {
  if (type.kind === "array") return `${sqlType(type.items)}[]`;
  if (type.kind === "json") return type.plain ? "jsonb" : "json";
  // With digits that were only counted, a fixed scale would have to widen again and again.
  if (type.kind === "number")
    return (type.open && type.bits > 64 && !type.float ? undefined : fixedNumberType(type, 38)) ?? "numeric";
  if (isTemporal(type)) return type.nanos || type.reach === REACH.beyond ? "text" : type.kind;
  if (type.kind === "bytes") return "bytea";
  return type.kind === "unknown" ? "text" : type.kind;
}

function render(column: string, type: string): string {
  return type.endsWith("[]") ? `to_json(${column}::text[])::text` : `${column}::text`;
}

export function checkNul({ type, text }: Cell): Misfit | undefined {
  const inItem = type.kind === "array" && text?.includes("\\u0000") && JSON.parse(text).join("").includes("\0");
  return inItem || text?.includes("\0") ? "holds a NUL character, which this warehouse cannot store" : undefined;
}

/** The bytes that a value takes in a row, and what it is aligned to. */
function footprint(type: ColumnType, text: string): [number, number] {
  if (sqlType(type) === "text") return [Math.min(1 + Buffer.byteLength(text), MAX_INLINE_BYTES), 1];
  if (type.kind === "boolean") return [1, 1];
  if (type.kind === "uuid") return [16, 1];
  if (type.kind === "number" && type.bits <= 32) return [type.bits / 8, type.bits / 8];
  if (type.kind === "date") return [4, 4];
  if (type.kind === "interval" || type.kind === "timetz") return [16, 8];
  if (isTemporal(type) || (type.kind === "number" && (type.float || type.bits === 64))) return [8, 8];
  const bytes = type.kind === "number" ? 5 + text.length : 1 + Buffer.byteLength(text);
  return [type.kind === "array" ? MAX_INLINE_BYTES : Math.min(bytes, MAX_INLINE_BYTES), 1];
}

function checkRow(cells: readonly Cell[]): string | undefined {
  if (cells.length * MAX_INLINE_BYTES <= MAX_ROW_BYTES) return undefined;
  let bytes = 0;
  for (const { type, text } of cells) {
    const [size, alignment] = text === null ? [0, 1] : footprint(type, text);
    bytes = Math.ceil(bytes / alignment) * alignment + size;
  }
  if (bytes <= MAX_ROW_BYTES) return undefined;
  return "the row has too many values for one PostgreSQL page. Leave some out with Debezium's column.exclude.list";
}

export const postgres: Dialect = {
  maxNameBytes: 63,
  maxColumns: 1600,
  systemColumns: new Set(["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"]),
  spell: (name: string): string => name,
  fold: (name: string): string => name,
  literal: (text: string): string => `'${text.replaceAll("'", "''")}'`,
  isAmong: (column: string, values: readonly (string | number)[]): string =>
    `${column} in (${values.map((value) => (typeof value === "number" ? value : postgres.literal(value))).join(", ")})`,
  sqlType,
  render,
  retype(table: string, column: string, from: string, to: string, filled: boolean): string[] {
    const value = !filled ? "null" : to.endsWith("[]") ? `${column}::text[]` : renderFor(render, column, from, to);
    return [`alter table ${table} alter column ${column} type ${to} using cast(${value} as ${to})`];
  },
  // Both kinds take a key of any length. A hash index slows down as one key repeats, which it does in a history.
  afterCreate: (qualified: string, { name, history, role }: CatalogTable): string[] => [
    `create index _cdc_key_${shortHash(name, 16)} on ${qualified} using ${history ? "spgist" : "hash"} (_cdc_key)`,
    // Default privileges reach a staged table too, where the real one's policies do not. With no policy, only its owner sees rows.
    ...(role === "staged" ? [`alter table ${qualified} enable row level security`] : []),
  ],
  // A B-tree refuses a long value, which would fail the whole load.
  indexKind(type: string, isUnique: boolean): string | undefined {
    if (type === "text" && !isUnique) return "spgist";
    if (type === "text" || type === "bytea" || type === "numeric") return "hash";
    return type.endsWith("[]") || type.startsWith("json") ? undefined : "btree";
  },
  isPlainJson(column: string): string {
    const outsideStrings = (json: string): string =>
      String.raw`regexp_replace(${json}::text, '"(\\.|[^"\\])*"', '', 'g')`;
    const members = (json: string): string => `length(regexp_replace(${outsideStrings(json)}, '[^:]', '', 'g'))`;
    // The cast itself fails on a NUL or a huge number.
    return `${members(column)} = ${members(`${column}::jsonb`)}`;
  },
  checkCell: checkNul,
  checkRow,
};

export function fieldWriter(type: string): FieldWriter {
  if (type.endsWith("[]")) return (text) => quoted(`{${arrayItems(text, (item) => item)}}`);
  return type === "text" || type.startsWith("json") ? quoted : (text) => text;
}
