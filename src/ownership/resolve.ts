import type { MappedTenant } from "../model/mapped-tenant.js";
import type { Directory, Registration } from "../registry/directory.js";
import { plainValue } from "../values/key-value.js";

export interface RowRef {
  readonly table: string;
  readonly key: string;
}

/** A row and its chain of parents, as their newest events give them. */
export interface Relation extends RowRef {
  /** The value of the row's own store column. */
  readonly ownStore: string | null;
  /** Null when the row has no parent key. */
  readonly parent: this | null;
  /** Only a known ancestor places the rows beneath it. */
  readonly standing: "known" | "unknown" | "held";
}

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

export interface Mapped {
  readonly kind: "mapped";
  readonly tenant: MappedTenant;
  readonly account: string;
  readonly store: string;
  readonly revision: number;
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

/** The store is deliberately nobody's. An erased store's values are not kept either. */
export interface Ignored {
  readonly kind: "ignored";
  readonly store: string;
  readonly erased: boolean;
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

const DIRECT: readonly never[] = [];

/** Step 1: the row's own store, or that of the first ancestor that has one. */
export function findStore<R extends Relation>(row: R): StoreFound<R> | Unresolved<R> | MissingStore {
  if (row.ownStore !== null) return { kind: "store", store: row.ownStore, path: DIRECT };
  if (row.parent === null) {
    return { kind: "missing_store", detail: `this ${row.table} row has neither a store nor a parent key` };
  }
  const path: R[] = [];
  let child = row;
  for (let parent: R | null = row.parent; ; parent = child.parent) {
    const ancestor = parent ?? child;
    // An ancestor with nothing to go on was deleted or discarded as such. Its next event may still place it.
    if (parent === null || parent.standing !== "known") {
      const below = parent === null ? (path.at(-2) ?? row) : child;
      const detail = `missing ${ancestor.table} relation for ${below.table}`;
      return { kind: "unresolved", retryable: true, waitingFor: ancestor, detail };
    }
    path.push(parent);
    if (parent.ownStore !== null) return { kind: "store", store: parent.ownStore, path };
    child = parent;
  }
}

/** Step 2: the one tenant that an active mapping gives. `account` is empty when the source declares none. */
export function mapStore(
  directory: Directory,
  source: string,
  account: string,
  written: string,
): Mapped | MissingMapping | AmbiguousMapping | Ignored {
  const mappings = directory.mappingsOf(source, account, written);
  const active = mappings.find(({ status }) => status === "active");
  // Rows and raw objects name a store as its mapping does, so that a move or a purge finds them.
  const store = (active ?? mappings[0])?.store_guid ?? plainValue(written);
  if (active !== undefined) {
    const rivals = mappings.filter(({ status, tenant_id }) => status !== "inactive" && tenant_id !== active.tenant_id);
    if (rivals.length === 0) {
      const { source_account_id, revision } = active;
      return { kind: "mapped", tenant: directory.tenantOf(active), account: source_account_id, store, revision };
    }
    const accounts = [active, ...rivals].map((mapping) => `"${mapping.source_account_id}"`).join(", ");
    const spellings = [...new Set([active, ...rivals].map(({ store_guid }) => store_guid))];
    const detail =
      spellings.length > 1
        ? `store ${store} has different owners under the spellings ${spellings.join(" and ")}`
        : `store ${store} has different owners under the accounts ${accounts}, and the source declares none`;
    return { kind: "ambiguous_mapping", reason: "ambiguous_mapping", store, detail };
  }
  const missing = (reason: MissingMapping["reason"], detail: string): MissingMapping => ({
    kind: "missing_mapping",
    reason,
    store,
    detail,
  });
  if (mappings.some(({ status }) => status === "ignored" || status === "erased")) {
    return { kind: "ignored", store, erased: mappings.some(({ status }) => status === "erased") };
  }
  if (mappings.length > 0) return missing("missing_store_mapping", `the mapping of store ${store} is inactive`);
  if (account !== "" && !directory.knowsAccount(source, account)) {
    return missing("missing_account_mapping", `account ${account} has no mapping`);
  }
  return missing("missing_store_mapping", `store ${store} has no mapping`);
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
  if (found.kind !== "store") return found;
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
