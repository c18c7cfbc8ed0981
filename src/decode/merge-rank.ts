import type { Message } from "../model/message.js";
import { changeOf } from "./envelope.js";
import { sortable } from "./version.js";

export interface MergeRank {
  /** Only ranks of one stream compare. */
  readonly stream: string;
  readonly rank: string;
  readonly time: number | null;
}

/** Where a message belongs when partitions are merged. Undefined if it has no position. */
export function mergeRank(message: Message): MergeRank | undefined {
  const envelope = changeOf(message);
  if (envelope === undefined) return undefined;
  const { source, op, coordinates } = envelope;
  const { rank, time, snapshot } = coordinates.version;
  if (rank === null) return undefined;
  // A row's own events tie here and keep their partition's order. Different rows need the finer position.
  const within = sortable(String(coordinates.ordinal ?? 0));
  // A transaction that was open during the initial snapshot has lower positions than its rows, yet follows them.
  const merged = snapshot === "sets_floor" ? "" : `${rank}${within}${op === "d" ? 0 : 1}`;
  return { stream: `${rank[0]}${typeof source.name === "string" ? source.name : ""}`, rank: merged, time };
}
