import { parse } from "lossless-json";

/** A JSON number that a JavaScript number cannot hold, as it was written. */
export class Digits {
  constructor(readonly text: string) {}
}

export type Json = null | boolean | number | string | Digits | Json[] | JsonObject;
export type JsonObject = { [name: string]: Json };

export function isObject(value: Json | undefined): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Digits);
}

/** Reads a member by a name that users chose, so that `constructor` finds nothing inherited. */
export function member(object: JsonObject, name: string): Json | undefined {
  return Object.hasOwn(object, name) ? object[name] : undefined;
}

const QUOTE = 34;
const BACKSLASH = 92;
const MAY_LOSE_DIGITS = /(?:^|[:,[])\s*-?(?:[\d.]{17}|9\d{15}|[\d.]+[eE])/;

/** `JSON.parse`, except that a number that would lose digits becomes `Digits`. */
export function parseExact(text: string): Json {
  if (endOfPlainObject(text, 0) !== undefined || !MAY_LOSE_DIGITS.test(text)) return JSON.parse(text);
  return parse(text, null, {
    parseNumber: (token: string): Json => (survives(token) ? Number(token) : new Digits(token)),
    onDuplicateKey: ({ newValue }): unknown => newValue,
  }) as Json;
}

export function stringifyExact(value: Json): string {
  if (value instanceof Digits) return value.text;
  if (Object.is(value, -0)) return "-0.0";
  if (Array.isArray(value)) return `[${value.map(stringifyExact).join(",")}]`;
  if (!isObject(value)) return JSON.stringify(value);
  const members = Object.entries(value).flatMap(([name, inner]) =>
    inner === undefined ? [] : `${JSON.stringify(name)}:${stringifyExact(inner)}`,
  );
  return `{${members.join(",")}}`;
}

function survives(token: string): boolean {
  if (token.length < 16 && !/e/i.test(token)) return true;
  const value = Number(token);
  return Number.isInteger(value) ? Number.isSafeInteger(value) && String(value) === token : String(value) === token;
}

/** Where the string that opens at `open` closes, or the text's length if it never does. */
export function closingQuote(text: string, open: number): number {
  for (let at = text.indexOf('"', open + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let escapes = 0;
    while (text.charCodeAt(at - escapes - 1) === BACKSLASH) escapes++;
    if (escapes % 2 === 0) return at;
  }
  return text.length;
}

const PLAIN_MEMBER = String.raw`"[^"\\]*":(?:"[^"\\]*"|-?(?:[1-8]\d{15}|[\d.]{1,15})|null|true|false)`;
const PLAIN_OBJECT = new RegExp(String.raw`\{${PLAIN_MEMBER}(?:,${PLAIN_MEMBER}){0,200}\}`, "y");

/** Where the object at `open` ends, if it has no nesting, escape or long number. `JSON.parse` reads such a one exactly. */
export function endOfPlainObject(text: string, open: number): number | undefined {
  PLAIN_OBJECT.lastIndex = open;
  return PLAIN_OBJECT.test(text) ? PLAIN_OBJECT.lastIndex : undefined;
}

export const TOO_DEEP = -1;

/**
 * Finds the end of the object or array that opens at `open`, without parsing or checking it.
 * Gives `TOO_DEEP` as soon as it nests more than `maxDepth` levels.
 */
export function endOfContainer(text: string, open: number, maxDepth: number): number {
  let depth = 0;
  for (let at = open; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(text, at);
    else if (code === 123 || code === 91) {
      if (++depth > maxDepth) return TOO_DEEP;
    } else if ((code === 125 || code === 93) && --depth === 0) return at + 1;
  }
  return text.length;
}
