import { describe, expect } from "vitest";
import { startGeneration } from "../../src/operations/generations.js";
import { discardHeld } from "../../src/operations/held.js";
import {
  binlog,
  bump,
  CASCADING_TABLES,
  create,
  family,
  item,
  KDS_TABLES,
  keyChange,
  order,
  remove,
  TOAST,
  update,
} from "../support/events.js";
import { scenario } from "./scenario.js";

const cascading = (name, body) => scenario(name, body, { tables: CASCADING_TABLES });
const removeOrder = (key: string, source: object) => remove("orders", order(key, null), source);
const acceptFailover = async (p) => {
  await startGeneration(p.control, "kds");
  await p.play();
};

describe("after a failover, a cascade", () => {
  cascading("reaches a child whose position is above the delete's, also when that comes again", async (p) => {
    const child = create("items", item("i1", "o1"), binlog(500));
    await p.play(create("orders", order("o1", "north"), binlog(100)), child, removeOrder("o1", binlog(200)));
    await p.play(child, create("orders", order("o1", "south"), binlog(300)));
    expect(p.owners()).toEqual({ o1: "t2" });
  });

  for (const [deleted, left] of [
    ["o2", { o1: "t1" }],
    ["o1", { o2: "t2", i1: "t2", b1: "t2" }],
  ] as const) {
    cascading(`from ${deleted} goes by the parent that a quarantined event gives`, async (p) => {
      await p.play(
        create("orders", order("o1", "north"), binlog(1)),
        create("orders", order("o2", "south"), binlog(2)),
      );
      await p.play(create("items", item("i1", "o1"), binlog(500)), create("item_bumps", bump("b1", "i1"), binlog(501)));
      await p.play(update("items", item("i1", "o2"), binlog(100)), removeOrder(deleted, binlog(200)));
      await acceptFailover(p);
      expect(p.owners()).toEqual(left);
    });
  }

  cascading("does not follow from a key change whose delete was in quarantine", async (p) => {
    await p.play(...family("north", binlog(500)));
    await p.play(...keyChange("orders", order("o1", null), order("o2", "north"), binlog(100)));
    await acceptFailover(p);
    expect(p.owners()).toEqual({ o2: "t1", i1: "t1", b1: "t1" });
  });
});

describe("a table that is configured late", () => {
  const late = (name, events, owners) =>
    scenario(
      name,
      async (p) => {
        await p.play(...family("north", binlog(1)), ...events());
        p.reconfigure({ tables: CASCADING_TABLES });
        await p.play();
        expect(p.owners()).toEqual(owners);
        expect(p.lakeText("t2")).not.toContain('"b1"');
      },
      { tables: { orders: KDS_TABLES.orders } },
    );
  const reused = () => [removeOrder("o1", binlog(2)), create("orders", order("o1", "south"), binlog(3))];

  late("loses the rows whose parent was deleted meanwhile", reused, { o1: "t2" });
  late(
    "loses their children, though a row has come back",
    () => [...reused(), create("items", item("i1", "o1"), binlog(4))],
    { o1: "t2", i1: "t2" },
  );
  late(
    "keeps those whose parent changed its key",
    () => keyChange("orders", order("o1", null), order("o2", "north"), binlog(2)),
    { o2: "t1", i1: "t1", b1: "t1" },
  );
});

cascading("a cascade passes a row whose event was discarded", async (p) => {
  await p.play(...family("west", binlog(1)));
  await discardHeld(p.control, { table: "items" });
  await p.play(removeOrder("o1", binlog(2)), create("orders", order("o1", "south"), binlog(3)));
  expect(p.owners()).toEqual({ o1: "t2" });
});

cascading("a key change of only a GUID's case does not cascade", async (p) => {
  const key = "abcdef01-0000-4000-8000-00000000000a";
  await p.play(
    create("orders", order(key.toUpperCase(), "north"), binlog(1)),
    create("items", item("i1", key), binlog(2)),
  );
  await p.play(...keyChange("orders", order(key.toUpperCase(), null), order(key, "north"), binlog(3)));
  expect(p.owners()).toEqual({ [key]: "t1", i1: "t1" });
});

cascading("a row that was once deleted still takes a create at the position of its key change", async (p) => {
  const created = (at: number) => create("orders", order("o1", "north"), binlog(at));
  await p.play(created(1), removeOrder("o1", binlog(2)), created(3));
  await p.play(
    ...keyChange("orders", order("o1", null), order("o2", "north"), binlog(4)),
    create("orders", order("o1", "south"), binlog(4, 1)),
  );
  expect(p.owners()).toEqual({ o1: "t2", o2: "t1" });
});

scenario(
  "a delete and a create of one key from one PostgreSQL record keep its values, whatever is in quarantine",
  async (p) => {
    await p.play("not JSON", create("orders", order("o1", "north", { note: "long" })));
    await p.play(...keyChange("orders", order("o1", null), order("o1", "north", { note: TOAST })));
    expect([await p.failedRows(), p.column("t1", "orders", "note")]).toEqual([[], ["long"]]);
  },
);

describe("a child that shares the position of its parent's delete", () => {
  const history = () => [create("items", item("i1", "o1"), binlog(2)), removeOrder("o1", binlog(2))];

  cascading("stays deleted when it comes again", async (p) => {
    const events = history();
    await p.play(create("orders", order("o1", "north"), binlog(1)), ...events);
    await p.play(events[0], create("orders", order("o1", "south"), binlog(3)), ...events);
    expect(p.owners()).toEqual({ o1: "t2" });
  });

  cascading("comes back with its parent", async (p) => {
    await p.play(create("orders", order("o1", "north"), binlog(1)), ...history());
    await p.play(create("orders", order("o1", "south"), binlog(2)), create("items", item("i1", "o1"), binlog(2)));
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2" });
  });
});
