import { expect, it } from "vitest";
import { until } from "../../support/workspace.js";
import { App, connect, LARGE, SHOP, SHOP_TABLES, withPostgres } from "./support.js";

const postgres = withPostgres();
const ITEMS = "order_id in (select id from orders where shop = $store)";

it("reads parents first, and publishes only the configured tables", async () => {
  const app = await App.create(postgres.server, `${SHOP} create table logs (line text)`);
  const { stderr } = await app.cli("run", "--once");
  const read = stderr.split("\n").filter((line) => line.includes('"read the table"'));
  expect(read.map((line) => JSON.parse(line))).toMatchObject([
    { table: "orders", rows: 3 },
    { table: "items", rows: 3 },
  ]);
  expect((await app.json("status")).events).toMatchObject({ received: 6, routed: 6 });
  expect(await app.sql("select tablename from pg_publication_tables order by 1")).toEqual([["items"], ["orders"]]);
  await app.expectShop();
});

it("follows moves, key changes, deletes and truncates", async () => {
  const app = await App.create(postgres.server);
  await app.ok("run", "--once");
  await app.sql(`update orders set shop = 'b' where id = 1; delete from items where id = 20;
    update orders set id = 4 where id = 3; update items set order_id = 4 where id = 30`);
  await app.ok("run", "--once");
  await app.expectShop();
  await app.sql(
    "truncate orders, items; insert into orders values (7, 'a', 'new'); insert into items values (70, 7, 'egg')",
  );
  await app.ok("run", "--once");
  await app.expectShop();
  await app.expectClean();
});

it("fills a column that is added with a default, and reads nothing again for one without", async () => {
  const app = await App.create(postgres.server);
  await app.ok("run", "--once");
  await app.sql("alter table orders add plain text");
  await app.ok("run", "--once");
  await app.sql("vacuum full orders");
  await app.ok("run", "--once");
  expect((await app.json("status")).events.received).toBe(6);

  await app.sql("alter table orders add size int not null default 5");
  await app.ok("run", "--once");
  await app.expectLoaded("orders", "id, size");

  const run = app.start("run");
  await app.sql("alter table items add code uuid default gen_random_uuid(); update items set note = 'x' where id = 10");
  await app.expectSoon("items", "id, note, code", ITEMS);
  await app.sql("alter table orders rename note to remark; alter table orders alter size type bigint using size * id");
  await app.sql("insert into orders values (9, 'b', 'late')");
  await app.expectSoon("orders", "id, remark, size");
  expect((await run.stop()).code).toBe(0);

  await app.sql("alter table orders alter size type bigint using size + 1");
  await app.ok("run", "--once");
  await app.expectLoaded("orders", "id, size");
  await app.expectClean();
  expect((await app.json("status")).drift).toEqual([]);
});

it("reads a table that is added later, with what a transaction that was open then wrote", async () => {
  const app = await App.create(postgres.server, SHOP, { orders: SHOP_TABLES.orders });
  await app.ok("run", "--once");
  const open = await connect(app.url);
  await open.query("begin; insert into items values (11, 1, 'slow')");
  app.setTables(SHOP_TABLES);
  const run = app.start("run");
  await until("items is published", async () => (await app.sql("select from pg_publication_tables")).length === 2);
  await app.sql("update orders set note = 'meanwhile'");
  await app.expectSoon("orders", "id, note");
  await open.query("commit");
  await app.expectSoon("items", "id, note", ITEMS);
  await run.stop();
  await app.expectClean();
});

it("catches up with a table that left the configuration for a while, or was replaced by a copy", async () => {
  const app = await App.create(postgres.server);
  await app.ok("run", "--once");
  app.setTables({ orders: SHOP_TABLES.orders });
  await app.ok("run", "--once");
  expect(await app.sql("select tablename from pg_publication_tables")).toEqual([["orders"]]);
  await app.sql("delete from items where id = 10; update items set note = 'unseen'");
  app.setTables(SHOP_TABLES);
  await app.ok("run", "--once");
  await app.expectShop();

  app.setTables({ orders: SHOP_TABLES.orders });
  await app.ok("config", "apply", "--keep-history");
  app.setTables(SHOP_TABLES);
  await app.ok("run", "--once");
  await app.expectShop();

  await app.sql(`create table copy (like orders including all); insert into copy values (2, 'a', 'copied'), (3, 'b', 'copied');
    drop table orders; alter table copy rename to orders`);
  await app.ok("run", "--once");
  await app.expectShop();
  await app.expectClean();
});

