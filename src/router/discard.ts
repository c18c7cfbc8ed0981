import type { Rejected } from "../decode/event.js";
import type { EventPlace } from "../decode/place.js";
import { ownerIn } from "../model/link.js";
import type { Version } from "../model/version.js";
import { catchUp } from "../ownership/cascade.js";
import { setClaims } from "../ownership/claims.js";
import type { HeldEvent } from "../ownership/held-event.js";
import { causeOfDoubt, detach, endHolding, removeUnfolded, setCause, unsettle } from "../ownership/holding.js";
import { leaveKey } from "../ownership/key-change.js";
import type { Row } from "../ownership/row.js";
import { giveUp, leave, settle, withdraw } from "../ownership/settle.js";
import { trace } from "../ownership/trace.js";
import { SETTLE } from "../ownership/visits.js";
import type { Window } from "../ownership/window.js";
import { setAside } from "../rows/content.js";
import { hasKey } from "../rows/keys.js";
import { isOlder, stampRow } from "../rows/order.js";
import { differingColumns, knownValues, withoutColumns } from "../rows/toast.js";
import { sameStore } from "../values/key-value.js";
import { decodeHeld } from "./intake.js";
import { noteErased, placeToKeep } from "./reject.js";

// A discard drops an event's values, but not what it said of its row's owners.

/** The visit to each row that a replay or a discard has left unsettled, once that has ended. */
export function retryRow(window: Window, row: Row): void {
  if (row.doubts?.unsettled) {
    row.doubt({ unsettled: undefined });
    window.changes.row(row);
    window.visits.children(row, SETTLE);
    if (row.inDoubt) setCause(window, row, row.folded && causeOfDoubt(window.catalog, row));
    catchUp(window, row);
  }
  settle(window, row);
}

export function discardEvent(window: Window, event: HeldEvent): void {
  window.changes.hasUncommittedLinks = true;
  const row = window.rows.get(event.rowId ?? 0);
  if (event.causeId !== null) {
    if (row !== undefined) followDiscarded(window, row, event);
    const outdated = row?.doubts?.outdated;
    removeUnfolded(window, event);
    // An older event may still come, and show that this one moved the row.
    if (outdated?.arrival === event.arrival) row?.doubt({ outdated: { ...outdated, causeId: undefined } });
    window.counts.discarded++;
    return;
  }
  if (!row?.folded) return;
  const { folded, held } = row;
  unsettle(window, row);
  if (event.arrival !== folded.arrival) {
    detach(window, row, [event], "discarded");
    return;
  }
  if (held === null) {
    endHolding(window, row, "discarded");
    return;
  }
  // The row keeps the link of this, its newest event. So no older event may be routed.
  const changed =
    "image" in held.before && held.before.image !== null ? differingColumns(held.before.image, held.image) : [];
  endHolding(window, row, "discarded", changed);
  row.remember({ valuesLost: true });
  const found = trace(row);
  const isHome = found.kind === "store" && sameStore(found.store, row.store) && row.tenant !== null;
  if (row.live !== null && (isHome || !folded.moved)) return;
  // The values that it had before are not its new owners'. They only fill a later event, and not where this one changed them.
  withdraw(window, row);
  const known = knownValues(row);
  setAside(row, known && withoutColumns(known, changed));
}

/** If its row's newest event is unfolded, and deletes it or takes it elsewhere, the row leaves its tenants. */
function followDiscarded(window: Window, row: Row, held: HeldEvent): void {
  const { arrival, why, commitTime } = held;
  const { invalid, outdated } = row.doubts ?? {};
  const regressed = why.reason === "position_regressed";
  if (!(regressed ? (commitTime ?? Infinity) > (row.latest ?? -Infinity) : (invalid ?? outdated)?.arrival === arrival))
    return;
  const event = decodeHeld(window, held);
  const place = "place" in event ? event.place : undefined;
  // A regressed event's position means nothing yet, so only its time is kept.
  const own = { rank: null, time: commitTime, arrival, place: place && placeToKeep(place) };
  const at = outdated !== undefined && (!regressed || outdated.arrival > arrival) ? outdated : own;
  const deletes = event.kind === "rejected" && event.op === "d" && why.reason === "invalid_message";
  row.doubt({ outdated: deletes && at.arrival === arrival ? { ...at, deleted: true } : at });
  window.changes.row(row);
  if (event.kind === "rejected" && why.reason === "invalid_message") dropFormerKey(window, row, event, held);
  if (row.isUnseen) return;
  keepClaimsOf(window, row, place, at);
  // An event that may be a redelivery may name the store that the row has left, so the row is given none.
  const isOrdered = window.rules.trustsArrival || commitTime !== null || (invalid?.rank ?? null) !== null;
  const follows = isOrdered && why.reason !== "unknown_order";
  if (event.kind === "upsert" && row.isMovedTo(event.place))
    leave(window, row, follows ? ownerIn(event.place) : null, at);
  else if (!regressed && invalid?.to) leave(window, row, follows ? invalid.to.store : null, at);
  else if (event.kind === "rejected" && event.op === "d") giveUp(window, row, at);
}

/** Ends the claims that an event which will never be applied no longer makes. Those that it adds wait for the row's next. */
function keepClaimsOf(window: Window, row: Row, place: EventPlace | undefined, at: Version): void {
  const isMade = (target: Row): boolean =>
    place?.claims.some(
      ({ table, key }) => table === target.table && hasKey(target, key, target.scope.facts.keyComparisons),
    ) ?? false;
  setClaims(window, row, row.claims.map(({ target }) => target).filter(isMade), at);
}

/** The source no longer has the key that a discarded update replaced, unless that has had a later event. */
function dropFormerKey(window: Window, { scope }: Row, event: Rejected, { arrival }: HeldEvent): void {
  const former = event.formerKey ? window.rows.find(scope, event.formerKey) : undefined;
  const { rank = null, time = null } = event.version ?? {};
  if (former === undefined || former.isUnseen || !isOlder(former, { rank, time, arrival }, scope)) return;
  leaveKey(window, former, { rank, time, arrival });
}

/** Discards an erased store's event, and the keys that its row knows from that alone. */
export function discardErased(window: Window, held: HeldEvent, store: string | null): void {
  discardEvent(window, held);
  const row = window.rows.get(held.rowId ?? 0);
  const outdated = row?.doubts?.outdated;
  if (row === undefined || outdated === undefined) return;
  const isNewest = outdated.arrival === held.arrival;
  // A later event decides where the row is, unless it gives no place, as a delete does not.
  if (!isNewest && (outdated.arrival < held.arrival || outdated.place !== undefined)) return;
  // The discard has left a row with no link if it went to another parent, or has had no other event. Its children would park,
  // and keep their values.
  if (row.isUnseen) stampRow(row, outdated);
  if (row.link.kind === "unknown") leave(window, row, store, outdated);
  if (isNewest) noteErased(window, row, outdated, store);
}
