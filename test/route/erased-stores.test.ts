import { expect } from "vitest";
import { planErasure, startErasure } from "../../src/operations/erase.js";
import { startGeneration } from "../../src/operations/generations.js";
import { discardHeld, replayHeld } from "../../src/operations/held.js";
import { create, item, keyChange, lsn, order, remove, TOAST, update } from "../support/events.js";
import type { Scenario } from "./rules-change.js";
import { scenario } from "./scenario.js";

const deep = JSON.parse(`${"[".repeat(70)}${"]".repeat(70)}`);

async function eraseTenant(p: Scenario, tenant: string) {
  await startErasure(p.control, await planErasure(p.control, p.lake, tenant));
  await p.play();
}

scenario(
  "an erased row keeps its link when an event that leaves out the deciding value comes again",
  async (p) => {
    await p.play(create("orders", { id: 1, store: "north" }), create("tags", { id: 2, kind: "order", target: null }));
    await eraseTenant(p, "t1");
    const linked = update("tags", { id: 2, kind: TOAST, target: 1 });
    await p.play(linked, linked, create("notes", { id: 3, tag_id: 2 }));
    expect(await p.reasons()).toEqual([]);
  },
  {
    tables: {
      orders: { key: "id", store: "store" },
      tags: { key: "id", parent: [{ table: "orders", via: "target", when: { kind: "order" } }] },
      notes: { key: "id", parent: { table: "tags", via: "tag_id" } },
    },
  },
);

scenario("a held key change keeps its values when the old key's next row is erased", async (p) => {
  await p.play(
    create("orders", order("o1", "north", { note: "long" }), lsn(5000)),
    ...keyChange("orders", { order_guid: "o1" }, order("o2", "north", { note: TOAST }), lsn(100)),
    create("orders", order("o1", "south"), lsn(200)),
  );
  await eraseTenant(p, "t2");
  await startGeneration(p.control, "kds");
  await p.play();
  expect(p.rows("t1", "orders")).toEqual([order("o2", "north", { note: "long" })]);
});

scenario("an erasure takes the parked children of a row that has had only held events", async (p) => {
  await p.play(
    create("orders", order("o1", "north", { deep }), lsn(5000)),
    update("orders", order("o1", "north"), lsn(100)),
    create("items", item("i1", "o1"), lsn(200)),
  );
  expect(await p.reasons()).toEqual(["o1 invalid_message", "o1 position_regressed", "i1 missing_parent"]);
  await eraseTenant(p, "t1");
  expect(await p.reasons()).toEqual([]);
});

scenario("a replay does not take a held delete for an erased store's while the row's move is held", async (p) => {
  await p.play(create("orders", order("o1", "north"), lsn(5000)));
  await eraseTenant(p, "t1");
  await p.play(update("orders", order("o1", "south"), lsn(100)), remove("orders", { order_guid: "o1" }, lsn(200)));
  await replayHeld(p.control, {});
  await p.play();
  await startGeneration(p.control, "kds");
  await p.play();
  expect(p.owners()).toEqual({});
});

scenario("a regressed move into an erased store overrides the invalid move before it", async (p) => {
  await p.map(["acme", "west", "co", "t2"]);
  await p.play(create("orders", order("o1", "south"), lsn(5000)));
  await eraseTenant(p, "t1");
  await p.play(
    update("orders", order("o1", "west", { deep }), lsn(5010)),
    update("orders", order("o1", "north"), lsn(100)),
    create("items", item("i1", "o1"), lsn(200)),
  );
  await discardHeld(p.control, { ids: (await p.held({ reason: "invalid_message" })).map(({ id }) => id) });
  await p.play();
  expect(p.lakeText("t2")).not.toContain("i1");
  expect(await p.reasons()).toEqual([]);
});

scenario(
  "a parent that an erased row has named in another case still finds its other children",
  async (p) => {
    await p.play(
      create("items", { id: 1, store: "north", order_id: "O1" }),
      create("items", { id: 2, store: null, order_id: "O1" }),
    );
    await eraseTenant(p, "t1");
    await p.play(create("orders", { id: "o1", store: "south" }));
    expect(p.owners()).toEqual({ o1: "t2", 2: "t2" });
  },
  {
    tables: {
      orders: { key: "id", store: "store", ignore_case: true },
      items: { key: "id", store: "store", parent: { table: "orders", via: "order_id" } },
    },
  },
);

scenario(
  "an update that leaves its place open is not an erased store's while the row's move is held",
  async (p) => {
    const note = (store: string, kind: string) => ({ id: 1, store, kind });
    await p.play(create("notes", note("north", "open"), lsn(5000)));
    await eraseTenant(p, "t1");
    await p.play(
      update("notes", note("north", TOAST), lsn(5010)),
      update("notes", note("south", "open"), lsn(100)),
      update("notes", note("south", TOAST), lsn(200)),
    );
    await startGeneration(p.control, "kds");
    await p.play();
    expect(p.rows("t2", "notes")).toEqual([note("south", "open")]);
  },
  { tables: { notes: { key: "id", store: "store", where: { kind: "open" } } } },
);

scenario(
  "an erasure takes the children of a row whose held move into the store has an invalid delete behind it",
  async (p) => {
    await p.play(
      create("orders", order("o1", "north"), lsn(4000)),
      create("items", item("i1", "o2"), lsn(5000)),
      create("item_bumps", { bump_guid: "b1", item_guid: "i1" }, lsn(5010)),
      update("items", item("i1", "o1"), lsn(100)),
      remove("items", { item_guid: "i1", deep }, lsn(200)),
    );
    await eraseTenant(p, "t1");
    await discardHeld(p.control, { ids: (await p.held({ reason: "invalid_message" })).map(({ id }) => id) });
    await p.play();
    expect(await p.reasons()).toEqual([]);
  },
);
