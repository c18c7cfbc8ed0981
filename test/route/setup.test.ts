import { describe, expect, test } from "vitest";
import { UsageError } from "../../src/base/errors.js";
import { binlog, create, family, item, KDS_TABLES, order, remove, TOAST, truncate, update } from "../support/events.js";
import { configWith } from "../support/pipeline.js";
import { scenario, startScenario } from "./scenario.js";

const changed = (table: string, settings: object) => ({
  tables: { ...KDS_TABLES, [table]: { ...KDS_TABLES[table], ...settings } },
});
const { orders, customers } = KDS_TABLES;

describe("an unknown table", () => {
  const REFUNDS = changed("refunds", {
    key: "id",
    store: "store_guid",
    parent: { table: "orders", via: "order_guid" },
  });

  scenario("is quarantined, and configuring it replays its events as if they had just come", async (p) => {
    const refund = (id: string, more = {}) => ({ id, order_guid: "o1", ...more });
    const first = create("refunds", refund("r1", { store_guid: "north", note: "long", lane: "north only" }));
    const early = [create("refunds", refund("r0")), truncate("refunds")].map((event, at) => ({
      ...event,
      source: { ...event.source, lsn: at + 1, sequence: `["1","${at + 1}"]`, ts_ms: at },
    }));
    await p.play(
      create("orders", order("o1", "south")),
      ...early,
      first,
      update("refunds", refund("r1", { note: TOAST })),
      first,
    );
    await p.play(create("refunds", refund("r2")), remove("refunds", { id: "r2" }));
    expect(await p.reasons()).toEqual(Array(7).fill("unknown_table"));
    p.reconfigure(REFUNDS);
    expect(await p.play()).not.toHaveProperty("quarantined");
    expect(p.owners()).toEqual({ o1: "t2", r1: "t2" });
    expect(p.rows("t2", "refunds")).toEqual([refund("r1", { note: "long" })]);
    expect(p.lakeText()).not.toContain("north only");
  });

  scenario(
    "is placed by where its parent is at the replay",
    async (p) => {
      await p.play(...family("north"), update("orders", order("o1", "south")));
      p.reconfigure({});
      expect(await p.play()).toEqual({ routed: 4 });
      expect(p.owners()).toEqual({ o1: "t2", i1: "t2", b1: "t2" });
      expect(p.lakeText("t1")).not.toContain("i1");
    },
    { tables: { orders } },
  );

  scenario("is released as ignored by ignore_tables", async (p) => {
    await p.play(create("audit", { id: 1 }), create("Orders", order("o1", "north")));
    p.reconfigure({ ignore_tables: ["audit"] });
    expect(await p.play()).toEqual({ ignored: 1, quarantined: 1 });
  });

  scenario("that was configured before catches up when it is configured again", async (p) => {
    await p.play(...family("north"));
    p.reconfigure({ tables: { orders } });
    await p.play(update("items", item("i1", "o1", { qty: 2 })), update("orders", order("o1", "south")));
    p.reconfigure({});
    expect(await p.play()).toEqual({ routed: 5 });
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2", b1: "t2" });
    expect(p.column("t2", "items", "qty")).toEqual([2]);
  });
});

describe("schemas", () => {
  const archive = { schema: "archive" };

  scenario("the first one seen is pinned for all tables, and another's rows change and place nothing", async (p) => {
    await p.play(create("orders", order("o1", "north")), create("orders", order("o1", "south"), archive));
    await p.play(
      remove("orders", { order_guid: "o1" }, archive),
      create("items", item("i1", "o1"), archive),
      create("items", item("i2", "o1")),
    );
    expect(await p.held()).toMatchObject(
      Array(3).fill({ reason: "unknown_table", detail: expect.stringContaining("archive") }),
    );
    expect(p.owners()).toEqual({ o1: "t1", i2: "t1" });
  });

  scenario("in MySQL the database is the schema", async (p) => {
    await p.play(
      create("orders", order("o1", "north"), binlog(1)),
      create("orders", order("o2", "north"), { ...binlog(2), db: "staging" }),
    );
    expect(await p.reasons()).toEqual(["o2 unknown_table"]);
  });

  scenario(
    "each account has its own pin, which unknown and ignored tables do not set",
    async (p) => {
      await p.map(["bravo", "north", "co", "t2"]);
      await p.play(create("audit", { id: 1 }, archive), create("other", { id: 1 }, archive));
      await p.play(
        create("orders", order("o1", "north")),
        create("orders", order("o2", "north"), { ...archive, name: "bravo" }),
      );
      expect(p.owners()).toEqual({ o1: "t1", o2: "t2" });
    },
    { ignore_tables: ["audit"] },
  );

  scenario(
    "a table that sets its schema takes that one alone, and pins nothing",
    async (p) => {
      await p.play(
        create("orders", order("o1", "north"), archive),
        create("orders", order("o2", "north")),
        create("items", item("i1", "o1")),
      );
      expect(p.owners()).toEqual({ o1: "t1", i1: "t1" });
    },
    changed("orders", archive),
  );

  scenario("setting a table's schema replays what the pin had refused", async (p) => {
    await p.play(create("orders", order("o1", "north")), create("items", item("i1", "o1"), archive));
    p.reconfigure(changed("items", archive));
    expect(await p.play()).toEqual({ routed: 2 });
  });
});

