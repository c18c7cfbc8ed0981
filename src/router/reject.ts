import type { Rejected } from "../decode/event.js";
import type { Link, Place } from "../model/link.js";
import { BY_PARENT, NO_LINK, ownerIn, UNCHANGED } from "../model/link.js";
import type { Stamp } from "../model/version.js";
import { suspendClaims } from "../ownership/claims.js";
import { noteUnappliedEnd } from "../ownership/grounds.js";
import { type Arrival, heldEventOf } from "../ownership/held-event.js";
import { addUnfolded } from "../ownership/holding.js";
import { endLastDeletes } from "../ownership/key-change.js";
import type { Row } from "../ownership/row.js";
import { leave } from "../ownership/settle.js";
import type { Window } from "../ownership/window.js";
import { isErasedStore, rowFor } from "../ownership/window.js";
import { eraseKey } from "../rows/keys.js";
import { hasRegressed, isErasedVersion, isOlder, regressesFrom, stampOf } from "../rows/order.js";
import type { Scope } from "../rows/scope.js";
import { hashKey } from "../values/key-value.js";
import { isAtHome } from "./homes.js";
import { noteSnapshotRow } from "./snapshots.js";
import { storeOfMessage } from "./store-of-message.js";

/** Quarantines a message that cannot be applied, and notes on its row what it would have changed. */
export function reject(window: Window, rejected: Rejected, stamp: Stamp, arrival: Arrival): void {
  const { catalog } = window;
  const { reason, problem, account, table, key, place, marker } = rejected;
  const store = storeOfMessage(window, rejected);
  const scope = scopeOf(window, rejected);
  if (scope !== undefined && rejected.op === "c") endKeyChange(window, scope, rejected, arrival);
  if (scope !== undefined && marker) noteSnapshotRow(catalog, scope, marker, stamp);
  const isErased = isErasedStore(window, account, store);
  // The row's older events may still be on their way, so it is marked even if it has had none.
  const found =
    scope && key
      ? place && !isErased
        ? rowFor(window, scope, key, hashKey(key))
        : window.rows.find(scope, key)
      : undefined;
  if (found !== undefined && isErasedVersion(found, stamp)) {
    window.counts.duplicate++;
    return;
  }
  const row = found && isNewest(found, stamp, arrival) ? found : undefined;
  // A create starts another life of the key. The claims that follow are that row's, and must not bring the last one's values.
  const startsLife =
    rejected.op === "c" && row?.link.kind === "claimed" && isOlder(row, { ...stamp, arrival: 0 }, row.scope);
  const moves = place !== undefined && row !== undefined && !row.isUnseen && (row.isMovedTo(place) || startsLife);
  if (isErased) {
    if (moves) leave(window, row, store, stamp);
    window.counts.ignored++;
    return;
  }
  const cause = { reason, account, store: null, table, problem };
  if (row !== undefined) {
    // New children of a row that has gone elsewhere must not go where it was.
    const causeId = catalog.cause(cause).id;
    const { invalid: earlier, outdated } = row.doubts ?? {};
    const to = moves ? { store: ownerIn(place) } : place === undefined ? earlier?.to : undefined;
    if (moves || earlier || reason === "unknown_order") row.doubt({ invalid: { ...stamp, causeId, to } });
    if (outdated === undefined || !isOlder(stamp, outdated, row.scope) || regressesFrom(stamp, outdated, row.scope)) {
      const placed = place
        ? { place: placeToKeep(place) }
        : outdated?.place && { place: outdated.place, placedAt: outdated.placedAt ?? stampOf(outdated) };
      const firstUpsertAt = outdated?.firstUpsertAt ?? (place && stamp.time) ?? undefined;
      row.doubt({ outdated: { ...stamp, causeId, ...placed, firstUpsertAt } });
    }
    noteUnappliedEnd(row, stamp);
    window.changes.row(row);
    suspendClaims(window, row);
  }
  const why = { reason, problem, store, waitingFor: null };
  addUnfolded(window, heldEventOf(catalog, rejected, stamp, arrival, row?.id ?? null, why), cause);
}

/**
 * An event has been dropped, as it puts its row in an erased store. Older events of the row may still be in quarantine, and
 * must not pass for its newest when they are replayed.
 */
export function noteErased(window: Window, row: Row, stamp: Stamp, store: string | null): void {
  const link: Link = store === null ? NO_LINK : { kind: "store", store };
  const { outdated } = row.doubts ?? {};
  if (outdated === undefined || outdated.arrival <= stamp.arrival)
    row.doubt({ outdated: { ...stampOf(stamp), place: { link, filtered: false, parent: null } } });
  if (row.isUnseen) eraseKey(row);
  window.changes.row(row);
}

/** No more of an event than tells whether it moves its row. */
export function placeToKeep({ link, filtered, parent }: Place): Place {
  const named =
    link !== BY_PARENT
      ? null
      : parent === UNCHANGED || parent === null
        ? parent
        : { table: parent.table, key: parent.key };
  return { link, filtered, parent: named };
}

function scopeOf(window: Window, rejected: Rejected): Scope | undefined {
  const { account, table, types } = rejected;
  const scope = account !== null && table !== null && types ? window.catalog.scope(account, table) : undefined;
  return scope && isAtHome(window, scope, rejected) ? scope : undefined;
}

function isNewest(row: Row, stamp: Stamp, { was }: Arrival): boolean {
  // A replay goes through the invalid events again, from the first.
  const newest = (was === null && row.doubts?.invalid) || row;
  return (
    !isOlder(stamp, newest, row.scope) ||
    (hasRegressed(stamp, row) && stamp.arrival > newest.arrival) ||
    (newest !== row && regressesFrom(stamp, newest, row.scope))
  );
}

/** Even an invalid create shows that the delete before it must not cascade. */
function endKeyChange(window: Window, scope: Scope, { key, logRecord }: Rejected, arrival: Arrival): void {
  const rowId = key ? window.rows.find(scope, key)?.id : undefined;
  const oldKey = scope.lastDeletes.find(
    (last) => last.cascaded && last.logRecord === logRecord && last.rowId !== rowId,
  );
  if (oldKey !== undefined) endLastDeletes(window, scope, oldKey, arrival.was !== null);
}
