import { existsSync, rmSync } from "node:fs";
import { DuckDBInstance } from "@duckdb/node-api";
import { beforeAll, describe, expect, test } from "vitest";
import { readErasure } from "../../../src/operations/erase.js";
import {
  control,
  expectRefusal,
  filesWith,
  keys,
  settled,
  sharedWorkspace,
  statusOf,
  warehouseOf,
} from "../../cli/support.js";
import { bump, create, item, KDS_TABLES, order, read, remove, update } from "../../support/events.js";
import { until, workspace } from "../../support/workspace.js";

/** Every key and value that only the tenant `gone` has had. */
const SECRET = /secret-[a-z-]+/;
const tables = { ...KDS_TABLES, orders: { ...KDS_TABLES.orders, columns: { total: "decimal(6,2)" } } };

function family(store: string, word: string) {
  return [
    create("orders", order(`${word}-order`, store, { note: `${word}-note`, total: "1.00" })),
    create("items", item(`${word}-item`, `${word}-order`, { name: `${word}-dish` })),
    create("item_bumps", bump(`${word}-bump`, `${word}-item`, { cook: `${word}-cook` })),
  ];
}

describe("tenants erase", () => {
  const space = sharedWorkspace({ tables });
  const removed = {
    tenant: "gone",
    company: "co",
    stores: ["g1", "g2", "g3"],
    warehouse: "default",
    database: "db_gone",
    former_databases: [],
    images: 12,
    shared_rows: 0,
    held_events: 3,
    lake_objects: 6,
    kept_history: [],
    undecided: [
      { source: "kds", cause: expect.any(String), reason: "unknown_table", table: "payments", events: 2 },
      { source: "kds", cause: expect.any(String), reason: "missing_parent", table: "orders", events: 1 },
    ],
  };

  beforeAll(async () => {
    await space.map({ g1: "gone", g2: "gone", g3: "gone", k1: "kept" });
    space.append([
      ...family("g1", "secret"),
      ...family("k1", "public"),
      ...family("g3", "secret-ignored"),
      create("orders", order("secret-failing", "g1", { note: "secret-failed", total: "no number" })),
      create("orders", order("secret-old", "g2", { note: "secret-replaced" })),
      create("orders", order("leaves", "g1", { note: "secret-before-leaving" })),
      create("orders", order("joins", "k1", { note: "public-before-joining" })),
      create("orders", order("secret-deleted", "g1", { note: "secret-deleted-note" })),
      create("payments", { id: "undecided-payment", store_guid: "g1" }),
      JSON.stringify(create("items", item("secret-cut-off", "secret-later-parent"))).slice(0, -1),
      create("orders", order("secret-later-parent", "g1")),
      create("payments", { id: "public-payment", store_guid: "k1" }),
      create("items", item("public-early", "public-late")),
    ]);
    await space.ok("run", "--once");
    await space.ok("export");
    space.append([
      update("orders", order("secret-old", "g2", { note: "secret-newer" })),
      update("orders", order("leaves", "k1", { note: "public-after-leaving" })),
      update("orders", order("joins", "g1", { note: "secret-after-joining" })),
      create("orders", order("secret-waiting", "g1", { note: "secret-not-loaded" })),
      create("items", item("secret-own", null, { store_guid: "g1" })),
      remove("orders", order("secret-deleted", null)),
    ]);
    await space.ok("mappings", "ignore", "kds", "g3");
    await space.ok("tenants", "pause", "gone");
    await space.cli("run", "--once");
    space.write("off.csv", "source,source_account_id,store_guid,company_id,tenant_id,active\nkds,acme,g2,co,gone,no\n");
    await space.ok("mappings", "import", "off.csv");
    space.append(family("g2", "secret-held").slice(0, 2));
    await space.cli("run", "--once");
  });

  test("the search finds the tenant's values in every kind of file beforehand", async () => {
    const kinds = Object.keys(await filesWith(space, SECRET)).map((name) => /^(lake\/)?[\w.]+/.exec(name)?.[0]);
    expect(new Set(kinds)).toEqual(new Set(["state.db", "warehouses", "lake/raw", "lake/failed", "lake/curated"]));
  });

  test("no neighbour's file holds a byte of them", async () => {
    expect(Object.keys(await filesWith(space, SECRET)).filter((name) => name.includes("kept"))).toEqual([]);
  });

  test("shows what it would remove, and changes nothing without --yes", async () => {
    const before = await filesWith(space, SECRET);
    expect(await space.json("tenants", "erase", "gone")).toEqual({ ...removed, erased: false });
    expect(await space.ok("tenants", "erase", "gone")).toMatch(
      /held events +3\n.*\nNOT decided.*\n +2 events of kds, unknown_table.*Add --yes/s,
    );
    expect(await filesWith(space, SECRET)).toEqual(before);
  });

  test("leaves no byte of the tenant's values, and gives a receipt", async () => {
    const receipt = await space.json("tenants", "erase", "gone", "--yes");
    expect(receipt).toMatchObject({ ...removed, erased: true, not_erased: [] });
    expect(await filesWith(space, /secret-[a-z-]+|tenant_id=gone|db_gone\./)).toEqual({});
    expect((await space.json("audit")).at(-1)).toMatchObject({ id: receipt.receipt, action: "tenant erased" });
    expect(await space.ok("tenants", "erase", "gone")).toContain(`Receipt ${receipt.receipt}: tenant gone`);
  });

  test("keeps the neighbour's rows and held events, and a row that left in time", async () => {
    expect(await keys(space, "kept", "orders")).toEqual(["leaves", "public-order"]);
    const { events, tenants } = await statusOf(space);
    expect(events).toMatchObject({ parked: 1, quarantined: 2 });
    expect(tenants.map(({ tenant_id }) => tenant_id)).toEqual(["kept"]);
    await space.ok("verify");
  });

  test("counts later events of its stores and their descendants as ignored, and keeps no value", async () => {
    const before = (await statusOf(space)).events;
    const later = [
      ...family("g2", "secret-later"),
      update("items", item("secret-item", "secret-order", { name: "secret-update" })),
      create("item_bumps", bump("secret-new-bump", "secret-item")),
      create("orders", order(null, "g1", { note: "secret-invalid" })),
      remove("orders", order("secret-order", null)),
    ];
    space.append(later);
    await space.ok("run", "--once");
    const more = { received: before.received + later.length, ignored: before.ignored + later.length };
    expect((await statusOf(space)).events).toEqual({ ...before, ...more });
    expect(await filesWith(space, SECRET)).toEqual({});
  });

  test("keeps no value of an early child, once its parent shows whose it is", async () => {
    const [parent, child] = family("g1", "secret-early");
    // Long enough to need pages of its own, which nothing then writes over.
    child.after.name = "secret-early-dish ".repeat(3000);
    space.append([child]);
    await space.ok("run", "--once");
    space.append([parent]);
    await space.ok("run", "--once");
    expect((await statusOf(space)).events.parked).toBe(1);
    expect(await filesWith(space, SECRET)).toEqual({});
  });

  test("drops its own event of an unknown table, and no other, once the table is configured", async () => {
    space.configure({ tables: { ...tables, payments: { key: "id", store: "store_guid" } } });
    await space.ok("run", "--once");
    expect(await keys(space, "kept", "payments")).toEqual(["public-payment"]);
    expect(await filesWith(space, /undecided-payment/)).toEqual({});
  });

  test("an erased tenant is listed as such, and the old CSVs do not bring it back", async () => {
    expect(await space.ok("tenants", "list")).toMatch(/^gone .* erased /m);
    expectRefusal(await space.cli("mappings", "import", "mappings.csv"), 2, /mappings.csv:2: tenant gone was erased/);
    expectRefusal(await space.cli("query", "gone", "select 1"), 2, /Tenant gone was erased/);
  });

  test("mapping an erased store again warns that it needs a snapshot, which then fills the new tenant", async () => {
    await space.map({ h1: "heir" });
    const lines = ["g1", "h2"].map((store) => `kds,acme,${store},co,heir\n`);
    space.write("again.csv", `source,source_account_id,store_guid,company_id,tenant_id\n${lines.join("")}`);
    const preview = await space.ok("mappings", "import", "again.csv", "--dry-run");
    expect(preview).toMatch(/Warning: store g1 of kds was erased.* snapshot/);
    expect((await space.json("mappings", "import", "again.csv")).needs_snapshot).toEqual([
      { source: "kds", source_account_id: "acme", store_guid: "g1" },
    ]);
    space.append(family("g1", "secret").map(({ source, after }) => read(source.table, after)));
    await space.ok("run", "--once");
    expect(await keys(space, "heir", "item_bumps")).toEqual(["secret-bump"]);
    await space.ok("verify");
  });
});

