import { expect, test, vi } from "vitest";
import { rebuildTenant } from "../../src/operations/tenants.js";
import { readDueTenants } from "../../src/state/tenant-loads.js";
import { startScenario } from "../route/scenario.js";
import { create, order, update } from "../support/events.js";

const set = (qty: number) => update("orders", order("o1", "north", { qty }));

test("batches that have queued up load together, in order", async () => {
  const p = await startScenario();
  p.goStepwise();
  const load = vi.spyOn(p.warehouse, "load");
  await p.play(set(1), set(2), set(3));
  expect((await p.batches()).map(({ sequence, state }) => `${sequence} ${state}`)).toEqual([
    "1 loaded",
    "2 loaded",
    "3 loaded",
  ]);
  expect(load).toHaveBeenCalledTimes(1);
  expect(p.column("t1", "orders", "qty")).toEqual([3]);
});

test("a load whose answer was lost is retried after a growing wait, and the repeat is harmless", async () => {
  const p = await startScenario();
  const load = p.warehouse.load.bind(p.warehouse);
  const lost = vi.spyOn(p.warehouse, "load").mockImplementation(async (target, work) => {
    await load(target, work);
    throw new Error("connection reset");
  });
  const isDueIn = async (ms: number) => (await readDueTenants(p.state, p.now() + ms, 0)).length > 0;
  await p.play(set(1));
  expect([await isDueIn(0), await isDueIn(1500)]).toEqual([false, true]);
  await p.drain("t1");
  expect([await isDueIn(1500), await isDueIn(60_000)]).toEqual([false, true]);
  lost.mockRestore();
  await p.play(set(2));
  expect(p.rows("t1", "orders")).toEqual([order("o1", "north", { qty: 2 })]);
  expect(await p.tenant("t1")).toMatchObject({ state: "ok", pending_batches: 0 });
});

test.each(
  Object.entries({
    "is lost": () => undefined,
    "is restored from an older backup": (older) => older,
    "is ahead of the state": (older) => ({ ...older, ledger: { ...older.ledger, sequence: 9 } }),
    "was loaded from another state": (older) => ({
      ...older,
      ledger: { ...older.ledger, stateId: "other", sequence: 2 },
    }),
  }),
)("a warehouse that %s blocks its tenant alone, until the rebuild that the message names", async (_, replace) => {
  const p = await startScenario();
  const { databases } = p.warehouse;
  await p.play(set(1));
  const replacement = replace(structuredClone(databases.get("t1")));
  await p.play(set(2));
  if (replacement) databases.set("t1", replacement);
  else databases.delete("t1");

  await p.play(create("orders", order("o2", "north")), create("orders", order("o3", "south")));
  expect(await p.tenant("t1")).toMatchObject({
    blocked_reason: "failing",
    error: expect.stringContaining("rebuild t1"),
  });
  expect(p.keys("t1", "orders")).not.toContain("o2");
  expect(p.keys("t2", "orders")).toEqual(["o3"]);
  await rebuildTenant(p.control, "t1");
  await p.play();
  expect(p.rows("t1", "orders")).toEqual([order("o1", "north", { qty: 2 }), order("o2", "north")]);
});

test("nothing is loaded over a batch whose raw object is missing", async () => {
  const p = await startScenario();
  await p.register(["t1"], false);
  await p.play(set(1));
  p.lake.objects.clear();
  await p.register(["t1"]);
  await p.play(create("orders", order("o2", "north")));
  expect(await p.tenant("t1")).toMatchObject({ blocked_reason: "failing", pending_batches: 2 });
  expect(p.owners()).toEqual({});
});
