import { once } from "node:events";
import { connect, createServer } from "node:net";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { UsageError } from "../../src/base/errors.js";
import { createLog } from "../../src/base/log.js";
import { warehouse as schema } from "../../src/config/warehouses.js";
import { openWarehouse } from "../../src/warehouse/open.js";
import { startPostgres } from "../servers/postgres.js";
import { create, order } from "../support/events.js";
import { MemoryLake } from "../support/memory-lake.js";
import { workspace } from "../support/workspace.js";
import { warehouseContract } from "../warehouse/contract.js";
import { removal, TABLES, TestTenant, targetOf, upsert } from "../warehouse/tenant.js";
import { time } from "../warehouse/values.js";

let server: Awaited<ReturnType<typeof startPostgres>>;
let url: string;

beforeAll(async () => {
  // Defaults that would print values wrongly, if the adapter relied on them.
  server = await startPostgres({
    timezone: "Asia/Kathmandu",
    datestyle: "German",
    bytea_output: "escape",
    fsync: "off",
  });
  await server.query("create user loader password 'loader-password' createdb createrole");
  await server.query("create database home owner loader");
  url = `postgres://loader:loader-password@127.0.0.1:${server.port}/home`;
});
afterAll(() => server.stop());

const open = (settings: object) =>
  openWarehouse(schema.parse({ type: "postgres", url, ...settings }), {
    tables: TABLES,
    lake: new MemoryLake(),
    log: createLog("silent"),
  });

async function loaded(settings: object) {
  const warehouse = await open(settings);
  onTestFinished(() => warehouse.close());
  const t = new TestTenant(warehouse);
  await t.load([upsert("t", "1", { v: "x" })]);
  return { warehouse, t };
}

