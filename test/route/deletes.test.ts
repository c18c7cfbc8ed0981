import { describe, expect } from "vitest";
import {
  binlog,
  bump,
  CASCADING_TABLES,
  create,
  customer,
  family,
  item,
  KDS_TABLES,
  keyChange,
  lsn,
  order,
  read,
  remove,
  truncate,
  update,
} from "../support/events.js";
import { scenario } from "./scenario.js";

const removeOrder = (order_guid: string, source?: object) => remove("orders", { order_guid }, source);

describe("a delete", () => {
  scenario("goes to the tenant that holds the row, whatever store or parent its before invents", async (p) => {
    await p.play(...family("north"), create("orders", order("o2", "south")));
    await p.play(remove("items", item("i1", "o2", { store_guid: "south" })), remove("orders", order("o1", "south")));
    await p.play(create("item_bumps", bump("b2", "i1")));
    expect(p.owners()).toEqual({ b1: "t1", b2: "t1", o2: "t2" });
    expect(p.rawChanges("t2")).toHaveLength(1);
  });

  scenario("goes there even if the mapping has been switched off", async (p) => {
    await p.play(...family("north"));
    await p.map(["acme", "north", "co", "t1", false]);
    expect(await p.play(removeOrder("o1"), remove("item_bumps", { bump_guid: "b1" }))).toEqual({ routed: 5 });
    expect(p.owners()).toEqual({ i1: "t1" });
  });

  scenario("of a row that no tenant holds is remembered, and counted as ignored", async (p) => {
    const late = create("orders", order("o1", "north"));
    expect(await p.play(remove("orders", order("o1", "north")), late)).toEqual({ ignored: 1, duplicate: 1 });
    expect(p.lakeText()).toBe("");
  });

  scenario("of an unknown row places no child by its before", async (p) => {
    expect(await p.play(remove("orders", order("o1", "north")), create("items", item("i1", "o1")))).toEqual({
      ignored: 1,
      parked: 1,
    });
  });

  scenario("supersedes the row's held events, which no repair brings back", async (p) => {
    await p.play(
      create("orders", order("o1", "west")),
      update("orders", order("o1", "west", { qty: 2 })),
      removeOrder("o1"),
    );
    await p.play(create("items", item("i1", "o2")), remove("items", { item_guid: "i1" }));
    await p.map(["acme", "west", "co", "t2"]);
    expect(await p.play(create("orders", order("o2", "north")))).toEqual({ routed: 1, superseded: 3, ignored: 2 });
    expect(p.owners()).toEqual({ o2: "t1" });
    expect(p.lakeText("t2")).toBe("");
  });

  scenario("of a held row reaches the tenant that has it, and keeps the store of its newest event", async (p) => {
    await p.play(create("orders", order("o1", "north")), update("orders", order("o1", "west")), removeOrder("o1"));
    expect(await p.play(create("items", item("i1", "o1")))).toMatchObject({ routed: 2, superseded: 1 });
    expect(p.owners()).toEqual({});
    await p.map(["acme", "west", "co", "t2"]);
    await p.play();
    expect(p.owners()).toEqual({ i1: "t2" });
  });

  scenario("of a parked row keeps its parent, which later places its children", async (p) => {
    const [theOrder, ...below] = family("south");
    await p.play(...below, remove("items", { item_guid: "i1" }));
    await p.play(theOrder);
    expect(p.owners()).toEqual({ o1: "t2", b1: "t2" });
  });

  scenario("leaves the children, and the deleted row still places new ones and follows its parent", async (p) => {
    await p.play(...family("north"), remove("items", { item_guid: "i1" }), create("item_bumps", bump("b2", "i1")));
    expect(p.owners()).toEqual({ o1: "t1", b1: "t1", b2: "t1" });
    await p.play(update("orders", order("o1", "south")), create("item_bumps", bump("b3", "i1")));
    expect(p.owners()).toEqual({ o1: "t2", b1: "t2", b2: "t2", b3: "t2" });
  });

  scenario("arrives parent first in PostgreSQL's cascade", async (p) => {
    await p.play(...family("north"), removeOrder("o1"), remove("items", { item_guid: "i1" }));
    expect(await p.play(remove("item_bumps", { bump_guid: "b1" }))).toEqual({ routed: 6 });
    expect(p.owners()).toEqual({});
  });

  scenario("and a new insert in another store leave the surviving children where they are", async (p) => {
    await p.play(...family("north"), removeOrder("o1"), create("orders", order("o1", "south")));
    expect(p.owners()).toEqual({ o1: "t2", i1: "t1", b1: "t1" });
  });

  scenario("with no before names no row, unless a Kafka key does", async (p) => {
    await p.play(
      create("orders", order("o1", "north")),
      create("orders", order("o2", "north")),
      remove("orders", null),
    );
    for (const key of [{ order_guid: "o1" }, { schema: null, payload: { order_guid: "o2" } }]) {
      p.messages.push({ ...p.messages[0], body: JSON.stringify(remove("orders", null)), key: JSON.stringify(key) });
    }
    expect(await p.play()).toEqual({ routed: 4, quarantined: 1 });
    expect(p.owners()).toEqual({});
  });
});

