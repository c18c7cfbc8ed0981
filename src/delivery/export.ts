import { join } from "node:path";
import type { Lake } from "../lake/lake.js";
import { areaPrefix, curatedPath, type LakePath } from "../lake/paths.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import { storeNameOf } from "../registry/directory.js";
import { readMappings } from "../state/registries.js";
import type { Sql } from "../state/sql.js";
import { oweExport, readLoad } from "../state/tenant-loads.js";
import { makeTemporaryFolder, removeTemporaryFolder } from "../warehouse/scratch.js";
import type { Target, Warehouse } from "../warehouse/warehouse.js";
import type { Destination } from "./destinations.js";
import { emptyArea } from "./objects.js";

interface Exported {
  readonly table: string;
  readonly rows: number;
  readonly path: LakePath;
}

/** Always one object of one name, which the lake replaces whole, so a reader sees the old export or the new. */
const FILE = "current.parquet";

/**
 * Exports beside other processes. A purge or an erasure may empty curated/ just before the files land there, so they
 * are removed, and undefined is given, if the tenant has lost a store since `before` was read, or has left the company.
 */
export async function exportUnlessOvertaken(
  sql: Sql,
  { warehouse, target }: Destination,
  lake: Lake,
  before: readonly string[],
): Promise<Exported[] | undefined> {
  const exported = await exportTenant(warehouse, target, lake);
  const kept = new Set(await storesOf(sql, target.tenant.tenantId));
  const inPlace = (await readLoad(sql, target.tenant.tenantId))?.tenant.companyId === target.tenant.companyId;
  if (inPlace && before.every((store) => kept.has(store))) return exported;
  await lake.remove(exported.map(({ path }) => path));
  return undefined;
}

/** Removes an export that a chore has made wrong. The tenant's loader writes another once the tenant has no chores. */
export async function withdrawExport(sql: Sql, lake: Lake, tenant: MappedTenant): Promise<void> {
  for await (const _ of lake.list(areaPrefix(tenant, "curated"))) {
    await oweExport(sql, tenant.tenantId);
    break;
  }
  await emptyArea(lake, tenant, "curated");
}

export async function storesOf(sql: Sql, tenantId: string): Promise<string[]> {
  const mappings = await readMappings(sql);
  return mappings.filter(({ tenant_id, status }) => tenant_id === tenantId && status !== "erased").map(storeNameOf);
}

/** Writes a tenant's tables and histories, from one snapshot, as Parquet under curated/, and removes all else there. */
export async function exportTenant(warehouse: Warehouse, target: Target, lake: Lake): Promise<Exported[]> {
  const { writeParquet } = await import("../warehouse/duckdb/parquet.js");
  const folder = makeTemporaryFolder();
  try {
    const exported: Exported[] = [];
    const fileOf = (at: number): string => join(folder, `${at}.parquet`);
    await warehouse.snapshot(target, async (snapshot) => {
      for (const [at, table] of snapshot.tables.entries()) {
        const rows = await writeParquet(table, snapshot.read(table), folder, fileOf(at));
        // A table that was once loaded may have had the name that a history has now.
        const name = table.history === undefined ? table.source : table.name;
        exported.push({ table: name, rows, path: curatedPath(target.tenant, name, FILE) });
      }
    });
    // A warehouse with no table at all was lost, or is being rebuilt. The last export is then all that readers have.
    if (exported.length === 0) return exported;

    const current = new Set(exported.map(({ path }) => path));
    const stale: LakePath[] = [];
    for await (const path of lake.list(areaPrefix(target.tenant, "curated"))) if (!current.has(path)) stale.push(path);
    await lake.remove(stale);
    for (const [at, { path }] of exported.entries()) await lake.putFile(path, fileOf(at));
    return exported;
  } finally {
    removeTemporaryFolder(folder);
  }
}
