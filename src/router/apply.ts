import { sourceOf } from "../decode/envelope.js";
import type { Delete, Upsert } from "../decode/event.js";
import { placeOf } from "../decode/place.js";
import { transactionOf } from "../decode/position.js";
import type { RowRef } from "../model/link.js";
import { BY_PARENT, NO_LINK, UNCHANGED } from "../model/link.js";
import type { Message } from "../model/message.js";
import type { Stamp } from "../model/version.js";
import { catchUp, catchUpBeforeCreate, escapesCascade, missedCascade } from "../ownership/cascade.js";
import { recount } from "../ownership/claims.js";
import { noteEarlyInvalidDelete, noteEarlyInvalidMove } from "../ownership/early-move.js";
import { disproveClaims, disproveValues } from "../ownership/grounds.js";
import type { Arrival } from "../ownership/held-event.js";
import { heldEventOf } from "../ownership/held-event.js";
import { attach, endHolding, holdFor, unsettle, whyOf } from "../ownership/holding.js";
import {
  absorbTwins,
  endLastDeletes,
  forgetCascade,
  leaveKey,
  oldKeyOf,
  rememberDelete,
  replacedRowOf,
} from "../ownership/key-change.js";
import { moveTo, noteMove, setPlace } from "../ownership/links.js";
import { deletedAs, startLife } from "../ownership/lives.js";
import type { Row } from "../ownership/row.js";
import { bury, deliver, isPlacement, locate, outcomeFor, settle, tenantsOf, transfer } from "../ownership/settle.js";
import { buryTruncated } from "../ownership/truncate.js";
import { RESTORE, SETTLE } from "../ownership/visits.js";
import type { Window } from "../ownership/window.js";
import { isErasedStore, rowFor } from "../ownership/window.js";
import type { SourceCatalog } from "../rows/catalog.js";
import { accept, hold, remove } from "../rows/content.js";
import { isErasedKey } from "../rows/keys.js";
import { endOfLife } from "../rows/lives.js";
import { hasRegressed, isOlder, isTruncated, stampRow } from "../rows/order.js";
import type { Account, Scope } from "../rows/scope.js";
import { fillPlaceholders, parseImage, valuesBefore } from "../rows/toast.js";
import { stringifyExact } from "../values/json.js";
import type { Comparison } from "../values/key-value.js";
import type { Shape } from "../values/shape.js";
import { noteColumns, withoutReplaced } from "./drift.js";
import { isBeforeHorizon } from "./horizon.js";
import { followsHeldRemoval, holdRegressed, isRegressed, noteCommit, noteReadTime } from "./regressed.js";
import { reject } from "./reject.js";
import { judge, startsFrom, tieAfter, tieOf } from "./repeats.js";
import { replayLater } from "./schedule.js";
import { noteSent } from "./snapshots.js";

