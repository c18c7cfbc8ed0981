import type { Message } from "../../../src/model/message.js";
import { Fingerprint } from "../../../src/source/file/fingerprint.js";
import { type Bookmark, Splitter } from "../../../src/source/file/splitter.js";

const source = { version: "3.6.1.Final", db: "kds", table: "orders", lsn: 7 };
const fields = [
  { type: "int32", field: "id" },
  { type: "string", field: "note" },
];

/** Its text holds everything that could be mistaken for a boundary. */
export const row = (id: number) => ({ id, note: 'é🍔 }{"before":null,\t\r\n],|:\\', tags: [1, 2], paid: true });
export const envelope = (id: number) => ({ before: null, after: row(id), source, op: "c", ts_ms: 1 });
export const event = (id: number) => JSON.stringify(envelope(id));

export const FORMS = {
  envelope,
  wrapped: (id: number) => ({ schema: { type: "struct", fields }, payload: envelope(id) }),
  flattened: (id: number) => ({ ...row(id), __op: "c", __table: "orders" }),
  reordered: (id: number) => ({ transaction: null, op: "c", after: row(id), source }),
};

export interface Layout {
  /** One event's own text. */
  print(value: unknown): string;
  join(texts: string[]): string;
  /** Its records have keys. */
  keyed?: boolean;
}

const compact = (value) => JSON.stringify(value);
const pretty = (value) => JSON.stringify(value, null, 2);
const each = (line: (text: string, index: number) => string) => (texts: string[]) => texts.map(line).join("");
export const keyOf = (index: number) => `{"id":${index}}`;

export const LAYOUTS: Record<string, Layout> = {
  "JSON lines": { print: compact, join: each((text) => `${text}\n`) },
  CRLF: { print: compact, join: each((text) => `${text}\r\n`) },
  "carriage returns": { print: compact, join: each((text) => `${text}\r`) },
  "nothing between": { print: compact, join: (texts) => texts.join("") },
  "an array on one line": { print: compact, join: (texts) => `[${texts.join(",")}]` },
  "an array with an event a line": { print: compact, join: (texts) => `[\n${texts.join(",\n")}\n]\n` },
  "an indented array": {
    print: (value) => pretty(value).replaceAll("\n", "\n  "),
    join: (texts) => `\uFEFF[\n  ${texts.join(",\n  ")}\n]\n`,
  },
  "indented events": { print: pretty, join: each((text) => `${text}\n`) },
  "events indented with tabs and CRLF": {
    print: (value) => JSON.stringify(value, null, "\t").replaceAll("\n", "\r\n"),
    join: each((text) => `${text}\r\n`),
  },
  "the console consumer": {
    print: compact,
    join: (texts) =>
      `${each((text, index) => `CreateTime:1\tOffset:${index}\tNO_HEADERS\t${keyOf(index)}\t${text}\n`)(texts)}` +
      `Processed a total of ${texts.length} messages\n`,
    keyed: true,
  },
  "kcat -K": {
    print: compact,
    join: each((text, index) => `% Reached end of topic t [0] at offset ${index}\n${keyOf(index)}:${text}\n`),
    keyed: true,
  },
};

export interface Step {
  /** How many more bytes are written. */
  bytes: number;
  /** The reader then finds the end of the file. */
  pause?: boolean;
  /** It then starts again, and only this many of the messages since the last start are committed. */
  keep?: number;
}

/** Reads a file as it is written in steps, and then as a complete one. */
export function split(content: string | Buffer, steps: Step[] = [], last: "possibly" | "never" = "never"): Message[] {
  const bytes = Buffer.from(content);
  let bookmark: Bookmark = { consumed: Fingerprint.EMPTY, line: 1, skipping: false, context: {} };
  let splitter = new Splitter("a", bookmark);
  const committed: Message[] = [];
  let read: { message: Message; bookmark(): Bookmark }[] = [];
  let [written, pushed] = [0, 0];
  const drain = (more) => {
    for (let next = splitter.next(more); next; next = splitter.next(more)) {
      const { messages, bookmarkAfter } = next;
      read.push(...messages.map((message, index) => ({ message, bookmark: () => bookmarkAfter(index + 1) })));
    }
  };
  for (const { bytes: count, pause, keep } of [...steps, { bytes: bytes.length, pause: true }]) {
    written = Math.min(bytes.length, written + count);
    for (; pushed < written; pushed = Math.min(written, pushed + 1_000_000)) {
      splitter.push(bytes.subarray(pushed, Math.min(written, pushed + 1_000_000)));
      drain("coming");
    }
    if (pause) drain("possibly");
    if (keep === undefined) continue;
    committed.push(...read.slice(0, keep).map(({ message }) => message));
    bookmark = read.slice(0, keep).at(-1)?.bookmark() ?? bookmark;
    [splitter, read, pushed] = [new Splitter("a", bookmark), [], bookmark.consumed.length];
  }
  drain(last);
  return [...committed, ...read.map(({ message }) => message)];
}
