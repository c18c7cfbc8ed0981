import type { DeliveredRow } from "../model/delivery.js";
import { EVERYONE } from "../model/link.js";
import { isStoreOf, lookUp } from "../registry/look-up.js";
import { audienceOf, isListening, keptListenerEvidence, listenerEvidence, sendToAudience } from "./audience.js";
import type { Copy, CopyState, Owners } from "./copies.js";
import { betterOf, Copies, holdersOf, isOpen, labelOf, setState, stateOf } from "./copies.js";
import { noteLostOwner } from "./grounds.js";
import type { Row } from "./row.js";
import type { Ending, Evidence, Occasion } from "./send.js";
import { send, sendRemoval } from "./send.js";
import type { Window } from "./window.js";

// Keeps the copies of a joint row in step with its owners, and sends each tenant what that takes. A tenant gets the row once,
// however many of its stores own it, and loses it with the last.

/** A tenant that has lost a copy, and may have lost the row. */
interface Loss extends Pick<DeliveredRow, "store" | "shared"> {
  readonly state: CopyState;
}

/** With no `owners`, the row stays. `stores` are the owners that may have changed, and the default is all. */
export function followOwners(
  window: Window,
  row: Row,
  owners: Owners | null,
  stores: readonly string[] | undefined,
  position: string | null,
): void {
  const copies = copiesOf(window, row);
  const losses = new Map<string, Loss>();
  const tenants = new Set<string>();
  const refilled = new Set<string>();
  for (const store of stores ?? new Set([...copies.stores(), ...(owners?.byStore.keys() ?? [])])) {
    const old = copies.get(store);
    const isOwner = owners === null ? old !== undefined : owners.byStore.has(store);
    const tenant = isOwner ? tenantFor(window, row, store, isOpen(owners, store), old) : null;
    if (tenant !== null) tenants.add(tenant);
    if (old === undefined ? !isOwner : isOwner && tenant === old.tenant) continue;
    if (old !== undefined) dropCopy(window, row, copies, old, losses);
    if (old !== undefined && !isOwner) noteLostOwner(window, row, store);
    // A tenant that already has the row keeps what it has, also if it has only just lost the store that it had it by.
    const state =
      tenant === null || tenant === EVERYONE
        ? "unsent"
        : betterOf(stateOf(row, tenant), losses.get(tenant)?.state ?? "unsent");
    if (isOwner) copies.add({ store, tenant, state });
    if (tenant !== null && tenant !== EVERYONE) setState(window, row, tenant, state);
    if (tenant !== null && window.refilling.has(tenant)) refilled.add(tenant);
    window.changes.owner(row, store);
  }
  for (const tenant of losses.keys()) if (window.refilling.has(tenant)) refilled.add(tenant);
  // A row that has just become shared stays with the tenants that are about to be sent it again.
  const keepers = new Set(
    tenants.has(EVERYONE) && row.live !== null ? [...losses.keys()].filter((one) => isListening(window, row, one)) : [],
  );
  for (const [tenant, loss] of losses) if (!keepers.has(tenant)) endLoss(window, row, tenant, loss, owners, position);
  for (const tenant of refilled) if (!keepers.has(tenant)) resendCopy(window, row, tenant, owners);
  if (owners === null || row.live === null) return;
  const occasion = { path: owners.path, position };
  const isAudienceDone = !isOpen(owners, EVERYONE) || sendToAudience(window, row, occasion, keepers);
  tenants.delete(EVERYONE);
  if (!isAudienceDone || !sendToTenants(window, row, tenants, owners, occasion))
    window.visits.unfinished(row, position);
}

/** A sole row that becomes joint starts with a copy for what its tenant has. */
function copiesOf(window: Window, row: Row): Copies {
  if (row.copies !== null) return row.copies;
  const { store, tenant } = row;
  row.copies = new Copies();
  row.store = null;
  row.tenant = null;
  window.changes.row(row);
  if (store === null) return row.copies;
  row.copies.add({ store, tenant, state: tenant !== null && row.live !== null ? "current" : "unsent" });
  window.changes.owner(row, store);
  return row.copies;
}

