import type { Table } from "../config/tables.js";
import { ownershipColumnsOf } from "../config/tables.js";
import { decodeDecimal } from "../values/decimal.js";
import { parseDeclaredType } from "../values/declared-type.js";
import type { Encoding } from "../values/encoding.js";
import { Digits, isObject, type Json, type JsonObject, member } from "../values/json.js";
import { canonical, hashText } from "../values/key.js";
import { readDecimal, readUnsigned } from "../values/numbers.js";
import type { Shape } from "../values/shape.js";

/** A column's value as text, so that 7 equals "7". Null for no value, and undefined for one that names nothing. */
export function identityOf(
  row: JsonObject,
  column: string,
  table: Table,
  shape: Shape | null,
): string | null | undefined {
  const value = member(row, column) ?? null;
  const declared = shape === null && table.columns.has(column) ? encodedNumbers(table).get(column) : undefined;
  if (declared !== undefined && value !== null && value !== "") {
    const cell = declared.kind === "decimal" ? readDecimal(value, declared) : readUnsigned(value);
    return typeof cell === "string" ? undefined : withoutTrailingZeros(cell.text ?? "");
  }
  if (typeof value === "string") {
    const scale = shape && decimalScales(shape).get(column);
    return typeof scale === "number" && value !== "" ? decimalText(value, scale) : canonical(value);
  }
  if (value === null) return null;
  if (typeof value === "number" || typeof value === "boolean") return String(value);
  if (value instanceof Digits) return withoutTrailingZeros(value.text);
  return isObject(value) ? decimalText(value.value, value.scale) : undefined;
}

/** A key of several columns is a JSON array. Null unless each has a value, and one is not empty. */
export function keyOf(row: JsonObject, columns: readonly string[], table: Table, shape: Shape | null): string | null {
  if (columns.length === 1) return identityOf(row, columns[0] ?? "", table, shape) || null;
  const parts = columns.map((column) => identityOf(row, column, table, shape));
  return parts.every((part) => typeof part === "string") && parts.some(Boolean) ? JSON.stringify(parts) : null;
}

/** Differs between two ways to write one key. */
export function spellingOf(row: JsonObject, { key: columns, ignoreCase }: Table, key: string): number {
  if (ignoreCase) return hashText(key);
  let spelling = 0;
  for (const column of columns) {
    const value = row[column];
    if (typeof value === "string" && value !== key && !key.includes(value)) spelling = hashText(`${spelling} ${value}`);
  }
  return spelling;
}

function decimalText(base64: Json | undefined, scale: Json | undefined): string | undefined {
  const digits = typeof base64 === "string" && typeof scale === "number" ? decodeDecimal(base64, scale) : undefined;
  return digits && withoutTrailingZeros(digits);
}

function withoutTrailingZeros(digits: string): string {
  if (!digits.includes(".") || /e/i.test(digits)) return digits;
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  return digits.slice(0, digits[end - 1] === "." ? end - 1 : end);
}

const scalesByShape = new WeakMap<Shape, Map<string | undefined, number>>();

function decimalScales(shape: Shape): Map<string | undefined, number> {
  let scales = scalesByShape.get(shape);
  if (scales === undefined) {
    const decimals = shape.filter(({ name }) => name === "org.apache.kafka.connect.data.Decimal");
    scales = new Map(decimals.map(({ field, parameters }) => [field, Number(parameters?.scale)]));
    scalesByShape.set(shape, scales);
  }
  return scales;
}

const numbersByTable = new WeakMap<Table, Map<string, Encoding>>();

/** Of the columns that name a row or decide its owners, those whose declared type says that an event does not write their number plainly. */
export function encodedNumbers(table: Table): ReadonlyMap<string, Encoding> {
  let numbers = numbersByTable.get(table);
  if (numbers === undefined) {
    numbers = new Map();
    for (const column of ownershipColumnsOf(table)) {
      const encoding = parseDeclaredType(table.columns.get(column) ?? "");
      if (encoding?.kind === "decimal" || encoding?.kind === "unsigned") numbers.set(column, encoding);
    }
    numbersByTable.set(table, numbers);
  }
  return numbers;
}