/** Compares an event with its row's newest, and applies it if it is newer. */
export function applyToRow(window: Window, scope: Scope, sent: Upsert | Delete, stamp: Stamp, arrival: Arrival): void {
  keepSample(window.catalog, scope.account, arrival.message);
  learnKeyTypes(window.catalog, scope, sent.types.key);
  const row = rowFor(window, scope, sent.key, sent.keyHash);
  const replayed = arrival.was !== null;
  const oldKey = oldKeyOf(sent, row, replayed);
  const replaced = replacedRowOf(window, scope, sent, stamp);
  const fills = sent.kind === "upsert" && sent.hasPlaceholders;
  const replacedValues = replaced && !replaced.lastRegressed ? valuesBefore(replaced, stamp) : null;
  const inherited = fills ? (arrival.inherited ?? oldKey?.image ?? replacedValues) : null;
  // Even a create that is held, or was overtaken while it was, shows that its delete must not cascade.
  if (oldKey?.cascaded) endLastDeletes(window, scope, oldKey, replayed);
  const replacedWaits = replaced !== undefined && (hasRegressed(stamp, replaced) || replaced.lastRegressed !== null);
  // The halves of a key change are held together. Replayed alone, the delete would cascade, if only to a table configured later.
  if (isRegressed(window, row, sent, stamp, arrival) || oldKey?.held || replacedWaits) {
    holdRegressed(window, row, sent, stamp, { ...arrival, inherited });
    return;
  }
  const known = fills || sent.kind === "delete" ? valuesBefore(row, stamp) : null;
  let image = sent.kind === "delete" ? null : sent.image;
  if (fills) image = fillPlaceholders(sent.image, inherited ?? (oldKey || replaced ? null : known), sent.shape);
  if (image !== null) image = withoutReplaced(image, stamp, scope);
  const event = fills && image !== null ? withFilledPlace(window, row, sent, image) : sent;

  const verdict = judge(window, row, event, stamp, image);
  if (verdict === "unsure") {
    holdUnsure(window, event, stamp, arrival);
    return;
  }
  if (verdict === "confirms") endDoubt(window, row, stamp);
  if (verdict !== "new") {
    takeRepeat(window, row, event, stamp, replaced);
    return;
  }
  if (event.kind === "upsert" && isBeforeHorizon(window, row, event, stamp)) {
    const problem = { code: "before_retention" } as const;
    reject(window, { ...event, kind: "rejected", reason: "before_retention", problem }, stamp, arrival);
    return;
  }
  const { lastRegressed } = row;
  // The row's held events have the values that this leaves out, what a new key inherits, the store that its children
  // keep after a delete or a create, or the create that says when its key was used again.
  const needsHeld =
    lastRegressed !== null &&
    lastRegressed.arrival < stamp.arrival &&
    (fills || event.op === "d" || event.op === "c" || lastRegressed.deletes || row.content.state === "deleted");
  if (needsHeld || (!replayed && followsHeldRemoval(window, row, event))) {
    holdRegressed(window, row, event, stamp, { ...arrival, inherited });
    return;
  }

  if (event.kind === "upsert") noteColumns(window, scope, event, stamp);
  noteCommit(window, row, event, stamp);
  endLastDeletes(window, scope, oldKey, replayed);
  if (replaced !== undefined) leaveKey(window, replaced, stamp, event.position);
  if (event.kind === "delete") applyDelete(window, row, event, stamp, arrival, known);
  else applyUpsert(window, row, event, stamp, image ?? event.image, arrival);
  if (row.doubts === null) return;
  noteEarlyInvalidMove(window, row);
  noteEarlyInvalidDelete(window, row);
}

function holdUnsure(window: Window, event: Upsert | Delete, stamp: Stamp, arrival: Arrival): void {
  const problem = { code: "may_repeat" } as const;
  reject(window, { ...event, kind: "rejected", reason: "unknown_order", problem }, stamp, arrival);
}

/** A duplicate changes no values, but may still tell something of its snapshot or of the key that it replaces. */
function takeRepeat(window: Window, row: Row, event: Upsert | Delete, stamp: Stamp, replaced: Row | undefined): void {
  window.counts.duplicate++;
  if (event.marker !== null) noteSent(window, row, stamp);
  if (event.op === "r") noteReadTime(window, row, stamp);
  // Either the new key's later events came first, or a redelivery at this position has just created the old key again.
  if (replaced !== undefined && (stamp.rank !== replaced.rank || startsFrom(event, replaced))) {
    leaveKey(window, replaced, stamp, event.position);
  }
}

