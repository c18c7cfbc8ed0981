import type { Batch } from "../lake/batch.js";
import { MappedTenant } from "../model/mapped-tenant.js";
import { readChores } from "./chores.js";
import type { BulkTable, Sql } from "./sql.js";
import { lockingInOrder, type TenantLoad } from "./tenant-loads.js";

const BATCHES: BulkTable = {
  name: "batches",
  columns: ["tenant_id", "sequence", "id", "source", "changes", "size", "created_at"],
};

/** Loaded batches are kept for a while, so that `verify` can tell which rows changed while it ran. */
const LOADED_BATCHES_KEPT = 3600;

export interface BatchRecord {
  readonly tenant_id: string;
  /** Gapless for each tenant, across all sources. */
  readonly sequence: number;
  readonly id: string;
  readonly source: string;
  readonly changes: number;
  readonly size: number;
  readonly created_at: number;
  /** The tenant under its former company, while the raw object may still be there. */
  readonly former?: MappedTenant;
}

export async function addBatches(sql: Sql, batches: readonly Batch[], now: number): Promise<void> {
  if (batches.length === 0) return;
  const before = await sql.tuples<[string, number, number]>(
    `select tenant_id, last_sequence, pending_changes from tenant_loads where tenant_id in (?*) ${lockingInOrder(sql)}`,
    [batches.map(({ tenant }) => tenant.tenantId)],
  );
  const loads = new Map(before.map(([tenantId, ...counts]) => [tenantId, counts]));
  const next = batches.map((batch) => {
    const [sequence, pending] = loads.get(batch.tenant.tenantId) ?? [0, 0];
    return { batch, ...batch.tenant, sequence: sequence + 1, pending: pending + batch.changes };
  });
  await sql.insert(
    { name: "tenant_loads", columns: ["tenant_id", "company_id", "last_sequence", "pending_changes"] },
    next.map(({ tenantId, companyId, sequence, pending }) => [tenantId, companyId, sequence, pending]),
    "(tenant_id) do update set last_sequence = excluded.last_sequence, pending_changes = excluded.pending_changes",
  );
  await sql.insert(
    BATCHES,
    next.map(({ batch, tenantId, sequence }) => [
      tenantId,
      sequence,
      batch.id,
      batch.source,
      batch.changes,
      batch.size,
      now,
    ]),
  );
}

export async function readBatches(sql: Sql, tenantId: string, after: number, limit: number): Promise<BatchRecord[]> {
  const batches = await sql.all<BatchRecord>(
    `select ${BATCHES.columns.join(", ")} from batches where tenant_id = ? and sequence > ? order by sequence limit ?`,
    [tenantId, after, limit],
  );
  const chores = batches.length > 0 ? await readChores(sql, tenantId) : [];
  const relocation = chores.map(({ chore }) => chore).find((chore) => chore.kind === "relocation");
  if (relocation === undefined) return batches;
  const former = MappedTenant.fromMapping({ company_id: relocation.from, tenant_id: tenantId });
  return batches.map((batch) => (batch.sequence <= relocation.through ? { ...batch, former } : batch));
}

/** False if another loader, a rebuild or an erasure has moved the tenant on since `load` was read. */
export async function markLoaded(
  sql: Sql,
  load: TenantLoad,
  batches: readonly BatchRecord[],
  now: number,
): Promise<boolean> {
  const last = batches.at(-1);
  if (last === undefined) return false;
  const changes = batches.reduce((sum, batch) => sum + batch.changes, 0);
  const changed = await sql.run(
    `update tenant_loads set loaded_sequence = ?, loaded_batch = ?, loaded_at = ?,
       pending_changes = pending_changes - ?, attempts = 0, error = null, retry_at = 0
     where tenant_id = ? and epoch = ? and loaded_sequence = ?`,
    [last.sequence, last.id, now, changes, last.tenant_id, load.epoch, load.loaded_sequence],
  );
  const text = "delete from batches where tenant_id = ? and sequence <= ?";
  if (changed === 1) await sql.run(text, [last.tenant_id, last.sequence - LOADED_BATCHES_KEPT]);
  return changed === 1;
}

/** When each tenant's oldest waiting batch was made. */
export async function readOldestPending(sql: Sql): Promise<Map<string, number>> {
  return new Map(
    await sql.tuples<[string, number]>(
      `select l.tenant_id, b.created_at from tenant_loads l
       join batches b on b.tenant_id = l.tenant_id and b.sequence = l.loaded_sequence + 1`,
    ),
  );
}
