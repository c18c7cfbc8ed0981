import { describe, expect } from "vitest";
import { moveStore } from "../../src/operations/stores.js";
import { rebuildTenant } from "../../src/operations/tenants.js";
import { bump, create, family, item, order, remove, update } from "../support/events.js";
import { scenario } from "./scenario.js";

const FAMILY_IN = (tenant: string) => ({ o1: tenant, i1: tenant, b1: tenant });

describe("a row that changes store", () => {
  scenario("takes along the descendants that take their store from it, and no others", async (p) => {
    await p.play(
      ...family("north"),
      create("items", item("i2", "o1", { store_guid: "north" })),
      create("item_bumps", bump("b2", "i2")),
    );
    expect(await p.play(update("orders", order("o1", "south")))).toEqual({ routed: 6 });
    expect(p.owners()).toEqual({ ...FAMILY_IN("t2"), i2: "t1", b2: "t1" });
  });

  scenario("gives the old tenant key-only removals, and the new one current images only", async (p) => {
    await p.play(...family("north"), update("items", item("i1", "o1", { note: "early" })));
    await p.play(
      update("items", item("i1", "o1", { note: "current" })),
      update("orders", order("o1", "south", { note: "later" })),
    );
    const removal = (table: string, key: string, position = null) => ({
      op: "remove",
      account: "acme",
      table,
      key,
      store: "north",
      reason: "leave",
      position,
    });
    expect(p.rawChanges("t1").slice(5)).toEqual([
      removal("orders", "o1", expect.objectContaining({ lsn: expect.any(Number) })),
      removal("items", "i1"),
      removal("item_bumps", "b1"),
    ]);
    expect(p.column("t2", "items", "note")).toEqual(["current"]);
    expect(p.lakeText("t2")).not.toMatch(/early|north/);
  });

  scenario("can come back", async (p) => {
    await p.play(...family("north"), update("orders", order("o1", "south")), update("orders", order("o1", "north")));
    expect(p.owners()).toEqual(FAMILY_IN("t1"));
  });

  scenario("within one tenant removes nothing, and its descendants change store too", async (p) => {
    await p.play(...family("north"), update("orders", order("o1", "north2")));
    expect(p.rawChanges("t1").filter(({ op }) => op === "remove")).toEqual([]);
    await moveStore(p.control, { source: "kds", store: "north2", tenant: "t2", history: "keep" });
    await p.play();
    expect(p.owners()).toEqual(FAMILY_IN("t2"));
  });

  scenario("to a blocked tenant leaves the old one at once", async (p) => {
    await p.register(["t2"], false);
    await p.play(...family("north"), update("orders", order("o1", "south")));
    expect(p.owners()).toEqual({});
  });

  scenario("leaves a tenant whose mapping has been switched off, and releases a quarantined child", async (p) => {
    await p.play(...family("north"));
    await p.map(["acme", "north", "co", "t1", false]);
    expect(await p.play(create("items", item("i2", "o1")), update("orders", order("o1", "south")))).toEqual({
      routed: 5,
    });
    expect(p.owners()).toEqual({ ...FAMILY_IN("t2"), i2: "t2" });
  });

  for (const [name, row] of Object.entries({
    "by getting another parent": item("i1", "o2"),
    "by getting a store of its own": item("i1", "o1", { store_guid: "south" }),
  })) {
    scenario(`${name} takes its children along, and stops following the old parent`, async (p) => {
      await p.play(...family("north"), create("orders", order("o2", "south")), update("items", row));
      await p.play(update("orders", order("o1", "north2")));
      expect(p.owners()).toEqual({ o1: "t1", o2: "t2", i1: "t2", b1: "t2" });
    });
  }

  scenario("by losing its own store follows its parent again", async (p) => {
    await p.play(...family("north"), update("items", item("i1", "o1", { store_guid: "south" })));
    await p.play(update("items", item("i1", "o1", { store_guid: null })));
    expect(p.owners()).toEqual(FAMILY_IN("t1"));
  });
});

