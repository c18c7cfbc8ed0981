import type { Delivery, Removal, Retraction } from "../model/delivery.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import type { Directory, Registries } from "../registry/directory.js";
import type { Counts, SourceCatalog } from "../rows/catalog.js";
import { hashIn } from "../rows/keys.js";
import type { Scope } from "../rows/scope.js";
import type { Comparison } from "../values/key-value.js";
import type { Changes } from "./changes.js";
import { Row } from "./row.js";
import type { RowCache } from "./row-cache.js";
import type { Rules } from "./rules.js";
import type { Visits } from "./visits.js";

/** Enough to tell whose a row or a message is. Commands read the state through one of these. */
export interface View {
  readonly catalog: SourceCatalog;
  readonly rules: Rules;
  readonly directory: Directory;
  readonly rows: RowCache;
}

/** Where a window's deliveries go. */
export interface Outbox {
  /** Whether the window holds as much as it should. Work that can stop here goes on in the next. */
  readonly isFull: boolean;
  upsert(tenant: MappedTenant, row: Delivery): void;
  remove(tenant: MappedTenant, row: Removal): void;
  retract(tenant: MappedTenant, retraction: Retraction): void;
}

/** The events and pages that are committed together, and the parts that they work on. */
export interface Window extends View {
  readonly registries: Registries;
  readonly now: number;
  readonly counts: Counts;
  readonly changes: Changes;
  readonly visits: Visits;
  readonly outbox: Outbox;
  /**
   * The tenants that are being sent their rows again, a store at a time. A row that changes stores within such a tenant could pass
   * from one that is still to come to one that is done, so it is sent at once.
   */
  readonly refilling: ReadonlySet<string>;
}

/** The row with this key, unseen if it is new. The state must have been asked for it first. */
export function rowFor(
  window: Window,
  scope: Scope,
  key: string,
  keyHash: number,
  comparisons?: readonly Comparison[],
): Row {
  const { rows, catalog, changes } = window;
  let row = rows.find(scope, key, keyHash, comparisons);
  if (row === undefined) {
    row = new Row(catalog.newId(), scope, key, hashIn(scope, keyHash), false);
    catalog.seen?.add(row.hash);
    rows.add(row);
    changes.row(row);
  }
  return row;
}

export function isErasedStore({ directory, catalog }: View, account: string | null, store: string | null): boolean {
  return account !== null && store !== null && directory.isErased(catalog.source, account, store);
}
