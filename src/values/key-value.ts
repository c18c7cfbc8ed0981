import { hashText, storable, unquoted } from "./key.js";

// A database can write one value in several ways. A row keeps the spelling that its key first came in, since that is in
// the tenant's warehouse, and is found by the value.

/**
 * How one column of a key compares.
 * - `text` compares exactly.
 * - `value` takes an instant however it is padded, and 16 bytes in base64 as the UUID that they spell.
 * - `char` also drops the spaces that pad a `CHAR(n)`. In any other column `"a"` and `"a "` are two values.
 * - `caseless` also disregards case, for a table with `ignore_case`.
 */
export type Comparison = "text" | "value" | "char" | "caseless";

const BY_LOOSENESS: readonly Comparison[] = ["text", "value", "char", "caseless"];
const SIXTEEN_BYTES = /^[\w+/-]{21}[AQgw]==$/;
const INSTANT = /^((?:[+-]?\d{4,6}-\d\d-\d\dT)?\d\d:\d\d)(?:(:\d\d)(?:\.(\d{1,9}))?)?(Z|[+-]\d\d:\d\d)$/;
/** A key that has none of these has only one spelling. */
const MAY_BE_RESPELT = /[=:]| \\?"/;

export function uuidOf(hex: string): string {
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** The one spelling of a store, or of one column of a key, that compares by value. */
export function plainValue(text: string): string {
  if (!MAY_BE_RESPELT.test(text)) return text;
  if (SIXTEEN_BYTES.test(text)) return uuidOf(Buffer.from(text, "base64").toString("hex"));
  const [, minute, second = ":00", fraction = "", zone] = INSTANT.exec(text) ?? [];
  if (minute === undefined) return text;
  return `${minute}${second}.${fraction.padEnd(9, "0")}${zone === "+00:00" ? "Z" : zone}`;
}

export function withoutPadding(text: string): string {
  if (!text.endsWith(' "')) return text;
  const padded = unquoted(text);
  let end = padded.length;
  while (padded[end - 1] === " ") end--;
  return storable(padded.slice(0, end));
}

function spell(text: string, comparison: Comparison): string {
  if (comparison === "caseless") return spell(text, "char").toLowerCase();
  return comparison === "text" ? text : plainValue(comparison === "char" ? withoutPadding(text) : text);
}

function partsOf(key: string): string[] | undefined {
  if (!key.startsWith('["')) return undefined;
  try {
    const parts: unknown[] = JSON.parse(key);
    return parts.every((part) => typeof part === "string") ? parts : undefined;
  } catch {
    // A key of one column may open with those characters too.
    return undefined;
  }
}

/** What all spellings of a key have in common, whatever the types of its columns, apart from case. */
export function loosestSpelling(key: string): string {
  if (!MAY_BE_RESPELT.test(key)) return key;
  const parts = partsOf(key);
  if (parts === undefined) return spell(key, "char");
  const values = parts.map((part) => spell(part, "char"));
  return values.every((value, at) => value === parts[at]) ? key : JSON.stringify(values);
}

/**
 * Rows are found by this, as a short number keeps an index small. It disregards case, so that a table can turn
 * `ignore_case` on and keep its hashes. Part of the stored format.
 */
export function hashKey(key: string): number {
  return hashText(loosestSpelling(key).toLowerCase());
}

/** `comparisons` has one for each column. */
export function sameKey(a: string, b: string, comparisons: readonly Comparison[]): boolean {
  if (a === b) return true;
  const [left, right] = comparisons.length === 1 ? [[a], [b]] : [partsOf(a), partsOf(b)];
  if (left?.length !== comparisons.length || right?.length !== comparisons.length) return false;
  return comparisons.every((how, at) => spell(left[at] ?? "", how) === spell(right[at] ?? "", how));
}

export function sameKeyPart(a: string, b: string, comparison: Comparison): boolean {
  return a === b || spell(a, comparison) === spell(b, comparison);
}

/** Whether a collation could take another key for this one. A number or a GUID has only one spelling. */
export function hasText(key: string): boolean {
  return (partsOf(key) ?? [key]).some(
    (part) => !/^(-?[\d.]+|\{?[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\}?)$/.test(part),
  );
}

export function sameStore(a: string | null, b: string | null): boolean {
  return a === b || (a !== null && b !== null && plainValue(a) === plainValue(b));
}

/** A foreign key may have another type than the key that it names. The database then compares them the looser way. */
export function looserOf(a: readonly Comparison[], b: readonly Comparison[]): readonly Comparison[] {
  if (a.length !== b.length || a.every((how, at) => how === b[at])) return a;
  return a.map((how, at) => BY_LOOSENESS.findLast((one) => one === how || one === b[at]) ?? how);
}
