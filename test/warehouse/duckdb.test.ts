import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { UsageError } from "../../src/base/errors.js";
import { DuckDbWarehouse } from "../../src/warehouse/duckdb/warehouse.js";
import { scratchFolder } from "../support/folders.js";
import { warehouseContract } from "./contract.js";
import { customerObjectsContract } from "./customer-contract.js";
import { KEPT, loadAndRemove, REMOVED } from "./removed-values.js";
import { entry, single, TABLES, TestTenant, upsert, withhold } from "./tenant.js";
import { arrayOf, plain, time } from "./values.js";

describe("contract", () => warehouseContract(() => new DuckDbWarehouse(join(scratchFolder(), "it's a=[1]*"), TABLES)));

async function loaded() {
  const folder = scratchFolder();
  const log = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  const warehouse = new DuckDbWarehouse(folder, TABLES, log);
  onTestFinished(() => warehouse.close());
  const t = new TestTenant(warehouse);
  await t.load([upsert("t", "1", { v: "x" })]);
  return { folder, warehouse, t, log, file: join(folder, `${t.target.database}.duckdb`) };
}

async function edit(file: string, sql: string) {
  const instance = await DuckDBInstance.create(file);
  const connection = await instance.connect();
  const rows = (await connection.runAndReadAll(sql)).getRowsJson() as string[][];
  connection.closeSync();
  instance.closeSync();
  return rows;
}

describe("what a customer adds", () => {
  const files = new WeakMap<TestTenant, string>();
  const newTenant = () => {
    const home = scratchFolder();
    const t = new TestTenant(new DuckDbWarehouse(home, TABLES));
    onTestFinished(() => t.warehouse.close());
    files.set(t, join(home, `${t.target.database}.duckdb`));
    return t;
  };
  customerObjectsContract(newTenant, (t, sql) => edit(files.get(t), sql));
});

test("one large row that changes does not have the others written again, and dead ones do not pile up", async () => {
  const { t, file } = await loaded();
  const large = (key: number) => upsert("large", `${key}`, { v: `${t.sequence}`.padEnd(100_000, "x") });
  await t.load(Array.from({ length: 50 }, (_, key) => large(key)));
  const before = statSync(file).size;
  await t.load([large(1)]);
  expect(statSync(file).size - before).toBeLessThan(1_000_000);
  for (let round = 0; round < 16; round++) await t.load(Array.from({ length: 20 }, (_, key) => large(key)));
  expect(statSync(file).size).toBeLessThan(5 * before);
  expect(await t.differences()).toEqual([]);
});

const holds = (folder: string, text: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true }).some(
    (one) => one.isFile() && readFileSync(join(one.parentPath, one.name)).includes(text),
  );

/** Another process that runs `sql` on the file and keeps it open. */
async function holder(file: string, sql = "select 1") {
  const script = `(async () => {
    const instance = await require("@duckdb/node-api").DuckDBInstance.create(process.argv[1]);
    await (await instance.connect()).run(process.argv[2]);
    console.log("open");
    setInterval(() => instance, 1000);
  })()`;
  const child = spawn(process.execPath, ["-e", script, file, sql]);
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child.stdout, "data");
  return child;
}

test("a query reaches no other tenant and no file", async () => {
  const { folder, warehouse, t } = await loaded();
  const other = new TestTenant(warehouse);
  await other.load([upsert("t", "1", { v: "other" })]);
  const theirs = join(folder, `${other.target.database}.duckdb`);
  const [csv, out] = [join(folder, "a.csv"), join(folder, "out.csv")];
  writeFileSync(csv, "a\n1\n");
  for (const sql of [
    `attach '${theirs}' as o`,
    `from read_duckdb('${theirs}', table_name = 't')`,
    `from read_blob('${theirs}')`,
    `from read_csv('${csv}')`,
    `from '${csv}'`,
    `from glob('${folder}/*')`,
    `copy t to '${out}'`,
    `explain analyze copy t to '${out}'`,
    "set enable_external_access = true",
    `from query('attach ''${theirs}'' as o')`,
  ]) {
    await expect(t.query(sql), sql).rejects.toThrow(UsageError);
  }
  expect(existsSync(out)).toBe(false);
  expect(await t.query("select database_name from duckdb_databases() where not internal")).toEqual([
    [t.target.database],
  ]);
});

test("a query prints lists, bytes, instants and infinities exactly, and fails if a late row does", async () => {
  const { t } = await loaded();
  await t.load([single("a", "1", arrayOf(plain("bytes")), '["AP8="]'), single("b", "1", time("Date"), "-2147472692")]);
  const sql =
    "select a.v, b.v, timestamptz '2026-01-01 00:00:00.5+01', 'nan'::double, '-infinity'::timestamp_ns from a, b";
  expect(await t.query(sql)).toEqual([[["\\x00ff"], "infinity", "2025-12-31 23:00:00.5+00", "NaN", "-infinity"]]);
  expect(await t.query("select -0.25::decimal(2,2), '24:00:00'::time, date '0044-03-15 (BC)'")).toEqual([
    [-0.25, "24:00:00", "0044-03-15 (BC)"],
  ]);
  await expect(t.query("select if(range = 400000, error('late'), 1) from range(400001)")).rejects.toThrow("late");
});

