import { describe, expect } from "vitest";
import { discardHeld } from "../../src/operations/held.js";
import { bump, create, family, item, order, remove, TOAST, update } from "../support/events.js";
import { scenario } from "./scenario.js";

const IN_T1 = { o1: "t1", i1: "t1", b1: "t1" };

describe("a held row", () => {
  scenario("has only its newest event resolved, and the others reach no tenant", async (p) => {
    await p.play(
      create("orders", order("o1", "west", { note: "first" })),
      update("orders", order("o1", "east", { note: "second" })),
    );
    await p.map(["acme", "west", "co", "t1"]);
    expect(await p.play()).toEqual({ quarantined: 2 });
    await p.map(["acme", "east", "co", "t2"]);
    expect(await p.play()).toEqual({ routed: 1, superseded: 1 });
    expect(p.column("t2", "orders", "note")).toEqual(["second"]);
    expect(p.lakeText()).not.toContain("first");
  });

  scenario("is superseded by an event that resolves", async (p) => {
    await p.play(create("items", item("i1", "o9")), update("items", item("i1", null)));
    expect(await p.play(update("items", item("i1", "o9", { store_guid: "north" })))).toEqual({
      routed: 1,
      superseded: 2,
    });
    await p.play(create("orders", order("o9", "south")));
    expect(p.owners()).toEqual({ i1: "t1", o9: "t2" });
  });

  scenario("rejects older and repeated events as duplicates", async (p) => {
    const [older, newer] = [create("orders", order("o1", "north")), update("orders", order("o1", "west"))];
    expect(await p.play(newer, older, newer)).toEqual({ quarantined: 1, duplicate: 2 });
    expect(p.lakeText()).toBe("");
  });

  scenario("stays where it is with its descendants, whose new events wait", async (p) => {
    await p.play(...family("north"), update("orders", order("o1", "west")));
    await p.play(update("item_bumps", bump("b1", "i1", { note: "for west" })), create("items", item("i2", "o1")));
    expect(await p.reasons()).toEqual(["o1 missing_store_mapping", "b1 missing_parent", "i2 missing_parent"]);
    expect(p.owners()).toEqual(IN_T1);
    await p.map(["acme", "west", "co", "t2"]);
    await p.play();
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2", b1: "t2", i2: "t2" });
    expect(p.lakeText("t1")).not.toContain("for west");
  });

  scenario("does not follow its former parent, and nor do its children", async (p) => {
    await p.play(...family("north"), update("items", item("i1", "o2")), update("orders", order("o1", "south")));
    expect(p.owners()).toEqual({ ...IN_T1, o1: "t2" });
    expect(p.rawChanges("t2")).toHaveLength(1);
  });

  scenario("does not hold a descendant that has its own store, or a delete", async (p) => {
    await p.play(...family("north"), update("orders", order("o1", null)));
    await p.play(create("items", item("i2", "o1", { store_guid: "south" })), remove("item_bumps", { bump_guid: "b1" }));
    expect(p.owners()).toEqual({ o1: "t1", i1: "t1", i2: "t2" });
  });

  scenario("releases its descendants when it comes back to the store that it had", async (p) => {
    await p.play(...family("north"), update("orders", order("o1", "west")), create("item_bumps", bump("b2", "i1")));
    expect(await p.play(update("orders", order("o1", "north")))).toEqual({ routed: 5, superseded: 1 });
    expect(p.owners()).toEqual({ ...IN_T1, b2: "t1" });
  });

  scenario("whose store's mapping is repaired takes its settled descendants along", async (p) => {
    await p.play(...family("north"), create("orders", order("o2", "west")), update("items", item("i1", "o2")));
    await p.map(["acme", "west", "co", "t2"]);
    await p.play();
    expect(p.owners()).toEqual({ o1: "t1", o2: "t2", i1: "t2", b1: "t2" });
  });
});

