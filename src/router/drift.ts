import { MAX_COLUMNS } from "../base/limits.js";
import { ownershipColumnsOf } from "../config/tables.js";
import type { Upsert } from "../decode/event.js";
import type { Stamp } from "../model/version.js";
import { sendAgain } from "../ownership/resend.js";
import type { Row } from "../ownership/row.js";
import type { Window } from "../ownership/window.js";
import type { SourceCatalog } from "../rows/catalog.js";
import { rewriteImages } from "../rows/content.js";
import { compare, isOlder } from "../rows/order.js";
import type { Scope } from "../rows/scope.js";
import type { Drift, DroppedColumn, Layout } from "../rows/table-facts.js";
import { isNewest } from "../rows/timeline.js";
import { withoutColumns } from "../rows/toast.js";

// ALTER TABLE changes rows and sends no events for them. All that shows is that the table's next event has other columns.

const MAX_DRIFT = 50;

/** Compares an event's columns with those that its table had, and records what that leaves stale. */
export function noteColumns(window: Window, scope: Scope, event: Upsert, stamp: Stamp): void {
  const streamed = event.op !== "r";
  const last = scope.lastLayout;
  if (event.columns === last?.[0] && event.shape === last[1] && streamed === last[2]) return;
  const { facts } = scope;
  const { layout } = facts;
  if (!isNewest(stamp, scope) || (layout !== null && isOlder(stamp, layout.since, scope))) return;
  // Changes wait while a blocking snapshot is read, so they follow it although their columns may be older than its.
  if (streamed && layout?.streamed === false && (stamp.time ?? Infinity) < (layout.since.time ?? 0)) return;
  scope.lastLayout = [event.columns, event.shape, streamed];
  noteTypes(window, scope, event, stamp);

  // PostgreSQL's generated columns are in every snapshot and in no change.
  const onlyRead = streamed ? [] : facts.dropped.flatMap((one) => (one.streamed ? [] : one.column));
  const columns = event.columns.filter((column) => !onlyRead.includes(column));
  if (layout === null || columns.join("\0") !== layout.columns.join("\0")) {
    if (layout !== null) noteChange(window, scope, layout, columns, event, stamp);
    else window.changes.hasNewTable ||= !hasLayout(window, scope.table);
    const shape = window.catalog.nameId(event.shape && JSON.stringify(event.shape));
    window.catalog.learn(scope, { layout: { columns, shape, since: stamp, streamed } });
  } else if (streamed && !layout.streamed) window.catalog.learn(scope, { layout: { ...layout, streamed } });
}

function hasLayout({ catalog }: Window, table: string): boolean {
  for (const account of catalog.accounts.keys()) if (catalog.findScope(account, table)?.facts.layout) return true;
  return false;
}

function noteTypes(window: Window, scope: Scope, { shape, table }: Upsert, stamp: Stamp): void {
  const untyped = shape === null && window.rules.tables.get(table)?.columns.size === 0;
  if (untyped === scope.facts.reportedUntyped) return;
  window.catalog.learn(scope, { reportedUntyped: untyped });
  if (untyped) report(window, scope, "untyped", null, stamp);
  else scope.drift = scope.drift.filter(({ kind }) => kind !== "untyped");
}

