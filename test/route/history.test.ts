import { expect, test, vi } from "vitest";
import { applyConfig } from "../../src/operations/config-apply.js";
import { discardHeld } from "../../src/operations/held.js";
import { moveStore } from "../../src/operations/stores.js";
import { rebuildTenant, switchTenant } from "../../src/operations/tenants.js";
import { create, keyChange, lsn, remove, TOAST, truncate, update } from "../support/events.js";
import type { Scenario } from "./rules-change.js";
import { scenario, startScenario } from "./scenario.js";

const tablesWith = (history: boolean) => ({
  orders: { key: "id", store: "store", history },
  items: { key: "id", parent: { table: "orders", via: "order_id" }, history },
});
const settings = { tables: tablesWith(true) };
const claimed = {
  tables: {
    members: { key: "id", store: "store" },
    users: { key: "id", claimed_by: { table: "members", via: "user_id" }, history: true },
  },
};
const order = (store: string, v: string, id = 1) => ({ id, store, v });
const item = (v: string, more: object = {}) => ({ id: 7, order_id: 1, v, ...more });
const versions = (p: Scenario, tenant: string, table: string) => p.history(tenant, table).map(({ op, v }) => v ?? op);

scenario(
  "each version is there once, with its commit time, and a removal has only the key",
  async (p) => {
    const events = [
      create("orders", order("north", "a")),
      update("orders", order("north", "b")),
      remove("orders", { id: 1 }),
    ];
    await p.play(...events, ...events);
    const history = p.history("t1", "orders");
    expect(history).toMatchObject([
      { op: "upsert", v: "a" },
      { op: "upsert", v: "b" },
      { op: "delete", id: "1", store: null, v: null },
    ]);
    expect(history.map(({ at }) => Date.parse(at.replace(" ", "T").replace(/\+00$/, "Z")))).toEqual(
      events.map(({ source }) => source.ts_ms),
    );
  },
  settings,
);

scenario(
  "a raw removal says why, and has the position of its own event",
  async (p) => {
    await p.play(create("orders", order("north", "a")), create("items", item("x")));
    const [moved, deleted] = [update("orders", order("south", "b")), remove("items", { id: 7 })];
    await p.play(moved, deleted, truncate("orders"));
    const removals = (tenant: string) =>
      p
        .rawChanges(tenant)
        .flatMap(({ op, table, reason, position }) => (op === "remove" ? [[table, reason, position?.lsn]] : []));
    expect(removals("t1")).toEqual([
      ["orders", "leave", moved.source.lsn],
      ["items", "leave", undefined],
    ]);
    expect(removals("t2")).toEqual([
      ["items", "delete", deleted.source.lsn],
      ["orders", "delete", undefined],
    ]);
  },
  { tables: tablesWith(false) },
);

scenario(
  "a key change is a delete and an upsert",
  async (p) => {
    await p.play(create("orders", order("north", "a")), ...keyChange("orders", { id: 1 }, order("north", "a", 2)));
    expect(p.history("t1", "orders").map(({ op, id }) => `${op} ${id}`)).toEqual(["upsert 1", "delete 1", "upsert 2"]);
  },
  settings,
);

scenario(
  "held versions come in order, each with the values that it left out",
  async (p) => {
    const parent = create("orders", order("west", "a"));
    const held = [
      create("items", item("x", { note: "1" })),
      update("items", item("y", { note: TOAST })),
      update("items", item("z", { note: "2" })),
    ];
    await p.play(...held, parent, update("orders", order("west", "b")));
    await p.map(["acme", "west", "co", "t1"]);
    expect(await p.play()).toEqual({ routed: 5 });
    expect(p.history("t1", "items").map(({ v, note }) => v + note)).toEqual(["x1", "y1", "z2"]);
    expect(versions(p, "t1", "orders")).toEqual(["a", "b"]);
    expect(p.rows("t1", "items")).toEqual([item("z", { note: "2" })]);
  },
  settings,
);

scenario(
  "a held version from before a move is left out",
  async (p) => {
    const before = [create("orders", order("east", "a")), create("items", item("x"))];
    await p.play(
      ...before,
      update("orders", order("west", "b")),
      update("orders", order("west", "c")),
      update("items", item("y")),
      update("items", item("z")),
    );
    await p.map(["acme", "west", "co", "t1"]);
    expect(await p.play()).toEqual({ routed: 4, superseded: 2 });
    expect([versions(p, "t1", "orders"), versions(p, "t1", "items")]).toEqual([
      ["b", "c"],
      ["y", "z"],
    ]);
  },
  settings,
);

