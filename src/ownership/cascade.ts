import type { Delete, Upsert } from "../decode/event.js";
import { UNCHANGED } from "../model/link.js";
import type { Visit } from "../model/task.js";
import type { Stamp } from "../model/version.js";
import { deleteWithParent, restore } from "../rows/content.js";
import { compare, hasRegressed, stampOf, stampRow } from "../rows/order.js";
import { disproveClaims, disproveValues } from "./grounds.js";
import type { Row } from "./row.js";
import { cascades } from "./rules.js";
import { DELETES } from "./send.js";
import { bury, settle, withdrawDeleted } from "./settle.js";
import type { Window } from "./window.js";

// A cascade deletes the descendants that are known by then. Events in quarantine may add others, or take some away, so
// a row also remembers its last delete, for the children that a replay brings.

function cascadesTo({ rules }: Window, { table, parent }: Row): boolean {
  return parent !== null && rules.cascading.has(parent.table) && cascades(rules, table, parent.table);
}

/** After a failover, a delete can have a lower position than the rows that it follows. */
function precedes(row: Row, deleted: Stamp): boolean {
  if (row.arrival > deleted.arrival) return trails(row, deleted);
  return row.arrival < deleted.arrival && (compare(row, deleted, row.scope) <= 0 || hasRegressed(deleted, row));
}

/** Whether a row's event came after a delete, on another partition, although it is older in both position and time. */
function trails(row: Row, deleted: Stamp): boolean {
  return compare(row, deleted, row.scope) < 0 && (row.time ?? 0) <= (deleted.time ?? 0);
}

function lastDeleteOf(row: Row | null): Stamp | undefined {
  return row?.content.state === "cascaded" ? row.content.by : row?.past?.deleted;
}

/** Deletes a row with its parent. Until that is `final`, it may prove to be a key change, so the row keeps its image. */
export function cascade(window: Window, row: Row, deleted: Stamp, final: boolean): void {
  if (!cascadesTo(window, row) || !row.exists || !precedes(row, deleted)) return;
  // That event may have given the row another parent. Its replay, or the row's next event, will tell.
  const doubt = row.lastRegressed ?? (row.doubts?.invalid?.to?.store === null ? row.doubts.invalid : null);
  if (doubt !== null && doubt.arrival < deleted.arrival) return;
  const values = row.held ?? row.live;
  disproveValues(window, row, deleted);
  if (final) {
    bury(window, row, deleted);
    row.remember({ deleted });
  } else {
    // It keeps its claims too. They count for nothing while it is deleted.
    withdrawDeleted(window, row, { ...DELETES, time: deleted.time });
    disproveClaims(window, row, deleted);
    deleteWithParent(row, deleted, values);
    window.changes.row(row);
  }
  if (compare(row, deleted, row.scope) <= 0) {
    const own = stampOf(row);
    stampRow(row, { ...deleted, arrival: own.arrival });
    row.remember({ beforeCascade: own });
  }
  row.remember({ valuesLost: undefined });
  settle(window, row);
  window.visits.children(row, { kind: "cascade", deleted, final });
}

/** The visit to a row that was deleted with its parent, once it is known whether that was half of a key change. */
export function endCascade(window: Window, row: Row, visit: Visit): void {
  const { content } = row;
  if (content.state !== "cascaded") return;
  if (visit.kind === "forget") {
    row.remember({ deleted: content.by });
    // The end of its claims was recorded when it was deleted. By now that version would pass for a late event's.
    bury(window, row, null);
  } else {
    restore(row);
    // No tenant has it until it is settled.
    if (row.held === null) row.tenant = null;
    window.changes.row(row);
    settle(window, row);
  }
  window.visits.children(row, visit);
}

/** Whether the event that a row has just had is from before its parent's delete, which has already cascaded. */
export function missedCascade(window: Window, row: Row): boolean {
  const deleted = lastDeleteOf(row.parent);
  return deleted !== undefined && deleted.arrival < row.arrival && cascadesTo(window, row) && trails(row, deleted);
}

/** Whether an event that came after a cascade shows that the row had left that parent by then. */
export function escapesCascade(row: Row, event: Upsert | Delete, stamp: Stamp): boolean {
  const own = row.past?.beforeCascade;
  if (own === undefined || event.kind === "delete" || event.place.parent === UNCHANGED) return false;
  return compare(stamp, own, row.scope) > 0 && compare(stamp, row, row.scope) < 0 && !row.hasParent(event.place.parent);
}

/** Deletes a row whose event was still in quarantine when its parent was deleted, if that came `before`. */
export function catchUp(window: Window, row: Row, before: number = Infinity): void {
  const { parent } = row;
  const deleted = lastDeleteOf(parent);
  if (parent === null || deleted === undefined || deleted.arrival > before) return;
  const undecided =
    parent.content.state === "cascaded" || parent.scope.lastDeletes.some(({ rowId }) => rowId === parent.id);
  cascade(window, row, deleted, !undecided);
}

/** A create of a row that seems to exist shows that a cascade has reached it, if held events can have hidden one. */
export function catchUpBeforeCreate(window: Window, row: Row, created: Stamp): void {
  if (!row.exists) return;
  for (let one: Row | null = row; one !== null && cascadesTo(window, one); one = one.parent) {
    const deletedSince = (lastDeleteOf(one.parent)?.arrival ?? 0) > one.arrival;
    if (!deletedSince && !one.doubts?.regressed && !one.parent?.doubts?.regressed) continue;
    row.remember({ deleted: created });
    window.visits.children(row, { kind: "cascade", deleted: created, final: true });
    return;
  }
}

/** Whether an event that ties with a cascaded row came before the delete. A later one needs a parent that has come back. */
export function repeatsCascaded(row: Row, event: Upsert | Delete, stamp: Stamp): boolean {
  const { parent, scope } = row;
  const deleted = lastDeleteOf(row);
  if (deleted === undefined || deleted.arrival <= row.arrival || row.exists) return false;
  if (stamp.rank === null || compare(stamp, row, scope) !== 0) return false;
  if (compare(deleted, row, scope) < 0) return true;
  const named = event.kind === "delete" ? UNCHANGED : event.place.parent;
  if (parent === null || named === UNCHANGED || !row.hasParent(named)) return false;
  return !parent.exists || compare(parent, stamp, scope) > 0;
}
