import type { Delete, Event, Upsert } from "../decode/event.js";
import { storeIn } from "../model/link.js";
import type { Stamp } from "../model/version.js";
import { rankAboveChanges } from "../model/version.js";
import { suspendClaims } from "../ownership/claims.js";
import { type Arrival, heldEventOf, type Why } from "../ownership/held-event.js";
import { addUnfolded, regressedCause } from "../ownership/holding.js";
import { rememberDelete } from "../ownership/key-change.js";
import type { Row } from "../ownership/row.js";
import { leave } from "../ownership/settle.js";
import type { Window } from "../ownership/window.js";
import { isErasedStore } from "../ownership/window.js";
import { DIGEST_OF_DELETE, digest } from "../rows/keys.js";
import { compare, hasRegressed, hasRegressedWithClock, noteNewest, regressesFrom, stampRow } from "../rows/order.js";
import { addToTimeline, fallsBehind } from "../rows/timeline.js";
import { currentValues, knownValues, sameValues } from "../rows/toast.js";
import { noteErased } from "./reject.js";
import { storeOfMessage } from "./store-of-message.js";

// After a failover or a restore, new events have old positions. They are held until `sources new-generation`.

/** Whether an event would be dropped for its position, although it cannot be one that has come before. */
export function isRegressed(window: Window, row: Row, event: Upsert | Delete, stamp: Stamp, { was }: Arrival): boolean {
  // A snapshot's row has the time at which it was read, which may be long after the log reached its position. So it
  // must be below the row's position itself, not only below a change there, and it never shows a clock step.
  const isRead = event.op === "r";
  const byTime = hasRegressed(stamp, row) && (!isRead || hasRegressed(aboveChanges(stamp), row));
  const byClock = !byTime && !isRead && hasRegressedWithClock(stamp, row);
  // The row's last event before the failover may have been one that could not be applied.
  const outdated = row.doubts?.outdated;
  // That one may have come again since this was held, which does not make it the later of the two.
  const own = was?.reason === "position_regressed" ? { ...stamp, arrival: Infinity } : stamp;
  if (outdated && regressesFrom(isRead ? aboveChanges(own) : own, outdated, row.scope)) return true;
  if (!byTime && !byClock) return false;
  // A held event is in no timeline. If it is replayed or comes again once its row has gone further, it is lower than
  // the row in both position and time. That shows nothing of the clock.
  if (row.doubts?.regressed || was?.reason === "position_regressed") return true;
  const image = event.kind === "upsert" ? event.image : null;
  if ((isRead || byClock) && sameValues(image, currentValues(row))) return false;
  if (byClock) noteClockStep(window, row, stamp);
  return true;
}

/**
 * Whether a create finds its row still there while regressed events are held. One of those has then removed it. Only
 * their replay tells whether that was a cascade, which took the row's children too, or a truncate, which did not.
 */
export function followsHeldRemoval({ catalog, rules }: Window, row: Row, event: Upsert | Delete): boolean {
  if (event.op !== "c" || !row.exists || !rules.cascading.has(row.table)) return false;
  return catalog.cause(regressedCause(event.account)).events > 0;
}

function aboveChanges(stamp: Stamp): Stamp {
  return { ...stamp, rank: stamp.rank === null ? null : rankAboveChanges(stamp.rank) };
}

/**
 * A snapshot's row was a duplicate, as it has the position of the row's last change. Its time still becomes the row's
 * latest. Otherwise, once the row has changed again, a redelivery of it would have a lower position and a later time,
 * and pass for a failover.
 */
export function noteReadTime(window: Window, row: Row, stamp: Stamp): void {
  if ((stamp.time ?? 0) <= (row.latest ?? Infinity) || compare(aboveChanges(stamp), row, row.scope) < 0) return;
  row.latest = stamp.time;
  window.changes.row(row);
}

/**
 * Records when an applied event committed. One that falls behind stays out of the timeline, since it may be the first
 * after a failover, and would then hide those that follow it.
 */
export function noteCommit({ catalog }: Window, row: Row, event: Upsert | Delete, stamp: Stamp): void {
  noteNewest(catalog, row.scope, stamp, event.op === "r");
  if (event.op === "r" || !fallsBehind(stamp, row.scope)) addToTimeline(catalog, row.scope, stamp);
  else row.remember({ behindUntil: Math.max(stamp.time ?? 0, row.past?.behindUntil ?? 0) });
}

