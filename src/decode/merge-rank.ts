import { flat } from "../base/flat.js";
import type { Message } from "../model/message.js";
import { tailOf } from "./envelope.js";
import { sortable } from "./version.js";

export interface MergeRank {
  /** Only ranks of one stream compare. */
  readonly stream: string;
  readonly rank: string;
  readonly time: number | null;
}

/** The merge looks a record's stream up several times. That is quick while they all share one string. */
let lastStream = "";

/** Where a message belongs when partitions are merged. Undefined if it has no position. */
export function mergeRank(message: Message): MergeRank | undefined {
  const tail = tailOf(message);
  if (tail === undefined) return undefined;
  const { source, op, coordinates } = tail;
  const { rank, time, snapshot } = coordinates.version;
  if (rank === null) return undefined;
  // A row's own events tie here and keep their partition's order. Different rows need the finer position.
  const within = sortable(String(coordinates.ordinal ?? 0));
  // A transaction that was open during the initial snapshot has lower positions than its rows, yet follows them.
  const merged = snapshot === "sets_floor" ? "" : flat(`${rank}${within}${op === "d" ? 0 : 1}`);
  const stream = `${rank[0]}${typeof source.name === "string" ? source.name : ""}`;
  if (stream !== lastStream) lastStream = stream;
  return { stream: lastStream, rank: merged, time };
}
