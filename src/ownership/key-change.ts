import type { Delete, Upsert } from "../decode/event.js";
import type { Stamp } from "../model/version.js";
import type { LastDelete, Scope } from "../rows/catalog.js";
import { compare, hasRegressed, isOlder, stampRow } from "../rows/order.js";
import { hashKey } from "../values/key-value.js";
import type { Row } from "./row.js";
import { bury, settle } from "./settle.js";
import { FORGET, RESTORE, SETTLE, type Window } from "./window.js";

// Debezium sends a change of the primary key as a delete and a create that share a log record. The create may leave values out, and
// the delete must not cascade, so a table's last delete is remembered until its next event. If `key` names other
// columns, their change is one update, whose `before` has the old key.

/** The delete whose key this event replaces, if any. */
export function oldKeyOf(event: Upsert | Delete, row: Row, replayed: boolean): LastDelete | undefined {
  const { lastDeletes } = row.scope;
  if (lastDeletes.length === 0 || event.op !== "c") return undefined;
  return lastDeletes.find((last) => {
    // By now a replay has tried that delete again.
    if (last.logRecord !== event.logRecord || (last.held && replayed && !last.replayed)) return false;
    // In MySQL, whose deletes leave no image, a real delete and a create of one key can share a position.
    return last.rowId !== row.id || last.spelling !== event.spelling || !last.cascaded || last.image !== null;
  });
}

/** Ends the wait of the deletes before an event. A replayed event says nothing of what follows in the stream. */
export function endLastDeletes(window: Window, scope: Scope, oldKey: LastDelete | undefined, replayed: boolean): void {
  if (scope.lastDeletes.length === 0) return;
  const ends = (last: LastDelete): boolean => last === oldKey || last.replayed || !replayed;
  for (const last of scope.lastDeletes) {
    if (!last.cascaded || !ends(last)) continue;
    const row = last === oldKey ? window.rows.get(last.rowId) : undefined;
    row?.mark({ deleted: last.earlier });
    if (row) window.change(row);
    if (window.rules.cascading.has(scope.table)) window.passDownFrom(last.rowId, last === oldKey ? RESTORE : FORGET);
  }
  scope.lastDeletes = scope.lastDeletes.filter((last) => !ends(last));
  window.memory.changed.scopes.add(scope);
}

type Fate = Omit<LastDelete, "logRecord" | "rowId" | "keyHash" | "spelling">;

export function rememberDelete(window: Window, { id, scope }: Row, event: Delete, fate: Fate): void {
  const last = {
    logRecord: event.logRecord ?? "",
    rowId: id,
    keyHash: event.keyHash,
    spelling: event.spelling,
    ...fate,
  };
  endLastDeletes(window, scope, undefined, last.replayed);
  scope.lastDeletes = [last, ...scope.lastDeletes];
  window.memory.changed.scopes.add(scope);
}

/** Something else has happened to a row that was deleted with its parent, so no key change may restore its descendants. */
export function forgetCascade(window: Window, row: Row): void {
  if (!row.marks?.cascaded) return;
  row.mark({ deleted: row.marks.cascaded });
  window.passDown(row, FORGET);
}

/** The row under the key that an update replaces, unless that row has had this event or a later one. */
export function formerRowOf(window: Window, scope: Scope, event: Upsert | Delete, stamp: Stamp): Row | undefined {
  if (event.kind === "delete" || event.formerKey === null) return undefined;
  const row = window.row(scope, event.formerKey, hashKey(event.formerKey));
  if (row.arrival === 0 || hasRegressed(stamp, row)) return row;
  return isOlder(stamp, row, scope) || (!row.exists && compare(stamp, row, scope) === 0) ? undefined : row;
}

/** Deletes the old key of a key change. Nothing cascades, and it still places the children that name it. */
export function leaveKey(window: Window, row: Row, stamp: Stamp): void {
  if (row.arrival === 0 || row.inDoubt) window.passDown(row, SETTLE);
  forgetCascade(window, row);
  stampRow(row, stamp);
  bury(window, row);
  settle(window, row);
}

/**
 * Before a key's type is known, two spellings of it make two rows. Once one of them has had a newer event, the other
 * leaves its tenant, and stays only as a link from its children to the first.
 */
export function absorbTwins(window: Window, row: Row): void {
  for (const twin of window.twinsOf(row)) {
    if (twin.parent === row || row.parent === twin) continue;
    bury(window, twin);
    Object.assign(twin, { arrival: 1, ownStore: null, marks: null });
    twin.setParent(row);
    window.passDown(row, SETTLE);
    window.passDown(twin, SETTLE);
  }
}
