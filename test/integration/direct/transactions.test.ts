import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { MAIN } from "../../support/workspace.js";
import { App, connect, withPostgres } from "./support.js";

const postgres = withPostgres();

const LEDGER = `create table wallets (id int primary key, shop text, balance bigint);
  create table holds (id int primary key, wallet_id int, amount bigint);
  insert into wallets select n, substr('ab', n % 2 + 1, 1), 1000 from generate_series(1, 6000) n;
  insert into holds values (1, 2, 0), (2, 1, 0)`;
const TABLES = {
  wallets: { key: "id", store: "shop" },
  holds: { key: "id", parent: { table: "wallets", via: "wallet_id" } },
};

it("shows a sum that every transaction keeps, at each look into a warehouse", async () => {
  const app = await App.create(postgres.server, LEDGER, TABLES, { window: { interval: "20ms", events: 7 } });
  await app.ok("run", "--once");
  const [writer, reader] = await Promise.all([connect(app.url), connect(app.warehouses)]);
  const run = app.start("run");
  const total = "select (select sum(balance) from db_ta.wallets) + amount as sum, amount from db_ta.holds";
  const seen = new Set<string>();
  const sums = new Set<string>();
  const look = async () => {
    const [{ sum, amount }] = (await reader.query(total)).rows;
    sums.add(sum);
    seen.add(amount);
  };
  for (let at = 1; seen.size < 40 && run.isRunning(); at++) {
    // Now and then one spans several chunks of the source.
    const count = at % 200 === 0 ? 3000 : 1 + (at % 9);
    const transfer = `update wallets set balance = balance - 1 where shop = 'a' and id <= ${2 * count};
      update holds set amount = amount + ${count} where id = 1`;
    await Promise.all([writer.query(transfer), look()]);
  }
  await run.stop();
  expect(seen.size).toBe(40);
  expect([...sums]).toEqual(["3000000"]);
});

it("reads a transaction of a million rows in under 1 GB", async () => {
  const app = await App.create(postgres.server, LEDGER, TABLES);
  await app.ok("run", "--once");
  await app.sql("insert into wallets select n, substr('ab', n % 2 + 1, 1), n from generate_series(10001, 1010000) n");
  const peak = new URL("../../../bench/peak-memory.cjs", import.meta.url).pathname;
  const run = app.spawn(process.execPath, ["--require", peak, MAIN, "run", "--once"], {
    BENCH_USAGE_FILE: app.path("peak"),
  });
  expect((await run.ended).code).toBe(0);
  expect(JSON.parse(readFileSync(app.path("peak"), "utf8")).peakBytes).toBeLessThan(1e9);
  await app.expectLoaded("wallets", "count(*), sum(balance)");
});
