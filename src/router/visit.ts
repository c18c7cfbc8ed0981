import type { Rejected } from "../decode/event.js";
import { cascade, catchUp } from "../ownership/cascade.js";
import { type HeldEvent, outcomeOf } from "../ownership/held-event.js";
import { causeOfDoubt, countEvents, endHolding, removeLoose, setCause, unsettle } from "../ownership/holding.js";
import { forgetCascade, leaveKey } from "../ownership/key-change.js";
import { findStore } from "../ownership/resolve.js";
import { erasedKey, type Row } from "../ownership/row.js";
import { bury, leave, settle, withdraw } from "../ownership/settle.js";
import type { Effect } from "../ownership/task.js";
import { SETTLE, type Window } from "../ownership/window.js";
import { isOlder, isTruncated } from "../rows/order.js";
import { differingColumns, knownValues } from "../rows/toast.js";
import { sameStore } from "../values/key-value.js";
import { decodeHeld } from "./intake.js";

// What each task does to one row or held event.

export function visitChild(window: Window, child: Row, effect: Effect): void {
  if (effect.kind === "settle") {
    // A row with its own store, and all beneath it, do not depend on its parent.
    if (child.ownStore !== null) return;
    settle(window, child);
  } else if (effect.kind === "cascade") {
    cascade(window, child, effect.deleted, effect.final);
    return;
  } else {
    const deleted = child.marks?.cascaded;
    if (deleted === undefined) return;
    child.mark({ cascaded: undefined, ...(effect.kind === "forget" && { deleted }) });
    window.change(child);
    if (effect.kind === "forget") bury(window, child);
    else restore(window, child);
  }
  window.passDown(child, effect);
}

/** No tenant holds a restored row until it resolves again. */
function restore(window: Window, row: Row): void {
  Object.assign(row, row.marks?.beforeCascade);
  row.mark({ beforeCascade: undefined });
  row.live = row.image !== null;
  if (!row.live) row.mark({ discarded: true });
  row.tenant = null;
  settle(window, row);
}

export function truncateRow(window: Window, row: Row): void {
  if (row.arrival === 0 || (row.image === null && row.pending === null) || !isTruncated(row, row.scope)) return;
  catchUp(window, row, row.scope.floor?.arrival);
  forgetCascade(window, row);
  bury(window, row);
  settle(window, row);
}

export function retryRow(window: Window, row: Row): void {
  if (row.marks?.unsettled) {
    row.mark({ unsettled: undefined });
    window.change(row);
    window.passDown(row, SETTLE);
    if (row.inDoubt) setCause(window, row, row.pending && causeOfDoubt(window, row));
    catchUp(window, row);
  }
  settle(window, row);
}

export function discardEvent(window: Window, event: HeldEvent): void {
  window.hidesFromScans = true;
  const row = window.rows.get(event.rowId ?? 0);
  if (event.causeId !== null) {
    const outdated = row?.marks?.outdated;
    if (row !== undefined) followDiscarded(window, row, event);
    removeLoose(window, event);
    // An older event may still come, and show that this one moved the row.
    if (outdated?.arrival === event.arrival) row?.mark({ outdated: { ...outdated, causeId: undefined } });
    window.counts.discarded++;
    return;
  }
  if (!row?.pending) return;
  const { pending } = row;
  unsettle(window, row);
  if (event.arrival !== row.arrival) {
    const outcome = outcomeOf(event.why);
    pending[outcome]--;
    window.counts[outcome]--;
    window.counts.discarded++;
    countEvents(window, row.cause, -1);
    window.removedHeld.push(event.id);
    return;
  }
  // The event's values are dropped, but not what it said of the row's owner. So no older event may be routed.
  endHolding(window, row, "discarded");
  const changed = row.image === null ? [] : differingColumns(row.image, pending.image);
  const stale = [...new Set([...(row.marks?.stale ?? []), ...changed])];
  row.mark({ discarded: true, stale: stale.length > 0 ? stale : undefined });
  const found = findStore(row);
  if (pending.moved && !(found.kind === "store" && sameStore(found.store, row.store))) {
    withdraw(window, row);
    row.live = false;
    // What the event changed was the former store's alone.
    row.image = knownValues(row);
    row.mark({ stale: undefined });
  }
}

/** If its row's newest event is loose, and deletes it or takes it elsewhere, the row leaves its tenant. */
function followDiscarded(window: Window, row: Row, held: HeldEvent): void {
  const { arrival, why, commitTime } = held;
  const { invalid, outdated } = row.marks ?? {};
  const regressed = why.reason === "position_regressed";
  if (!(regressed ? (commitTime ?? Infinity) > (row.latest ?? -Infinity) : (invalid ?? outdated)?.arrival === arrival))
    return;
  row.mark({ outdated: outdated ?? { rank: null, time: commitTime, arrival } });
  window.change(row);
  const event = decodeHeld(window, held);
  if (event.kind === "rejected" && why.reason === "invalid_message") dropFormerKey(window, row, event, held);
  if (row.arrival === 0) return;
  // An event that may be a redelivery may name the store that the row has left, so the row is given none.
  const isOrdered = window.rules.trustsArrival || commitTime !== null || (invalid?.rank ?? null) !== null;
  const follows = isOrdered && why.reason !== "unknown_order";
  if (event.kind === "upsert" && row.isMovedTo(event)) leave(window, row, (follows && event.store) || null);
  else if (!regressed && invalid?.to) leave(window, row, follows ? invalid.to.store : null);
  else if (event.kind === "rejected" && event.op === "d") {
    bury(window, row);
    row.mark({ discarded: true });
    settle(window, row);
  }
}

/** The source no longer has the key that a discarded update replaced, unless that has had a later event. */
function dropFormerKey(window: Window, { scope }: Row, event: Rejected, { arrival }: HeldEvent): void {
  const former = event.formerKey ? window.find(scope, event.formerKey) : undefined;
  const { rank = null, time = null } = event.version ?? {};
  if (former === undefined || former.arrival === 0 || !isOlder(former, { rank, time, arrival }, scope)) return;
  leaveKey(window, former, { rank, time, arrival });
}

/** Discards an erased store's event, and the keys that its row knows from that alone. */
export function discardErased(window: Window, held: HeldEvent, store: string | null): void {
  discardEvent(window, held);
  const row = window.rows.get(held.rowId ?? 0);
  const outdated = row?.marks?.outdated;
  if (row === undefined || outdated?.arrival !== held.arrival) return;
  row.mark({ outdated: { ...outdated, place: outdated.place && { store, parentKey: undefined } } });
  if (row.arrival === 0) row.key = erasedKey(row.key);
}
