import { describe, expect, test } from "vitest";
import { UsageError } from "../../src/base/errors.js";
import { importMappings, listMappingHistory, listMappings } from "../../src/operations/mappings.js";
import { ignoreStore, moveStore } from "../../src/operations/stores.js";
import { importTenants, listTenants } from "../../src/operations/tenants.js";
import { startScenario } from "../route/scenario.js";
import { create, family, order } from "../support/events.js";

const GUID = "0a1b2c3d-0000-4000-8000-00000000000f";
const mappingLine = {
  line: 2,
  source: "kds",
  source_account_id: "acme",
  store_guid: "west",
  company_id: "co",
  tenant_id: "t2",
  active: true,
};

async function expectRefusal(attempt: Promise<unknown>, cause: RegExp) {
  await expect(attempt).rejects.toThrow(UsageError);
  await expect(attempt).rejects.toThrow(cause);
}

describe("mappings", () => {
  test("are stored and read back deterministically", async () => {
    const rows = ["b", "B", "a", "é", "10", "9"].map((store) => ["acme", store, "co", "t1"]);
    const lists = [];
    for (const mappings of [rows, rows.toReversed()]) {
      const { control } = await startScenario({ mappings });
      lists.push((await listMappings(control)).map(({ updated_at, ...rest }) => rest));
    }
    expect(lists[0]).toEqual(lists[1]);
    expect(lists[0].map(({ store_guid }) => store_guid)).toEqual(["10", "9", "B", "a", "b", "é"]);
    expect(lists[0][0]).toMatchObject({
      source: "kds",
      source_account_id: "acme",
      company_id: "co",
      tenant_id: "t1",
      active: true,
    });
  });

  test("on a source with no account, an ignored store loads once it is mapped under any account", async () => {
    const p = await startScenario({ account: null });
    await ignoreStore(p.control, { source: "kds", store: "west" });
    await p.play(...family("west"));
    await importMappings(p.control, "m.csv", [mappingLine], { dryRun: false });
    await p.play(create("orders", order("o2", "west")));
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2", b1: "t2", o2: "t2" });
  });

  test("a store id that no index could hold is refused", async () => {
    const { control } = await startScenario();
    const store = "x".repeat(3000);
    await expectRefusal(ignoreStore(control, { source: "kds", account: "acme", store }), /longer than 2000 bytes/);
  });

  test("the database itself refuses two active mappings for one source identity", async () => {
    const { state } = await startScenario();
    const insert = (store: string) =>
      state.run(
        `insert into mappings (source, source_account_id, store_guid, company_id, tenant_id, status, revision, created_at, is_current)
         values ('kds', 'acme', ?, 'co', 't2', 'active', 99, 0, 1)`,
        [store],
      );
    await expect(insert("west")).resolves.toBe(1);
    await expect(insert("north")).rejects.toThrow(/unique/i);
  });

  test("an import adds and updates, removes nothing, and keeps each revision with its time", async () => {
    const started = Date.now();
    const p = await startScenario();
    const result = await p.map(
      ["acme", "north", "co", "t1", false],
      ["acme", "south", "co", "t2"],
      ["acme", "west", "co", "t2"],
    );
    expect(result).toMatchObject({ added: 1, updated: 1, unchanged: 1 });
    expect(await listMappings(p.control)).toHaveLength(4);
    const history = await listMappingHistory(p.control, { store: "north" });
    expect(history).toMatchObject([{ active: true }, { active: false, revision: result.revision }]);
    expect(history[0].revision).toBeLessThan(result.revision);
    for (const { updated_at } of history) expect(Date.parse(updated_at)).toBeGreaterThanOrEqual(started);
  });

  test("a repeated import and a dry run write nothing", async () => {
    const p = await startScenario();
    const before = await listMappingHistory(p.control);
    expect(await p.map(["acme", "north", "co", "t1"])).toMatchObject({ unchanged: 1, revision: null });
    expect(await importMappings(p.control, "m.csv", [mappingLine], { dryRun: true })).toMatchObject({ added: 1 });
    expect(await listMappingHistory(p.control)).toEqual(before);
  });

  // biome-ignore format: one case a line
  test.each([
    ["two active tenants for one store", [["acme", "west", "co", "t1"], ["acme", "west", "co", "t2"]], /:4: .*active tenant t1/],
    ["the same, in two spellings of a GUID", [["acme", GUID, "co", "t1"], ["acme", GUID.toUpperCase(), "co", "t2"]], /:4: .*active tenant t1/],
    ["a mapping that is both on and off", [["acme", "west", "co", "t1"], ["acme", "west", "co", "t1", false]], /:4: .*mapped differently/],
    ["an account in two companies", [["acme", "west", "co2", "t3"]], /:3: account acme .*two companies/],
    ["the same, within the file", [["bravo", "a", "co2", "t3"], ["bravo", "b", "co3", "t4"]], /:4: account bravo .*two companies/],
    ["a tenant in two companies", [["bravo", "west", "co2", "t1"]], /:3: tenant t1 .*two companies/],
    ["tenants that differ only by case", [["acme", "west", "co", "T1"]], /:3: tenant T1 differs only by case/],
    ["companies that differ only by case", [["bravo", "west", "CO", "t3"]], /:3: company CO differs only by case/],
    ["a blank account for a source that declares one", [["", "west", "co", "t1"]], /:3: .*cannot be blank/],
    ["a new tenant for a store that has rows", [["acme", "north", "co", "t2"]], /:3: .*mappings move kds north t2/],
    ["the same, with the old one switched off", [["acme", "north", "co", "t1", false], ["acme", "north", "co", "t2"]], /:4: .*mappings move/],
    ["a tenant id that is a path", [["acme", "west", "co", "../t1"]], /1 to 63/],
    ["a company id of 64 characters", [["bravo", "west", "c".repeat(64), "t3"]], /1 to 63/],
  ])("an import refuses %s, and applies no line", async (_, rows, cause) => {
    const p = await startScenario();
    await p.play(create("orders", order("o1", "north")));
    const before = await listMappingHistory(p.control);
    await expectRefusal(p.map(["acme", "fine", "co", "t1"], ...rows), cause);
    expect(await listMappingHistory(p.control)).toEqual(before);
  });

  test("an import refuses a source that is not configured", async () => {
    const { control } = await startScenario();
    await expectRefusal(
      importMappings(control, "m.csv", [{ ...mappingLine, source: "KDS" }], { dryRun: true }),
      /m\.csv:2: "KDS"/,
    );
  });

  test("a store with no rows may get a new tenant, and so may one whose events are only held", async () => {
    const p = await startScenario();
    await p.map(["acme", "west", "co", "t1", false]);
    await p.play(create("orders", order("o1", "west")));
    await p.map(["acme", "north", "co", "t2"], ["acme", "west", "co", "t2"]);
    await p.play(create("orders", order("o2", "north")));
    expect(p.owners()).toEqual({ o1: "t2", o2: "t2" });
  });

  test("a store's rows cannot be handed over in steps, through an inactive mapping", async () => {
    const p = await startScenario();
    await p.play(...family("north"));
    await p.map(["acme", "north", "co", "t1", false]);
    await p.map(["acme", "north", "co", "t2", false]);
    await p.play();
    await expectRefusal(p.map(["acme", "north", "co", "t2"]), /mappings move/);
    expect(p.keys("t1", "orders")).toEqual(["o1"]);
  });

  test("a blank account may span companies, and is never a wildcard", async () => {
    const p = await startScenario({
      account: null,
      mappings: [
        ["", "north", "co", "t1"],
        ["", "south", "co2", "t2"],
      ],
    });
    expect((await listMappings(p.control)).map(({ source_account_id }) => source_account_id)).toEqual(["", ""]);
    p.reconfigure({});
    await p.play(create("orders", order("o1", "north")));
    expect(await p.reasons()).toEqual(["o1 missing_account_mapping"]);
  });

  test.each([
    ["a store that nobody has", { store: "west" }, /No tenant has store west/],
    ["a tenant that does not exist", { tenant: "t9" }, /no tenant "t9"/],
    ["the store's own tenant", { tenant: "t1" }, /already has/],
    ["a tenant of another company than the account's", { tenant: "t3" }, /two companies/],
  ])("a move refuses %s", async (_, move, cause) => {
    const p = await startScenario();
    await p.map(["bravo", "east", "co2", "t3"]);
    await expectRefusal(
      moveStore(p.control, { source: "kds", store: "north", tenant: "t2", history: "keep", ...move }),
      cause,
    );
  });
});