describe.each(["database", "schema"])("isolation: %s", (isolation) => {
  describe("contract", () => warehouseContract(() => open({ isolation })));

  const admin = (t: TestTenant, sql: string) =>
    isolation === "database"
      ? server.query(sql, t.target.database)
      : server.query(`set search_path = "${t.target.database}"; ${sql}`, "home");

  test("a scrub takes removed values out of the statistics, of an emptied table too", async () => {
    const { warehouse, t } = await loaded({ isolation });
    const keys = ["2", "3", "4"];
    await t.load(["t", "u"].flatMap((table) => keys.map((key) => upsert(table, key, { v: "secret" }))));
    await admin(t, "analyze t, u");
    await t.load(["t", "u"].flatMap((table) => keys.map((key) => removal(table, key))));
    const sampled = "select tablename::text from pg_stats where most_common_vals::text like '%secret%' order by 1";
    expect(await t.query(sampled)).toEqual([["t"], ["u"]]);
    await warehouse.scrub(t.target);
    expect(await t.query(sampled)).toEqual([]);
    expect(await t.differences()).toEqual([]);
  });

  test("a row fails alone if its times, stored as text, outgrow a page", async () => {
    const { t } = await loaded({ isolation });
    const shape = Array.from({ length: 460 }, (_, at) => ({ ...time("NanoTimestamp"), field: `c${at}` }));
    const wide = `{${shape.map(({ field }) => `"${field}":1700000000123456789`)}}`;
    expect(await t.load([upsert("wide", "1", wide, shape), upsert("t", "2", { v: "y" })])).toHaveLength(1);
    expect(await t.rows("t")).toHaveLength(2);
  });

  test("a query runs as a role that has only its own tenant's tables", async () => {
    const { warehouse, t } = await loaded({ isolation });
    const other = new TestTenant(warehouse);
    await other.load([upsert("t", "1", { v: "other" })]);
    const [[[role]], [[otherRole]]] = [await t.query("select session_user"), await other.query("select session_user")];
    const theirs = other.target.database;
    for (const sql of [
      `select * from "${theirs}".t`,
      `select * from "${theirs}".public.t`,
      `select set_config('role', 'none', true), query_to_xml('select * from "${theirs}".t', true, true, '')`,
      "select set_config('role', 'loader', true)",
      `select set_config('role', '${otherRole}', true)`,
      "select set_config('session_authorization', 'loader', true)",
      "select set_config('transaction_read_only', 'off', true)",
      "reset role",
      "with gone as (delete from t returning *) select * from gone",
    ]) {
      await expect(t.query(sql), sql).rejects.toThrow(UsageError);
    }
    const right =
      isolation === "database"
        ? `has_database_privilege('${theirs}', 'connect')`
        : `has_schema_privilege('${theirs}', 'usage')`;
    expect(await t.query(`select ${right}, array[1.50, null]::text[], array[1, 2]`)).toEqual([
      [false, ["1.50", null], [1, 2]],
    ]);

    await warehouse.drop(t.target);
    const left = `select rolname from pg_roles where rolname = '${role}' union all select datname from pg_database where datname = '${t.target.database}'`;
    expect((await server.query(left)).rows).toEqual([]);
  });

  test("a reader has no password once its session is open, however many queries start at once", async () => {
    const { warehouse, t } = await loaded({ isolation, max_connections: 1 });
    const others = await Promise.all(Array.from({ length: 12 }, () => open({ isolation })));
    onTestFinished(async () => void (await Promise.all(others.map((other) => other.close()))));
    const columns = await Promise.all(others.map((other) => other.query(t.target, "table t", async (r) => r.columns)));
    expect(columns.map((names) => names.at(-1))).toEqual(others.map(() => "v"));

    const [[role]] = await t.query("select session_user");
    const passwords = async () => (await server.query(`select passwd from pg_shadow where usename = '${role}'`)).rows;
    expect(await warehouse.query(t.target, "select 1", passwords)).toEqual([{ passwd: null }]);
    await server.query(`alter user ${role} connection limit 0`);
    await expect(t.query("select 1")).rejects.toThrow("too many connections");
    expect(await passwords()).toEqual([{ passwd: null }]);
  });

  test("a load that fails halfway changes nothing, and its error holds no value", async () => {
    const { warehouse, t } = await loaded({ isolation });
    await admin(t, "alter table t alter v type integer using 1");
    const error = await t.load([upsert("first", "1", {}), upsert("t", "1", { v: "secret" })]).catch((error) => error);
    expect(error.message).toContain("22P02");
    expect(JSON.stringify([error, error.message])).not.toContain("secret");
    expect(await warehouse.ledger(t.target)).toMatchObject({ sequence: 1 });
    expect(await t.rows("t")).toEqual([["1", "1"]]);
  });

  test.each(["drop table _cdc_ledger", "update _cdc_ledger set catalog = '{'", "alter table _cdc_ledger drop epoch"])(
    "clear mends a database after %s, and keeps what users made",
    async (damage) => {
      const { warehouse, t } = await loaded({ isolation });
      await admin(t, `${damage}; create table mine (a int)`);
      await warehouse.clear(t.target);
      await t.load([upsert("t", "2", {})], (found) => expect(found).toBeNull());
      expect(await t.rows("t")).toEqual([["2"]]);
      await admin(t, "select a from mine");
    },
  );

  const exists = async (name: string) => {
    const names = isolation === "database" ? "datname from pg_database" : "nspname from pg_namespace";
    return (await server.query(`select ${names}`, "home")).rows.flatMap(Object.values).includes(name);
  };

  /** A tenant whose database or schema the user has made, with `sql` run in it. */
  async function prepared(sql: string) {
    const warehouse = await open({ isolation });
    onTestFinished(() => warehouse.close());
    const t = new TestTenant(warehouse);
    const owner = isolation === "database" ? "owner" : "authorization";
    await server.query(`create ${isolation} "${t.target.database}" ${owner} loader`, "home");
    await admin(t, sql);
    return { warehouse, t };
  }

  test("a shared name is never loaded, and dropping it does nothing", async () => {
    const { warehouse } = await loaded({ isolation });
    const names =
      isolation === "database"
        ? ["template1", "postgres", "home"]
        : ["public", "pg_catalog", "tenant_cdc", "tenant_cdc_jobs"];
    for (const name of names) {
      const [t, before] = [
        Object.assign(new TestTenant(warehouse), { target: targetOf("t", name) }),
        await exists(name),
      ];
      await expect(t.load([])).rejects.toThrow("a tenant cannot have");
      await warehouse.drop(t.target);
      expect(await exists(name)).toBe(before);
    }
  });

  test.each([
    "create table theirs (a int)",
    "create view theirs as select 1",
    "create function theirs() returns int return 1",
  ])("a place in use is not loaded, sealed or dropped: %s", async (sql) => {
    const { warehouse, t } = await prepared(sql);
    await warehouse.clear(t.target);
    await expect(t.load([upsert("t", "1", {})])).rejects.toThrow(/in use for something else: it holds \S+theirs/);
    await warehouse.drop(t.target);
    const left =
      "select to_regclass('_cdc_ledger') as ledger, has_database_privilege('public', current_database(), 'connect')";
    expect([await admin(t, left)].flat().at(-1).rows).toEqual([{ ledger: null, has_database_privilege: true }]);
    expect(await exists(t.target.database)).toBe(true);
  });

  test("an empty place that the user made is dropped only once it is loaded", async () => {
    const { warehouse, t } = await prepared(
      isolation === "database" ? "create extension pg_stat_statements" : "select",
    );
    await warehouse.drop(t.target);
    expect(await exists(t.target.database)).toBe(true);
    await t.load([upsert("t", "1", {})]);
    await admin(t, "create table mine (a int primary key); create view own as select * from t, mine");
    await warehouse.drop(t.target);
    expect(await exists(t.target.database)).toBe(false);
  });

  test("a copy of a loaded table does not make a place ours", async () => {
    const { warehouse, t } = await prepared("create table copy (_cdc_key text); create table theirs (a int)");
    await expect(t.load([])).rejects.toThrow("_cdc_ledger is missing");
    await expect(warehouse.drop(t.target)).rejects.toThrow("which tenant-cdc did not load");
  });

  test("a view stops a clear, and the error gives the next step", async () => {
    const { warehouse, t } = await loaded({ isolation });
    await admin(t, "create view own as select * from t");
    await expect(warehouse.clear(t.target)).rejects.toThrow("Drop the views on it");
  });
});

