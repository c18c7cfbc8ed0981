import { describe, expect, test, vi } from "vitest";
import { setCompany } from "../../src/operations/company.js";
import { planErasure, startErasure } from "../../src/operations/erase.js";
import { listMappings } from "../../src/operations/mappings.js";
import { type Round, runRound } from "../../src/operations/registry-round.js";
import { readStatus } from "../../src/operations/status.js";
import { ignoreStore, moveStore } from "../../src/operations/stores.js";
import { listTenants, switchTenant } from "../../src/operations/tenants.js";
import { MAPPINGS, mappingLineOf, TENANTS, tenantLineOf } from "../../src/registry/csv.js";
import { Result } from "../../src/registry/query/result.js";
import { linesOf } from "../../src/registry/query/rows.js";
import { Comparison, requireMark } from "../../src/restore/mark.js";
import { readMeta } from "../../src/state/meta.js";
import { startScenario } from "../route/scenario.js";
import { create, order } from "../support/events.js";
import { configWith } from "../support/pipeline.js";

function resultOf(header: string, rows: string[]) {
  const result = new Result();
  result.columns = header.split(",").map((name) => ({ name, padded: false }));
  for (const row of rows) result.add(row.split(","));
  return result;
}

/** A mapping is "store,company,tenant[,active[,account]]", and a tenant "tenant,database[,active]". */
function queried(mappings: string[], tenants: string[] = []) {
  const header = "source,store_guid,company_id,tenant_id,active,source_account_id";
  const rows = mappings.map((row) => {
    const [store, company, tenant, active = "", account = `of_${company}`] = row.split(",");
    return `kds,${store},${company},${tenant},${active},${account}`;
  });
  const registered = resultOf("tenant_id,tenant_database,active", tenants);
  return {
    mappings: linesOf("registry.mappings", resultOf(header, rows), MAPPINGS, mappingLineOf),
    tenants: linesOf("registry.tenants", registered, TENANTS, tenantLineOf),
  };
}

async function start(mappings: string[] = [], tenants: string[] = [], settings = {}) {
  const p = await startScenario({ mappings: [], tenants: [], account: null, ...settings });
  let last: Round | undefined;
  const round = async (...rows: Parameters<typeof queried>) => {
    last = await runRound(p.control, async () => queried(...rows), { last });
    return last.report;
  };
  await round(mappings, tenants);
  const owners = async () =>
    (await listMappings(p.control)).map((one) => `${one.store_guid} ${one.tenant_id} ${one.status}`);
  const databases = async () =>
    (await listTenants(p.control)).map((one) => `${one.tenant_id} ${one.tenant_database}${one.active ? "" : " off"}`);
  return { p, round, owners, databases };
}

const only = (outcome, reason) => ({ error: null, rows: [{ outcome, reason: expect.stringMatching(reason) }] });

test("a round releases a new account's quarantined rows, and the next writes nothing", async () => {
  const { p, round } = await start();
  expect(await p.play(create("orders", order("o1", "a")))).toEqual({ quarantined: 1 });
  await round(["a,ca,ta", "b,cb,t b"], ["ta,ta"]);
  expect(await p.play()).toEqual({ routed: 1 });
  expect(p.owners()).toEqual({ o1: "ta" });

  const writes = () => p.state.tuples("select total_changes()");
  const before = await writes();
  expect(await round(["b,cb,t b", "a,ca,ta"], ["ta,ta"])).toMatchObject(only("refused", /tenant_id "t b" is not/));
  expect(await writes()).toEqual(before);
  expect((await readStatus(p.control)).registry.rows[0].row).toMatch(/^registry.mappings source=kds store_guid=b /);
});

test("the same rows are judged again only after a command", async () => {
  const { p, round } = await start(["a,c,ta"]);
  await round(["a,c,ta"]);
  const reads = vi.spyOn(p.state, "all");
  await round(["a,c,ta"]);
  expect(reads.mock.calls.filter(([sql]) => !sql.includes("from meta"))).toEqual([]);
  await ignoreStore(p.control, { source: "kds", store: "a" });
  expect(await round(["a,c,ta"])).toMatchObject({ overruled: 1 });
});

test("a restored state gets back what the queries added, and still lacks what a command did", async () => {
  const { p } = await start(["a,c,ta", "b,c,tb"]);
  await ignoreStore(p.control, { source: "kds", store: "b" });
  await requireMark(p.state, p.lake);
  const restored = await start(["a,c,ta", "b,c,tb"]);
  await restored.p.state.run("update meta set state_id = ?", [(await readMeta(p.state)).state_id]);
  const { lost } = await Comparison.read(restored.p.state, p.lake);
  expect(lost).toMatchObject([{ about: { store: "b" }, says: { status: "ignored" } }]);
});

