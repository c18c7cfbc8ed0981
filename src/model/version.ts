export interface Version {
  /**
   * The source position as text that sorts in commit order, after a letter for the kind of database.
   * Null when the stream has no position that is safe to compare.
   */
  readonly rank: string | null;
  /** The commit time, in milliseconds. It decides the generation, and the order only where positions cannot. */
  readonly time: number | null;
}

/** A version with its place in transport order, which settles ties. */
export interface Stamp extends Version {
  readonly arrival: number;
}

/** The floor that a snapshot row with this rank sets. */
export function snapshotFloorOf(rank: string): string {
  return rank.slice(1, streamedFlagAt(rank));
}

/** The rank that a PostgreSQL change has if a restarted connector sends it again with no previous commit. */
export function lowestRankOf(rank: string): string {
  return rank[0] === "p" ? `p${rank.slice(streamedFlagAt(rank) + 1, -1)}0` : rank;
}

/** A snapshot's rows rank below the changes at their position. This gives a rank just above those. */
export function rankAboveChanges(rank: string): string {
  return `${rank.slice(0, streamedFlagAt(rank))}2`;
}

export function isSnapshotRank(rank: string): boolean {
  return rank[streamedFlagAt(rank)] === "0";
}

/** Where a rank has the digit that is 0 for a snapshot's row and 1 for a change. */
function streamedFlagAt(rank: string): number {
  if (rank[0] === "s") return "s00000000:00000000:0000".length;
  return rank[0] === "m" ? rank.length - 1 : 2 + rank.charCodeAt(1) - 64;
}

export function liftRank(rank: string, floor: string): string {
  const own = snapshotFloorOf(rank);
  return own >= floor ? rank : `p${floor}${rank.slice(1 + own.length)}`;
}

/** A time at which the source's positions started again, as after a failover. */
export interface Generation {
  /** The commit time of its first event. */
  readonly since: number;
  /**
   * Set if the clock also went back, so that both generations have events from `since` to `until`. Of those, the
   * earlier generation's are the ones with a rank of `from` or more.
   */
  readonly overlap?: ClockOverlap;
}

export interface ClockOverlap {
  readonly until: number;
  readonly from: string;
}

function belongsTo({ rank, time }: Version, { since, overlap }: Generation): boolean {
  if (time === null || time < since) return false;
  return overlap === undefined || time > overlap.until || rank === null || rank < overlap.from;
}

/** Below zero when `a` is of an earlier generation. */
export function compareGenerations(a: Version, b: Version, generations: readonly Generation[]): number {
  if (generations.length === 0 || a.time === null || b.time === null) return 0;
  let difference = 0;
  for (const generation of generations)
    difference += Number(belongsTo(a, generation)) - Number(belongsTo(b, generation));
  return difference;
}

/** Whether both have a position in the same kind of log. */
export function shareLog(a: Version, b: Version): boolean {
  return a.rank !== null && b.rank !== null && a.rank.charCodeAt(0) === b.rank.charCodeAt(0);
}

/** Below zero when `a` is older, and zero for a tie or for versions that cannot be compared. */
export function compareVersions(a: Version, b: Version, generations: readonly Generation[]): number {
  const byGeneration = compareGenerations(a, b, generations);
  if (byGeneration !== 0) return byGeneration;
  if (a.rank === null || b.rank === null || !shareLog(a, b)) {
    return a.time === null || b.time === null ? 0 : a.time - b.time;
  }
  if (a.rank === b.rank) return 0;
  // A rank that names only a commit ties with each change of that commit.
  if (a.rank < b.rank) return a.rank.length < b.rank.length && b.rank.startsWith(a.rank) ? 0 : -1;
  return b.rank.length < a.rank.length && a.rank.startsWith(b.rank) ? 0 : 1;
}
