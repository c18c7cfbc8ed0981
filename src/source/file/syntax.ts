import { MAX_COLUMNS, MAX_DEPTH } from "../../base/limits.js";

export const LF = 0x0a;
export const CR = 0x0d;
export const SPACE = 0x20;
export const QUOTE = 0x22;
export const COMMA = 0x2c;
export const COLON = 0x3a;
export const OPEN_ARRAY = 0x5b;
export const CLOSE_ARRAY = 0x5d;
export const OPEN_OBJECT = 0x7b;
export const CLOSE_OBJECT = 0x7d;
const BACKSLASH = 0x5c;

/** Room for the deepest event inside kcat's envelope. It also bounds how often broken text is read again. */
const MAX_LEVELS = MAX_DEPTH + 1;
const MAX_MEMBERS = 2 * MAX_COLUMNS;
const SCALAR = /-?\d[\d.eE+-]*|null|true|false/y;
const HALF_A_SCALAR = /(?:-|n|nu|nul|t|tr|tru|f|fa|fal|fals)$/y;

/** How far a text follows JSON's grammar: to the end of a value, to a fault, or until the text runs out. */
export interface Reach {
  readonly state: "whole" | "broken" | "unfinished";
  readonly end: number;
}

/**
 * Follows the value at `start`. Only its structure is checked: escapes and digits are left to the decoder.
 * `members` is filled with an object's own names, each with where its value begins.
 */
export function reachOf(text: string, start: number, members?: Map<string, number>): Reach {
  const closers: number[] = [];
  let expected: "value" | "name" | "colon" | "comma" = "value";
  let mayClose = false;
  let lastString = 0;
  for (let at = skipBlanks(text, start); at < text.length; at = skipBlanks(text, at)) {
    const code = text.charCodeAt(at);
    if (mayClose && code === closers[closers.length - 1]) {
      closers.pop();
      expected = "comma";
      at++;
    } else if (expected === "colon" || expected === "comma") {
      if (code !== (expected === "colon" ? COLON : COMMA)) return { state: "broken", end: at };
      if (members && code === COLON && closers.length === 1 && members.size < MAX_MEMBERS) {
        members.set(text.slice(lastString + 1, endOfString(text, lastString)), skipBlanks(text, at + 1));
      }
      expected = expected === "comma" && closers[closers.length - 1] === CLOSE_OBJECT ? "name" : "value";
      at++;
    } else if (code === QUOTE) {
      lastString = at;
      at = endOfString(text, at);
      if (at >= text.length) break;
      if (text.charCodeAt(at) !== QUOTE) return { state: "broken", end: at };
      expected = expected === "name" ? "colon" : "comma";
      at++;
    } else if (expected === "name") return { state: "broken", end: at };
    else if (code === OPEN_OBJECT || code === OPEN_ARRAY) {
      if (closers.push(code === OPEN_OBJECT ? CLOSE_OBJECT : CLOSE_ARRAY) > MAX_LEVELS) {
        return { state: "broken", end: at };
      }
      expected = code === OPEN_OBJECT ? "name" : "value";
      at++;
    } else if (matchesAt(SCALAR, text, at)) {
      expected = "comma";
      at = SCALAR.lastIndex;
    } else if (matchesAt(HALF_A_SCALAR, text, at)) break;
    else return { state: "broken", end: at };
    if (closers.length === 0) return { state: "whole", end: at };
    mayClose = expected === "comma" || code === OPEN_OBJECT || code === OPEN_ARRAY;
  }
  return { state: "unfinished", end: text.length };
}

/** At the closing quote, or at a line break, which no string may hold. */
function endOfString(text: string, open: number): number {
  let escaped = false;
  for (let at = open + 1; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (isLineBreak(code) || (code === QUOTE && !escaped)) return at;
    escaped = code === BACKSLASH && !escaped;
  }
  return text.length;
}

export function isLineBreak(code: number): boolean {
  return code === LF || code === CR;
}

function isBlank(code: number): boolean {
  return code === SPACE || (code >= 0x09 && code <= CR);
}

/** Past spaces and line breaks. */
export function skipBlanks(text: string, from: number): number {
  let at = from;
  while (at < text.length && isBlank(text.charCodeAt(at))) at++;
  return at;
}

/** Back over spaces and line breaks, but not before `start`. */
export function trimBlanks(text: string, start: number, end: number): number {
  let at = end;
  while (at > start && isBlank(text.charCodeAt(at - 1))) at--;
  return at;
}

/** For a sticky pattern, whose `lastIndex` is then the end of the match. */
export function matchesAt(pattern: RegExp, text: string, at: number): boolean {
  pattern.lastIndex = at;
  return pattern.test(text);
}
