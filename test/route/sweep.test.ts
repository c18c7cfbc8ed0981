import { describe, expect } from "vitest";
import { startGeneration } from "../../src/operations/generations.js";
import { discardHeld } from "../../src/operations/held.js";
import { sweepTable } from "../../src/operations/sweep.js";
import { create, customer, lsn, order, read, update } from "../support/events.js";
import { scenario } from "./scenario.js";

const rows = (...keys: string[]) =>
  keys.map((key, at) => create("orders", order(key, "north"), { ...lsn(100 + at), ts_ms: 10_000 }));
const LATER = { ...lsn(900, 900), ts_ms: 50_000 };
const snapshot = (markers: Record<string, string>, source: object = LATER) =>
  Object.entries(markers).map(([key, marker]) => read("orders", order(key, "north"), { ...source, snapshot: marker }));
const leftOut = async (p, remove = false) =>
  (await sweepTable(p.control, "kds", "orders", { remove })).rows.map(({ key }) => key);
const NONE = "No complete snapshot";

scenario("a sweep shows the rows that a snapshot left out, and removes them for good when told to", async (p) => {
  const before = rows("o1", "o2", "gone", "changed");
  await p.play(...before, create("orders", order("held", "west"), { ...lsn(200), ts_ms: 10_000 }));
  await p.play(
    ...snapshot({ o1: "first", o2: "last" }),
    update("orders", order("changed", "north", { qty: 1 })),
    create("orders", order("new", "south")),
  );
  expect((await leftOut(p)).sort()).toEqual(["gone", "held"]);
  await p.play();
  expect(p.owners()).toHaveProperty("gone");
  await leftOut(p, true);
  expect(await p.play(...before)).not.toHaveProperty("quarantined");
  expect(p.owners()).toEqual({ o1: "t1", o2: "t1", changed: "t1", new: "t2" });
  expect(await leftOut(p)).toEqual([]);
});

describe("a snapshot is complete", () => {
  const otherTable = (source: object = LATER) =>
    read("customers", customer("c1", "north"), { ...source, snapshot: "last" });
  for (const [name, events] of Object.entries({
    "at the last row of its table": snapshot({ o1: "first_in_data_collection", o2: "last_in_data_collection" }),
    "at the very last row, in older releases": [...snapshot({ o1: "true", o2: "true" }), otherTable()],
    "with the rows that other partitions bring after its last": snapshot({ o1: "last", o2: "first" }),
    "although a later one has begun": [
      ...snapshot({ o1: "first", o2: "last" }),
      ...snapshot({ o1: "first" }, { ...lsn(990), ts_ms: 60_000 }),
    ],
    "although an earlier one comes again": [
      ...snapshot({ o1: "first", o2: "last" }),
      ...snapshot({ gone: "last" }, { ...lsn(50), ts_ms: 5000 }),
    ],
  })) {
    scenario(name, async (p) => {
      await p.play(...rows("o1", "o2", "gone"), ...events);
      expect(await leftOut(p)).toEqual(["gone"]);
    });
  }

  scenario("at the very last row, if its first table has only one", async (p) => {
    await p.play(...rows("o1", "gone"), ...snapshot({ o1: "first" }), otherTable());
    expect(await leftOut(p)).toEqual(["gone"]);
  });

  const signal = (data: string) => create("signals", { id: "1", type: "execute-snapshot", data }, { ts_ms: 49_000 });
  for (const [name, events] of Object.entries({
    "before its last row": snapshot({ o1: "first", o2: "true" }),
    "if it broke off and another table's followed": [...snapshot({ o1: "first", o2: "true" }), otherTable()],
    "if it is incremental": snapshot({ o1: "incremental" }),
    "if it had a filter": [signal('{"additional-conditions":[]}'), ...snapshot({ o1: "first", o2: "last" })],
    "if it had a filter, and another table was asked for after it": [
      signal('{"data-collections":["public.orders"],"additional-conditions":[]}'),
      signal('{"data-collections":["public.customers", "public.old_orders"]}'),
      ...snapshot({ o1: "last" }),
    ],
    "if it had a filter, and overtook its signal": [
      ...snapshot({ o1: "last" }),
      signal('{"additional-conditions":[]}'),
    ],
    "at the end of an earlier one that comes late": [
      ...snapshot({ o1: "first" }),
      ...snapshot({ o3: "last" }, { ...lsn(500, 500), ts_ms: 20_000 }),
    ],
  })) {
    scenario(
      `not ${name}`,
      async (p) => {
        await p.play(...rows("o1", "o2", "o3"), ...events);
        await expect(leftOut(p)).rejects.toThrow(NONE);
        await p.play(signal("{}"), ...snapshot({ o1: "first", o3: "last" }, { ...lsn(990), ts_ms: 60_000 }));
        expect(await leftOut(p)).toEqual(["o2"]);
      },
      { ignore_tables: ["signals"] },
    );
  }
});

scenario("a snapshot has sent the rows that came before its start was noted, as across an upgrade", async (p) => {
  await p.play(...rows("gone"), ...snapshot({ o1: "false", o2: "true", o3: "last" }));
  expect(await leftOut(p)).toEqual(["gone"]);
});

scenario("a second snapshot at the same position has sent the rows that it repeats", async (p) => {
  await p.play(
    ...snapshot({ o1: "first", gone: "true", o2: "last" }),
    ...snapshot({ o1: "first", o2: "last" }, { ...LATER, ts_ms: 60_000 }),
  );
  expect(await leftOut(p, true)).toEqual(["gone"]);
  await p.play(...snapshot({ gone: "true" }));
  expect(p.keys("t1", "orders")).toEqual(["o1", "o2"]);
});

scenario("a change from after the snapshot keeps its row, even if it came first", async (p) => {
  await p.play(
    ...rows("o1"),
    create("orders", order("new", "north"), { ...lsn(950), ts_ms: 50_100 }),
    ...snapshot({ o1: "last" }),
  );
  expect(await leftOut(p)).toEqual([]);
});

scenario("the snapshot of a restored database shows the rows that it lost", async (p) => {
  const restored = { ...lsn(10, null), ts_ms: 50_000 };
  await p.play(
    ...rows("same", "changed", "lost"),
    ...snapshot({ same: "first" }, restored),
    read("orders", order("changed", "south"), { ...restored, snapshot: "last" }),
  );
  expect(await leftOut(p)).toEqual(["lost"]);
  await startGeneration(p.control, "kds");
  await p.play();
  await leftOut(p, true);
  await p.play();
  expect(p.owners()).toEqual({ same: "t1", changed: "t2" });
});

scenario("a snapshot's row that could not be read is not swept", async (p) => {
  const [first, cut, last] = snapshot({ o1: "first", o2: "true", o3: "last" }).map((event) => JSON.stringify(event));
  await p.play(...rows("o1", "o2", "o3"), first, cut.slice(0, -5), "garbage", last);
  await expect(leftOut(p)).rejects.toThrow("could not be read");
  await discardHeld(p.control, { ids: [(await p.held()).at(-1).id] });
  await p.play();
  expect(await leftOut(p)).toEqual([]);
});

scenario("another account's snapshot sweeps nothing of this one", async (p) => {
  await p.map(["bravo", "north", "co", "t2"]);
  await p.play(...rows("o1"), ...snapshot({ o2: "last" }, { ...LATER, name: "bravo" }));
  expect(await sweepTable(p.control, "kds", "orders", { remove: true })).toMatchObject({
    count: 0,
    skipped_accounts: ["acme"],
  });
});
