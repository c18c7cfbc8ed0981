import type { Stamp } from "../model/version.js";
import { isSnapshotRank } from "../model/version.js";
import type { RowContent } from "./content.js";
import { isTextKey } from "./keys.js";
import { compare, isOlder, stampOf } from "./order.js";

// A key can name one row, and later another. These tell which of the two a child or a claim means.

/** The last event that said which rows this one names. A delete says nothing of that. */
export function lastUpsertOf(row: RowContent): Stamp {
  return ("lastUpsert" in row.content && row.content.lastUpsert) || row.past?.beforeCascade || row;
}

/**
 * Whether `row` names an earlier row that had the key of `named`. Positions alone cannot tell between a failover and its
 * new generation, as they have started again. So commit times decide where they are clear. A snapshot's row has the time
 * at which it was read, which shows only that it is no later than that.
 */
export function namesEarlierLife(row: RowContent, named: RowContent): boolean {
  const { bornAfter, bornAt = Infinity } = named.past ?? {};
  if (bornAfter === undefined) return false;
  const written = lastUpsertOf(row);
  if (written.time && written.time < (bornAfter.time ?? -Infinity)) return true;
  if (written.time && written.time > bornAt && !isSnapshotRank(written.rank ?? "")) return false;
  return isOlder(written, bornAfter, row.scope);
}

/** A number that changes each time that the key is used again. */
export function lifeOf(row: RowContent): number {
  return row.past?.bornAfter?.arrival ?? 0;
}

/**
 * Why the row that has a child's parent key may not be its parent. MySQL and SQL Server disregard case by default. So if
 * "abc" is deleted and "ABC" is created, a new child may spell its parent "abc", and the database lets it.
 */
export function detachmentOf(child: RowContent, parent: RowContent): "key_used_again" | "other_spelling" | undefined {
  if (parent.past !== null && namesEarlierLife(child, parent)) return "key_used_again";
  const { content, scope } = parent;
  if (content.state !== "deleted" && content.state !== "cascaded") return undefined;
  const written = lastUpsertOf(child);
  if (!/^[ms]/.test(written.rank ?? "") || scope.facts.keyComparisons.includes("caseless")) return undefined;
  const deleted = (content.state === "deleted" && content.at) || parent;
  const isNewer = compare(written, deleted, scope) > 0 && (written.time ?? Infinity) >= (deleted.time ?? 0);
  return isNewer && isTextKey(parent) ? "other_spelling" : undefined;
}

/**
 * If an upsert is of another row than the last one with its key, when that one ended.
 * - A delete and a create in one transaction are one row. PostgreSQL logs a change of partition so.
 * - A create of a row that exists shows a delete that was never logged, as MySQL's cascades are not.
 */
export function endOfLife(
  row: RowContent,
  stamp: Stamp,
  isCreate: boolean,
  transaction: () => string | undefined,
): Stamp | undefined {
  const { content, scope } = row;
  if (content.state === "unseen") return undefined;
  const ended = (content.state === "deleted" && content.at) || stampOf(row);
  // A row that a later truncate has deleted still existed at this event's version.
  const existed = row.exists || !isOlder(ended, stamp, scope);
  if (existed) return isCreate && compare(stamp, row, scope) > 0 ? stamp : undefined;
  const deletedIn = content.state === "deleted" ? content.transaction : undefined;
  const isOneTransaction =
    deletedIn === undefined ? stamp.rank !== null && stamp.rank === ended.rank : deletedIn === transaction();
  return isOneTransaction ? undefined : ended;
}
