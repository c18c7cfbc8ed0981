import { tmpdir } from "node:os";
import { messageOf, UsageError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { AREAS, type LakePath, rawPath } from "../lake/paths.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import { audit } from "../state/audit.js";
import { readBatches } from "../state/batches.js";
import {
  type Chore,
  type ChoreRecord,
  finishChore,
  type NotErased,
  postponeChore,
  readChores,
  requestRebuild,
} from "../state/chores.js";
import { interruptRouters, readMeta } from "../state/meta.js";
import { type DatabaseName, readFormerCompanies, readFormerDatabases } from "../state/registries.js";
import type { State } from "../state/sql.js";
import { markExported, readLoad, type TenantLoad } from "../state/tenant-loads.js";
import { DamagedError, OwnerError } from "../warehouse/ledger.js";
import { sweepScratch } from "../warehouse/scratch.js";
import { UnreadableBatch } from "./changes.js";
import type { Destinations, Place } from "./destinations.js";
import { exportTenant } from "./export.js";
import { emptyArea, purgeStore, readNeededLines } from "./purge.js";
import { relocate } from "./relocate.js";

interface Stores {
  readonly state: State;
  readonly destinations: Destinations;
  readonly log: Log;
}

/** Who the audit log names for what a chore decides by itself. */
const LOADER = "loader";

type Of<Kind> = Extract<Chore, { kind: Kind }>;

/**
 * Does a chore that the routers have done their part of. Each step can be repeated, and the chore stays until the
 * last, so it resumes after a crash. `working` is the tenant's warehouse, if that is known to work.
 */
export async function doChore(stores: Stores, record: ChoreRecord, working: Place | undefined): Promise<void> {
  const { id, chore, after_sequence } = record;
  const load = await readLoad(stores.state, record.tenant_id);
  if (load === undefined || (load.must_clear ? 0 : load.loaded_sequence) < after_sequence) return;
  await stores.destinations.mark?.require(stores.state);
  if (chore.kind === "erase") await erase(stores, load, id, chore);
  else if (chore.kind === "purge") await purge(stores, load, id, chore, working);
  else if (chore.kind === "relocation") await relocation(stores, load, id, working);
  // A rebuild ends with the last batch that the routers had made when they were done.
  else if (after_sequence === 0 && load.loaded_sequence < load.last_sequence) {
    await postponeChore(stores.state, id, load.last_sequence);
  } else await finishChore(stores.state, id);
}

async function purge(
  stores: Stores,
  load: TenantLoad,
  id: number,
  chore: Of<"purge">,
  working: Place | undefined,
): Promise<void> {
  const { state, destinations } = stores;
  const { lake } = destinations;
  const { tenant } = load;
  let exported = await gather(stores, tenant);
  exported = (await emptyArea(lake, tenant, "curated")) > 0 || exported;
  await markExported(state, tenant.tenantId, null, 0);
  const complete = await purgeLake(stores, load, chore);
  const current = await readLoad(state, tenant.tenantId);
  // The company was corrected meanwhile, so another loader may have moved objects past this one. The next drain repeats it.
  if (current?.tenant.companyId !== tenant.companyId) return;
  // Until it is cleared, a warehouse whose removals a rebuild has skipped still has the store's rows.
  if (!complete || (current.must_clear && current.last_sequence > 0))
    return postponeChore(state, id, current.last_sequence);
  const place = await destinations.find(state, tenant);
  await place?.warehouse.scrub?.(place.target);
  if (exported && working) await exportTenant(working.warehouse, { ...working.target, tenant }, lake);
  await finishChore(state, id);
}

/** Gives true if no waiting batch had to keep a line of the store. */
async function purgeLake({ state, destinations, log }: Stores, load: TenantLoad, chore: Of<"purge">): Promise<boolean> {
  const { lake } = destinations;
  const { tenant, loaded_sequence, last_sequence } = load;
  const { tenantId } = tenant;
  let pending = await readBatches(state, tenantId, loaded_sequence, last_sequence - loaded_sequence);
  // A batch that cannot be read may have held removals too, so only a cleared and refilled warehouse is sure to be right.
  const rebuild = async (path: LakePath): Promise<void> => {
    await state.transaction(async (sql) => {
      await interruptRouters(sql);
      if ((await readLoad(sql, tenantId))?.epoch !== load.epoch) return;
      await requestRebuild(sql, tenantId);
      await audit(sql, LOADER, "rebuild", { tenant: tenantId, object: path });
    });
    pending = [];
    log.warn(
      { tenant: tenantId, object: lake.locate(path) },
      "a waiting batch cannot be read, so the purge rebuilds the tenant",
    );
  };
  const isNeeded = await readNeededLines(lake, tenant, pending).catch(async (error: unknown) => {
    if (!(error instanceof UnreadableBatch)) throw error;
    await rebuild(error.path);
    return (): boolean => false;
  });
  const onDamaged = async (path: LakePath, lines_kept: number): Promise<void> => {
    if (pending.some((batch) => rawPath(tenant, batch.id) === path)) await rebuild(path);
    await audit(state, LOADER, "damaged object purged", {
      tenant: tenantId,
      store: chore.store,
      object: path,
      lines_kept,
    });
    log.warn(
      { tenant: tenantId, object: lake.locate(path), lines_kept },
      "an object is damaged, so the purge keeps only its legible lines of other stores",
    );
  };
  return purgeStore(lake, tenant, chore, { isNeeded, onDamaged });
}

/** Brings in what is under the tenant's former companies, but for an export, which goes. Tells whether there was one. */
async function gather({ state, destinations: { lake } }: Stores, tenant: MappedTenant): Promise<boolean> {
  let exported = false;
  for (const former of await readFormerCompanies(state, tenant))
    exported = (await relocate(lake, former, tenant)) || exported;
  return exported;
}

async function relocation(
  stores: Stores,
  { tenant }: TenantLoad,
  id: number,
  working: Place | undefined,
): Promise<void> {
  const { state, destinations } = stores;
  await markExported(state, tenant.tenantId, null, 0);
  const exported = await gather(stores, tenant);
  // During another chore the tables are half filled, or hold rows that are about to go.
  if (exported && working && (await readChores(state, tenant.tenantId)).length === 1) {
    await exportTenant(working.warehouse, { ...working.target, tenant }, destinations.lake);
  }
  await finishChore(state, id);
}

async function erase(
  { state, destinations }: Stores,
  { tenant }: TenantLoad,
  id: number,
  { receipt }: Of<"erase">,
): Promise<void> {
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
  const action = not_erased.length === 0 ? "tenant erased" : "tenant partly erased";
  await state.transaction(async (sql) => {
    if ((await finishChore(sql, id)) && receipt)
      await audit(sql, receipt.actor, action, { ...receipt.plan, not_erased });
  });
}

/** Drops a database that the tenant has left, if its ledger still names the tenant. Gives the reason if it cannot tell. */
async function dropFormer(
  destinations: Destinations,
  tenant: MappedTenant,
  former: DatabaseName,
  stateId: string,
): Promise<NotErased["reason"] | undefined> {
  if (!destinations.has(former.warehouse)) return "warehouse_not_configured";
  try {
    const registration = { ...former, tenant_id: tenant.tenantId, active: false };
    const place = await destinations.place(tenant, registration);
    const { warehouse, target } = place;
    const reason = await dropOtherIsolation(place, stateId);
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
  { warehouse, target }: Place,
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
