import type { Stamp } from "../model/version.js";
import type { Deleted } from "../rows/content.js";
import { DELETED } from "../rows/content.js";
import { lastUpsertOf, namesEarlierLife } from "../rows/lives.js";
import { isOlder, laterOf, stampOf } from "../rows/order.js";
import { hashText } from "../values/key.js";
import { setClaims } from "./claims.js";
import { noteEarlyInvalidMove } from "./early-move.js";
import { Row } from "./row.js";
import { tableOf } from "./rules.js";
import { settle, transfer } from "./settle.js";
import { SETTLE } from "./visits.js";
import type { Window } from "./window.js";

// A child belongs to one life of its parent. Say that order 7 is deleted in store A, the database logs no deletes for its
// items, and order 7 is then created in store B. If the items followed the key, B's tenant would get A's items. So when a
// key is used again, a *former* row is made to stand for the deleted one. It has the old link and no key of its own to be
// found by, and the children and claims that are older than the delete are handed to it.

/** An erasure of descendants reaches back this many lives of a key. */
const MAX_FORMERS = 16;

/** Call it before the row takes the new event's version and link. `ended` is when the last row with its key did. */
export function startLife(window: Window, row: Row, ended: Stamp, created: Stamp): void {
  const former = window.visits.mayHaveChildren(row) ? formerRowFor(window, row) : undefined;
  row.remember({
    bornAfter: ended,
    bornAt: birthTimeOf(row, ended, created),
    formers: former ? [...(row.past?.formers ?? []), former.id].slice(-MAX_FORMERS) : row.past?.formers,
    vanishedAfter: row.past?.vanishedAfter ?? (ended === created ? stampOf(row) : undefined),
  });
  // To an erasure, a row with no link is the property of the store that it was last in. This one has never been there.
  if (row.store !== null && row.live === null && row.folded?.unrecorded === undefined)
    transfer(window, row, null, null);
  // Until the visit gets to an older child, `trace` finds it detached, so it stays where it is.
  if (former !== undefined) window.visits.children(row, { kind: "part_lives", former: former.id });
  if (!row.tallies?.size && !(former !== undefined && tableOf(window.rules, row.table)?.isClaimed)) return;
  // No claim is counted in the new life until its row has been seen to be newer than the delete.
  for (const store of row.tallies?.keys() ?? []) window.changes.owner(row, store);
  row.tallies = null;
  window.visits.claimants(row, former);
}

/** The create itself may have been invalid, and `created` only the snapshot that mends the row, long afterwards. */
function birthTimeOf({ doubts }: Row, ended: Stamp, created: Stamp): number | undefined {
  const invalidAt = doubts?.outdated?.firstUpsertAt;
  if (invalidAt === undefined || invalidAt <= (ended.time ?? Infinity)) return created.time ?? undefined;
  return Math.min(invalidAt, created.time ?? Infinity);
}

/** What a row that is about to be deleted must keep, so that its own next life, or its parent's, can be told from this one. */
export function deletedAs(
  { rules, counts }: Window,
  row: Row,
  at: Stamp,
  transaction?: () => string | undefined,
): Deleted {
  // An event in quarantine may prove to be a child's, once its table is configured.
  const hasChildren = rules.parents.has(row.table) || counts.quarantined > 0;
  const isStillToPlace = hasChildren || row.folded !== null;
  if (!isStillToPlace && row.link.kind !== "claimed") return DELETED;
  // An upsert that could not be applied has still said when the row last named its parent.
  const { outdated } = row.doubts ?? {};
  const written = outdated?.place && isOlder(outdated, at, row.scope) ? outdated : lastUpsertOf(row);
  const lastUpsert = isStillToPlace && row.link.kind === "parent" ? stampOf(written) : undefined;
  return { state: "deleted", transaction: transaction?.(), lastUpsert };
}

function formerRowFor(window: Window, row: Row): Row {
  const id = window.catalog.newId();
  // Its hash is not its key's, so that look-ups of the key do not slow down with each life.
  const former = new Row(id, row.scope, row.key, hashText(`life ${id}`), false);
  const { link, filtered, move, store, tenant, exposure, latest } = row;
  Object.assign(former, stampOf(row), { link, filtered, move, store, tenant, exposure, latest });
  former.content = { state: "former", lastUpsert: stampOf(lastUpsertOf(row)) };
  former.remember({ bornAfter: row.past?.bornAfter, bornAt: row.past?.bornAt, deleted: row.past?.deleted });
  former.setParent(row.parent);
  window.rows.add(former);
  window.changes.row(former);
  return former;
}

/** The visit to each child of a key that has been used again. */
export function partLives(window: Window, child: Row, former: Row | undefined): void {
  const { parent } = child;
  if (former === undefined || parent === null) return;
  const isOrphan = namesEarlierLife(child, parent);
  if (isOrphan) child.setParent(former);
  window.changes.row(child);
  if (child.link.kind !== "parent") return;
  const [outdated, ended] = [child.doubts?.outdated, parent.past?.bornAfter];
  if (isOrphan && child.exists && outdated && ended && isOlder(ended, outdated, child.scope))
    noteEarlyInvalidMove(window, child);
  // A child that has overtaken the create may have had earlier versions, and those were the former row's.
  if (!isOrphan) child.move = { at: laterOf(stampOf(lastUpsertOf(child)), child.move?.at ?? null, child.scope) };
  settle(window, child);
  window.visits.children(child, SETTLE);
}

/** The visit to each row that claims `target`, if some of those claims may mean the row `other`. */
export function partClaims(window: Window, claimant: Row, target: Row, other: Row | undefined): void {
  if (other !== undefined && (target.content.state === "former" || namesEarlierLife(claimant, target))) {
    setClaims(
      window,
      claimant,
      claimant.claims.map((claim) => (claim.target === target ? other : claim.target)),
      null,
    );
  }
  settle(window, claimant);
}