describe("tenants", () => {
  const register = (p, rows: string[][]) => {
    const lines = rows.map(([tenant_id, tenant_database, warehouse = "default"], at) => ({
      line: at + 2,
      tenant_id,
      tenant_database,
      warehouse,
      active: true,
    }));
    return importTenants(p.control, "tenants.csv", lines, { dryRun: false });
  };

  // biome-ignore format: one case a line
  test.each([
    ["two tenants in one database", [["t3", "t1"]], /:3: database t1 is tenant t1's/],
    ["the same, within the file", [["t3", "db"], ["t4", "db"]], /:4: database db is tenant t3's/],
    ["databases that differ only by case", [["t3", "T1"]], /:3: database T1 differs only by case/],
    ["tenants that differ only by case", [["T1", "db"]], /:3: tenant T1 differs only by case/],
    ["one tenant in two databases", [["t3", "a"], ["t3", "b"]], /:4: tenant t3 is registered differently on line 3/],
    ["a warehouse that is not configured", [["t3", "db", "east"]], /:3: "east" is not a configured warehouse/],
  ])("an import refuses %s, and applies no line", async (_, rows, cause) => {
    const p = await startScenario();
    const before = await listTenants(p.control);
    await expectRefusal(register(p, [["fine", "fine"], ...rows]), cause);
    expect(await listTenants(p.control)).toEqual(before);
  });

  test("waiting batches find their database when they load", async () => {
    const p = await startScenario();
    await p.register(["t1"], false);
    await p.play(create("orders", order("o1", "north")));
    expect(await register(p, [["t1", "elsewhere"]])).toMatchObject({ updated: 1 });
    await p.play();
    expect(p.owners()).toEqual({ o1: "elsewhere" });
  });

  test("a database that another tenant has left takes no rows on top of that tenant's", async () => {
    const p = await startScenario();
    await p.play(create("orders", order("o1", "north")));
    await register(p, [
      ["t1", "t2"],
      ["t2", "t1"],
    ]);
    await p.play(create("orders", order("o2", "south")), create("orders", order("o3", "north")));
    expect(p.owners()).toEqual({ o1: "t1" });
    for (const id of ["t1", "t2"]) expect(await p.tenant(id)).toMatchObject({ blocked_reason: "failing" });
  });
});

test("an import names each loaded tenant that gets another database", async () => {
  const p = await startScenario();
  await p.play(...family("north"));
  const lines = ["t1", "t2"].map((id) => ({
    line: 2,
    tenant_id: id,
    tenant_database: `new_${id}`,
    warehouse: "default",
    active: true,
  }));
  expect(await p.register(["t1"], false)).toMatchObject({ updated: 1, needs_rebuild: [] });
  expect(await importTenants(p.control, "t.csv", lines, { dryRun: false })).toMatchObject({
    updated: 2,
    needs_rebuild: ["t1"],
  });
});
