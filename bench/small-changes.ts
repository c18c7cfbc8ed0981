import { randomBytes } from "node:crypto";
import { Random } from "../src/example/random.js";
import { assertTotals, duckDbTotals } from "./check.js";
import type { Context, Sample } from "./context.js";
import { type Row, RowLog } from "./row-log.js";
import { whileRunning } from "./running.js";
import { storesOf } from "./workload.js";
import { Workspace } from "./workspace.js";

export const MANY_TABLES: number = 200;
const ROWS_PER_TABLE: number = 5;

/** One row changes in each table of each tenant. Counts the processor time of a running process until all have loaded. */
export async function manyTables(context: Context, tenants: number): Promise<Sample> {
  const names = Array.from({ length: MANY_TABLES }, (_, index) => `table_${index}`);
  const stores = storesOf(tenants).slice(0, tenants);
  const log = new RowLog(context.folder("events"));
  const random = new Random("bench tables");
  const rows = stores.flatMap(({ store, tenant }) =>
    names.flatMap((table) =>
      Array.from({ length: ROWS_PER_TABLE }, () => ({
        tenant,
        table,
        values: { guid: random.guid(), store_guid: store, name: "first", quantity: random.between(1, 100) },
      })),
    ),
  );
  const tables = Object.fromEntries(names.map((name) => [name, { key: "guid", store: "store_guid" }]));
  const workspace = await Workspace.create(context.folder("tables"), { source: log.source, stores, rules: { tables } });
  const sample = await whileRunning(workspace, async (running) => {
    log.write(rows);
    await running.loaded(log.events);
    const changed = rows.filter((_, index) => index % ROWS_PER_TABLE === 0);
    const before = running.cpuSeconds;
    log.write(changed.map((row) => ({ ...row, values: { ...row.values, name: "second" } })));
    await running.loaded(log.events);
    return { cpuMs: (1000 * (running.cpuSeconds - before)) / changed.length, tenants };
  });
  assertTotals(await duckDbTotals(workspace.warehouses, log.columns), log.totals());
  return sample;
}

const LARGE_ROW_BYTES: number = 100_000;
const LARGE_ROW_CHANGES: number = 3;

/** Counts all that a `run --once` writes, to the state, the lake and the warehouse, for one change. Gives the most of a few. */
export async function largeRow(context: Context, rows: number): Promise<Sample> {
  const stores = storesOf(1).slice(0, 1);
  const log = new RowLog(context.folder("events"));
  // Random text, which compression cannot hide.
  const rowOf = (id: number): Row[] =>
    stores.map(({ store, tenant }) => ({
      tenant,
      table: "documents",
      values: { id, store_guid: store, body: randomBytes(0.75 * LARGE_ROW_BYTES).toString("base64") },
    }));
  const rules = { tables: { documents: { key: "id", store: "store_guid" } } };
  const workspace = await Workspace.create(context.folder("large-row"), { source: log.source, stores, rules });
  for (let id = 0; id < rows; id++) log.write(rowOf(id));
  const first = await workspace.run("run", "--once");
  let [writtenBytes, peakBytes] = [0, first.peakBytes];
  for (let change = 0; change < LARGE_ROW_CHANGES; change++) {
    log.write(rowOf(Math.floor((rows * (change + 0.5)) / LARGE_ROW_CHANGES)));
    const run = await workspace.run("run", "--once");
    [writtenBytes, peakBytes] = [Math.max(writtenBytes, run.writtenBytes), Math.max(peakBytes, run.peakBytes)];
  }
  assertTotals(await duckDbTotals(workspace.warehouses, log.columns), log.totals());
  return { writtenBytes, rows, peakBytes };
}
