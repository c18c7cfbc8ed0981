import { MAX_DEPTH, MAX_MESSAGE_BYTES } from "../base/limits.js";
import type { Message } from "../model/message.js";
import type { Problem } from "../model/problem.js";
import {
  endOfContainer,
  endOfPlainObject,
  isObject,
  type Json,
  type JsonObject,
  parseExact,
  stringifyExact,
  TOO_DEEP,
} from "../values/json.js";
import type { Shape } from "../values/shape.js";
import { unflatten } from "./flattened.js";
import { legibleMembers } from "./legible.js";
import { otherFormatOf } from "./other-formats.js";
import { outlineOf } from "./outline.js";
import { coordinatesOf, markerOf } from "./position.js";
import { readTail, type Tail } from "./tail.js";
import { isOp, type Op } from "./version.js";
import { readWrapper, splitWrapper, type Wrapper, wrapperOf } from "./wrapper.js";

export interface ChangeEnvelope extends Tail {
  readonly kind: "change";
  /** `after`, or a delete's `before`. */
  readonly row: JsonObject | null;
  /** An update's `before`, where the database logs it. */
  readonly before: JsonObject | null;
  /** `after` as one line of JSON, with every digit. */
  readonly image: string | null;
  readonly shape: Shape | null;
  /** From an SNS wrapper. */
  readonly attributes?: Readonly<Record<string, string>>;
}

export type TransactionMarker = "BEGIN" | "END";

export type Envelope =
  | ChangeEnvelope
  /** A heartbeat, tombstone, transaction marker, schema change, notification or logical message. */
  | { readonly kind: "ignored"; readonly transaction?: TransactionMarker }
  | { readonly kind: "null" }
  /** `outlined` is the change as far as it can be told, from a message that is past a limit or is cut short. */
  | { readonly kind: "invalid"; readonly problem: Problem; readonly outlined?: ChangeEnvelope };

const IGNORED = { kind: "ignored" } as const;

function invalid(problem: Problem, outline?: string): Envelope {
  const outlined = outline === undefined ? undefined : readEnvelope(outline);
  if (outlined?.kind === "invalid") return { ...outlined, problem };
  return { kind: "invalid", problem, outlined: outlined?.kind === "change" ? outlined : undefined };
}

const ENVELOPE_NAME = /^(.+)\.([^.]+)\.([^.]+)\.Envelope$/;

/** What a message that breaks off still tells. Debezium writes the images first, then `source`, and `op` last. */
function legibleChange(body: string): ChangeEnvelope | undefined {
  const message = legibleMembers(body) ?? {};
  const payload = isObject(message.payload) ? message.payload : message;
  const wrapper = readWrapper(message.schema);
  if ("__op" in payload) {
    const flattened = readFlattened(payload, wrapper);
    return flattened.kind === "change" ? flattened : undefined;
  }
  // The wrapper comes before all of that, and is named after the connector, the schema and the table.
  const [, name = null, schema = null, table = null] =
    ENVELOPE_NAME.exec(isObject(message.schema) ? `${message.schema.name}` : "") ?? [];
  const source: JsonObject = { name, schema, table, ...(isObject(payload.source) && payload.source) };
  if (source.table === null || payload.after === undefined) return undefined;
  const isRead = source.snapshot === "incremental" || markerOf(source.snapshot) !== null;
  const op = isOp(payload.op) ? payload.op : payload.after === null ? "d" : isRead ? "r" : "u";
  const row = op === "d" ? payload.before : payload.after;
  // A column that was cut off is not null. It gets what an outline has in place of a value that it left out.
  const unknown = Object.fromEntries((wrapper.envelope ?? []).map(({ field }) => [field, []]));
  return change(op, source, isObject(row) ? { ...unknown, ...row } : null, wrapper.envelope, payload.before);
}

export function envelopeOf({ body, parts, unreadable, outline }: Message, exactField?: string): Envelope {
  return unreadable === undefined ? readEnvelope(body, exactField, parts) : invalid(unreadable, outline);
}