test("a file that another program has open fails a load, and a reader waits for it", async () => {
  const { warehouse, t, file } = await loaded();
  const child = await holder(file);
  await expect(t.load([upsert("t", "2", {})])).rejects.toThrow(`is open in another program (PID ${child.pid})`);
  const waiting = Promise.all([warehouse.ledger(t.target), t.query("select v from t")]);
  setTimeout(() => child.kill("SIGKILL"), 200);
  expect(await waiting).toMatchObject([{ sequence: 1 }, [["x"]]]);
});

test("two warehouses on one folder in one process lose no commit", async () => {
  const { folder, t } = await loaded();
  const second = new DuckDbWarehouse(folder, TABLES);
  const twin = Object.assign(new TestTenant(second), { target: t.target });
  await Promise.all([2, 3, 4, 5, 6, 7].map((n) => (n % 2 ? t : twin).load([upsert("t", String(n), {})])));
  await second.close();
  expect(await t.rows("t")).toHaveLength(7);
});

test("a snapshot leaves the file free, and sees commits that are still in its log", async () => {
  const { folder, warehouse, t, file } = await loaded();
  const child = await holder(file, "insert into t select * from t");
  child.kill("SIGKILL");
  await once(child, "exit");
  expect(await t.differences()).toMatchObject([{ key: "1", kind: "extra" }]);
  await warehouse.snapshot(t.target, () => t.load([upsert("t", "1", { v: "y" })]));
  expect(await t.differences()).toEqual([]);
  await warehouse.close();
  expect(readdirSync(folder)).toEqual([`${t.target.database}.duckdb`]);
});

test("a load that fails halfway changes nothing, and its error holds no value", async () => {
  const { warehouse, t, file } = await loaded();
  await edit(file, "alter table t alter v type integer using 1");
  const error = await t.load([upsert("first", "1", {}), upsert("t", "1", { v: "secret" })]).catch((error) => error);
  expect(error.message).toMatch(/Conversion Error/);
  expect(error.message).not.toContain("secret");
  expect(await warehouse.ledger(t.target)).toMatchObject({ sequence: 1 });
  expect(await t.query("select table_name from duckdb_tables() where table_name !~ '_cdc_.*'")).toEqual([["t"]]);
});

test.each([
  ["overwritten", (file) => writeFileSync(file, "not a database")],
  ["emptied", (file) => truncateSync(file, 0)],
  ["cut short", (file) => truncateSync(file, 13_000)],
  ["scrambled", (file) => writeFileSync(file, readFileSync(file).fill(7, 12_288))],
  ["without its catalog", (file) => edit(file, "update _cdc_ledger set catalog = '{'")],
])("a file that is %s is reported, and clear mends it", async (_, damage) => {
  const { warehouse, t, file } = await loaded();
  await damage(file);
  await expect(t.load([])).rejects.toThrow(/is damaged.*rebuild/);
  await warehouse.clear(t.target);
  await t.load([upsert("t", "2", {})], (found) => expect(found).toBeNull());
  expect(await t.rows("t")).toEqual([["2"]]);
});

test("clear keeps what users made", async () => {
  const { t, file } = await loaded();
  await edit(file, "create table backup as from t");
  await t.rebuild([upsert("t", "2", {})]);
  expect(await t.query("select v from backup")).toEqual([["x"]]);
});

test.each([
  "drop table t_history",
  "alter table t_history drop column v",
  "alter table t_history alter v type integer using 1",
  "alter table t_history add column mine integer",
])("after %s, clear lets that history be filled again, and keeps the others", async (damage) => {
  const { warehouse, t, file } = await loaded();
  const history = [entry(1, upsert("t", "1", { v: "x" })), entry(2, upsert("u", "1", {}))];
  await t.send({ history });
  await edit(file, damage);
  await warehouse.clear(t.target);
  expect((await t.catalog()).map(({ name }) => name)).toEqual(["t", "u_history"]);
  await t.send({ history });
  expect([await t.history("t"), await t.orders("u")]).toMatchObject([[{ v: "x" }], [2]]);
});

