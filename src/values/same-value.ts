import { asInteger, type Cell, type ColumnType, isTemporal, TEXT } from "./column-type.js";
import { comparableNumber } from "./numbers.js";
import { sameJson } from "./plain-json.js";

const TEXT_ARRAY: ColumnType = { kind: "array", items: TEXT };

/** A date that became a timestamp gains a midnight, and the warehouses mark BC in different places. */
function comparableTime(text: string): string {
  const era = text.includes("BC") ? "BC" : "";
  return era + text.replace(/ \(?BC\)?/, "").replace(/ 00:00:00$/, "");
}

/** Whether a warehouse's text is this cell's value, however its column has widened since. */
export function sameValue({ type, text }: Cell, stored: string | null): boolean {
  if (text === stored) return true;
  if (text === null || stored === null) return false;
  if (type.kind === "boolean") return asInteger(text) === asInteger(stored);
  if (type.kind === "number") {
    if (type.zeroOrOne && text === asInteger(stored)) return true;
    const expected = comparableNumber(text);
    // Redshift prints a double with more digits than it needs.
    return expected === comparableNumber(stored) || (type.float && Number(text) === Number(stored));
  }
  if (type.kind === "json") return type.plain === true && sameJson(text, stored);
  if (isTemporal(type)) return comparableTime(text) === comparableTime(stored);
  return type.kind === "array" && sameItems(type.items, JSON.parse(text), stored);
}

/** For a column that keeps text, where 7.000 is not 7. The warehouses differ only in how they print an array. */
export function sameSpelling({ type, text }: Cell, stored: string | null): boolean {
  return sameValue({ type: type.kind === "array" ? TEXT_ARRAY : TEXT, text }, stored);
}

function sameItems(type: ColumnType, texts: (string | null)[], stored: string): boolean {
  let items: unknown;
  try {
    items = JSON.parse(stored);
  } catch {
    return false;
  }
  if (!Array.isArray(items) || items.length !== texts.length) return false;
  return items.every(
    (item, at) => (item === null || typeof item === "string") && sameValue({ type, text: texts[at] ?? null }, item),
  );
}