describe("mappings move", () => {
  const move = (p, history: string, more = {}) =>
    moveStore(p.control, { source: "kds", store: "north", tenant: "t2", history, ...more });

  for (const history of ["keep", "purge"]) {
    scenario(`gives a store's rows to another tenant, and can ${history} their history`, async (p) => {
      await p.play(...family("north"), update("items", item("i1", "o1", { note: "sold" })));
      await p.play(
        create("orders", order("o2", "north2", { note: "stays" })),
        create("orders", order("o3", "north")),
        remove("orders", { order_guid: "o3" }),
      );
      await move(p, history);
      expect(await p.play(create("items", item("i3", "o3")))).toEqual({ routed: 8 });
      expect(p.owners()).toEqual({ ...FAMILY_IN("t2"), i3: "t2", o2: "t1" });
      expect(p.lakeText("t1").includes("sold")).toBe(history === "keep");
      expect(p.lakeText("t1")).toContain("stays");
      expect(p.lakeText("t2")).not.toContain("stays");
    });
  }

  scenario("purges batches that still wait for a blocked tenant, and its failed packages", async (p) => {
    await p.play(create("orders", order("o2", "north", { note: "wrong", bad: "\ud800" })));
    await p.register(["t1"], false);
    await p.play(create("orders", order("o1", "north", { note: "wrong" })), create("orders", order("o3", "north2")));
    await move(p, "purge");
    await p.play();
    expect(p.lakeText("t1")).not.toContain("wrong");
    await p.register(["t1"]);
    await p.play();
    expect(p.owners()).toEqual({ o1: "t2", o3: "t1" });
    expect(await p.tenant("t1")).toMatchObject({ state: "ok", failed_rows: 0 });
  });

  scenario("takes a held row from the old tenant", async (p) => {
    await p.play(...family("north"), update("orders", order("o1", "west")));
    await move(p, "keep");
    await p.play();
    expect(Object.values(p.owners())).not.toContain("t1");
    await p.map(["acme", "west", "co", "t1"]);
    await p.play();
    expect(p.owners()).toEqual(FAMILY_IN("t1"));
  });

  scenario("twice before a run gives the tenant in between nothing", async (p) => {
    await p.register(["t3"]);
    await p.play(...family("north"));
    await move(p, "keep");
    await move(p, "keep", { tenant: "t3" });
    await p.play();
    expect(p.owners()).toEqual(FAMILY_IN("t3"));
    expect(p.lakeText("t2")).toBe("");
  });

  scenario("needs the account only if several have the store, and leaves the other's rows", async (p) => {
    await p.map(["bravo", "north", "co", "t1"]);
    await p.play(...family("north"), create("orders", order("o2", "north", { note: "bravo's" }), { name: "bravo" }));
    await expect(move(p, "purge")).rejects.toThrow(/--account/);
    await move(p, "purge", { account: "acme" });
    await p.play();
    expect(p.owners()).toEqual({ ...FAMILY_IN("t2"), o2: "t1" });
    expect(p.lakeText("t1")).toContain("bravo's");
  });

  scenario(
    "works for a source that declares no account",
    async (p) => {
      await p.play(...family("north"));
      await move(p, "purge");
      await p.play();
      expect(p.owners()).toEqual(FAMILY_IN("t2"));
      expect(p.rawChanges("t1").filter(({ op }) => op === "upsert")).toEqual([]);
    },
    { account: null },
  );
});

scenario("a rebuild keeps a row that goes from a store that its tenant loses to one that it gains", async (p) => {
  await p.play(...family("north"));
  await p.play(update("orders", order("o1", "west")));
  await rebuildTenant(p.control, "t1");
  await moveStore(p.control, { source: "kds", account: "acme", store: "north", tenant: "t2", history: "keep" });
  await p.map(["acme", "west", "co", "t1"]);
  await p.play();
  expect(p.owners()).toEqual(FAMILY_IN("t1"));
});
