import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { readQueries } from "../../src/registry/query/read.js";
import { filesIn, keys, settled, statusOf } from "../cli/support.js";
import { addressOf, send } from "../http/support.js";
import { startMariadb } from "../servers/mariadb.js";
import { startPostgres } from "../servers/postgres.js";
import { create, order } from "../support/events.js";
import { until, workspace } from "../support/workspace.js";

let postgres: Awaited<ReturnType<typeof startPostgres>>;
let mariadb: Awaited<ReturnType<typeof startMariadb>>;
beforeAll(async () => {
  [postgres, mariadb] = await Promise.all([startPostgres({ fsync: "off" }), startMariadb()]);
});
afterAll(() => Promise.all([postgres?.stop(), mariadb?.stop()]));

const QUERIES = {
  mappings: "select 'kds' as source, id as store_guid, 'c' || id as company_id, 't' || id as tenant_id from accounts",
  tenants: "select 't' || id as tenant_id, 'db_t' || id as tenant_database from accounts;",
};
const sources = { kds: { type: "file", path: "./events" } };
const BIG = "9007199254740993";
const UUID = "0a1b2c3d-0000-4000-8000-00000000000f";

let databases = 0;
async function application(kind: "postgres" | "mariadb", ...ids: string[]) {
  const server = kind === "postgres" ? postgres : mariadb;
  const name = `app_${++databases}`;
  await server.query(`create database ${name}`);
  const query = (sql: string) => server.query(sql, name);
  await query(`create table accounts (id bigint primary key); insert into accounts values (${ids.join("), (")})`);
  const url = server.url(name);
  const read = (settings: object) => readQueries({ url, every: 1000, timeout: 10_000, ...settings });
  return { url, query, read };
}

const storeFrom = (value: string, from = "") =>
  `select 'kds' as source, ${value} as store_guid, 'c' as company_id, 't' as tenant_id ${from}`;

