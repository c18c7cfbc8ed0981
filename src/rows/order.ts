import type { Stamp } from "../model/version.js";
import { compareGenerations, compareVersions, type Version } from "../model/version.js";
import type { Row } from "../ownership/row.js";
import type { Scope } from "./catalog.js";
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
export function hasRegressed(stamp: Stamp, row: Row): boolean {
  const { scope } = row;
  const belowFloor = scope.floor !== null && isBelow(stamp, scope.floor, scope);
  if (stamp.time === null || !(belowFloor || isBelow(stamp, row, scope))) return false;
  const latest = Math.max(row.latest ?? -Infinity, (belowFloor ? scope.floor?.time : null) ?? -Infinity);
  return latest > -Infinity && stamp.time > latest;
}

/** As `hasRegressed`, for a failover in which the clock also went back to before the row's last event. */
export function hasRegressedWithClock(stamp: Stamp, row: Row): boolean {
  const { scope } = row;
  if (stamp.time === row.time || stamp.time === row.latest) return false;
  if ((stamp.time ?? 0) <= (row.marks?.behindUntil ?? -Infinity)) return false;
  const isStale = isBelow(stamp, row, scope) || (scope.floor !== null && isBelow(stamp, scope.floor, scope));
  return isStale && breaksTimeline(stamp, scope);
}

/** Whether `a` has the lower position within one generation. */
function isBelow(a: Version, b: Version, scope: Scope): boolean {
  return compare(a, b, scope) < 0 && compareGenerations(a, b, scope.account.generations) === 0;
}

/** Makes an event the row's newest. One with no position leaves the last known one, which still rejects replays. */
export function stampRow(row: Row, stamp: Stamp): void {
  const { rank, time, arrival } = stamp;
  const { floor } = row.scope;
  const kept = rank === null && floor !== null && compare(row, floor, row.scope) < 0 ? floor : row;
  const positioned = rank !== null || kept.rank === null;
  row.rank = positioned ? rank : kept.rank;
  row.time = positioned ? time : kept.time;
  if (time !== null && (row.latest === null || time > row.latest)) row.latest = time;
  row.arrival = arrival;
  if (row.marks === null) return;
  const ifNewer = <T extends Stamp>(mark: T | undefined): T | undefined =>
    mark && isOlder(stamp, mark, row.scope) ? mark : undefined;
  const { invalid, outdated } = row.marks;
  row.mark({
    discarded: undefined,
    cascaded: undefined,
    beforeCascade: undefined,
    tie: undefined,
    sent: undefined,
    invalid: ifNewer(invalid),
    outdated: ifNewer(outdated),
  });
}
