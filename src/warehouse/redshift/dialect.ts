import { type Cell, type ColumnType, isTemporal, type Misfit, REACH } from "../../values/column-type.js";
import { type Dialect, fixedNumberType, renderFor } from "../dialect.js";
import { checkNul } from "../postgres/dialect.js";

const MAX_TEXT_BYTES = 65_535;
export const VARCHAR: string = `varchar(${MAX_TEXT_BYTES})`;
const VARBYTE = `varbyte(${MAX_TEXT_BYTES})`;
/** COPY reads JSON objects of up to 4 MB. This leaves room for the names and the bookkeeping values. */
const MAX_ROW_BYTES = 3_500_000;

/** JSON and arrays are text, because SUPER would round their numbers. */
function sqlType(type: ColumnType): string {
  if (type.kind === "number") {
    // Precision 19 is stored in 8 bytes, which cannot hold its largest values.
    const fixed = fixedNumberType(type, 37)?.replace("decimal(19,", "decimal(20,");
    return fixed ?? (type.open && !type.long ? "double precision" : VARCHAR);
  }
  if (isTemporal(type)) {
    return type.nanos || type.edge || type.reach > REACH.fourDigitYears || type.kind === "interval"
      ? VARCHAR
      : type.kind;
  }
  if (type.kind === "bytes") return VARBYTE;
  return type.kind === "boolean" ? "boolean" : VARCHAR;
}

/** Redshift has no cast between a boolean and text. */
function render(column: string, type: string): string {
  if (type === "boolean") return `case when ${column} then 'true' when not ${column} then 'false' end`;
  if (type === VARBYTE) return `chr(92) || 'x' || to_hex(${column})`;
  return type === VARCHAR ? column : `cast(${column} as ${VARCHAR})`;
}

/** The reverse of `render`. */
export function parse(text: string, type: string): string {
  if (type === "boolean") return `(${text} in ('true', '1'))`;
  if (type === VARBYTE) return `from_hex(substring(${text}, 3))`;
  return type === VARCHAR ? text : `cast(${text} as ${type})`;
}

function tooLong(text: string): boolean {
  return text.length * 3 > MAX_TEXT_BYTES && Buffer.byteLength(text) > MAX_TEXT_BYTES;
}

function checkCell(cell: Cell): Misfit | undefined {
  if (cell.text !== null && tooLong(cell.text)) return `is longer than the ${MAX_TEXT_BYTES} bytes that Redshift holds`;
  return cell.type.kind === "array" ? undefined : checkNul(cell);
}

function checkRow(cells: readonly Cell[], key: string): string | undefined {
  if (!fitsKey(key)) return "the key is longer than Redshift holds. Choose a shorter key for the table";
  // No character takes more than six bytes of JSON.
  if (cells.reduce((sum, { text }) => sum + (text?.length ?? 0), 0) * 6 <= MAX_ROW_BYTES) return undefined;
  // COPY counts each | twice.
  const counted = JSON.stringify(cells.map(({ text }) => text)).replaceAll("|", "||");
  if (Buffer.byteLength(counted) <= MAX_ROW_BYTES) return undefined;
  return "the row is larger than Redshift's COPY reads. Leave some columns out with Debezium's column.exclude.list";
}

export function fitsKey(key: string): boolean {
  return !tooLong(`${key}.`);
}

export const redshift: Dialect = {
  maxNameBytes: 127,
  // One of the 1,600 stays free for retyping.
  maxColumns: 1599,
  systemColumns: new Set(["oid", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid", "insertxid", "deletexid"]),
  spell: (name: string): string => name.toLowerCase(),
  fold: (name: string): string => name.toLowerCase(),
  literal: (text: string): string => `'${text.replace(/['\\]/g, "$&$&")}'`,
  isAmong(column: string, values: readonly (string | number)[]): string {
    if (typeof values[0] === "number") return `${column} in (${values.join(", ")})`;
    // Redshift ignores trailing spaces when it compares, unless something follows them.
    const texts = values
      .map(String)
      .filter(fitsKey)
      .map((text) => redshift.literal(`${text}.`));
    return texts.length === 0 ? "false" : `${column} || '.' in (${texts.join(", ")})`;
  },
  sqlType,
  render,
  // ALTER COLUMN TYPE only resizes text, and not inside a transaction.
  retype: (table: string, column: string, from: string, to: string, filled: boolean): string[] => [
    `alter table ${table} add column _cdc_retyped ${to}`,
    ...(filled ? [`update ${table} set _cdc_retyped = ${parse(renderFor(render, column, from, to), to)}`] : []),
    `alter table ${table} drop column ${column}`,
    `alter table ${table} rename column _cdc_retyped to ${column}`,
  ],
  // Left to itself, Redshift may make a key of a column that must later be retyped, and so dropped.
  tableOptions: " distkey (_cdc_key) sortkey (_cdc_key)",
  checkCell,
  checkRow,
};
