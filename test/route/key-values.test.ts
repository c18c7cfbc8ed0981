import { describe, expect, test } from "vitest";
import { explainRow } from "../../src/operations/explain.js";
import { moveStore } from "../../src/operations/stores.js";
import {
  binlog,
  CASCADING_TABLES,
  create,
  item,
  KDS_TABLES,
  order,
  TOAST,
  update,
  wrapped,
} from "../support/events.js";
import { scenario, startScenario } from "./scenario.js";

const UUID = "fbffbf00-0b7d-4e55-9a10-6c8d2e4f7b3a";
const BYTES = Buffer.from(UUID.replaceAll("-", ""), "hex").toString("base64");
const STRING = { type: "string" };
const CHAR = { type: "string", parameters: { "__debezium.source.column.type": "BPCHAR" } };
const declaring = (columns: object) => ({ tables: { ...KDS_TABLES, orders: { ...KDS_TABLES.orders, columns } } });

describe("one key in two spellings", () => {
  const INSTANT = { type: "string", name: "io.debezium.time.ZonedTimestamp" };
  test.each([
    ["2026-03-01T08:00:00Z", "2026-03-01T08:00:00.000000Z", INSTANT, INSTANT],
    ["2026-03-01T08:00:00.120Z", "2026-03-01T08:00:00.12Z", undefined, undefined],
    ["08:00:00.500000Z", "08:00:00.5+00:00", undefined, undefined],
    ["ab   ", "ab", CHAR, STRING],
    ["ab", "ab   ", STRING, CHAR],
    [BYTES, UUID.toUpperCase(), { type: "bytes" }, STRING],
    [UUID, BYTES, undefined, undefined],
  ])("is one row and one parent: %s and %s", async (key, via, keyType, viaType) => {
    for (const childFirst of [false, true]) {
      const p = await startScenario();
      p.goStepwise();
      const typed = (event: object, type?: object) => (type ? wrapped(event, { order_guid: type }) : event);
      const events = [
        typed(create("orders", order(key, "north")), keyType),
        typed(create("items", item("i1", via)), viaType),
      ];
      if (childFirst && viaType === CHAR) continue;
      await p.play(...(childFirst ? events.toReversed() : events));
      expect(p.keys("t1", "items")).toEqual(["i1"]);
      if (keyType === STRING) continue;
      const [loaded] = p.keys("t1", "orders");
      await p.play(typed(update("orders", order(via, "south")), keyType));
      expect(p.owners()).toEqual({ [loaded]: "t2", i1: "t2" });
    }
  });

  test.each([
    ["2026-03-01T08:00:00Z", "2026-03-01T08:00:00.000Z", STRING],
    ["2026-03-01T08:00:00.1Z", "2026-03-01T08:00:00.01Z", INSTANT],
    ["ab", "ab ", STRING],
    [" ab", "ab", CHAR],
  ])("is not what %j and %j are", async (a, b, type) => {
    const p = await startScenario();
    await p.play(...[a, b].map((key) => wrapped(create("orders", order(key, "north")), { order_guid: type })));
    expect(p.keys("t1", "orders")).toHaveLength(2);
  });

  scenario(
    "compares column by column",
    async (p) => {
      const rows = [
        ["a ", "x"],
        ["a", "x "],
        ["a", "x"],
      ];
      await p.play(...rows.map(([code, name], at) => create("tags", { code, name, shop: "north", at })));
      expect(p.column("t1", "tags", "at").sort()).toEqual([1, 2]);
    },
    { tables: { tags: { key: ["code", "name"], store: "shop", columns: { code: "char(2)" } } } },
  );

  scenario("that made two rows before its type was known becomes one at its next event", async (p) => {
    await p.play(create("orders", order("ab  ", "north")), create("items", item("i1", "ab  ")));
    await p.play(create("orders", order("ab", "north")), create("items", item("i2", "ab ")));
    p.reconfigure(declaring({ order_guid: "char(4)" }));
    expect(await p.play(update("orders", order("ab  ", "south")))).toEqual({ routed: 5 });
    expect(p.owners()).toEqual({ ab: "t2", i1: "t2", i2: "t2" });
  });

  scenario("is found by explain in either", async (p) => {
    await p.play(create("orders", order(BYTES, "north")));
    expect(await explainRow(p.control, p.lake, { table: "orders", key: [UUID] })).toMatchObject([
      { key: BYTES, tenant_id: "t1" },
    ]);
  });
});

