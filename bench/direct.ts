import { readFileSync } from "node:fs";
import { join } from "node:path";
import { init } from "../src/init/init.js";
import { startConnect } from "../test/servers/connect.js";
import { startKafka } from "../test/servers/kafka.js";
import { startPostgres } from "../test/servers/postgres.js";
import { until } from "../test/servers/process.js";
import { assertTotals, duckDbTotals } from "./check.js";
import type { Context, Sample } from "./context.js";
import { Database } from "./database.js";
import { whileRunning } from "./running.js";
import { ACCOUNT, COLUMNS, type Shape, storesOf, type Totals } from "./workload.js";
import { Workspace } from "./workspace.js";

export type Work = "snapshot" | "backlog";

/** For throughput: large batches, and no schema wrapper. */
const TUNING = {
  "decimal.handling.mode": "string",
  "max.batch.size": 8192,
  "max.queue.size": 32_768,
  "poll.interval.ms": 50,
  "key.converter": "org.apache.kafka.connect.json.JsonConverter",
  "key.converter.schemas.enable": false,
  "value.converter.schemas.enable": false,
  "producer.override.batch.size": 262_144,
  "producer.override.linger.ms": 50,
};

/** The connector that `init` writes for the database, on the slot and publication that have the backlog. */
async function connectorFor(url: string, folder: string, work: Work): Promise<Record<string, string>> {
  await init({ from: url, storeColumn: "store_guid", config: join(folder, "tenant-cdc.yaml") });
  const { config } = JSON.parse(readFileSync(join(folder, "debezium-connect.json"), "utf8"));
  return {
    ...config,
    "database.password": new URL(url).password,
    "slot.name": "debezium",
    "publication.name": "dbz_publication",
    "table.include.list": Object.keys(COLUMNS)
      .map((table) => `public.${table}`)
      .join(),
    "snapshot.mode": work === "snapshot" ? "initial" : "no_data",
  };
}

/** Times `run` from its start, and that of `feed`, until the warehouses have this many events. */
async function load(
  workspace: Workspace,
  events: number,
  totals: Totals,
  feed?: () => Promise<unknown>,
): Promise<Sample> {
  const sample = await whileRunning(workspace, async (running) => {
    const began = performance.now();
    await feed?.();
    await running.loaded(events);
    return { rate: (1000 * events) / (performance.now() - began) };
  });
  assertTotals(await duckDbTotals(workspace.warehouses), totals);
  return sample;
}

/** One server's rows, or its backlog of changes, read directly and then through Debezium and Kafka. */
export async function fromDatabase(context: Context, shape: Shape, work: Work, tuned: boolean): Promise<Sample> {
  const stops: (() => Promise<unknown>)[] = [];
  try {
    const server = await startPostgres();
    stops.push(server.stop);
    const url = await server.createDatabase(ACCOUNT);
    const database = await Database.create(url);
    stops.push(() => database.close());
    const stores = storesOf(shape.tenants);
    const direct = await Workspace.create(context.folder("direct"), { source: { type: "postgres", url }, stores });
    if (work === "backlog") {
      await direct.run("run", "--once");
      await server.query(`create publication dbz_publication for table ${Object.keys(COLUMNS)}`, ACCOUNT);
      await server.query("select pg_create_logical_replication_slot('debezium', 'pgoutput')", ACCOUNT);
    }
    // Ten events leave seven rows.
    const groups = work === "snapshot" ? Math.ceil(shape.events / 7) : shape.events / 10;
    const sized = { ...shape, events: 10 * groups };
    const totals = await (work === "snapshot" ? database.fill(sized) : database.replay(sized));
    const events = groups * (work === "snapshot" ? 7 : 10);
    const { rate = 0, peakBytes = 0 } = await load(direct, events, totals);

    // The tests' servers give up speed for a quick start, and this overrides that.
    process.env._JAVA_OPTIONS = "-Xmx2g -XX:TieredStopAtLevel=4";
    stops.push(async () => delete process.env._JAVA_OPTIONS);
    const kafka = await startKafka();
    stops.push(kafka.stop);
    const topics = Object.keys(COLUMNS).map((table) => `${ACCOUNT}.public.${table}`);
    for (const topic of topics) await kafka.createTopic(topic);
    const connect = await startConnect(kafka.broker);
    stops.push(connect.stop);
    const source = { type: "kafka", brokers: [kafka.broker], topics };
    const chained = await Workspace.create(context.folder("debezium"), { source, stores });
    const connector = { ...(await connectorFor(url, context.folder("init"), work)), ...(tuned && TUNING) };
    const feed = async (): Promise<void> => {
      await connect.add(ACCOUNT, connector);
      await until("Debezium's first records", () => connect.offset(ACCOUNT));
    };
    return { rate, peakBytes, debeziumRate: (await load(chained, events, totals, feed)).rate ?? 0 };
  } finally {
    for (const stop of stops.reverse()) await stop();
  }
}
