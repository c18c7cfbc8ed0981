import { isUtf8 } from "node:buffer";
import { MAX_MESSAGE_BYTES } from "../../base/limits.js";
import { outlineOf } from "../../decode/outline.js";
import type { Message, Transport } from "../../model/message.js";
import type { Problem } from "../../model/problem.js";
import { schemaIdOf } from "./avro/frame.js";
import type { Said, Schema, Schemas } from "./avro/schemas.js";
import type { Outcome } from "./avro/strays.js";
import type { KafkaRecord } from "./records.js";

export interface Reading {
  readonly message: Message;
  /** Set if the value is Avro. */
  readonly avro?: Outcome;
}

type Known = Pick<Message, "transport" | "key" | "attributes">;

/** Replacing bad bytes could make two different keys or accounts equal, so those have no text. */
function textOf(bytes: Buffer | null | undefined): string | undefined {
  return bytes && isUtf8(bytes) ? bytes.toString() : undefined;
}

function attributesOf({ headers }: KafkaRecord): Record<string, string> | undefined {
  if (headers.length === 0) return undefined;
  // Of a repeated header, Kafka's own clients take the last.
  const last = new Map(headers.map(([name, value]) => [String(name), textOf(value)]));
  return Object.fromEntries([...last].filter((entry): entry is [string, string] => entry[1] !== undefined));
}

function tooLarge(value: Buffer, known: Known, outline: string | undefined): Message {
  const transport = { ...known.transport, bytes: value.length };
  return { body: "", ...known, transport, unreadable: { code: "too_large_in_topic" }, outline };
}

function asBytes(value: Buffer, known: Known, unreadable: Problem): Message {
  if (value.length > MAX_MESSAGE_BYTES) return tooLarge(value, known, undefined);
  const transport = { ...known.transport, body_encoding: "base64" };
  return { body: value.toString("base64"), ...known, transport, unreadable };
}

function fromText(value: Buffer | null, known: Known): Message {
  if (value === null) return { body: "", ...known };
  if (value.length > MAX_MESSAGE_BYTES) return tooLarge(value, known, outlineOf(value));
  const body = textOf(value);
  return body === undefined ? asBytes(value, known, { code: "not_utf8_in_topic" }) : { body, ...known };
}

function unread(value: Buffer, known: Known, schema: Said, problem: Problem): Reading {
  return { message: asBytes(value, known, problem), avro: { schema, problem } };
}

function fromAvro(value: Buffer, known: Known, schema: Schema): Reading {
  if ("problem" in schema) return unread(value, known, schema, schema.problem);
  const converted = schema.converter.convert(value);
  switch (converted.kind) {
    case "json":
      return { message: { body: converted.text, parts: converted.parts, ...known }, avro: { schema } };
    case "too_large":
      return { message: tooLarge(value, known, converted.outline) };
    case "mismatch":
      return unread(value, known, schema, { code: "avro_mismatch", schema: `${schema.id}`, how: converted.how });
  }
}

function avroKey(key: Buffer | null, schema: Schema | undefined): string | undefined {
  const converted = key && schema && "converter" in schema ? schema.converter.convert(key) : undefined;
  return converted?.kind === "json" ? converted.text : undefined;
}

/** The schemas that a record's key and value name. */
export function schemaIdsOf({ key, value }: KafkaRecord): number[] {
  return [schemaIdOf(key), schemaIdOf(value)].filter((id) => id !== undefined);
}

/** A record as a message of JSON text, whichever way it was written. Undefined until its schemas are loaded. */
export function readRecord(
  record: KafkaRecord,
  transport: Transport,
  schemas: Schemas | undefined,
): Reading | undefined {
  const { key: keyBytes, value } = record;
  const [keyId, id] = [schemaIdOf(keyBytes), schemaIdOf(value)];
  const keySchema = keyId === undefined ? null : schemas?.get(keyId);
  const schema = id === undefined ? null : schemas?.get(id);
  if (schemas !== undefined && (keySchema === undefined || schema === undefined)) return undefined;
  const key = keySchema === null ? textOf(keyBytes) : avroKey(keyBytes, keySchema);
  const known = { transport, key, attributes: attributesOf(record) };
  if (id === undefined || value === null) return { message: fromText(value, known) };
  return schema
    ? fromAvro(value, known, schema)
    : unread(value, known, { id, digest: "" }, { code: "avro_without_registry" });
}
