import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import pg from "pg";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { UsageError } from "../../src/base/errors.js";
import { warehouse as schema } from "../../src/config/warehouses.js";
import { openWarehouse } from "../../src/warehouse/open.js";
import { startPostgres } from "../servers/postgres.js";
import { create, order } from "../support/events.js";
import { MemoryLake } from "../support/memory-lake.js";
import { workspace } from "../support/workspace.js";
import { warehouseContract } from "../warehouse/contract.js";
import { customerObjectsContract } from "../warehouse/customer-contract.js";
import { KEPT, loadAndRemove, REMOVED } from "../warehouse/removed-values.js";
import { entry, removal, TABLES, TestTenant, targetOf, upsert, withhold } from "../warehouse/tenant.js";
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

const log = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
beforeEach(() => void log.warn.mockClear());

/** The relations of a database that have `text` anywhere in their files. A file that belongs to none gives its own name. */
async function holders(database: string, text: string) {
  await server.query("checkpoint");
  const sql = `select current_setting('data_directory') || '/base/' || oid as folder from pg_database where datname = '${database}'`;
  const [{ folder }] = (await server.query(sql)).rows;
  const { rows } = await server.query(
    "select relname, pg_relation_filenode(oid)::text as node from pg_class",
    database,
  );
  return readdirSync(folder)
    .filter((file) => readFileSync(join(folder, file)).includes(text))
    .map((file) => rows.find(({ node }) => node === file)?.relname ?? file);
}

/** Holds a snapshot, and no lock on any table. */
async function oldSnapshot(database: string) {
  const client = new pg.Client(server.url(database));
  await client.connect();
  onTestFinished(() => client.end());
  await client.query("begin isolation level repeatable read; select 1");
  return client;
}

