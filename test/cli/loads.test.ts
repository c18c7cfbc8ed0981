import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { create, order } from "../support/events.js";
import { configWith } from "../support/pipeline.js";
import { MAIN, until, workspace } from "../support/workspace.js";
import { statusOf } from "./support.js";

test("Redshift is loaded once a minute by default, and the others at once", () => {
  const warehouses = {
    a: { type: "redshift", url: "redshift://127.0.0.1/dev", iam_role: "default" },
    b: { type: "duckdb" },
  };
  expect([...configWith({ warehouses }).warehouses.values()].map(({ load_every }) => load_every)).toEqual([
    60_000,
    undefined,
  ]);
});

test("load_every spaces a tenant's loads, but holds up neither its first, nor a rebuild, nor the end of a run", async () => {
  const work = workspace({
    warehouses: { default: { type: "duckdb", load_every: "1h" } },
    window: { interval: "20ms" },
  });
  await work.map({ north: "t1" });
  const run = work.start("run");
  const pendingAfter = async (key: string, events: number) => {
    work.append([create("orders", order(key, "north"))]);
    await until("it is routed", async () => (await statusOf(work)).events.routed === events);
    return async () => (await statusOf(work)).tenants[0].pending_batches;
  };
  const pending = await pendingAfter("o1", 1);
  await expect.poll(pending, { timeout: 60_000 }).toBe(0);
  await pendingAfter("o2", 2);
  await sleep(500);
  expect(await pending()).toBe(1);
  await work.ok("rebuild", "t1");
  await until("the rebuild is done", async () => (await statusOf(work)).unfinished.length === 0);
  await pendingAfter("o3", 3);
  await run.stop();
  expect(await work.json("query", "t1", "select count(*) as n from orders")).toEqual([{ n: 3 }]);
});

test("a query whose output nobody reads does not hold up its tenant's loads, and loses no row", async () => {
  const work = await workspace().map({ north: "t1" });
  work.append([create("orders", order("o1", "north"))]);
  await work.ok("run", "--once");
  const sql = "select range + 9007199254740993 as n, order_guid from orders, range(30000) order by 1";
  const query = spawn(process.execPath, [MAIN, "query", "t1", sql, "--json"], { cwd: work.folder });
  onTestFinished(() => void query.kill());
  await once(query.stdout, "readable");
  work.append([create("orders", order("o2", "north"))]);
  await work.ok("run", "--once");
  const lines = Buffer.concat(await query.stdout.toArray())
    .toString()
    .trim()
    .split("\n");
  expect([lines.length, lines.at(-2)]).toEqual([30_002, '{"n":9007199254770992,"order_guid":"o1"}']);
});
