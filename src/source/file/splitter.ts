import { isAscii, isUtf8 } from "node:buffer";
import { MAX_MESSAGE_BYTES } from "../../base/limits.js";
import { Outliner, outlineOf } from "../../decode/outline.js";
import type { Message, Transport } from "../../model/message.js";
import {
  Boundaries,
  type Context,
  endOfElement,
  holdsText,
  LOOK_AHEAD,
  MAX_HELD,
  type More,
  startsLine,
} from "./boundaries.js";
import { endOfBroken, type Layout, LOOK_BACK, ONE_LINE } from "./broken.js";
import { type Prefix, unwrapKcat } from "./dump.js";
import type { Fingerprint } from "./fingerprint.js";
import { holdsOneMessage } from "./openings.js";
import { CLOSE_OBJECT, CR, isLineBreak, LF, OPEN_OBJECT, trimBlanks } from "./syntax.js";

const MAX_MESSAGES = 2000;
const MAX_BATCH_BYTES = 2_000_000;
const PAGE_BYTES = 4096;

/** A point in a file, between two messages. */
export interface Bookmark {
  readonly consumed: Fingerprint;
  /** The line that the next byte belongs to. */
  readonly line: number;
  /** What comes next belongs to an oversized message that is already counted. */
  readonly skipping: boolean;
  readonly context: Context;
}

export interface Split {
  readonly messages: readonly Message[];
  bookmarkAfter(count: number): Bookmark;
}

/** A message that is too long to keep, and whose end is being looked for. */
interface Passing {
  readonly layout: Layout;
  /** Undefined once the message is counted. */
  readonly uncounted?: {
    readonly line: number;
    readonly offset: number;
    readonly prefix: Prefix | undefined;
    readonly outliner: Outliner;
  };
}

/** Turns one file's blocks into messages, in bounded memory. */
export class Splitter {
  /** A little of what is consumed, and then what is not. */
  #bytes: Buffer;
  /** The same in Latin-1, where a character is a byte, so one string gives both the offsets and the ASCII bodies. */
  #text: string;
  #asciiPages: boolean[] = [];
  /** How far `#text` is consumed, and the file's offset at which it begins. */
  #at: number;
  #base: number;
  /** The next line feed and carriage return, remembered so that a file that lacks one is searched only once. */
  #lineFeed = -1;
  #carriageReturn = -1;
  /** Blocks that are not in `#bytes` yet. */
  #blocks: Buffer[] = [];
  #blockBytes = 0;
  /** The cases in which `#text` is known to hold no further message. */
  readonly #exhausted = new Set<More>();
  /** As of the last split, and so behind `#at` during one. */
  #consumed: Fingerprint;
  #line: number;
  #context: Context;
  #passing: Passing | undefined;

  constructor(
    private readonly file: string,
    from: Bookmark,
  ) {
    this.#bytes = from.consumed.last(LOOK_BACK);
    this.#text = this.#bytes.toString("latin1");
    this.#at = this.#bytes.length;
    this.#base = from.consumed.length - this.#at;
    this.#consumed = from.consumed;
    this.#line = from.line;
    this.#context = from.context;
    this.#passing = from.skipping ? { layout: ONE_LINE } : undefined;
  }

