import { tmpdir } from "node:os";
import type { Log } from "../base/log.js";
import type { Tables } from "../config/tables.js";
import type { WarehouseConfig } from "../config/warehouses.js";
import type { Lake } from "../lake/lake.js";
import { sweepScratch } from "./scratch.js";
import type { Warehouse } from "./warehouse.js";

interface WarehouseContext {
  readonly tables: Tables;
  readonly lake: Lake;
  readonly log: Log;
}

/** Connects to nothing yet, so a server that is down holds up only its own tenants. */
export async function openWarehouse(config: WarehouseConfig, context: WarehouseContext): Promise<Warehouse> {
  // A verify or an export that was killed left its copy there.
  sweepScratch(tmpdir());
  if (config.type === "duckdb") {
    if (config.path === undefined) throw new TypeError("a DuckDB warehouse needs a path");
    const { DuckDbWarehouse } = await import("./duckdb/warehouse.js");
    return new DuckDbWarehouse(config.path, context.tables, context.log);
  }
  const { ServerWarehouse } = await import("./server/warehouse.js");
  const server =
    config.type === "postgres"
      ? (await import("./postgres/server.js")).postgresServer
      : (await import("./redshift/server.js")).redshiftServer(config, context.lake, context.log);
  return new ServerWarehouse(server, config, context.tables, context.log);
}
