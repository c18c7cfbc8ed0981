import type { Reconfirm } from "../model/task.js";
import { addIntentForAll } from "./intents.js";
import { interruptRouters } from "./meta.js";
import type { DatabaseName } from "./registries.js";
import type { Definition } from "./setup.js";
import { type BulkTable, one, type Sql, type State } from "./sql.js";
import { startOver } from "./tenant-loads.js";

/** What a loader does for a tenant, once the routers have done their part. */
export type Chore =
  | { readonly kind: "rebuild" }
  | { readonly kind: "purge"; readonly source: string; readonly account: string; readonly store: string }
  /** Moves the lake objects from the company `from`, under which the batches up to `through` were written. */
  | { readonly kind: "relocation"; readonly from: string; readonly through: number }
  /** Carries out a source's retractions, up to the id `through`. `found` is set once it has found void lines for some of them. */
  | {
      readonly kind: "retraction";
      readonly source: string;
      readonly through: number;
      readonly found?: { readonly after: number; readonly through: number; readonly lines: number };
      /** The rows to restate once the void lines have gone. */
      readonly restated?: Reconfirm["rows"];
      /** By table, the history entries that must go: those of void lines, and of restated versions that are replaced. */
      readonly entries?: readonly (readonly [table: string, orders: readonly number[]])[];
    }
  /** Follows a change of column policies or histories, once the batches up to `through`, which came before it, have loaded. */
  | {
      readonly kind: "policy";
      readonly tables: readonly DeliveryChange[];
      readonly through: number;
      /** Set if the earlier values go from the lake and the histories too. It is the last order from before the change. */
      readonly purgesThrough?: number;
    }
  /** One with no receipt only sweeps up after a load that an erasure overtook. */
  | { readonly kind: "erase"; readonly receipt?: { readonly actor: string; readonly plan: object } };

export interface DeliveryChange {
  readonly table: string;
  /** As the change left them. The table may have other rules, or none, by the time that the chore is done. */
  readonly rules: Definition;
  /** The columns that are now hashed, no longer hashed, or hashed under another key, each by its `looseName`. */
  readonly changed: readonly string[];
  readonly endsHistory: boolean;
}

/** A former database that an erasure could not look into. */
export interface NotErased extends DatabaseName {
  readonly reason: "warehouse_not_configured" | "damaged" | "other_isolation";
}

export interface ChoreRecord {
  readonly id: number;
  readonly tenant_id: string;
  readonly chore: Chore;
  /** Unless it is 0, the chore waits until the tenant is loaded this far, and a rebuild has cleared and swapped its tables. */
  readonly after_sequence: number;
  readonly waits_for_routers: boolean;
}

export const CHORES: BulkTable = { name: "chores", columns: ["tenant_id", "chore", "after_sequence"] };

export async function addChore(sql: Sql, tenantId: string, chore: Chore): Promise<number> {
  const text = "insert into chores (tenant_id, chore, after_sequence) values (?, ?, 0) returning id";
  return (await one<{ id: number }>(sql, text, [tenantId, JSON.stringify(chore)]))?.id ?? 0;
}

/** For each tenant that has been sent anything. Call it after `interruptRouters`. */
export async function addPolicyChores(
  sql: Sql,
  tables: readonly DeliveryChange[],
  purgesThrough: number | undefined,
): Promise<void> {
  const loads = await sql.tuples<[string, number]>(
    "select tenant_id, last_sequence from tenant_loads where erased = 0 and last_sequence > 0",
  );
  const choreFor = (through: number): Chore => ({ kind: "policy", tables, through, purgesThrough });
  await sql.insert(
    CHORES,
    loads.map(([tenant, through]) => [tenant, JSON.stringify(choreFor(through)), 0]),
  );
}

/** A rebuild of some tables, which clears nothing. Its chore holds back `verify` and exports until the images have loaded. */
export async function requestRefill(sql: Sql, tenant: string, tables: readonly string[]): Promise<void> {
  if (tables.length === 0) return;
  const chore = await addChore(sql, tenant, { kind: "rebuild" });
  for (const table of tables) await addIntentForAll(sql, { kind: "rebuild", tenant, table }, chore);
}

/** Call it after `interruptRouters`. */
export async function requestRebuild(sql: Sql, tenant: string): Promise<void> {
  await startOver(sql, tenant);
  await addIntentForAll(sql, { kind: "rebuild", tenant }, await addChore(sql, tenant, { kind: "rebuild" }));
}

export async function readChores(sql: Sql, tenantId?: string): Promise<ChoreRecord[]> {
  const rows = await sql.tuples<[number, string, string, number, number]>(
    `select id, tenant_id, chore, after_sequence, (select count(*) from intents where chore_id = chores.id)
     from chores ${tenantId === undefined ? "" : "where tenant_id = ?"} order by id`,
    tenantId === undefined ? [] : [tenantId],
  );
  return rows.map(([id, tenant_id, chore, after_sequence, intents]) => ({
    id,
    tenant_id,
    chore: JSON.parse(chore),
    after_sequence,
    waits_for_routers: intents > 0,
  }));
}

/** False if the chore has been finished or dropped meanwhile. */
export async function reviseChore(sql: Sql, id: number, chore: Chore): Promise<boolean> {
  return (await sql.run("update chores set chore = ? where id = ?", [JSON.stringify(chore), id])) === 1;
}

export async function postponeChore(sql: Sql, id: number, afterSequence: number): Promise<void> {
  await sql.run("update chores set after_sequence = ? where id = ?", [afterSequence, id]);
}

export async function finishChore(sql: Sql, id: number): Promise<boolean> {
  return (await sql.run("delete from chores where id = ?", [id])) === 1;
}

/** Ends a chore that has left some tables short of what the images hold. */
export function finishWithRefill(state: State, id: number, tenant: string, tables: readonly string[]): Promise<void> {
  return state.transaction(async (sql) => {
    if (tables.length > 0) await interruptRouters(sql);
    if (await finishChore(sql, id)) await requestRefill(sql, tenant, tables);
  });
}

export async function dropChores(sql: Sql, tenantId: string): Promise<void> {
  for (const table of ["chores", "retractions"]) await sql.run(`delete from ${table} where tenant_id = ?`, [tenantId]);
}
