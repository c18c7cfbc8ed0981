import { editLines, type LineEdit, type RawLine } from "../lake/edit.js";
import { type LakePath, rawPath } from "../lake/paths.js";
import { compress } from "../lake/raw.js";
import type { Amendment } from "../model/history.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import { audit } from "../state/audit.js";
import { type BatchRecord, readBatches } from "../state/batches.js";
import { postponeChore, requestRebuild } from "../state/chores.js";
import { interruptRouters } from "../state/meta.js";
import { readLoad, type TenantLoad } from "../state/tenant-loads.js";
import { loadBesideBatches } from "./beside.js";
import { type BatchStores, forEachChange, nameOf, UnreadableBatch } from "./changes.js";
import type { Destination } from "./destinations.js";
import { withBucketEmptied, withdrawExport } from "./export.js";
import { emptyArea, forEachObject } from "./objects.js";
import { gather } from "./relocate.js";
import { LOADER, type Stores } from "./stores.js";

/** What a chore changes in a tenant's history. */
export interface Rewrite {
  /** Added to the audit entry of each damaged object. */
  readonly about: object;
  /** Sees the raw objects' lines, each source's in the order they were made, and then the failed packages' lines. */
  readonly edit: LineEdit | undefined;
  /** Must have been through all the objects, and have removed all that it would, before `edit` starts. */
  readonly firstEdit?: LineEdit;
  /** Called before each object is put, so that a chore can record what only the lines that go could tell. */
  beforePut?(): Promise<void>;
  /** What must go from the warehouse too. Called once the objects are rewritten. */
  amendments(destination: Destination): readonly Amendment[] | Promise<readonly Amendment[]>;
  /** The chore is done again once the warehouse has loaded this far. */
  readonly loadedThrough?: number;
  /** The only tables whose dead bytes matter, where that is known. */
  readonly tables?: readonly string[];
  /** Objects that begin before this are left alone. */
  readonly from?: string;
}

/**
 * Rewrites a tenant's raw objects and failed packages, amends and scrubs its warehouse, and withdraws its export.
 * Tells whether that is all done. Call it after `settleLake`. A line that a waiting batch cannot load without stays for now, and
 * the chore is done again once that batch has loaded.
 */
export function rewriteHistory(stores: Stores, load: TenantLoad, choreId: number, rewrite: Rewrite): Promise<boolean> {
  return withBucketEmptied(stores, load.tenant, () => rewriteLakeAndWarehouse(stores, load, choreId, rewrite));
}

async function rewriteLakeAndWarehouse(
  stores: Stores,
  load: TenantLoad,
  choreId: number,
  rewrite: Rewrite,
): Promise<boolean> {
  const { state, destinations } = stores;
  const { lake } = destinations;
  const { tenant } = load;
  await gather(state, lake, tenant);
  await withdrawExport(state, lake, tenant);
  const { loadedThrough = 0 } = rewrite;
  let complete = true;
  for (const edit of [rewrite.firstEdit, rewrite.edit])
    if (edit && complete) complete = await rewriteObjects(stores, load, { ...rewrite, edit });
  const current = await readLoad(state, tenant.tenantId);
  // The company was corrected meanwhile, so another loader may have moved objects past this one. The next drain repeats it.
  if (current?.tenant.companyId !== tenant.companyId) return false;
  // Until it is cleared, a warehouse whose removals a rebuild has skipped still has the rows.
  if (current.must_clear && current.last_sequence > 0) {
    await postponeChore(state, choreId, current.last_sequence);
    return false;
  }
  // What the warehouse has so far is amended even if the chore must wait, or a customer could keep it by making its loads fail.
  const destination = await destinations.find(state, tenant);
  const amendments = destination ? await rewrite.amendments(destination) : [];
  if (destination && amendments.length > 0) await loadBesideBatches(destination, { amendments });
  // Until a rebuild has swapped, the tables from before it may have rows that must go.
  const waitsForAll = !complete || (destination && current.must_swap && current.last_sequence > 0);
  const waits = waitsForAll || current.loaded_sequence < loadedThrough;
  // A scrub is costly, so it is done early only if the loads fail.
  if (!waits || current.attempts > 0) await destination?.warehouse.scrub?.(destination.target, rewrite.tables);
  if (waits) await postponeChore(state, choreId, waitsForAll ? current.last_sequence : loadedThrough);
  return !waits;
}

