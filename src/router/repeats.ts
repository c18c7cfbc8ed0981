import type { Delete, Upsert } from "../decode/event.js";
import { UNCHANGED } from "../model/link.js";
import type { Stamp } from "../model/version.js";
import { escapesCascade, repeatsCascaded } from "../ownership/cascade.js";
import type { Row } from "../ownership/row.js";
import type { Window } from "../ownership/window.js";
import type { Tie } from "../rows/content.js";
import { digest, hasKey } from "../rows/keys.js";
import { compare, isErasedVersion, isOlder, isTruncated, regressesFrom } from "../rows/order.js";
import { currentValues, normalValues, sameValues } from "../rows/toast.js";
import { stringifyExact } from "../values/json.js";
import { deletesExpired } from "./horizon.js";

// Tells a new event from one that has come before. Most differ in version from their row. The hard ones tie with it, as
// the statements of a compressed MySQL transaction do. Say that an order is put in store A and then in store B, at one
// position, and both events come again. Applying the first would send the order's newer items to A's tenant.

/**
 * - `unsure` may be either, and would move the row. It is held.
 * - `confirms` repeats the row's last event, and so shows that the unsure ones before it were repeats too.
 */
export type Verdict = "new" | "repeat" | "unsure" | "confirms";

/** Past this many events at one version, their digests are no longer kept, and each may be a repeat. */
const MAX_DIGESTS = 500;

function digestOf(image: string | null): string {
  return image === null ? "" : digest(normalValues(image)).slice(0, 12);
}

function hasVersion({ rank, time }: Stamp): boolean {
  return rank !== null || time !== null;
}

function moves(row: Row, event: Upsert | Delete): boolean {
  return (
    event.kind === "upsert" && row.link.kind !== "unknown" && (row.isMovedTo(event.place) || changesClaims(row, event))
  );
}

/** Pointing a claim back at a row that it had left would bring a tenant that row's newer values. */
function changesClaims({ claims }: Row, { place }: Upsert): boolean {
  return place.claims.some(
    ({ table, key }) =>
      !claims.some(({ target }) => target.table === table && hasKey(target, key, target.scope.facts.keyComparisons)),
  );
}

/** Whether an event at its row's version follows an invalid one there. After a failover, the invalid one is lower yet later. */
function sharesPosition(stamp: Stamp, invalid: Stamp, row: Row): boolean {
  return !isOlder(stamp, invalid, row.scope) && !regressesFrom(invalid, row, row.scope);
}

/** `image` is the event's, filled in, or null for a delete. */
export function judge(window: Window, row: Row, event: Upsert | Delete, stamp: Stamp, image: string | null): Verdict {
  const { scope, doubts, past } = row;
  if (past !== null && isErasedVersion(row, stamp)) return "repeat";
  if (row.isUnseen) return event.kind === "delete" && deletesExpired(row, stamp) ? "repeat" : "new";
  if (isOlder(stamp, row, scope)) return escapesCascade(row, event, stamp) ? "new" : "repeat";
  // The row keeps the last position that it had, so its version alone may not show its later events that had none.
  if (stamp.rank === null && (stamp.time ?? Infinity) < (row.latest ?? -Infinity)) return "repeat";
  if (compare(stamp, row, scope) > 0) return "new";
  if (repeatsCascaded(row, event, stamp)) return "repeat";

  const invalid = doubts?.invalid && sharesPosition(stamp, doubts.invalid, row) ? doubts.invalid : undefined;
  const followsUnsure = window.catalog.causes.get(invalid?.causeId ?? 0)?.reason === "unknown_order";
  const { trustsArrival } = window.rules;
  if (!hasVersion(stamp) && !trustsArrival && (followsUnsure || moves(row, event))) return "unsure";
  const isSame = sameValues(image, currentValues(row));
  if (followsUnsure && isSame && !trustsArrival) return "confirms";
  // An invalid move and this event share a position, and the move was just redelivered. Apply this event again, or the
  // row stays in doubt.
  if (invalid !== undefined && (!followsUnsure || trustsArrival)) return "new";
  // The content of a truncated or discarded event is gone, so its version has to do.
  if (isSame || isTruncated(stamp, scope) || (past?.valuesLost && stamp.rank !== null)) return "repeat";
  if (repeatsErasedOrphan(row, event) || repeatsErasedUndecided(row, event)) return "repeat";
  const tie = tieOf(row, stamp);
  return tie === undefined || trustsArrival ? "new" : judgeInTie(row, tie, event, stamp, image);
}

