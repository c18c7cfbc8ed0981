import { expect, it } from "vitest";
import { LocalDrainQueue } from "../../src/run/drain-queue.js";
import { configWith } from "../support/pipeline.js";

const due = (warehouse: string | null, attempts: number, count = 1) =>
  Array.from({ length: count }, (_, at) => ({
    tenant_id: `${warehouse}-${attempts}-${at}`,
    warehouse,
    attempts,
    pending_changes: 1,
  }));

it("lets a warehouse that hangs hold up neither another's loads nor its retries", async () => {
  const config = configWith({
    loaders: 4,
    warehouses: { hung: { type: "duckdb" }, well: { type: "duckdb", path: "well" } },
  });
  const started: string[] = [];
  const queue = new LocalDrainQueue(config, (tenantId) => new Promise(() => started.push(tenantId)));
  await queue.add([...due("hung", 0, 9), ...due("hung", 3, 9), ...due("well", 0), ...due("well", 1), ...due(null, 0)]);
  expect(started.toSorted()).toEqual(["hung-0-0", "hung-0-1", "hung-3-0", "null-0-0", "well-0-0", "well-1-0"]);
});
