import type { Grounds, Retraction } from "../model/delivery.js";
import type { Place } from "../model/link.js";
import { EVERYONE, NO_LINK, UNCHANGED } from "../model/link.js";
import type { Version } from "../model/version.js";
import { lookUp } from "../registry/look-up.js";
import { compare, isLate, laterOf } from "../rows/order.js";
import type { Scope } from "../rows/scope.js";
import type { Row } from "./row.js";
import { tableOf } from "./rules.js";
import type { Window } from "./window.js";

// On a stream that is out of order, a delivery can rely on something that had already ended in the source. Say that an order
// moves from A to B at version 5, and gets an item at version 6. If the item comes first, it goes to A's tenant.
//
// So each line says what it relied on: its own values, the links of the rows on its path, and perhaps a claim. It also says
// `since`, the latest version at which any of those began. If all of them still held then, the tenant did own those values,
// if only for that instant. When one of them proves to have ended before `since`, the line had no grounds. Here the item's
// line has `since` 6, and relied on the order's link, which ended at 5.
//
// The router does not remember its lines. It records what has ended and when, for the tenants that may be concerned, and a
// loader finds the lines: see `delivery/retraction.ts`. Only a late event can end anything before a line's `since`, so an
// ordered stream records nothing.

/** A row that loses more owners than this is taken to have been with every tenant of its account. */
const MAX_LOST_OWNERS = 16;

/** For a row's own line. `path` leads to its anchor. A row that is its own anchor relies on nothing, unless on a claim. */
export function groundsOf(
  window: Window,
  row: Row,
  path: readonly Row[],
  store: string,
  tenant: string | null,
): Grounds | undefined {
  if (path.length === 0 && row.link.kind !== "claimed") return undefined;
  const grounds = groundsFrom(window, row, row, path, store, tenant);
  if (grounds.since !== row) expose(window, row, grounds.since);
  return grounds;
}

/** For the lines that a row's claim will bring about. */
export function groundsOfClaim(window: Window, row: Row, began: Version, path: readonly Row[], store: string): Grounds {
  const { since, claim = [] } = groundsFrom(
    window,
    row,
    laterOf(began, row.move?.at ?? null, row.scope),
    path,
    store,
    null,
  );
  const refs = [row, ...path].map(({ table, key }) => ({ table, key }));
  return { since: { rank: since.rank, time: since.time }, claim: claim === "some" ? claim : [...refs, ...claim] };
}

function groundsFrom(
  window: Window,
  row: Row,
  start: Version,
  path: readonly Row[],
  store: string,
  tenant: string | null,
): Grounds {
  let since = start;
  for (const { move, scope } of path) {
    if (move === null) continue;
    // A move between two of this tenant's stores is no move to it.
    const stayed = move.from !== undefined && tenant !== null && tenantOf(window, scope, move.from.store) === tenant;
    since = laterOf(since, stayed ? (move.from?.since ?? null) : move.at, scope);
  }
  const claimed = (path.at(-1) ?? row).tallies?.get(store)?.grounds;
  if (!claimed || (path.at(-1) ?? row).link.kind !== "claimed") return { since };
  return { since: laterOf(since, claimed.since, row.scope), claim: claimed.claim };
}

function tenantOf({ directory, catalog }: Window, { account }: Scope, store: string): string | undefined {
  const found = lookUp(directory, catalog.source, account.name, store);
  return found.kind === "mapped" ? found.tenant.tenantId : undefined;
}

function bearsOnOthers({ rules }: Window, { table }: Row): boolean {
  return rules.parents.has(table) || rules.bearingOnClaims.has(table);
}

function expose(window: Window, row: Row, version: Version, lost?: string): void {
  const { rank, time } = laterOf(version, row.exposure?.until ?? null, row.scope);
  const stores = new Set([...(row.exposure?.stores ?? []), ...(lost === undefined ? [] : [lost])]);
  const isWide = stores.size > MAX_LOST_OWNERS || stores.has(EVERYONE);
  row.exposure = { ...row.exposure, until: { rank, time }, stores: isWide ? [EVERYONE] : [...stores] };
  window.changes.row(row);
}

/** The row has lost an owner, whose tenant keeps its lines. A late event of the row must still find them. */
export function noteLostOwner(window: Window, row: Row, store: string): void {
  const { newest } = row.scope.account;
  const bearsOnLines = row.exposure !== null || bearsOnOthers(window, row);
  if (bearsOnLines && newest !== null && isLate(row, row.scope)) expose(window, row, newest, store);
}

