import { beforeAll, describe, expect, test } from "vitest";
import { openLake } from "../../../src/lake/open.js";
import { explainRow } from "../../../src/operations/explain.js";
import { listHeld } from "../../../src/operations/held.js";
import { control, duckdb, expectRefusal, keys, sharedWorkspace, statusOf } from "../../cli/support.js";
import { bump, create, item, KDS_TABLES, order, remove } from "../../support/events.js";

const tablesWith = (total: string) => ({
  ...KDS_TABLES,
  orders: { ...KDS_TABLES.orders, columns: { total, opened_at: "timestamptz", day: "date" } },
});
const space = sharedWorkspace({ tables: tablesWith("decimal(6,2)") });
const values = { total: "12.50", opened_at: "2025-03-01T10:00:00.123456Z", day: "2025-03-01", paid: true };

const explain = (table: string, key: string) =>
  control(space, async (one) => (await explainRow(one, await openLake(one.config.lake), { table, key: [key] }))[0]);

const heldKeys = (selection: object, paging?: object) =>
  control(space, async (one) => {
    const found = [];
    for await (const { key } of listHeld(one, selection, paging)) found.push(key);
    return found;
  });

beforeAll(async () => {
  await space.map({ s1: "a", s2: "b" });
  space.append([
    JSON.stringify(create("orders", order("o1", "s1", { ...values, big: 0 }))).replace(
      '"big":0',
      '"big":9007199254740993',
    ),
    create("items", item("i1", "o1")),
    create("item_bumps", bump("b1", "i1")),
    create("orders", order("wide", "s1", { total: "12.345" })),
    create("orders", order("dropped", "s1")),
    remove("orders", order("dropped", null)),
    create("orders", order("theirs", "s2")),
    create("orders", order("o2", "new store")),
    create("items", item("i2", "o2")),
    create("item_bumps", bump("b2", "i2")),
    create("items", item("i3", "never")),
    create("orders", order("o4", "s1"), { name: "stranger" }),
    create("orders", order("o5", null)),
    "\u001b[2Jnot JSON",
  ]);
  await space.ok("run", "--once");
});

describe("status", () => {
  test("gives counts that add up, and each tenant's state", async () => {
    const { events, tenants } = await space.json("status");
    expect(events).toEqual({
      received: 14,
      routed: 7,
      duplicate: 0,
      superseded: 0,
      ignored: 0,
      parked: 3,
      quarantined: 4,
      discarded: 0,
    });
    expect(tenants).toMatchObject([
      { tenant_id: "a", company_id: "co", state: "ok", blocked_reason: null, pending_batches: 0, failed_rows: 1 },
      { tenant_id: "b", state: "ok", error: null, failed_rows: 0 },
    ]);
  });

  test("shows held events by root cause, with a command that can be pasted", async () => {
    const text = await space.ok("status");
    expect(text).toContain("3 events, missing_store_mapping: store new store has no mapping");
    expect(text).toContain("tenant-cdc mappings ignore kds 'new store' --account acme");
  });
});

describe("explain", () => {
  test("gives a routed row's parents, mapping revision and tenant, and says that it is loaded", async () => {
    expect(await space.json("explain", "item_bumps", "b1")).toMatchObject([
      {
        outcome: "routed",
        parents: [{ key: "i1" }, { key: "o1", own_store: "s1" }],
        mapping_revision: 2,
        tenant_id: "a",
        tenant_database: "db_a",
        loaded: true,
      },
    ]);
  });

  test("gives a held row's root cause, and the command that fixes it", async () => {
    expect(await space.ok("explain", "item_bumps", "b2")).toMatch(
      /waits for items i2, which waits for orders o2, which is quarantined because store new store has no mapping.*mappings import/,
    );
    expect((await explain("items", "i3")).summary).toMatch(/waits for orders never, which has not been received/);
  });

  test("tells a deleted row, a failed one and an unknown one apart", async () => {
    expect(await explain("orders", "dropped")).toMatchObject({ outcome: "deleted", tenant_id: "a" });
    expect(await explain("orders", "wide")).toMatchObject({
      loaded: false,
      load_error: expect.stringMatching(/total/),
    });
    expect(await explain("orders", "nothing")).toBeUndefined();
  });
});

describe("query", () => {
  test("prints every digit", async () => {
    const sql = "select big, total, day from orders where paid";
    expect(await space.ok("query", "a", sql, "--json")).toContain(
      '{"big":9007199254740993,"total":12.50,"day":"2025-03-01"}',
    );
  });

  test("takes SQL that opens with a comment", async () => {
    expect(await space.json("query", "a", "-- from a saved file\nselect 1 as n")).toEqual([{ n: 1 }]);
  });

  test.each([
    ["delete from orders", /one SELECT|read-only/],
    ["select 1; drop table orders", /one SELECT/],
    ["from read_text('data/warehouses/db_b.duckdb')", /disabled/],
  ])("refuses %s", async (sql, message) => {
    expectRefusal(await space.cli("query", "a", sql), 2, message);
  });
});

test("export writes each table as Parquet, with its types kept", async () => {
  const [{ tables }] = await space.json("export", "a");
  expect(tables.map(({ table, rows }) => `${table} ${rows}`).sort()).toEqual(["item_bumps 1", "items 1", "orders 1"]);
  const { location } = tables.find(({ table }) => table === "orders");
  const typed = ["total", "day", "paid", "big", "epoch_us(opened_at)"].map((one) => `typeof(${one}) || ' ' || ${one}`);
  expect(await duckdb(":memory:", `select ${typed}, typeof(opened_at) from '${location}'`)).toEqual([
    [
      "DECIMAL(6,2) 12.50",
      "DATE 2025-03-01",
      "BOOLEAN true",
      "BIGINT 9007199254740993",
      "BIGINT 1740823200123456",
      "TIMESTAMP WITH TIME ZONE",
    ],
  ]);
});