/** Gives a row the version of a new event, and ends what its older events had left open. Tells whether its key was used again. */
function makeNewest(
  window: Window,
  row: Row,
  event: Upsert | Delete,
  stamp: Stamp,
  image: string | null,
  arrival: Arrival,
): boolean {
  // Children may be waiting for the row to be seen, to be free of doubt, or to be created again.
  if (!row.exists || row.inDoubt) window.visits.children(row, SETTLE);
  const escapes = escapesCascade(row, event, stamp);
  if (escapes) {
    row.remember({ deleted: undefined });
    window.visits.children(row, RESTORE);
  } else forgetCascade(window, row);
  if (event.op === "c") catchUpBeforeCreate(window, row, stamp);
  // Old releases of Debezium send a snapshot's rows as creates.
  const isCreate = event.op === "c" && event.marker === null;
  const ended =
    event.kind === "upsert" && !row.isUnseen
      ? endOfLife(row, stamp, isCreate, () => transactionOf(event.position))
      : undefined;
  const { invalid } = row.doubts ?? {};
  // A row that ends keeps the store of its newest event for its children, even if that event was invalid. One that follows
  // the end is of the key's next row.
  const end = event.kind === "delete" ? stamp : ended;
  if (end && invalid?.to && !isOlder(end, invalid, row.scope))
    moveTo(window, row, invalid.to.store, ended ? invalid : stamp);
  if (ended !== undefined) startLife(window, row, ended, stamp);
  // A truncate or an erasure has ended the row's claims, and this event, if it is from before that, may have ended them sooner.
  const wasTruncated = row.content.state === "deleted" && row.content.at && isTruncated(stamp, row.scope);
  if (wasTruncated || row.content.state === "set_aside") disproveClaims(window, row, stamp);
  // What a deleted row kept of its last life does not describe this event.
  if (!row.exists && !row.isUnseen) remove(row);
  const tie = tieAfter(row, event, stamp, image);
  // A row that a tenant may have keeps the spelling of its key, under which the warehouse has it.
  if (row.isUnseen || isErasedKey(row.key)) row.key = event.key;
  disproveValues(window, row, stamp);
  stampRow(row, stamp);
  row.ordinal = event.ordinal ?? 0;
  if (tie !== undefined) row.remember({ tie });
  window.changes.row(row);
  if (row.stored) absorbTwins(window, row);
  if (arrival.was !== null) unsettle(window, row);
  return ended !== undefined;
}

/** The row's last event has come again, so the events that were held just before it came again too. */
function endDoubt(window: Window, row: Row, stamp: Stamp): void {
  const tie = tieOf(row, stamp);
  row.doubt({ invalid: undefined, outdated: undefined });
  row.remember({ tie: tie && { ...tie, repeatedAt: stamp.arrival } });
  window.changes.row(row);
  settle(window, row);
  window.visits.children(row, SETTLE);
  replayLater(window, "unknown_order");
}

function learnKeyTypes(catalog: SourceCatalog, scope: Scope, keyComparisons: readonly Comparison[]): void {
  const known = scope.facts.keyComparisons;
  if (known.length === keyComparisons.length && known.every((how, at) => how === keyComparisons[at])) return;
  catalog.learn(scope, { keyComparisons });
}

function keepSample(catalog: SourceCatalog, account: Account, message: Message): void {
  if (account.sample !== null) return;
  // MySQL's query holds row values.
  account.sample = stringifyExact({ ...sourceOf(message), query: null });
  catalog.changed.accounts.add(account);
}

/** Reads an event's place again, once the values that it left out are filled in. What is still open then is not guessed. */
function withFilledPlace({ rules }: Window, row: Row, event: Upsert, image: string): Upsert {
  const { candidates, shape, types } = event;
  const table = rules.tables.get(event.table);
  if (candidates === undefined || table === undefined) return event;
  const filled = placeOf({ row: parseImage(image), table, shape, types });
  const continues = event.op === "u" && event.formerKey === null;
  // Only the candidates have been fetched, and the rows that the row names already.
  const isAmong = (rows: readonly RowRef[], { table, key }: RowRef): boolean =>
    rows.some((one) => one.table === table && one.key === key);
  const claimed = row.claims.flatMap(({ target }) => (target.content.state === "former" ? [] : target));
  let { link, parent } = filled;
  if (parent === UNCHANGED ? !continues || row.parent === null : parent !== null && !isAmong(candidates, parent)) {
    parent = parent !== UNCHANGED && continues && row.hasParent(parent) ? UNCHANGED : null;
    if (parent === null && link === BY_PARENT) link = NO_LINK;
  }
  if (link === UNCHANGED && !(continues && row.ownStore !== null)) link = NO_LINK;
  const claims = filled.claims.filter((one) => isAmong(candidates, one) || isAmong(claimed, one));
  return { ...event, place: { ...filled, link, parent, claims } };
}

