import { expect, test } from "vitest";
import { planErasure, startErasure } from "../../src/operations/erase.js";
import { ignoreStore, moveStore } from "../../src/operations/stores.js";
import { startScenario } from "../route/scenario.js";
import { create, order } from "../support/events.js";

// A source that declares no account, with a store that has mappings under two.

const WEST = { source: "kds", store: "west" };

async function withInactive(tenant: string) {
  const p = await startScenario({ account: null });
  await p.map(["acme", "west", "co", tenant, false], ["", "west", "co", "t2"]);
  await p.play(create("orders", order("o1", "west")));
  return p;
}

const erase = async (p, tenant: string) => startErasure(p.control, await planErasure(p.control, p.lake, tenant));

test.each([true, false])("erasing the tenant of an inactive mapping spares the owner (active: %s)", async (active) => {
  const p = await withInactive("t1");
  await p.map(["", "west", "co", "t2", active]);
  await p.play(create("orders", order("o2", "west")));
  await erase(p, "t1");
  await p.play();
  await p.map(["", "west", "co", "t2"]);
  await p.play(create("orders", order("o3", "west")));
  expect(p.owners()).toEqual({ o1: "t2", o2: "t2", o3: "t2" });
});

test("an erasure is refused while the store is ambiguous", async () => {
  const p = await withInactive("t1");
  await p.map(["acme", "west", "co", "t1"]);
  await expect(erase(p, "t1")).rejects.toThrow("mapped to both t1 and t2");
});

test("ignoring the store takes its rows from the tenant, whatever an inactive mapping says", async () => {
  const p = await withInactive("t2");
  await expect(ignoreStore(p.control, { ...WEST, account: "acme" })).rejects.toThrow("Leave out --account");
  await ignoreStore(p.control, WEST);
  await p.play();
  expect(p.owners()).toEqual({});
});

test("a purge reaches an owner that had the store under another account", async () => {
  const p = await startScenario({ account: null, mappings: [["acme", "west", "co", "t1"]] });
  await p.play(create("orders", order("o1", "west", { note: "secret" })));
  await ignoreStore(p.control, WEST);
  await p.play();
  await p.map(["", "west", "co", "t2"]);
  await moveStore(p.control, { ...WEST, tenant: "t2", history: "purge" });
  await p.play();
  expect(p.owners()).toEqual({ o1: "t2" });
  expect(p.lakeText("t1")).not.toContain("secret");
});
