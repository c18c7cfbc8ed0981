import { expect, test, vi } from "vitest";
import { applyConfig } from "../../src/operations/config-apply.js";
import { moveStore } from "../../src/operations/stores.js";
import { rebuildTenant, switchTenant } from "../../src/operations/tenants.js";
import { readLoad } from "../../src/state/tenant-loads.js";
import { create, item, KDS_TABLES, order, remove, update } from "../support/events.js";
import { configWith, startPipeline } from "../support/pipeline.js";

test("a table that another tenant's row has shown is made for all, with only the columns that may leave", async () => {
  const p = await startPipeline({ tables: { ...KDS_TABLES, items: { ...KDS_TABLES.items, exclude: ["note"] } } });
  await p.run(create("orders", order("o1", "north")), create("orders", order("o2", "south")));
  expect(p.columns("t2", "items")).toBeUndefined();
  await p.run(create("items", { item_guid: "i1", order_guid: "o1", note: "x", api_key: "x", name: "fries" }));
  expect(p.columns("t2", "items")).toEqual(["item_guid", "order_guid", "name"]);
  expect(p.rows("t2", "items")).toEqual([]);
});

test("the file can tell a table's columns, but the type of one column does not", async () => {
  const items = { ...KDS_TABLES.items, include: ["name"] };
  const item_bumps = { ...KDS_TABLES.item_bumps, columns: { seconds: "integer" } };
  const p = await startPipeline({ tables: { ...KDS_TABLES, items, item_bumps } });
  await p.run(create("orders", order("o1", "north")));
  expect([p.columns("t1", "items"), p.columns("t1", "item_bumps")]).toEqual([["item_guid", "name"], undefined]);
});

async function withTwoOrders() {
  const p = await startPipeline();
  await p.run(...["o1", "o2"].map((key) => create("orders", order(key, "north"))), create("items", item("i1", "o1")));
  return p;
}

test("a row that leaves is taken out of a warehouse whose loads fail, and nothing else changes there", async () => {
  const p = await withTwoOrders();
  const load = p.warehouse.load.bind(p.warehouse);
  const refusing = vi.spyOn(p.warehouse, "load").mockImplementation(async (target, next) => {
    if (target.database === "t1" && next.changes.some(({ image }) => image !== null))
      throw new Error("a view forbids it");
    return load(target, next);
  });
  await p.run(create("orders", order("o3", "north")), remove("orders", { order_guid: "o2" }));
  await p.run(update("orders", order("o1", "south")));
  expect([p.keys("t1", "orders"), p.keys("t1", "items")]).toEqual([["o2"], []]);
  await p.run(update("orders", order("o1", "north")));
  refusing.mockRestore();
  await p.run();
  expect([p.keys("t1", "orders"), p.keys("t1", "items")]).toEqual([["o1", "o3"], ["i1"]]);
});

test("a purge and a withdrawn column reach a warehouse whose loads fail", async () => {
  const orders = { ...KDS_TABLES.orders, history: true };
  const p = await startPipeline({ tables: { ...KDS_TABLES, orders } });
  await p.run(...["north", "north2"].map((store) => create("orders", { ...order(store, store), margin: 1 })));
  const load = p.warehouse.load.bind(p.warehouse);
  vi.spyOn(p.warehouse, "load").mockImplementation(async (target, next) => {
    if (target.database === "t1" && next.history?.length) throw new Error("a view forbids it");
    return load(target, next);
  });
  await p.run(create("orders", order("o3", "north")));
  await moveStore(p.control, { source: "kds", store: "north2", tenant: "t2", history: "purge" });
  await p.run();
  expect(p.history("t1", "orders").map(({ order_guid }) => order_guid)).toEqual(["north"]);
  p.config = configWith({ tables: { ...KDS_TABLES, orders: { ...orders, exclude: ["margin"] } } });
  await applyConfig(p.control, "purge");
  await p.run();
  expect([p.keys("t1", "orders"), p.columns("t1", "orders").includes("margin")]).toEqual([["north"], false]);
});

test("a purge that waits for a paused tenant's batch scrubs the warehouse if that batch then fails", async () => {
  const p = await withTwoOrders();
  await switchTenant(p.control, "t1", "pause");
  await p.run(create("orders", order("o3", "north")));
  p.config = configWith({ tables: { ...KDS_TABLES, orders: { ...KDS_TABLES.orders, exclude: ["store_guid"] } } });
  await applyConfig(p.control, "purge");
  await p.run();
  const load = p.warehouse.load.bind(p.warehouse);
  vi.spyOn(p.warehouse, "load").mockImplementation(async (target, next) => {
    if (next.changes.length > 0) throw new Error("a view forbids it");
    return load(target, next);
  });
  const scrub = vi.fn(async () => {});
  Object.assign(p.warehouse, { scrub });
  await switchTenant(p.control, "t1", "resume");
  await p.run();
  expect(scrub).toHaveBeenCalledOnce();
});

test("during a rebuild, readers keep the old rows, less those that a skipped batch takes away", async () => {
  const p = await withTwoOrders();
  p.send(update("orders", order("o1", "south")), create("orders", order("o3", "north")));
  while (!(await p.routeWindow()));
  await rebuildTenant(p.control, "t1");
  await p.load();
  expect([p.keys("t1", "orders"), (await readLoad(p.state, "t1")).must_swap]).toEqual([["o2"], 1]);
  await p.run();
  expect([p.keys("t1", "orders"), (await p.status()).unfinished]).toEqual([["o2", "o3"], []]);
});

test("a purge during a rebuild shows readers no half-filled table, and ends after the swap", async () => {
  const p = await withTwoOrders();
  await p.run(create("orders", order("o3", "north2")), create("orders", order("o4", "north2")));
  await moveStore(p.control, { source: "kds", store: "north2", tenant: "t2", history: "purge" });
  p.send(remove("orders", { order_guid: "o4" }));
  while (!(await p.routeWindow()));
  await rebuildTenant(p.control, "t1");
  await p.load();
  expect([p.keys("t1", "orders").slice(0, 2), p.lakeText("t1").includes("north2")]).toEqual([["o1", "o2"], false]);
  expect((await p.status()).unfinished.map(({ kind }) => kind)).toContain("purge");
  await p.run();
  expect([p.keys("t1", "orders"), (await p.status()).unfinished]).toEqual([["o1", "o2"], []]);
});