function applyUpsert(window: Window, row: Row, event: Upsert, stamp: Stamp, image: string, arrival: Arrival): void {
  const wasOrphan = row.link.kind === "parent" && row.detachment === "key_used_again";
  const mayFollowExpired =
    row.isUnseen && row.scope.facts.horizon !== null && event.op === "c" && window.visits.mayHaveChildren(row);
  const isNewLife = makeNewest(window, row, event, stamp, image, arrival);
  const moved = setPlace(window, row, event.place, event.types, stamp);
  // A link can stay as it is and lead elsewhere: to the next life of the parent, or to the claims on this row's own.
  if (!moved && (wasOrphan || (isNewLife && row.link.kind === "claimed"))) noteMove(window, row, stamp, row);
  // A first link reaches back to the beginning of time, unless the key may have had a row that has expired. The earlier versions
  // of the children that have waited for this one were then that row's, and perhaps another tenant's.
  if (mayFollowExpired) row.move = { at: { rank: stamp.rank, time: stamp.time } };
  if ((moved || wasOrphan) && arrival.was === null) window.visits.children(row, SETTLE);
  if (isTruncated(row, row.scope)) {
    buryTruncated(window, row);
    window.counts.superseded++;
    return;
  }
  const values = { image, shape: shapeText(event.shape) };
  if (missedCascade(window, row)) {
    // The row is given its values and no tenant, so that the cascade finds it as it would have, and sends nothing.
    endHolding(window, row, "superseded");
    transfer(window, row, row.store, null);
    accept(row, values);
    catchUp(window, row);
    window.counts.superseded++;
    return;
  }
  const result = arrival.was === null ? locate(window, row) : null;
  if (result !== null && isPlacement(result)) {
    endHolding(window, row, "superseded");
    window.counts[outcomeFor(window, row, result)]++;
    deliver(window, row, result, values, event.position);
    return;
  }
  const folded = hold(row, values, event.position, moved);
  if (result !== null) holdFor(window, row, folded, result);
  const why = result === null ? arrival.was : whyOf(row, result);
  // The row will have only its newest values by the time that this version is due in the history.
  const kept =
    event.hasPlaceholders && window.rules.tables.get(row.table)?.history ? { ...arrival, inherited: image } : arrival;
  if (why !== null)
    attach(window, row, folded, heldEventOf(window.catalog, event, stamp, kept, row.id, why, folded.deletion));
  recount(window, row, null);
}

function applyDelete(
  window: Window,
  row: Row,
  event: Delete,
  stamp: Stamp,
  arrival: Arrival,
  values: string | null,
): void {
  const how = deletedAs(window, row, stamp, () => transactionOf(event.position));
  makeNewest(window, row, event, stamp, null, arrival);
  window.counts[tenantsOf(row).length > 0 ? "routed" : "ignored"]++;
  bury(window, row, stamp, how, { reason: "delete", position: event.position });
  settle(window, row);
  const cascades = window.rules.cascading.has(row.table);
  // An event in quarantine may prove to be a child's, once its table is configured.
  const cascaded = !arrival.changesKey && (cascades || window.counts.quarantined > 0);
  const earlier = row.past?.deleted;
  if (cascaded) row.remember({ deleted: stamp });
  if (cascaded && cascades) window.visits.children(row, { kind: "cascade", deleted: stamp, final: false });
  const { store } = row;
  // Only PostgreSQL and SQL Server leave unchanged values out.
  const image = isErasedStore(window, event.account, store) || stamp.rank?.startsWith("m") ? null : values;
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
