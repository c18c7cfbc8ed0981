import type { Deletion } from "../model/history.js";
import { EVERYONE } from "../model/link.js";
import type { Version } from "../model/version.js";
import { filterOf } from "../policy/filter.js";
import type { Mapped } from "../registry/look-up.js";
import { isStoreOf, lookUp, tenantsIn } from "../registry/look-up.js";
import type { Deleted, Folded, Values } from "../rows/content.js";
import { accept, DELETED, eraseImages, remove, setAside } from "../rows/content.js";
import { eraseKey } from "../rows/keys.js";
import { sameStore } from "../values/key-value.js";
import { recount, setClaims } from "./claims.js";
import type { CopyState, Owners } from "./copies.js";
import { holdersOf, labelOf } from "./copies.js";
import { disproveValues, noteLostOwner } from "./grounds.js";
import type { Obstacle } from "./holding.js";
import { endHolding, holdAgain, setCause } from "./holding.js";
import { followOwners, makeSole, outdateCopies, withdrawCopies } from "./joint.js";
import { moveTo } from "./links.js";
import type { Row } from "./row.js";
import { tableOf } from "./rules.js";
import { DELETES, type Ending, LEAVES, recordDeletion, send, sendRemoval } from "./send.js";
import { trace } from "./trace.js";
import { SETTLE } from "./visits.js";
import type { View, Window } from "./window.js";
import { isErasedStore } from "./window.js";

/** The results that give a row its owners, if only nobody. */
export type Placement =
  | (Mapped & { readonly path: readonly Row[] })
  | ({ readonly kind: "joint" } & Owners)
  /** Filtered, or of a store that is ignored. The store is kept, so that an erasure finds the row. */
  | { readonly kind: "nobody"; readonly store: string | null; readonly erased: boolean };

export function isPlacement(result: Placement | Obstacle): result is Placement {
  return result.kind === "mapped" || result.kind === "joint" || result.kind === "nobody";
}

const OPEN = { open: 1 };
const EVERY_STORE: Owners["byStore"] = new Map([[EVERYONE, OPEN]]);
const NO_STORES: Owners["byStore"] = new Map();

/** Where a row belongs as things stand, or what keeps that from being known. Changes nothing. */
export function locate(view: View, row: Row): Placement | Obstacle {
  const account = row.scope.account.name;
  const found = trace(row);
  switch (found.kind) {
    case "store": {
      const mapped = lookUp(view.directory, view.catalog.source, account, found.store);
      if (mapped.kind === "unmapped") return mapped;
      if (mapped.kind === "ignored") return { ...mapped, kind: "nobody" };
      const { tenant, store, revision } = mapped;
      return { kind: "mapped", tenant, account: mapped.account, store, revision, path: found.path };
    }
    case "shared":
      return { kind: "joint", byStore: EVERY_STORE, path: found.path };
    case "claimed":
      return { kind: "joint", byStore: found.anchor.tallies ?? NO_STORES, path: found.path };
    case "filtered": {
      const store = found.store && lookUp(view.directory, view.catalog.source, account, found.store).store;
      return { kind: "nobody", store, erased: isErasedStore(view, account, store) };
    }
    case "no_link":
      // With no other owner in sight, it is still the erased tenant's row.
      return isErasedStore(view, account, row.store) ? { kind: "nobody", store: row.store, erased: true } : found;
    case "waiting":
      return found;
  }
}

/** Null for a sole row, and for one that must stay where it is. */
export function jointOwnersOf(view: View, row: Row): Owners | null {
  const result = row.standing === "known" ? locate(view, row) : undefined;
  return result?.kind === "joint" ? result : null;
}

/** The outcome of an event that is placed so. */
export function outcomeFor({ directory, catalog }: View, { scope }: Row, placement: Placement): "routed" | "ignored" {
  if (placement.kind !== "joint") return placement.kind === "mapped" ? "routed" : "ignored";
  const account = scope.account.name;
  for (const [store, { open }] of placement.byStore) {
    if (open === 0) continue;
    const hasTenant =
      store === EVERYONE
        ? tenantsIn(directory, catalog.source, account).active.size > 0
        : lookUp(directory, catalog.source, account, store).kind === "mapped";
    if (hasTenant) return "routed";
  }
  return "ignored";
}

/** Gives a row its new values, and sends them to its tenants. A tenant that had the row and is not among them gets a removal. */
export function deliver(window: Window, row: Row, placement: Placement, values: Values, position: string): void {
  give(window, row, placement, values, position);
  if (row.claims.length > 0) recount(window, row, asOwners(placement));
}

/** The same, but leaves the row's claims as they are. */
export function give(window: Window, row: Row, placement: Placement, values: Values, position: string): void {
  if (placement.kind === "joint") {
    outdateCopies(window, row);
    accept(row, values);
    followOwners(window, row, placement, undefined, position);
  } else {
    const had = transfer(
      window,
      row,
      placement.store,
      placement.kind === "mapped" ? placement.tenant.tenantId : null,
      position,
    );
    accept(row, values);
    if (placement.kind === "mapped") send(window, row, placement, { path: placement.path, position }, had === "unsent");
    else if (placement.erased) erase(window, row);
  }
  window.changes.row(row);
}

