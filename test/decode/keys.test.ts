import { describe, expect, test } from "vitest";
import { ignoreStore } from "../../src/operations/stores.js";
import { scenario, startScenario } from "../route/scenario.js";
import { create, flattened, item, order, remove, update, withDigits, wrapped } from "../support/events.js";
import { decimal } from "../warehouse/values.js";

const GUID = "0a1b2c3d-0000-4000-8000-00000000000f";
const HUGE = "9007199254740993";

describe("two keys", () => {
  const outcome = async (first: unknown, second: unknown) => {
    const p = await startScenario();
    await p.play(withDigits(create("orders", order(first, "north"))));
    await p.play(withDigits(create("items", item("i1", second))), withDigits(remove("orders", { order_guid: second })));
    return { deleted: p.rows("t1", "orders").length === 0, placed: p.rows("t1", "items").length === 1 };
  };

  test.each([
    [GUID, GUID.toUpperCase()],
    [7, "7"],
    [0, "0"],
    [7, "#7.0"],
    [`#${HUGE}`, HUGE],
    ["#-9223372036854775808", "-9223372036854775808"],
    ["a\0b", "a\0b"],
    ['"quoted" ', '"quoted" '],
    ["__proto__", "__proto__"],
    ["k".repeat(5000), "k".repeat(5000)],
  ])("name one row: %#", async (first, second) => {
    expect(await outcome(first, second)).toEqual({ deleted: true, placed: true });
  });

  test.each([
    ["abc", "ABC"],
    [GUID.replaceAll("-", ""), GUID.replaceAll("-", "").toUpperCase()],
    [`${GUID}x`, `${GUID.toUpperCase()}x`],
    [7, "07"],
    [7, "7.0"],
    ["a", "a "],
    ["a ", '"a "'],
    ["a\0b", "a\0c"],
    ["\u00e9", "e\u0301"],
    ["\ud800", "\ud801"],
    [`#${HUGE}`, "#9007199254740992"],
    ["#18446744073709551615", "#18446744073709551614"],
  ])("name two rows: %j and %j", async (first, second) => {
    const p = await startScenario();
    await p.play(withDigits(create("orders", order(first, "north"))));
    const counts = await p.play(
      withDigits(create("items", item("i1", second))),
      withDigits(remove("orders", { order_guid: second })),
    );
    expect(counts).toEqual({ routed: 1, parked: 1, ignored: 1 });
  });
});

scenario("a decimal key is its number, whatever its scale and encoding", async (p) => {
  await p.play(wrapped(create("orders", order("Arw=", "north")), { order_guid: decimal(10, 2) }));
  await p.play(create("items", item("i1", 7)), create("items", item("i2", { scale: 1, value: "Rg==" })));
  expect(p.owners()).toEqual({ 7: "t1", i1: "t1", i2: "t1" });
});

scenario("a store compares as a key does, in events and in mappings, and its value is loaded as it came", async (p) => {
  await p.map(["acme", GUID.toUpperCase(), "co", "t1"], ["acme", "0", "co", "t2"], ["acme", HUGE, "co", "t2"]);
  const stores = [GUID, GUID.toUpperCase(), 0, `#${HUGE}`, "#9007199254740992", "00"];
  await p.play(...stores.map((store, at) => withDigits(create("orders", order(`o${at}`, store)))));
  expect(p.owners()).toEqual({ o0: "t1", o1: "t1", o2: "t2", o3: "t2" });
  expect(p.column("t1", "orders", "store_guid")).toEqual(stores.slice(0, 2));
});

scenario("an account that is a long number keeps every digit", async (p) => {
  await p.map(["9007199254740992", "north", "co", "t1"], [HUGE, "north", "co", "t2"]);
  await p.play(withDigits(create("orders", order("o1", "north"), { name: `#${HUGE}` })));
  expect(p.owners()).toEqual({ o1: "t2" });
});

scenario("one key in two accounts is two rows, in one tenant too", async (p) => {
  await p.map(["bravo", "north", "co", "t1"]);
  await p.play(...["acme", "bravo"].map((name) => create("orders", order("o1", "north", { name }), { name })));
  await p.play(remove("orders", { order_guid: "o1" }));
  expect(p.column("t1", "orders", "name")).toEqual(["bravo"]);
});

