import { join } from "node:path";
import type { Lake } from "../lake/lake.js";
import { areaPrefix, curatedPath, type LakePath } from "../lake/paths.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import { storeNameOf } from "../registry/directory.js";
import { type ExportBucket, readExportBuckets } from "../state/owned-destinations.js";
import { readFormerCompanies, readMappings } from "../state/registries.js";
import type { Sql } from "../state/sql.js";
import { oweExport, readLoad } from "../state/tenant-loads.js";
import { makeTemporaryFolder, removeTemporaryFolder } from "../warehouse/scratch.js";
import type { Target, Warehouse } from "../warehouse/warehouse.js";
import type { Destination, Destinations } from "./destinations.js";
import { emptyArea } from "./objects.js";
import type { Stores } from "./stores.js";

interface Exported {
  readonly table: string;
  readonly rows: number;
  readonly path: LakePath;
  readonly location: string;
}

/** Always one object of one name, which the lake replaces whole, so a reader sees the old export or the new. */
const FILE = "current.parquet";

/**
 * Exports to the tenant's own bucket, or else to the lake, beside other processes. A purge or an erasure may empty curated/ just
 * before the files land there, so they are removed, and undefined is given, if the tenant has lost a store since `before` was
 * read, or has left the company or the bucket.
 */
export async function exportUnlessOvertaken(
  sql: Sql,
  { warehouse, target }: Destination,
  { lake, owned }: Destinations,
  before: readonly string[],
): Promise<Exported[] | undefined> {
  const { tenantId, companyId } = target.tenant;
  const [bucket] = await readExportBuckets(sql, tenantId);
  const exportTo = async (place: Lake): Promise<Exported[] | undefined> => {
    const exported = await exportTenant(warehouse, target, place);
    const kept = new Set(await storesOf(sql, tenantId));
    const inPlace =
      (await readLoad(sql, tenantId))?.tenant.companyId === companyId &&
      (await readExportBuckets(sql, tenantId))[0]?.settings.url === bucket?.settings.url;
    if (inPlace && before.every((store) => kept.has(store))) return exported;
    await place.remove(exported.map(({ path }) => path));
    return undefined;
  };
  if (bucket === undefined || owned === undefined) return exportTo(lake);
  const exported = await owned.inBucket(bucket, exportTo);
  // One from before the tenant had a bucket would go stale there.
  if (exported?.length) await emptyArea(lake, target.tenant, "curated");
  return exported;
}

/** Removes a tenant's exports from a bucket of its own, under each company that it has been in. */
export async function emptyBucket(
  sql: Sql,
  { owned }: Destinations,
  tenant: MappedTenant,
  bucket: ExportBucket,
): Promise<void> {
  const owners = [tenant, ...(await readFormerCompanies(sql, tenant))];
  await owned?.inBucket(bucket, async (place) => {
    for (const owner of owners) await withdrawExport(sql, place, owner);
  });
}

/**
 * Withdraws the export in a tenant's own bucket, if it has one, and does `work`. The customer can make that fail, so the
 * failure is thrown only afterwards: it keeps the chore open, and delays no removal elsewhere.
 */
export async function withBucketEmptied<T>(
  { state, destinations }: Stores,
  tenant: MappedTenant,
  work: () => Promise<T>,
): Promise<T> {
  const [bucket] = await readExportBuckets(state, tenant.tenantId);
  const emptying = bucket && emptyBucket(state, destinations, tenant, bucket);
  const settled = emptying?.catch(() => {});
  const result = await work().finally(() => settled);
  await emptying;
  return result;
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
  return (await readMappings(sql, tenantId)).filter(({ status }) => status !== "erased").map(storeNameOf);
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
        const path = curatedPath(target.tenant, name, FILE);
        exported.push({ table: name, rows, path, location: lake.locate(path) });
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