test("a loaded database is not dropped once it holds a state, or is the URL's", async () => {
  const { warehouse, t } = await loaded({});
  const moved = await open({ url: url.replace(/home$/, t.target.database) });
  await expect(moved.drop(t.target).finally(() => moved.close())).rejects.toThrow("Point it at another");
  await server.query("create schema tenant_cdc; create table tenant_cdc.meta (a int)", t.target.database);
  await expect(warehouse.drop(t.target)).rejects.toThrow("also holds a state");
});

test.each([
  "view outside.uses as select v from THEIRS",
  "materialized view outside.uses as select v from THEIRS",
  "table outside.uses (a THEIRS)",
  "function outside.uses() returns bigint return (select count(*) from THEIRS)",
])("a schema is not dropped from under a %s", async (object) => {
  const { warehouse, t } = await loaded({ isolation: "schema" });
  await server.query(`create schema outside; create ${object.replace("THEIRS", `"${t.target.database}".t`)}`, "home");
  const refusal = await warehouse.drop(t.target).catch((error) => error.message);
  await server.query("drop schema outside cascade", "home");
  expect(refusal).toMatch(/used from outside it, by outside.uses.*Drop each/);
  await warehouse.drop(t.target);
  expect(await warehouse.ledger(t.target)).toBeNull();
});

describe("tenants erase", () => {
  const on = (isolation: string) => ({ warehouses: { default: { type: "postgres", url, isolation } } });
  const places = async (name: string) =>
    (
      await server.query(
        `select 'database' as kind from pg_database where datname = '${name}'
         union all select 'schema' from pg_namespace where nspname = '${name}'`,
        "home",
      )
    ).rows.map(({ kind }) => kind);

  async function started(tenant: string, settings: object, database = `db_${tenant}`) {
    const work = await workspace(settings).map({ north: tenant });
    work.write("tenants.csv", `tenant_id,tenant_database\n${tenant},${database}\n`);
    await work.ok("tenants", "import", "tenants.csv");
    work.append([create("orders", order("o1", "north"))]);
    return { work, run: await work.cli("run", "--once") };
  }

  test.each([
    ["database", "state", "in use for something else"],
    ["schema", "public", "a tenant cannot have"],
  ])("finishes, and keeps the state, when the loader refused the %s %s", async (isolation, name, refusal) => {
    await server.query(`create database ${name} owner loader`);
    const { work, run } = await started("refused", { ...on(isolation), state: url.replace(/home$/, name) }, name);
    expect(run.stdout + run.stderr).toContain(refusal);
    expect(await work.ok("tenants", "erase", "refused")).toMatch(/^ {2}store ids +north$/m);
    expect(await work.json("tenants", "erase", "refused", "--yes")).toMatchObject({ erased: true });
    expect(await work.json("tenants", "list")).toMatchObject([{ erased: true }]);
  });

  test.each([
    ["database", "schema", "db_was_database"],
    ["schema", "database", "renamed"],
  ])("drops the %s that a change to %s left", async (from, to, name) => {
    const tenant = `was_${from}`;
    const { work } = await started(tenant, on(from));
    expect(await places(`db_${tenant}`)).toEqual([from]);
    work.configure(on(to));
    work.write("tenants.csv", `tenant_id,tenant_database\n${tenant},${name}\n`);
    await work.ok("tenants", "import", "tenants.csv");
    await work.ok("rebuild", tenant);
    await work.ok("run", "--once");
    expect(await work.json("tenants", "erase", tenant, "--yes")).toMatchObject({ erased: true });
    expect([await places(`db_${tenant}`), await places(name)]).toEqual([[], []]);
  });

  test("leaves and reports what another state loaded under the other isolation", async () => {
    await started("twin", on("database"));
    const { work } = await started("twin", on("schema"));
    const { code, stdout } = await work.cli("tenants", "erase", "twin", "--yes", "--json");
    expect([code, JSON.parse(stdout).not_erased]).toMatchObject([1, [{ reason: "other_isolation" }]]);
    expect(await places("db_twin")).toEqual(["database"]);
  });

  test("finishes, and drops nothing, when the schema is another tenant's", async () => {
    const { warehouse, t } = await loaded({ isolation: "schema" });
    const { work, run } = await started("late", on("schema"), t.target.database);
    expect(run.stdout + run.stderr).toContain("belongs to tenant");
    expect(await work.json("tenants", "erase", "late", "--yes")).toMatchObject({ erased: true });
    expect(await warehouse.ledger(t.target)).toMatchObject({ sequence: 1 });
  });

  test("passes over a database of the schema's name that shuts the login out", async () => {
    await server.query("create database db_shut");
    await server.query("revoke all on database db_shut from public");
    const { work } = await started("shut", on("schema"));
    expect(await work.json("tenants", "erase", "shut", "--yes")).toMatchObject({ erased: true });
    expect(await places("db_shut")).toEqual(["database"]);
  });
});