/** Makes a joint row a sole one. Only `keeper` may keep it, and the answer is what that tenant has. */
export function makeSole(window: Window, row: Row, keeper: string | null, position: string | null): CopyState {
  const { copies } = row;
  if (copies === null) return "unsent";
  const kept = keeper === null ? "unsent" : stateOf(row, keeper);
  const losses = new Map<string, Loss>();
  for (const copy of [...copies.all()]) {
    dropCopy(window, row, copies, copy, losses);
    noteLostOwner(window, row, copy.store);
    window.changes.owner(row, copy.store);
  }
  row.copies = null;
  window.changes.row(row);
  for (const [tenant, { store, shared }] of losses)
    if (tenant !== keeper) sendRemoval(window, row, tenant, { store, shared }, { reason: "leave", position });
  return kept;
}

/** Only an open owner with an active mapping brings a tenant. Any other keeps the one it has, while it is that tenant's store. */
function tenantFor(
  { directory, catalog }: Window,
  row: Row,
  store: string,
  open: boolean,
  old: Copy | undefined,
): string | null {
  const had = old?.tenant ?? null;
  if (store === EVERYONE) return open ? EVERYONE : had;
  const account = row.scope.account.name;
  const found = open ? lookUp(directory, catalog.source, account, store) : undefined;
  if (found?.kind === "mapped") return found.tenant.tenantId;
  return isStoreOf(directory, catalog.source, account, store, had) ? had : null;
}

function dropCopy(window: Window, row: Row, copies: Copies, copy: Copy, losses: Map<string, Loss>): void {
  const { store, tenant, state } = copy;
  if (tenant === EVERYONE) {
    for (const [listener, { store }] of audienceOf(window, row.scope.account)) {
      const state = stateOf(row, listener);
      if (state !== "unsent") losses.set(listener, { store, shared: true, state });
    }
  } else if (tenant !== null && state !== "unsent") losses.set(tenant, { store, state });
  copies.delete(copy);
}

/** Removes the row from a tenant that has no other way to it. */
function endLoss(
  window: Window,
  row: Row,
  tenant: string,
  { store, shared }: Loss,
  owners: Owners | null,
  position: string | null,
): void {
  if (stateOf(row, tenant) === "unsent")
    sendRemoval(window, row, tenant, { store, shared }, { reason: "leave", position });
  else if (!shared && !isStoreOf(window.directory, window.catalog.source, row.scope.account.name, store, tenant)) {
    // The store has gone to another tenant, and may be purged from this one. That would take the raw line that brought the
    // row, so the tenant is sent it again, in the name of a store that it keeps.
    resendCopy(window, row, tenant, owners);
  }
}

/** The row has new values, which no tenant has yet. */
export function outdateCopies(window: Window, row: Row): void {
  for (const copy of copiesOf(window, row).all()) {
    if (copy.state === "current" || copy.sentTo !== undefined) window.changes.owner(row, copy.store);
    if (copy.state === "current") copy.state = "behind";
    copy.sentTo = undefined;
  }
}

/** False if the window filled up first. At least one line is sent, so that the row is finished in the end. */
function sendToTenants(
  window: Window,
  row: Row,
  tenants: Iterable<string>,
  owners: Owners,
  occasion: Occasion,
): boolean {
  let hasSent = false;
  for (const tenant of tenants) {
    const state = stateOf(row, tenant);
    if (state !== "current") {
      const evidence = evidenceOf(window, row, tenant, owners);
      if (evidence === undefined) continue;
      if (hasSent && window.outbox.isFull) return false;
      send(window, row, evidence, occasion, state === "unsent");
      hasSent = true;
    }
    setState(window, row, tenant, "current");
  }
  return true;
}

