import { sourceOf } from "../decode/envelope.js";
import type { Delete, Upsert } from "../decode/event.js";
import { keyTypesOf } from "../decode/key-types.js";
import type { Message } from "../model/message.js";
import type { Stamp } from "../model/version.js";
import { catchUp, catchUpBeforeCreate, escapesCascade, missedCascade } from "../ownership/cascade.js";
import { type Arrival, heldEventOf } from "../ownership/held-event.js";
import { attach, endHolding, holdFor, unsettle, whyOf } from "../ownership/holding.js";
import {
  absorbTwins,
  endLastDeletes,
  forgetCascade,
  formerRowOf,
  leaveKey,
  oldKeyOf,
  rememberDelete,
} from "../ownership/key-change.js";
import { isErasedKey, type Pending, type Row } from "../ownership/row.js";
import { bury, deliver, isPlacement, resolveRow, settle, withdraw } from "../ownership/settle.js";
import { RESTORE, SETTLE, type Window } from "../ownership/window.js";
import type { Account, Memory, Scope } from "../rows/catalog.js";
import { hasRegressed, isTruncated, stampRow } from "../rows/order.js";
import { judge, startsFrom, tieAfter, tieOf } from "../rows/repeats.js";
import { fillPlace, fillPlaceholders, valuesBefore } from "../rows/toast.js";
import { stringifyExact } from "../values/json.js";
import { type Comparison, looserOf, sameStore } from "../values/key-value.js";
import type { Shape } from "../values/shape.js";
import { noteColumns, withoutReplaced } from "./drift.js";
import { followsHeldRemoval, holdRegressed, isRegressed, noteCommit, noteReadTime } from "./regressed.js";
import { noteEarlyInvalidMove, reject } from "./reject.js";
import { noteSent } from "./snapshots.js";

/** Compares an event with its row's newest, and applies it if it is newer. */
export function applyToRow(window: Window, scope: Scope, event: Upsert | Delete, stamp: Stamp, arrival: Arrival): void {
  keepSample(window.memory, scope.account, arrival.message);
  learnKeyTypes(window.memory, scope, event.types.key);
  const row = window.row(scope, event.key, event.keyHash);
  const replayed = arrival.was !== null;
  const oldKey = oldKeyOf(event, row, replayed);
  const former = formerRowOf(window, scope, event, stamp);
  const fills = event.kind === "upsert" && event.hasPlaceholders;
  const formerValues = former && !former.lastRegressed ? valuesBefore(former, stamp) : null;
  const inherited = fills ? (arrival.inherited ?? oldKey?.image ?? formerValues) : null;
  // Even a create that is held, or was overtaken while it was, shows that its delete must not cascade.
  if (oldKey?.cascaded) endLastDeletes(window, scope, oldKey, replayed);
  const needsOldKey = fills || window.rules.cascading.has(row.table);
  const formerWaits = former !== undefined && (hasRegressed(stamp, former) || former.lastRegressed !== null);
  if (isRegressed(window, row, event, stamp, arrival) || (needsOldKey && oldKey?.held) || formerWaits) {
    holdRegressed(window, row, event, stamp, { ...arrival, inherited });
    return;
  }
  const known = fills || event.kind === "delete" ? valuesBefore(row, stamp) : null;
  let image = event.kind === "delete" ? null : event.image;
  if (fills) image = fillPlaceholders(event.image, inherited ?? (oldKey || former ? null : known), event.shape);
  if (image !== null) image = withoutReplaced(image, stamp, scope);

  const verdict = judge(window, row, event, stamp, image);
  if (verdict === "unsure") {
    holdUnsure(window, event, stamp, arrival);
    return;
  }
  if (verdict === "confirms") endDoubt(window, row, stamp);
  if (verdict !== "new") {
    takeRepeat(window, row, event, stamp, former);
    return;
  }
  const { lastRegressed } = row;
  // The row's held events have the values that this leaves out, the store that a delete keeps, or what a new key inherits.
  const needsHeld =
    lastRegressed !== null &&
    lastRegressed.arrival < stamp.arrival &&
    (fills || image === null || lastRegressed.deletes);
  if (needsHeld || (!replayed && followsHeldRemoval(window, row, event))) {
    holdRegressed(window, row, event, stamp, { ...arrival, inherited });
    return;
  }

  if (event.kind === "upsert") noteColumns(window, scope, event, stamp);
  noteCommit(window, row, event, stamp);
  endLastDeletes(window, scope, oldKey, replayed);
  if (former !== undefined) leaveKey(window, former, stamp);
  makeNewest(window, row, event, stamp, image);
  if (replayed) unsettle(window, row);
  if (event.kind === "delete") applyDelete(window, row, event, stamp, arrival, known);
  else applyUpsert(window, row, event, stamp, image ?? event.image, arrival);
  if (row.marks !== null) noteEarlyInvalidMove(window, row);
}