describe("once rows are routed", () => {
  const ARCHIVE = { schema: "archive" };

  scenario("a table cannot be switched to another schema's, whose children would follow its rows", async (p) => {
    await p.play(create("orders", order("o1", "south"), ARCHIVE), create("orders", order("o1", "north")));
    p.reconfigure(changed("orders", { schema: "public" }));
    await expect(p.play()).rejects.toThrow('tables.orders.schema has changed from "archive"');
  });

  scenario("a schema that no row came from can be left, and its truncate deletes nothing", async (p) => {
    const older = create("orders", order("o1", "north"));
    await p.play(truncate("orders", ARCHIVE), older);
    for (const schema of [["public", "typo"], "public"]) {
      p.reconfigure(changed("orders", { schema }));
      await p.play();
    }
    expect(p.owners()).toEqual({ o1: "t1" });
  });

  scenario("the source that is kept of an account has no query, which holds row values", async (p) => {
    await p.play(create("orders", order("o1", "north"), { ...binlog(1), query: "insert 'secret'" }));
    const [[sample]] = await p.state.tuples("select sample from accounts");
    expect(JSON.parse(sample)).toMatchObject({ name: "acme", query: null });
  });

  test("the account can go from a value to the field that held it, but not back once there is another", async () => {
    const p = await startScenario({ account: { value: "acme" } });
    await p.play(...family("north"));
    p.reconfigure({ account: { field: "source.name" } });
    expect(await p.play(create("refunds", { id: 1 }, { name: "bravo" }))).toEqual({ routed: 3, quarantined: 1 });
    p.reconfigure({ account: { value: "acme" } });
    await expect(p.play()).rejects.toThrow("sources.kds.account has changed");
  });

  scenario("a table that has moved lists both schemas, and keeps its rows", async (p) => {
    await p.play(...family("north"), update("orders", order("o1", "south"), ARCHIVE));
    p.reconfigure(changed("orders", { schema: ["public", "archive"] }));
    expect(await p.play()).toEqual({ routed: 4 });
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2", b1: "t2" });
  });

  scenario("a schema that only held rows came from can be left", async (p) => {
    await p.play(create("orders", order("o1", "unmapped"), ARCHIVE), create("orders", order("o1", "north")));
    p.reconfigure(changed("orders", { schema: "public" }));
    expect(await p.play()).toEqual({ routed: 1, quarantined: 1 });
    expect(p.owners()).toEqual({ o1: "t1" });
  });

  test.each([{ field: "source.db" }, { value: "other" }, { attribute: "account" }])(
    "the account cannot become %j, which may name other rows",
    async (account) => {
      const p = await startScenario();
      await p.play(...family("north"), create("orders", order("o2", "north"), { name: null }));
      p.reconfigure({ account });
      await expect(p.play()).rejects.toThrow("sources.kds.account has changed");
    },
  );

  test.each([{ value: "acme" }, { field: "source.server" }])(
    "the account can become %j, which is shown to be the same",
    async (account) => {
      const p = await startScenario();
      await p.play(...family("north"), remove("item_bumps", { bump_guid: "b1" }, { name: null, server: "acme" }));
      p.reconfigure({ account });
      expect(await p.play()).toEqual({ routed: 4 });
      expect(p.owners()).toEqual({ o1: "t1", i1: "t1" });
    },
  );
});

describe("a change of configuration", () => {
  const CHANGES = [
    ["key", { key: ["item_guid", "order_guid"] }],
    ["store", { store: "shop" }],
    ["store", { store: undefined }],
    ["store", { store: { value: "south" } }],
    ["parent", { parent: { table: "customers", via: "order_guid" } }],
    ["parent", { parent: { table: "orders", via: "first_order" } }],
    ["parent", { parent: undefined }],
  ] as const;

  test.each(CHANGES)("to the %s of a table that has rows is refused: %j", async (part, settings) => {
    const p = await startScenario();
    await p.play(...family("north").slice(0, 2));
    p.reconfigure({ tables: { orders, items: { ...KDS_TABLES.items, ...settings }, customers } });
    const refused = p.play(create("items", item("i2", "o1")));
    await expect(refused).rejects.toThrow(UsageError);
    await expect(refused).rejects.toThrow(`tables.items.${part}`);
    p.reconfigure({});
    expect(await p.play()).toEqual({ routed: 3 });
  });

  test("is refused even when the table was left out in between", async () => {
    const p = await startScenario();
    await p.play(create("orders", order("o1", "north")));
    p.reconfigure({ tables: { customers } });
    await p.play();
    p.reconfigure(changed("orders", { key: "id" }));
    await expect(p.play()).rejects.toThrow("tables.orders.key");
  });

  test("is accepted for an empty table, for types and cascades, and for another spelling", async () => {
    const p = await startScenario();
    await p.play(...family("north"));
    const parent = { table: "orders", via: ["order_guid"], on_delete: "cascade" };
    const { tables } = changed("items", { key: ["item_guid"], parent, columns: { qty: "integer" } });
    p.reconfigure({ tables: { ...tables, customers: { key: "id", store: "shop" } } });
    await p.play(remove("orders", { order_guid: "o1" }));
    expect(p.owners()).toEqual({ b1: "t1" });
  });

  for (const [part, wrong] of Object.entries({ key: { key: "id" }, store: { store: "shop" } })) {
    scenario(
      `that corrects a ${part} under which nothing was routed releases the held events`,
      async (p) => {
        expect(await p.play(...family("north"))).toEqual({ quarantined: 1, parked: 2 });
        p.reconfigure({});
        expect(await p.play()).toEqual({ routed: 3 });
        expect(p.owners()).toEqual({ o1: "t1", i1: "t1", b1: "t1" });
      },
      changed("orders", wrong),
    );
  }

  test.each(["orders", "item_bumps"])("that makes a cycle of parents through %s is refused", (table) => {
    expect(() => configWith(changed("orders", { parent: { table, via: "up" } }))).toThrow(/cycle/);
  });
});