/** Records how far the old clock had got, and sets the row's back, so that its next events count as later. */
function noteClockStep({ catalog }: Window, row: Row, stamp: Stamp): void {
  const { account, floor } = row.scope;
  // The timelines show how late the old log got in other rows. They are read only for the first sign of a clock step,
  // as by the next one they may hold events of the new log too.
  const points = account.clockOverlap ? [] : catalog.scopesOf(account.name).flatMap(({ timeline }) => timeline);
  for (const { rank, time } of [{ rank: row.rank, time: row.latest }, ...(floor ? [floor] : []), ...points]) {
    if (rank === null || time === null || time < (stamp.time ?? 0) || rank <= (stamp.rank ?? "")) continue;
    const { until = time, from = rank } = account.clockOverlap ?? {};
    account.clockOverlap = { until: Math.max(until, time), from: [from, rank].sort()[0] ?? rank };
    catalog.changed.accounts.add(account);
  }
  if (row.latest !== null) row.latest = Math.min(row.latest, (stamp.time ?? 0) - 1);
}

export function holdRegressed(window: Window, row: Row, event: Upsert | Delete, stamp: Stamp, arrival: Arrival): void {
  const store = storeOfMessage(window, event);
  if (isErasedStore(window, event.account, store)) {
    // Its position means nothing yet, so only its time is kept.
    const at = { ...stamp, rank: null };
    if (row.isUnseen && event.kind === "upsert") stampRow(row, at);
    if (event.kind === "upsert") dropIntoErased(window, row, event, at, store);
    window.counts.ignored++;
    return;
  }
  const content = event.kind === "upsert" ? digest(event.image) : DIGEST_OF_DELETE;
  const last = row.doubts?.regressed;
  if (last !== undefined && last.arrival < stamp.arrival && (stamp.time ?? 0) <= (last.time ?? 0)) {
    const order = compare(stamp, last, row.scope);
    if (order < 0 || (order === 0 && content === last.digest)) {
      window.counts.duplicate++;
      return;
    }
  }
  // If this delete is half of a key change, its create needs the row's values. By the replay they may be gone: the key's next row
  // may be of a store that has been erased meanwhile.
  const values =
    event.kind === "delete" && row.doubts === null && !stamp.rank?.startsWith("m") ? knownValues(row) : null;
  const count = (last?.count ?? 0) + 1;
  const deletes = event.kind === "delete" || event.op === "c" || last?.deletes === true;
  row.doubt({ regressed: { ...stamp, time: stamp.time ?? last?.time ?? null, count, deletes, digest: content } });
  window.changes.row(row);
  suspendClaims(window, row);
  if (event.kind === "delete") {
    rememberDelete(window, row, event, {
      replayed: arrival.was !== null,
      store: row.store,
      image: values,
      cascaded: false,
      held: true,
    });
  }
  addRegressed(window, event, stamp, arrival, row.id);
}

/** The event is dropped, and still overrides what the row's earlier held events say of its place. */
function dropIntoErased(window: Window, row: Row, event: Upsert, at: Stamp, store: string | null): void {
  const { invalid, regressed } = row.doubts ?? {};
  // Otherwise the discard of that invalid move would take the row's children out of the erased store.
  const followsInvalid =
    invalid !== undefined && invalid.arrival < at.arrival && (invalid.time ?? 0) <= (at.time ?? Infinity);
  if (followsInvalid) row.doubt({ invalid: undefined });
  if (followsInvalid || row.isMovedTo(event.place)) leave(window, row, store, at);
  if (followsInvalid || regressed) noteErased(window, row, at, store);
}

export function addRegressed(window: Window, event: Event, stamp: Stamp, arrival: Arrival, rowId: number | null): void {
  const cause = regressedCause(event.account);
  const store = event.kind === "upsert" ? storeIn(event.place) : null;
  const why: Why = { reason: "position_regressed", problem: cause.problem, store, waitingFor: null };
  addUnfolded(window, heldEventOf(window.catalog, event, stamp, arrival, rowId, why), cause);
}
