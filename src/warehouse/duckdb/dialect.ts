import { type ColumnType, isTemporal, REACH } from "../../values/column-type.js";
import { arrayItems, type FieldWriter, quoted } from "../csv.js";
import { type Dialect, fixedNumberType, renderFor } from "../dialect.js";

/** Up to this many values cost less as literals than by any other way. */
export const FEW_VALUES = 50;

function sqlType(type: ColumnType): string {
  // DuckDB would read the items of a json[] as JSON strings.
  if (type.kind === "array") return type.items.kind === "json" ? "varchar[]" : `${sqlType(type.items)}[]`;
  if (type.kind === "number")
    return fixedNumberType(type, 38) ?? (type.open && !type.long ? "double precision" : "varchar");
  if (isTemporal(type)) {
    if (type.reach === REACH.beyond) return "varchar";
    if (!type.nanos) return type.kind;
    const hasNanos = type.kind === "time" || (type.kind === "timestamp" && type.reach === REACH.nanosecondRange);
    return hasNanos ? `${type.kind}_ns` : "varchar";
  }
  if (type.kind === "bytes") return "blob";
  return type.kind === "text" || type.kind === "unknown" ? "varchar" : type.kind;
}

function render(column: string, type: string): string {
  if (type.endsWith("[]")) return `to_json(${eachItem(column, type)})::varchar`;
  // With no room before the point, DuckDB prints no zero there.
  if (/^decimal\((\d+),\1\)$/.test(type)) return `replace(${column}::varchar, '.', '0.')`;
  return type === "blob" ? `('\\x' || lower(hex(${column})))` : `${column}::varchar`;
}

function eachItem(column: string, type: string): string {
  return `list_transform(${column}, lambda _cdc_item: ${render("_cdc_item", type.slice(0, -2))})`;
}

export const duckdb: Dialect = {
  maxNameBytes: 255,
  maxColumns: 10_000,
  systemColumns: new Set(),
  spell: (name: string): string => name,
  fold: (name: string): string => name.replace(/[A-Z]/g, (letter) => letter.toLowerCase()),
  literal: (text: string): string => `'${text.replaceAll("'", "''")}'`,
  isAmong(column: string, values: readonly (string | number)[]): string {
    const literal = (value: string | number): string | number =>
      typeof value === "number" ? value : duckdb.literal(value);
    if (values.length <= FEW_VALUES) return `${column} in (${values.map(literal).join(", ")})`;
    // One text parses far faster than a long list of literals, but takes longer to plan.
    const type = typeof values[0] === "number" ? "bigint" : "varchar";
    return `${column} in (select unnest(from_json(${duckdb.literal(JSON.stringify(values))}, '["${type}"]')))`;
  },
  sqlType,
  render,
  retype(table: string, column: string, from: string, to: string, filled: boolean): string[] {
    // By way of text, as a direct cast from a decimal to a double can miss by a bit.
    const value = !filled ? "null" : to.endsWith("[]") ? eachItem(column, from) : renderFor(render, column, from, to);
    return [`alter table ${table} alter column ${column} type ${to} using cast(${value} as ${to})`];
  },
};

function blob(text: string): string {
  const hex = Buffer.from(text.slice(2), "latin1");
  const escaped = Buffer.alloc(hex.length * 2, "\\x00");
  for (let at = 0; at < hex.length; at++) escaped[(at >> 1) * 4 + 2 + (at & 1)] = hex[at] as number;
  return escaped.toString("latin1");
}

function same(text: string): string {
  return text;
}

/** Turns a cell's text into the text that DuckDB casts to a type. */
export function textWriter(type: string): FieldWriter {
  if (type.endsWith("[]")) return (text) => `[${arrayItems(text, type === "blob[]" ? blob : same)}]`;
  return type === "blob" ? blob : same;
}

export function fieldWriter(type: string): FieldWriter {
  const write = textWriter(type);
  if (write !== same) return (text) => quoted(write(text));
  return type === "varchar" || type === "json" ? quoted : same;
}

/** The options that read what `csvChunks` wrote, with nothing left to detection. `bytes` is the size of the largest file. */
export function csvOptions(bytes: number): [name: string, value: string | number | boolean][] {
  const format = { auto_detect: false, header: false, delim: "','", quote: `'"'`, escape: `'"'`, new_line: "'\\n'" };
  const size = bytes + 1024;
  return Object.entries({
    ...format,
    allow_quoted_nulls: false,
    parallel: false,
    max_line_size: size,
    buffer_size: size,
  });
}

export function copyFrom(table: string, file: string, bytes: number): string {
  return `copy ${table} from ${duckdb.literal(file)} (format csv, ${csvOptions(bytes).map((option) => option.join(" "))})`;
}
