import { existsSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { check } from "../check/support.js";
import { startPostgres } from "../servers/postgres.js";
import { create, KDS_TABLES, order } from "../support/events.js";
import { workspace } from "../support/workspace.js";

let server: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  server = await startPostgres();
  await server.query("create user plain password 'xyzzy'");
});
afterAll(() => server.stop());

const like = (pattern) => expect.stringMatching(pattern);
const asPlain = (url) => url.replace("postgres:test-password", "plain:xyzzy");
const postgres = (url, isolation = "database") => ({ type: "postgres", url, isolation });

test("passes an empty PostgreSQL state and warehouse, and creates nothing in them", async () => {
  const url = await server.createDatabase("fresh");
  const work = workspace({ state: url, warehouses: { a: postgres(url), b: postgres(url, "schema") } });
  work.append([create("orders", order("o1", "north"))]);
  const inventory = async () =>
    (
      await server.query(
        `select nspname from pg_namespace union select relname from pg_class union select datname from pg_database
         union select rolname from pg_roles order by 1`,
        "fresh",
      )
    ).rows;
  const before = await inventory();
  expect(await check(work)).toMatchObject({ code: 0, found: { state: like(/not set up yet/) } });
  expect((await work.json("check", "--events", "events")).events.quarantined).toBe(1);
  expect(await inventory()).toEqual(before);
  expect(existsSync(work.path("data"))).toBe(false);
});

test("tells a wrong password, database, right or server apart", async () => {
  const url = await server.createDatabase("wrong");
  const replica = await server.createDatabase("replica");
  await server.query("alter database replica set default_transaction_read_only = on");
  const warehouses = {
    password: postgres(url.replace("test-password", "xyzzy")),
    absent: postgres(server.url("absent")),
    databases: postgres(asPlain(url)),
    schemas: postgres(asPlain(url), "schema"),
    replica: postgres(replica),
  };
  const work = workspace({ state: asPlain(url), warehouses });
  const { found, printed } = await check(work);
  expect(found).toMatchObject({
    state: like(/^FAIL: .*GRANT CREATE ON DATABASE/),
    "warehouses.password": like(/^FAIL: .*Correct the user and password in warehouses.password.url/),
    "warehouses.absent": like(/^FAIL: .*Create that database/),
    "warehouses.databases": like(/^FAIL: .*Give it CREATEDB/),
    "warehouses.schemas": like(/^FAIL: .*Give it CREATE on/),
    "warehouses.replica": like(/^FAIL: .*read-only/),
  });
  expect(printed).not.toMatch(/xyzzy|test-password/);

  work.configure({ state: replica });
  expect((await check(work)).found.state).toMatch(/^FAIL: .*read-only/);
  await server.query("create database latin encoding 'LATIN1' template template0");
  work.configure({ state: server.url("latin") });
  expect((await check(work)).found.state).toMatch(/^FAIL: .*encoding UTF8/);
});

test.each(["database", "schema"])("fails a warehouse that is not UTF-8, with isolation: %s", async (isolation) => {
  const name = `db_${isolation}`;
  await server.query(`create database ${name} encoding 'LATIN1' template template0`);
  const url = isolation === "schema" ? server.url(name) : server.url();
  const work = await workspace({ warehouses: { default: postgres(url, isolation) } }).map({ north: isolation });
  expect((await check(work)).found["warehouses.default"]).toMatch(`FAIL: The database ${name} has the encoding LATIN1`);
  work.append([create("orders", order("o1", "north", { note: "5 €" }))]);
  const { stdout, stderr } = await work.cli("run", "--once");
  expect(stdout + stderr).toContain("Use one with the encoding UTF8");
});

test("agrees with run on a used state, for a user with only the rights that it asks for", async () => {
  const url = asPlain(await server.createDatabase("used"));
  await server.query("grant create on database used to plain");
  const settings = { state: url, warehouses: { default: postgres(url, "schema") } };
  const work = workspace(settings);
  expect(await check(work)).toMatchObject({ code: 0, found: { "warehouses.default": like(/query needs CREATEROLE/) } });
  await work.map({ north: "t1" });
  work.append([create("orders", order("o1", "north"))]);
  await work.ok("run", "--once");
  expect(await check(work)).toMatchObject({ code: 0, found: { state: like(/holds 1 active/) } });
  expect((await work.json("check", "--events", "events")).tenants).toMatchObject([{ rows: { orders: 1 } }]);

  for (const [change, cause] of [
    [{ data_dir: "elsewhere" }, /^FAIL: .*Set data_dir/],
    [{ tables: { ...KDS_TABLES, orders: { key: "id", store: "store_guid" } } }, /^FAIL: tables.orders.key has changed/],
  ]) {
    work.configure({ ...settings, ...change });
    expect((await check(work)).found.configuration).toMatch(cause);
    expect((await work.cli("run", "--once")).code).toBe(2);
  }
});

