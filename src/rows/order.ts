import type { Stamp } from "../model/version.js";
import { compareGenerations, compareVersions, type Version } from "../model/version.js";
import type { SourceCatalog } from "./catalog.js";
import type { RowContent } from "./content.js";
import type { Scope } from "./scope.js";
import { breaksTimeline } from "./timeline.js";

export function compare(a: Version, b: Version, scope: Scope): number {
  return compareVersions(a, b, scope.account.generations);
}

/** By version, and by transport order where versions tie. */
export function isOlder(a: Stamp, b: Stamp, scope: Scope): boolean {
  return (compare(a, b, scope) || a.arrival - b.arrival) < 0;
}

export function isTruncated(stamp: Stamp, scope: Scope): boolean {
  return scope.floor !== null && isOlder(stamp, scope.floor, scope);
}

/** Whether an event with an older position committed after all that the row has had, a truncate included. */
export function hasRegressed(stamp: Stamp, row: RowContent): boolean {
  const { scope } = row;
  const belowFloor = scope.floor !== null && isBelow(stamp, scope.floor, scope);
  if (stamp.time === null || !(belowFloor || isBelow(stamp, row, scope))) return false;
  const latest = Math.max(row.latest ?? -Infinity, (belowFloor ? scope.floor?.time : null) ?? -Infinity);
  return latest > -Infinity && stamp.time > latest;
}

/** Whether `a` came and committed after `b`, although it has the lower position. */
export function regressesFrom(a: Stamp, b: Stamp, scope: Scope): boolean {
  return a.arrival > b.arrival && (a.time ?? -Infinity) > (b.time ?? Infinity) && isBelow(a, b, scope);
}

/** As `hasRegressed`, for a failover in which the clock also went back to before the row's last event. */
export function hasRegressedWithClock(stamp: Stamp, row: RowContent): boolean {
  const { scope } = row;
  if (stamp.time === row.time || stamp.time === row.latest) return false;
  if ((stamp.time ?? 0) <= (row.past?.behindUntil ?? -Infinity)) return false;
  const isStale = isBelow(stamp, row, scope) || (scope.floor !== null && isBelow(stamp, scope.floor, scope));
  return isStale && breaksTimeline(stamp, scope);
}

/** Whether `a` has the lower position within one generation. */
function isBelow(a: Version, b: Version, scope: Scope): boolean {
  return compare(a, b, scope) < 0 && compareGenerations(a, b, scope.account.generations) === 0;
}

/** Makes an event the row's newest. One with no position leaves the last known one, which still rejects replays. */
export function stampRow(row: RowContent, stamp: Stamp): void {
  const { rank, time, arrival } = stamp;
  const { floor } = row.scope;
  const kept = rank === null && floor !== null && compare(row, floor, row.scope) < 0 ? floor : row;
  const positioned = rank !== null || kept.rank === null;
  row.rank = positioned ? rank : kept.rank;
  row.time = positioned ? time : kept.time;
  if (time !== null && (row.latest === null || time > row.latest)) row.latest = time;
  row.arrival = arrival;
  if (row.past !== null)
    row.remember({ valuesLost: undefined, beforeCascade: undefined, tie: undefined, sent: undefined });
  if (row.doubts === null) return;
  const ifNewer = <T extends Stamp>(doubt: T | undefined): T | undefined =>
    doubt && isOlder(stamp, doubt, row.scope) ? doubt : undefined;
  const [invalid, outdated] = [ifNewer(row.doubts.invalid), ifNewer(row.doubts.outdated)];
  row.doubt({ invalid, outdated });
  if (outdated?.placedAt === undefined || ifNewer(outdated.placedAt)) return;
  // An invalid update and an invalid delete have come, and this event is from between them. So it is this one, and not the
  // update, that says where the row was when it was deleted.
  row.doubt({
    invalid: invalid && { ...invalid, to: undefined },
    outdated: { ...outdated, place: undefined, placedAt: undefined },
  });
}

/** A copy of a row's stamp, which the row's next event leaves alone. */
export function stampOf({ rank, time, arrival }: Stamp): Stamp {
  return { rank, time, arrival };
}

/** The later of two versions. Null stands for the beginning of time. */
export function laterOf<A extends Version | null>(a: A, b: Version | null, scope: Scope): A | Version {
  return b !== null && (a === null || compare(b, a, scope) > 0) ? b : a;
}

/** Whether the account has had an event from after this version, which an ordered stream never has. */
export function isLate(version: Version, scope: Scope): boolean {
  const { newest } = scope.account;
  return newest !== null && compare(version, newest, scope) < 0;
}

/**
 * Records how far the account has got. After a failover, changes have lower positions and later times until the new
 * generation is accepted. They are not late, so the mark goes back to them. A snapshot's row has the time at which it
 * was read, which shows nothing of that.
 */
export function noteNewest(catalog: SourceCatalog, scope: Scope, version: Version, isRead: boolean): void {
  const { account } = scope;
  const { newest } = account;
  const isLater = !isRead && (version.time ?? -Infinity) > (newest?.time ?? Infinity);
  if (newest !== null && !isLater && compare(version, newest, scope) <= 0) return;
  if (version.rank === null && version.time === null) return;
  account.newest = version;
  catalog.changed.newest.add(account);
}

/** Whether an event that has come after its row's erasure is one from before that. Nothing of it may be kept. */
export function isErasedVersion(row: RowContent, stamp: Stamp): boolean {
  const erased = row.past?.erased;
  if (erased === undefined || stamp.arrival < erased.arrival) return false;
  if ((stamp.rank ?? stamp.time) === null || (erased.rank ?? erased.time) === null) return false;
  // After a failover, a new event has a lower position too.
  return (
    compare(stamp, erased, row.scope) <= 0 && (stamp.time ?? 0) <= Math.max(erased.time ?? Infinity, row.latest ?? 0)
  );
}