describe("a truncate", () => {
  scenario("deletes its table's rows in every tenant, and no other table's or account's", async (p) => {
    await p.map(["bravo", "north", "co", "t1"]);
    await p.play(
      ...family("north"),
      create("orders", order("o2", "south")),
      create("orders", order("o3", "north"), { name: "bravo" }),
      create("customers", customer("c1", "north")),
    );
    await p.play(truncate("orders"), create("orders", order("o2", "north")));
    expect(p.owners()).toEqual({ i1: "t1", b1: "t1", o2: "t1", o3: "t1", c1: "t1" });
  });

  scenario("reaches held rows, and rows whose mapping is switched off", async (p) => {
    await p.play(create("items", item("i1", "o1")), create("items", item("i2", null, { store_guid: "west" })));
    await p.play(create("items", item("i3", null, { store_guid: "south" })));
    await p.map(["acme", "south", "co", "t2", false]);
    expect(await p.play(truncate("items"))).toEqual({ routed: 2, superseded: 2 });
    await p.map(["acme", "west", "co", "t2"]);
    await p.play(create("orders", order("o1", "north")));
    expect(p.owners()).toEqual({ o1: "t1" });
  });

  scenario("that arrives late spares newer rows", async (p) => {
    const [old, emptied] = [create("orders", order("o1", "north")), truncate("orders")];
    await p.play(old, create("orders", order("o2", "north")), emptied);
    expect(p.owners()).toEqual({ o2: "t1" });
  });

  scenario("is a floor: an older event that arrives later is deleted, and still places its children", async (p) => {
    const late = create("orders", order("o1", "south", { note: "gone" }));
    await p.play(truncate("orders"), create("items", item("i1", "o1")));
    expect(await p.play(late, late)).toEqual({ routed: 2, superseded: 1, duplicate: 1 });
    expect(p.owners()).toEqual({ i1: "t2" });
    expect(p.lakeText()).not.toContain("gone");
  });

  scenario("that is repeated, or older than the last, is a duplicate", async (p) => {
    const truncates = [truncate("orders"), truncate("orders")];
    expect(await p.play(...truncates, create("orders", order("o1", "north")), ...truncates)).toEqual({
      routed: 3,
      duplicate: 2,
    });
    expect(p.owners()).toEqual({ o1: "t1" });
  });

  for (const [name, position] of Object.entries({
    "in MySQL": (at: number) => binlog(at),
    "with no position": () => ({ lsn: undefined, sequence: undefined }),
    "inside one transaction": (at: number) => lsn(at, 900),
  })) {
    scenario(`${name} parts the rows before it from those after`, async (p) => {
      const row = (key: string, at: number) => create("orders", order(key, "north"), position(at));
      await p.play(row("o1", 10), row("o2", 20), truncate("orders", position(30)), row("o2", 40), row("o3", 50));
      expect(p.owners()).toEqual({ o2: "t1", o3: "t1" });
    });
  }

  scenario("that was open during the snapshot deletes the snapshot's rows", async (p) => {
    const emptied = truncate("orders", lsn(120, null));
    await p.play(read("orders", order("o1", "north"), lsn(304, null)), emptied);
    await p.play(create("orders", order("o2", "north"), lsn(130, null)), emptied);
    expect(p.owners()).toEqual({ o2: "t1" });
  });

  scenario("of another schema's table touches nothing", async (p) => {
    await p.play(create("orders", order("o1", "north")), truncate("orders", { schema: "archive" }));
    expect(p.owners()).toEqual({ o1: "t1" });
  });
});

