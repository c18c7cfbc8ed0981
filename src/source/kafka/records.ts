import { isUtf8 } from "node:buffer";
import { crc32c, Reader, type RecordsBatch, readRecordsBatch } from "@platformatic/kafka";
import { messageOf } from "../../base/errors.js";
import { MAX_MESSAGE_BYTES } from "../../base/limits.js";
import { outlineOf } from "../../decode/outline.js";
import type { Message, Transport } from "../../model/message.js";
import { addCodecs } from "./codecs.js";

addCodecs();

const LENGTH_AT = 8;
const HEAD_BYTES = 12;
const MAGIC_AT = 16;
const CRC_AT = 17;
const CHECKED_FROM = 21;

type KafkaRecord = RecordsBatch["records"][number];

/** The size of the first batch, or 0 if it is not all there. */
export function firstBatchBytes(batches: Buffer): number {
  if (batches.length < HEAD_BYTES) return 0;
  const bytes = HEAD_BYTES + batches.readInt32BE(LENGTH_AT);
  return bytes <= batches.length ? bytes : 0;
}

export function unpackBatch(batch: Buffer, partition: string): RecordsBatch {
  try {
    if (batch[MAGIC_AT] !== 2) throw new Error("its format is from before Kafka 0.11");
    if (crc32c(batch.subarray(CHECKED_FROM)) >>> 0 !== batch.readUInt32BE(CRC_AT)) throw new Error("wrong checksum");
    return readRecordsBatch(Reader.from(batch));
  } catch (cause) {
    throw new Error(
      `The batch at offset ${batch.readBigInt64BE(0)} of ${partition} cannot be read (${messageOf(cause)}). ` +
        "Check that broker's disk, and make another replica the leader.",
      { cause },
    );
  }
}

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

export function toMessage(record: KafkaRecord, transport: Transport): Message {
  const { value } = record;
  const known = { transport, key: textOf(record.key), attributes: attributesOf(record) };
  if (value === null) return { body: "", ...known };
  if (value.length > MAX_MESSAGE_BYTES) {
    const sized = { ...transport, bytes: value.length };
    return {
      body: "",
      ...known,
      transport: sized,
      unreadable: { code: "too_large_in_topic" },
      outline: outlineOf(value),
    };
  }
  const body = textOf(value);
  if (body !== undefined) return { body, ...known };
  return {
    body: value.toString("base64"),
    ...known,
    transport: { ...transport, body_encoding: "base64" },
    unreadable: { code: "not_utf8_in_topic" },
  };
}
