import { beforeAll, describe, expect, test } from "vitest";
import { moveStore } from "../../../src/operations/stores.js";
import {
  control,
  duckdb,
  expectRefusal,
  filesWith,
  keys,
  select,
  sharedWorkspace,
  statusOf,
  verify,
  warehouseOf,
} from "../../cli/support.js";
import { bump, create, item, KDS_TABLES, order, update } from "../../support/events.js";
import { workspace } from "../../support/workspace.js";

const tables = { ...KDS_TABLES, orders: { ...KDS_TABLES.orders, columns: { total: "decimal(6,2)" } } };
const space = sharedWorkspace({ tables });

const family = (store: string) => [
  create("orders", order(`of-${store}-order`, store, { note: `of-${store}-note`, total: "1.00" })),
  create("items", item(`of-${store}-item`, `of-${store}-order`)),
  create("item_bumps", bump(`of-${store}-bump`, `of-${store}-item`)),
];

/** The kinds of the old tenant's files that hold a store's keys or values. */
async function tracesOf(store: string) {
  const names = Object.keys(await filesWith(space, new RegExp(`of-${store}-`)));
  const own = names.filter((name) => /tenant_id=old|db_old/.test(name));
  return [...new Set(own.map((name) => /^(lake\/)?\w+/.exec(name)?.[0]))].sort();
}

beforeAll(async () => {
  const stores = ["own", "sold", "wrong", "paused", "test"];
  await space.map({ ...Object.fromEntries(stores.map((store) => [store, "old"])), other: "new" });
  space.append([
    ...[...stores, "other", "stray"].flatMap(family),
    create("orders", order("of-wrong-failed", "wrong", { total: "no number" })),
  ]);
  await space.ok("run", "--once");
  await space.ok("export", "old");
  await duckdb(warehouseOf(space, "old"), "create table notes as select 7 as n; create view recent as from orders");
});