scenario(
  "a version that overtook a move is taken out again",
  async (p) => {
    const [first, move, late] = [
      create("orders", order("north", "a")),
      update("orders", order("south", "b")),
      create("items", item("x")),
    ];
    await p.play(first, late);
    expect(versions(p, "t1", "items")).toEqual(["x"]);
    await p.play(move);
    expect([versions(p, "t1", "items"), versions(p, "t2", "items")]).toEqual([[], ["x"]]);
  },
  settings,
);

scenario(
  "turning it on starts from the current images, and turning it off with a purge drops it",
  async (p) => {
    await p.play(create("orders", order("north", "a")), update("orders", order("north", "b")));
    p.reconfigure(settings);
    await applyConfig(p.control, "keep");
    await p.play(update("orders", order("north", "c")));
    expect(versions(p, "t1", "orders")).toEqual(["b", "c"]);
    p.reconfigure({ tables: tablesWith(false) });
    await applyConfig(p.control, "purge");
    await p.play();
    expect(versions(p, "t1", "orders")).toEqual([]);
  },
  { tables: tablesWith(false) },
);

scenario(
  "a rebuild keeps it, with the batches that it skips, and refills a lost one",
  async (p) => {
    await p.play(create("orders", order("north", "a")));
    await switchTenant(p.control, "t1", "pause");
    await p.play(update("orders", order("north", "b")), update("orders", order("north", "c")));
    await rebuildTenant(p.control, "t1");
    await switchTenant(p.control, "t1", "resume");
    await p.play();
    expect(versions(p, "t1", "orders")).toEqual(["a", "b", "c"]);
    p.warehouse.databases.delete("t1");
    await rebuildTenant(p.control, "t1");
    await p.play();
    expect(versions(p, "t1", "orders")).toEqual(["a", "b", "c"]);
  },
  settings,
);

scenario(
  "a purge takes a store's versions, even when their raw objects are gone",
  async (p) => {
    await p.play(create("orders", order("north", "a")), create("orders", order("north2", "b", 2)));
    for (const path of p.lake.objects.keys()) if (path.startsWith("raw/")) p.lake.objects.delete(path);
    await moveStore(p.control, { source: "kds", account: "acme", store: "north", tenant: "t2", history: "purge" });
    await p.play();
    expect([versions(p, "t1", "orders"), versions(p, "t2", "orders")]).toEqual([["b"], ["a"]]);
  },
  settings,
);

scenario(
  "a purge keeps the leave that ends a version of another store",
  async (p) => {
    await p.play(create("orders", order("north2", "a")), update("orders", order("north", "b")));
    await moveStore(p.control, { source: "kds", account: "acme", store: "north", tenant: "t2", history: "purge" });
    await p.play();
    expect([versions(p, "t1", "orders"), versions(p, "t2", "orders")]).toEqual([["a", "leave"], ["b"]]);
  },
  settings,
);

scenario(
  "a version that came when a claim opened again is not repeated when the one before it is retracted",
  async (p) => {
    const [first, second] = [create("users", { id: 1, v: "a" }), update("users", { id: 1, v: "b" })];
    await p.play(create("members", { id: 5, store: "north", user_id: 1 }), first);
    await p.map(["acme", "north", "co", "t1", false]);
    p.send(second);
    while (!(await p.routeWindow()));
    await p.map(["acme", "north", "co", "t1"]);
    await p.play();
    expect(versions(p, "t1", "users")).toEqual(["b"]);
  },
  claimed,
);

scenario(
  "a version that named an expired parent does not go to the tenant of that key's next row",
  async (p) => {
    await p.play(
      create("orders", order("north", "a")),
      remove("orders", { id: 1 }),
      create("orders", order("north", "b", 2)),
    );
    p.wait(100 * 86_400_000);
    await p.play();
    await p.play(create("items", item("x")), update("items", item("y")), create("orders", order("south", "c")));
    expect(versions(p, "t2", "items")).toEqual(["y"]);
  },
  { ...settings, retain: "1d" },
);