describe.each(["postgres", "mariadb"] as const)("on %s", (kind) => {
  const isPostgres = kind === "postgres";

  test("check imports nothing, and a first run quarantines nothing", async () => {
    const { url } = await application(kind, "1", BIG);
    const space = workspace({ sources, registry: { url, ...QUERIES } });
    space.append([create("orders", order("o1", "1")), create("orders", order("o2", BIG))]);
    expect(await space.ok("check")).toMatch(/ok +registry +a run would add 2 tenant\(s\).* add 2 mapping\(s\)/);
    expect(filesIn(space.path("data"))).toEqual([]);

    const status = await space.json("run", "--once");
    expect(status).toMatchObject({ events: { routed: 2, quarantined: 0 }, registry: { error: null, refused: 0 } });
    expect([await keys(space, "t1", "orders"), await keys(space, `t${BIG}`, "orders")]).toEqual([["o1"], ["o2"]]);
  });

  test("values keep every digit and byte", async () => {
    const { query, read } = await application(kind, "1");
    const hex = UUID.replaceAll("-", "");
    await query(
      isPostgres
        ? `create table kinds as select 12345678901234567890.123456789::numeric(29, 9) as n, '${UUID}'::uuid as u,
             '\\x${hex}'::bytea as b, '\\xff00'::bytea as short, 'west'::char(6) as c, 7 as z, 'é '::text as t, false as off`
        : `create table kinds (n decimal(29, 9), u uuid, b binary(16), short varbinary(9), c char(6), z int(3) zerofill,
             t text character set latin1, off bit(1));
           insert into kinds values (12345678901234567890.123456789, '${UUID}', x'${hex}', x'ff00', 'west', 7, 'é ', 0)`,
    );
    const lines = [];
    for (const column of ["n", "u", "b", "short", "c", "z", "t"])
      lines.push(...(await read({ mappings: storeFrom(column, ", off as active from kinds") })).mappings.lines);
    const stores = ["12345678901234567890.123456789", UUID, UUID, "/wA=", "west", "7", "é "];
    expect(lines).toMatchObject(stores.map((store_guid) => ({ store_guid, active: false })));
  });

  test("both queries see one moment", async () => {
    const { query, read } = await application(kind, "1");
    const wait = isPostgres ? "pg_sleep(0.5)" : "sleep(0.5)";
    const reading = read({ ...QUERIES, tenants: `select 't' as tenant_id, 'd' as tenant_database, ${wait} as pause` });
    const running = isPostgres
      ? async () => (await query("select 1 from pg_stat_activity where wait_event = 'PgSleep'")).rowCount
      : async () => (await query("select 1 from information_schema.processlist where state = 'User sleep'")).length;
    await until("the first query runs", running, { everyMs: 10, timeoutMs: 5000 });
    await query("insert into accounts values (2)");
    expect((await reading).mappings.lines).toMatchObject([{ store_guid: "1" }]);
  });

  test("a query cannot write, and is bounded in rows and time", async () => {
    const { query, read } = await application(kind, "1");
    const writes = ["delete from accounts", "drop table accounts", "select 1; commit; delete from accounts"];
    if (isPostgres) {
      await query("create function wipe() returns int language sql as 'delete from accounts returning 1'");
      writes.push("select wipe()");
    }
    for (const tenants of writes) await expect(read({ tenants })).rejects.toThrow(/^registry.tenants: .*one SELECT/s);
    expect((await read(QUERIES)).tenants.lines).toHaveLength(1);

    const many = isPostgres ? "select generate_series(1, 100001)" : "select seq from seq_1_to_100001";
    await expect(read({ mappings: many })).rejects.toThrow(/^registry.mappings: it gives more than 100,000 rows/);
    const slow = isPostgres ? "select pg_sleep(60)" : "select 1 from accounts where sleep(60) = 0";
    await expect(read({ tenants: slow, timeout: 200 })).rejects.toThrow(/statement.*raise registry.timeout/);
  });

  test("errors hold no password, and a server that never answers is given up", async () => {
    const { url, read } = await application(kind, "1");
    const wrong = read({ ...QUERIES, url: url.replace("test-password", "xyzzy") });
    await expect(wrong).rejects.toThrow(/^registry.url: cannot connect: (?!.*xyzzy).*(password|denied)/);

    const silent = createServer((socket) => socket.resume()).listen(0, "127.0.0.1");
    await once(silent, "listening");
    const hung = read({ ...QUERIES, timeout: 50, url: url.replace(/:\d+\//, `:${silent.address().port}/`) });
    await expect(hung).rejects.toThrow(/^registry.url: .*(no answer within|ETIMEDOUT)/);
    // It closes only once the connection has.
    await once(silent.close(), "close");
  });
});

test("an error does not quote a value of the database", async () => {
  const { read } = await application("postgres", "1");
  const failing = read({ mappings: storeFrom("('secret' || id)::int", "from accounts") });
  await expect(failing).rejects.toThrow(/^registry.mappings: a value does not fit its type \(SQL state 22P02\)/);
});

test("run --once and check say what is refused, and fail when a query does", async () => {
  const { url, query } = await application("postgres", "1", "2");
  const mappings = QUERIES.mappings.replace("'t' || id", "nullif('t' || id, 't2')");
  const space = workspace({ sources, registry: { url, ...QUERIES, mappings } });
  const refusal = /store_guid=2 company_id=c2 tenant_id=""\W+tenant_id is blank/;
  expect(await space.cli("check")).toMatchObject({ code: 1, stdout: expect.stringMatching(refusal) });
  expect(await space.cli("run", "--once")).toMatchObject({ code: 0, stderr: expect.stringMatching(/1 refused row/) });

  await query("drop table accounts");
  space.append([create("orders", order("o1", "1"))]);
  const failure = /registry.tenants: relation "accounts" does not exist/;
  expect(await space.cli("run", "--once")).toMatchObject({ code: 1, stderr: expect.stringMatching(failure) });
  expect(await keys(space, "t1", "orders")).toEqual(["o1"]);
  const shown = await space.ok("status");
  expect(shown).toMatch(failure);
  expect(shown).toMatch(refusal);

  space.configure({ sources });
  expect((await space.json("run", "--once")).registry).toBeNull();
});

test("of two processes one runs the rounds, which outlast a failure and release a new account", async () => {
  const { url, query } = await application("postgres", "1");
  const state = await postgres.createDatabase("state");
  const space = workspace({ state, sources, registry: { url, ...QUERIES, every: "100ms" } });
  const runs = [space.start("run", "--port", "0"), space.start("run", "--port", "0")];
  const addresses = await Promise.all(runs.map(addressOf));
  for (const one of addresses) await until("it is ready", async () => (await send(one, "/readyz")).status === 200);
  const inState = async (sql) => (await postgres.query(sql, "state")).rows;
  expect(await inState("select action from tenant_cdc.audit")).toEqual([{ action: "registry import" }]);

  // A row's xmin changes with every write, even one of the same values.
  const written = () => inState("select meta.xmin::text, turn from tenant_cdc.meta, tenant_cdc.sources");
  await settled(space, 0);
  const before = await written();
  await sleep(600);
  expect(await written()).toEqual(before);

  await query("alter table accounts rename to away; insert into away values (2)");
  space.append([create("orders", order("o1", "1")), create("orders", order("o2", "2"))]);
  expect((await settled(space, 2)).events).toMatchObject({ routed: 1, quarantined: 1 });
  await until("the metric shows it", async () =>
    /registry_failing 1/.test((await send(addresses[0], "/metrics")).text),
  );
  const failing = runs.filter(({ output }) => output.stderr.includes("the registry queries failed"));
  expect(failing).toHaveLength(1);

  expect((await failing[0].stop()).code).toBe(0);
  await query("alter table away rename to accounts");
  await until("the other releases it", async () => (await statusOf(space)).events.routed === 2);
  expect((await settled(space, 2)).registry.error).toBeNull();
  await Promise.all(runs.map((run) => run.stop()));
  expect(await keys(space, "t2", "orders")).toEqual(["o2"]);
});
