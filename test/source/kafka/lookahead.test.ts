import { createRecordsBatch } from "@platformatic/kafka";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Partitions } from "../../../src/source/kafka/partitions.js";

const eventOf = (name: string, lsn: number) =>
  JSON.stringify({
    op: "c",
    after: { id: lsn },
    source: { name, table: "t", lsn, sequence: `[null,"${lsn}"]`, ts_ms: 1 },
  });

/** A record with no stream is a tombstone. */
function partitionsOf(lists: { stream: string; lsn: number; sentAt: number }[][]) {
  const reads = lists.map((_, index) => ({ ref: { topic: "t", topicId: "id", index, leader: "" }, offset: 0 }));
  const partitions = new Partitions(undefined, reads, new Map(), undefined);
  for (const [index, records] of lists.entries()) {
    const messages = records.map(({ stream, lsn, sentAt }) => ({
      topic: "t",
      key: Buffer.from(`${lsn}`),
      value: stream ? Buffer.from(eventOf(stream, lsn)) : undefined,
      timestamp: BigInt(sentAt),
    }));
    const partition = partitions.all[index];
    partition.end = records.length;
    if (records.length > 0)
      partition.receive({ batches: createRecordsBatch(messages).buffer, aborted: [], stableEnd: partition.end });
  }
  return partitions;
}

function merged(partitions: Partitions, until) {
  const keys: string[] = [];
  expect(partitions.lookAhead(partitions.all, until)).toBeUndefined();
  for (let next = partitions.merge.next(); next; next = partitions.merge.next()) {
    keys.push(next.ahead.head.message.key);
    next.take();
    partitions.lookAhead([next], until);
  }
  return keys;
}

test("a short lookahead gives the order that a full one does, however deep another stream's event lies", () => {
  const run = fc.record({
    partition: fc.nat(2),
    stream: fc.constantFrom("a", "a", "b", ""),
    length: fc.integer({ min: 1, max: 40 }),
    lateness: fc.nat(9),
  });
  const property = fc.property(fc.array(run, { maxLength: 12, size: "max" }), (runs) => {
    const lists = [[], [], []];
    let lsn = 0;
    for (const { partition, stream, length, lateness } of runs) {
      for (let at = 0; at < length; at++) lists[partition].push({ stream, lsn: ++lsn, sentAt: 1000 * lateness + lsn });
    }
    const full = merged(partitionsOf(lists), "full");
    expect(full).toHaveLength(lsn);
    expect(merged(partitionsOf(lists), "enough")).toEqual(full);
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

test("with one stream, a partition keeps few records unpacked", () => {
  const records = Array.from({ length: 200 }, (_, at) => ({ stream: "a", lsn: at + 1, sentAt: 1 }));
  const partitions = partitionsOf([records]);
  partitions.lookAhead(partitions.all, "enough");
  expect(partitions.all[0].ahead.length).toBeLessThan(20);
});
