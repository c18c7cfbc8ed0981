import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import { Random } from "../../../src/example/random.js";
import { readCursor } from "../../../src/source/postgres/cursor.js";
import { readSources } from "../../../src/state/sources.js";
import { openSqlite } from "../../../src/state/sqlite.js";
import { until } from "../../support/workspace.js";
import { Kitchen, TENANTS } from "../chain/kitchen.js";
import { expectDelivered } from "../chain/routes.js";
import { Service } from "../chain/service.js";
import { withPostgres } from "./support.js";

const postgres = withPostgres();

const KILLS = 100;
/** Enough that their snapshot outlasts several runs. */
const TICKETS = 100_000;

it("delivers the real chain's workload exactly, through 100 kills and restarts of the server", async () => {
  const { server } = postgres;
  const kitchen = new Kitchen(await server.createDatabase("kds"));
  await kitchen.create();
  // Debezium gives this type in UTC. Read directly, it keeps its offset.
  kitchen.columns.orders = kitchen.columns.orders.map((one) =>
    one.type === "timetz" ? { ...one, read: undefined } : one,
  );
  await kitchen.execute(
    "create table tickets (id int primary key, store_guid text, n int)",
    `insert into tickets select n, 'store-b', 0 from generate_series(1, ${TICKETS}) n`,
  );
  await kitchen.work(60);
  const tables = { tickets: { key: "id", store: "store_guid" }, ...kitchen.tables() };
  const service = new Service(
    { type: "postgres", url: kitchen.url },
    { tables, window: { interval: "50ms", events: 1500 } },
  );
  onTestFinished(() => service.remove());
  await service.map(TENANTS, { account: "kds" });
  const state = await openSqlite(service.path("data/state.db"));
  onTestFinished(() => state.close());
  const cursor = async () => (await readSources(state))[0]?.progress.cursor ?? null;

  const random = new Random(kitchen.seed);
  let duringSnapshot = 0;
  for (let kill = 1; kill <= KILLS; kill++) {
    // In a snapshot, the first commits may be of the stream alone.
    const reached = async () => (kill <= 15 ? `${readCursor(await cursor())?.progress?.rows || 0}` : cursor());
    const before = await reached();
    const run = service.start("run");
    const { setUp, move } = kitchen.witness(kill);
    const ticket = () => random.between(1, TICKETS);
    const writes = Promise.all([
      kitchen.work(2),
      kitchen.execute(setUp, "begin", ...move, "commit"),
      kitchen.execute(
        `update tickets set n = n + 1 where id = ${ticket()}; delete from tickets where id = ${ticket()}`,
      ),
      kill === 45 && kitchen.alter(),
    ]);
    if (kill % 33 === 0) await writes.then(() => server.restart());
    // Some die while they connect, and the others some time after their first commit.
    if (kill % 10 === 1) await sleep(random.between(400, 900));
    else await until("a commit", async () => !run.isRunning() || (await reached()) !== before, { everyMs: 20 });
    await sleep(random.between(0, 120));
    expect((await run.stop("SIGKILL")).code, run.output.stderr).toBeNull();
    await writes;
    if (readCursor(await cursor())?.progress) duringSnapshot++;
    if (kill === 15) await service.ok("run", "--once");
    if (kill === 60) await service.ok("snapshot", "kds");
    if (kill === 80) await kitchen.execute("truncate item_bumps");
  }
  expect(duringSnapshot).toBeGreaterThan(5);

  await expectDelivered(kitchen, service);
  const totals = "select count(*)::text, sum(id)::text, sum(n::bigint * id)::text from tickets";
  expect(await service.select("tb", totals)).toEqual(await kitchen.execute(totals));
  const { sources } = await service.json("verify", "--against-source");
  expect(sources).toMatchObject([{ in_flight: 0, skipped_tables: [] }]);
});
