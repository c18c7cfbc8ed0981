import { crc32c, Reader, type RecordsBatch, readRecordsBatch } from "@platformatic/kafka";
import { messageOf } from "../../base/errors.js";
import { addCodecs } from "./codecs.js";

addCodecs();

const LENGTH_AT = 8;
const HEAD_BYTES = 12;
const MAGIC_AT = 16;
const CRC_AT = 17;
const CHECKED_FROM = 21;

export type KafkaRecord = RecordsBatch["records"][number];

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