test("a failed round keeps the registries and the last refusals, until one succeeds", async () => {
  const { p, round, owners } = await start(["a,ca,ta", "b,cb,"]);
  const failed = await runRound(p.control, () => Promise.reject(new Error("it is down")));
  expect(failed).toMatchObject({ imported: null, report: { error: "it is down", refused: 1 } });
  expect(await round([])).toEqual({ error: null, refused: 0, overruled: 0, rows: [] });
  expect(await owners()).toEqual(["a ta active"]);
});

test("a round that another has overtaken reads again, and does not apply its older rows", async () => {
  const { p, round, owners } = await start(["a,ca,ta"]);
  let reads = 0;
  await runRound(p.control, async () => {
    if (++reads > 1) return queried(["a,ca,ta,false"]);
    await round(["a,ca,ta,false"]);
    return queried(["a,ca,ta,true"]);
  });
  expect([reads, await owners()]).toEqual([2, ["a ta inactive"]]);
});

describe("new rows that contradict each other are all refused, and the others are added", () => {
  test.each([
    ["two tenants for a store", ["a,c,t1", "a,c,t2", "a,c,t1,yes"], []],
    ["an unreadable row for a store", ["a,c,t1", "a,c,t 2"], []],
    ["two companies for a tenant", ["a,c1,t", "b,c2,t", "c,c1,t"], []],
    ["two companies for an account", ["a,c1,t1,,acme", "b,c2,t2,,acme"], []],
    ["two spellings of a tenant", ["a,c,t", "b,c,T"], []],
    ["two tenants for a database", [], ["t1,db", "t2,db"]],
    ["two databases for a tenant", [], ["t1,db1", "t1,db2"]],
  ])("%s", async (_name, mappings, tenants) => {
    const { round, owners, databases } = await start();
    const report = await round([...mappings, "z,cz,tz"], [...tenants, "tz,dz"]);
    expect(report.refused).toBe(mappings.length + tenants.length);
    expect([await owners(), await databases()]).toEqual([["z tz active"], ["tz dz"]]);
  });
});

test("a newcomer does not get a database that its tenant was refused to leave", async () => {
  const { round, databases } = await start([], ["t2,d2", "t3,d3"]);
  expect(await round([], ["t1,d2", "t2,d3", "t3,d3"])).toMatchObject({ refused: 2 });
  expect(await databases()).toEqual(["t2 d2", "t3 d3"]);
});

test("a query switches its own records off and on, and leaves those whose rows have gone", async () => {
  const { round, owners, databases } = await start(["a,c,ta", "b,c,tb"], ["ta,ta", "tb,tb"]);
  await round(["a,c,ta,f"], ["ta,ta,0"]);
  expect([await owners(), await databases()]).toEqual([
    ["a ta inactive", "b tb active"],
    ["ta ta off", "tb tb"],
  ]);
  await round(["a,c,ta,t"], ["ta,ta,1"]);
  expect([await owners(), await databases()]).toEqual([
    ["a ta active", "b tb active"],
    ["ta ta", "tb tb"],
  ]);
});

test("a query switches off what a file once added", async () => {
  const { p, round, owners } = await start();
  await p.map(["of_c", "a", "c", "ta"]);
  await round(["a,c,ta,false"]);
  expect(await owners()).toEqual(["a ta inactive"]);
});

test.each([
  ["in place", ["a,c,tb"]],
  ["beside an inactive row for its tenant", ["a,c,ta,false", "a,c,tb"]],
  ["under another account", ["a,c,ta,false", "a,c,tb,true,other"]],
])("a query does not move a store, even one with no rows: %s", async (_name, rows) => {
  const { round, owners } = await start(["a,c,ta"]);
  const report = await round(rows);
  expect(report.rows.map(({ reason }) => reason).join()).toMatch(/a query never moves a store/);
  expect(await owners()).toEqual(["a ta active"]);
});

test("a query changes a tenant's database only until it has data", async () => {
  const { p, round, databases } = await start(["a,c,ta"], ["ta,first"]);
  await round([], ["ta,second"]);
  await p.play(create("orders", order("o1", "a")));
  expect(await round([], ["ta,third"])).toMatchObject(only("refused", /would start empty/));
  expect(await databases()).toEqual(["ta second"]);
});

