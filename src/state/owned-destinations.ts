import type { Config } from "../config/config.js";
import type { BucketSettings, OwnedWarehouseSettings } from "../config/owned.js";
import { replacing, type Sql } from "./sql.js";

/** A warehouse that a customer owns. It takes one tenant's rows, and no other's. */
export interface OwnedWarehouse {
  readonly name: string;
  readonly tenant_id: string;
  readonly settings: OwnedWarehouseSettings;
}

/** A customer's bucket, which takes a tenant's exports in place of the lake. */
export interface ExportBucket {
  readonly tenant_id: string;
  readonly settings: BucketSettings;
}

async function readAll<T>(sql: Sql, table: string, key: string, only: string | undefined): Promise<T[]> {
  const text = `select * from ${table} ${only === undefined ? "" : `where ${key} = ?`} order by ${key}`;
  const records = await sql.all<{ settings: string }>(text, only === undefined ? [] : [only]);
  return records.map((record) => ({ ...record, settings: JSON.parse(record.settings) }) as T);
}

/** All, or the one named. */
export function readOwnedWarehouses(sql: Sql, name?: string): Promise<OwnedWarehouse[]> {
  return readAll(sql, "owned_warehouses", "name", name);
}

export async function saveOwnedWarehouse(sql: Sql, { name, tenant_id, settings }: OwnedWarehouse): Promise<void> {
  await sql.run(
    `insert into owned_warehouses (name, tenant_id, settings) values (?, ?, ?) on conflict ${replacing("name", ["settings"])}`,
    [name, tenant_id, JSON.stringify(settings)],
  );
}

export async function deleteOwnedWarehouse(sql: Sql, name: string): Promise<void> {
  await sql.run("delete from owned_warehouses where name = ?", [name]);
}

/** Each warehouse that a tenant can be registered on, with the one tenant that it is for, or null if it is for any. */
export async function readWarehouseOwners(sql: Sql, { warehouses }: Config): Promise<Map<string, string | null>> {
  const owned = await sql.tuples<[string, string]>("select name, tenant_id from owned_warehouses");
  return new Map([...[...warehouses.keys()].map((name): [string, string | null] => [name, null]), ...owned]);
}

/** All, or one tenant's. */
export function readExportBuckets(sql: Sql, tenantId?: string): Promise<ExportBucket[]> {
  return readAll(sql, "export_buckets", "tenant_id", tenantId);
}

export async function saveExportBucket(sql: Sql, { tenant_id, settings }: ExportBucket): Promise<void> {
  await sql.run(
    `insert into export_buckets (tenant_id, settings) values (?, ?) on conflict ${replacing("tenant_id", ["settings"])}`,
    [tenant_id, JSON.stringify(settings)],
  );
}

export async function deleteExportBucket(sql: Sql, tenantId: string): Promise<void> {
  await sql.run("delete from export_buckets where tenant_id = ?", [tenantId]);
}

export async function ownsDestination(sql: Sql, tenantId: string): Promise<boolean> {
  const text = `select 1 from owned_warehouses where tenant_id = ? union select 1 from export_buckets where tenant_id = ?`;
  return (await sql.all(text, [tenantId, tenantId])).length > 0;
}
