import { isObject, type Json, type JsonObject, parseExact } from "../values/json.js";
import { outlineOf } from "./outline.js";

/** A whole string, or else a quote that is never closed; a bracket; a comma. */
const TOKEN = /"(?:[^"\\]|\\.)*"|["{}[\],]/g;

/**
 * The members of a JSON object that are whole before its text breaks off. A value that is cut short is left out, since
 * `"store-1"` may be the start of `"store-12"`.
 */
export function legibleMembers(text: string): JsonObject | undefined {
  const outline = text.trimStart().startsWith("{") ? (outlineOf(text) ?? "") : "";
  const cuts: (readonly [end: number, closers: string])[] = [];
  let closers = "";
  let isValue = false;
  for (const { 0: token, index } of outline.matchAll(TOKEN)) {
    if (token === '"') break;
    const end = index + token.length;
    if (token === "{" || token === "[") closers = `${token === "{" ? "}" : "]"}${closers}`;
    else if (token === "}" || token === "]") closers = closers.slice(1);
    if (token === ",") cuts.push([index, closers]);
    else if (token[0] !== '"' || isValue) cuts.push([end, closers]);
    if (closers === "") break;
    isValue = token[0] === '"' && !isValue && closers[0] === "}";
  }

  // Every cut before the damage gives JSON, and none after it does.
  let legible: Json = null;
  for (let low = 0, high = cuts.length - 1; low <= high; ) {
    const middle = (low + high) >> 1;
    const [end, rest] = cuts[middle] ?? [0, ""];
    try {
      legible = parseExact(outline.slice(0, end) + rest);
      low = middle + 1;
    } catch {
      high = middle - 1;
    }
  }
  return isObject(legible) ? legible : undefined;
}