describe("mappings move", () => {
  test("must be told what becomes of the history, and refuses what it cannot do", async () => {
    const move = (...args) => space.cli("mappings", "move", "kds", ...args);
    expectRefusal(await move("sold", "new"), 2, /Pass --keep-history .* or --purge-history/);
    expectRefusal(await move("sold", "nwe", "--keep-history"), 2, /no tenant "nwe". Register it/);
    expectRefusal(await move("sold", "old", "--purge-history"), 2, /old already has store sold/);
    expectRefusal(await move("stray", "new", "--keep-history"), 2, /No tenant has store stray/);
  });

  test("is what an import asks for, when a store that has rows would get another tenant", async () => {
    space.write("typo.csv", "source,source_account_id,store_guid,company_id,tenant_id\nkds,acme,sold,co,new\n");
    const refused = await space.cli("mappings", "import", "typo.csv");
    expectRefusal(refused, 2, /typo.csv:2: .*"tenant-cdc mappings move kds sold new"/);
  });

  test("--keep-history moves the rows and their descendants, and leaves the old tenant's lake", async () => {
    const moved = await space.json("mappings", "move", "kds", "sold", "new", "--keep-history");
    expect(moved).toMatchObject({ store: "sold", from: "old", to: "new", history: "keep" });
    const before = (await statusOf(space)).events;
    await space.ok("run", "--once");
    expect(await keys(space, "new", "item_bumps")).toEqual(["of-other-bump", "of-sold-bump"]);
    expect(await keys(space, "old", "item_bumps")).not.toContain("of-sold-bump");
    expect(await tracesOf("sold")).toContain("lake/raw");
    expect((await statusOf(space)).events).toEqual(before);
  });

  test("--purge-history also takes the values out of the old tenant's lake, and status shows it until then", async () => {
    expect(await tracesOf("wrong")).toEqual(["lake/curated", "lake/failed", "lake/raw", "warehouses"]);
    await space.ok("mappings", "move", "kds", "wrong", "new", "--purge-history");
    expect(await space.ok("status")).toMatch(/Not finished yet:\n +purge store wrong from old/);
    expect(await space.cli("export", "old")).toMatchObject({ code: 1, stdout: expect.stringMatching(/purge is not/) });
    await space.ok("run", "--once");
    expect((await statusOf(space)).unfinished).toEqual([]);
    expect((await tracesOf("wrong")).filter((kind) => kind !== "warehouses")).toEqual([]);
    expect(await tracesOf("own")).toEqual(["lake/curated", "lake/raw", "warehouses"]);
    expect(await keys(space, "new", "items")).toContain("of-wrong-item");
    expect(await verify(space, "old")).toMatchObject({ rows: 9, missing: 0, extra: 0, different: 0, error: null });
  });

  test("a purge leaves no deleted row's bytes in the old tenant's file, and keeps its users' tables and views", async () => {
    expect(await tracesOf("wrong")).toEqual([]);
    expect(await select(space, "old", "select n, (select count(*)::int from recent) from notes")).toEqual([[7, 3]]);
  });

  test("a purge of a paused tenant finishes once that is resumed", async () => {
    await space.ok("tenants", "pause", "old");
    space.append([update("orders", order("of-paused-order", "paused", { note: "of-paused-waiting" }))]);
    await space.cli("run", "--once");
    await space.ok("mappings", "move", "kds", "paused", "new", "--purge-history");
    expect((await space.cli("run", "--once")).code).toBe(3);
    expect((await statusOf(space)).unfinished).toMatchObject([{ kind: "purge", store_guid: "paused" }]);
    await space.ok("tenants", "resume", "old");
    await space.ok("run", "--once");
    expect(await tracesOf("paused")).toEqual([]);
    expect(await keys(space, "old", "orders")).toEqual(["of-own-order", "of-test-order"]);
  });

  test("history that was kept can still be purged later", async () => {
    expect(await space.json("mappings", "move", "kds", "sold", "new", "--purge-history")).toMatchObject({
      from: "old",
    });
    await space.ok("run", "--once");
    expect(await tracesOf("sold")).toEqual([]);
    expect(await keys(space, "new", "items")).toContain("of-sold-item");
  });
});

describe("mappings ignore", () => {
  test("counts a store's held events as ignored, and takes a mapped store's rows from its tenant", async () => {
    const before = (await statusOf(space)).events;
    expect(before).toMatchObject({ quarantined: 1, parked: 2, ignored: 0 });
    expect(await space.json("mappings", "ignore", "kds", "stray")).toMatchObject({ account: "acme", from: null });
    expect(await space.ok("mappings", "ignore", "kds", "test")).toContain("its rows leave tenant old");
    space.append([create("items", item("of-stray-second", "of-stray-order"))]);
    await space.ok("run", "--once");
    expect((await statusOf(space)).events).toMatchObject({ quarantined: 0, parked: 0, ignored: 4 });
    expect(await keys(space, "old", "item_bumps")).toEqual(["of-own-bump"]);
  });

  test("keeps the images, so mapping the store later loads them", async () => {
    await space.map({ stray: "late" });
    await space.ok("mappings", "move", "kds", "test", "late", "--purge-history");
    await space.ok("run", "--once");
    expect(await keys(space, "late", "items")).toEqual(["of-stray-item", "of-stray-second", "of-test-item"]);
    expect(await tracesOf("test")).toEqual([]);
  });
});

