import { cpSync, rmSync } from "node:fs";
import { expect, it, onTestFinished } from "vitest";
import { startPostgres } from "../../servers/postgres.js";
import { freePort } from "../../servers/process.js";
import { until } from "../../support/workspace.js";
import { App, connect, SHOP, SHOP_TABLES, select, withPostgres } from "./support.js";

const postgres = withPostgres();

const slotOf = (app: App, what: string) =>
  app.sql(`select ${what} from pg_replication_slots where slot_name = '${app.name}'`).then((rows) => rows[0]?.[0]);

async function expectStopped(app: App, cause: RegExp) {
  for (const command of [["run", "--once"], ["run"], ["check"]]) {
    const { code, stdout, stderr } = await app.cli(...command);
    expect(code).toBe(1);
    expect(stdout + stderr).toMatch(cause);
    expect(stdout + stderr).toContain('"tenant-cdc snapshot app"');
  }
}

async function expectRecovered(app: App) {
  await app.ok("snapshot", "app");
  await app.ok("run", "--once");
  await app.expectShop();
  await app.expectClean();
}

const IN_THE_GAP =
  "delete from items where id = 20; update orders set shop = 'b' where id = 1; insert into items values (21, 2, 'new')";

it("keeps confirming while its tables are quiet", async () => {
  const app = await App.create(postgres.server);
  const port = await freePort();
  const run = app.start("run", "--port", `${port}`);
  await app.expectSoon("orders", "id");
  expect(await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()).toMatch(/held_log_bytes\{source="app"\} \d+/);
  await app.sql("create table busy as select generate_series(1, 200000)");
  const [[end]] = await app.sql("select pg_current_wal_lsn()::text");
  await until("the slot has passed the other table's log", () => slotOf(app, `confirmed_flush_lsn >= '${end}'`));
  expect((await app.json("status")).events.received).toBe(6);
  expect((await app.cli("sources", "release", "app")).stderr).toContain('Stop "tenant-cdc run"');
  await run.stop();

  await app.sql("insert into busy select generate_series(1, 200000)");
  expect((await app.json("status")).upstreams[0].held_log_bytes).toBeGreaterThan(10e6);
  expect(await app.ok("status")).toMatch(/keeps \d+ MB of log/);
});

it("stops when its slot is gone, and a snapshot recovers with nothing sent to a former owner", async () => {
  const many = "insert into orders select n, 'a' from generate_series(-60000, 0) n";
  const app = await App.create(postgres.server, SHOP + many);
  await app.ok("run", "--once");
  expect(await app.json("sources", "release", "app")).toMatchObject({ slot: app.name, publication: app.name });
  expect(
    await app.sql(
      `select from pg_publication union all select from pg_replication_slots where database = '${app.name}'`,
    ),
  ).toEqual([]);
  await app.sql(IN_THE_GAP);
  await expectStopped(app, /slot app_\d+ is gone/);

  await app.ok("snapshot", "app", "items");
  const run = app.start("run", "--once");
  await until("the new slot", () => slotOf(app, "confirmed_flush_lsn"), { everyMs: 10 });
  // The state has order 1 in store a until the snapshot of orders gets to it, which is last.
  await app.sql("insert into items values (11, 1, 'only for tb')");
  expect((await run.ended).code).toBe(0);
  await app.ok("run", "--once");
  await app.expectShop();
  expect(app.raw("tb")).toContain("only for tb");
  expect(app.raw("ta")).not.toContain("only for tb");
});

it("stops when its slot is ahead of a restored state", async () => {
  const app = await App.create(postgres.server);
  await app.ok("run", "--once");
  cpSync(app.path("data"), app.path("backup"), { recursive: true });
  await app.sql(IN_THE_GAP);
  await app.ok("run", "--once");
  rmSync(app.path("data"), { recursive: true });
  cpSync(app.path("backup"), app.path("data"), { recursive: true });
  await expectStopped(app, /ahead of the state/);
  for (const tenant of ["ta", "tb"]) await app.ok("rebuild", tenant);
  await expectRecovered(app);
});

it("stops when its publication was dropped", async () => {
  const app = await App.create(postgres.server);
  await app.ok("run", "--once");
  await app.sql(`drop publication ${app.name}; ${IN_THE_GAP}`);
  await expectStopped(app, /publication app_\d+ was dropped/);
  await expectRecovered(app);
});

it("stops when the server gives its slot up, and recovers on another server whose log is shorter", async () => {
  const [old, next] = await Promise.all([
    startPostgres({ fsync: "off", max_slot_wal_keep_size: "1MB" }),
    startPostgres({ fsync: "off" }),
  ]);
  onTestFinished(async () => void (await Promise.all([old.stop(), next.stop()])));
  const app = await App.create(old);
  await app.ok("run", "--once");
  await app.sql(IN_THE_GAP);
  await until("the slot is invalid", async () => {
    await app.sql("select pg_logical_emit_message(true, '', ''), pg_switch_wal(); checkpoint");
    return slotOf(app, "wal_status = 'lost'");
  });
  await expectStopped(app, /given up the slot/);
  await expectRecovered(app);

  const url = await next.createDatabase(app.name);
  await select(url, SHOP);
  app.setTables(SHOP_TABLES, {}, { url });
  Object.assign(app, { url });
  await expectStopped(app, /another server/);
  await expectRecovered(app);
  await app.sql("update orders set note = 'on the new server'");
  await app.ok("run", "--once");
  await app.expectShop();
});

