import type { Delete, Upsert } from "../decode/event.js";
import { transactionOf } from "../decode/position.js";
import { BY_PARENT } from "../model/link.js";
import type { Stamp } from "../model/version.js";
import { compare, hasRegressed, isOlder, stampOf, stampRow } from "../rows/order.js";
import type { LastDelete, Scope } from "../rows/scope.js";
import { hashKey } from "../values/key-value.js";
import { disproveValues } from "./grounds.js";
import { endHolding } from "./holding.js";
import { setLink } from "./links.js";
import { deletedAs } from "./lives.js";
import type { Row } from "./row.js";
import { bury, settle } from "./settle.js";
import { FORGET, RESTORE, SETTLE } from "./visits.js";
import type { Window } from "./window.js";
import { rowFor } from "./window.js";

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
    row?.remember({ deleted: last.earlier });
    if (row) window.changes.row(row);
    if (window.rules.cascading.has(scope.table))
      window.visits.childrenOf(last.rowId, last === oldKey ? RESTORE : FORGET);
  }
  scope.lastDeletes = scope.lastDeletes.filter((last) => !ends(last));
  window.catalog.changed.scopes.add(scope);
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
  window.catalog.changed.scopes.add(scope);
}

/** Something else has happened to a row that was deleted with its parent, so no key change may restore its descendants. */
export function forgetCascade(window: Window, row: Row): void {
  if (row.content.state !== "cascaded") return;
  row.remember({ deleted: row.content.by });
  window.visits.children(row, FORGET);
}

/** The row under the key that an update replaces, unless that row has had this event or a later one. */
export function replacedRowOf(window: Window, scope: Scope, event: Upsert | Delete, stamp: Stamp): Row | undefined {
  if (event.kind === "delete" || event.formerKey === null) return undefined;
  const row = rowFor(window, scope, event.formerKey, hashKey(event.formerKey));
  if (row.isUnseen || hasRegressed(stamp, row)) return row;
  return isOlder(stamp, row, scope) || (!row.exists && compare(stamp, row, scope) === 0) ? undefined : row;
}

/** Deletes the old key of a key change. Nothing cascades, and it still places the children that name it. */
export function leaveKey(window: Window, row: Row, stamp: Stamp, position: string | null = null): void {
  if (row.isUnseen || row.inDoubt) window.visits.children(row, SETTLE);
  forgetCascade(window, row);
  const how = deletedAs(window, row, stamp, () => (position === null ? undefined : transactionOf(position)));
  disproveValues(window, row, stamp);
  stampRow(row, stamp);
  bury(window, row, stamp, how, { reason: "delete", position });
  settle(window, row);
}

/**
 * Before a key's type is known, two spellings of it make two rows. Once one of them has had a newer event, the other
 * leaves its tenant, and stays only as a link from its children to the first.
 */
export function absorbTwins(window: Window, row: Row): void {
  for (const twin of window.rows.twinsOf(row)) {
    if (twin.parent === row || row.parent === twin) continue;
    endHolding(window, twin, "superseded");
    bury(window, twin, row);
    // As a former row it cannot be found by its key. It counts as the row's own child, and as no older than the row.
    Object.assign(twin, { content: { state: "former" }, doubts: null, past: null }, stampOf(row));
    setLink(window, twin, BY_PARENT, false, row, null);
    if (twin.tallies?.size) window.visits.claimants(twin, row);
    window.visits.children(row, SETTLE);
    window.visits.children(twin, SETTLE);
  }
}