describe("on_delete: cascade", () => {
  let pos = 0;
  const next = () => binlog(++pos);
  const cascading = (name, body) => scenario(name, body, { tables: CASCADING_TABLES });

  cascading("deletes descendants, with their own store or not, and counts only the message", async (p) => {
    await p.play(...family("north", next()), create("items", item("i2", "o1", { store_guid: "south" }), next()));
    await p.play(create("orders", order("o2", "north"), next()), create("items", item("i3", "o2"), next()));
    expect(await p.play(removeOrder("o1", next()))).toEqual({ routed: 7 });
    expect(p.owners()).toEqual({ o2: "t1", i3: "t1" });
  });

  cascading("reaches held descendants", async (p) => {
    await p.play(...family("west", next()), removeOrder("o1", next()));
    await p.map(["acme", "west", "co", "t2"]);
    expect(await p.play()).toEqual({ superseded: 3, ignored: 1 });
    expect(p.lakeText()).toBe("");
  });

  cascading("reaches the children of a parent that was never seen", async (p) => {
    await p.play(create("items", item("i1", "o1", { store_guid: "north" }), next()), removeOrder("o1", next()));
    expect(p.owners()).toEqual({});
  });

  cascading("spares a child that has left for another parent", async (p) => {
    await p.play(...family("north", next()), create("orders", order("o2", "north"), next()));
    await p.play(update("items", item("i1", "o2"), next()), removeOrder("o1", next()));
    expect(p.owners()).toEqual({ o2: "t1", i1: "t1", b1: "t1" });
  });

  cascading("is not undone by a redelivery, or by a new row with the parent's key", async (p) => {
    const events = [
      ...family("north", next()),
      removeOrder("o1", next()),
      create("orders", order("o1", "south"), next()),
    ];
    const child = create("items", item("i2", "o1"), next());
    expect(await p.play(...events, child, ...events)).toEqual({ routed: 6, duplicate: 5 });
    expect(p.owners()).toEqual({ o1: "t2", i2: "t2" });
  });

  cascading("does not happen in a key change", async (p) => {
    await p.play(...family("north", next()));
    await p.play(...keyChange("orders", order("o1", "north"), order("o2", "north"), next()));
    expect(p.owners()).toEqual({ o2: "t1", i1: "t1", b1: "t1" });
    expect(p.rows("t1", "item_bumps")).toEqual([bump("b1", "i1")]);
  });

  cascading("does not happen in a key change whose halves come in two runs, with the children held", async (p) => {
    await p.play(...family("west", next()));
    for (const event of keyChange("orders", order("o1", "west"), order("o2", "west"), next())) await p.play(event);
    await p.map(["acme", "west", "co", "t2"]);
    await p.play();
    expect(await p.held()).toEqual([]);
    expect(p.owners()).toEqual({ o2: "t2", i1: "t2", b1: "t2" });
  });

  cascading("is not undone by a later key change of a row that has returned", async (p) => {
    await p.play(...family("north", next()), removeOrder("o1", next()));
    await p.play(create("items", item("i1", null, { store_guid: "north" }), next()));
    for (const event of keyChange("items", item("i1", null), item("i2", null, { store_guid: "north" }), next())) {
      await p.play(event);
    }
    expect(p.owners()).toEqual({ i2: "t1" });
  });

  cascading("happens when another row of the same binlog event follows", async (p) => {
    await p.play(...family("north", next()), removeOrder("o1", binlog(++pos, 0)));
    await p.play(create("orders", order("o2", "north"), binlog(pos, 1)));
    expect(p.owners()).toEqual({ o2: "t1" });
  });

  scenario(
    "stops at a table that does not declare it",
    async (p) => {
      await p.play(...family("north", next()), removeOrder("o1", next()));
      expect(p.owners()).toEqual({ b1: "t1" });
    },
    { tables: { ...CASCADING_TABLES, item_bumps: KDS_TABLES.item_bumps } },
  );
});
