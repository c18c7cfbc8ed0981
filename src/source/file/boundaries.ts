import { MAX_MESSAGE_BYTES } from "../../base/limits.js";
import { endOfBroken, hasSwallowedChange, type Layout, LONE_BRACE, layoutOf, ONE_LINE } from "./broken.js";
import { CHATTER, isKey, type Prefix, prefixOf } from "./dump.js";
import { followsInList } from "./openings.js";
import { isLineBreak, matchesAt, type Reach, reachOf, skipBlanks, trimBlanks } from "./syntax.js";

/**
 * Finds where messages begin and end, in text that has a character for each byte. No layout is detected or configured.
 * Each message is found by the same steps:
 *
 * 1. Pass what lies between messages: blank lines, the punctuation of an array of events, and a tool's chatter.
 * 2. At the start of a line, pass what a dump prints before a value.
 * 3. Follow JSON's grammar. A whole value is a message, however many lines it takes.
 * 4. Anything else is one broken message, which ends at the next opening or with its line (see `endOfBroken`).
 *
 * The one exception keeps a malformed JSON line in one piece: stray text beside the only object of a line stays with it.
 */

/** Whether text may follow: it is on disk already, it may yet be written, or the file is complete. */
export type More = "coming" | "possibly" | "never";

/** All that earlier messages tell about later ones. It is saved in the cursor. */
export interface Context {
  readonly inArray?: boolean;
  /** What stood between the fields of the last dumped record. */
  readonly separator?: string;
}

export type Piece =
  | { readonly kind: "gap"; readonly next: number; readonly context: Context }
  | {
      readonly kind: "message";
      readonly start: number;
      readonly end: number;
      readonly next: number;
      readonly prefix: Prefix | undefined;
    }
  /** No end has come within the size limit. */
  | { readonly kind: "endless"; readonly start: number; readonly layout: Layout; readonly prefix: Prefix | undefined };

/** How much of the text after a boundary may be needed to see it. */
export const LOOK_AHEAD: number = 1024 * 1024;
export const MAX_HELD: number = MAX_MESSAGE_BYTES + LOOK_AHEAD;
const MAX_PREFIX = 64 * 1024;

