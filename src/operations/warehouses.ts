import { FatalError, messageOf, UsageError } from "../base/errors.js";
import type { Destination, Destinations } from "../delivery/destinations.js";
import { exportUnlessOvertaken, storesOf } from "../delivery/export.js";
import { checkLedger } from "../delivery/ledger.js";
import { readBatches } from "../state/batches.js";
import { readMeta } from "../state/meta.js";
import type { Sql } from "../state/sql.js";
import type { TenantLoad } from "../state/tenant-loads.js";
import type { QueryResult } from "../warehouse/warehouse.js";
import { type Control, requireTenant } from "./control.js";
import { Spool } from "./spool.js";
import { readUnfinished } from "./unfinished.js";

async function destinationOf(
  { state }: Control,
  destinations: Destinations,
  { tenant }: TenantLoad,
): Promise<Destination> {
  const destination = await destinations.find(state, tenant);
  if (destination !== undefined) return destination;
  throw new UsageError(`Tenant ${tenant.tenantId} has no database. Register it with "tenant-cdc tenants import".`);
}

/** Throws what would block the tenant's next load. `load` must have been read before this is called. */
export async function checkDestination(sql: Sql, { warehouse, target }: Destination, load: TenantLoad): Promise<void> {
  const found = await warehouse.ledger(target);
  const since = await readBatches(
    sql,
    load.tenant.tenantId,
    Math.max(load.loaded_sequence, (found?.sequence ?? 0) - 1),
    1,
  );
  checkLedger(found, (await readMeta(sql)).state_id, load, since);
}

/** Runs read-only SQL on one tenant's warehouse. That is let go as soon as it has answered, since its loads wait for a query. */
export async function queryTenant<T>(
  control: Control,
  destinations: Destinations,
  tenantId: string,
  sql: string,
  use: (result: QueryResult) => Promise<T>,
): Promise<T> {
  const load = await requireTenant(control.state, tenantId);
  const { warehouse, target } = await destinationOf(control, destinations, load);
  const spool = await Spool.open();
  try {
    const { using } = await warehouse.query(target, sql, async ({ columns, rows }) => {
      const using = use({ columns, rows: spool.rows() });
      // It is awaited once the warehouse is closed.
      using.catch(() => {});
      await spool.fill(rows);
      return { using };
    });
    return await using;
  } catch (error) {
    // A warehouse cannot tell that it was lost from never having been loaded.
    if (error instanceof UsageError && (await warehouse.ledger(target)) === null) checkLedger(null, "", load, []);
    throw error;
  } finally {
    await spool.close();
  }
}

interface Export {
  readonly tenant_id: string;
  readonly tables: readonly { readonly table: string; readonly rows: number; readonly location: string }[];
  readonly error: string | null;
}

/** Writes a tenant's current tables as Parquet under `curated/`. A warehouse in doubt leaves the last export alone. */
export async function exportTables(control: Control, destinations: Destinations, tenantId: string): Promise<Export> {
  const { state } = control;
  try {
    const stores = await storesOf(state, tenantId);
    const load = await requireTenant(state, tenantId);
    if (load.last_sequence === 0) return { tenant_id: tenantId, tables: [], error: null };
    const [chore] = await readUnfinished(state, [load]);
    if (chore)
      throw new FatalError(
        `Its ${chore.kind === "policy" ? "change of columns" : chore.kind} is not finished. Export it when "tenant-cdc run" has done that.`,
      );
    const destination = await destinationOf(control, destinations, load);
    await checkDestination(state, destination, load);
    const exported = await exportUnlessOvertaken(state, destination, destinations, stores);
    if (exported === undefined) {
      throw new FatalError(
        "It lost a store, or changed its company or bucket, during the export, so the files were removed. Export it again.",
      );
    }
    const tables = exported.map(({ table, rows, location }) => ({ table, rows, location }));
    return { tenant_id: tenantId, tables, error: null };
  } catch (error) {
    return { tenant_id: tenantId, tables: [], error: messageOf(error) };
  }
}