/** The change that a message makes, even one that is past a limit. */
export function changeOf(message: Message): ChangeEnvelope | undefined {
  const envelope = envelopeOf(message);
  if (envelope.kind === "invalid") return envelope.outlined;
  return envelope.kind === "change" ? envelope : undefined;
}

/** The same without its images, which are not read if the message ends as Debezium writes it. */
export function tailOf(message: Message): Tail | undefined {
  const { body, parts, unreadable } = message;
  try {
    const text = parts?.payload ?? splitWrapper(body)?.payload ?? body;
    const from = unreadable === undefined && text.startsWith(BEFORE) ? text.indexOf(SOURCE) : -1;
    const tail = from < 0 ? undefined : readTail(text, from, "name");
    if (tail !== undefined) return tail;
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
  }
  return changeOf(message);
}

/** Every field of the `source` of a message that has been decoded. */
export function sourceOf({ body }: Message): JsonObject {
  try {
    const envelope = readAnyLayout(body, true);
    return envelope.kind === "change" ? envelope.source : {};
  } catch {
    // The quick way of reading it does not look at every byte.
    return {};
  }
}

/**
 * Recognises the form of a message.
 * `exactField` names a field of `source` that must keep every digit.
 */
function readEnvelope(body: string, exactField: string = "name", parts?: Message["parts"]): Envelope {
  if (body.length * 3 > MAX_MESSAGE_BYTES && Buffer.byteLength(body) > MAX_MESSAGE_BYTES) {
    return invalid({ code: "too_large" }, outlineOf(body));
  }
  try {
    const split =
      parts === undefined ? splitWrapper(body) : { wrapper: wrapperOf(parts.wrapper), payload: parts.payload };
    return readAsWritten(split?.payload ?? body, split?.wrapper, exactField) ?? readAnyLayout(body, true);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return { kind: "invalid", problem: { code: "not_json" }, outlined: legibleChange(body) };
  }
}

const BEFORE = '{"before":';
const AFTER = ',"after":';
const SOURCE = ',"source":{"version":';

/**
 * The fast path, for the layout that Debezium itself writes. The image is cut from the text rather than written again,
 * and only the row is searched for long numbers. It declines whatever it is not sure to read as `readAnyLayout` does.
 */
function readAsWritten(text: string, wrapper: Wrapper | undefined, exactField: string): Envelope | undefined {
  if (!text.startsWith(BEFORE)) return undefined;
  const beforeEnd = endOfImage(text, BEFORE.length);
  if (beforeEnd < 0 || !text.startsWith(AFTER, beforeEnd)) return undefined;
  const afterStart = beforeEnd + AFTER.length;
  const plainEnd = endOfPlainObject(text, afterStart);
  const afterEnd = plainEnd ?? endOfImage(text, afterStart);
  const tail = afterEnd < 0 ? undefined : readTail(text, afterEnd, exactField);
  if (tail === undefined) return undefined;

  const { op, source, coordinates } = tail;
  const after = text.slice(afterStart, afterEnd);
  if (plainEnd === undefined && (after.includes("\n") || after.includes("\r"))) return undefined;
  const old = text[BEFORE.length] === "n" ? null : parseExact(text.slice(BEFORE.length, beforeEnd));
  const current: Json = plainEnd === undefined ? parseExact(after) : JSON.parse(after);
  const row = op === "d" ? old : current;
  const shape = wrapper?.envelope ?? null;
  return {
    kind: "change",
    op,
    source,
    coordinates,
    row: isObject(row) ? row : null,
    before: op === "u" && isObject(old) ? old : null,
    image: op === "d" ? null : after,
    shape,
  };
}

function endOfImage(text: string, start: number): number {
  if (text[start] === "{") return endOfContainer(text, start, MAX_DEPTH - 2);
  return text.startsWith("null", start) ? start + 4 : -1;
}