describe("a key of several columns", () => {
  const tables = {
    checks: { key: ["day", "number"], store: "shop" },
    lines: { key: ["day", "check", "line"], parent: { table: "checks", via: ["day", "check"] } },
  };
  const check = (day: unknown, number: unknown, shop = "north") => ({ number, day, shop });

  scenario(
    "joins, moves and deletes, with each part compared as a key",
    async (p) => {
      const lines = [1, 2].map((line) => create("lines", { day: GUID.toUpperCase(), check: "7", line }));
      await p.play(...lines, create("checks", check(GUID, 7)), create("checks", check(GUID, 8)));
      await p.play(update("checks", check(GUID, 7, "south")), remove("lines", { line: "1", check: 7, day: GUID }));
      expect([p.column("t1", "lines", "line"), p.column("t2", "lines", "line")]).toEqual([[], [2]]);
    },
    { tables },
  );

  scenario(
    "keeps its parts apart, and needs every one",
    async (p) => {
      const keys = [
        ["ab", "c"],
        ["a", "bc"],
        ["c", "ab"],
        ["a,b", "c"],
        ["a", "b,c"],
        ['a","b', "c"],
        ["a", 'b","c'],
        ["abc", ""],
      ];
      await p.play(...[...keys, ["abc", null]].map(([day, number]) => create("checks", check(day, number))));
      expect(p.rows("t1", "checks")).toHaveLength(keys.length);
      expect(await p.reasons()).toEqual(["invalid_message"]);
    },
    { tables },
  );
});

describe.each(["constructor", "__proto__", "toString"])("the name %s", (name) => {
  const tables = {
    [name]: { key: name, store: "shop" },
    child: { key: "id", store: name, parent: { table: name, via: "up" } },
  };

  test("works for a table, a column, a key, a store and an account", async () => {
    const p = await startScenario({ tables, mappings: [[name, name, "co", "t1"]] });
    const parent = { [name]: name, shop: name, long: `#${HUGE}` };
    await p.play(create("child", { id: "c1", up: name }, { name }), withDigits(create(name, parent, { name })));
    expect(Object.entries(p.owners()).sort()).toEqual(
      [
        ["c1", "t1"],
        [name, "t1"],
      ].sort(),
    );
  });

  test("is unknown until it is configured or mapped", async () => {
    const p = await startScenario();
    const events = [
      create(name, { id: 1 }),
      create("orders", order("o1", name)),
      create("orders", order("o1", "north"), { name }),
    ];
    await p.play(...events, create("items", item("i1", name)));
    expect(await p.reasons()).toEqual([
      "unknown_table",
      "o1 missing_store_mapping",
      "o1 missing_account_mapping",
      "i1 missing_parent",
    ]);
  });

  test("as a column lends the row no store", async () => {
    const p = await startScenario();
    await p.play(withDigits(create("orders", { order_guid: "o1", [name]: { store_guid: "north" }, long: `#${HUGE}` })));
    expect(await p.reasons()).toEqual(["o1 missing_store"]);
  });
});

describe("a declared type", () => {
  const tablesWith = (key: string, via: string, store: string) => ({
    tables: {
      orders: { key: "order_guid", store: "store_guid", columns: { order_guid: key, store_guid: store } },
      items: { key: "item_guid", parent: { table: "orders", via: "order_guid" }, columns: { order_guid: via } },
    },
    mappings: [
      ["acme", "7", "co", "t1"],
      ["acme", "18446744073709551615", "co", "t2"],
    ],
  });
  const DECLARED = tablesWith("decimal(10,0) base64", "decimal(12,2) base64", "bigint unsigned");

  scenario(
    "says which number a key, a parent key or a store is",
    async (p) => {
      // "ZA==" is 100 unscaled: the order 100, but the item's parent 1.00.
      await p.play(create("orders", order("AQ==", 7)), create("orders", order("ZA==", -1)));
      await p.play(create("items", item("i1", "ZA==")));
      expect(p.owners()).toEqual({ 1: "t1", 100: "t2", i1: "t1" });
    },
    DECLARED,
  );

  test("may be given its form once rows have owners, which replays, but not another form or scale", async () => {
    const p = await startScenario(tablesWith("decimal(10,0)", "decimal(10,0)", "bigint"));
    const retype = (type: string) => p.reconfigure({ tables: tablesWith(type, type, "bigint").tables });
    const events = [
      create("orders", order("7", 7)),
      create("orders", order("1234", 7)),
      create("items", item("i1", "1234")),
    ];
    expect(await p.play(...events)).toEqual({ routed: 1, quarantined: 2 });
    retype("decimal(10,0) digits");
    expect(await p.play()).toEqual({ routed: 3 });
    for (const type of ["decimal(10,2) digits", "decimal(10,0) base64"]) {
      retype(type);
      await expect(p.play()).rejects.toThrow("columns has changed the type of a key");
    }
  });
});

test("a store that ends in a space can be named as the lists show it", async () => {
  const p = await startScenario();
  await p.play(create("orders", order("o1", "S1  ")));
  const [{ store_guid: store, fix }] = (await p.status()).held;
  expect(fix).toContain('="S1  "');
  expect(await p.held({ store })).toHaveLength(1);
  await ignoreStore(p.control, { source: "kds", store });
  expect(await p.play()).toEqual({ ignored: 1 });
});

test("a flattened event keeps a column that only looks like Debezium's", async () => {
  const p = await startScenario();
  const row = order("o1", "north", { __source_system: "till" });
  await p.play(flattened(create("orders", row)));
  expect(p.rows("t1", "orders")).toEqual([row]);
});
