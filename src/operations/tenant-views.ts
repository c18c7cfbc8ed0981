import { readPaces } from "../delivery/paces.js";
import type { Registration } from "../registry/directory.js";
import { readBatches } from "../state/batches.js";
import { readRegistrations } from "../state/registries.js";
import { readLoad } from "../state/tenant-loads.js";
import type { Control } from "./control.js";
import { type TenantStatus, tenantStatus } from "./status.js";
import { readUnfinished, type UnfinishedChore } from "./unfinished.js";

export const TENANT_STATES = ["ok", "unregistered", "inactive", "paused", "failing"] as const;
export const TENANT_CONDITIONS = [...TENANT_STATES, "behind", "erased"] as const;

/** A tenant's status and its registration. */
export interface TenantView extends Omit<TenantStatus, "state" | "blocked_reason"> {
  /** A tenant is `behind` when nothing blocks it, and its batches wait all the same. */
  readonly condition: (typeof TENANT_CONDITIONS)[number];
  readonly warehouse: string | null;
  readonly tenant_database: string | null;
  readonly active: boolean;
}

/** How long a batch may wait, beyond its warehouse's `load_every`, before its tenant is behind. */
export const BEHIND_SECONDS: number = 60;

export function stateOf({ blocked_reason, paused }: TenantStatus): (typeof TENANT_STATES)[number] {
  return blocked_reason === "inactive" && paused ? "paused" : (blocked_reason ?? "ok");
}

/** How long a tenant's oldest batch has waited beyond its warehouse's `load_every`. */
function overdueSeconds(paces: ReadonlyMap<string, number>, status: TenantStatus, registration?: Registration): number {
  return status.lag_seconds - (paces.get(registration?.warehouse ?? "") ?? 0) / 1000;
}

/** The most that any tenant which is not blocked is overdue, or 0. */
export async function mostOverdue(
  { config, state }: Pick<Control, "config" | "state">,
  tenants: readonly TenantStatus[],
): Promise<number> {
  const registrations = new Map((await readRegistrations(state)).map((one) => [one.tenant_id, one]));
  const paces = await readPaces(state, config);
  return tenants
    .filter((one) => stateOf(one) === "ok")
    .reduce((most, one) => Math.max(most, overdueSeconds(paces, one, registrations.get(one.tenant_id))), 0);
}

function viewOf(
  paces: ReadonlyMap<string, number>,
  status: TenantStatus,
  registration: Registration | undefined,
): TenantView {
  const state = stateOf(status);
  return {
    ...status,
    condition: state === "ok" && overdueSeconds(paces, status, registration) > BEHIND_SECONDS ? "behind" : state,
    warehouse: registration?.warehouse ?? null,
    tenant_database: registration?.tenant_database ?? null,
    active: registration?.active ?? false,
  };
}

export async function viewTenants(
  { config, state }: Pick<Control, "config" | "state">,
  tenants: readonly TenantStatus[],
): Promise<TenantView[]> {
  const registrations = new Map((await readRegistrations(state)).map((one) => [one.tenant_id, one]));
  const paces = await readPaces(state, config);
  return tenants.map((one) => viewOf(paces, one, registrations.get(one.tenant_id)));
}

/** Reads one tenant alone. Undefined if neither registry names it. */
export async function viewTenant(
  { config, state }: Control,
  id: string,
): Promise<(TenantView & { readonly unfinished: readonly UnfinishedChore[] }) | undefined> {
  const load = await readLoad(state, id);
  const [registration] = await readRegistrations(state, id);
  if (load === undefined && registration === undefined) return undefined;
  const [oldest] = load ? await readBatches(state, id, load.loaded_sequence, 1) : [];
  const lag = oldest ? Math.max(0, Date.now() - oldest.created_at) / 1000 : 0;
  return {
    ...viewOf(await readPaces(state, config), tenantStatus(id, load, registration, lag), registration),
    ...(load?.erased ? ({ condition: "erased", error: load.error } as const) : {}),
    unfinished: load ? await readUnfinished(state, [load]) : [],
  };
}

/** Whether something of the tenant's waits, and will not be loaded soon. */
export function isHeldUp({ condition, pending_batches }: TenantView): boolean {
  return condition === "failing" || (condition !== "ok" && pending_batches > 0);
}

function rankOf(tenant: TenantView): number {
  if (isHeldUp(tenant)) return 0;
  if (tenant.failed_rows > 0 || tenant.lake_error !== null) return 1;
  // An inactive tenant with nothing waiting is a former customer, and needs nobody's attention.
  return tenant.condition === "inactive" ? 4 : tenant.condition === "ok" ? 3 : 2;
}

/** Every busy tenant has a batch or two on the way. Those keep their order, or the list would shuffle each second. */
export function worstFirst(tenants: readonly TenantView[]): TenantView[] {
  const waiting = (one: TenantView): number => (isHeldUp(one) ? one.pending_batches : 0);
  return tenants.toSorted((a, b) => rankOf(a) - rankOf(b) || waiting(b) - waiting(a) || b.failed_rows - a.failed_rows);
}