test("a history with a damaged block or under a damaged ledger goes in a clear", async () => {
  const scramble = (file: string) => {
    const bytes = readFileSync(file);
    writeFileSync(file, bytes.fill(7, bytes.indexOf("value 1500."), bytes.indexOf("value 1500.") + 8));
  };
  for (const damage of [scramble, (file: string) => edit(file, "update _cdc_ledger set catalog = '{'")]) {
    const { warehouse, t, file } = await loaded();
    await t.send({ history: Array.from({ length: 3000 }, (_, n) => entry(n, upsert("t", "1", { v: `value ${n}.` }))) });
    await damage(file);
    await warehouse.clear(t.target);
    expect(existsSync(file)).toBe(false);
  }
});

test("a column that an index holds in place is emptied and logged, and goes once the index has", async () => {
  const { folder, warehouse, t, log, file } = await loaded();
  await t.load([upsert("t", "1", { v: REMOVED })]);
  await edit(file, "create index mine on t (v)");
  await t.amend(withhold("t", ["v"]));
  expect(await t.rows("t")).toEqual([["1", null]]);
  expect(log.warn.mock.calls).toMatchObject([
    [{ table: "t", column: "v", dependents: ["index mine"] }, expect.stringMatching(/emptied/)],
  ]);
  await warehouse.scrub(t.target);
  expect(holds(folder, REMOVED)).toBe(false);
  await edit(file, "drop index mine");
  await t.amend(withhold("t", ["v"]));
  expect(await t.rows("t")).toEqual([["1"]]);
});

test("after a scrub, no byte of the folder holds a removed value", async () => {
  const { folder, warehouse, t } = await loaded();
  await loadAndRemove(t);
  expect(holds(folder, REMOVED)).toBe(true);
  await warehouse.scrub(t.target);
  expect([holds(folder, REMOVED), holds(folder, KEPT)]).toEqual([false, true]);
});

test("200,000 entries are restated, and then removed by lists of their keys and orders", async () => {
  const { t } = await loaded();
  const orders = Array.from({ length: 200_000 }, (_, n) => n + 1);
  const count = async () => (await t.query("select count(*) from t_history"))[0][0];
  for (const first of [0, orders.length]) {
    await t.send({
      history: orders.map((n) => entry(first + n, upsert("t", `k${n}`, "{}"), { at: 1, restates: true })),
    });
  }
  expect(await count()).toBe(200_000);
  await t.amend({ kind: "entries", source: "kds", table: "t", orders: orders.map((n) => 2 * n) });
  expect(await count()).toBe(100_000);
  const keys = orders.slice(1).map((n) => `k${n}`);
  await t.amend({ kind: "rows", source: "kds", account: "acme", table: "t", keys, through: 200_000 });
  expect(await t.orders("t")).toEqual([1]);
});

test("what a killed process staged is removed at the next start", async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, ".tenant-cdc-1-1.staged"), "values");
  mkdirSync(join(folder, `.tenant-cdc-${process.pid}-1.db.duckdb.lock`));
  await new DuckDbWarehouse(folder, TABLES).close();
  expect(readdirSync(folder)).toEqual([]);
});

test("several tenants load tables of 1,600 columns at once", async () => {
  const { warehouse } = await loaded();
  const row = Object.fromEntries(Array.from({ length: 1600 }, (_, at) => [`c${at}`, "text"]));
  const tenants = [1, 2, 3, 4].map(() => new TestTenant(warehouse));
  expect(await Promise.all(tenants.map((t) => t.load([upsert("t", "1", row)])))).toEqual([[], [], [], []]);
  expect(await tenants[3].differences()).toEqual([]);
});

test("a loaded table that was dropped by hand points to rebuild", async () => {
  const { t, file } = await loaded();
  await edit(file, "drop table t");
  await expect(t.load([upsert("t", "2", {})])).rejects.toThrow(`tenant-cdc rebuild ${t.target.tenant.tenantId}`);
});

test("a table whose rows together outgrow the lowest memory limit is read, scrubbed and retyped", async () => {
  const { warehouse, t } = await loaded();
  const doc = { text: "x".repeat(150_000) };
  for (let first = 0; first < 2100; first += 300) {
    await t.load(Array.from({ length: 300 }, (_, at) => upsert("large", String(first + at), { doc })));
  }
  await warehouse.scrub(t.target);
  await t.load([upsert("large", "0", { doc: "now text" })]);
  const pages = await warehouse.snapshot(t.target, async ({ tables, read }) => {
    const lengths = [];
    for await (const page of read(tables[1])) lengths.push(page.length);
    return lengths;
  });
  expect(pages.reduce((sum, length) => sum + length)).toBe(2100);
  expect(Math.max(...pages)).toBeLessThan(200);
});

test("a table of a user's that cannot be copied is named as the cause when a scrub fails", async () => {
  const { warehouse, t, file } = await loaded();
  await edit(
    file,
    "create table emp (id int primary key, boss int references emp (id)); insert into emp values (1, null)",
  );
  await edit(file, "insert into emp values (2, 1)");
  await expect(warehouse.scrub(t.target)).rejects.toThrow("tables of your own");
});