it("does not take a slot that another state made", async () => {
  const app = await App.create(postgres.server);
  await app.ok("run", "--once");
  rmSync(app.path("data"), { recursive: true });
  const position = await slotOf(app, "confirmed_flush_lsn");
  const { code, stderr } = await app.cli("run", "--once");
  expect([code, stderr]).toEqual([2, expect.stringContaining("this state did not make it")]);
  expect(await slotOf(app, "confirmed_flush_lsn")).toBe(position);
  await app.ok("sources", "release", "app");
  await app.ok("run", "--once");
});

it("changes nothing in a database that it cannot read, and gives statements that mend each problem", async () => {
  const schema = `${SHOP} alter table items replica identity nothing; alter table orders enable row level security;
    create table notes (id int, shop text); create unlogged table drafts (id int primary key, shop text);
    create role reader login password 'secret-word'`;
  const tables = { ...SHOP_TABLES, notes: { key: "id", store: "shop" }, drafts: { key: "id", store: "shop" } };
  const app = await App.create(postgres.server, schema, tables);
  app.setTables(tables, {}, { url: app.url.replace(/\/\/.*@/, "//reader:secret-word@") });
  const refused = await app.cli("run", "--once");
  expect(refused.code).toBe(2);
  expect(refused.stderr).not.toContain("secret-word");
  expect(await app.sql("select from pg_publication")).toEqual([]);
  await app.sql("delete from items where id = 30");

  const { checks } = JSON.parse((await app.cli("check", "--json")).stdout);
  const statements = checks.find(({ name }) => name === "sources.app").detail.match(/(ALTER|GRANT|CREATE) [^;]+;/g);
  for (const part of [
    "REPLICATION",
    "REPLICA IDENTITY DEFAULT",
    "BYPASSRLS",
    "GRANT SELECT",
    "PRIMARY KEY",
    "SET LOGGED",
    "PUBLICATION",
  ]) {
    expect(statements.join("")).toContain(part);
  }
  await app.sql(statements.join(""));
  await app.ok("check");
  await app.ok("run", "--once");
  await app.expectShop();
  expect((await app.json("sources", "release", "app")).left_to_owner).toContain("DROP PUBLICATION");
});

it("refuses a server without a logical log, and one whose commits would wait for it", async () => {
  const server = await startPostgres({
    fsync: "off",
    wal_level: "replica",
    synchronous_standby_names: "'*'",
    synchronous_commit: "local",
  });
  onTestFinished(() => server.stop());
  const { code, stderr } = await (await App.create(server)).cli("run", "--once");
  expect(code).toBe(2);
  expect(stderr).toContain("ALTER SYSTEM SET wal_level = logical;");
  expect(stderr).toContain("synchronous_standby_names");
});

it("compares the state with the source, and raises no alarm under writes", async () => {
  const many = "insert into orders select n, substr('ab', n % 2 + 1, 1) from generate_series(100, 20000) n";
  const app = await App.create(postgres.server, SHOP + many);
  await app.ok("run", "--once");
  const writer = await connect(app.url);
  const underWrites = async () => {
    const verify = app.start("verify", "--against-source", "--json");
    while (verify.isRunning()) {
      const id = 100 + Math.floor(Math.random() * 20000);
      await writer.query(`update orders set note = random() where id = ${id}; delete from orders where id = ${id + 1};
        insert into orders values (${id + 2}, 'a') on conflict do nothing`);
    }
    const { code, stdout } = await verify.ended;
    return { code, ...JSON.parse(stdout).sources[0] };
  };
  const alone = await underWrites();
  expect(alone).toMatchObject({ code: 0, differences: [], error: null });
  expect(alone.in_flight).toBeGreaterThan(0);
  const run = app.start("run");
  expect(await underWrites()).toMatchObject({ code: 0, differences: [], error: null });
  await run.stop();

  const publish = (kinds: string) => app.sql(`alter publication ${app.name} set (publish = '${kinds}')`);
  await publish("truncate");
  await app.sql(
    "delete from items where id = 20; update items set note = 'other' where id = 10; insert into items values (31, 3)",
  );
  await publish("insert, update, delete, truncate");
  await app.ok("run", "--once");
  const found = await underWrites();
  expect(found.code).toBe(1);
  expect(found.differences.sort((a, b) => a.key - b.key)).toEqual([
    { kind: "different", table: "items", key: "10", columns: ["note"] },
    { kind: "extra", table: "items", key: "20", columns: [] },
    { kind: "missing", table: "items", key: "31", columns: [] },
  ]);
  expect((await app.cli("sweep", "app", "items")).stderr).toContain("tenant-cdc snapshot app items");
  await app.ok("snapshot", "app", "items");
  await app.ok("run", "--once");
  await app.expectClean();
});