test("an account that was mapped to the wrong company can be moved whole, as the refusal says", async () => {
  await space.map({ x1: "mistaken", x2: "mistaken" }, { account: "x", company: "wrong_co" });
  await space.map({ y1: "rightful" }, { account: "y", company: "right_co" });
  space.append(["x1", "x2"].map((store) => create("orders", order(store, store), { name: "x" })));
  await space.ok("run", "--once");
  const move = (store: string) =>
    control(space, (one) => moveStore(one, { source: "kds", store, tenant: "rightful", history: "purge" }));
  await expect(move("x1")).rejects.toThrow(/two companies.*import its stores with active set to no/);
  const lines = ["x1", "x2"].map((store) => `kds,x,${store},wrong_co,mistaken,no\n`);
  space.write("off.csv", `source,source_account_id,store_guid,company_id,tenant_id,active\n${lines.join("")}`);
  await space.ok("mappings", "import", "off.csv");
  await move("x1");
  await move("x2");
  await space.ok("run", "--once");
  expect([await keys(space, "mistaken", "orders"), await keys(space, "rightful", "orders")]).toEqual([
    [],
    ["x1", "x2"],
  ]);
});

test("history and the audit log list each change, oldest first", async () => {
  const history = await space.json("mappings", "history", "--store", "test");
  expect(history.map(({ tenant_id, status }) => [tenant_id, status])).toEqual([
    ["old", "active"],
    [null, "ignored"],
    ["late", "active"],
  ]);
  const audit = await space.json("audit");
  expect(audit.slice(0, 6).map(({ action }) => action)).toEqual([
    "tenants import",
    "mappings import",
    "mappings move",
    "mappings move",
    "tenants pause",
    "mappings move",
  ]);
  expect(audit[3].detail).toMatchObject({ store: "wrong", from: "old", to: "new", history: "purge" });
});

test("a purge names the earlier owners and former databases that it leaves, and --from reaches those owners", async () => {
  const space = workspace({ tables });
  const register = async (database: string) => {
    space.write("second.csv", `tenant_id,tenant_database\nsecond,${database}\n`);
    await space.ok("tenants", "import", "second.csv");
  };
  const move = (tenant: string, ...flags: string[]) => ["mappings", "move", "kds", "s", tenant, ...flags];
  const owners = async () => [
    ...new Set(Object.keys(await filesWith(space, /of-s-/)).flatMap((name) => /tenant_id=(\w+)/.exec(name)?.[1] ?? [])),
  ];
  await register("before_the_store");
  await space.map({ s: "first", a: "second", b: "right" });
  space.append(family("s"));
  await space.ok("run", "--once");
  await space.ok(...move("second", "--keep-history"));
  await space.ok("run", "--once");
  await register("newer");
  await space.ok("rebuild", "second");

  expectRefusal(await space.cli(...move("right", "--purge-history", "--from", "first")), 2, /without --from first/);
  const told = await space.ok(...move("right", "--purge-history"));
  expect(told).toContain("tenant-cdc mappings move kds s right --account acme --purge-history --from first");
  expect(told).toContain("NOT purged: db_second on default, a former database of second");
  await space.ok("run", "--once");
  expect(await owners()).toEqual(["first", "right"]);

  expectRefusal(await space.cli(...move("right", "--purge-history", "--from", "frist")), 2, /no earlier owner/);
  expect(await space.json(...move("right", "--purge-history", "--from", "first"))).toMatchObject({
    from: "first",
    moves_rows: false,
    not_purged: { tenants: [], databases: [{ tenant_id: "second", tenant_database: "db_second" }] },
  });
  await space.ok("run", "--once");
  expect(await owners()).toEqual(["right"]);
});

test("mappings ignore warns of a store that nothing names, and refuses what would go wrong", async () => {
  const ignore = (...args: string[]) => ["mappings", "ignore", "kds", ...args];
  expect(await space.ok(...ignore("own", "--account", "amce"))).toMatch(/Warning: .* under account amce/);
  expect(await space.json(...ignore("other"))).toMatchObject({ from: "new", known: true });
  expectRefusal(await space.cli(...ignore("", "--account", "acme")), 2, /store is blank/);

  const plain = await workspace({ sources: { kds: { type: "file", path: "./events" } } }).map(
    { s: "t" },
    { account: "" },
  );
  expectRefusal(await plain.cli(...ignore("s", "--account", "acme")), 2, /declares no account.* Leave out --account/);
});
