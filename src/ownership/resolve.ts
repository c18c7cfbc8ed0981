import { wordsFor } from "../model/problem.js";
import type { Directory, Registration } from "../registry/directory.js";
import type { Ignored, Mapped } from "../registry/look-up.js";
import { lookUp, tenantsIn } from "../registry/look-up.js";
import type { Relation, Waiting } from "./trace.js";
import { trace } from "./trace.js";

// The library's face. It puts words to the results of `trace` and `lookUp`, which the router calls itself.

export interface StoreFound<R extends Relation = Relation> {
  readonly kind: "store";
  readonly store: string;
  /** The parents that were followed, nearest first. Empty when the row has its own store. */
  readonly path: readonly R[];
}

/** The row is parked: it can be tried again when `waitingFor` resolves. */
export interface Unresolved<R extends Relation = Relation> {
  readonly kind: "unresolved";
  readonly retryable: true;
  readonly waitingFor: R;
  readonly detail: string;
}

export interface MissingStore {
  readonly kind: "missing_store";
  readonly detail: string;
}

export interface MissingMapping {
  readonly kind: "missing_mapping";
  readonly reason: "missing_account_mapping" | "missing_store_mapping";
  readonly store: string;
  readonly detail: string;
}

export interface AmbiguousMapping {
  readonly kind: "ambiguous_mapping";
  readonly reason: "ambiguous_mapping";
  readonly store: string;
  readonly detail: string;
}

interface Identity<R extends Relation> extends Omit<Mapped, "kind"> {
  readonly path: readonly R[];
}

export interface Resolved<R extends Relation = Relation> extends Identity<R> {
  readonly kind: "resolved";
  readonly warehouse: string;
  readonly database: string;
}

/** The tenant is known but blocked, so its batches wait. */
export interface UnusableWarehouse<R extends Relation = Relation> extends Identity<R> {
  readonly kind: "unusable_warehouse";
  readonly cause: "unregistered" | "inactive";
}

export type Resolution<R extends Relation = Relation> =
  Resolved<R> | UnusableWarehouse<R> | Unresolved<R> | MissingStore | MissingMapping | AmbiguousMapping | Ignored;

/** Step 1, for a row that can have only one owner: its own store, or that of the first ancestor that has one. */
export function findStore<R extends Relation>(row: R): StoreFound<R> | Unresolved<R> | MissingStore {
  const found = trace(row);
  if (found.kind === "store") return found;
  if (found.kind === "waiting" || found.kind === "no_link") return withWords(row, found);
  throw new TypeError(`this ${row.table} row is ${found.kind}, so it has no one store. Use findOwners or resolveAll`);
}

function withWords<R extends Relation>(row: R, found: Waiting<R> | { kind: "no_link" }): Unresolved<R> | MissingStore {
  if (found.kind === "no_link")
    return { kind: "missing_store", detail: wordsFor({ code: "no_link", table: row.table }) };
  return { kind: "unresolved", retryable: true, waitingFor: found.waitingFor, detail: wordsFor(found.problem) };
}

/** A row that may be claimed, or be beneath one that is. */
export interface ClaimedRelation extends Relation {
  /** The live rows that point at it, and for which their entry's `when` holds. */
  readonly claimants?: readonly this[];
}

export interface OwnersFound<R extends Relation = Relation> {
  readonly kind: "owners";
  /** Each once, with the parents and claiming rows that led to it, nearest first. */
  readonly stores: readonly StoreFound<R>[];
  /** Set if every store of the account owns the row. It has the rows that led to the shared one. */
  readonly shared?: { readonly path: readonly R[] };
}

/** Step 1, for any row. A claiming row that is held, or waits for an ancestor, gives no owner. */
export function findOwners<R extends ClaimedRelation>(row: R): OwnersFound<R> | Unresolved<R> | MissingStore {
  const found = trace(row);
  if (found.kind === "waiting" || found.kind === "no_link") return withWords(row, found);
  if (found.kind === "filtered") return { kind: "owners", stores: [] };
  if (found.kind === "store") return { kind: "owners", stores: [found] };
  if (found.kind === "shared") return { kind: "owners", stores: [], shared: { path: found.path } };
  const stores = new Map<string, StoreFound<R>>();
  let shared: OwnersFound<R>["shared"];
  for (const claimant of found.anchor.claimants ?? []) {
    const theirs = claimant.standing === "known" ? findOwners(claimant) : undefined;
    if (theirs?.kind !== "owners") continue;
    const through = [...found.path, claimant];
    shared ??= theirs.shared && { path: [...through, ...theirs.shared.path] };
    for (const one of theirs.stores) {
      if (!stores.has(one.store)) stores.set(one.store, { ...one, path: [...through, ...one.path] });
    }
  }
  return { kind: "owners", stores: [...stores.values()], ...(shared && { shared }) };
}

/** Step 2: the one tenant that an active mapping gives. `account` is empty when the source declares none. */
export function mapStore(
  directory: Directory,
  source: string,
  account: string,
  written: string,
): Mapped | MissingMapping | AmbiguousMapping | Ignored {
  const found = lookUp(directory, source, account, written);
  if (found.kind !== "unmapped") return found;
  const { reason, store } = found;
  const detail = wordsFor(found.problem);
  return reason === "ambiguous_mapping"
    ? { kind: reason, reason, store, detail }
    : { kind: "missing_mapping", reason, store, detail };
}

/** Step 3: the tenant's database, or why the tenant is blocked. */
export function findWarehouse(directory: Directory, tenantId: string): Registration | UnusableWarehouse["cause"] {
  const registration = directory.registrationOf(tenantId);
  if (registration === undefined) return "unregistered";
  return registration.active ? registration : "inactive";
}

/** The three steps in turn. Pure: the same row and directory give the same result. */
export function resolve<R extends Relation>(
  directory: Directory,
  source: string,
  account: string,
  row: R,
): Resolution<R> {
  const found = findStore(row);
  return found.kind === "store" ? resolveStore(directory, source, account, found) : found;
}

/**
 * The three steps for any row. Gives one result for each tenant, and one for each owner that has none. A row that is
 * nobody's has no results.
 */
export function resolveAll<R extends ClaimedRelation>(
  directory: Directory,
  source: string,
  account: string,
  row: R,
): Resolution<R>[] {
  const found = findOwners(row);
  if (found.kind !== "owners") return [found];
  const { path = [] } = found.shared ?? {};
  const everyone = found.shared ? [...tenantsIn(directory, source, account).active.values()] : [];
  const tenants = new Set<string>();
  return [...found.stores, ...everyone.map(({ store }) => ({ store, path }))]
    .map((owner) => resolveStore(directory, source, account, owner))
    .filter(
      (result) =>
        !("tenant" in result) || (!tenants.has(result.tenant.tenantId) && tenants.add(result.tenant.tenantId)),
    );
}

function resolveStore<R extends Relation>(
  directory: Directory,
  source: string,
  account: string,
  found: Omit<StoreFound<R>, "kind">,
): Resolution<R> {
  const mapped = mapStore(directory, source, account, found.store);
  if (mapped.kind !== "mapped") return mapped;
  const { tenant, store, revision } = mapped;
  const { path } = found;
  const where = findWarehouse(directory, tenant.tenantId);
  if (typeof where === "string") {
    return { kind: "unusable_warehouse", tenant, account: mapped.account, store, revision, path, cause: where };
  }
  const { warehouse, tenant_database: database } = where;
  return { kind: "resolved", tenant, account: mapped.account, store, revision, path, warehouse, database };
}
