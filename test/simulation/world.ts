import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Lake } from "../../src/lake/lake.js";
import { openLake } from "../../src/lake/open.js";
import { MappedTenant } from "../../src/model/mapped-tenant.js";
import { openScratchState, openState } from "../../src/state/open.js";
import type { State } from "../../src/state/sql.js";
import { openWarehouse } from "../../src/warehouse/open.js";
import type { Warehouse } from "../../src/warehouse/warehouse.js";
import { MemoryLake } from "../support/memory-lake.js";
import { MemoryWarehouse } from "../support/memory-warehouse.js";
import { silent } from "../support/pipeline.js";
import { useZlib } from "./quick-zlib.js";
import { Violation } from "./violation.js";

/** An empty state, lake and warehouse for one seed. */
export interface World {
  readonly state: State;
  readonly lake: Lake;
  readonly warehouse: Warehouse;
  close(): Promise<void>;
}

let scratch: { state: State; tables: string[] } | undefined;

/** One state is emptied for each seed, as preparing its statements again would take most of the time. */
export async function memoryWorld(): Promise<World> {
  useZlib("quick");
  if (scratch === undefined) {
    const state = await openScratchState();
    const tables = await state.tuples<[string]>(
      "select name from sqlite_master where type = 'table' and name <> 'meta'",
    );
    // There is no file for an erasure to compact.
    scratch = { state: { ...state, compact: async () => {} }, tables: tables.flat() };
  }
  const { state, tables } = scratch;
  await state.transaction(async (sql) => {
    for (const table of tables) await sql.run(`delete from ${table}`);
    await sql.run("update meta set revision = 0");
  });
  return { state, lake: new MemoryLake(), warehouse: new MemoryWarehouse(), close: async () => {} };
}

/** The embedded defaults: SQLite, a folder and DuckDB, on disk. */
export async function realWorld(): Promise<World> {
  useZlib("real");
  const data_dir = mkdtempSync(join(tmpdir(), "tenant-cdc-"));
  const state = await openState({ data_dir });
  const lake = await openLake({ url: join(data_dir, "lake") });
  const context = { tables: new Map(), lake, log: silent };
  const warehouse = await openWarehouse({ type: "duckdb", path: join(data_dir, "warehouses") }, context);
  const close = async () => {
    await Promise.all([warehouse.close(), lake.close(), state.close()]);
    rmSync(data_dir, { recursive: true });
  };
  return { state, lake, warehouse, close };
}

export type HeldRows = Map<string, Record<string, unknown>>;

/** A tenant's rows by id, as its warehouse has them. */
export function rowsHeldBy(
  warehouse: Warehouse,
  tenant_id: string,
  idOf: (account: string, table: string, key: string) => string,
) {
  const target = { tenant: MappedTenant.fromMapping({ company_id: "co", tenant_id }), database: tenant_id };
  return warehouse.snapshot(target, async ({ tables, read }) => {
    const rows: HeldRows = new Map();
    for (const table of tables.filter(({ history }) => !history)) {
      for await (const page of read(table)) {
        for (const [, account, key, ...cells] of page) {
          const id = idOf(account, table.source, key);
          if (rows.has(id)) throw new Violation("convergence: a row is there twice", `${tenant_id} has ${id}`);
          rows.set(id, Object.fromEntries(table.columns.map(({ source }, at) => [source, cells[at]])));
        }
      }
    }
    return rows;
  });
}