  /** The first line of a message that has begun and not ended. */
  get unfinishedLine(): number | undefined {
    if (this.#passing) return this.#passing.uncounted?.line;
    return holdsText(this.#text, this.#at) ? this.#line : undefined;
  }

  /** Call when `next` has nothing. */
  push(block: Buffer): void {
    this.#blocks.push(block);
    this.#blockBytes += block.length;
  }

  /** The next messages, or undefined when it needs another block. */
  next(more: More): Split | undefined {
    // An unfinished message is read again from its start, so waiting until it has doubled keeps the time linear.
    const held = this.#text.length - this.#at;
    const due = more !== "coming" || this.#blockBytes >= held || held + this.#blockBytes > MAX_HELD;
    if (this.#blockBytes > 0 && due) this.#takeBlocks();
    if (this.#exhausted.has(more)) return undefined;
    const split = this.#split(more);
    if (split.messages.length > 0) return split;
    this.#exhausted.add(more);
    return undefined;
  }

  #takeBlocks(): void {
    const dropped = Math.max(0, this.#at - LOOK_BACK);
    this.#bytes = Buffer.concat([this.#bytes.subarray(dropped), ...this.#blocks]);
    this.#text = this.#bytes.toString("latin1");
    this.#asciiPages = Array.from({ length: Math.ceil(this.#bytes.length / PAGE_BYTES) }, (_, page) =>
      isAscii(this.#bytes.subarray(page * PAGE_BYTES, (page + 1) * PAGE_BYTES)),
    );
    this.#at -= dropped;
    this.#base += dropped;
    this.#lineFeed = -1;
    this.#carriageReturn = -1;
    this.#blocks = [];
    this.#blockBytes = 0;
    this.#exhausted.clear();
  }

  #split(more: More): Split {
    const boundaries = new Boundaries(this.#text, more, this.#base === 0);
    const [bytes, from, before] = [this.#bytes, this.#at, this.#consumed];
    const messages: Message[] = [];
    const ends: number[] = [];
    const lines: number[] = [];
    const contexts: Context[] = [];
    while (messages.length < MAX_MESSAGES && this.#at - from < MAX_BATCH_BYTES) {
      const message = this.#plainLine() ?? this.#anyMessage(boundaries, more);
      if (!message) break;
      messages.push(message);
      ends.push(this.#at);
      lines.push(this.#line);
      contexts.push(this.#context);
    }
    this.#consumed = before.plus(bytes.subarray(from, this.#at));
    // Blank lines and chatter after the last message go with it, but the start of an uncounted message must not.
    const rest = this.#passing?.uncounted
      ? undefined
      : { consumed: this.#consumed, line: this.#line, skipping: this.#passing !== undefined, context: this.#context };

    const bookmarkAfter = (count: number): Bookmark => {
      if (count === messages.length && rest) return rest;
      return {
        consumed: before.plus(bytes.subarray(from, ends[count - 1])),
        line: lines[count - 1] as number,
        skipping: false,
        context: contexts[count - 1] as Context,
      };
    };
    return { messages, bookmarkAfter };
  }

  /** The hot path, for a line that is one object and comes before another. `#anyMessage` would find the same. */
  #plainLine(): Message | undefined {
    const text = this.#text;
    const start = this.#at;
    if (text.charCodeAt(start) !== OPEN_OBJECT || this.#passing || !startsLine(text, start)) return undefined;
    const end = this.#nextBreak(start);
    let next = end;
    while (next < text.length && isLineBreak(text.charCodeAt(next))) next++;
    if (next === text.length || text.charCodeAt(next) !== OPEN_OBJECT) return undefined;
    if (text.charCodeAt(end - 1) !== CLOSE_OBJECT || !holdsOneMessage(text, start, end)) return undefined;
    const message = this.#message(start, end, { file: this.file, line: this.#line });
    this.#advance(next);
    return message;
  }

  #anyMessage(boundaries: Boundaries, more: More): Message | undefined {
    for (;;) {
      if (this.#passing) {
        const message = this.#passOver(this.#passing, more);
        if (message || this.#passing) return message;
      }
      const piece = boundaries.pieceAt(this.#at, this.#context);
      if (!piece) return undefined;
      if (piece.kind === "gap") {
        this.#advance(piece.next);
        this.#context = piece.context;
        continue;
      }
      const { start, prefix } = piece;
      const [file, line, offset] = [this.file, this.#line, this.#base + start];
      if (prefix && prefix.separator !== this.#context.separator) this.#context = { separator: prefix.separator };
      if (piece.kind === "endless") {
        const outliner = new Outliner();
        // The search for its end starts past its own opening.
        outliner.push(this.#bytes.subarray(start, start + 1));
        this.#advance(start + 1);
        this.#passing = { layout: piece.layout, uncounted: { line, offset, prefix, outliner } };
        continue;
      }
      const transport: Transport = startsLine(this.#text, this.#at) ? { file, line } : { file, line, offset };
      const message = withPrefix(this.#message(start, piece.end, transport), prefix);
      this.#advance(piece.next);
      for (let gap = boundaries.gapAt(this.#at, this.#context); gap; gap = boundaries.gapAt(this.#at, this.#context)) {
        this.#advance(gap.next);
        this.#context = gap.context;
      }
      return message;
    }
  }

  /** Drops the bytes of an oversized message, and gives the message once it ends. */
  #passOver({ layout, uncounted }: Passing, more: More): Message | undefined {
    const text = this.#text;
    const at = this.#at;
    const found = endOfBroken(text, at, layout) ?? (more === "never" ? text.length : undefined);
    const last = found ?? text.length;
    const end = this.#context.inArray && last > at ? endOfElement(text, at - 1, last) : trimBlanks(text, at, last);
    // It cannot be parsed, so a brace at the end of the file has to do for its end. Should more come, that is skipped.
    const seemsWhole = more === "possibly" && uncounted && !layout.spread && text.charCodeAt(end - 1) === CLOSE_OBJECT;
    const ended = found !== undefined || seemsWhole;
    const next = ended ? end : Math.max(at, text.length - LOOK_AHEAD);
    uncounted?.outliner.push(this.#bytes.subarray(at, next));
    this.#advance(next);
    if (!ended) return undefined;
    this.#passing = found === undefined ? { layout } : undefined;
    if (!uncounted) return undefined;
    const { line, offset, prefix, outliner } = uncounted;
    return withPrefix(oversized({ file: this.file, line, offset }, this.#base + end - offset, outliner.end()), prefix);
  }

  #message(start: number, end: number, transport: Transport): Message {
    const bytes = this.#bytes;
    if (end - start > MAX_MESSAGE_BYTES) {
      return oversized(
        { ...transport, offset: this.#base + start },
        end - start,
        outlineOf(bytes.subarray(start, end)),
      );
    }
    if (this.#isAscii(start, end)) return unwrapKcat({ body: this.#text.slice(start, end), transport });
    const body = bytes.toString("utf8", start, end);
    const valid = !body.includes("\uFFFD") || isUtf8(bytes.subarray(start, end));
    return valid ? unwrapKcat({ body, transport }) : notUtf8(transport, bytes.subarray(start, end));
  }

  /** Judged by whole pages, so it may say no of a message that is ASCII. */
  #isAscii(start: number, end: number): boolean {
    for (let page = Math.floor(start / PAGE_BYTES); page * PAGE_BYTES < end; page++) {
      if (!this.#asciiPages[page]) return false;
    }
    return true;
  }

  /** The text's length if there is none. `from` must never go back. */
  #nextBreak(from: number): number {
    const text = this.#text;
    if (this.#lineFeed < from) this.#lineFeed = indexOrLength(text, "\n", from);
    if (this.#carriageReturn < from) this.#carriageReturn = indexOrLength(text, "\r", from);
    return Math.min(this.#lineFeed, this.#carriageReturn);
  }

  /** Consumes up to `next`, and counts the lines. */
  #advance(next: number): void {
    const text = this.#text;
    for (let at = this.#nextBreak(this.#at); at < next; at = this.#nextBreak(at + 1)) {
      if (text.charCodeAt(at) !== CR || text.charCodeAt(at + 1) !== LF) this.#line++;
    }
    this.#at = next;
  }
}

function indexOrLength(text: string, character: string, from: number): number {
  const at = text.indexOf(character, from);
  return at < 0 ? text.length : at;
}

function withPrefix(message: Message, prefix: Prefix | undefined): Message {
  return prefix ? { ...message, key: prefix.key, attributes: prefix.attributes } : message;
}

function oversized(transport: Transport, bytes: number, outline: string | undefined): Message {
  return {
    body: "",
    outline,
    transport: { ...transport, bytes },
    unreadable: { code: "too_large_in_file" },
  };
}

function notUtf8(transport: Transport, bytes: Buffer): Message {
  return {
    body: bytes.toString("base64"),
    outline: outlineOf(bytes),
    transport: { ...transport, body_encoding: "base64" },
    unreadable: { code: "not_utf8_in_file" },
  };
}
