import { expect, test } from "vitest";
import { create, order } from "../support/events.js";
import { startPipeline } from "../support/pipeline.js";

const marker = (status: string) => ({ status, id: "571:1", event_count: null, data_collections: null, ts_ms: 1 });

let made = 0;
const orders = (count: number) => Array.from({ length: count }, () => create("orders", order(`o${++made}`, "a")));
const transaction = (count: number) => [marker("BEGIN"), ...orders(count), marker("END")];

/** The number of messages that had been taken at each commit. */
async function commitsOf(events: object[], limit: number, chunkSize: number) {
  const pipeline = await startPipeline();
  Object.assign(pipeline, { chunkSize, limits: { ...pipeline.limits, events: limit } });
  const commits: number[] = [];
  pipeline.onAcknowledge = async (cursor) => void commits.push(cursor);
  for (const event of events) pipeline.send(event);
  await pipeline.run();
  return commits;
}

test.each([1, 4, 2000])("a full window ends with its transaction, in chunks of %i", async (chunkSize) => {
  const events = [...transaction(5), ...transaction(0), ...transaction(1), ...transaction(40), ...orders(4)];
  expect(await commitsOf(events, 3, chunkSize)).toEqual([7, 12, 54, 57, 58]);
});

test("a transaction whose end never comes does not keep a run from ending", async () => {
  expect(await commitsOf([marker("BEGIN"), ...orders(5)], 2, 2)).toEqual([6]);
});

test("a transaction past the limit is split", async () => {
  const heartbeats = Array.from({ length: 60_000 }, () => ({ ts_ms: 1 }));
  const [first] = await commitsOf([marker("BEGIN"), ...heartbeats, marker("END")], 1000, 2000);
  expect(first).toBeGreaterThan(50_000);
  expect(first).toBeLessThan(53_000);
});
