import { isUtf8 } from "node:buffer";
import { z } from "zod";
import { MAX_DEPTH } from "../../base/limits.js";
import { envelopeOf } from "../../decode/envelope.js";
import type { Message } from "../../model/message.js";
import { endOfContainer, type Json, parseExact, stringifyExact, TOO_DEEP } from "../../values/json.js";
import { matchesAt, reachOf } from "./syntax.js";

/** What Kafka's console consumer and kcat say of their progress. Their errors are not here, and so are quarantined. */
export const CHATTER: RegExp = new RegExp(
  String.raw`^(?:\^C)?(?:Processed a total of \d+ messages|% (?:` +
    String.raw`Reached (?:end of|stop timestamp for) topic \S+ \[\d+\] at offset \d+(?:: exiting)?|` +
    String.raw`Auto-selecting Consumer mode \(use -P or -C to override\)|Waiting for group rebalance|` +
    String.raw`Group \S+ rebalanced[^{]*|Reading configuration from file [^{]*))\s*$`,
);

/** What a dump prints before a record's value. */
export interface Prefix extends Pick<Message, "key" | "attributes"> {
  readonly length: number;
  readonly separator: string;
  /** The key has been passed, even if it is null, so what follows can only be the value. */
  readonly complete: boolean;
  readonly tombstone: boolean;
}