function holdUnsure(window: Window, event: Upsert | Delete, stamp: Stamp, arrival: Arrival): void {
  const detail = "would move its row, and nothing shows whether it is new or has come before";
  const place = event.kind === "upsert" ? event : undefined;
  reject(window, { ...event, kind: "rejected", reason: "unknown_order", detail, place }, stamp, arrival);
}

/** A duplicate changes no values, but may still tell something of its snapshot or of the key that it replaces. */
function takeRepeat(window: Window, row: Row, event: Upsert | Delete, stamp: Stamp, former: Row | undefined): void {
  window.counts.duplicate++;
  if (event.marker !== null) noteSent(window, row, stamp);
  if (event.op === "r") noteReadTime(window, row, stamp);
  // Either the new key's later events came first, or a redelivery at this position has just created the old key again.
  if (former !== undefined && (stamp.rank !== former.rank || startsFrom(event, former)))
    leaveKey(window, former, stamp);
}

/** Gives a row the version of a new event, and ends what its older events had left open. */
function makeNewest(window: Window, row: Row, event: Upsert | Delete, stamp: Stamp, image: string | null): void {
  if (row.arrival === 0 || row.inDoubt) window.passDown(row, SETTLE);
  if (escapesCascade(row, event, stamp)) {
    row.mark({ deleted: undefined, cascaded: undefined });
    window.passDown(row, RESTORE);
  }
  forgetCascade(window, row);
  if (event.op === "c") catchUpBeforeCreate(window, row, stamp);
  const movedTo = row.marks?.invalid?.to;
  const tie = tieAfter(row, event, stamp, image);
  // A row that a tenant may have keeps the spelling of its key, under which the warehouse has it.
  if (row.arrival === 0 || isErasedKey(row.key)) row.key = event.key;
  stampRow(row, stamp);
  row.ordinal = event.ordinal ?? 0;
  if (tie !== undefined) row.mark({ tie });
  // A delete keeps the store of the newest event, even of an invalid one.
  if (event.kind === "delete" && movedTo && !row.marks?.invalid) row.moveTo(movedTo.store);
  window.change(row);
  if (row.stored) absorbTwins(window, row);
}

/** The row's last event has come again, so the events that were held just before it came again too. */
function endDoubt(window: Window, row: Row, stamp: Stamp): void {
  const tie = tieOf(row, stamp);
  row.mark({ invalid: undefined, outdated: undefined, tie: tie && { ...tie, repeatedAt: stamp.arrival } });
  window.change(row);
  settle(window, row);
  window.passDown(row, SETTLE);
  window.replayLater("unknown_order");
}

function learnKeyTypes(memory: Memory, scope: Scope, keyComparisons: readonly Comparison[]): void {
  const known = scope.facts.keyComparisons;
  if (known.length === keyComparisons.length && known.every((how, at) => how === keyComparisons[at])) return;
  memory.learn(scope, { keyComparisons });
}

function keepSample(memory: Memory, account: Account, message: Message): void {
  if (account.sample !== null) return;
  // MySQL's query holds row values.
  account.sample = stringifyExact({ ...sourceOf(message), query: null });
  memory.changed.accounts.add(account);
}