/** Gives true if no waiting batch had to keep a line that should go. */
async function rewriteObjects(
  stores: Stores,
  load: TenantLoad,
  { about, edit, from, beforePut }: Rewrite & { readonly edit: LineEdit },
): Promise<boolean> {
  const { state, destinations, log } = stores;
  const { lake } = destinations;
  const { tenant, loaded_sequence, last_sequence } = load;
  const { tenantId } = tenant;
  let pending = await readBatches(state, tenantId, loaded_sequence, last_sequence - loaded_sequence);
  const isNeeded = await readNeededLines({ state, lake }, tenant, pending).catch(async (error: unknown) => {
    if (!(error instanceof UnreadableBatch)) throw error;
    await rebuildPast(stores, load, error.path);
    pending = [];
    return (): boolean => false;
  });
  let complete = true;
  const editUnlessNeeded: LineEdit = (line, text) => {
    const edited = edit(line, text);
    if (edited !== null || !isNeeded(line)) return edited;
    complete = false;
    return text;
  };
  await emptyArea(lake, tenant, "load");
  await forEachObject(
    lake,
    tenant,
    async (path, object) => {
      const kept = path.endsWith(".jsonl.gz") ? await editLines(object, editUnlessNeeded) : undefined;
      if (kept === undefined) return;
      await beforePut?.();
      if (kept.damaged) {
        if (pending.some(({ object: name }) => name !== null && rawPath(tenant, name) === path)) {
          await rebuildPast(stores, load, path);
        }
        const facts = { tenant: tenantId, object: path, lines_kept: kept.lines };
        await audit(state, LOADER, "damaged object purged", { ...facts, ...about });
        log.warn({ ...facts, object: lake.locate(path) }, "an object is damaged, so only its legible lines are kept");
      }
      if (kept.damaged && kept.lines === 0) await lake.remove([path]);
      else await lake.put(path, await compress(kept.text));
    },
    from,
  );
  return complete;
}

/** A batch that cannot be read may have held removals too, so only a cleared and refilled warehouse is sure to be right. */
async function rebuildPast({ state, destinations, log }: Stores, load: TenantLoad, path: LakePath): Promise<void> {
  const tenant = load.tenant.tenantId;
  await state.transaction(async (sql) => {
    await interruptRouters(sql);
    if ((await readLoad(sql, tenant))?.epoch !== load.epoch) return;
    await requestRebuild(sql, tenant);
    await audit(sql, LOADER, "rebuild", { tenant, object: path });
  });
  const object = destinations.lake.locate(path);
  log.warn({ tenant, object }, "a waiting batch cannot be read, so the tenant is rebuilt");
}

/** Tells the lines that the waiting batches cannot load without. */
async function readNeededLines(
  stores: BatchStores,
  tenant: MappedTenant,
  pending: readonly BatchRecord[],
): Promise<(line: RawLine) => boolean> {
  const waiting = new Set(pending.map(({ id }) => id));
  const removedLater = new Set<string>();
  await forEachChange(stores, tenant, pending, (change) => {
    if (change.image === null) removedLater.add(structuredClone(nameOf(change)));
    else removedLater.delete(nameOf(change));
  });
  // A row may have passed to another of this tenant's stores since, and then its line is the only one to load.
  return ({ batch, source, ...row }: RawLine): boolean =>
    waiting.has(batch ?? "") && (row.op === "remove" || !removedLater.has(nameOf({ ...row, source: source ?? "" })));
}