test("fails a tenant's database that the user does not own", async () => {
  await server.createDatabase("db_theirs");
  const work = await workspace({ warehouses: { default: postgres(asPlain(server.url())) } }).map({ north: "theirs" });
  expect((await check(work)).found["warehouses.default"]).toMatch("FAIL: The user does not own the database db_theirs");
});

test("with --from, refuses a key that deletes do not carry, until its statement has run", async () => {
  const url = await server.createDatabase("keys");
  await server.query(
    `create table by_id (id int primary key, shop int);
     create table by_code (id int primary key, code text not null unique, shop int);
     create table by_pair (id int primary key, shop int);`,
    "keys",
  );
  const keyed = (key) => ({ key, store: "shop" });
  const tables = { by_id: keyed("id"), by_code: keyed("code"), by_pair: keyed(["shop", "id"]), elsewhere: keyed("id") };
  const work = workspace({ tables });
  work.append([]);
  const refused = await check(work, "--from", asPlain(url));
  expect(refused).toMatchObject({ code: 1, found: { tables: like(/^FAIL: public.by_code: .* not carry code/) } });
  expect(refused.printed).not.toContain("xyzzy");
  const statements = refused.found.tables.match(/ALTER TABLE .*?;/g);
  expect(statements).toEqual([
    'ALTER TABLE "public"."by_code" REPLICA IDENTITY USING INDEX "by_code_code_key";',
    'ALTER TABLE "public"."by_pair" REPLICA IDENTITY FULL;',
  ]);
  await server.query(statements.join(""), "keys");
  expect(await check(work, "--from", asPlain(url))).toMatchObject({
    code: 0,
    found: { tables: "ok: deletes carry the key in 3 table(s); not found, and so not tested: elsewhere" },
  });

  const misspelt = workspace({ tables: { by_id: keyed("ID") } });
  expect((await check(misspelt, "--from", url)).found.tables).toMatch(/^FAIL: .* no column ID/);
  expect((await check(work, "--from", server.url())).found.tables).toMatch(/^FAIL: .* none of the tables/);
  expect(await work.cli("check", "--from", url, "--events", "events")).toMatchObject({ code: 2 });
});

test("with --from, fails a misspelt exclude or hash, and reports a misspelt include or allow", async () => {
  const url = await server.createDatabase("policies");
  await server.query(`create table people (id int primary key, shop int, email text, "Phone" text)`, "policies");
  const checked = (policy, from = url) => {
    const work = workspace({ hash_key: "0f".repeat(32), tables: { people: { key: "id", store: "shop", ...policy } } });
    work.append([]);
    return check(work, "--from", from);
  };
  expect(await checked({ exclude: ["phone "], hash: ["EMAIL"] })).toMatchObject({
    code: 0,
    found: { policies: "ok: every name is a column, in 1 table(s)" },
  });
  expect(await checked({ include: ["id", "phone", "fax"], allow: ["fax"] })).toMatchObject({
    code: 0,
    found: { policies: like(/^ok: .* fax, which is under include\. public.*Did you mean Phone\?.*under allow\.$/) },
  });

  const leaking = await checked({ key: "ID", exclude: ["emial"], hash: ["ssn"], allow: ["fax"] });
  expect(leaking.found.tables).toMatch(/^FAIL: .* no column ID/);
  expect(leaking.found.policies).toMatch(/^FAIL: public.people has no column emial, .*exclude. Did you mean email\?/);
  expect(leaking.found.policies).toMatch(/ssn, which is under hash\. Correct.*fax, which is under allow/);
  expect(await checked({ hash: ["ssn"] })).toMatchObject({ code: 1, found: { tables: like(/^ok/) } });

  const unread = await checked({ exclude: ["email"] }, server.url("absent"));
  expect([unread.found.tables, unread.found.policies]).toEqual([like(/^FAIL: cannot read/), undefined]);
});
