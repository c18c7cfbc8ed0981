import { MappedTenant } from "../model/mapped-tenant.js";
import type { BatchRecord } from "./batches.js";
import { clock, one, type Sql } from "./sql.js";
import { lockingInOrder, NO_LAKE_FAILURE } from "./tenant-loads.js";

/** One raw object takes no more than this before compression, unless it is a single batch. */
const MAX_OBJECT_BYTES = 16 * 1024 * 1024;
const MAX_OBJECT_BATCHES = 2000;
/** Longer than the deadline of a call to the lake, so that only a frozen or killed writer outlasts it. */
const WRITE_LEASE_MS = 120_000;

type Unwritten = Pick<BatchRecord, "sequence" | "id" | "source" | "changes" | "size" | "object">;

/** One try at writing one raw object. It is on record from before the put until after it. */
export interface LakeWrite {
  readonly id: number;
  readonly tenant: MappedTenant;
  readonly name: string;
  readonly source: string;
  readonly batches: readonly Unwritten[];
}

/**
 * Opens a write of the object that has the tenant's oldest unwritten batch, unless that is later than `through`.
 * The first write settles which batches the object has, and any repeat gets the same ones. Call it in a transaction.
 */
export async function openLakeWrite(sql: Sql, tenantId: string, through: number): Promise<LakeWrite | undefined> {
  const tenant = await lockTenant(sql, tenantId);
  const first = await firstUnwritten(sql, tenantId);
  if (tenant === undefined || first === null || first > through) return undefined;
  // A header names one source, so each source's batches go in objects of their own.
  const candidates = await sql.all<Unwritten>(
    `select sequence, id, source, changes, size, object from batches
     where tenant_id = ? and sequence >= ? and source = (select source from batches where tenant_id = ? and sequence = ?)
     order by sequence limit ?`,
    [tenantId, first, tenantId, first, MAX_OBJECT_BATCHES],
  );
  const { source = "", object = null } = candidates[0] ?? {};
  const batches = object === null ? fitting(candidates) : candidates.filter((batch) => batch.object === object);
  const name = object ?? nameOfObject(batches);
  const sequences = batches.map(({ sequence }) => sequence);
  await sql.run("update batches set object = ? where tenant_id = ? and sequence in (?*)", [name, tenantId, sequences]);
  const text = `insert into lake_writes (tenant_id, first_sequence, expires_at) values (?, ?, ${clock(sql)} + ?) returning id`;
  const id = (await one<{ id: number }>(sql, text, [tenantId, first, WRITE_LEASE_MS]))?.id ?? 0;
  return { id, tenant, name, source, batches };
}

function fitting(batches: readonly Unwritten[]): Unwritten[] {
  let bytes = 0;
  return batches.filter(({ size }, at) => {
    bytes += size;
    return at === 0 || bytes <= MAX_OBJECT_BYTES;
  });
}

/**
 * The first batch's time, so that names sort as the lines do, and the last batch's random part. A state that is
 * restored may end the object at another batch, and must then not replace the one that the lake has.
 */
function nameOfObject(batches: readonly Unwritten[]): string {
  const [time] = batches[0]?.id.split("-") ?? [];
  const [, random] = batches.at(-1)?.id.split("-") ?? [];
  return `${time}-${random}`;
}

/** Routers, writers and commands take turns at a tenant's row. */
async function lockTenant(sql: Sql, tenantId: string): Promise<MappedTenant | undefined> {
  const text = `select tenant_id, company_id from tenant_loads where tenant_id = ? ${lockingInOrder(sql)}`;
  const ids = await one<{ tenant_id: string; company_id: string }>(sql, text, [tenantId]);
  return ids && MappedTenant.fromMapping(ids);
}

export async function firstUnwritten(sql: Sql, tenantId: string): Promise<number | null> {
  const text = "select min(sequence) from batch_bodies where tenant_id = ?";
  return (await sql.tuples<[number | null]>(text, [tenantId]))[0]?.[0] ?? null;
}