it("follows a partitioned table through moves, and partitions that come and go", async () => {
  const schema = `create table sales (id int, day int, shop text, note text, primary key (id, day)) partition by range (day);
    create table sales_1 partition of sales for values from (0) to (10);
    create table sales_2 partition of sales for values from (10) to (20);
    insert into sales select n, n % 20, substr('ab', n % 2 + 1, 1), 'old' from generate_series(1, 1200) n;
    update sales set note = ${LARGE} where id = 1`;
  const app = await App.create(postgres.server, schema, { sales: { key: "id", store: "shop" } });
  const step = async (sql: string) => {
    await app.sql(sql);
    const before = (await app.json("status")).events.received;
    await app.ok("run", "--once");
    await app.expectLoaded("sales", "id, day, note");
    return (await app.json("status")).events.received - before;
  };
  expect(await step("select")).toBe(1200);
  await step("update sales set day = 15 where id < 4");
  const attach = `create table sales_3 (note text, shop text, day int not null, id int not null);
    insert into sales_3 values ('attached', 'a', 25, 5000); alter table sales attach partition sales_3 for values from (20) to (30)`;
  expect(await step(attach)).toBe(1);
  await step("update sales set note = 'changed' where id = 5000; alter table sales detach partition sales_1");
  await step("truncate sales_3");
  const bounds = "for values from (10) to (20)";
  await step(`alter table sales detach partition sales_2; delete from sales_2 where id = 15;
    alter table sales attach partition sales_2 ${bounds}`);
  await step(`create table sales_4 partition of sales for values from (30) to (40);
    insert into sales values (6000, 35, 'a'); commit; drop table sales_4`);
  await step("alter table sales add currency text not null default 'EUR'");
  await app.expectLoaded("sales", "id, currency");
  await app.expectClean();
});

it("loses nothing of rows that change, move and change key while their table is read", async () => {
  const schema = `create table things (id int primary key, shop text, n int, body text);
    insert into things select n, substr('ab', n % 2 + 1, 1), 0, case when n % 20 = 0 then ${LARGE} || n end from generate_series(1, 40000) n`;
  const app = await App.create(postgres.server, schema, { things: { key: "id", store: "shop" } });
  const writer = await connect(app.url);
  await writer.query("set synchronous_commit = off");
  const first = app.start("run", "--once");
  for (let at = 1; first.isRunning(); at++) {
    const id = 20 * (1 + ((at * 7919) % 2000));
    const changes = ["n = n + 1", "id = -id", "shop = translate(shop, 'ab', 'ba')"];
    await writer.query(
      `update things set ${changes[at % 3]} where id = ${id}; delete from things where id = ${id + 1}`,
    );
  }
  expect((await first.ended).code).toBe(0);
  await app.ok("run", "--once");
  await app.expectLoaded("things", "id, n, md5(body)");
  await app.expectClean();
});

it("holds back a commit that still waits for a standby, which a snapshot would not see", async () => {
  const app = await App.create(postgres.server);
  const standby = (names: string) =>
    app.sql(`alter system set synchronous_standby_names = '${names}'`).then(() => app.sql("select pg_reload_conf()"));
  await app.sql(`alter database ${app.name}_warehouses set synchronous_commit = local`);
  const run = app.start("run");
  await app.expectSoon("orders", "id, note");
  await standby("absent");
  const writer = await connect(app.url);
  const waiting = () => app.sql("select from pg_stat_activity where wait_event = 'SyncRep'");
  await until(
    "the setting applies",
    async () => (await writer.query("show synchronous_standby_names")).rows[0].synchronous_standby_names,
  );
  await new Promise((resolve) => setTimeout(resolve, 300));
  const commit = writer.query("update orders set note = 'replicated' where id = 1");
  await until("the commit waits", async () => (await waiting()).length > 0);
  await app.ok("snapshot", "app", "orders");
  await new Promise((resolve) => setTimeout(resolve, 2000));
  expect(await app.read("ta", "select note from orders where id = 1")).toEqual([["first"]]);
  await standby("");
  await commit;
  await app.expectSoon("orders", "id, note");
  await run.stop();
  await app.ok("run", "--once");
  await app.expectShop();
});

