import { IS_CONTROL, IS_TRANSACTIONAL, type RecordsBatch } from "@platformatic/kafka";
import { mergeRank } from "../../decode/merge-rank.js";
import type { Message } from "../../model/message.js";
import { nameOf, type PartitionRef } from "./cluster.js";
import type { AbortedTransaction, Fetched } from "./fetch.js";
import { Lookahead, type Merge, type Ranked } from "./merge.js";
import { firstBatchBytes, toMessage, unpackBatch } from "./records.js";

export interface Pending extends Ranked {
  readonly message: Message;
  readonly offset: number;
  readonly bytes: number;
}

const LOOKAHEAD_RECORDS = 500;
const LOG_APPEND_TIME = 1 << 3;
const ABORT_MARKER = 0;

/** One partition's unread records: first as the broker sent them, then unpacked a batch at a time. */
export class Partition {
  ref: PartitionRef;
  readonly ahead: Lookahead<Pending> = new Lookahead();
  /** The broker's end at the last survey. Nothing is merged while records below it are out of sight. */
  end = 0;
  /** The end at the survey before. Whatever reached any partition ahead of a record below it is below an `end`. */
  settledEnd = 0;
  /** The first offset that has not been unpacked. */
  unpackedTo: number;
  readonly #merge: Merge<Pending, Partition>;
  #aheadBytes = 0;
  #stableEnd = 0;
  #packed: Buffer = Buffer.alloc(0);
  #aborted: AbortedTransaction[] = [];
  readonly #aborting = new Set<bigint>();

  constructor(ref: PartitionRef, offset: number, merge: Merge<Pending, Partition>) {
    this.ref = ref;
    this.#merge = merge;
    this.unpackedTo = offset;
  }

  /** Where a new reader would resume. It passes markers and aborted records, which retention may then remove. */
  get offset(): number {
    return this.ahead.head?.offset ?? this.unpackedTo;
  }

  get canFetch(): boolean {
    return this.unpackedTo < this.end && firstBatchBytes(this.#packed) === 0;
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

  /** Unpacks until the lookahead is full or reaches `end`. False if that takes a fetch. */
  lookAhead(maxBytes: number): boolean {
    while (this.unpackedTo < this.end && this.ahead.length < LOOKAHEAD_RECORDS && this.#aheadBytes < maxBytes) {
      const bytes = firstBatchBytes(this.#packed);
      if (bytes === 0) return false;
      this.#add(unpackBatch(this.#packed.subarray(0, bytes), nameOf(this.ref)));
      this.#packed = this.#packed.subarray(bytes);
    }
    return true;
  }

  take(): void {
    this.#aheadBytes -= this.#merge.take(this)?.bytes ?? 0;
  }

  #add(batch: RecordsBatch): void {
    const { topic, index: partition } = this.ref;
    const firstOffset = Number(batch.firstOffset);
    for (const record of this.#holdsEvents(batch) ? batch.records : []) {
      const offset = firstOffset + record.offsetDelta;
      // A batch comes whole, even when the fetch began inside it.
      if (offset < this.unpackedTo) continue;
      const message = toMessage(record, { topic, partition, offset });
      const position = mergeRank(message);
      const sentAt =
        batch.attributes & LOG_APPEND_TIME ? batch.maxTimestamp : batch.firstTimestamp + record.timestampDelta;
      this.#merge.add(this, { message, offset, bytes: record.length, position, sentAt: Number(sentAt) });
      this.#aheadBytes += record.length;
    }
    // Compaction keeps a batch's last offset even when it removes that record.
    this.unpackedTo = Math.max(this.unpackedTo, firstOffset + batch.lastOffsetDelta + 1);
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