const BOM = "\xef\xbb\xbf";
/** Joined files have a byte-order mark in the middle too. */
const INDENT = /(?:\xef\xbb\xbf)?[ \t\v\f]*/y;
const SPACES = /[ \t]*/y;
const LINE = new RegExp(String.raw`[^\r\n]{0,${MAX_PREFIX}}`, "y");
const EMPTY_ARRAY = /\[\s*\]\s*$/y;
const SPREAD_ARRAY = /\[[ \t]*[\r\n]+[ \t{]/y;
const MESSAGE_FIRST = /\[[ \t]{0,8}(?:\{|null)/y;
const NEXT_VALUE = /(?:,[ \t]*)?(?:[{\r\n]|null|\[\s*\{)|,[ \t]*$/y;
const BARE_NULL = /null(?=null|\{)/y;

export class Boundaries {
  /** `atFileStart` says that the text begins where the file does. */
  constructor(
    private readonly text: string,
    private readonly more: More,
    private readonly atFileStart: boolean,
  ) {}

  /** What begins at `at`. Undefined if that cannot be told until there is more text. */
  pieceAt(at: number, context: Context): Piece | undefined {
    const gap = this.gapAt(at, context);
    if (gap) return gap;
    const { text } = this;
    let start = after(INDENT, text, at);
    if (skipBlanks(text, start) === text.length) return undefined;

    let prefix: Prefix | undefined;
    const ownLine = !context.inArray && startsLine(text, at);
    const lineStart = text.startsWith(BOM, at) ? at + BOM.length : at;
    if (ownLine) {
      const lineEnd = after(LINE, text, lineStart);
      const line = text.slice(lineStart, lineEnd);
      const ended = lineEnd < text.length || this.more === "never";
      if (CHATTER.test(line)) return ended ? { kind: "gap", next: lineEnd, context } : undefined;
      prefix = prefixOf(line, context.separator);
      // kcat -Z prints NULL for a tombstone.
      if (prefix?.tombstone || line === "NULL") {
        const whole = ended || (this.more === "possibly" && prefix?.complete && prefix.length < line.length);
        return whole ? { kind: "message", start: lineEnd, end: lineEnd, next: lineEnd, prefix } : undefined;
      }
      if (prefix) start = lineStart + prefix.length;
    }

    const reach = reachOf(text, start);
    const fits = text.length - start <= MAX_HELD;
    if (text[start] === "[" && !context.inArray) {
      // A file of `[]` holds no events. Among other lines, that is a malformed one.
      const first = this.atFileStart && trimBlanks(text, 0, at) === 0;
      if (first && fits && matchesAt(EMPTY_ARRAY, text, start)) return undefined;
      if (this.#opensArray(start, reach))
        return { kind: "gap", next: start + 1, context: { ...context, inArray: true } };
    }

    const mayBeKey = ownLine && !prefix?.complete && (prefix !== undefined || context.separator !== undefined);
    const next = this.#endOf(start, reach, { ownLine, mayBeKey, inArray: context.inArray === true });
    if (next === undefined) {
      if (fits) return undefined;
      return { kind: "endless", start, layout: layoutOf(text, start, reach.end), prefix };
    }
    const end = context.inArray && next !== reach.end ? endOfElement(text, start, next) : next;
    // A message that has its line to itself keeps the spaces around it.
    const lineEnd = after(SPACES, text, end);
    if (!ownLine || prefix || !this.#endsLine(lineEnd)) return { kind: "message", start, end, next: end, prefix };
    return { kind: "message", start: lineStart, end: lineEnd, next: lineEnd, prefix };
  }

  /** A line break or a mark of punctuation, with the spaces before it. */
  gapAt(at: number, context: Context): (Piece & { kind: "gap" }) | undefined {
    const { text } = this;
    const mark = after(INDENT, text, at);
    const gap = { kind: "gap", next: mark + 1, context } as const;
    if (mark - at > LOOK_AHEAD) return { ...gap, next: mark };
    // A line feed may yet follow, and the two count as one line break.
    if (text[mark] === "\r") return mark + 1 < text.length || this.more === "never" ? gap : undefined;
    if (text[mark] === "\n") return gap;
    if (text[mark] === "," && (context.inArray || text[at - 1] === "}")) return gap;
    if (text[mark] === "]" && context.inArray) return { ...gap, context: { ...context, inArray: undefined } };
    return undefined;
  }

  #endsLine(at: number): boolean {
    return at === this.text.length || isLineBreak(this.text.charCodeAt(at));
  }

  /** An array such as `[1,2]` is one malformed message. It is a list of messages if it is indented or holds an event. */
  #opensArray(start: number, reach: Reach): boolean {
    const { text } = this;
    if (matchesAt(SPREAD_ARRAY, text, start)) return true;
    let end = endOfBroken(text, start, ONE_LINE);
    while (end !== undefined && end < reach.end && text[end] !== "{" && matchesAt(MESSAGE_FIRST, text, start)) {
      end = endOfBroken(text, end + 1, ONE_LINE);
    }
    return end !== undefined && text[end] === "{" && followsInList(text, end);
  }

  #endOf(start: number, reach: Reach, setting: Setting): number | undefined {
    const { text, more } = this;
    if (reach.state === "whole" && this.#standsAlone(start, reach.end, setting)) return reach.end;
    const layout = layoutOf(text, start, reach.end);
    if (reach.state === "unfinished" && this.#mayBeHalfWritten(start, layout)) return undefined;

    const object = text[start] === "{";
    const wholeObject = object && reach.state === "whole";
    let end = endOfBroken(text, wholeObject ? reach.end : start + 1, wholeObject ? ONE_LINE : layout);
    const beforeOpening = end !== undefined && text[end] === "{";
    if (wholeObject && beforeOpening) return reach.end;
    if (end !== undefined && beforeOpening && !object && setting.ownLine && !matchesAt(LONE_BRACE, text, end)) {
      const second = endOfBroken(text, end + 1, layout);
      if (second === undefined || text[second] !== "{") end = second;
    }
    if (end !== undefined) return text[end] === "{" ? Math.max(start + 1, trimBreaks(text, start, end)) : end;
    return more === "never" ? trimBreaks(text, start, text.length) : undefined;
  }

  /** Whether a whole value is a message by itself, given what follows it. */
  #standsAlone(start: number, end: number, { ownLine, mayBeKey, inArray }: Setting): boolean {
    const { text, more } = this;
    const object = text[start] === "{";
    const next = after(SPACES, text, end);
    if (next === text.length && more !== "never") {
      // More digits may follow a number, and a separator may follow a key.
      if (more === "coming" || /[\d-]/.test(text.charAt(start))) return false;
      return !mayBeKey || (object && !isKey(text.slice(start, end)));
    }
    if (this.#endsLine(next)) return true;
    if (inArray) return object || text[next] === "," || text[next] === "]";
    if (!object) return matchesAt(BARE_NULL, text, start);
    if (!ownLine || /[\r\n]/.test(text.slice(start, end))) return true;
    return matchesAt(NEXT_VALUE, text, next) && (NEXT_VALUE.lastIndex < text.length || more !== "coming");
  }

  /**
   * A value that has no fault so far, at the end of the text. If the file pauses after its first line, it is taken
   * for a line that was cut short, unless that line is a brace alone.
   */
  #mayBeHalfWritten(start: number, layout: Layout): boolean {
    const { text, more } = this;
    if (more === "never" || text.length - start > MAX_HELD) return false;
    if (more === "coming" || skipBlanks(text, start + 1) === text.length) return true;
    if (layout.spread === undefined && /[\r\n]/.test(text.slice(start))) return false;
    return !hasSwallowedChange(text, start, layout);
  }
}

interface Setting {
  /** It begins a line, or follows a dump's prefix, and is not in an array. */
  readonly ownLine: boolean;
  /** The file is a dump, and this line has shown no key yet. */
  readonly mayBeKey: boolean;
  readonly inArray: boolean;
}

export function startsLine(text: string, at: number): boolean {
  return at === 0 || isLineBreak(text.charCodeAt(at - 1));
}

/** Whether text that is left unread is more than blanks or an empty array. */
export function holdsText(text: string, at: number): boolean {
  const start = skipBlanks(text, after(INDENT, text, at));
  return start < text.length && !matchesAt(EMPTY_ARRAY, text, start);
}

/** Leaves out the array's own comma or bracket, which a broken element runs into. */
export function endOfElement(text: string, start: number, next: number): number {
  const end = trimBlanks(text, start + 1, next);
  const closes = text[end - 1] === "]" && text[next] !== "{" && text[skipBlanks(text, next)] !== "]";
  return end > start + 1 && (text[end - 1] === "," || closes) ? end - 1 : end;
}

/** Leaves out the line breaks at the end, and the indent after them. */
function trimBreaks(text: string, start: number, end: number): number {
  const last = after(SPACES, text, trimBlanks(text, start, end));
  return Math.min(last, end);
}

function after(pattern: RegExp, text: string, at: number): number {
  return matchesAt(pattern, text, at) ? pattern.lastIndex : at;
}