it("sends no new child to the former owner of a parent that DDL has moved", async () => {
  const app = await App.create(postgres.server);
  const run = app.start("run");
  await app.expectSoon("items", "id", ITEMS);
  await app.sql("update items set note = 'warm'");
  await app.expectSoon("items", "id, note", ITEMS);
  await app.sql("alter table orders alter shop type text using case id when 1 then 'b' else shop end");
  await app.sql("insert into items values (11, 1, 'only for tb')");
  await app.expectSoon("items", "id, note", ITEMS);
  await app.sql(`create table copy (like orders including all); insert into copy select id, 'b', note from orders;
    insert into copy values (4, 'a', 'kept'); alter table orders rename to former; alter table copy rename to orders`);
  await app.sql("insert into items values (31, 3, 'only for tb'), (40, 4, 'kept')");
  await app.expectSoon("items", "id, note", ITEMS);
  await run.stop();
  expect(app.raw("tb")).toContain("only for tb");
  expect(app.raw("ta")).not.toContain("only for tb");
});

it("reads every row by a key whose order is an extension's, in a schema off the search path", async () => {
  const schema = `create schema extensions; create extension citext schema extensions;
    create table people (email extensions.citext primary key, shop text);
    insert into people select case when n % 3 = 0 then upper(md5(n::text)) else md5(n::text) end, substr('ab', n % 2 + 1, 1)
    from generate_series(1, 3000) n`;
  const app = await App.create(postgres.server, schema, { people: { key: "email", store: "shop" } });
  await app.ok("run", "--once");
  await app.expectLoaded("people", "count(*)");
});

it("stops a table that loses its key, frees the application's writes, and resumes once it is mended", async () => {
  const tables = { ...SHOP_TABLES, notes: { key: "id", store: "shop" }, later: { key: "id", store: "shop" } };
  const notes = "create table notes (id int primary key, shop text); insert into notes values (1, 'a'), (2, 'b')";
  const app = await App.create(postgres.server, SHOP + notes, tables);
  const run = app.start("run");
  const states = async () =>
    Object.fromEntries((await app.json("status")).upstreams[0].tables.map(({ table, state }) => [table, state]));
  await app.expectSoon("notes", "id");
  await app.sql("create table later (id int, shop text); alter table orders drop constraint orders_pkey");
  await app.ok("snapshot", "app", "notes");
  const stopped = { orders: "stopped", items: "stopped", later: "stopped", notes: "streaming" };
  await expect.poll(states, { timeout: 30_000 }).toEqual(stopped);
  expect(await app.ok("status")).toContain("ADD PRIMARY KEY");
  await app.sql(
    "update orders set shop = 'b' where id = 1; delete from items where id = 20; insert into notes values (3, 'a')",
  );
  await app.expectSoon("notes", "id");
  expect((await app.json("verify", "--against-source")).sources[0].skipped_tables).toEqual([
    "items",
    "orders",
    "later",
  ]);

  await app.sql("alter table orders add primary key (id); alter table later add primary key (id)");
  await app.ok("snapshot", "app", "notes");
  await app.expectSoon("items", "id", ITEMS);
  expect((await run.stop()).code).toBe(0);
  await app.ok("run", "--once");
  await app.expectShop();
  await app.expectClean();
});

it("refuses a key that two rows could share, and a rule on a value that the log may not give", async () => {
  const schema = `create table lines (shop text, id int, primary key (shop, id));
    create table mixed (id int primary key, a text, b text, shop text generated always as (a || b) stored)`;
  const app = await App.create(postgres.server, schema, {
    lines: { key: "id", store: "shop" },
    mixed: { key: "id", store: "shop" },
  });
  const { code, stdout } = await app.cli("check");
  expect(code).toBe(1);
  expect(stdout).toMatch(/public.lines: Two rows could share its key.*\n +public.mixed: Its rules read shop/);
});