describe("a store", () => {
  for (const [name, mapped, sent, columns] of [
    ["in 16 bytes is the UUID that they spell", UUID, BYTES, {}],
    ["that is mapped by its bytes still is", BYTES, BYTES, {}],
    ["in hex is its UUID too", UUID, UUID.replaceAll("-", ""), { store_guid: "bytes hex" }],
    ["in a CHAR(n) is its text without the padding", "west", "west  ", { store_guid: "char(6)" }],
    ["that is mapped with its padding still is", "west  ", "west  ", { store_guid: "char(6)" }],
  ] as const) {
    scenario(
      `${name}, and moves and is purged as such`,
      async (p) => {
        await p.play(create("orders", order("o1", sent)), create("items", item("i1", "o1")));
        await p.map(["acme", mapped, "co", "t1"]);
        await p.play(update("orders", order("o1", sent, { note: "kept" })));
        expect(p.owners()).toEqual({ o1: "t1", i1: "t1" });
        await moveStore(p.control, { source: "kds", store: mapped, tenant: "t2", history: "purge" });
        await p.play();
        expect(p.owners()).toEqual({ o1: "t2", i1: "t2" });
        expect(p.lakeText("t1")).not.toContain("kept");
      },
      declaring(columns),
    );
  }

  scenario("that ends in a space is another, unless it is a CHAR(n)", async (p) => {
    expect(await p.play(create("orders", order("o1", "north ")))).toEqual({ quarantined: 1 });
  });

  scenario(
    "that is unsigned is its number, under the wrapper too",
    async (p) => {
      await p.map(["acme", "18446744073709551614", "co", "t2"]);
      await p.play(wrapped(create("orders", order("o1", -2)), { store_guid: { type: "int64" } }));
      expect(p.owners()).toEqual({ o1: "t2" });
    },
    declaring({ store_guid: "bigint unsigned" }),
  );
});

describe("an update whose before has another key", () => {
  const rename = (from: string, after: object, source?: object) => ({
    ...update("orders", after, source),
    before: order(from, "north"),
  });

  scenario("removes the old key, fills from it, and counts once", async (p) => {
    const events = [
      create("orders", order("o1", "north", { note: "long" })),
      rename("o1", order("o2", "south", { note: TOAST })),
    ];
    expect(await p.play(...events, ...events)).toEqual({ routed: 2, duplicate: 2 });
    expect(p.owners()).toEqual({ o2: "t2" });
    expect(p.column("t2", "orders", "note")).toEqual(["long"]);
  });

  scenario(
    "does not cascade, and spares a later row of the old key",
    async (p) => {
      const renamed = rename("o1", order("o2", "north"), binlog(30));
      await p.play(
        create("orders", order("o1", "north"), binlog(10)),
        create("items", item("i1", "o1"), binlog(20)),
        renamed,
      );
      await p.play(create("orders", order("o1", "north"), binlog(40)), renamed);
      expect(p.owners()).toEqual({ o1: "t1", o2: "t1", i1: "t1" });
    },
    { tables: CASCADING_TABLES },
  );

  scenario("removes the old key even if the new one's later event came first", async (p) => {
    const [first, renamed] = [create("orders", order("o1", "north")), rename("o1", order("o2", "north"))];
    await p.play(first, update("orders", order("o2", "north", { qty: 2 })), renamed);
    expect(p.rows("t1", "orders")).toEqual([order("o2", "north", { qty: 2 })]);
  });

  scenario("is no key change if before has no key, or the same one", async (p) => {
    await p.play(create("orders", order(UUID, "north")), rename(UUID.toUpperCase(), order(UUID, "north", { qty: 1 })));
    await p.play({ ...update("orders", order(UUID, "north", { qty: 2 })), before: { order_guid: null } });
    expect(p.column("t1", "orders", "qty")).toEqual([2]);
    expect(p.rawChanges("t1").filter(({ op }) => op === "remove")).toEqual([]);
  });
});
