import { expect, test } from "vitest";
import { discardHeld } from "../../src/operations/held.js";
import { moveStore } from "../../src/operations/stores.js";
import { rebuildTenant } from "../../src/operations/tenants.js";
import { bump, CASCADING_TABLES, create, item, order, remove, truncate, update } from "../support/events.js";
import { startScenario } from "./scenario.js";

const ITEMS = Array.from({ length: 30 }, (_, at) => `i${at}`);
const tree = (store: string) => [
  create("orders", order("o1", store)),
  ...ITEMS.flatMap((key) => [create("items", item(key, "o1")), create("item_bumps", bump(`b-${key}`, key))]),
];
const WEST = ["acme", "west", "co", "t2"] as const;

/** The tree's store, what starts the work, and how many rows t1 and t2 must then have. */
const WORK = {
  "a release by a mapping": ["west", (p) => p.map(WEST), [0, 61]],
  "a release by a parent": ["west", (p) => p.send(update("orders", order("o1", "south"))), [0, 61]],
  "a move of a row": ["north", (p) => p.send(update("orders", order("o1", "south"))), [0, 61]],
  "a move of a store": [
    "north",
    (p) => moveStore(p.control, { source: "kds", store: "north", tenant: "t2", history: "purge" }),
    [0, 61],
  ],
  "a truncate": ["north", (p) => p.send(truncate("item_bumps")), [31, 0]],
  "a cascade": ["north", (p) => p.send(remove("orders", { order_guid: "o1" })), [0, 0]],
  "a discard": ["west", (p) => discardHeld(p.control, {}).then(() => p.map(WEST)), [0, 0]],
} as const;

test.each(Object.entries(WORK))(
  "%s goes page by page and survives restarts. Input waits for all but a store's move",
  async (name, [store, start, sizes]) => {
    const p = await startScenario({ tables: CASCADING_TABLES });
    await p.play(...tree(store));
    p.limits = { ...p.limits, rows: 8, pageSize: 4 };
    await start(p);
    p.send("null");
    let windows = 0;
    for (let idle = false; !idle; windows++) {
      p.restart();
      idle = await p.routeWindow();
      const { events, sources } = await p.status();
      const waiting = p.messages.length - events.received;
      if (windows === 1) expect([sources[0].has_tasks, waiting]).toEqual([true, name === "a move of a store" ? 0 : 1]);
    }
    expect(windows).toBeGreaterThan(3);
    const { parked, quarantined } = await p.play();
    expect([parked, quarantined]).toEqual([undefined, undefined]);
    const owners = Object.values(p.owners());
    expect(["t1", "t2"].map((tenant) => owners.filter((owner) => owner === tenant).length)).toEqual(sizes);
    expect(p.rawChanges("t2")).toHaveLength(sizes[1]);
  },
);

test.each([
  ["north", "north2"],
  ["north2", "north"],
])("a rebuild does not miss a row that passes from %s to %s while it goes on", async (from, to) => {
  const p = await startScenario();
  await p.play(...tree(from), ...ITEMS.map((key) => create("orders", order(`other ${key}`, to))));
  const before = p.owners();
  p.limits = { ...p.limits, rows: 8, pageSize: 4 };
  p.restart();
  await rebuildTenant(p.control, "t1");
  for (let windows = 0; windows < 10; windows++) await p.routeWindow();
  p.send(update("orders", order("o1", to)));
  for (let windows = 0; windows < 2; windows++) await p.routeWindow();
  const { events, sources } = await p.status();
  expect([sources[0].has_tasks, events.received]).toEqual([true, p.messages.length]);
  await p.play();
  expect(p.owners()).toEqual(before);
});

test("a store's move goes on although every window ends with an event's task", async () => {
  const p = await startScenario();
  await p.play(...tree("north"), create("orders", order("o2", "north2")));
  p.limits = { ...p.limits, events: 1, pageSize: 4 };
  p.restart();
  p.send(...["south", "north", "south", "north"].map((store) => update("orders", order("o1", store))));
  await p.routeWindow();
  await moveStore(p.control, { source: "kds", store: "north2", tenant: "t2", history: "keep" });
  await p.routeWindow();
  await p.load();
  expect(p.keys("t2", "orders")).toContain("o2");
});

test("a source that is quiet but not drained does not keep a pass waiting", async () => {
  const p = await startScenario();
  await p.play(...tree("north"));
  p.limits = { ...p.limits, rows: 80, pageSize: 4, intervalMs: 1000 };
  p.restart();
  p.chunkSize = 0;
  p.send(create("orders", order("o2", "south")));
  await rebuildTenant(p.control, "t1");
  let reads = 0;
  p.onRead = async () => void reads++;
  await p.routeWindow();
  expect(reads).toBeLessThan(3);
});

test("a store that leaves and returns around a rebuild, before its rows have followed, is whole", async () => {
  const p = await startScenario();
  await p.play(...tree("north"));
  const before = p.owners();
  const move = (tenant: string) => moveStore(p.control, { source: "kds", store: "north", tenant, history: "keep" });
  p.limits = { ...p.limits, rows: 8, pageSize: 4 };
  p.restart();
  await move("t2");
  await rebuildTenant(p.control, "t1");
  await p.routeWindow();
  await move("t1");
  await p.play();
  expect(p.owners()).toEqual(before);
});

test("a mapping that is switched off halfway through a release stops it, and loses nothing", async () => {
  const p = await startScenario();
  await p.play(...ITEMS.map((key) => create("orders", order(key, "west"))));
  p.limits = { ...p.limits, rows: 8, pageSize: 4 };
  await p.map(WEST);
  p.restart();
  await p.routeWindow();
  await p.map([...WEST, false]);
  await p.writeLake();
  const routed = p.rawChanges("t2").length;
  expect(routed).toBeGreaterThan(0);
  expect(routed).toBeLessThan(30);
  expect(await p.play()).toMatchObject({ routed });
  await p.map(WEST);
  expect(await p.play()).toEqual({ routed: 30 });
});
