import type { TenantLine } from "../registry/csv.js";
import type { Registration } from "../registry/directory.js";
import { proposeRegistrations } from "../registry/rules.js";
import { audit } from "../state/audit.js";
import { requestRebuild } from "../state/chores.js";
import { interruptRouters, nextRevision } from "../state/meta.js";
import { readWarehouseOwners } from "../state/owned-destinations.js";
import { readRegistered, readRegistrations, reviseRegistrations } from "../state/registries.js";
import type { Sql } from "../state/sql.js";
import { readLoads, retryNow, setPaused } from "../state/tenant-loads.js";
import { type Control, isoTime, requireTenant } from "./control.js";
import { runImport } from "./import.js";
import type { ImportResult } from "./mappings.js";

interface TenantView extends Registration {
  readonly company_id: string | null;
  readonly paused: boolean;
  readonly erased: boolean;
  readonly revision: number;
  readonly updated_at: string | null;
}

export async function listTenants({ state }: Control): Promise<TenantView[]> {
  const loads = new Map((await readLoads(state)).map((load) => [load.tenant.tenantId, load]));
  return (await readRegistrations(state)).map(({ created_at, ...registration }) => {
    const load = loads.get(registration.tenant_id);
    const company_id = load?.tenant.companyId ?? null;
    const [paused, erased] = [load?.paused === 1, load?.erased === 1];
    return { ...registration, company_id, paused, erased, updated_at: isoTime(created_at) };
  });
}

interface TenantsImported extends ImportResult {
  /** Tenants that were loaded into another database than the one that they now have. */
  readonly needs_rebuild: readonly string[];
}

interface TenantsPlan extends TenantsImported {
  readonly changes: readonly Registration[];
}

/** Adds and updates registrations, all or none. */
export async function importTenants(
  { config, state, actor }: Control,
  file: string,
  lines: readonly TenantLine[],
  { dryRun }: { readonly dryRun: boolean },
): Promise<TenantsImported> {
  const plan = async (sql: Sql): Promise<TenantsPlan> => {
    const registered = await readRegistered(sql);
    const changes = proposeRegistrations(file, lines, registered, await readWarehouseOwners(sql, config));
    const existing = new Map(registered.registrations.map((one) => [one.tenant_id, one]));
    const updated = changes.filter(({ tenant_id }) => existing.has(tenant_id)).length;
    const loads = updated === 0 ? [] : await readLoads(sql);
    const loaded = new Set(loads.flatMap((load) => (load.loaded_at === null ? [] : load.tenant.tenantId)));
    const needs_rebuild = changes.flatMap(({ tenant_id, warehouse, tenant_database }) => {
      const was = existing.get(tenant_id);
      return loaded.has(tenant_id) && (was?.warehouse !== warehouse || was.tenant_database !== tenant_database)
        ? tenant_id
        : [];
    });
    const unchanged = lines.length - changes.length;
    return { added: changes.length - updated, updated, unchanged, revision: null, needs_rebuild, changes };
  };
  const write = async (sql: Sql, { changes, added, updated }: TenantsPlan): Promise<number> => {
    const revision = await nextRevision(sql);
    await writeRegistrations(sql, changes, revision);
    await audit(sql, actor, "tenants import", { file, added, updated, revision });
    return revision;
  };
  const { changes: _, ...result } = await runImport(state, { lines: lines.length, dryRun, plan, write });
  return result;
}

export async function writeRegistrations(sql: Sql, changes: readonly Registration[], revision: number): Promise<void> {
  await reviseRegistrations(sql, changes, { revision, created_at: Date.now() });
  await retryNow(
    sql,
    changes.map(({ tenant_id }) => tenant_id),
  );
}

/** A paused tenant's batches wait. A load that is under way finishes. */
export function switchTenant({ state, actor }: Control, tenant: string, action: "pause" | "resume"): Promise<void> {
  return state.transaction(async (sql) => {
    await requireTenant(sql, tenant);
    await setPaused(sql, tenant, action === "pause");
    await audit(sql, actor, `tenants ${action}`, { tenant });
  });
}

/** Has the tenant's warehouse cleared, and refilled from the images. */
export function rebuildTenant({ state, actor }: Control, tenant: string): Promise<void> {
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    await requireTenant(sql, tenant);
    await requestRebuild(sql, tenant);
    await audit(sql, actor, "rebuild", { tenant });
  });
}