describe("a discard", () => {
  const discard = (p, selection = {}) => discardHeld(p.control, selection);

  scenario("takes the selected events for good, even if a repair comes before the next run", async (p) => {
    await p.play(
      create("orders", order("o1", "west")),
      create("items", item("i1", "o9")),
      "{not json",
      create("orders", order("o2", "east")),
    );
    expect([
      await discard(p, { store: "west" }),
      await discard(p, { kind: "parked" }),
      await discard(p, { reason: "invalid_message" }),
    ]).toEqual([1, 1, 1]);
    await p.map(["acme", "west", "co", "t2"], ["acme", "east", "co", "t2"]);
    expect(await p.play(create("orders", order("o9", "north")))).toEqual({ routed: 2, discarded: 3 });
    expect(p.owners()).toEqual({ o2: "t2", o9: "t1" });
  });

  scenario("does not take events that arrive after the command", async (p) => {
    await p.play(create("orders", order("o1", "west")));
    await discard(p);
    expect(await p.play(update("orders", order("o1", "west", { qty: 2 })))).toEqual({ discarded: 1, quarantined: 1 });
  });

  scenario("is not undone by a redelivery, and does not stop a later change", async (p) => {
    const event = create("orders", order("o1", "west"));
    await p.play(event);
    await discard(p);
    await p.map(["acme", "west", "co", "t2"]);
    expect(await p.play(event)).toEqual({ discarded: 1, duplicate: 1 });
    await p.play(update("orders", order("o1", "west", { qty: 2 })));
    expect(p.owners()).toEqual({ o1: "t2" });
  });

  scenario("of an event that took its row to another store removes the row from the old tenant", async (p) => {
    await p.play(...family("north"), update("orders", order("o1", "west")));
    await discard(p);
    await p.play(create("items", item("i2", "o1")));
    expect(p.owners()).toEqual({});
    await p.map(["acme", "west", "co", "t2"]);
    await p.play();
    expect(p.owners()).toEqual({ i1: "t2", b1: "t2", i2: "t2" });
  });

  scenario("of an event that took its row to an unknown parent does so too", async (p) => {
    await p.play(...family("north"), update("items", item("i1", "o9")));
    await discard(p);
    await p.play();
    expect(p.keys("t1", "items")).toEqual([]);
  });

  scenario("of an event that left its row in place keeps the earlier version", async (p) => {
    await p.play(create("orders", order("o1", "north", { qty: 1 })));
    await p.map(["acme", "north", "co", "t1", false]);
    await p.play(update("orders", order("o1", "north", { qty: 2 })));
    await discard(p);
    await p.map(["acme", "north", "co", "t1"]);
    await p.play();
    expect(p.column("t1", "orders", "qty")).toEqual([1]);
  });

  for (const [which, at, counts, qty] of [
    ["an older event leaves the newest to be routed", 0, { routed: 1, discarded: 1 }, [2]],
    ["the newest event lets no older one be routed", 1, { superseded: 1, discarded: 1 }, []],
  ] as const) {
    scenario(`of ${which}`, async (p) => {
      await p.play(...[1, 2].map((qty) => update("orders", order("o1", "west", { qty }))));
      await discard(p, { ids: [(await p.held())[at].id] });
      await p.map(["acme", "west", "co", "t2"]);
      expect(await p.play()).toEqual(counts);
      expect(p.column("t2", "orders", "qty")).toEqual(qty);
    });
  }

  scenario("lets no outdated value fill a later placeholder", async (p) => {
    await p.play(
      create("orders", order("o1", "north", { note: "old" })),
      update("orders", order("o1", "west", { note: "new" })),
    );
    await discard(p);
    await p.play(update("orders", order("o1", "south", { note: TOAST })));
    expect(await p.failedRows()).toMatchObject([{ tenant_id: "t2", key: "o1" }]);
    expect(p.lakeText("t2")).not.toContain("old");
  });

  scenario("of a regressed event frees the row's children", async (p) => {
    const stale = family("north");
    await p.play(
      ...stale,
      update("orders", order("o1", "north"), { lsn: 5, sequence: '["4","5"]' }),
      create("items", item("i2", "o1")),
    );
    await discard(p, { reason: "position_regressed" });
    expect(await p.play()).toEqual({ routed: 4, discarded: 1 });
  });

  scenario("refuses an id that is not held, and discards nothing", async (p) => {
    await p.play(create("orders", order("o1", "west")));
    const [{ id }] = await p.held();
    await expect(discard(p, { ids: [id, "999999"] })).rejects.toThrow(/999999/);
    await expect(discard(p, { ids: [id], kind: "parked" })).rejects.toThrow(/parked/);
    expect(await p.play()).toEqual({ quarantined: 1 });
  });
});
