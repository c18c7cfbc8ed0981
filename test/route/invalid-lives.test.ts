import { expect } from "vitest";
import { startGeneration } from "../../src/operations/generations.js";
import { discardHeld, replayHeld } from "../../src/operations/held.js";
import { create, item, lsn, order, read, remove, update } from "../support/events.js";
import { scenario } from "./scenario.js";

// An invalid event cannot be applied, and still tells which life of a key its row, or a later claim, means.

const deep = JSON.parse(`${"[".repeat(70)}${"]".repeat(70)}`);

scenario(
  "a claim that follows an invalid create does not bring the values of the key's earlier row",
  async (p) => {
    await p.play(
      create("users", { id: "u1", name: "the earlier" }),
      create("users", { id: "u1", name: "the later", deep }),
      create("members", { id: "m1", store: "north", user_id: "u1" }),
    );
    expect(p.owners()).toEqual({ m1: "t1" });
  },
  {
    tables: {
      members: { key: "id", store: "store" },
      users: { key: "id", claimed_by: { table: "members", via: "user_id" } },
    },
  },
);

scenario("the children of an earlier life follow its invalid move, and not the row that has its key now", async (p) => {
  await p.play(
    create("orders", order("o1", "north")),
    create("items", item("i1", "o1")),
    update("orders", order("o1", "south", { deep })),
    create("orders", order("o1", "north2")),
  );
  expect(p.owners()).toEqual({ o1: "t1", i1: "t2" });
});

scenario("they do not follow the invalid create of the next life", async (p) => {
  await p.play(
    create("orders", order("o1", "north")),
    create("items", item("i1", "o1")),
    remove("orders", { order_guid: "o1" }),
    create("orders", order("o1", "south", { deep })),
    update("orders", order("o1", "south")),
  );
  expect(p.owners()).toEqual({ o1: "t2", i1: "t1" });
});

scenario("an invalid event that overtook its parent's next life keeps its children from the earlier one", async (p) => {
  const first = [create("orders", order("o1", "north")), create("items", item("i1", "o1"))];
  const again = [remove("orders", { order_guid: "o1" }), create("orders", order("o1", "south"))];
  const invalid = update("items", item("i1", "o1", { deep }));
  await p.play(...first, invalid, ...again, create("item_bumps", { bump_guid: "b1", item_guid: "i1" }));
  expect(await p.reasons()).toEqual(["i1 invalid_message", "b1 missing_parent"]);
});

for (const store of ["north", "north2"]) {
  scenario(
    `children follow a late move from between an invalid update to ${store} and an invalid delete`,
    async (p) => {
      await p.play(create("orders", order("o1", "north")), create("items", item("i1", "o1")));
      const [first, late, last] = [
        update("orders", order("o1", store, { deep })),
        update("orders", order("o1", "south")),
        remove("orders", { order_guid: "o1", deep }),
      ];
      await p.play(first, last, late);
      await discardHeld(p.control, { ids: (await p.held({ reason: "invalid_message" })).map(({ id }) => id) });
      await p.play();
      expect(p.owners()).toEqual({ i1: "t2" });
    },
  );
}

scenario("a child that follows an invalid create and a failover is of the new life", async (p) => {
  await p.play(
    create("orders", order("o1", "north")),
    remove("orders", { order_guid: "o1" }),
    create("orders", order("o1", "south", { deep })),
    create("items", item("i2", "o1"), lsn(100)),
    read("orders", order("o1", "south"), lsn(200)),
  );
  await startGeneration(p.control, "kds");
  await p.play();
  expect(p.owners()).toEqual({ o1: "t2", i2: "t2" });
});

scenario(
  "an event stays regressed in a replay, although the invalid one before the failover has come again",
  async (p) => {
    const invalid = create("orders", order("o1", "north", { deep }), lsn(5000));
    await p.play(invalid, update("orders", order("o1", "south"), lsn(100)), invalid);
    await replayHeld(p.control, {});
    await p.play();
    await startGeneration(p.control, "kds");
    await p.play();
    await discardHeld(p.control, { ids: (await p.held({ reason: "invalid_message" })).map(({ id }) => id) });
    await p.play();
    expect(p.owners()).toEqual({ o1: "t2" });
  },
);

scenario("a held update does not bring back a row whose later, invalid delete has been discarded", async (p) => {
  await p.play(
    create("orders", order("o1", "north"), lsn(5000)),
    update("orders", order("o1", "north", { qty: 2 }), lsn(100)),
    remove("orders", { order_guid: "o1", deep }, lsn(200)),
  );
  await discardHeld(p.control, { ids: (await p.held({ reason: "invalid_message" })).map(({ id }) => id) });
  await p.play();
  await startGeneration(p.control, "kds");
  await p.play();
  expect(p.owners()).toEqual({});
});

scenario(
  "a version that trailed its parent's move is retracted although an invalid event is what ended it",
  async (p) => {
    await p.play(
      create("orders", order("o1", "north"), lsn(100)),
      update("orders", order("o1", "south"), lsn(400)),
      create("items", item("i1", "o1", { name: "north's own" }), lsn(200)),
      update("items", item("i1", "o1", { deep }), lsn(300)),
    );
    expect(p.lakeText("t2")).toContain("north's own");
    await p.play(update("items", item("i1", "o1", { name: "later" }), lsn(500)));
    expect([p.lakeText("t2").includes("north's own"), p.column("t2", "items", "name")]).toEqual([false, ["later"]]);
  },
);