/** The general path. */
function readAnyLayout(body: string, outermost: boolean): Envelope {
  if (body.trim() === "") return IGNORED;
  if (endOfContainer(body, 0, MAX_DEPTH) === TOO_DEEP) {
    return invalid({ code: "too_deep" }, outlineOf(body));
  }
  const message = parseExact(body);
  if (!isObject(message)) return readPayload(message, undefined);
  if (outermost && message.Type === "Notification" && typeof message.Message === "string") {
    const inner = readAnyLayout(message.Message, false);
    return inner.kind === "change" ? { ...inner, attributes: snsAttributes(message.MessageAttributes) } : inner;
  }
  const wrapped = "payload" in message && hasOnly(message, ["schema", "payload"]);
  return wrapped ? readPayload(message.payload ?? null, readWrapper(message.schema)) : readPayload(message, undefined);
}

function readPayload(payload: Json, wrapper: Wrapper | undefined): Envelope {
  if (payload === null)
    return wrapper?.flattened && !wrapper.envelope ? invalid({ code: "flattened_delete" }) : { kind: "null" };
  if (Array.isArray(payload) && typeof payload[0] === "string" && payload[0].endsWith("S3Pointer")) {
    return invalid({ code: "s3_pointer" });
  }
  if (!isObject(payload)) return invalid({ code: "not_an_object" });
  const otherFormat = otherFormatOf(payload);
  if (otherFormat !== undefined) return carriesNoRow(payload) ? IGNORED : invalid(otherFormat);
  if ("__op" in payload) return readFlattened(payload, wrapper);
  const { op, source } = payload;
  if (op !== undefined && isObject(source)) {
    if (op === "m") return IGNORED;
    if (!isOp(op)) return invalid({ code: "unknown_op" });
    return change(op, source, op === "d" ? payload.before : payload.after, wrapper?.envelope ?? null, payload.before);
  }
  const { status } = payload;
  if (carriesNoRow(payload))
    return status === "BEGIN" || status === "END" ? { ...IGNORED, transaction: status } : IGNORED;
  return invalid({ code: "not_debezium" });
}

function readFlattened(payload: JsonObject, wrapper: Wrapper | undefined): Envelope {
  const { row, source } = unflatten(payload);
  const op = payload.__deleted === "true" || payload.__deleted === true ? "d" : payload.__op;
  if (!isOp(op)) return invalid({ code: "flattened_without", part: "operation" });
  if (typeof source.table !== "string") return invalid({ code: "flattened_without", part: "table" });
  return change(op, source, row, wrapper?.flattened ?? null);
}

function change(op: Op, source: JsonObject, values: Json | undefined, shape: Shape | null, old?: Json): ChangeEnvelope {
  const row = isObject(values) ? values : null;
  const before = op === "u" && isObject(old) ? old : null;
  const image = row === null || op === "d" ? null : stringifyExact(row);
  return { kind: "change", op, source, coordinates: coordinatesOf(source, op), row, before, image, shape };
}

function carriesNoRow(payload: JsonObject): boolean {
  const heartbeat = "ts_ms" in payload && hasOnly(payload, ["ts_ms", "ts_us", "ts_ns"]);
  const marker =
    (payload.status === "BEGIN" || payload.status === "END") &&
    hasOnly(payload, ["status", "id", "event_count", "data_collections", "ts_ms", "ts_us", "ts_ns"]);
  const schemaChange = isObject(payload.source) && ("ddl" in payload || "tableChanges" in payload);
  const notification =
    "aggregate_type" in payload && hasOnly(payload, ["id", "type", "aggregate_type", "additional_data", "timestamp"]);
  return heartbeat || marker || schemaChange || notification;
}

function snsAttributes(attributes: Json | undefined): Record<string, string> {
  const values = Object.entries(isObject(attributes) ? attributes : {}).flatMap(([name, attribute]) =>
    isObject(attribute) && typeof attribute.Value === "string" ? [[name, attribute.Value]] : [],
  );
  return Object.fromEntries(values);
}

function hasOnly(object: JsonObject, names: readonly string[]): boolean {
  return Object.keys(object).every((name) => names.includes(name));
}