/** The row's values ended at `at`. Call it before the row takes that version. */
export function disproveValues(window: Window, row: Row, at: Version): void {
  if (row.exposure === null) return;
  const end = endOfValues(row, at);
  // Only the row's own version ends an exposure. An event from before a truncate may still come after it.
  if (compare(row, row.exposure.until, row.scope) >= 0) row.exposure = null;
  else if (compare(end, row.exposure.until, row.scope) < 0) disprove(window, row, "values", end);
}

/**
 * An event that cannot be applied has ended the row's values. Its tenant keeps them for now, having no others. Whatever replaces
 * them may be much later, and must not hide how early they ended.
 */
export function noteUnappliedEnd(row: Row, at: Version): void {
  if (row.exposure === null) return;
  const { rank, time } = endOfValues(row, at);
  row.exposure = { ...row.exposure, endedAt: { rank, time } };
}

function endOfValues(row: Row, at: Version): Version {
  const endedAt = row.exposure?.endedAt;
  return endedAt && compare(row, endedAt, row.scope) < 0 && compare(endedAt, at, row.scope) < 0 ? endedAt : at;
}

/** The row's link ended at `at`, and `next` is the new one. Call it before the row follows that. */
export function disproveLink(window: Window, row: Row, at: Version, next: Pick<Place, "link" | "filtered">): void {
  if (!isLate(at, row.scope) || !bearsOnOthers(window, row)) return;
  const link = next.filtered || next.link === UNCHANGED ? NO_LINK : next.link;
  // A tenant that owns the row by its new link has had nothing that was not its own.
  if (link.kind === "shared") return;
  disprove(window, row, "link", at, link.kind === "store" ? tenantOf(window, row.scope, link.store) : undefined);
}

/** One or more of the row's claims ended at `at`. */
export function disproveClaims(window: Window, row: Row, at: Version): void {
  if (isLate(at, row.scope) && tableOf(window.rules, row.table)?.claims.length) disprove(window, row, "claim", at);
}

/**
 * A truncate has come after the create that used one of its keys again, and shows when the earlier row ended. Nothing
 * remembers who had that row, or what it claimed.
 */
export function disproveEarlierLife(window: Window, row: Row, at: Version): void {
  expose(window, row, row, EVERYONE);
  for (const ended of ["values", "claim"] as const) disprove(window, row, ended, at);
}

function disprove(
  window: Window,
  row: Row,
  ended: "values" | "link" | "claim",
  { rank, time }: Version,
  spared?: string,
): void {
  const { catalog, directory, registries, rules } = window;
  const account = row.scope.account.name;
  const stores = [
    ...(row.store === null ? [] : [row.store]),
    ...(row.copies?.stores() ?? []),
    ...(row.exposure?.stores ?? []),
  ];
  // A store may have changed tenant since the lines were written.
  const mappings = [directory, registries.replaced].flatMap((one) =>
    stores.includes(EVERYONE)
      ? one.mappingsIn(catalog.source, account)
      : stores.flatMap((store) => one.mappingsOf(catalog.source, account, store)),
  );
  const tenants = new Set(mappings.map(({ tenant_id }) => tenant_id));
  tenants.delete(spared ?? "");
  const { table, key } = row;
  retract(window, tenants, {
    account,
    table,
    key,
    ended,
    at: { rank, time },
    bearsOnClaims: rules.bearingOnClaims.has(table),
  });
}

/** Every tenant that a store of the account is mapped to, or has been. */
export function tenantsEverOf(
  { directory, registries, catalog }: Pick<Window, "directory" | "registries" | "catalog">,
  account: string,
): Set<string> {
  const mappings = [directory, registries.replaced].flatMap((one) => one.mappingsIn(catalog.source, account));
  return new Set(mappings.map(({ tenant_id }) => tenant_id));
}

type WithoutId<T> = T extends unknown ? Omit<T, "id"> : never;

export function retract(
  { catalog, registries, outbox }: Window,
  tenantIds: Iterable<string>,
  what: WithoutId<Retraction>,
): void {
  const tenants = [...tenantIds].flatMap((id) => registries.tenants.get(id) ?? []);
  if (tenants.length === 0) return;
  const id = catalog.newId();
  catalog.progress.lastRetraction = id;
  for (const tenant of tenants) outbox.retract(tenant, { ...what, id });
}
