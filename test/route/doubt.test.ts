import { describe, expect, test } from "vitest";
import { planErasure, startErasure } from "../../src/operations/erase.js";
import { discardHeld } from "../../src/operations/held.js";
import {
  binlog,
  bump,
  CASCADING_TABLES,
  create,
  flattened,
  item,
  KDS_TABLES,
  order,
  remove,
  update,
  wrapped,
} from "../support/events.js";
import { scenario, startScenario } from "./scenario.js";

const child = () => create("items", item("i1", "o1", { note: "for south" }));

describe("a move that is cut short", () => {
  const named = (event: object) => {
    const { schema, payload } = wrapped(event, { order_guid: { type: "string" }, store_guid: { type: "string" } });
    return { schema: { ...schema, name: "acme.public.orders.Envelope" }, payload };
  };

  test.each([
    ["plain", (event) => event, '"table":"orders"'],
    ["wrapped", named, '"after":{"order_guid":"o1"'],
    ["flattened", flattened, '"__table":"orders"'],
  ])("parks the row's new children wherever it is cut, once its table and key show: %s", async (_, form, shown) => {
    const p = await startScenario();
    const whole = JSON.stringify(
      form(update("orders", order("o1", "south"), { ts_ms: 2e12, lsn: 9e9, sequence: '["1","9000000000"]' })),
    );
    const from = whole.indexOf(shown) + shown.length;
    const cuts = Array.from({ length: whole.length - from }, (_, at) => whole.slice(0, from + at));
    const events = cuts.flatMap((cut, at) => [
      create("orders", order(`k${at}`, "north")),
      cut.replace('"o1"', `"k${at}"`),
      create("items", item(`i${at}`, `k${at}`)),
    ]);
    expect(await p.play(...events)).toEqual({ routed: cuts.length, quarantined: cuts.length, parked: cuts.length });
  });

  scenario("takes no store for one that it only begins", async (p) => {
    const cut = JSON.stringify(named(update("orders", order("o1", "north2"))));
    await p.play(
      create("orders", order("o1", "north"), { ts_ms: 1 }),
      cut.slice(0, cut.indexOf("north2") + 5),
      child(),
    );
    expect(await p.held()).toMatchObject([{ key: "o1", store_guid: null }, { reason: "missing_parent" }]);
  });

  const upToSource = (event: object) => JSON.stringify(event).split('"source":{')[0];

  scenario("before its position gives its row no store when it is discarded, as it may be old", async (p) => {
    const first = named(create("orders", order("o1", "north")));
    await p.play(first, update("orders", order("o1", "south")), upToSource(first));
    await discardHeld(p.control, { kind: "quarantined" });
    await p.play(child());
    expect([p.owners(), await p.reasons()]).toEqual([{}, ["i1 missing_parent"]]);
  });

  scenario("before its source is not taken for a move of its namesake's row", async (p) => {
    const cut = upToSource(named(update("orders", order("o1", "south")))).replace(".public.", ".archive.");
    await p.play(create("orders", order("o1", "north")), cut, child());
    expect(p.owners()).toEqual({ o1: "t1", i1: "t1" });
  });

  scenario("removes the key that it replaces when it is discarded", async (p) => {
    const first = create("orders", order("o1", "north"));
    const rename = { ...update("orders", order("o2", "south")), before: order("o1", "north") };
    await p.play(first, JSON.stringify(rename).slice(0, -1));
    await discardHeld(p.control, { kind: "quarantined" });
    await p.play(first);
    expect(p.owners()).toEqual({});
  });

  scenario("is mended when the whole line follows, and a cut copy of an old one changes nothing", async (p) => {
    const [first, move] = [create("orders", order("o1", "north")), update("orders", order("o1", "south"))].map((one) =>
      JSON.stringify(one),
    );
    await p.play(first, move.slice(0, -9), move, `${first.slice(0, -9)}${move}`, child());
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2" });
  });
});

describe("an invalid move that overtakes its row's older event", () => {
  const events = () => [
    create("orders", order("o1", "north")),
    JSON.stringify(update("orders", order("o1", "south"))).slice(0, -1),
  ];

  scenario("parks the row's children", async (p) => {
    await p.play(...events().reverse(), child());
    expect(await p.reasons()).toEqual(["o1 invalid_message", "i1 missing_parent"]);
  });

  scenario("does so too if it seemed at first to leave the row in place", async (p) => {
    await p.play(create("orders", order("o1", "south")));
    await p.play(...events().reverse(), child());
    expect(p.lakeText()).not.toContain("for south");
  });

  scenario("is followed even if it was discarded meanwhile", async (p) => {
    const [older, invalid] = events();
    await p.play(invalid);
    await discardHeld(p.control, { kind: "quarantined" });
    await p.play(older, child());
    expect(p.owners()).toEqual({ i1: "t2" });
  });

  scenario("is none if the older event has the row there already", async (p) => {
    const older = create("orders", order("o1", "south"));
    await p.play(events()[1], older, child());
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2" });
  });
});