for (const [name, startsLate] of Object.entries({ "had the version": false, "got its version from it": true })) {
  scenario(
    `a line that sends a row again is retracted, and a history that ${name} has that once`,
    async (p) => {
      const member = (id: number, user_id = 1) => create("members", { id, store: "north", user_id });
      await p.play(create("users", { id: 1, v: "a" }), member(1), member(3, 2));
      const late = remove("members", { id: 3 });
      // Once the first claim has ended, the row's lines rely on some claim, so any late end of one makes them void.
      await p.play(member(2), remove("members", { id: 1 }));
      p.reconfigure(claimed);
      await (startsLate ? applyConfig(p.control, "keep") : rebuildTenant(p.control, "t1"));
      await p.play();
      await p.play(late);
      expect((await p.status()).retracted).toBeGreaterThan(0);
      expect(versions(p, "t1", "users")).toEqual(["a"]);
    },
    { tables: { ...claimed.tables, users: { ...claimed.tables.users, history: !startsLate } } },
  );
}

scenario(
  "a row that is deleted while it is held still brings its versions, and then its delete",
  async (p) => {
    const events = [create("items", item("x")), update("items", item("y")), remove("items", { id: 7 })];
    const held = await p.play(...events);
    expect(held).toEqual({ parked: 2, ignored: 1 });
    expect(await p.play(create("orders", order("north", "a")))).toEqual({ routed: 3, ignored: 1 });
    expect(p.history("t1", "items")).toMatchObject([{ v: "x" }, { v: "y" }, { op: "delete", id: "7" }]);
    expect(p.rawChanges("t1").at(-1)).toMatchObject({ reason: "delete", position: { lsn: events[2].source.lsn } });
    expect(p.rows("t1", "items")).toEqual([]);
  },
  settings,
);

scenario(
  "a key that is deleted and used again while it is held brings both rows",
  async (p) => {
    const life = (v: string) => [create("orders", order("west", v)), remove("orders", { id: 1 })];
    await p.play(...life("a"), ...life("b"), create("orders", order("west", "c")));
    await p.map(["acme", "west", "co", "t1"]);
    await p.play();
    expect(versions(p, "t1", "orders")).toEqual(["a", "delete", "b", "delete", "c"]);
    expect(p.column("t1", "orders", "v")).toEqual(["c"]);
  },
  settings,
);

scenario(
  "a truncate and a cascade end held rows as a delete does",
  async (p) => {
    await p.play(create("orders", order("west", "a")), create("items", item("x")), remove("orders", { id: 1 }));
    await p.play(create("orders", order("west", "b", 2)), truncate("orders"));
    await p.map(["acme", "west", "co", "t1"]);
    await p.play();
    expect(versions(p, "t1", "items")).toEqual(["x", "delete"]);
    expect(versions(p, "t1", "orders")).toEqual(["a", "delete", "b", "delete"]);
    expect(p.owners()).toEqual({});
  },
  {
    tables: {
      ...settings.tables,
      items: { key: "id", parent: { table: "orders", via: "order_id", on_delete: "cascade" }, history: true },
    },
  },
);

const endings = {
  "comes after them": [(p: Scenario) => p.map(["acme", "north", "co", "t1"]), ["a", "b", "delete"]],
  "is there if they are discarded": [(p: Scenario) => discardHeld(p.control, {}), ["a", "delete"]],
  "is there if the store moves": [
    (p: Scenario) =>
      moveStore(p.control, { source: "kds", account: "acme", store: "north", tenant: "t2", history: "keep" }),
    ["a", "delete"],
  ],
} as const;
for (const [name, [end, history]] of Object.entries(endings)) {
  scenario(
    `a delete takes a row with held versions from its table at once, and its entry ${name}`,
    async (p) => {
      await p.play(create("orders", order("north", "a")));
      await p.map(["acme", "north", "co", "t1", false]);
      await p.play(update("orders", order("north", "b")), remove("orders", { id: 1 }));
      expect([p.owners(), versions(p, "t1", "orders")]).toEqual([{}, ["a"]]);
      await end(p);
      await p.play();
      expect([p.owners(), versions(p, "t1", "orders"), await p.held()]).toEqual([{}, history, []]);
      expect(p.history("t1", "orders").at(-1).id).toBe("1");
    },
    settings,
  );
}

scenario(
  "a deleted orphan's versions do not go to the next row with its parent's key",
  async (p) => {
    const late = create("items", item("x"));
    await p.play(
      create("orders", order("north", "a")),
      remove("orders", { id: 1 }),
      create("orders", order("south", "b")),
    );
    await p.play(late, remove("items", { id: 7 }));
    expect(p.lakeText("t2")).not.toContain('"x"');
  },
  settings,
);