test("an erasure that is killed halfway resumes", async () => {
  const space = await workspace({ tables }).map({ g1: "gone", k1: "kept" });
  space.append([...family("g1", "secret"), ...family("k1", "public")]);
  await space.ok("run", "--once");

  // While the file is open here, the erasure cannot take its last step.
  const reader = await DuckDBInstance.create(warehouseOf(space, "gone"), { access_mode: "read_only" });
  const erasing = space.start("tenants", "erase", "gone", "--yes");
  await until("the lake is emptied", () => !existsSync(space.path("data/lake/raw/company_id=co/tenant_id=gone")));
  expect((await erasing.stop("SIGKILL")).code).toBeNull();
  reader.closeSync();

  expect(await space.ok("status")).toMatch(/Not finished yet:\n +erase gone/);
  expect(await space.ok("tenants", "erase", "gone")).toContain("is not finished. Add --yes");
  expect(Object.keys(await filesWith(space, SECRET))).toContain("warehouses/db_gone.duckdb");
  expect(await space.json("tenants", "erase", "gone", "--yes")).toMatchObject({ erased: true, images: 3 });
  expect(await filesWith(space, SECRET)).toEqual({});
});

test("an erasure works while the pipeline runs and the tenant's events keep coming", async () => {
  const space = await workspace({ tables, export_every: "50ms", window: { interval: "20ms" } }).map({
    g1: "gone",
    k1: "kept",
  });
  let sent = 0;
  const feed = setInterval(() => {
    space.append([...family("g1", `secret-x${sent}`), ...family("k1", `public${sent++}`)]);
  }, 20);
  const run = space.start("run");
  try {
    await until("an export exists", () => existsSync(space.path("data/lake/curated/company_id=co/tenant_id=gone")));
    expect(await space.json("tenants", "erase", "gone", "--yes")).toMatchObject({ erased: true });
  } finally {
    clearInterval(feed);
  }
  await settled(space, sent * 6);
  expect(await control(space, (one) => readErasure(one, "gone"))).toMatchObject({ stage: "done" });
  // Killed, so that nothing is tidied up on the way out.
  await run.stop("SIGKILL");
  expect(await filesWith(space, SECRET)).toEqual({});
  expect(await keys(space, "kept", "item_bumps")).toHaveLength(sent);
});

