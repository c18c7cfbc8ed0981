import type { ServerConfig } from "../../config/warehouses.js";
import { ID } from "../../model/mapped-tenant.js";
import { STATE_SCHEMA } from "../../model/state-schema.js";
import { shortHash } from "../catalog.js";
import { quoteName } from "../dialect.js";
import type { Target } from "../warehouse.js";
import { homeDatabase } from "./connection.js";
import type { Server } from "./server.js";

/** A state's own schema, and its job queue's. */
export const STATE_SCHEMAS: readonly string[] = [STATE_SCHEMA, `${STATE_SCHEMA}_jobs`];

/** Where a tenant's tables are. Nothing here is quoted. */
export interface TenantSpace {
  readonly isolation: ServerConfig["isolation"];
  /** Of the database or the schema, whichever is the tenant's. */
  readonly name: string;
  readonly database: string;
  readonly schema: string;
  /** The role that `query` logs in as. */
  readonly reader: string;
  /** No tenant may have it. */
  readonly reserved: boolean;
}

export function spaceOf(server: Server, config: ServerConfig, target: Target): TenantSpace {
  const { isolation } = config;
  const home = homeDatabase(config);
  const name = server.dialect.spell(target.database);
  const shared =
    isolation === "database"
      ? name === home || server.ownDatabases.includes(name)
      : STATE_SCHEMAS.includes(name) || /^(pg_|public$|information_schema$)/.test(name);
  const [database, schema] = isolation === "database" ? [name, "public"] : [home, name];
  const reader = `cdc_reader_${shortHash(`${database}/${schema}`, 32)}`;
  return { isolation, name, database, schema, reader, reserved: shared || !ID.test(name) };
}

export function qualify(space: TenantSpace, table: string): string {
  return `${quoteName(space.schema)}.${quoteName(table)}`;
}