function asOwners(result: Placement | Obstacle): Owners | null {
  if (result.kind === "mapped") return { byStore: new Map([[result.store, OPEN]]), path: result.path };
  return result.kind === "joint" ? result : null;
}

/**
 * The one rule for a row: locate it as things stand, then release its held events, or let it follow its owners and their
 * mappings, or leave it where it is. Doing it twice changes nothing.
 * `stores` says that only those owners of a joint row may have changed. `position` is that of an event that is half delivered.
 */
export function settle(window: Window, row: Row, stores?: readonly string[], position: string | null = null): void {
  if (row.isUnseen) return;
  if (row.inDoubt) {
    stay(window, row);
    return;
  }
  const result = locate(window, row);
  const { folded } = row;
  if (folded === null) {
    setCause(window, row, null);
    follow(window, row, result, row.copies === null ? undefined : stores, position);
  } else if (!isPlacement(result)) {
    holdAgain(window, row, folded, result);
    if (row.exists) stay(window, row);
    else follow(window, row, result, undefined, position);
  } else if (result.kind !== "nobody" && hasEarlierVersions(row, folded) && tableOf(window.rules, row.table)?.history) {
    // The history needs each of the held versions, and only their events have the earlier ones.
    window.visits.releaseInOrder(row);
  } else release(window, row, result);
}

function hasEarlierVersions({ held }: Row, { parked, quarantined }: Folded): boolean {
  return held === null || parked + quarantined > 1;
}

/** Ends a row's folded events, if it can be placed. A held row's newest version is delivered, and all others are superseded. */
export function release(window: Window, row: Row, result: Placement | Obstacle = locate(window, row)): void {
  const { folded, held } = row;
  if (folded === null || row.inDoubt || !isPlacement(result)) return;
  endHolding(window, row, held === null ? "superseded" : outcomeFor(window, row, result));
  if (held === null) {
    follow(window, row, result, undefined, null);
    return;
  }
  if (folded.deletion !== undefined) repeatDeletion(window, row, folded.deletion);
  deliver(window, row, result, held, folded.position);
}

/** Takes a row from its tenants for a delete that came between two of its held versions. */
export function repeatDeletion(window: Window, row: Row, deletion: Deletion): void {
  withdraw(window, row, { reason: "delete", ...deletion });
  remove(row);
}

function follow(
  window: Window,
  row: Row,
  result: Placement | Obstacle,
  stores: readonly string[] | undefined,
  position: string | null,
): void {
  if (result.kind === "joint") {
    followOwners(window, row, result, stores, position);
    recount(window, row, result, stores);
  } else if (result.kind === "mapped") {
    // A row that passes between two stores of one tenant is usually not sent again. It is if the first store has just gone to
    // another tenant. A rebuild in between has then skipped the row, or a purge of that store will take its raw line.
    const mayBeMissed =
      row.store !== result.store && (!isKept(window, row) || window.refilling.has(result.tenant.tenantId));
    const isSentAgain = row.copies !== null || mayBeMissed;
    const had = transfer(window, row, result.store, result.tenant.tenantId);
    if (had !== "current" || isSentAgain) send(window, row, result, { path: result.path, position }, had === "unsent");
    if (row.claims.length > 0) recount(window, row, asOwners(result));
  } else {
    // A store with no tenant keeps the row's present one only if it is the row's present store, with its mapping switched off.
    const leaves = result.kind === "nobody" || (result.kind === "unmapped" && !sameStore(result.store, row.store));
    if (leaves) transfer(window, row, result.store, null);
    stay(window, row);
  }
}

/** A row that cannot be placed stays where it is, unless its store has been taken from that tenant. */
function stay(window: Window, row: Row): void {
  if (row.folded?.unrecorded !== undefined && !isOwedToHolder(row)) recordDeletion(window, row);
  if (row.copies !== null) followOwners(window, row, null, undefined, null);
  else if (row.store !== null && !isKept(window, row)) {
    transfer(window, row, row.store, null);
    if (isErasedStore(window, row.scope.account.name, row.store) && !isOnItsWayOut(window, row)) erase(window, row);
  }
  recount(window, row, null);
}

/** Whether only a replay or the mapping of its present store holds a row. Anything else may last for good, or take it elsewhere. */
function isOwedToHolder({ cause, store }: Row): boolean {
  return cause?.reason === "unsettled" || (store !== null && sameStore(cause?.store ?? null, store));
}

/** Whether the row's tenant still has the row's store. */
function isKept({ directory, catalog }: View, { scope, store, tenant }: Row): boolean {
  return isStoreOf(directory, catalog.source, scope.account.name, store ?? "", tenant) && tenant !== null;
}

