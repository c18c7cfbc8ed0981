import { IS_CONTROL, IS_TRANSACTIONAL, type RecordsBatch } from "@platformatic/kafka";
import { mergeRank } from "../../decode/merge-rank.js";
import type { Schemas } from "./avro/schemas.js";
import { nameOf, type PartitionRef } from "./cluster.js";
import type { AbortedTransaction, Fetched } from "./fetch.js";
import { Lookahead, type Merge, type Ranked } from "./merge.js";
import { type Reading, readRecord, schemaIdsOf } from "./message.js";
import { firstBatchBytes, type KafkaRecord, unpackBatch } from "./records.js";

export interface Pending extends Ranked, Reading {
  readonly offset: number;
  readonly bytes: number;
}

/**
 * What is read ahead lives long, and costs the garbage collector dearly, so it is kept short where that is enough. With no minimum, a
 * stream could leave sight with each record, and every partition would be asked again when it came back.
 */
const MIN_LOOKAHEAD = 16;
const MAX_LOOKAHEAD = 500;
const LOG_APPEND_TIME = 1 << 3;
const ABORT_MARKER = 0;

/** One partition's unread records: first as the broker sent them, then unpacked a batch at a time, then as messages. */
export class Partition {
  ref: PartitionRef;
  readonly ahead: Lookahead<Pending> = new Lookahead();
  /** The broker's end at the last survey. Nothing is merged while the lookahead lacks records from below it that it needs. */
  end = 0;
  /** The end at the survey before. Whatever reached any partition ahead of a record below it is below an `end`. */
  settledEnd = 0;
  /** The first offset that has not been made a message. */
  unpackedTo: number;
  readonly #merge: Merge<Pending, Partition>;
  readonly #schemas: Schemas | undefined;
  /** The batch that is being read, and the index of its next record. As JSON, a batch of Avro can be vast. */
  #batch: RecordsBatch | undefined;
  #next = 0;
  #aheadBytes = 0;
  #stableEnd = 0;
  #packed: Buffer = Buffer.alloc(0);
  #aborted: AbortedTransaction[] = [];
  readonly #aborting = new Set<bigint>();

  constructor(ref: PartitionRef, offset: number, merge: Merge<Pending, Partition>, schemas: Schemas | undefined) {
    this.ref = ref;
    this.#schemas = schemas;
    this.#merge = merge;
    this.unpackedTo = offset;
  }

  /** Where a new reader would resume. It passes markers and aborted records, which retention may then remove. */
  get offset(): number {
    return this.ahead.head?.offset ?? this.unpackedTo;
  }

  get canFetch(): boolean {
    return this.unpackedTo < this.end && this.#batch === undefined && firstBatchBytes(this.#packed) === 0;
  }

  /** The schemas of the record at which `lookAhead` has stopped. None if it has stopped for a fetch. */
  get neededSchemas(): number[] {
    const record = this.#batch?.records[this.#next];
    return record === undefined ? [] : schemaIdsOf(record);
  }

  /** Whether the last fetch found an open transaction at `unpackedTo`. */
  get awaitsTransaction(): boolean {
    return this.#stableEnd <= this.unpackedTo;
  }

  /** Takes batches that were fetched from `unpackedTo`. */
  receive({ batches, aborted, stableEnd }: Fetched): void {
    this.#stableEnd = stableEnd;
    this.#packed = batches;
    this.#aborted = aborted.toSorted((a, b) => Number(b.firstOffset - a.firstOffset));
    this.#aborting.clear();
  }

  /** Reads as far as the merge needs, or until the lookahead is full, but not past `end`. False if that takes a fetch, or a schema. */
  lookAhead(maxBytes: number, until: "enough" | "full"): boolean {
    while (this.unpackedTo < this.end && this.ahead.length < MAX_LOOKAHEAD && this.#aheadBytes < maxBytes) {
      if (until === "enough" && this.ahead.length >= MIN_LOOKAHEAD && this.#merge.hasSeenEnoughOf(this)) break;
      const batch = this.#batch ?? this.#unpack();
      if (batch === undefined) return false;
      const record = batch.records[this.#next];
      if (record !== undefined && !this.#add(batch, record)) return false;
      if (++this.#next < batch.records.length) continue;
      // Compaction keeps a batch's last offset even when it removes that record.
      this.unpackedTo = Math.max(this.unpackedTo, Number(batch.firstOffset) + batch.lastOffsetDelta + 1);
      this.#batch = undefined;
    }
    return true;
  }

  take(): void {
    this.#aheadBytes -= this.#merge.take(this)?.bytes ?? 0;
  }

  #unpack(): RecordsBatch | undefined {
    const bytes = firstBatchBytes(this.#packed);
    if (bytes === 0) return undefined;
    const batch = unpackBatch(this.#packed.subarray(0, bytes), nameOf(this.ref));
    this.#packed = this.#packed.subarray(bytes);
    this.#batch = batch;
    this.#next = this.#holdsEvents(batch) ? 0 : batch.records.length;
    return batch;
  }

  /** False if the record needs a schema that is not loaded. */
  #add(batch: RecordsBatch, record: KafkaRecord): boolean {
    const offset = Number(batch.firstOffset) + record.offsetDelta;
    // A batch comes whole, even when the fetch began inside it.
    if (offset < this.unpackedTo) return true;
    const reading = readRecord(record, { topic: this.ref.topic, partition: this.ref.index, offset }, this.#schemas);
    if (reading === undefined) return false;
    const { message, avro } = reading;
    const bytes = Math.max(record.length, (message.outline ?? message.body).length + (message.key?.length ?? 0));
    const sentAt =
      batch.attributes & LOG_APPEND_TIME ? batch.maxTimestamp : batch.firstTimestamp + record.timestampDelta;
    this.#merge.add(this, { message, avro, offset, bytes, position: mergeRank(message), sentAt: Number(sentAt) });
    this.#aheadBytes += bytes;
    this.unpackedTo = offset + 1;
    return true;
  }

  /** The broker sends aborted batches too, with the offset at which each aborted transaction began. */
  #holdsEvents({ attributes, producerId, firstOffset, lastOffsetDelta, records }: RecordsBatch): boolean {
    const lastOffset = firstOffset + BigInt(lastOffsetDelta);
    for (let next = this.#aborted.at(-1); next && next.firstOffset <= lastOffset; next = this.#aborted.at(-1)) {
      this.#aborting.add(next.producerId);
      this.#aborted.pop();
    }
    if (attributes & IS_CONTROL) {
      if (records[0]?.key?.readInt16BE(2) === ABORT_MARKER) this.#aborting.delete(producerId);
      return false;
    }
    return !(attributes & IS_TRANSACTIONAL && this.#aborting.has(producerId));
  }
}