function applyUpsert(window: Window, row: Row, event: Upsert, stamp: Stamp, image: string, arrival: Arrival): void {
  const moved = place(window, row, event, image);
  if (moved && arrival.was === null) window.passDown(row, SETTLE);
  if (isTruncated(row, row.scope)) {
    bury(window, row);
    window.counts.superseded++;
    settle(window, row);
    return;
  }
  const { position } = event;
  const shape = shapeText(event.shape);
  if (missedCascade(window, row)) {
    // The row is given its values and no tenant, so that the cascade finds it as it would have, and sends nothing.
    endHolding(window, row, "superseded");
    withdraw(window, row);
    Object.assign(row, { live: true, tenant: null, image, shape });
    catchUp(window, row);
    window.counts.superseded++;
    return;
  }
  let why = arrival.was;
  const result = why === null ? resolveRow(window, row) : null;
  if (result !== null && isPlacement(result)) {
    endHolding(window, row, "superseded");
    deliver(window, row, result, { image, shape, position });
    window.counts[result.kind === "ignored" ? "ignored" : "routed"]++;
    return;
  }
  const { parked = 0, quarantined = 0, moved: movedBefore = false } = row.pending ?? {};
  const pending: Pending = { image, shape, position, parked, quarantined, why: "", moved: moved || movedBefore };
  row.pending = pending;
  if (result !== null) {
    holdFor(window, row, pending, result);
    why = whyOf(result);
  }
  if (why !== null) attach(window, row, pending, heldEventOf(window.memory, event, stamp, arrival, row.id, why));
}

/** Takes over the event's store and parent, and tells whether either changed. */
function place(window: Window, row: Row, event: Upsert, image: string): boolean {
  const { ownStore, parent } = row;
  const table = window.rules.tables.get(event.table);
  const parentTable = table?.parent?.table;
  const leftOut = table !== undefined && (event.store === undefined || event.parentKey === undefined);
  const [store, keepsParent] = leftOut ? fillPlace(event, image, table, row) : [event.store ?? null, false];
  row.ownStore = store || null;
  let next = keepsParent ? parent : null;
  if (event.parentKey && parentTable && store !== false) {
    const parentScope = window.memory.scope(event.account, parentTable);
    next = window.row(parentScope, event.parentKey, event.parentKeyHash, viaComparisons(window, parentScope, event));
  }
  if (next !== parent) row.setParent(next);
  return !sameStore(row.ownStore, ownStore) || (row.ownStore === null && row.parent !== parent);
}

/** Until the parent's table has had an event, only its `columns` tell the types of its key. */
function viaComparisons({ rules }: Window, { facts, table }: Scope, { types }: Upsert): readonly Comparison[] {
  if (facts.keyComparisons.length > 0) return looserOf(types.via, facts.keyComparisons);
  const config = rules.tables.get(table);
  return config?.columns.size ? looserOf(types.via, keyTypesOf(config, null).key) : types.via;
}

function applyDelete(
  window: Window,
  row: Row,
  event: Delete,
  stamp: Stamp,
  arrival: Arrival,
  values: string | null,
): void {
  window.counts[row.live && row.tenant !== null ? "routed" : "ignored"]++;
  bury(window, row);
  settle(window, row);
  const cascades = window.rules.cascading.has(row.table);
  // An event in quarantine may prove to be a child's, once its table is configured.
  const cascaded = !arrival.changesKey && (cascades || window.counts.quarantined > 0);
  const earlier = row.marks?.deleted;
  if (cascaded) row.mark({ deleted: stamp });
  if (cascaded && cascades) window.passDown(row, { kind: "cascade", deleted: stamp, final: false });
  const { store } = row;
  const erased = store !== null && window.directory.isErased(window.memory.source, event.account, store);
  // Only PostgreSQL and SQL Server leave unchanged values out.
  const image = erased || stamp.rank?.startsWith("m") ? null : values;
  if (cascaded || (image !== null && event.logRecord !== null)) {
    rememberDelete(window, row, event, {
      replayed: arrival.was !== null,
      earlier,
      store,
      image,
      cascaded,
      held: false,
    });
  }
}

const shapeTexts = new WeakMap<Shape, string>();

function shapeText(shape: Shape | null): string | null {
  if (shape === null) return null;
  let text = shapeTexts.get(shape);
  if (text === undefined) {
    text = JSON.stringify(shape);
    shapeTexts.set(shape, text);
  }
  return text;
}
