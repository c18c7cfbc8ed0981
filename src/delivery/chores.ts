import { tmpdir } from "node:os";
import { messageOf, UsageError } from "../base/errors.js";
import { AREAS } from "../lake/paths.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import { audit } from "../state/audit.js";
import { type Chore, type ChoreRecord, finishChore, type NotErased, postponeChore } from "../state/chores.js";
import { readMeta } from "../state/meta.js";
import { type DatabaseName, readFormerCompanies, readFormerDatabases } from "../state/registries.js";
import { readLoad, type TenantLoad } from "../state/tenant-loads.js";
import { DamagedError, OwnerError } from "../warehouse/ledger.js";
import { sweepScratch } from "../warehouse/scratch.js";
import type { Destination, Destinations } from "./destinations.js";
import { withBucketEmptied } from "./export.js";
import { settleLake } from "./lake-writer.js";
import { emptyArea } from "./objects.js";
import { followPolicy } from "./policy-change.js";
import { purge } from "./purge.js";
import { gather } from "./relocate.js";
import { retractLines } from "./retraction.js";
import type { Stores } from "./stores.js";

type Of<Kind> = Extract<Chore, { kind: Kind }>;

/**
 * Does a chore that the routers have done their part of. Each step can be repeated, and the chore stays until the
 * last, so it resumes after a crash.
 */
export async function doChore(stores: Stores, record: ChoreRecord): Promise<void> {
  const { id, chore, after_sequence } = record;
  const load = await readLoad(stores.state, record.tenant_id);
  if (load === undefined) return;
  // The swap itself waits for the rebuild's chore.
  const isRebuilding = load.must_clear || (load.must_swap && chore.kind !== "rebuild");
  const waitsForLoads = (isRebuilding ? 0 : load.loaded_sequence) < after_sequence;
  if (waitsForLoads && (isRebuilding || !goesAhead(chore, load))) return;
  await stores.destinations.mark?.require(stores.state);
  if (chore.kind === "rebuild") {
    // A rebuild ends with the last batch that the routers had made when they were done.
    const waits = after_sequence === 0 && load.loaded_sequence < load.last_sequence;
    await (waits ? postponeChore(stores.state, id, load.last_sequence) : finishChore(stores.state, id));
    return;
  }
  // Every other chore changes the tenant's objects. If it must wait, it is still due, and the next drain tries again.
  if (!(await settleLake(stores, load))) return;
  if (chore.kind === "erase") await erase(stores, load, id, chore);
  else if (chore.kind === "purge") await purge(stores, load, id, chore);
  else if (chore.kind === "policy") await followPolicy(stores, load, id, chore);
  else if (chore.kind === "retraction") await retractLines(stores, load, { ...record, chore });
  else await relocation(stores, load, id);
}

/**
 * A chore that takes values away does what it can while the loads that it waits for fail, or a customer could keep those values by
 * making them fail. Each pass reads the tenant's whole lake, so they come after the first failure, the second, the fourth, and so on.
 */
function goesAhead({ kind }: Chore, { attempts }: TenantLoad): boolean {
  return (kind === "purge" || kind === "policy") && Number.isInteger(Math.log2(attempts));
}

async function relocation(stores: Stores, { tenant }: TenantLoad, id: number): Promise<void> {
  const { state, destinations } = stores;
  await withBucketEmptied(stores, tenant, () => gather(state, destinations.lake, tenant));
  await finishChore(state, id);
}

async function erase(stores: Stores, { tenant }: TenantLoad, id: number, { receipt }: Of<"erase">): Promise<void> {
  const not_erased = await withBucketEmptied(stores, tenant, () => eraseLakeAndWarehouses(stores, tenant));
  const action = not_erased.length === 0 ? "tenant erased" : "tenant partly erased";
  await stores.state.transaction(async (sql) => {
    if ((await finishChore(sql, id)) && receipt)
      await audit(sql, receipt.actor, action, { ...receipt.plan, not_erased });
  });
}

async function eraseLakeAndWarehouses({ state, destinations }: Stores, tenant: MappedTenant): Promise<NotErased[]> {
  for (const owner of [tenant, ...(await readFormerCompanies(state, tenant))]) {
    for (const area of AREAS) await emptyArea(destinations.lake, owner, area);
  }
  await state.compact();
  const current = await destinations.find(state, tenant);
  const { state_id } = await readMeta(state);
  const not_erased: NotErased[] = [];
  if (current !== undefined) {
    await current.warehouse.drop(current.target).catch((error: unknown) => {
      // Loads refuse another tenant's database too, so it holds nothing of this one.
      if (!(error instanceof OwnerError)) throw error;
    });
    const { warehouse, tenant_database } = current.registration;
    const reason = await dropOtherIsolation(current, state_id);
    if (reason !== undefined) not_erased.push({ warehouse, tenant_database, reason });
  }
  for (const former of await readFormerDatabases(state, tenant.tenantId)) {
    const reason = await dropFormer(destinations, tenant, former, state_id);
    if (reason !== undefined) not_erased.push({ ...former, reason });
  }
  // A killed export may have left rows there.
  sweepScratch(tmpdir());
  return not_erased;
}

/** Drops a database that the tenant has left, if its ledger still names the tenant. Gives the reason if it cannot tell. */
async function dropFormer(
  destinations: Destinations,
  tenant: MappedTenant,
  former: DatabaseName,
  stateId: string,
): Promise<NotErased["reason"] | undefined> {
  if (!(await destinations.has(former.warehouse, tenant))) return "warehouse_not_configured";
  try {
    const registration = { ...former, tenant_id: tenant.tenantId, active: false };
    const destination = await destinations.at(tenant, registration);
    const { warehouse, target } = destination;
    const reason = await dropOtherIsolation(destination, stateId);
    const ledger = await warehouse.ledger(target).catch((error: unknown) => {
      // A name that the warehouse gives to no tenant, so nothing was loaded there.
      if (error instanceof UsageError) return null;
      throw error;
    });
    if (ledger?.tenantId === tenant.tenantId) await warehouse.drop(target);
    return reason;
  } catch (error) {
    if (error instanceof DamagedError) return "damaged";
    throw new Error(
      `Its former database ${former.tenant_database} on ${former.warehouse} cannot be dropped: ${messageOf(error)}`,
    );
  }
}

/** Drops what a change of `isolation` left behind, if its ledger names the tenant. Gives a reason if it cannot tell. */
async function dropOtherIsolation(
  { warehouse, target }: Destination,
  stateId: string,
): Promise<NotErased["reason"] | undefined> {
  const other = await warehouse.otherIsolation?.(target);
  if (other === undefined) return undefined;
  try {
    const ledger = await other.ledger(target);
    if (ledger?.tenantId !== target.tenant.tenantId) return undefined;
    // The tenant was never registered there, so it may be another installation's, with the same names.
    if (ledger.stateId !== stateId) return "other_isolation";
    await other.drop(target);
    return undefined;
  } catch (error) {
    if (error instanceof DamagedError) return "other_isolation";
    throw new Error(`${target.database}, from before isolation changed, cannot be dropped: ${messageOf(error)}`);
  }
}