/** Forwards to the server, and can stop answering. */
async function relay() {
  const state = { hung: false, url: "" };
  const sockets = new Set<import("node:net").Socket>();
  const listener = createServer((near) => {
    const far = connect(server.port, "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from
        .on("data", (bytes) => state.hung || to.write(bytes))
        .on("end", () => to.end())
        .on("error", () => to.destroy());
    }
  }).listen(0, "127.0.0.1");
  await once(listener, "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    listener.close();
  });
  state.url = url.replace(String(server.port), String(listener.address().port));
  return state;
}

test("connections stay bounded over many tenants", async () => {
  const clients: pg.Client[] = [];
  let most = 0;
  const { connect } = pg.Client.prototype;
  const spy = vi.spyOn(pg.Client.prototype, "connect").mockImplementation(function () {
    clients.push(this);
    most = Math.max(most, clients.filter((client) => !client.connection.stream.destroyed).length);
    return connect.call(this);
  });
  onTestFinished(() => spy.mockRestore());
  const { warehouse } = await loaded({ max_connections: 3 });
  const tenants = Array.from({ length: 30 }, () => new TestTenant(warehouse));
  await Promise.all(tenants.map((t) => t.load([upsert("t", "1", {})])));
  expect(await Promise.all(tenants.map((t) => t.rows("t")))).toEqual(tenants.map(() => [["1"]]));
  expect(most).toBe(3);
});

test("a server that stops answering fails the load, with no password in the error", async () => {
  const link = await relay();
  const { t } = await loaded({ url: link.url, timeout: "2s", isolation: "schema" });
  link.hung = true;
  await expect(t.load([])).rejects.toThrow("did not answer");
  await expect(t.load([])).rejects.toThrow(/^cannot connect to the warehouse at 127.0.0.1:\d+: timeout expired$/);
  link.hung = false;
  await t.load([]);
});

test("a lock fails one tenant's load, and the others go on", async () => {
  const { warehouse, t } = await loaded({ timeout: "2s", isolation: "schema" });
  const holder = new pg.Client(url);
  await holder.connect();
  await holder.query(`begin; lock table "${t.target.database}".t`);
  const stuck = t.load([upsert("t", "2", {})]).catch((error) => error.message);
  await new TestTenant(warehouse).load([upsert("t", "1", {})]);
  expect(await stuck).toMatch(/timeout/);
  await holder.end();
  await t.load([upsert("t", "2", {})]);
});

test("a snapshot does not see a later load, and loads go on after a restart", async () => {
  const { warehouse, t } = await loaded({});
  await warehouse.snapshot(t.target, async (snapshot) => {
    await t.load([upsert("t", "2", { v: "y" })]);
    const keys = [];
    for await (const page of snapshot.read(snapshot.tables[0])) keys.push(...page.map((row) => row[2]));
    expect(keys).toEqual(["1"]);
  });
  await server.restart();
  await t.load([upsert("t", "3", {})]);
  expect(await t.differences()).toEqual([]);
});
