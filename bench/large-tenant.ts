import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Random } from "../src/example/random.js";
import { setPaused } from "../src/state/tenant-loads.js";
import { startPostgres } from "../test/servers/postgres.js";
import {
  assertTotals,
  type Columns,
  duckDbTotals,
  literal,
  postgresTotals,
  type Query,
  queryFile,
  withDuckDb,
} from "./check.js";
import type { Context, Sample } from "./context.js";
import type { Totals } from "./event-files.js";
import { cpuSecondsOf } from "./process.js";
import { type Row, RowLog } from "./row-log.js";
import { whileRunning } from "./running.js";
import { type Store, storesOf } from "./workload.js";
import { Workspace } from "./workspace.js";

export const UPDATES: number = 100;
/** The first warms the process, and is not counted. */
const LOADS: number = 10;
const ROUTED_ROWS: number = UPDATES * LOADS;
const IS_ROUTED: string = "status <> 'padding'";
const COUNT_SQL: string = "select count(*) as count from";

/** What the trial needs of a kind of warehouse. */
interface Warehouses {
  readonly storage?: object;
  pad(workspace: Workspace, tenant: string, rows: number): Promise<void>;
  count(workspace: Workspace, tenant: string): Promise<number>;
  routedTotals(workspace: Workspace, columns: Columns): Promise<Totals>;
  /** What a server has used so far. */
  cpuSeconds(): number;
}

/** Refills `orders` with its rows at even distances, and between them rows with random keys that the state does not know. */
function paddingSql(rows: number, empty: string): string {
  const key = "coalesce(routed._cdc_key, md5(place::text)::uuid::text)";
  return `create temporary table routed as select *, (row_number() over () - 1) * ${Math.floor(rows / ROUTED_ROWS)} as spot from orders;
    ${empty};
    insert into orders (_cdc_source, _cdc_account, _cdc_key, order_guid, store_guid, status, total)
    select model._cdc_source, model._cdc_account, ${key}, ${key}, model.store_guid,
      coalesce(routed.status, 'padding'), coalesce(routed.total, place % 9999 / 100.0)
    from generate_series(0, ${rows - 1}) as places (place) left join routed on spot = place
    cross join (select * from routed limit 1) as model order by place`;
}

const fileOf = (workspace: Workspace, tenant: string): string => join(workspace.warehouses, `${tenant}.duckdb`);

const DUCKDB: Warehouses = {
  pad: (workspace, tenant, rows) =>
    withDuckDb(async (connection) => {
      // The rows are stored as a load stores them.
      await connection.run(`set force_compression = 'uncompressed';
        attach ${literal(fileOf(workspace, tenant))} as tenant (row_group_size 8192); use tenant;
        ${paddingSql(rows, "delete from orders; checkpoint")}; checkpoint`);
    }),
  count: (workspace, tenant) =>
    withDuckDb(async (connection) =>
      Number(await queryFile(connection, fileOf(workspace, tenant), `${COUNT_SQL} tenant.orders`)),
    ),
  routedTotals: (workspace, columns) => duckDbTotals(workspace.warehouses, columns, IS_ROUTED),
  cpuSeconds: () => 0,
};

async function onPostgres(url: string, query: Query): Promise<Warehouses> {
  const { rows } = await query("select split_part(pg_read_file('postmaster.pid'), E'\\n', 1) as pid");
  const pid = Number(rows[0]?.pid);
  const usedByAll = (): number => {
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
    return [...children.map(Number), pid].reduce((sum, one) => sum + cpuSecondsOf(one), 0);
  };
  return {
    storage: { warehouses: { default: { type: "postgres", url } } },
    async pad(_workspace, tenant, count) {
      // Building an index afterwards is far quicker than filling it.
      const indexes = (await query("select indexname, indexdef from pg_indexes where tablename = 'orders'", tenant))
        .rows;
      const empty = ["truncate orders", ...indexes.map(({ indexname }) => `drop index "${indexname}"`)].join(";");
      const memory = "set work_mem = '2GB'; set maintenance_work_mem = '2GB'";
      await query([memory, paddingSql(count, empty), ...indexes.map(({ indexdef }) => indexdef)].join(";"), tenant);
      for (const settle of ["vacuum analyze orders", "checkpoint"]) await query(settle, tenant);
    },
    count: async (_workspace, tenant) => Number((await query(`${COUNT_SQL} orders`, tenant)).rows[0]?.count),
    routedTotals: (_workspace, columns) => postgresTotals(query, columns, IS_ROUTED),
    cpuSeconds() {
      try {
        return usedByAll();
      } catch {
        // A session ended meanwhile, and its time has passed to the server's first process.
        return usedByAll();
      }
    },
  };
}

