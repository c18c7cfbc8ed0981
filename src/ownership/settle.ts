import { sameStore } from "../values/key-value.js";
import { endHolding, holdAgain, type Obstacle, setCause } from "./holding.js";
import { type Ignored, type Resolution, type Resolved, resolve, type UnusableWarehouse } from "./resolve.js";
import { erasedKey, type Row } from "./row.js";
import { SETTLE, type Window } from "./window.js";

/** The results that give a row an owner, if only nobody. */
export type Placement = Resolved<Row> | UnusableWarehouse<Row> | Ignored;

export function isPlacement(result: Resolution<Row>): result is Placement {
  return result.kind === "resolved" || result.kind === "unusable_warehouse" || result.kind === "ignored";
}

export function resolveRow(window: Window, row: Row): Placement | Obstacle {
  const result = resolve(window.directory, window.memory.source, row.scope.account.name, row);
  // With no other owner in sight, it is still the erased tenant's row.
  const erased = result.kind === "missing_store" && row.store !== null && isErased(window, row, row.store);
  return erased ? { kind: "ignored", store: row.store ?? "", erased } : result;
}

/** Gives a row its new values, and sends them to its tenant. The tenant that held it, if another, gets a removal. */
export function deliver(
  window: Window,
  row: Row,
  placement: Placement,
  values: { readonly image: string; readonly shape: string | null; readonly position: string },
): void {
  setOwner(window, row, placement.store, placement.kind === "ignored" ? null : placement.tenant.tenantId);
  row.live = true;
  row.image = values.image;
  row.shape = values.shape;
  if (row.marks !== null) row.mark({ stale: undefined });
  window.change(row);
  if (placement.kind !== "ignored") send(window, row, placement, values.position);
  else if (placement.erased) erase(window, row);
}

/** Makes a row a deleted one. It keeps the store or parent of its newest event, and so still places its children. */
export function bury(window: Window, row: Row): void {
  endHolding(window, row, "superseded");
  withdraw(window, row);
  row.live = false;
  row.image = null;
  row.shape = null;
  if (row.marks !== null) row.mark({ stale: undefined, cascaded: undefined });
  window.change(row);
}

/** Follows a move whose event will never be applied. With no store, the row has nothing to go on, so its children park. */
export function leave(window: Window, row: Row, store: string | null): void {
  bury(window, row);
  row.mark({ discarded: true });
  row.moveTo(store);
  settle(window, row);
  window.passDown(row, SETTLE);
}

/**
 * The one rule for a row: resolve it as things stand, then release its held events, or let it follow its parents and
 * its mapping. Doing it twice changes nothing.
 */
export function settle(window: Window, row: Row): void {
  if (row.arrival === 0) return;
  if (row.inDoubt) {
    stay(window, row);
    return;
  }
  const result = resolveRow(window, row);
  const { pending } = row;
  if (pending === null) {
    setCause(window, row, null);
    follow(window, row, result);
  } else if (isPlacement(result)) {
    endHolding(window, row, result.kind === "ignored" ? "ignored" : "routed");
    deliver(window, row, result, pending);
  } else {
    holdAgain(window, row, pending, result);
    stay(window, row);
  }
}

function follow(window: Window, row: Row, result: Placement | Obstacle): void {
  if (result.kind === "resolved" || result.kind === "unusable_warehouse") {
    // A row may go from a store that its tenant has just lost to one that the tenant has. A rebuild in between has
    // sent it under neither.
    const moves = row.tenant !== result.tenant.tenantId || (row.store !== result.store && !isKept(window, row));
    setOwner(window, row, result.store, result.tenant.tenantId);
    if (moves) send(window, row, result, null);
    return;
  }
  if ("store" in result && !sameStore(result.store, row.store)) setOwner(window, row, result.store, null);
  stay(window, row);
}

/** A row that cannot resolve stays where it is, unless its store has been taken from that tenant. */
function stay(window: Window, row: Row): void {
  if (row.store === null) return;
  const kept = isKept(window, row);
  if (!kept) setOwner(window, row, row.store, null);
  if (!kept && isErased(window, row, row.store) && !isOnItsWayOut(window, row)) erase(window, row);
}

/** Whether the row's tenant still has the row's store. */
function isKept({ directory, memory }: Window, { scope, store, tenant }: Row): boolean {
  const mappings = directory.mappingsOf(memory.source, scope.account.name, store ?? "");
  return mappings.some(({ tenant_id, status }) => tenant_id === tenant && status !== "erased");
}

/** Whether an ancestor's held event takes the row out of an erased store, so that its image is another owner's. */
function isOnItsWayOut(window: Window, row: Row): boolean {
  if (!row.live || row.standing !== "known" || row.ownStore !== null) return false;
  for (let ancestor = row.parent; ancestor !== null; ancestor = ancestor.parent) {
    if (ancestor.lastRegressed !== null) return true;
    const store = ancestor.marks?.invalid?.to?.store ?? ancestor.ownStore;
    if (store !== null) return !isErased(window, row, store);
  }
  return false;
}

function isErased(window: Window, row: Row, store: string): boolean {
  return window.directory.isErased(window.memory.source, row.scope.account.name, store);
}

function setOwner(window: Window, row: Row, store: string, tenant: string | null): void {
  if (row.store === store && row.tenant === tenant) return;
  if (row.tenant !== tenant) withdraw(window, row);
  row.store = store;
  row.tenant = tenant;
  window.change(row);
}

/** Sends a key-only removal to the tenant that holds the row, whatever has become of its mapping. */
export function withdraw(window: Window, row: Row): void {
  const tenant = row.live && row.tenant !== null ? window.registries.tenants.get(row.tenant) : undefined;
  if (tenant === undefined || row.store === null) return;
  window.batch(tenant).remove({ account: row.scope.account.name, table: row.table, key: row.key, store: row.store });
}

type Evidence = Pick<Resolved<Row>, "tenant" | "store" | "revision" | "path">;

function send(window: Window, row: Row, { tenant, store, revision, path }: Evidence, position: string | null): void {
  const { table, key, image, shape } = row;
  if (!row.live || image === null) return;
  const account = row.scope.account.name;
  window.batch(tenant).upsert({ account, table, key, store, image, shape, revision, path, position });
  window.bytes += image.length;
}

/** Sends a tenant the image of a row that it holds, once more. */
export function resend(window: Window, row: Row, tenantId: string): void {
  if (row.tenant !== tenantId || row.store === null) return;
  const mappings = window.directory.mappingsOf(window.memory.source, row.scope.account.name, row.store);
  const mapping = mappings.find(({ tenant_id, status }) => tenant_id === tenantId && status !== "erased");
  if (mapping === undefined) return;
  const tenant = window.directory.tenantOf(mapping);
  send(window, row, { tenant, store: row.store, revision: mapping.revision, path: [] }, null);
}

function erase(window: Window, row: Row): void {
  row.live = false;
  row.image = null;
  row.shape = null;
  row.mark({ stale: undefined, cascaded: undefined, tie: undefined });
  for (const one of [row, row.parent]) {
    if (one === null || (one === row ? one.pending !== null : one.arrival !== 0)) continue;
    one.key = erasedKey(one.key);
    window.change(one);
  }
  window.change(row);
}
