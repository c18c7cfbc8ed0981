import { MappedTenant } from "../model/mapped-tenant.js";
import { OUTLINES_REVISION } from "./outlines.js";
import { among, type BulkTable, replacing, type Sql } from "./sql.js";

/** How far a mapped tenant's batches have been loaded. */
export interface TenantLoad {
  readonly tenant: MappedTenant;
  /** Raised by each rebuild. */
  readonly epoch: number;
  /** A rebuild has been asked for, and the warehouse is not yet cleared. */
  readonly must_clear: number;
  /** The warehouse has been cleared, and its readers still have the tables from before. */
  readonly must_swap: number;
  /** While its loads fail: the last batch whose leaving rows have been taken out of the warehouse all the same. */
  readonly leavers_through: number;
  /** The revision of the outlines for which its warehouse has every table. */
  readonly outlined: number;
  readonly last_sequence: number;
  readonly loaded_sequence: number;
  /** Null while the warehouse should have no ledger. */
  readonly loaded_batch: string | null;
  readonly pending_changes: number;
  readonly loaded_at: number | null;
  readonly failed_rows: number;
  /** The lines that have been taken out of its lake for having had no grounds. */
  readonly retracted: number;
  /** Failures in a row. */
  readonly attempts: number;
  readonly retry_at: number;
  readonly error: string | null;
  readonly paused: number;
  readonly erased: number;
  readonly exported_batch: string | null;
  readonly exported_at: number;
  /** A chore has removed its export, which is to be written again once it has no chores. */
  readonly owes_export: number;
  /** The size, before compression, of the batches that are not in the lake yet. */
  readonly unwritten_bytes: number;
  /** Why the last try to write them failed. */
  readonly lake_error: string | null;
}

type LoadRecord = Omit<TenantLoad, "tenant"> & { readonly tenant_id: string; readonly company_id: string };

/** It keeps the record, as a copy of each would take longer than the query. */
function toLoad(record: LoadRecord): TenantLoad {
  return Object.assign(record, { tenant: MappedTenant.fromMapping(record) });
}

export async function readLoads(sql: Sql): Promise<TenantLoad[]> {
  const records = await sql.all<LoadRecord>("select * from tenant_loads");
  return records.sort((a, b) => (a.tenant_id < b.tenant_id ? -1 : 1)).map(toLoad);
}

export async function readLoad(sql: Sql, tenantId: string): Promise<TenantLoad | undefined> {
  return (await sql.all<LoadRecord>("select * from tenant_loads where tenant_id = ?", [tenantId])).map(toLoad)[0];
}

const OWNERS: BulkTable = { name: "tenant_loads", columns: ["tenant_id", "company_id"] };

export async function addLoads(sql: Sql, tenants: readonly MappedTenant[]): Promise<void> {
  const rows = [...new Map(tenants.map(({ tenantId, companyId }) => [tenantId, companyId]))];
  await sql.insert(OWNERS, rows, replacing("tenant_id", ["company_id"]));
}

export interface DueTenant {
  readonly tenant_id: string;
  /** Null for an unregistered tenant, which can still have chores. */
  readonly warehouse: string | null;
  readonly attempts: number;
  readonly pending_changes: number;
  readonly loaded_sequence: number;
  readonly erased: number;
  /** When it was last loaded, or when a batch was made that that load had no room for. Zero if it has chores. */
  readonly waiting_since: number;
}

/** A rebuild's chore, as it is stored. */
const REBUILD = `'{"kind":"rebuild"}'`;

/**
 * Finds by an index each tenant that has any reason to be due, so that an idle one costs nothing. The conditions must stay as the
 * partial indexes spell them.
 */
const MAY_BE_DUE = `
  select tenant_id from tenant_loads
    where retry_at <= ? and (last_sequence > loaded_sequence or must_clear = 1 or must_swap = 1 or owes_export = 1)
  union all select tenant_id from tenant_loads where loaded_batch is not null and outlined < (${OUTLINES_REVISION})
  union all select tenant_id from tenant_loads where exported_at < ? and loaded_batch <> coalesce(exported_batch, '')
  union all select tenant_id from chores`;

/**
 * The tenants that a loader can do something for, those that have waited longest first.
 * `exportBefore` makes due those whose changed tables were last exported before then.
 */
export function readDueTenants(sql: Sql, now: number, exportBefore: number): Promise<DueTenant[]> {
  return sql.all<DueTenant>(
    `select l.tenant_id, t.warehouse, l.attempts, l.pending_changes, l.loaded_sequence, l.erased,
       case when l.must_clear + l.must_swap > 0 or l.tenant_id in (select tenant_id from chores) then 0
         when b.created_at < l.loaded_at then b.created_at else coalesce(l.loaded_at, 0) end as waiting_since
     from tenant_loads l left join tenants t on t.tenant_id = l.tenant_id and t.is_current = 1
     left join batches b on b.tenant_id = l.tenant_id and b.sequence = l.loaded_sequence + 1
     where l.tenant_id ${among(sql, MAY_BE_DUE)} and l.retry_at <= ? and (
       (t.active = 1 and l.paused = 0 and l.erased = 0 and (l.last_sequence > l.loaded_sequence or l.must_clear = 1
         or (l.must_swap = 1 and l.tenant_id not in (select tenant_id from chores where chore = ${REBUILD}))
         or (l.loaded_batch is not null and l.outlined < (${OUTLINES_REVISION}))
         or ((l.owes_export = 1 or (l.exported_at < ? and l.loaded_batch <> coalesce(l.exported_batch, '')))
           and l.must_swap = 0 and l.tenant_id not in (select tenant_id from chores))))
       or l.tenant_id in (select tenant_id from chores c
         where c.after_sequence <= (
             select case when must_clear = 1 or (must_swap = 1 and c.chore <> ${REBUILD}) then 0 else loaded_sequence end
             from tenant_loads where tenant_id = c.tenant_id)
           and not exists (select 1 from intents where chore_id = c.id)))
     order by l.retry_at, coalesce(l.loaded_at, 0), l.tenant_id`,
    [now, exportBefore, now, exportBefore],
  );
}

