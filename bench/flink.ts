import { hash } from "node:crypto";
import { existsSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startPostgres } from "../test/servers/postgres.js";
import { assertTotals, flinkTotals, schemaTotals } from "./check.js";
import { CACHE, type Context, progress, ROOT, type Sample } from "./context.js";
import { eventFiles, warmed } from "./event-files.js";
import { start } from "./process.js";
import { COLUMNS, groupsOf, lineOf, type Shape, storesOf, workload } from "./workload.js";

const HOME: string = join(ROOT, "bench", "flink");
const WARM_UP_EVENTS: number = 100_000;
/** The throughput collector, and more heap than the job needs. */
const JVM: readonly string[] = ["-Xms4g", "-Xmx4g", "-XX:+UseParallelGC", "-Djava.net.preferIPv4Stack=true"];

/** The class path of Flink's jars, which Maven fetches the first time. */
async function jars(): Promise<string> {
  const pom = join(HOME, "pom.xml");
  const folder = join(CACHE, `flink-${hash("sha256", readFileSync(pom)).slice(0, 8)}`);
  if (!existsSync(folder)) {
    progress("fetching Flink from Maven Central");
    const goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies";
    await start("mvn", ["-B", "-q", "-f", pom, goal, `-DoutputDirectory=${folder}.partial`]).finished;
    renameSync(`${folder}.partial`, folder);
  }
  return join(folder, "*");
}

/** Runs a job on a smaller input and then on the real one, and gives the events a second of the latter. */
async function rateOf(
  work: string,
  shape: Shape,
  job: string,
  inputOf: (shape: Shape) => string,
  settings: Readonly<Record<string, string>>,
): Promise<number> {
  const classPath = `${await jars()}:${work}`;
  await start("javac", ["-proc:none", "-cp", classPath, "-d", work, join(HOME, "Baseline.java")]).finished;
  const lines = storesOf(shape.tenants).map(({ store, tenant }) => `${store},${tenant}\n`);
  writeFileSync(join(work, "stores.csv"), lines.join(""));
  writeFileSync(join(work, "job.sql"), job);
  const inputs = [inputOf({ ...shape, events: Math.min(shape.events, WARM_UP_EVENTS) }), inputOf(shape)];
  const args = [work, ...inputs, ...Object.entries(settings).map((setting) => setting.join("="))];
  const { stdout } = await start("java", [...JVM, "-cp", classPath, "Baseline", ...args]).finished;
  return shape.events / Number(stdout.trim().split("\n").at(-1));
}

export async function flink(context: Context, shape: Shape, backend: "rocksdb" | "hashmap"): Promise<Sample> {
  const work = context.folder(`flink-${backend}`);
  const job = readFileSync(join(HOME, "job.sql"), "utf8");
  const rate = await rateOf(work, shape, job, (one) => warmed(workload(one)).folder, { "state.backend.type": backend });
  assertTotals(await flinkTotals(join(work, "timed", "out"), shape.events), workload(shape).expected);
  return { rate };
}

const UPSERT_SETTINGS: Readonly<Record<string, string>> = {
  "state.backend.type": "rocksdb",
  // The joins then fold an item's changes together before they touch the state.
  "table.exec.mini-batch.enabled": "true",
  "table.exec.mini-batch.allow-latency": "1s",
  "table.exec.mini-batch.size": "25000",
  // No row changes its parent here, so the sinks need no state to put changes in order.
  "table.exec.sink.upsert-materialize": "NONE",
  "table.exec.sink.require-on-conflict": "false",
};

/** The workload as Flink reads it best: a folder for each table, and in each update the row as it was before. */
function changelogs(context: Context, shape: Shape): string {
  const folder = context.folder("changelogs");
  for (const table of Object.keys(COLUMNS)) {
    const modules = [import.meta.filename, join(import.meta.dirname, "workload.ts")];
    const files = eventFiles(`${shape.events}-${shape.tenants}-${table}`, modules, function* () {
      for (const { changes } of groupsOf(shape)) {
        const images = new Map<unknown, string>();
        const ofTable = changes.filter((change) => change.table === table);
        // Flink reads its files in no order, so a row's events are kept next to each other, where no file ends between them.
        for (const change of ofTable.sort((a, b) => `${a.values[0]}`.localeCompare(`${b.values[0]}`))) {
          const line = lineOf(change, false);
          yield line.replace('"before":null', `"before":${images.get(change.values[0]) ?? null}`);
          images.set(change.values[0], JSON.stringify(JSON.parse(line).after));
        }
      }
    });
    symlinkSync(warmed(files).folder, join(folder, table));
  }
  return folder;
}

/** A JDBC sink writes one table. Each tenant's table is a partition of that one, which spares Flink 150 sinks. */
function partitionedTables(tenants: readonly string[]): string {
  const partitions = (tenant: string): string[] =>
    Object.keys(COLUMNS).map(
      (table) => `create table ${tenant}.${table} partition of ${table} for values in ('${tenant}')`,
    );
  const each = tenants.flatMap((tenant) => [`create schema ${tenant}`, ...partitions(tenant)]);
  return `${readFileSync(join(HOME, "warehouse.sql"), "utf8")}${each.join(";")}`;
}

/** Keeps each tenant's current tables on a new PostgreSQL server, which has the settings of the product's. */
export async function flinkUpserts(context: Context, shape: Shape): Promise<Sample> {
  const server = await startPostgres({ wal_level: "replica" });
  try {
    const tenants = [...new Set(storesOf(shape.tenants).map(({ tenant }) => tenant))];
    for (const database of ["warm_up", "timed"]) {
      await server.createDatabase(database);
      await server.query(partitionedTables(tenants), database);
    }
    const { host, username, password } = new URL(server.url());
    const url = `jdbc:postgresql://${host}/{run}?user=${username}&password=${password}&reWriteBatchedInserts=true`;
    const job = readFileSync(join(HOME, "upserts.sql"), "utf8").replaceAll("{url}", url);
    const work = context.folder("flink-upserts");
    const rate = await rateOf(work, shape, job, (one) => changelogs(context, one), UPSERT_SETTINGS);
    assertTotals(await schemaTotals(server.query, "timed", tenants), workload(shape).expected);
    return { rate };
  } finally {
    await server.stop();
  }
}