test("batches list shows a failed row with its cause, and retry loads it once the column fits", async () => {
  expect(await space.json("batches", "list", "--tenant", "a")).toMatchObject([
    { state: "failed_row", table: "orders", key: "wide", error: expect.stringMatching(/total/) },
  ]);
  space.configure({ tables: tablesWith("decimal(9,3)") });
  expect(await space.json("batches", "retry")).toEqual({ failing_tenants: 0, failed_rows: 1 });
  await space.ok("run", "--once");
  expect(await keys(space, "a", "orders")).toEqual(["o1", "wide"]);
  expect((await statusOf(space)).tenants[0].failed_rows).toBe(0);
});

test("a paused tenant's batches wait, with exit code 3, until it is resumed", async () => {
  await space.ok("tenants", "pause", "b");
  space.append([create("orders", order("later", "s2"))]);
  expectRefusal(await space.cli("run", "--once"), 3, /b is blocked, with 1 batch waiting.*tenants resume b/);
  expect(await explain("orders", "later")).toMatchObject({
    loaded: false,
    load_error: expect.stringMatching(/paused/),
  });
  expect(await keys(space, "b", "orders")).toEqual(["theirs"]);
  await space.ok("tenants", "resume", "b");
  await space.ok("run", "--once");
  expect(await keys(space, "b", "orders")).toEqual(["later", "theirs"]);
});

describe("quarantine and parked", () => {
  test("lists filter by reason, table, account, store and root cause, and can be paged", async () => {
    const listed = await space.json("quarantine", "list", "--table", "orders", "--account", "acme", "--limit", "1");
    expect(listed).toMatchObject([{ key: "o2", store_guid: "new store", transport: { line: 8 } }]);
    expect(await heldKeys({ kind: "quarantined" }, { after: listed[0].id, limit: 1 })).toEqual(["o4"]);
    expect(await heldKeys({ reason: "missing_account_mapping" })).toEqual(["o4"]);
    expect(await heldKeys({ store: "new store" })).toEqual(["o2"]);
    expect(await heldKeys({ kind: "parked", table: "items" })).toEqual(["i2", "i3"]);
    expect(await heldKeys({ cause: (await statusOf(space)).held[0].cause })).toEqual(["o2", "i2", "b2"]);
  });

  test("show gives the body with its control characters spelled out, and points to the right list", async () => {
    const [{ id }] = await space.json("quarantine", "list", "--reason", "invalid_message");
    expect(await space.ok("quarantine", "show", id)).toMatch(/^body +\\u001b\[2Jnot JSON$/m);
    expectRefusal(await space.cli("parked", "show", id), 2, /is quarantined, not parked/);
  });

  test("a replay changes nothing while the causes remain", async () => {
    const before = (await statusOf(space)).events;
    expect(await space.json("quarantine", "replay")).toEqual({ events: 4 });
    await space.ok("run", "--once");
    expect((await statusOf(space)).events).toEqual(before);
  });

  test("discard needs a selection, takes only that, and is audited", async () => {
    expectRefusal(await space.cli("quarantine", "discard"), 2, /Say which events/);
    const [{ id }] = await space.json("parked", "list", "--table", "item_bumps");
    expect(await space.json("parked", "discard", id)).toEqual({ events: 1 });
    expect(await space.json("quarantine", "discard", "--reason", "invalid_message")).toEqual({ events: 1 });
    await space.ok("run", "--once");
    expect((await statusOf(space)).events).toMatchObject({ parked: 2, quarantined: 3, discarded: 2 });
    expect(await space.ok("audit")).toMatch(/parked discard .*\n.*quarantine discard .*invalid_message/);
  });
});

test("explain tells a cause that a command has mended from one that still needs it", async () => {
  await space.ok("mappings", "ignore", "kds", "new store");
  expect((await explain("items", "i2")).summary).toMatch(/has no mapping. That has been mended since/);
  await space.ok("run", "--once");
  expect((await explain("items", "i2")).summary).toMatch(/which is ignored. To load it, map the store/);
  expect(await space.ok("explain", "orders", "o1", "--account", "amce")).toContain("orders o1 in account amce");
});

test("export names a tenant that has nothing to export", async () => {
  await space.map({ s3: "empty" });
  expect(await space.ok("export")).toMatch(/^b \w+: .*\nempty has nothing loaded yet/m);
});

test.each([
  [["mappings", "import", "events"], /events: it is a folder/],
  [["verify", "nobody"], /no tenant "nobody"/],
  [["explain", "ordres", "1"], /not under tables. Use one of: orders/],
  [["quarantine", "show", "x"], /not an id/],
  [["parked", "list", "--source", "nope"], /not a configured source/],
  [["mappings", "import", "absent.csv"], /absent.csv/],
  [["status", "--config", "absent.yaml"], /absent.yaml/],
  [["demo", "tenants.csv"], /is a file/],
  [["stauts"], /Did you mean status/],
])("the mistake %j gets its cause and exit code 2, and no stack trace", async (args, message) => {
  expectRefusal(await space.cli(...args), 2, message);
});
