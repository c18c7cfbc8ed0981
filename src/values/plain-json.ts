import { isDeepStrictEqual } from "node:util";
import { parse } from "lossless-json";
import { closingQuote, isObject, type Json } from "./json.js";
import { comparableNumber } from "./numbers.js";

const ESCAPED_NUL = /(?<!\\)(?:\\\\)*\\u0000/;
/** A number is kept with all of its zeros, so a short one could become a very long one. */
const HUGE_NUMBER = /[eE][+-]?\d{3}/;
const MAX_BETWEEN_STRINGS = 10_000;

/**
 * Whether a type that keeps JSON parsed, such as `jsonb`, keeps this value. It would drop all but the last member of a repeated
 * name, and it refuses a NUL and a huge number. `parsed` is the same value.
 */
export function isPlainJson(text: string, parsed: Json): boolean {
  if (text.includes("\\u0000") && ESCAPED_NUL.test(text)) return false;
  let members = 0;
  for (let at = 0; at < text.length; ) {
    const quote = text.indexOf('"', at);
    const between = text.slice(at, quote === -1 ? text.length : quote);
    // A colon outside a string follows a member's name, and so at most one lies between two strings.
    if (between.includes(":")) members++;
    if (between.length > 4 && hasHugeNumber(between)) return false;
    at = quote === -1 ? text.length : closingQuote(text, quote) + 1;
  }
  return members === countMembers(parsed);
}

function hasHugeNumber(text: string): boolean {
  if (HUGE_NUMBER.test(text)) return true;
  return text.length > MAX_BETWEEN_STRINGS && text.split(",").some((one) => one.length > MAX_BETWEEN_STRINGS);
}

function countMembers(value: Json): number {
  const inner = Array.isArray(value) ? value : isObject(value) ? Object.values(value) : [];
  return inner.reduce((sum: number, one) => sum + countMembers(one), isObject(value) ? inner.length : 0);
}

/** Whether two texts differ only in spacing, escapes, the order of members and the spelling of numbers. */
export function sameJson(a: string, b: string): boolean {
  const read = (text: string): unknown => parse(text, null, (digits) => Object(comparableNumber(digits)));
  try {
    return isDeepStrictEqual(read(a), read(b));
  } catch {
    return false;
  }
}
