import { randomBytes } from "node:crypto";
import type { SealedBatch } from "../lake/batch.js";
import { timeAsInNames } from "../lake/paths.js";
import type { BatchBody } from "../lake/raw.js";
import { MappedTenant } from "../model/mapped-tenant.js";
import { readChores } from "./chores.js";
import { type BulkTable, replacing, type Sql, type Value } from "./sql.js";
import { lockingInOrder, type TenantLoad } from "./tenant-loads.js";

const BATCHES: BulkTable = {
  name: "batches",
  columns: ["tenant_id", "sequence", "id", "source", "changes", "size", "created_at"],
};

/** A batch has a row here from its commit until it is in the lake. */
const BODIES: BulkTable = { name: "batch_bodies", columns: ["tenant_id", "sequence", "shapes", "lines"] };

const COUNTERS = ["last_sequence", "last_batch_at", "pending_changes", "unwritten_bytes", "unwritten_since"] as const;
type Counters = [sequence: number, lastAt: number, pending: number, unwritten: number, since: number | null];

/** Loaded batches are kept for a while, so that `verify` can tell which rows changed while it ran. */
const LOADED_BATCHES_KEPT = 3600;

export interface BatchRecord {
  readonly tenant_id: string;
  /** Gapless for each tenant, across all sources. */
  readonly sequence: number;
  /** The UTC time and a random part. A tenant's ids sort in the order of their sequences. */
  readonly id: string;
  readonly source: string;
  readonly changes: number;
  readonly size: number;
  readonly created_at: number;
  /** The name of the raw object that has the batch. Null until it is in the lake. */
  readonly object: string | null;
  /** The tenant under its former company, while the raw object may still be there. */
  readonly former?: MappedTenant;
}

/** Call it in the transaction that commits their window. */
export async function addBatches(sql: Sql, batches: readonly SealedBatch[], now: number): Promise<void> {
  if (batches.length === 0) return;
  const before = await sql.tuples<[string, string, ...Counters]>(
    `select tenant_id, company_id, ${COUNTERS.join(", ")} from tenant_loads where tenant_id in (?*) ${lockingInOrder(sql)}`,
    [batches.map(({ tenantId }) => tenantId)],
  );
  const loads = new Map(before.map((load) => [load[0], load]));
  const records: Value[][] = [];
  const bodies: Value[][] = [];
  for (const { companyId, tenantId, source, changes, size, shapes, lines } of batches) {
    const [, , last = 0, lastAt = 0, pending = 0, unwritten = 0, since] = loads.get(tenantId) ?? [];
    // The clock may have gone back, or the tenant's last batch may be from a machine whose clock is ahead.
    const at = Math.max(now, lastAt + 1);
    const id = `${timeAsInNames(at)}-${randomBytes(8).toString("hex")}`;
    loads.set(tenantId, [tenantId, companyId, last + 1, at, pending + changes, unwritten + size, since ?? now]);
    records.push([tenantId, last + 1, id, source, changes, size, now]);
    bodies.push([tenantId, last + 1, shapes, lines]);
  }
  const table = { name: "tenant_loads", columns: ["tenant_id", "company_id", ...COUNTERS] };
  await sql.insert(table, loads.values(), replacing("tenant_id", COUNTERS));
  await sql.insert(BATCHES, records);
  await sql.insert(BODIES, bodies);
}

export async function readBatches(sql: Sql, tenantId: string, after: number, limit: number): Promise<BatchRecord[]> {
  const batches = await sql.all<BatchRecord>(
    `select ${BATCHES.columns.join(", ")}, case when not exists
       (select 1 from batch_bodies where tenant_id = b.tenant_id and sequence = b.sequence) then object end as object
     from batches b where tenant_id = ? and sequence > ? order by sequence limit ?`,
    [tenantId, after, limit],
  );
  const chores = batches.length > 0 ? await readChores(sql, tenantId) : [];
  const relocation = chores.map(({ chore }) => chore).find((chore) => chore.kind === "relocation");
  if (relocation === undefined) return batches;
  const former = MappedTenant.fromMapping({ company_id: relocation.from, tenant_id: tenantId });
  return batches.map((batch) => (batch.sequence <= relocation.through ? { ...batch, former } : batch));
}

/** The bodies that the state still has of these batches, by sequence. The others are in the lake, or erased. */
export async function readBodies(
  sql: Sql,
  tenantId: string,
  batches: readonly Pick<BatchRecord, "sequence">[],
): Promise<Map<number, BatchBody>> {
  const bodies = await sql.all<BatchBody & { sequence: number }>(
    "select sequence, shapes, lines from batch_bodies where tenant_id = ? and sequence in (?*)",
    [tenantId, batches.map(({ sequence }) => sequence)],
  );
  return new Map(bodies.map(({ sequence, ...body }) => [sequence, body]));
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
       pending_changes = pending_changes - ?, leavers_through = 0, attempts = 0, error = null, retry_at = 0
     where tenant_id = ? and epoch = ? and loaded_sequence = ?`,
    [last.sequence, last.id, now, changes, last.tenant_id, load.epoch, load.loaded_sequence],
  );
  if (changed !== 1) return false;
  const oldest = last.sequence - LOADED_BATCHES_KEPT;
  await sql.run(
    `delete from batches where tenant_id = ? and sequence <= ?
       and sequence <= coalesce((select min(sequence) - 1 from batch_bodies where tenant_id = ?), ?)`,
    [last.tenant_id, oldest, last.tenant_id, oldest],
  );
  return true;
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

/** The time, as objects' names have it, from which a tenant's objects may have a batch that has not loaded. */
export async function readOldestNeeded(sql: Sql, tenantId: string): Promise<string> {
  const [[name = null, lastAt = 0] = []] = await sql.tuples<[string | null, number]>(
    `select (select min(coalesce(object, id)) from batches where tenant_id = l.tenant_id and sequence > l.loaded_sequence),
       last_batch_at from tenant_loads l where tenant_id = ?`,
    [tenantId],
  );
  return name?.split("-")[0] ?? timeAsInNames(lastAt + 1);
}
