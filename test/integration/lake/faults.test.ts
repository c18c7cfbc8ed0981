import { readFileSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { control, expectRefusal, filesIn, filesWith, keys, settled, statusOf } from "../../cli/support.js";
import { create, order } from "../../support/events.js";
import { until, workspace } from "../../support/workspace.js";

const FOLDER = "data/lake/raw/company_id=co/tenant_id=a";
const sales = (...stores) => stores.map((store) => create("orders", order(`of-${store}`, store)));
const inLake = async (space, pattern) =>
  Object.keys(await filesWith(space, pattern)).filter((name) => /^lake/.test(name));

/** Tenant a has a batch that is loaded, and that a file in the place of its folder keeps out of the lake. */
async function withBrokenFolder() {
  const space = await workspace().map({ s1: "a", s2: "b" });
  space.write(FOLDER, "in the way");
  space.append(sales("s1", "s2"));
  expectRefusal(await space.cli("run", "--once"), 1, /Batches of a are not in the lake.*ENOTDIR/);
  return space;
}

test("a broken folder stops no load, shows in status, and loses nothing", async () => {
  const space = await withBrokenFolder();
  expect([await keys(space, "a", "orders"), await keys(space, "b", "orders")]).toEqual([["of-s1"], ["of-s2"]]);
  expect(await inLake(space, /of-s\d/)).toEqual([expect.stringContaining("tenant_id=b/")]);
  expect(await space.ok("status")).toMatch(/a: its batches are not reaching the lake.*ENOTDIR/);
  rmSync(space.path(FOLDER));
  await space.ok("run", "--once");
  expect(await inLake(space, /of-s1/)).toEqual([expect.stringContaining("tenant_id=a/")]);
  expect((await statusOf(space)).tenants).toMatchObject([{ lake_error: null, unwritten_bytes: 0 }, {}]);
});

test("an erasure leaves no byte of a batch that never reached the lake", async () => {
  const space = await withBrokenFolder();
  const [{ lines }] = await control(space, ({ state }) => state.all("select lines from batch_bodies"));
  const holders = () => filesIn(space.path("data")).filter((file) => readFileSync(file).includes(Buffer.from(lines)));
  expect(holders()).not.toEqual([]);
  rmSync(space.path(FOLDER));
  await space.ok("tenants", "erase", "a", "--yes");
  expect([holders(), await filesWith(space, /of-s1/)]).toEqual([[], {}]);
});

test("a running pipeline writes a batch once it is a minute old, and the rest when it is stopped", async () => {
  const space = await workspace({ window: { interval: "50ms" } }).map({ s1: "a", s2: "b" });
  const run = space.start("run");
  space.append(sales("s1", "s2"));
  await settled(space, 2);
  expect(filesIn(space.path("data/lake/raw"))).toEqual([]);
  const age = "update tenant_loads set unwritten_since = unwritten_since - 60000 where tenant_id = 'a'";
  await control(space, ({ state }) => state.run(age));
  await until("a's batch is written", async () => (await statusOf(space)).tenants[0].unwritten_bytes === 0);
  expect(filesIn(space.path("data/lake/raw"))).toEqual([expect.stringContaining("tenant_id=a/")]);
  expect((await run.stop()).code).toBe(0);
  expect(await inLake(space, /of-s2/)).toEqual([expect.stringContaining("tenant_id=b/")]);
});

test("routing stops while the state is full and the whole lake is down, and then goes on by itself", async () => {
  const space = await workspace().map({ s1: "a" });
  space.write("data/lake/raw", "in the way");
  space.append(sales("s1"));
  expectRefusal(await space.cli("run", "--once"), 1, /Batches of a are not in the lake/);
  const resize = (bytes) =>
    control(space, ({ state }) => state.run("update tenant_loads set unwritten_bytes = unwritten_bytes + ?", [bytes]));
  await resize(2 ** 30);
  space.append([create("orders", order("later", "s1"))]);
  const run = space.start("run");
  await until("the source's error", async () => /routing waits/.test((await statusOf(space)).sources[0].error));
  expect((await statusOf(space)).events.received).toBe(1);
  rmSync(space.path("data/lake/raw"));
  await until("the batch is written", async () => (await statusOf(space)).tenants[0].lake_error === null);
  await resize(-(2 ** 30));
  await settled(space, 2);
  expect((await run.stop()).code).toBe(0);
});
