import type { DeliveredRow, Grounds } from "../model/delivery.js";
import { EVERYONE } from "../model/link.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import { isSnapshotRank } from "../model/version.js";
import { groundsOf } from "./grounds.js";
import type { Row } from "./row.js";
import type { Window } from "./window.js";

// The two things that a tenant is ever told of a row.

/** Through which of its stores a tenant owns a row. */
export interface Evidence extends Pick<DeliveredRow, "store" | "also" | "shared"> {
  readonly tenant: MappedTenant;
  readonly revision: number;
}

export interface Occasion {
  /** The parents that lead to the row's anchor. Null if the row cannot be placed now, and the tenant is only sent it again. */
  readonly path: readonly Row[] | null;
  /** That of the row's own event, if there is one. */
  readonly position: string | null;
}

const NO_PATH: readonly never[] = [];

/** `isNew` says that the tenant does not have the row yet. */
export function send(window: Window, row: Row, to: Evidence, { path, position }: Occasion, isNew: boolean): void {
  const { live, table, key } = row;
  if (live === null) return;
  const { tenant, store, also, shared, revision } = to;
  const grounds = path === null ? undefined : groundsOf(window, row, path, shared ? EVERYONE : store, tenant.tenantId);
  // biome-ignore format: one field a line would hide that this only gathers them
  window.outbox.upsert(tenant, {
    account: row.scope.account.name, table, key, image: live.image, shape: live.shape, position, isNew, isRepeat: path === null,
    store, also, shared, revision, path: path ?? NO_PATH, grounds: isInPosition(row, grounds, position) ? undefined : grounds, after: window.catalog.progress.lastRetraction,
  });
}

/** Most grounds begin with the row's own event. Its position then gives that version, unless a snapshot has a part in it. */
function isInPosition(row: Row, grounds: Grounds | undefined, position: string | null): boolean {
  if (grounds?.since !== row || grounds.claim !== undefined || position === null || row.rank === null) return false;
  return !isSnapshotRank(row.rank) && !position.includes("[null");
}

/** A key-only removal. It needs no mapping, as it only takes back what the tenant was given. An erased tenant gets none. */
export function sendRemoval(
  window: Window,
  row: Row,
  tenantId: string,
  from: Pick<DeliveredRow, "store" | "shared">,
): void {
  const tenant = window.registries.tenants.get(tenantId);
  if (tenant !== undefined)
    window.outbox.remove(tenant, { account: row.scope.account.name, table: row.table, key: row.key, ...from });
}