function noteChange(
  window: Window,
  scope: Scope,
  was: Layout,
  columns: readonly string[],
  event: Upsert,
  stamp: Stamp,
): void {
  const { catalog } = window;
  const { facts } = scope;
  const [before, after] = [new Set(was.columns), new Set(columns)];
  const added = columns.filter((column) => !before.has(column));
  const gone = was.columns.filter((column) => !after.has(column));
  const back = facts.dropped.filter(({ column }) => after.has(column));
  // A column that was renamed and is renamed back still has its own values.
  const again = back.filter(({ cameThen }) => !cameThen.some((column) => gone.includes(column)));
  const isAgain = (column: string): boolean => again.some((one) => one.column === column);
  for (const column of added) {
    const field = event.shape?.find((one) => one.field === column);
    if (isAgain(column)) report(window, scope, "added_again", column, stamp);
    else if (gone.length > 0) report(window, scope, "renamed", column, stamp);
    // Without the wrapper, nothing says whether it has a default.
    else if (field === undefined || field.filled) report(window, scope, "added", column, stamp);
  }
  if (event.shape !== null && stamp.rank?.startsWith("p")) {
    for (const column of movedToEnd(was.columns, columns)) report(window, scope, "added_again", column, stamp);
  }
  const dropped = gone.map(
    (column): DroppedColumn => ({ column, at: stamp, streamed: was.streamed, cameThen: added.slice(0, MAX_DRIFT) }),
  );
  catalog.learn(scope, {
    dropped: [...facts.dropped.filter((one) => !back.includes(one)), ...dropped].slice(-MAX_COLUMNS),
  });

  // Values are taken away only on the wrapper's word, and by versions. A producer that leaves nulls out, or an old event
  // that comes again on a stream with no order, would look the same.
  if (event.shape === null || (stamp.rank === null && stamp.time === null)) return;
  // A key that is widened by way of a copy is dropped and comes back too, and it is still the same key.
  const table = window.rules.tables.get(scope.table);
  const replaced = again.filter(({ column }) => !(table && ownershipColumnsOf(table).includes(column)));
  if (replaced.length === 0) return;
  catalog.learn(scope, { replaced: [...facts.replaced.filter(({ column }) => !isAgain(column)), ...replaced] });
  catalog.progress.agenda.unshift({ kind: "clear_replaced", scope: scope.id, after: [0, 0] });
}

/**
 * PostgreSQL cannot reorder columns. So one that now follows a later one was dropped and added with no event between,
 * unless the whole table was replaced by a copy. Its values may be right, so they stay.
 */
function movedToEnd(before: readonly string[], after: readonly string[]): string[] {
  const places = new Map(before.map((column, at) => [column, at]));
  let last = -1;
  const firstAdded = after.findIndex((column) => {
    const place = places.get(column) ?? last;
    last = Math.max(last, place);
    return place < last;
  });
  return firstAdded < 0 ? [] : after.slice(firstAdded).filter((column) => places.has(column));
}

function report(window: Window, scope: Scope, kind: Drift["kind"], column: string | null, since: Stamp): void {
  // The first row of a snapshot may be the one to show the change, and its last, if the table has only one.
  if (kind !== "untyped" && scope.facts.completeSnapshot?.start.arrival === since.arrival) return;
  const others = scope.drift.filter((one) => one.column !== column);
  scope.drift = [...others, { kind, column, since, seenAt: window.now }].slice(-MAX_DRIFT);
  window.catalog.changed.scopes.add(scope);
}

/** A complete snapshot has sent every row as it was after the changes that came before `start`. */
export function cureDrift(catalog: SourceCatalog, scope: Scope, start: Stamp): void {
  scope.drift = scope.drift.filter(({ kind, since }) => kind === "untyped" || since.arrival > start.arrival);
  catalog.changed.scopes.add(scope);
}

/** An image without the values of columns that were dropped after it, and whose names are now other columns'. */
export function withoutReplaced(image: string, version: Stamp, scope: Scope): string {
  const { replaced } = scope.facts;
  if (replaced.length === 0) return image;
  // After a restore, new events have low positions too.
  const isBefore = (at: Stamp): boolean =>
    compare(version, at, scope) < 0 && (version.time ?? 0) <= (at.time ?? Infinity);
  const stale = replaced.flatMap(({ column, at }) => (isBefore(at) ? column : []));
  return stale.length === 0 ? image : withoutColumns(image, stale);
}

export function clearReplaced(window: Window, row: Row): void {
  const image = row.live?.image;
  if (!rewriteImages(row, (one) => withoutReplaced(one, row, row.scope))) return;
  window.changes.row(row);
  if (row.live?.image !== image) sendAgain(window, row);
}
