import type { SnapshotMarker } from "../decode/position.js";
import { mayName, type Signal } from "../decode/signal.js";
import type { Stamp } from "../model/version.js";
import { disproveValues } from "../ownership/grounds.js";
import { deletedAs } from "../ownership/lives.js";
import type { Row } from "../ownership/row.js";
import { bury, settle } from "../ownership/settle.js";
import type { Window } from "../ownership/window.js";
import type { SourceCatalog } from "../rows/catalog.js";
import { compare, hasRegressed, stampRow } from "../rows/order.js";
import type { Scope } from "../rows/scope.js";
import { cureDrift } from "./drift.js";

// A snapshot sends no deletes. But once a table's snapshot is complete, a row that it did not send, and that has had no
// event since, is one whose delete was lost. Where the markers leave a doubt, two snapshots are taken for one, as a
// sweep then removes fewer rows and never more.

/** MySQL rounds a snapshot's time down to the second. */
const CLOCK_SLACK_MS = 1000;

function isLater(a: Stamp, b: Stamp, scope: Scope): boolean {
  const byTime = a.time === null || b.time === null ? undefined : a.time - b.time;
  return (
    a.arrival > b.arrival && (byTime || compare(a, b, scope) || (byTime === undefined && a.rank === null ? 1 : 0)) > 0
  );
}

/** Notes which tables a snapshot was asked for, and whether with a filter. */
export function noteSignal({ catalog, rules }: Window, signal: Signal): void {
  const { account, time, filtered } = signal;
  for (const table of rules.tables.keys()) {
    if (!mayName(signal, table)) continue;
    const scope = catalog.scope(account, table);
    catalog.learn(scope, { snapshotIsFiltered: filtered });
    if (!filtered) continue;
    // On another partition, the snapshot's rows may have overtaken the signal that asked for them.
    for (const kind of ["openSnapshot", "completeSnapshot"] as const) {
      const started = scope.facts[kind]?.start.time ?? -Infinity;
      if (started + CLOCK_SLACK_MS > (time ?? Infinity)) catalog.learn(scope, { [kind]: null });
    }
  }
}

/** Follows a table's snapshots by their rows, whether those are applied, held or duplicates. */
export function noteSnapshotRow(catalog: SourceCatalog, scope: Scope, marker: SnapshotMarker, stamp: Stamp): void {
  const { facts, account } = scope;
  const open = facts.openSnapshot;
  if (facts.completeSnapshot === null || isLater(stamp, facts.completeSnapshot.end, scope)) {
    if (open === null || (marker === "first" && isLater(stamp, open.start, scope))) {
      const opened = { start: stamp, sawFirst: marker === "first", awaitsLast: false };
      catalog.learn(scope, { openSnapshot: facts.snapshotIsFiltered ? null : opened });
    } else if (facts.snapshotIsFiltered && stamp.time !== open.start.time) catalog.learn(scope, { openSnapshot: null });
    else if (open.sawFirst && !open.awaitsLast) catalog.learn(scope, { openSnapshot: { ...open, awaitsLast: true } });
    if (marker === "last" || marker === "very_last") complete(catalog, scope, stamp);
  }
  if (marker !== "very_last") return;
  // Older releases of Debezium mark only this row, and newer ones do not mark the end of a first table that has one row.
  for (const other of catalog.scopesOf(account.name)) {
    const { start, awaitsLast } = other.facts.openSnapshot ?? {};
    if (start !== undefined && !awaitsLast && start.rank !== null && start.rank === stamp.rank)
      complete(catalog, other, stamp);
  }
}

function complete(catalog: SourceCatalog, scope: Scope, end: Stamp): void {
  const start = scope.facts.openSnapshot?.start;
  // On another partition, the end of an earlier snapshot may come after the start of this one.
  if (start === undefined || (end.time ?? Infinity) < (start.time ?? 0)) return;
  catalog.learn(scope, { openSnapshot: null, completeSnapshot: { start, end } });
  cureDrift(catalog, scope, start);
}

/** A snapshot's row changed nothing, but shows that the source has the row. */
export function noteSent(window: Window, row: Row, stamp: Stamp): void {
  const { openSnapshot, completeSnapshot } = row.scope.facts;
  if (row.arrival >= ((openSnapshot ?? completeSnapshot)?.start.arrival ?? 0)) return;
  // An earlier snapshot has come again.
  if (completeSnapshot !== null && (stamp.time ?? Infinity) < (completeSnapshot.start.time ?? 0)) return;
  row.remember({ sent: stamp.arrival });
  window.changes.row(row);
}

/** Whether the complete snapshot that began with `start` shows that the source no longer has a row. */
export function isLeftOut(row: Row, start: Stamp): boolean {
  if (row.live === null && row.held === null) return false;
  const { outdated, regressed, unsettled } = row.doubts ?? {};
  const sent = row.past?.sent ?? 0;
  if (Math.max(row.arrival, sent, outdated?.arrival ?? 0) >= start.arrival || regressed || unsettled) return false;
  // The snapshot began before the state was upgraded, and sent this row then.
  if (row.rank !== null && row.rank === start.rank && row.time === start.time) return false;
  // On another partition, a change from after the snapshot may have come before it.
  const isNewer = (one: Stamp): boolean => compare(one, start, row.scope) > 0 && !hasRegressed(start, row);
  return (
    !isNewer(row) && !(outdated && isNewer(outdated)) && (row.latest ?? 0) <= (start.time ?? Infinity) + CLOCK_SLACK_MS
  );
}

/** Deletes a row that a snapshot left out. It takes the snapshot's version, so that no redelivery brings it back. */
export function sweepRow(window: Window, row: Row, start: Stamp): void {
  if (!isLeftOut(row, start)) return;
  disproveValues(window, row, start);
  bury(window, row, start, deletedAs(window, row, start));
  if (compare(row, start, row.scope) < 0) stampRow(row, { ...start, arrival: row.arrival });
  else row.remember({ valuesLost: true });
  settle(window, row);
}