test("an erasure that cannot reach a former database says so, and can be repeated until it has", async () => {
  const warehouses = { default: { type: "duckdb" }, east: { type: "duckdb", path: "./data/east" } };
  const space = await workspace({ tables, warehouses }).map({ g1: "gone" });
  space.append(family("g1", "secret"));
  for (const place of ["first,east", "second,default", "third,default", "last,default"]) {
    space.write("tenants.csv", `tenant_id,tenant_database,warehouse\ngone,${place}\n`);
    await space.ok("tenants", "import", "tenants.csv");
    await space.ok("rebuild", "gone");
    await space.ok("run", "--once");
  }
  space.configure({ tables });
  space.write("data/warehouses/third.duckdb", "secret-damaged ".repeat(2000));
  expect(await space.ok("tenants", "erase", "gone")).toMatch(/formerly +first on east\n +formerly +second on default/);

  const partial = await space.cli("tenants", "erase", "gone", "--yes", "--json");
  expect(partial.code).toBe(1);
  expect(JSON.parse(partial.stdout)).toMatchObject({
    erased: false,
    not_erased: [
      { warehouse: "east", tenant_database: "first", reason: "warehouse_not_configured" },
      { warehouse: "default", tenant_database: "third", reason: "damaged" },
    ],
  });
  expect(existsSync(space.path("data/warehouses/second.duckdb"))).toBe(false);
  expect((await space.json("audit")).at(-1).action).toBe("tenant partly erased");
  const again = await space.cli("tenants", "erase", "gone");
  expect(again).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/only PARTLY erased.*NOT erased: .* first on east/s),
  });
  expect(again.stdout).not.toMatch(/formerly +first/);

  space.configure({ tables, warehouses });
  rmSync(space.path("data/warehouses/third.duckdb"));
  // What a killed process in another container had staged.
  for (const folder of ["data/warehouses", "data/east", "tmp"])
    space.write(`${folder}/.tenant-cdc-1-1.csv`, "secret-row");
  expect(await space.json("tenants", "erase", "gone", "--yes")).toMatchObject({
    erased: true,
    not_erased: [],
    images: 3,
  });
  expect(await filesWith(space, SECRET)).toEqual({});
});

test("a former database name that the warehouse refuses does not hold up an erasure", async () => {
  // Refused as a database and as a schema, so the server is never asked.
  const server = { type: "postgres", url: "postgres://127.0.0.1:1/pg_home" };
  const space = workspace({ warehouses: { default: { type: "duckdb" }, server } });
  space.write("first.csv", "tenant_id,tenant_database,warehouse\ngone,pg_home,server\n");
  await space.ok("tenants", "import", "first.csv");
  await space.map({ g1: "gone" });
  expect(await space.json("tenants", "erase", "gone", "--yes")).toMatchObject({ erased: true });
});