const COORDINATE = /(?:CreateTime|LogAppendTime|Partition|Offset|Delivery|Epoch):(?:-?\d+|NOT_PRESENT)|NO_TIMESTAMP/y;
const NO_HEADERS = /NO_HEADERS/y;
const HEADER = /[\w.-]+:/y;
const NEXT_HEADER = /,(?=[\w.-]+:)/;
const TEXT_KEY = /null|NULL|Struct\{[^{}]*\}|"(?:[^"\\]|\\.){0,1000}"/y;
const SEPARATOR = /[^\w{}[\]"]{1,8}/y;
/** After a bare word, anything else is more likely the start of a log line. */
const USUAL_SEPARATORS: readonly string[] = ["\t", "|", ":"];
const NULL = /^(?:null|NULL)$/;
const EVENT_SIGN = /"source"\s*:\s*\{|"__op"|"Message"\s*:|"payload"\s*:\s*"\{/;

/** Whether a whole JSON object is a record's key. Taking an event for a key would lose it. */
export function isKey(object: string): boolean {
  return !EVENT_SIGN.test(object) && envelopeOf({ body: object, transport: {} }).kind === "invalid";
}

/**
 * Reads a line, in Latin-1, as coordinates, headers, key and value, of which all but the value are optional.
 * `known` is the separator of the file's earlier records. Undefined if the line is not such a record.
 */
export function prefixOf(line: string, known: string | undefined): Prefix | undefined {
  const first = endOfFirstField(line);
  if (first === undefined && line.startsWith("{")) return undefined;
  const shown =
    first !== undefined && matchesAt(SEPARATOR, line, first) ? [line.slice(first, SEPARATOR.lastIndex)] : [];
  for (const separator of [...(known === undefined ? [] : [known]), ...shown, ...USUAL_SEPARATORS]) {
    const prefix = readFields(line, separator, separator === known);
    if (prefix) return prefix;
  }
  return undefined;
}

/** If the first field is of a kind whose end can be told without knowing the separator. */
function endOfFirstField(line: string): number | undefined {
  if (!line.startsWith("{")) {
    return [COORDINATE, NO_HEADERS, TEXT_KEY].find((pattern) => matchesAt(pattern, line, 0))?.lastIndex;
  }
  const { state, end } = reachOf(line, 0);
  return state === "whole" && end < line.length ? end : undefined;
}

function readFields(line: string, separator: string, known: boolean): Prefix | undefined {
  let at = 0;
  const take = (end: number | undefined): string | undefined => {
    if (end === undefined || end < at || !line.startsWith(separator, end)) return undefined;
    const field = line.slice(at, end);
    at = end + separator.length;
    return field;
  };
  const endOf = (pattern: RegExp): number | undefined => (matchesAt(pattern, line, at) ? pattern.lastIndex : undefined);

  while (take(endOf(COORDINATE)) !== undefined);
  take(endOf(NO_HEADERS));
  const fromConsole = at > 0;
  const headers = !separator.startsWith(":") && endOf(HEADER) ? take(line.indexOf(separator, at)) : undefined;
  let key: string | undefined;
  const object = line[at] === "{" ? reachOf(line, at) : undefined;
  if (object === undefined) key = take(endOf(TEXT_KEY)) ?? take(endOfWord(line, at, separator));
  else if (object.state === "whole" && line.startsWith(separator, object.end) && isKey(line.slice(at, object.end))) {
    key = take(object.end);
  }
  if (at === 0) return undefined;

  const value = line.slice(at);
  const tombstone = value === "" || NULL.test(value);
  if (value === "") {
    // Only kcat prints nothing for a null. From the console consumer, this is a line that was cut short.
    if (fromConsole || headers !== undefined) return undefined;
    if (!known && !(object && USUAL_SEPARATORS.includes(separator))) return undefined;
  } else if (tombstone) {
    if (!known && !fromConsole && !object && separator !== "\t" && !NULL.test(key ?? "")) return undefined;
  } else if (!value.startsWith("{")) return undefined;
  else if (!known && /^[ ,]+$/.test(separator) && reachOf(line, at).end < line.trimEnd().length) return undefined;
  return {
    length: at,
    separator,
    complete: key !== undefined,
    tombstone,
    key: key === "" ? undefined : textOf(key),
    attributes: attributesOf(headers?.split(NEXT_HEADER).map(nameAndValue)),
  };
}

/** A key in plain text has no brace, and has spaces only before a tab. Prose before an event is thus no key. */
function endOfWord(line: string, at: number, separator: string): number | undefined {
  const end = line.indexOf(separator, at);
  return end < 0 || (separator === "\t" ? /[{}]/ : /[{}\s"]/).test(line.slice(at, end)) ? undefined : end;
}

function nameAndValue(header: string): [string, string | undefined] {
  const colon = header.indexOf(":");
  return [header.slice(0, colon), textOf(header.slice(colon + 1))];
}

/** Replacing bad bytes could make two different keys or accounts equal, so those have no text. */
function textOf(field: string | undefined): string | undefined {
  if (field === undefined || NULL.test(field)) return undefined;
  const bytes = Buffer.from(field, "latin1");
  return isUtf8(bytes) ? bytes.toString() : undefined;
}

/** Of a repeated header the last counts, and one with no value is left out. */
function attributesOf(headers: readonly (readonly [string, unknown])[] | undefined): Message["attributes"] {
  if (headers === undefined) return undefined;
  return Object.fromEntries(
    [...new Map(headers)].filter((last): last is [string, string] => typeof last[1] === "string"),
  );
}

const KCAT_START = /^\s*\{\s*"topic"\s*:\s*"[^"]*"\s*,\s*"partition"/;
const json = z.custom<Json>((value) => value !== undefined);
const headerValue = z.string().nullable();
const kcatEnvelope = z.object({
  offset: json,
  /** Names and values in turn, or each name with its values. */
  headers: z
    .union([z.array(headerValue), z.record(z.string(), z.union([headerValue, z.array(headerValue)]))])
    .optional(),
  key: json,
  payload: json,
  // A payload that kcat could not read is null too, but is no tombstone.
  payload_error: z.never().optional(),
  __op: z.never().optional(),
});

type KcatEnvelope = z.output<typeof kcatEnvelope>;

/** The record in an envelope of `kcat -J`. Any other message is returned as it is. */
export function unwrapKcat(message: Message): Message {
  const { body, transport } = message;
  // The hot path: a name follows the brace at once, and it is not "topic".
  if (body[1] === '"' && body[2] !== "t") return message;
  if (!KCAT_START.test(body) || endOfContainer(body, 0, MAX_DEPTH + 1) === TOO_DEEP) return message;
  const envelope = readWhole(body) ?? readCutShort(body);
  if (!envelope) return message;
  const { headers, key, payload } = envelope;
  const pairs = Array.isArray(headers)
    ? headers.flatMap((name, index) => (index % 2 === 0 ? [[String(name), headers[index + 1]] as const] : []))
    : headers && Object.entries(headers).map(([name, values]) => [name, [values].flat().at(-1)] as const);
  return { body: printed(payload) ?? "", transport, key: printed(key), attributes: attributesOf(pairs) };
}

function readWhole(text: string): KcatEnvelope | undefined {
  try {
    const envelope = kcatEnvelope.parse(JSON.parse(text));
    // Text keeps its digits anyway, and exact parsing is several times slower.
    const isText = [envelope.key, envelope.payload].every((value) => value === null || typeof value === "string");
    return isText ? envelope : kcatEnvelope.parse(parseExact(text));
  } catch {
    return undefined;
  }
}

/** The start of a payload can show that a row has moved, but the decoder cannot read it while it is escaped. */
function readCutShort(text: string): KcatEnvelope | undefined {
  const members = new Map<string, number>();
  const start = reachOf(text, 0, members).state === "unfinished" ? members.get("payload") : undefined;
  if (start === undefined) return undefined;
  const envelope = readWhole(`${text.slice(0, start)}null}`);
  if (text[start] === "{") return envelope && { ...envelope, payload: text.slice(start) };
  if (!text.startsWith('"{', start)) return undefined;
  // The cut may fall within an escape, of which the longest has six characters.
  for (let end = text.length; end > text.length - 6 && end > start + 1; end--) {
    const closed = readWhole(`${text.slice(0, end)}"}`);
    if (closed) return closed;
  }
  return undefined;
}

function printed(value: Json): string | undefined {
  if (value === null) return undefined;
  return typeof value === "string" ? value : stringifyExact(value);
}
