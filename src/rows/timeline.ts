import { compareGenerations, compareVersions, lowestRankOf, shareLog, type Version } from "../model/version.js";
import type { SourceCatalog } from "./catalog.js";
import type { Account, Scope } from "./scope.js";

// A table's timeline says how late it was when its log had reached each position. It is a short list of points in
// order of position, and one rule holds: every event that was applied has a commit time no later than that of the first
// point at or above its position. The few that were applied although they broke it are noted on their rows.
//
// So an event that breaks the rule has never been applied, and is no redelivery. That shows a failover where one row's
// own version cannot:
// - A truncate names no row.
// - If the clock went back too, a new event is lower in both position and time than its row, as an old one would be.

/** A timeline is thinned in memory at this length, and is stored as it is up to a quarter of that. */
const MAX_POINTS = 64;
/** After thinning, each point is this many times as old as the next. */
const SPACING = 4;

function compare(a: Version, b: Version, { account }: Scope): number {
  return compareVersions(a, b, account.generations);
}

/** The place of the first point at or above a version, which is the length if there is none. */
function placeOf(version: Version, scope: Scope): number {
  const { timeline } = scope;
  let at = timeline.length;
  while (at > 0 && compare(version, timeline[at - 1] as Version, scope) <= 0) at--;
  return at;
}

/** Whether the table has had no event with a later version. */
export function isNewest(version: Version, scope: Scope): boolean {
  return compare(version, scope.timeline.at(-1) ?? version, scope) >= 0;
}

export function addToTimeline(catalog: SourceCatalog, scope: Scope, version: Version): void {
  if (version.time === null) return;
  dropPointsUnder(version, scope);
  const { timeline } = scope;
  const at = placeOf(version, scope);
  const above = timeline[at];
  if (above === undefined) {
    // Of events with one time, the highest stands for all.
    timeline[timeline[at - 1]?.time === version.time ? at - 1 : at] = version;
  } else if (version.time > (above.time ?? 0)) {
    timeline.splice(at, compare(version, above, scope) === 0 ? 1 : 0, version);
  } else return;
  if (timeline.length >= MAX_POINTS) thinTimeline(scope);
  catalog.changed.timelines.add(scope);
}

/**
 * After a restart, PostgreSQL's connector may send an event again without its previous commit, which lowers its rank.
 * A point between the two ranks has an earlier time, and would make that redelivery pass for a failover.
 */
function dropPointsUnder(version: Version, scope: Scope): void {
  const { timeline } = scope;
  const lowest = version.rank === null ? null : lowestRankOf(version.rank);
  if (lowest === null || lowest === version.rank) return;
  for (let at = placeOf(version, scope) - 1; at >= 0; at--) {
    const { rank, time } = timeline[at] as Version;
    if (rank === null || rank < lowest || (time ?? 0) > (version.time ?? 0)) return;
    timeline.splice(at, 1);
  }
}

/** Whether an event has a lower position than its table has had, and a later time than the table had there. */
export function fallsBehind(version: Version, scope: Scope): boolean {
  return !isNewest(version, scope) && breaksTimeline(version, scope);
}

/** Whether an event committed later than any that was applied at, or just above, its position. */
export function breaksTimeline(version: Version, scope: Scope): boolean {
  const above = scope.timeline[placeOf(version, scope)];
  if (above === undefined || version.time === null || !shareLog(version, above)) return false;
  return version.time > (above.time ?? 0) && compareGenerations(version, above, scope.account.generations) === 0;
}

/** Keeps recent points close together and old ones far apart. A point that goes leaves its time to the one above. */
export function thinTimeline(scope: Scope): readonly Version[] {
  const { timeline } = scope;
  if (timeline.length <= MAX_POINTS / 4) return timeline;
  let now = 0;
  for (const { time } of timeline) now = Math.max(now, time ?? 0);
  const points: Version[] = [];
  let age = -1;
  for (let at = timeline.length - 1; at >= 0; at--) {
    const point = timeline[at] as Version;
    const time = point.time ?? 0;
    const above = points.at(-1);
    if (above === undefined || at === 0 || now - time > age * SPACING) {
      points.push(point);
      age = now - time;
    } else if (time > (above.time ?? 0)) points[points.length - 1] = { rank: above.rank, time };
  }
  scope.timeline = points.reverse();
  return points;
}

/** Accepts that positions started again at a commit time. */
export function startGeneration(catalog: SourceCatalog, account: Account, since: number): void {
  const scopes = catalog.scopesOf(account.name);
  let overlap = account.clockOverlap ?? undefined;
  if (overlap !== undefined) {
    // The old log had got at least this far before the time that the clock went back to.
    const { until, from } = overlap;
    const ranks = scopes.flatMap(({ timeline }) =>
      timeline.flatMap(({ rank, time }) => (rank !== null && rank < from && (time ?? 0) < since ? rank : [])),
    );
    const reached = ranks.sort().at(-1);
    // A tilde sorts after every character of a rank, so this is the first rank above that one.
    if (reached !== undefined) overlap = { until, from: `${reached}~` };
  }
  const isKnown = account.generations.some((one) => one.since === since && overlap === undefined);
  if (!isKnown) account.generations = [...account.generations, { since, overlap }];
  account.clockOverlap = null;
  catalog.changed.accounts.add(account);
  for (const scope of scopes) {
    // On another partition, events of the new log that committed before `since` may be still to come. These points show them.
    scope.timeline = scope.timeline.filter(({ time }) => (time ?? Infinity) < since);
    catalog.changed.timelines.add(scope);
    // A truncate that was applied meanwhile has left the old generation's rows that had higher positions.
    if ((scope.floor?.time ?? -Infinity) >= since)
      catalog.progress.agenda.unshift({ kind: "truncate", scope: scope.id, after: [0, 0] });
  }
}
