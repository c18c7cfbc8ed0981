import { expect, onTestFinished, test, vi } from "vitest";
import { Destinations } from "../../src/delivery/destinations.js";
import { verifyTenant } from "../../src/operations/verify.js";
import { openScratchState } from "../../src/state/open.js";
import { DuckDbWarehouse } from "../../src/warehouse/duckdb/warehouse.js";
import { select } from "../cli/support.js";
import { create, item, order, update } from "../support/events.js";
import { scratchFolder } from "../support/folders.js";
import { MemoryLake } from "../support/memory-lake.js";
import { configWith, Pipeline } from "../support/pipeline.js";
import { workspace } from "../support/workspace.js";
import { TestTenant, targetOf } from "../warehouse/tenant.js";

const sized = (key: string, size: unknown, store = "north") => update("orders", order(key, store, { size }));

/** The store north is t1's, whose `size` is a decimal(38,3) that holds 7. South is t2's. */
async function start() {
  const [config, state] = [configWith(), await openScratchState()];
  const warehouse = new DuckDbWarehouse(scratchFolder(), config.tables);
  onTestFinished(() => warehouse.close().then(() => state.close()));
  const p = new Pipeline(config, state, new MemoryLake(), warehouse);
  await p.register(["t1", "t2"]);
  await p.map(["acme", "north", "co", "t1"], ["acme", "south", "co", "t2"]);
  await p.run(sized("o1", 7), sized("o2", 1.125), create("items", item("i1", "o1")));
  const t1 = Object.assign(new TestTenant(warehouse), { target: targetOf("t1", "t1") });
  const destinations = new Destinations(p.lake, new Map([["default", async () => warehouse]]));
  return {
    p,
    sizes: async () => (await t1.rows("orders")).map((row) => row.at(-1)),
    verify: () => verifyTenant(p.control, destinations, "t1"),
    async route(...events: object[]) {
      p.send(...events);
      p.restart();
      while (!(await p.routeWindow()));
    },
  };
}

test("a refill resends one table, once, and brings back no row that has changed or left meanwhile", async () => {
  const { p, sizes, verify, route } = await start();
  await route(sized("o3", "n/a"), sized("o4", 4), sized("o5", 5));
  await p.load();
  expect((await verify()).error).toContain("being rebuilt");
  const load = vi.spyOn(p.warehouse, "load");
  await p.run(sized("o4", 4, "south"), sized("o5", 6));
  expect(await sizes()).toEqual(["7", "1.125", "n/a", "6"]);
  expect(new Set(load.mock.calls.flatMap(([, { changes }]) => changes.map(({ table }) => table)))).toEqual(
    new Set(["orders"]),
  );
  expect(await verify()).toMatchObject({ error: null, differences: [] });
  expect((await p.status()).unfinished).toEqual([]);
});

test("a refill survives a crash between the warehouse's commit and the state's", async () => {
  const { p, sizes, verify, route } = await start();
  const load = p.warehouse.load.bind(p.warehouse);
  vi.spyOn(p.warehouse, "load").mockImplementationOnce(async (target, work) => {
    await load(target, work);
    throw new Error("killed");
  });
  await route(sized("o3", "n/a"));
  await p.load();
  expect(await sizes()).toEqual(["7.000", "1.125", "n/a"]);
  expect(await verify()).toMatchObject({ error: null, differences: [] });
  await p.run(sized("o4", 4));
  await p.run();
  expect(await sizes()).toEqual(["7", "1.125", "n/a", "4"]);
});

test("verify finds a stale spelling that no refill is coming for", async () => {
  const { p, verify, route } = await start();
  const load = p.warehouse.load.bind(p.warehouse);
  vi.spyOn(p.warehouse, "load").mockImplementation(async (...all) => ({ ...(await load(...all)), catalog: [] }));
  await route(sized("o3", "n/a"));
  await p.load();
  expect((await verify()).differences).toMatchObject([{ key: "o1", kind: "different", columns: ["size"] }]);
});

test("run --once finishes a refill before it exits", async () => {
  const space = await workspace().map({ north: "a" });
  for (const events of [[sized("o1", 7), sized("o2", 1.125)], [sized("o3", "n/a")]]) {
    space.append(events);
    await space.ok("run", "--once");
  }
  expect((await select(space, "a", "select size from orders order by order_guid")).flat()).toEqual([
    "7",
    "1.125",
    "n/a",
  ]);
});
