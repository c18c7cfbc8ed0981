import { MAX_COLUMNS } from "../base/limits.js";
import type { DeliveredRow, Grounds, HistoryMark } from "../model/delivery.js";
import type { RemovalReason } from "../model/history.js";
import { EVERYONE } from "../model/link.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import { isSnapshotRank } from "../model/version.js";
import { filterOf } from "../policy/filter.js";
import { maskOf } from "../policy/masks.js";
import { groundsOf } from "./grounds.js";
import type { Row } from "./row.js";
import { tableOf } from "./rules.js";
import type { Window } from "./window.js";

// The two things that a tenant is ever told of a row.

type Stores = Pick<DeliveredRow, "store" | "also" | "masked">;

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
  /** Set if the line that last brought the tenant this version is about to be removed, with its history entry. */
  readonly replacesLine?: boolean;
}

/** Why and when a tenant loses a row. */
export interface Ending extends Pick<Occasion, "position"> {
  readonly reason: RemovalReason;
  /** The commit time, where it is known. */
  readonly time?: number | null;
  /** Set if the tenant's history gets no entry for this: it is about to go, or is to get the entry later. */
  readonly isUnrecorded?: true;
}

export const LEAVES: Ending = { reason: "leave", position: null };
export const DELETES: Ending = { reason: "delete", position: null };

const NO_PATH: readonly never[] = [];
/** A row that more tenants than this have lost is taken to have been with every tenant of its account. */
const MAX_FORMER_HOLDERS = 8;

/** `lacksRow` says that the tenant's current table does not have the row. */
export function send(window: Window, row: Row, to: Evidence, occasion: Occasion, lacksRow: boolean): void {
  const { live, table, key } = row;
  const rules = tableOf(window.rules, table);
  // A table with no rules is being removed, and no policy says what may leave.
  if (live === null || rules === undefined) return;
  const { tenant, shared, revision } = to;
  const { store, also, masked }: Stores = window.rules.masksStores ? masksOf(to) : to;
  const { path, position } = occasion;
  // Say that the history has version 1 with no ending yet, and this line, of version 2, is later retracted. If the line were new, the
  // removal after it would go too, and version 1 would never end.
  const isNew = lacksRow && row.folded?.unrecorded === undefined;
  const { image, shape, withheld } = filterOf(rules).apply(live, tenant.tenantId);
  if (withheld !== undefined) noteWithheld(window, row, withheld);
  const grounds =
    path === null ? undefined : groundsOf(window, row, path, shared ? EVERYONE : to.store, tenant.tenantId);
  // biome-ignore format: one field a line would hide that this only gathers them
  window.outbox.upsert(tenant, {
    account: row.scope.account.name, table, key, image, shape, position, isNew, isRepeat: path === null,
    store, also, masked, shared, revision, path: path ?? NO_PATH, grounds: isInPosition(row, grounds, position) ? undefined : grounds,
    after: window.catalog.progress.lastRetraction, history: rules.history ? markOf(window, row, occasion, isNew, grounds) : undefined,
  });
}

function masksOf({ store, also }: Pick<DeliveredRow, "store" | "also">): Stores {
  return { store: maskOf(store), also: also?.map(maskOf), masked: true };
}

function noteWithheld({ catalog }: Window, { scope }: Row, columns: readonly string[]): void {
  const { withheld } = scope.facts;
  const added = columns.filter((column) => !withheld.includes(column));
  if (added.length > 0 && withheld.length < MAX_COLUMNS) catalog.learn(scope, { withheld: [...withheld, ...added] });
}

/** Most grounds begin with the row's own event. Its position then gives that version, unless a snapshot has a part in it. */
function isInPosition(row: Row, grounds: Grounds | undefined, position: string | null): boolean {
  if (grounds?.since !== row || grounds.claim !== undefined || position === null || row.rank === null) return false;
  return !isSnapshotRank(row.rank) && !position.includes("[null");
}

function markOf(
  { catalog, now }: Window,
  row: Row,
  { position, replacesLine }: Occasion,
  isNew: boolean,
  grounds: Grounds | undefined,
): HistoryMark {
  const restates = position === null && !isNew && !replacesLine;
  // The row's time is that of its newest event. If that is held or was discarded, a restated version would pass for a later one.
  const changedAt = row.held !== null || (restates && row.past?.valuesLost) ? null : row.time;
  // A row that an ancestor's move or a claim brings has been this tenant's only since then.
  const broughtAt = isNew && position === null ? (grounds?.since.time ?? null) : null;
  // After a failover, that move can rank above the row's own event and yet be older. With the move's time, the version would pass for
  // a later one when a rebuild restates it.
  const at = broughtAt === null ? changedAt : Math.max(broughtAt, changedAt ?? broughtAt);
  return { order: catalog.newOrder(now), at, restates };
}

/** A key-only removal. It needs no mapping, as it only takes back what the tenant was given. An erased tenant gets none. */
export function sendRemoval(
  window: Window,
  row: Row,
  tenantId: string,
  from: Pick<DeliveredRow, "store" | "shared">,
  { reason, position, time, isUnrecorded }: Ending = LEAVES,
): void {
  const { registries, rules, catalog, outbox } = window;
  const tenant = registries.tenants.get(tenantId);
  if (tenant === undefined) return;
  noteFormerHolder(window, row, tenantId);
  const { scope, table, key, live } = row;
  const own = tableOf(rules, table);
  // With no event of the row to tell, the best that is known is how far the stream has got.
  const at = time ?? (position === null ? scope.account.newest?.time : undefined) ?? row.time;
  const history =
    own?.history && !isUnrecorded
      ? {
          ...filterOf(own).keyOf(live ?? row.folded?.unrecorded ?? { image: "{}", shape: null }),
          order: catalog.newOrder(window.now),
          at,
          restates: false,
        }
      : undefined;
  outbox.remove(tenant, {
    account: scope.account.name,
    table,
    key,
    ...from,
    ...(rules.masksStores && masksOf(from)),
    reason,
    position,
    history,
  });
}

/** Sends again a removal whose history entries were put off. The tenants that have the row `again` get theirs in its turn. */
export function recordDeletion(window: Window, row: Row, again: readonly string[] = []): void {
  const { folded } = row;
  if (folded?.unrecorded === undefined) return;
  const { position, time, from } = folded.unrecorded;
  const skipped = new Set(again);
  // A row that had moved before its delete may yet be found to be the same tenant's, and must not be deleted there twice.
  const ending: Ending = { reason: folded.moved ? "leave" : "delete", position, time };
  for (const [tenant, label] of from) if (!skipped.has(tenant)) sendRemoval(window, row, tenant, label, ending);
  folded.unrecorded = undefined;
  window.changes.row(row);
}

function noteFormerHolder({ changes }: Window, row: Row, tenantId: string): void {
  const { formerHolders } = row;
  if (formerHolders === "any" || formerHolders.includes(tenantId)) return;
  row.formerHolders = formerHolders.length < MAX_FORMER_HOLDERS ? [...formerHolders, tenantId] : "any";
  changes.row(row);
}