describe("a discard of an unknown table's events", () => {
  scenario("is refused if it would leave earlier ones", async (p) => {
    await p.play(create("notes", { id: 1, shop: "north" }), update("notes", { id: 1, shop: "south" }));
    const [first, second] = await p.held();
    await expect(discardHeld(p.control, { ids: [second.id] })).rejects.toThrow("--table notes");
    await discardHeld(p.control, { ids: [first.id] });
    expect(await p.play()).toEqual({ quarantined: 1, discarded: 1 });
  });

  scenario("follows the move of a row that was routed while the table was configured", async (p) => {
    await p.play(create("orders", order("o1", "north")));
    p.reconfigure({ tables: { customers: KDS_TABLES.customers } });
    await p.play(update("orders", order("o1", "south")));
    await discardHeld(p.control, { kind: "quarantined" });
    await p.play();
    p.reconfigure({});
    await p.play(child());
    expect(p.owners()).toEqual({ i1: "t2" });
  });
});

describe("a cascade", () => {
  const settings = { tables: CASCADING_TABLES };
  const at = (pos: number) => ({ ...binlog(pos), ts_ms: pos });
  const [parent, other, early, grandchild] = [
    create("orders", order("o1", "north"), at(10)),
    create("orders", order("o2", "south"), at(15)),
    create("items", item("i1", "o1", { note: "for north" }), at(20)),
    create("item_bumps", bump("b1", "i1"), at(30)),
  ];
  const [moved, deleted] = [update("items", item("i1", "o2"), at(40)), remove("orders", { order_guid: "o1" }, at(50))];

  scenario(
    "reaches the rows of tables that have left the configuration",
    async (p) => {
      await p.play(parent, early, grandchild);
      p.reconfigure({ tables: { orders: KDS_TABLES.orders } });
      await p.play(deleted);
      expect(p.owners()).toEqual({});
    },
    settings,
  );

  scenario(
    "spares such a row if a held event has given it another parent",
    async (p) => {
      await p.play(parent, other, early, grandchild);
      p.reconfigure({ tables: { orders: KDS_TABLES.orders } });
      await p.play(moved, deleted);
      p.reconfigure(settings);
      await p.play();
      expect(p.owners()).toEqual({ o2: "t2", i1: "t2", b1: "t2" });
    },
    settings,
  );

  for (const [name, late] of Object.entries({
    "in order": [early, grandchild],
    "children last": [grandchild, early],
  })) {
    scenario(
      `reaches descendants that trail the delete, and sends them to no new owner of the key: ${name}`,
      async (p) => {
        await p.play(parent, deleted, create("orders", order("o1", "south"), at(60)), ...late, ...late);
        expect(p.owners()).toEqual({ o1: "t2" });
        expect(p.lakeText("t2")).not.toMatch(/for north|"b1"/);
      },
      settings,
    );
  }

  scenario(
    "gives back a child that had left the parent before the delete",
    async (p) => {
      await p.play(parent, other, early, deleted, moved, early);
      expect(p.owners()).toEqual({ o2: "t2", i1: "t2" });
    },
    settings,
  );
});

scenario(
  "an erasure goes by each table's own store column, and lists what that does not decide",
  async (p) => {
    await p.map(["acme", "7", "co", "t1"], ["acme", "8", "co", "t2"]);
    const cut = (event: object) => JSON.stringify(event).slice(0, -1);
    await p.play(
      create("shops", { id: 7 }),
      create("notes", { id: 7, shop_id: 8 }),
      cut(create("orders", { id: 7, shop_id: 8 })),
    );
    await p.play(cut(create("orders", { id: 8, shop_id: 7 })), create("orders", { id: 1, shop_id: 7 }, { name: null }));
    const plan = await planErasure(p.control, p.lake, "t1");
    expect(plan).toMatchObject({
      held_events: 1,
      undecided: [{ table: "notes" }, { reason: "missing_account_mapping" }],
    });
    await startErasure(p.control, plan);
    expect(await p.play(create("tips", { id: 7 }))).toEqual({ routed: 1, discarded: 1, quarantined: 4 });
    expect((await p.held()).map(({ table, key }) => `${table} ${key}`)).toEqual([
      "notes null",
      "orders 7",
      "orders 1",
      "tips null",
    ]);
  },
  { tables: { shops: { key: "id", store: "id" }, orders: { key: "id", store: "shop_id" } } },
);

scenario("only rows and held events use up a source's ids, and running out stops it with nothing lost", async (p) => {
  await p.play(create("orders", order("o1", "north")), create("orders", order("o2", "north")));
  const [[text]] = await p.state.tuples("select progress from sources");
  await p.state.run("update sources set progress = ?", [
    JSON.stringify({ ...JSON.parse(text), nextId: 2 ** 40 - 6, nextArrival: 2 ** 41 }),
  ]);
  await p.play(...Array.from({ length: 20 }, (_, qty) => update("orders", order("o1", "north", { qty }))));
  await p.play(update("orders", order("o1", "west")), remove("orders", { order_guid: "o2" }));
  expect([p.owners(), await p.reasons()]).toEqual([{ o1: "t1" }, ["o1 missing_store_mapping"]]);
  await expect(p.play(...Array(9).fill("garbage"))).rejects.toThrow("Give it a new name");
  const { received, quarantined } = (await p.status()).events;
  expect(await p.held()).toHaveLength(quarantined);
  expect(received).toBeLessThan(p.messages.length);
});