/**
 * An erasure leaves no values to compare, so the row's event is normally applied again. If its parent's key has been used
 * again since, that would take the row from the parent's earlier life and park it for good.
 */
function repeatsErasedOrphan(row: Row, event: Upsert | Delete): boolean {
  if (event.kind !== "upsert" || row.content.state !== "set_aside" || row.parent?.content.state !== "former")
    return false;
  const { parent } = event.place;
  return parent === UNCHANGED || row.hasParent(parent);
}

/**
 * The event leaves out a value that chose its row's link, and an erasure has since taken the image that filled it. Applied again,
 * it would leave the row with no link. Its children would then park, and keep the erased tenant's values.
 */
function repeatsErasedUndecided(row: Row, event: Upsert | Delete): boolean {
  if (event.kind !== "upsert" || !event.hasPlaceholders || row.content.state !== "set_aside") return false;
  return event.place.link !== UNCHANGED && event.place.link.kind === "unknown";
}

/** A rank of format 1 names a whole SQL Server commit, so the row may have had any number of that commit's events. */
export function tieOf({ past, rank }: Row, stamp: Stamp): Tie | undefined {
  const namesCommit = rank !== null && stamp.rank !== rank && stamp.rank?.startsWith(rank);
  return past?.tie ?? (namesCommit ? { digests: null, ascending: false, moved: false } : undefined);
}

/** Whether an update's `before` has the values that a row has now. */
export function startsFrom({ before }: Upsert | Delete, row: Row): boolean {
  return before !== null && sameValues(stringifyExact(before), currentValues(row));
}

function judgeInTie(row: Row, tie: Tie, event: Upsert | Delete, stamp: Stamp, image: string | null): Verdict {
  if (stamp.arrival < (tie.repeatedAt ?? 0)) return "repeat";
  if (tie.digests?.includes(digestOf(image)) === false) return "new";
  // The row has had these values at this version. It may also have returned to them, if the event can follow the last.
  if (event.op === "c" && row.exists) return "repeat";
  if (event.op === "u" && event.before !== null && !startsFrom(event, row)) return "repeat";
  const step = tie.ascending && event.ordinal !== null ? event.ordinal - row.ordinal : 0;
  if (step > 0) return "new";
  if (step < 0 && event.op === "u" && event.before === null) return "repeat";
  // Events that keep their row in place can be applied again, as the rest of them follow and end as they did before.
  // Not so if an ancestor has changed since, as it may have taken the row to a tenant that never had these values.
  return tie.moved || moves(row, event) || hasAncestorAfter(row, row) ? "unsure" : "new";
}

function hasAncestorAfter(version: Stamp, { link, parent }: Row): boolean {
  // Nothing says when a claimed row last gained an owner.
  if (link.kind !== "parent" || parent === null) return link.kind === "claimed";
  return isOlder(version, parent, parent.scope) || hasAncestorAfter(version, parent);
}

/** What a row must remember once this new event is applied to it. */
export function tieAfter(row: Row, event: Upsert | Delete, stamp: Stamp, image: string | null): Tie | undefined {
  if (row.isUnseen || !hasVersion(stamp) || compare(stamp, row, row.scope) !== 0) return undefined;
  const { digests = [digestOf(currentValues(row))], ascending = true, moved = false } = tieOf(row, stamp) ?? {};
  const own = digestOf(image);
  const isNovel = digests?.includes(own) === false;
  const all = isNovel ? [...digests, own] : digests;
  return {
    digests: all !== null && all.length <= MAX_DIGESTS ? all : null,
    ascending: ascending && isNovel && (event.ordinal ?? 0) > row.ordinal,
    moved: moved || moves(row, event),
  };
}