/** The tenant's open, mapped owners of the row, if it has any. */
function evidenceOf({ directory, catalog }: Window, row: Row, tenant: string, owners: Owners): Evidence | undefined {
  const [first, ...rest] = (row.copies?.of(tenant) ?? []).flatMap(({ store }) => {
    const found = isOpen(owners, store) ? lookUp(directory, catalog.source, row.scope.account.name, store) : undefined;
    return found?.kind === "mapped" && found.tenant.tenantId === tenant ? { ...found, store } : [];
  });
  return first && (rest.length === 0 ? first : { ...first, also: rest.map(({ store }) => store) });
}

/** Takes the row from every tenant that has it. Its copies stay, as its owners have not changed. */
export function withdrawCopies(window: Window, row: Row, ending: Ending): void {
  for (const tenant of holdersOf(row)) sendRemoval(window, row, tenant, labelOf(row, tenant), ending);
  for (const copy of row.copies?.all() ?? []) {
    if (copy.state !== "unsent") window.changes.owner(row, copy.store);
    Object.assign(copy, { state: "unsent", sentTo: undefined });
  }
}

/**
 * Sends a tenant the image that it has, once more. A copy that is behind is left out, since the stored image is newer than
 * what its tenant may see. With `through`, a row that the tenant has in several ways is sent for only one of them.
 */
export function resendCopy(window: Window, row: Row, tenantId: string, owners: Owners | null, through?: string): void {
  const { directory, catalog } = window;
  if (stateOf(row, tenantId) !== "current") return;
  const { account } = row.scope;
  const mappings = (row.copies?.of(tenantId) ?? []).flatMap(({ store }) => {
    const own = directory
      .mappingsOf(catalog.source, account.name, store)
      .find(({ tenant_id, status }) => tenant_id === tenantId && status !== "erased");
    return own ? { tenant: directory.tenantOf(own), revision: own.revision, store } : [];
  });
  mappings.sort((a, b) => (a.store < b.store ? -1 : 1));
  if (through !== undefined && through !== (mappings[0]?.store ?? EVERYONE)) return;
  // A suspended claim gives no grounds. If the tenant has no other, the line only repeats its last one.
  const first = mappings.find(({ store }) => isOpen(owners, store)) ?? mappings[0];
  const path = owners !== null && isOpen(owners, first?.store ?? EVERYONE) ? owners.path : null;
  const rest = mappings.filter((one) => one !== first);
  const also = rest.length > 0 ? rest.map(({ store }) => store) : undefined;
  const evidence = first ? { ...first, also } : keptListenerEvidence(window, account, tenantId);
  if (evidence) send(window, row, evidence, { path, position: null }, false);
}

/** The line that brought a tenant the row is being retracted. It gets a new one if it owns the row, and otherwise loses it. */
export function reconfirmCopy(
  window: Window,
  row: Row,
  tenant: string,
  owners: Owners | null,
  how: Pick<Occasion, "replacesLine">,
): void {
  if (stateOf(row, tenant) === "unsent") return;
  const { account } = row.scope;
  const isShared = isOpen(owners, EVERYONE) && account.audience?.has(tenant);
  const evidence =
    owners &&
    (evidenceOf(window, row, tenant, owners) ?? (isShared ? listenerEvidence(window, account, tenant) : undefined));
  if (owners && evidence) {
    send(window, row, evidence, { path: owners.path, position: null, ...how }, false);
    setState(window, row, tenant, "current");
    return;
  }
  sendRemoval(window, row, tenant, labelOf(row, tenant));
  setState(window, row, tenant, "unsent");
  // The audience has one state for all of its tenants, so all are sent the row again once it can be placed.
  const shared = row.copies?.get(EVERYONE);
  if (shared?.state !== "current") return;
  shared.state = "behind";
  window.changes.owner(row, EVERYONE);
}