describe("a query does not undo", () => {
  const ROWS: [string[], string[]] = [["a,c,ta"], ["ta,ta", "tb,tb"]];

  test("a move, and follows the store once it agrees", async () => {
    const { p, round, owners } = await start(...ROWS);
    await moveStore(p.control, { source: "kds", store: "a", tenant: "tb", history: "keep" });
    expect(await round(...ROWS)).toMatchObject(only("overruled", /a command moved store a .*to tb/));
    expect(await owners()).toEqual(["a tb active"]);
    await round(["a,c,tb,false"]);
    expect(await owners()).toEqual(["a tb inactive"]);
  });

  test("a deactivation, also under another account", async () => {
    const { p, round, owners, databases } = await start(...ROWS);
    await p.map(["of_c", "a", "c", "ta", false]);
    await p.register(["ta"], false);
    expect(await round(...ROWS)).toMatchObject({ refused: 0, overruled: 2 });
    expect(await round(["a,c,ta,true,other"])).toMatchObject(only("refused", /inactive under another account/));
    expect([await owners(), await databases()]).toEqual([["a ta inactive"], ["ta ta off", "tb tb"]]);
  });

  test("an activation", async () => {
    const { p, round, owners } = await start(["a,c,ta,false"]);
    await p.map(["of_c", "a", "c", "ta"]);
    expect(await round(["a,c,ta,false"])).toMatchObject(only("overruled", /a command set status to active/));
    expect(await owners()).toEqual(["a ta active"]);
  });

  test("a pause", async () => {
    const { p, round } = await start(...ROWS);
    await switchTenant(p.control, "ta", "pause");
    await round(["a,c,ta", "b,c,ta"], ["ta,elsewhere"]);
    expect((await listTenants(p.control))[0]).toMatchObject({ tenant_database: "elsewhere", paused: true });
  });

  test("an ignore, under any account", async () => {
    const { p, round, owners } = await start(...ROWS);
    await ignoreStore(p.control, { source: "kds", store: "a" });
    for (const row of ["a,c,ta", "a,c,ta,true,other"])
      expect(await round([row])).toMatchObject(only("overruled", /is ignored/));
    expect(await owners()).toEqual(["a null ignored"]);
  });

  test("a company or a database, and alerts if that holds back another change", async () => {
    const { p, round, databases } = await start(["a,c,ta"], ["ta,queried"]);
    await setCompany(p.control, ["ta"], "right");
    await p.register(["ta"]);
    expect(await round(["a,c,ta"], ["ta,queried"])).toMatchObject({ refused: 0, overruled: 2 });
    expect(await round([], ["ta,queried,false"])).toMatchObject(only("refused", /tenant_database to ta/));
    expect([(await listMappings(p.control))[0].company_id, await databases()]).toEqual(["right", ["ta ta"]]);
  });

  test("an erasure, even for a new tenant", async () => {
    const { p, round, owners, databases } = await start(...ROWS);
    await startErasure(p.control, await planErasure(p.control, p.lake, "ta"));
    expect(await round(...ROWS)).toMatchObject({ refused: 0, overruled: 2 });
    expect(await round(["a,c,tb"])).toMatchObject(only("refused", /store a .*was erased/));
    expect([await owners(), await databases()]).toEqual([["a ta erased"], ["ta ta off", "tb tb"]]);
  });
});

test("on a source with accounts, the same store of another account is another store", async () => {
  const { round, owners } = await start(["a,c1,t1"], [], { account: { field: "source.name" } });
  expect(await round(["a,c1,t1", "a,c2,t2"])).toMatchObject({ refused: 0 });
  expect(await owners()).toEqual(["a t1 active", "a t2 active"]);
});

test("a database's values are taken as they are, and not as a spreadsheet's", async () => {
  const { owners } = await start(["west ,c,t1", "west,c,t2", '="7",c,t3', "42.00,c,t4"]);
  expect(await owners()).toEqual(['"west " t1 active', "42.00 t4 active", '="7" t3 active', "west t2 active"]);
});

test.each([
  ["tenant_id", /registry.tenants: the query lacks tenant_database/],
  ["tenant_id,tenant_database,is_active", /"is_active" looks like active/],
  ["tenant_id,tenant_database,tenant_id", /tenant_id twice/],
])("the columns %s fail the query", (header, cause) => {
  expect(() => linesOf("registry.tenants", resultOf(header, []), TENANTS, tenantLineOf)).toThrow(cause);
});

test.each([
  [{}, /registry: has no query/],
  [{ tenants: "select", timeout: "3m" }, /registry.timeout: expected at most 2m/],
  [{ tenants: "select", url: "mysql://db/app?useSSL=true" }, /registry.url: a mysql:\/\/ URL takes only/],
])("the settings %j are refused", (settings, cause) => {
  expect(() => configWith({ registry: { url: "postgres://db/app", ...settings } })).toThrow(cause);
});