const open = (settings: object) =>
  openWarehouse(schema.parse({ type: "postgres", url, ...settings }), {
    tables: TABLES,
    lake: new MemoryLake(),
    log,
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

  test.each([
    "drop table t_history",
    "alter table t_history drop column v",
    "alter table t_history alter v type integer using 1",
  ])("after %s, clear lets that history be filled again, and keeps the others", async (damage) => {
    const { warehouse, t } = await loaded({ isolation });
    const history = [entry(1, upsert("t", "1", { v: "x" })), entry(2, upsert("u", "1", {}))];
    await t.send({ history });
    await admin(t, `${damage}; create view own as select * from u_history`);
    await warehouse.clear(t.target);
    expect((await t.catalog()).map(({ name }) => name)).toEqual(["t", "u_history"]);
    await t.send({ history });
    expect([await t.history("t"), await t.orders("u")]).toMatchObject([[{ v: "x" }], [2]]);
  });

  test("what a view depends on is emptied and logged, and goes once the view has", async () => {
    const { t } = await loaded({ isolation });
    const row = upsert("t", "1", { v: "x", w: "y" });
    await t.send({ changes: [row], history: [entry(1, row)] });
    await admin(t, "create view own as select v from t; create view past as select * from t_history");
    await admin(t, "create index on t (w); alter table t add check (w <> '')");
    const amendments = [withhold("t", ["v", "w"]), { kind: "history", table: "t" } as const];
    await t.amend(...amendments);
    expect([await t.rows("t"), await t.history("t")]).toEqual([[["1", null]], []]);
    expect(log.warn.mock.calls.map(([fields]) => fields)).toMatchObject([
      { table: "t", column: "v", dependents: [expect.stringMatching(/own$/)] },
      { table: "t_history", dependents: [expect.stringMatching(/past$/)] },
    ]);
    await admin(t, "drop view own, past");
    const { catalog } = await t.amend(...amendments);
    expect(catalog).toMatchObject([{ name: "t", columns: [] }]);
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
      await t.send({ history: [entry(1, upsert("t", "1", {}))] });
      await admin(t, `${damage}; create table mine (a int)`);
      await warehouse.clear(t.target);
      await t.load([upsert("t", "2", {})], (found) => expect(found).toBeNull());
      expect(await t.rows("t")).toEqual([["2"]]);
      await t.send({ history: [entry(1, upsert("t", "2", {}))] });
      expect(await t.history("t")).toMatchObject([{ _cdc_key: "2" }]);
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

  test("a view on a table that was altered stops a clear, and the error names it", async () => {
    const { warehouse, t } = await loaded({ isolation });
    await admin(t, "create view own as select * from t; alter table t add extra int");
    await expect(warehouse.clear(t.target)).rejects.toThrow(/table t was altered.* Drop \S*own first/);
  });
});

describe("a customer's database", () => {
  let warehouse: Awaited<ReturnType<typeof open>>;
  beforeAll(async () => {
    warehouse = await open({ isolation: "database" });
    await server.query("create role customer; create role analyst; create role auditor");
  });
  afterAll(() => warehouse.close());
  const newTenant = () => new TestTenant(warehouse);
  const run = async (t: TestTenant, sql: string, role = "loader"): Promise<string[][]> =>
    [await server.query(`set role ${role}; ${sql}`, t.target.database)].flat().at(-1).rows.map(Object.values);
  const row = (key: string, values: object) => upsert("declared", key, { id: key, ...values });
  const typesOf = async (t: TestTenant) => (await t.catalog())[0].columns.map(({ sqlType }) => sqlType);
  const indexesOf = async (t: TestTenant) =>
    (
      await run(t, "select substring(indexdef from 'USING .*') from pg_indexes where tablename = 'declared' order by 1")
    ).flat();

  customerObjectsContract(newTenant, run);

  test("its view keeps its owner, grants and options, once the login may act for it", async () => {
    const t = newTenant();
    await t.load([row("1", { n: 1 })]);
    await run(
      t,
      `grant all on schema public to customer; grant select on declared to customer;
      alter default privileges grant select on tables to auditor`,
    );
    await run(
      t,
      `create view mine with (security_barrier) as select id, n from declared; comment on view mine is 'it''s mine';
      grant select (n) on mine to analyst with grant option; grant select on mine to public`,
      "customer",
    );
    const facts = `select relname, relowner::regrole::text, relacl::text, reloptions::text, obj_description(oid),
      (select string_agg(attacl::text, '') from pg_attribute where attrelid = c.oid) from pg_class c where relname in ('mine', 'declared') order by 1`;
    const before = await run(t, facts);
    await t.rebuild();
    await expect(t.load([row("2", { n: 1.5 })])).rejects.toThrow(/mine cannot be kept .*GRANT customer TO loader/);
    await server.query("grant customer to loader");
    await t.load([row("2", { n: 1.5 })]);
    expect(await run(t, "select sum(n)::text from mine", "analyst")).toEqual([["2.5"]]);
    expect(await run(t, facts)).toEqual(before);
  });

  test.each([
    ["create materialized view theirs as select n from declared", "is not a plain view"],
    ["create view theirs as select sum(n) from declared", "sum\\(text\\) does not exist"],
    ["create domain d as int; create view theirs as select n, '{1}'::d[] from declared", "not built in"],
    ["create policy theirs on declared using (n > 0)", "policy"],
  ])("what cannot be kept is named: %s", async (sql, cause) => {
    const t = newTenant();
    await t.load([row("1", { n: 1 })]);
    await run(t, sql);
    await expect(t.load([row("2", { n: "words" })])).rejects.toThrow(new RegExp(`theirs.* cannot be kept.*${cause}`));
  });

  const FUNCTIONS = `create function skip() returns trigger language plpgsql as 'begin return null; end';
    create function refuse() returns trigger language plpgsql as 'begin raise exception ''no''; end'`;
  const OBJECTS = `select (select string_agg(tgname || tgenabled::text, '') from pg_trigger where not tgisinternal),
    (select string_agg(ev_enabled::text, '') from pg_rewrite where rulename = 'theirs'),
    (select string_agg(conname, '' order by conname) from pg_constraint where connamespace = 'public'::regnamespace),
    (select bool_or(relforcerowsecurity) from pg_class)`;
  const leaver = { ...removal("declared", "1"), leaves: true };

  test.each([
    "create trigger theirs before delete on declared for each row execute function skip()",
    "create trigger theirs before insert or update on declared for each row execute function skip()",
    "create trigger theirs after delete or update or truncate on declared execute function refuse()",
    "create trigger theirs after insert on _cdc_ledger execute function refuse()",
    "create constraint trigger theirs after delete on declared initially deferred for each row execute function refuse()",
    `create table log (id text); create function note() returns trigger language plpgsql as 'begin insert into log values (1); return null; end';
      create trigger theirs after delete on declared for each row execute function note()`,
    "create publication theirs for table declared",
    "create rule theirs as on delete to declared do instead nothing",
    "alter table declared enable row level security, force row level security",
    "create view v as select secret from declared; alter table declared add check (secret is not null)",
    `alter table declared add unique (id); create table notes (about text references declared (id) initially deferred);
      insert into notes values ('1')`,
  ])("nothing that must go is kept by this, and it stays itself: %s", async (sql) => {
    const t = newTenant();
    await t.load([row("1", { secret: "x" }), row("2", { secret: "y" })]);
    await run(t, `${FUNCTIONS}; ${sql}`);
    const before = await run(t, OBJECTS);
    await t.load([leaver]);
    await t.amend(withhold("declared", ["secret"]));
    await warehouse.scrub(t.target);
    const left = await run(
      t,
      "select jsonb_strip_nulls(to_jsonb(d)) - '{_cdc_source,_cdc_account,_cdc_key}'::text[] from declared d",
      "none",
    );
    expect(left).toEqual([[{ id: "2" }]]);
    expect([await run(t, OBJECTS), log.warn.mock.calls.filter(([{ dropped }]) => dropped)]).toEqual([before, []]);
  });

  test.each([
    "create trigger theirs before delete on declared for each row execute function skip()",
    "alter table declared enable row level security, force row level security; create policy p on declared for select using (true)",
    "create publication theirs for table declared",
  ])("a new version replaces the earlier one despite this: %s", async (sql) => {
    const t = newTenant();
    await t.load([row("1", { n: 1 })]);
    await run(t, `${FUNCTIONS}; ${sql}`);
    await t.load([row("1", { n: 2 })]);
    expect(await t.differences()).toEqual([]);
  });

  test.each(["alter table declared add constraint one unique (id)", "create unique index one on declared (id)"])(
    "a foreign key that the login may not make again is dropped for a row that has left, and named: %s",
    async (unique) => {
      const t = newTenant();
      await t.load([row("1", {})]);
      await run(t, `${unique}; grant all on schema public to auditor; grant references on declared to auditor`);
      const theirs = "create table notes (about text constraint theirs references declared (id))";
      await run(t, `${theirs}; insert into notes values ('1')`, "auditor");
      await t.load([leaver]);
      expect([await t.rows("declared"), await run(t, "select to_regclass('one')::text")]).toEqual([[], [["one"]]]);
      expect(log.warn.mock.calls).toMatchObject([[{ dropped: ["constraint theirs on public.notes"] }, /dropped/]]);
    },
  );

  test("a staged table shows a customer no rows, and a view on it is named", async () => {
    const t = newTenant();
    await t.load([row("1", {})]);
    await run(t, "alter default privileges grant select on tables to analyst");
    const rebuilt = t.rebuild(undefined, async () => {
      const [[staged]] = await run(t, "select tablename from pg_tables where tablename ^@ '_cdc_next_'");
      expect(await run(t, `select id from ${staged}`, "analyst")).toEqual([]);
      await run(t, `create view theirs as select id from ${staged}`);
    });
    await expect(rebuilt).rejects.toThrow(/Drop \S*theirs first/);
  });

  test("a customer's function is not called in place of a built-in one", async () => {
    const t = newTenant();
    const shape = [{ field: "tags", type: "array", items: { type: "string" } }];
    await t.load([upsert("declared", "1", { tags: ["a"] }, shape)]);
    await run(t, "grant all on schema public to customer");
    await run(
      t,
      `create function to_json(text[]) returns json language sql as $$select '"theirs"'::json$$`,
      "customer",
    );
    expect(await t.rows("declared")).toEqual([["1", '["a"]']]);
  });

  test("JSON is jsonb until a value would not survive that, and keys and vias are indexed", async () => {
    const t = newTenant();
    const json = { type: "string", name: "io.debezium.data.Json" };
    const shape = ["a", "b", "c"].map((field) => ({ ...json, field }));
    const values = (key: string, more: object) => upsert("declared", key, { id: key, ...more }, shape);
    const plain = '{"z": 1e2, "id": "1e2345:", "a": [{"\\\\u0000": 12345678901234567890.10}]}';
    await t.load([values("1", { parent_id: 7, share: 0.5, a: plain, b: plain, c: plain })]);
    expect(await typesOf(t)).toEqual(["text", "bigint", "numeric", "jsonb", "jsonb", "jsonb"]);
    expect(await run(t, "select count(*)::text from (select distinct * from declared) rows")).toEqual([["1"]]);
    expect(await indexesOf(t)).toEqual(["USING btree (parent_id)", "USING hash (_cdc_key)", "USING hash (id)"]);
    await t.load([values("2", { a: '{"x": {"k": 1, "k": 2}}', b: '"\\u0000"', c: "1e999999" })]);
    expect((await typesOf(t)).slice(3)).toEqual(["json", "json", "json"]);
    expect(await t.differences()).toEqual([]);
    await t.load([values("3", { parent_id: randomBytes(5000).toString("hex") })]);
    expect(await indexesOf(t)).toContain("USING spgist (parent_id)");
  });

  test("one of format 1 gets those types and indexes, except where a value or a view forbids it", async () => {
    const t = newTenant();
    await t.load([row("1", { share: 0.5, a: {}, b: {}, c: {} })]);
    await run(
      t,
      `alter table declared alter share type decimal(38,1), alter a type json, alter b type json, alter c type json;
      update declared set b = '{"k": 1, "k": 2}'; create view theirs as select json_typeof(c) from declared;
      drop table _cdc_status, _cdc_failed_rows; alter table declared drop id, add id text;
      update _cdc_ledger set format = 1,
        catalog = replace(replace(replace(catalog, ',"plain":true', ''), 'jsonb', 'json'), '"numeric"', '"decimal(38,1)"')`,
    );
    await t.load([row("2", { c: {} })]);
    expect(await typesOf(t)).toEqual(["text", "numeric", "jsonb", "json", "json"]);
    expect(await indexesOf(t)).toContain("USING hash (id)");
    expect(await run(t, "select table_name from _cdc_status")).toEqual([["declared"]]);
  });
});

describe("scrub", () => {
  // Uncompressed, so that a search of the bytes can find the samples.
  const analyze = (t: TestTenant) =>
    server.query(
      `set allow_system_table_mods = on;
       alter table pg_statistic ${[1, 2, 3].map((n) => `alter stavalues${n} set storage external`)};
       analyze t, t_history, u_history`,
      t.target.database,
    );

  test("leaves no removed value in any file of the tenant's database, and keeps views and grants", async () => {
    const { warehouse, t } = await loaded({});
    const { database } = t.target;
    await loadAndRemove(t, () => analyze(t));
    await server.query("create view own as select * from t; grant select on t to public", database);
    const before = [await t.rows("t"), await t.history("t")];
    const kinds = [/^t$/, /^t_history$/, /^pg_statistic$/, /^pg_toast_(?!2619)/, /^_cdc_key_/];
    expect(await holders(database, REMOVED)).toEqual(
      expect.arrayContaining(kinds.map((one) => expect.stringMatching(one))),
    );
    await warehouse.scrub(t.target);
    expect(await holders(database, REMOVED)).toEqual([]);
    expect(await holders(database, KEPT)).toEqual(expect.arrayContaining(["t", "t_history"]));
    expect([await t.rows("t"), await t.history("t")]).toEqual(before);
    const kept = "select count(*)::int, has_table_privilege('public', 't', 'select') as may from own";
    expect((await server.query(kept, database)).rows).toEqual([{ count: before[0].length, may: true }]);
    expect(log.warn).not.toHaveBeenCalled();
  });

  test("an older snapshot keeps nothing in the tables, and the samples that it keeps are reported", async () => {
    const { warehouse, t } = await loaded({});
    const { database } = t.target;
    const old = await oldSnapshot(database);
    await loadAndRemove(t, () => analyze(t));
    await warehouse.scrub(t.target);
    expect((await holders(database, REMOVED)).filter((name) => !/^pg_(statistic|toast_2619)$/.test(name))).toEqual([]);
    expect(log.warn.mock.calls[0][1]).toContain("VACUUM FULL pg_statistic");
    await old.query("rollback");
    await warehouse.scrub(t.target, []);
    expect(await holders(database, REMOVED)).toEqual([]);
  });

  test("rewrites only the named tables and their histories, and names one that is in use", async () => {
    const { warehouse, t } = await loaded({ timeout: "3s" });
    const changes = ["t", "u"].map((table) => upsert(table, "1", { v: REMOVED }));
    await t.send({ changes, history: changes.map((change, at) => entry(at, change)) });
    await t.amend(withhold("t", ["v"], 9), withhold("u", ["v"], 9));
    const reader = await oldSnapshot(t.target.database);
    await reader.query("select from u");
    await expect(warehouse.scrub(t.target, ["u"])).rejects.toThrow(/table u cannot be rewritten.*End the transactions/);
    await reader.query("rollback");
    await warehouse.scrub(t.target, ["t"]);
    expect((await holders(t.target.database, REMOVED)).sort()).toEqual(["u", "u_history"]);
  });

  test("a query that waits for a rewrite sees the table's rows", async () => {
    const { t } = await loaded({});
    await t.query("select 1");
    const writer = await oldSnapshot(t.target.database);
    await writer.query("create temp table live as table t; truncate t; insert into t table live");
    const answer = t.query("select v from t");
    const waiting = async () => (await server.query("select from pg_locks where not granted")).rowCount;
    await vi.waitFor(async () => expect(await waiting()).toBe(1), { timeout: 9000 });
    await writer.query("commit");
    expect(await answer).toEqual([["x"]]);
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