/** The object is durable, so its batches leave the state. Call it in a transaction. */
export async function markWritten(sql: Sql, { tenant: { tenantId }, batches }: LakeWrite): Promise<void> {
  await lockTenant(sql, tenantId);
  const text = "delete from batch_bodies where tenant_id = ? and sequence in (?*)";
  // Another writer, or an erasure, may have taken them out already.
  if ((await sql.run(text, [tenantId, batches.map(({ sequence }) => sequence)])) === 0) return;
  await sql.run(
    `update tenant_loads set unwritten_bytes = unwritten_bytes - ?, ${NO_LAKE_FAILURE},
       unwritten_since = (select created_at from batches where tenant_id = ? and sequence = ?)
     where tenant_id = ?`,
    [batches.reduce((sum, { size }) => sum + size, 0), tenantId, await firstUnwritten(sql, tenantId), tenantId],
  );
}

/** False if a chore has given up waiting for this write. */
export async function closeLakeWrite(sql: Sql, { id }: LakeWrite): Promise<boolean> {
  return (await sql.run("delete from lake_writes where id = ?", [id])) === 1;
}

/** Gives up the expired writes of a tenant's batches up to `through`. Tells whether any others are still open. */
export async function hasOpenLakeWrites(sql: Sql, tenantId: string, through: number): Promise<boolean> {
  const writes = "from lake_writes where tenant_id = ? and first_sequence <= ?";
  if ((await sql.all(`select 1 ${writes}`, [tenantId, through])).length === 0) return false;
  await sql.run(`delete ${writes} and expires_at < ${clock(sql)}`, [tenantId, through]);
  return (await sql.all(`select 1 ${writes}`, [tenantId, through])).length > 0;
}

/** Only for when no writer can be alive. */
export async function forgetLakeWrites(sql: Sql): Promise<void> {
  if ((await sql.all("select 1 from lake_writes limit 1")).length > 0) await sql.run("delete from lake_writes");
}

/** Whose fault a failed write is: that of the tenant's own folder, or of the whole lake. */
export type LakeFault = "tenant" | "lake";

/** A tenant that has batches which are not in the lake yet. */
export interface LakeBacklog {
  readonly tenant_id: string;
  readonly last_sequence: number;
  readonly loaded_sequence: number;
  readonly unwritten_bytes: number;
  readonly unwritten_since: number;
  /** Failures in a row. */
  readonly lake_attempts: number;
  readonly lake_retry_at: number;
  readonly lake_fault: LakeFault | null;
  /** How many writes some process has under way. */
  readonly open_writes: number;
}

/** Those that have waited longest come first. */
export function readLakeBacklog(sql: Sql): Promise<LakeBacklog[]> {
  return sql.all<LakeBacklog>(
    `select tenant_id, last_sequence, loaded_sequence, unwritten_bytes, unwritten_since, lake_attempts, lake_retry_at, lake_fault,
       (select count(*) from lake_writes where tenant_id = l.tenant_id and expires_at >= ${clock(sql)}) as open_writes
     from tenant_loads l where unwritten_since is not null order by unwritten_since, tenant_id`,
  );
}

/** The unwritten bytes of all tenants but those whose own folder fails, and an error of the whole lake if it has one. */
export async function readSharedBacklog(sql: Sql): Promise<{ bytes: number; error: string | null }> {
  const text = `select coalesce(sum(unwritten_bytes), 0) as bytes, max(lake_error) as error
    from tenant_loads where unwritten_since is not null and coalesce(lake_fault, 'lake') = 'lake'`;
  return (await one(sql, text)) ?? { bytes: 0, error: null };
}

export async function recordLakeFailure(
  sql: Sql,
  tenantId: string,
  { error, fault, retryAt }: { readonly error: string; readonly fault: LakeFault; readonly retryAt: number },
): Promise<void> {
  // Only a write clears the error, so none is recorded if another writer has left nothing to write.
  await sql.run(
    `update tenant_loads set lake_attempts = lake_attempts + 1, lake_error = ?, lake_fault = ?, lake_retry_at = ?
     where tenant_id = ? and unwritten_since is not null`,
    [error, fault, retryAt, tenantId],
  );
}