/** Whether an ancestor's held event takes the row out of an erased store, so that its image is another owner's. */
function isOnItsWayOut(window: Window, row: Row): boolean {
  if (row.live === null || row.standing !== "known" || row.ownStore !== null) return false;
  for (let ancestor = row.parent; ancestor !== null; ancestor = ancestor.parent) {
    if (ancestor.lastRegressed !== null) return true;
    const store = ancestor.doubts?.invalid?.to?.store ?? ancestor.ownStore;
    if (store !== null) return !isErasedStore(window, row.scope.account.name, store);
  }
  return false;
}

/** Makes a row a sole one of this store. Sends a removal to every other tenant that has it, and tells what this one has. */
export function transfer(
  window: Window,
  row: Row,
  store: string | null,
  tenant: string | null,
  position: string | null = null,
): CopyState {
  let had: CopyState = tenant !== null && row.tenant === tenant && row.live !== null ? "current" : "unsent";
  if (row.copies !== null) had = makeSole(window, row, tenant, position);
  else if (row.store === store && row.tenant === tenant) return had;
  else if (row.tenant !== tenant) withdraw(window, row, { reason: "leave", position });
  if (row.store !== null && row.store !== store) noteLostOwner(window, row, row.store);
  row.store = store;
  row.tenant = tenant;
  window.changes.row(row);
  return had;
}

/** Sends a removal to each tenant that has the row. The caller changes its content or its tenant to match. */
export function withdraw(window: Window, row: Row, ending: Ending = LEAVES): void {
  recordDeletion(window, row);
  if (row.copies !== null) withdrawCopies(window, row, ending);
  else if (row.live !== null && row.tenant !== null && row.store !== null)
    sendRemoval(window, row, row.tenant, { store: row.store }, ending);
}

/** The tenants that have the row, in whatever version. */
export function tenantsOf(row: Row): string[] {
  if (row.copies !== null) return holdersOf(row);
  return row.live !== null && row.tenant !== null ? [row.tenant] : [];
}

/** Makes a row a deleted one, as of the version `at`. It keeps its link, and so still places its children. */
export function bury(
  window: Window,
  row: Row,
  at: Version | null,
  how: Deleted = DELETED,
  ending: Ending = DELETES,
): void {
  withdrawDeleted(window, row, { ...ending, time: at?.time });
  setClaims(window, row, [], at);
  remove(row, how);
  window.changes.row(row);
}

/** Takes a row that is about to be deleted from its tenants. Its folded events end, unless a history is owed them. */
export function withdrawDeleted(window: Window, row: Row, ending: Ending): void {
  const { folded } = row;
  // With no link, it can never be placed.
  const mayBeOwed = ending.reason === "delete" && row.link.kind !== "unknown";
  if (folded === null || !mayBeOwed || !tableOf(window.rules, row.table)?.history) {
    endHolding(window, row, "superseded");
    withdraw(window, row, ending);
  } else if (row.exists) {
    folded.deletion = { position: ending.position, time: ending.time ?? null };
    withdrawAhead(window, row, folded, folded.deletion);
  }
}

/**
 * A tenant has version 1 of a row, its mapping is switched off, version 2 is held, and the row is deleted. The current table must
 * lose the row now. The history must have version 2 before the delete, so that entry is put off.
 */
export function withdrawAhead(window: Window, row: Row, folded: Folded, deletion: Deletion): void {
  const { live, copies, store } = row;
  const table = tableOf(window.rules, row.table);
  if (live === null || table === undefined) return;
  const from = tenantsOf(row).map((one) => [one, copies ? labelOf(row, one) : { store: store ?? "" }] as const);
  withdraw(window, row, { reason: "delete", ...deletion, isUnrecorded: true });
  if (from.length > 0) folded.unrecorded = { ...deletion, ...filterOf(table).keyOf(live), from };
}

/** Follows a move whose event will never be applied. With no store, the row has nothing to go on, so its children park. */
export function leave(window: Window, row: Row, store: string | null, at: Version): void {
  disproveValues(window, row, at);
  moveTo(window, row, store, at);
  giveUp(window, row, at);
  window.visits.children(row, SETTLE);
}

/** Takes a row from its tenants although the source may still have it, as its newest event will never be applied. */
export function giveUp(window: Window, row: Row, at: Version): void {
  bury(window, row, at, DELETED, LEAVES);
  setAside(row, null);
  row.remember({ valuesLost: true });
  settle(window, row);
}

/** Drops the values of an erased store's row, and the keys that only it has told. */
function erase(window: Window, row: Row): void {
  const named = [row.parent, ...row.claims.map(({ target }) => target)];
  if (row.folded === null) setClaims(window, row, [], null);
  eraseImages(row);
  // The children that are parked beneath it must now follow it, or their values would be kept.
  row.remember({ tie: undefined, hadTextKey: undefined });
  for (const one of [row.folded === null ? row : null, ...named.filter((other) => other?.isUnseen)]) {
    if (one === null) continue;
    // A row that is only named may be of a table that has had no event. Its own, in whatever case, must still find it.
    eraseKey(one, tableOf(window.rules, one.table)?.ignoreCase ? ["caseless"] : undefined);
    window.changes.row(one);
  }
  window.changes.row(row);
}
