import { EVERYONE } from "../model/link.js";
import type { AudienceTask } from "../model/task.js";
import { tenantsIn } from "../registry/look-up.js";
import type { Account, Listener } from "../rows/scope.js";
import type { Owners } from "./copies.js";
import { isOpen, labelOf, setState, stateOf } from "./copies.js";
import type { Row } from "./row.js";
import type { Evidence, Occasion } from "./send.js";
import { send, sendRemoval } from "./send.js";
import type { Window } from "./window.js";

// A shared row keeps no list of tenants. Its account keeps one for all of them, the audience. A tenant is in it from the moment
// that it is first given shared rows until the last has been taken back, which can be long after its mappings have changed.

/** The first shared row of an account starts its audience, with no rows to catch up on. */
export function audienceOf({ directory, catalog }: Window, account: Account): Map<string, Listener> {
  if (account.audience === null) {
    const { active } = tenantsIn(directory, catalog.source, account.name);
    account.audience = new Map([...active].map(([tenant, { store }]) => [tenant, { store, missedSince: null }]));
    catalog.changed.accounts.add(account);
  }
  return account.audience;
}

/** What lets a tenant of the audience be sent a shared row. Without an active mapping there is nothing, and it misses the row. */
export function listenerEvidence(window: Window, account: Account, tenant: string): Evidence | undefined {
  const { directory, catalog } = window;
  const mapped = tenantsIn(directory, catalog.source, account.name).active.get(tenant);
  if (mapped === undefined) noteMissed(window, account, tenant);
  return mapped && { ...mapped, shared: true };
}

function noteMissed({ catalog, registries }: Window, account: Account, tenant: string): void {
  const listener = account.audience?.get(tenant);
  if (listener?.missedSince !== null) return;
  listener.missedSince = registries.revision;
  catalog.changed.accounts.add(account);
}

/**
 * For sending a tenant a shared row that it already has. An inactive mapping is enough for that. With none, it is about to leave
 * the audience. But it may get another store first, and must then catch up on what its rebuild has left out.
 */
export function keptListenerEvidence(window: Window, account: Account, tenant: string): Evidence | undefined {
  const { directory, catalog } = window;
  const own = tenantsIn(directory, catalog.source, account.name).all.get(tenant);
  if (own === undefined) noteMissed(window, account, tenant);
  return own && { tenant: directory.tenantOf(own), store: own.store_guid, revision: own.revision, shared: true };
}

export type AudienceStep = NonNullable<AudienceTask["scan"]>["step"];

/** What a tenant's mappings now ask of its place in an audience. */
export function stepFor({ directory, catalog }: Window, account: Account, tenant: string): AudienceStep | undefined {
  const { active, all } = tenantsIn(directory, catalog.source, account.name);
  const listener = account.audience?.get(tenant);
  if (listener === undefined) return active.has(tenant) ? "join" : undefined;
  if (!all.has(tenant)) return "leave";
  return active.has(tenant) && listener.missedSince !== null ? "catch_up" : undefined;
}

/** The tenants for which there is a step to take. */
export function changedListeners(window: Window, account: Account): string[] {
  if (account.audience === null) return [];
  const { active } = tenantsIn(window.directory, window.catalog.source, account.name);
  const tenants = new Set([...account.audience.keys(), ...active.keys()]);
  return [...tenants].filter((tenant) => stepFor(window, account, tenant) !== undefined);
}

/**
 * While a step is under way, the tenant has some of the shared rows. So it counts as having an old version of each: it is
 * sent every removal, and if the step is cut short by another change of its mappings, the next one starts over.
 */
export function beginStep(window: Window, account: Account, tenant: string, step: AudienceStep): void {
  const { directory, catalog, registries } = window;
  const audience = audienceOf(window, account);
  const old = audience.get(tenant);
  const store = tenantsIn(directory, catalog.source, account.name).active.get(tenant)?.store ?? old?.store ?? "";
  const missedSince = (step === "leave" ? old?.missedSince : null) ?? registries.revision + 1;
  audience.set(tenant, { store, missedSince });
  catalog.changed.accounts.add(account);
}

export function endStep(window: Window, account: Account, tenant: string, step: AudienceStep): void {
  const audience = audienceOf(window, account);
  const listener = audience.get(tenant);
  if (step === "leave") audience.delete(tenant);
  else if (listener !== undefined) listener.missedSince = null;
  window.catalog.changed.accounts.add(account);
}

export function isListening(window: Window, { scope: { account } }: Row, tenant: string): boolean {
  return (
    audienceOf(window, account).has(tenant) &&
    tenantsIn(window.directory, window.catalog.source, account.name).active.has(tenant)
  );
}

/** False if the window filled up first. `keepers` have the row already, from before it was shared. */
export function sendToAudience(window: Window, row: Row, occasion: Occasion, keepers: ReadonlySet<string>): boolean {
  const copy = row.copies?.get(EVERYONE);
  if (copy === undefined || copy.state === "current") return true;
  const { account } = row.scope;
  const isFirst = copy.state === "unsent";
  const from = copy.sentTo ?? 0;
  const listeners = [...audienceOf(window, account).keys()];
  let sentTo = from;
  for (; sentTo < listeners.length && (sentTo === from || !window.outbox.isFull); sentTo++) {
    const tenant = listeners[sentTo] ?? "";
    const state = stateOf(row, tenant);
    const evidence = state === "current" ? undefined : listenerEvidence(window, account, tenant);
    if (evidence === undefined) continue;
    send(window, row, evidence, occasion, state === "unsent" && !keepers.has(tenant));
    setState(window, row, tenant, "current");
    // Its mapping is back, and it has yet to catch up. Until then it would count as lacking this row, and miss its removal.
    if (account.audience?.get(tenant)?.missedSince !== null) beginStep(window, account, tenant, "catch_up");
  }
  const isDone = sentTo === listeners.length;
  if (isFirst) copy.since = window.registries.revision;
  copy.state = isDone ? "current" : "behind";
  copy.sentTo = isDone ? undefined : sentTo;
  window.changes.owner(row, EVERYONE);
  return isDone;
}

/** The visit to each shared row when a tenant joins the audience, or catches up. `owners` is null if the row stays. */
export function giveToListener(
  window: Window,
  row: Row,
  evidence: Evidence,
  owners: Owners | null,
  joins: boolean,
): void {
  const copy = row.copies?.get(EVERYONE);
  const { tenantId } = evidence.tenant;
  if (copy === undefined || copy.state === "unsent" || row.live === null) return;
  if (owners === null || !isOpen(owners, EVERYONE)) {
    // It may bring no tenant anything now. Once it may, the whole audience is sent it again.
    Object.assign(copy, { state: "behind", sentTo: undefined });
    window.changes.owner(row, EVERYONE);
    return;
  }
  const own = row.copies?.stateOf(tenantId);
  if (own !== "current") send(window, row, evidence, { path: owners.path, position: null }, joins && own === "unsent");
  setState(window, row, tenantId, "current");
}

/** The visit to each shared row when a tenant leaves the audience. */
export function takeFromListener(window: Window, row: Row, tenant: string): void {
  if (stateOf(row, tenant) === "unsent") return;
  if (row.copies?.stateOf(tenant) === "unsent") sendRemoval(window, row, tenant, labelOf(row, tenant));
}