scenario(
  "a change of key does not bring back the rows that were deleted while held",
  async (p) => {
    const west = (id: number, v: string) => create("orders", order("west", v, id));
    await p.play(west(1, "a"), remove("orders", { id: 1 }), west(2, "b"), remove("orders", { id: 2 }), west(2, "c"));
    p.reconfigure({ tables: { orders: { key: "v", store: "store", history: true } } });
    p.restart();
    await p.map(["acme", "west", "co", "t1"]);
    await p.play();
    expect(p.column("t1", "orders", "v")).toEqual(["c"]);
  },
  settings,
);

const countries = { key: "id", shared: true };
scenario(
  "a tenant that has yet to catch up on shared rows loses one that it is sent meanwhile",
  async (p) => {
    await p.play(create("countries", { id: 1 }));
    await p.map(["acme", "south", "co", "t2", false]);
    await p.play(create("countries", { id: 2 }), create("flags", { id: 1, v: "a" }), remove("flags", { id: 1 }));
    p.reconfigure({ tables: { countries, flags: { ...countries, history: true } } });
    p.restart();
    await p.map(["acme", "south", "co", "t2"]);
    await p.play();
    expect([p.keys("t2", "flags"), versions(p, "t2", "flags")]).toEqual([[], ["a", "delete"]]);
  },
  { tables: { countries } },
);

scenario(
  "a row that moves while it is held and is then deleted has one delete, and one with no link is held no longer",
  async (p) => {
    await p.play(create("orders", order("north", "a")), create("items", item("x")));
    await p.play(update("items", item("y", { order_id: 2 })), remove("items", { id: 7 }));
    await p.play(create("orders", { id: 3, store: null }), remove("orders", { id: 3 }));
    await p.play(create("orders", order("north", "b", 2)));
    expect([versions(p, "t1", "items"), await p.held()]).toEqual([["x", "leave", "y", "delete"], []]);
  },
  settings,
);

scenario(
  "a rebuild does not repeat the version that a row has kept through a discard",
  async (p) => {
    await p.play(create("orders", order("north", "a")));
    await p.map(["acme", "north", "co", "t1", false]);
    await p.play(update("orders", order("north", "b")));
    await discardHeld(p.control, {});
    await p.play();
    await rebuildTenant(p.control, "t1");
    await p.play();
    expect(versions(p, "t1", "orders")).toEqual(["a"]);
  },
  settings,
);

test("a retraction that overtakes a rebuild's refill leaves the version there once", async () => {
  const p = await startScenario(settings);
  const parent = create("orders", order("north", "a"));
  const [first, late, second] = [
    create("items", item("x", { order_id: 2 })),
    truncate("items"),
    create("items", item("y")),
  ];
  for (const events of [[parent, first, second], [late]]) {
    p.send(...events);
    while (!(await p.routeWindow()));
  }
  await rebuildTenant(p.control, "t1");
  const clear = vi.spyOn(p.warehouse, "clear").mockRejectedValue(new Error("down"));
  await p.play();
  clear.mockRestore();
  await p.play();
  expect(versions(p, "t1", "items")).toEqual(["y"]);
});

test("a history that is turned on while a line is being retracted has the version once", async () => {
  const p = await startScenario({ tables: tablesWith(false) });
  const parent = create("orders", order("north", "a"));
  const [first, late, second] = [
    create("items", item("x", { order_id: 2 })),
    truncate("items"),
    create("items", item("y")),
  ];
  await p.play(parent, first, second);
  p.send(late);
  while (!(await p.routeWindow()));
  p.reconfigure(settings);
  await applyConfig(p.control, "keep");
  await p.load();
  await p.play();
  expect((await p.status()).retracted).toBeGreaterThan(0);
  expect(versions(p, "t1", "items")).toEqual(["y"]);
});

test("a rebuild adds no entry for a version that came by a move which ranks above it, and yet is older", async () => {
  const p = await startScenario(settings);
  const [parent, move] = [create("orders", order("north", "a")), update("orders", order("south", "b"))];
  await p.play(parent, create("items", item("x"), lsn(100)), move);
  await rebuildTenant(p.control, "t2");
  await p.play();
  expect(versions(p, "t2", "items")).toEqual(["x"]);
});
