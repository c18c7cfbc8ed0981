import { join } from "node:path";
import { startPostgres } from "../test/servers/postgres.js";
import { assertTotals, duckDbTotals, postgresTotals } from "./check.js";
import { type Context, ROOT, type Sample } from "./context.js";
import { type Totals, warmed } from "./event-files.js";
import { start } from "./process.js";
import { type Shape, storesOf, workload } from "./workload.js";
import { setupOf, Workspace } from "./workspace.js";

export async function parseLoop(shape: Shape): Promise<Sample> {
  const script = join(ROOT, "bench", "baselines", "parse-loop.mjs");
  const { seconds, stdout } = await start(process.execPath, [script, warmed(workload(shape)).folder]).finished;
  if (Number(stdout) !== shape.events) throw new Error(`the parse loop read ${stdout.trim()} events`);
  return { rate: shape.events / seconds };
}

/** Times `run --once`, and checks that it counted every event as routed or superseded. */
export async function drain(workspace: Workspace, count: number): Promise<Sample> {
  const { seconds, peakBytes } = await workspace.run("run", "--once");
  const { events } = JSON.parse((await workspace.run("status", "--json")).stdout);
  if (events.received !== count || events.routed + events.superseded !== count) {
    throw new Error(`expected ${count} events, all routed or superseded: ${JSON.stringify(events)}`);
  }
  return { rate: count / seconds, peakBytes };
}

export async function embedded(context: Context, shape: Shape): Promise<Sample> {
  const { folder, expected, bytes } = warmed(workload(shape));
  const workspace = await Workspace.create(context.folder("embedded"), setupOf(folder, shape.tenants));
  const sample = await drain(workspace, shape.events);
  assertTotals(await duckDbTotals(workspace.warehouses), expected);
  const rows = Object.values(expected).reduce((sum, [count]) => sum + count, 0);
  const perRow = (prefix: string): number => workspace.bytes(prefix) / rows;
  const sizes = { state: perRow("state.db"), lake: perRow("lake"), warehouses: perRow("warehouses") };
  return { ...sample, ...sizes, eventBytes: bytes / shape.events };
}

/** Two sources read half as many events each. They read the same files, so each tenant gets every row twice. */
export async function twoSources(context: Context, shape: Shape): Promise<Sample> {
  const { folder, expected } = warmed(workload({ ...shape, events: shape.events / 2 }));
  const source = { type: "file", path: folder };
  const setup = { source: [source, source], stores: storesOf(shape.tenants) };
  const workspace = await Workspace.create(context.folder("two-sources"), setup);
  const sample = await drain(workspace, shape.events);
  const twice: Totals = {};
  for (const [table, [rows, checksum]] of Object.entries(expected)) twice[table] = [2 * rows, 2 * checksum];
  assertTotals(await duckDbTotals(workspace.warehouses), twice);
  return sample;
}

/** One new server with default settings, on the same cores, holds a database per tenant, and perhaps the state. */
export async function postgres(context: Context, shape: Shape, state: "postgres" | "embedded"): Promise<Sample> {
  const { folder, expected } = warmed(workload(shape));
  const server = await startPostgres({ wal_level: "replica" });
  try {
    const warehouses = { default: { type: "postgres", url: server.url() } };
    const storage = { state: state === "postgres" ? await server.createDatabase("state") : undefined, warehouses };
    const workspace = await Workspace.create(context.folder("postgres"), setupOf(folder, shape.tenants, storage));
    const sample = await drain(workspace, shape.events);
    assertTotals(await postgresTotals(server.query), expected);
    return sample;
  } finally {
    await server.stop();
  }
}