/**
 * Loads a hundred updates into a small tenant and a large one, in turn. Each is paused until its batch has been routed,
 * so the figures have the load alone, with neither the process's start nor the window's interval.
 */
async function measure(context: Context, warehouses: Warehouses): Promise<Sample> {
  const stores = storesOf(2).slice(0, 2) as [Store, Store];
  const random = new Random("bench large tenant");
  const sideOf = (name: string, { store, tenant }: Store, size: number) => {
    const values = (): Row["values"] => ({
      order_guid: random.guid(),
      store_guid: store,
      status: "open",
      total: "12.50",
    });
    const rows = Array.from({ length: ROUTED_ROWS }, (): Row => ({ tenant, table: "orders", values: values() }));
    return { name, tenant, size: Math.max(size, ROUTED_ROWS), rows, cpuMs: 0, ms: 0 };
  };
  const sides = [sideOf("small", stores[0], context.events / 10), sideOf("large", stores[1], context.events * 10)];
  const log = new RowLog(context.folder("events"));
  const setup = { source: log.source, stores, storage: warehouses.storage };
  const workspace = await Workspace.create(context.folder("large-tenant"), setup);
  log.write(sides.flatMap(({ rows }) => rows));
  await workspace.run("run", "--once");
  for (const { tenant, size } of sides) await warehouses.pad(workspace, tenant, size);

  const { peakBytes } = await whileRunning(workspace, async (running) => {
    const cpuMs = (): number => 1000 * (running.cpuSeconds + warehouses.cpuSeconds());
    for (let load = 0; load < LOADS; load++) {
      for (const { tenant } of sides) await setPaused(running.state, tenant, true);
      const changed = sides.flatMap(({ rows }) => rows.filter((_, index) => index % LOADS === load));
      log.write(changed.map((row) => ({ ...row, values: { ...row.values, status: "paid" } })));
      await running.routed(log.events);
      for (const side of sides) {
        const [cpuBefore, began] = [cpuMs(), performance.now()];
        await setPaused(running.state, side.tenant, false);
        await running.loaded(log.events, side.tenant);
        if (load === 0) continue;
        side.cpuMs += (cpuMs() - cpuBefore) / (LOADS - 1);
        side.ms += (performance.now() - began) / (LOADS - 1);
      }
    }
    return {};
  });

  assertTotals(await warehouses.routedTotals(workspace, log.columns), log.totals());
  const sample: Record<string, number> = { peakBytes };
  for (const { name, tenant, size, cpuMs, ms } of sides) {
    const count = await warehouses.count(workspace, tenant);
    if (count !== size) throw new Error(`${tenant} has ${count} rows, not ${size}`);
    Object.assign(sample, { [`${name} rows`]: size, [`${name} cpuMs`]: cpuMs, [`${name} ms`]: ms });
  }
  return sample;
}

export function largeOnDuckDb(context: Context): Promise<Sample> {
  return measure(context, DUCKDB);
}

export async function largeOnPostgres(context: Context): Promise<Sample> {
  const server = await startPostgres({ wal_level: "replica" });
  try {
    return await measure(context, await onPostgres(server.url(), server.query));
  } finally {
    await server.stop();
  }
}
