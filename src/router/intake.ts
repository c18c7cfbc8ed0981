import { decode } from "../decode/decode.js";
import type { Decoded, Event, Rejected } from "../decode/event.js";
import type { EventPlace } from "../decode/place.js";
import { transactionOf } from "../decode/position.js";
import { UNCHANGED } from "../model/link.js";
import type { Message } from "../model/message.js";
import type { Stamp } from "../model/version.js";
import { liftRank, snapshotFloorOf } from "../model/version.js";
import type { Arrival, HeldEvent } from "../ownership/held-event.js";
import { removeUnfolded } from "../ownership/holding.js";
import type { View, Window } from "../ownership/window.js";
import { isOlder, noteNewest } from "../rows/order.js";
import type { Scope } from "../rows/scope.js";
import { addToTimeline, fallsBehind } from "../rows/timeline.js";
import { applyToRow } from "./apply.js";
import { refusalOfHome } from "./homes.js";
import { addRegressed } from "./regressed.js";
import { reject } from "./reject.js";
import { noteSignal, noteSnapshotRow } from "./snapshots.js";

/** Gives a new message its outcome. `changesKey` says that the create of a key change is known to follow. */
export function takeMessage(window: Window, message: Message, decoded: Decoded, changesKey: boolean): void {
  const { catalog } = window;
  window.counts.received++;

  let snapshotFloor: string | null = null;
  if (decoded.kind === "ignored") {
    if (decoded.signal !== undefined) noteSignal(window, decoded.signal);
  } else if (decoded.version !== undefined) {
    const { rank, time, snapshot } = decoded.version;
    if (time !== null) {
      catalog.progress.lastEventAt = time;
      catalog.progress.routedAt = window.now;
      if (time - window.now > catalog.progress.clockLead) catalog.progress.clockLead = time - window.now;
    }
    if (snapshot !== null && rank !== null && decoded.account !== null) {
      const account = catalog.account(decoded.account);
      if (snapshot === "is_lifted") snapshotFloor = account.snapshotFloor;
      else if (account.snapshotFloor !== snapshotFloorOf(rank)) {
        account.snapshotFloor = snapshotFloorOf(rank);
        catalog.changed.accounts.add(account);
      }
    }
  }
  const arrival = {
    heldId: null,
    message,
    receivedAt: window.now,
    snapshotFloor,
    inherited: null,
    changesKey,
    was: null,
  };
  take(window, withMappedSpelling(window, decoded), catalog.progress.nextArrival++, arrival);
}

/** Gives an unfolded held event another try. It keeps its place in transport order. */
export function replayEvent(window: Window, held: HeldEvent, decoded: Decoded, changesKey: boolean): void {
  removeUnfolded(window, held);
  const { id, message, receivedAt, snapshotFloor, inherited, why } = held;
  take(window, decoded, held.arrival, {
    heldId: id,
    message,
    receivedAt,
    snapshotFloor,
    inherited,
    changesKey,
    was: why,
  });
}

export function decodeHeld(view: View, { message }: HeldEvent): Decoded {
  return withMappedSpelling(view, decode(message, view.rules));
}

function withMappedSpelling(view: View, event: Decoded): Decoded {
  if ((event.kind !== "upsert" && event.kind !== "rejected") || event.place?.storeAsWritten === undefined) return event;
  return { ...event, place: asMapped(view, event.account ?? "", event.place) };
}

/** A store that is mapped just as events write it, padding and all, keeps that spelling. */
export function asMapped({ directory, catalog }: View, account: string, place: EventPlace): EventPlace {
  const { link, storeAsWritten: store } = place;
  if (store === undefined || directory.mappingsOf(catalog.source, account, store).length === 0) return place;
  // Padding alone reads as no store. An unknown link with a column has another cause.
  return link !== UNCHANGED && link.kind === "unknown" && link.column
    ? place
    : { ...place, link: { kind: "store", store } };
}

function take(window: Window, event: Decoded, place: number, arrival: Arrival): void {
  window.changes.hasUncommittedLinks = true;
  if (event.kind === "ignored") {
    window.counts.ignored++;
    return;
  }
  const { rank = null, time = null } = event.version ?? {};
  const stamp = {
    rank: rank !== null && arrival.snapshotFloor !== null ? liftRank(rank, arrival.snapshotFloor) : rank,
    time: rank === null && window.rules.trustsArrival ? null : time,
    arrival: place,
  };
  if (event.kind === "rejected") {
    reject(window, event, stamp, arrival);
    return;
  }
  const scope = window.catalog.scope(event.account, event.table);
  const problem = refusalOfHome(window, scope, event, stamp);
  if (problem !== undefined) {
    const isPinned = scope.account.schema !== null || window.rules.tables.get(event.table)?.schema !== undefined;
    // The event is of a namesake. `reject` looks for a row only where it has key types, so it gets none.
    const foreign: Rejected = { ...event, kind: "rejected", reason: "unknown_table", problem, types: undefined };
    if (isPinned && window.rules.ignoreTables.matchesInFull(event, event.table)) window.counts.ignored++;
    else reject(window, foreign, stamp, arrival);
  } else if (event.kind === "truncate") truncate(window, scope, event, stamp, arrival);
  else {
    if (event.marker !== null) noteSnapshotRow(window.catalog, scope, event.marker, stamp);
    applyToRow(window, scope, event, stamp, arrival);
  }
}

function truncate(window: Window, scope: Scope, event: Event, stamp: Stamp, arrival: Arrival): void {
  const { floor } = scope;
  if (fallsBehind(stamp, scope)) {
    // It follows a failover. The rows from before that have higher positions, and would survive it.
    addRegressed(window, event, stamp, arrival, null);
    return;
  }
  const version = stamp.rank ?? stamp.time;
  if (
    floor !== null &&
    ((version !== null && version === (floor.rank ?? floor.time)) || isOlder(stamp, floor, scope))
  ) {
    window.counts.duplicate++;
    return;
  }
  scope.floor = { ...stamp, transaction: transactionOf(event.position) };
  noteNewest(window.catalog, scope, stamp, false);
  addToTimeline(window.catalog, scope, stamp);
  window.catalog.changed.scopes.add(scope);
  window.catalog.progress.agenda.unshift({ kind: "truncate", scope: scope.id, after: [0, 0] });
  window.counts.routed++;
}