export async function recordFailure(sql: Sql, tenantId: string, error: string, retryAt: number): Promise<void> {
  const text = "update tenant_loads set attempts = attempts + 1, error = ?, retry_at = ? where tenant_id = ?";
  await sql.run(text, [error, retryAt, tenantId]);
}

export async function clearFailure(sql: Sql, tenantId: string): Promise<void> {
  await sql.run("update tenant_loads set attempts = 0, error = null, retry_at = 0 where tenant_id = ?", [tenantId]);
}

/** Whoever changes several tenants locks them in one order, so that none can deadlock. */
export function lockingInOrder({ dialect }: Sql): string {
  return dialect === "postgres" ? "order by tenant_id for update" : "";
}

/** Ends the backoff of the tenants given, or of all. */
export async function retryNow(sql: Sql, tenantIds?: readonly string[]): Promise<void> {
  const only = tenantIds === undefined ? "" : "and tenant_id in (?*)";
  const waiting = `select tenant_id from tenant_loads where retry_at + lake_retry_at > 0 ${only} ${lockingInOrder(sql)}`;
  await sql.run(
    `update tenant_loads set retry_at = 0, lake_retry_at = 0 where tenant_id in (${waiting})`,
    tenantIds && [tenantIds],
  );
}

export async function setPaused(sql: Sql, tenantId: string, paused: boolean): Promise<void> {
  await sql.run("update tenant_loads set paused = ?, retry_at = 0 where tenant_id = ?", [Number(paused), tenantId]);
}

const SKIP_PENDING =
  "loaded_sequence = last_sequence, pending_changes = 0, failed_rows = 0, attempts = 0, error = null, retry_at = 0";

/** The waiting batches are skipped, since the images that follow hold all that they did. */
export async function startOver(sql: Sql, tenantId: string): Promise<void> {
  await sql.run(
    `update tenant_loads set epoch = epoch + 1, must_clear = 1, loaded_batch = null, ${SKIP_PENDING} where tenant_id = ?`,
    [tenantId],
  );
  await sql.run("delete from failed_rows where tenant_id = ?", [tenantId]);
}

/** False if another loader, a rebuild or an erasure got in first. */
export async function markCleared(sql: Sql, tenantId: string, epoch: number): Promise<boolean> {
  const text =
    "update tenant_loads set must_clear = 0, must_swap = 1, outlined = 0 where tenant_id = ? and epoch = ? and must_clear = 1";
  return (await sql.run(text, [tenantId, epoch])) === 1;
}

export async function markSwapped(sql: Sql, tenantId: string, epoch: number): Promise<void> {
  await sql.run("update tenant_loads set must_swap = 0 where tenant_id = ? and epoch = ?", [tenantId, epoch]);
}

export async function markOutlined(sql: Sql, tenantId: string, epoch: number, revision: number): Promise<void> {
  await sql.run("update tenant_loads set outlined = ? where tenant_id = ? and epoch = ?", [revision, tenantId, epoch]);
}

export async function markLeaversRemoved(
  sql: Sql,
  { tenant, loaded_sequence }: TenantLoad,
  through: number,
): Promise<void> {
  const text = "update tenant_loads set leavers_through = ? where tenant_id = ? and loaded_sequence = ?";
  await sql.run(text, [through, tenant.tenantId, loaded_sequence]);
}

export const NO_LAKE_FAILURE = "lake_attempts = 0, lake_retry_at = 0, lake_error = null, lake_fault = null";

export async function markErased(sql: Sql, tenantId: string): Promise<void> {
  await sql.run(
    `update tenant_loads set erased = 1, epoch = epoch + 1, must_clear = 0, must_swap = 0, ${SKIP_PENDING} where tenant_id = ?`,
    [tenantId],
  );
  const text = `update tenant_loads set unwritten_bytes = 0, unwritten_since = null, ${NO_LAKE_FAILURE} where tenant_id = ?`;
  await sql.run(text, [tenantId]);
  for (const table of ["failed_rows", "batches", "batch_bodies"]) {
    await sql.run(`delete from ${table} where tenant_id = ?`, [tenantId]);
  }
}

export async function markExported(sql: Sql, tenantId: string, batchId: string | null, now: number): Promise<void> {
  await sql.run("update tenant_loads set exported_batch = ?, exported_at = ?, owes_export = 0 where tenant_id = ?", [
    batchId,
    now,
    tenantId,
  ]);
}

export async function oweExport(sql: Sql, tenantId: string): Promise<void> {
  await sql.run("update tenant_loads set owes_export = 1 where tenant_id = ?", [tenantId]);
}
