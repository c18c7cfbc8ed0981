import type { Deletion } from "../model/history.js";
import type { Stamp } from "../model/version.js";
import type { Values } from "../rows/content.js";
import { dropHeld, resume } from "../rows/content.js";
import { recount } from "./claims.js";
import type { Row } from "./row.js";
import { recordDeletion } from "./send.js";
import { give, type Placement, repeatDeletion, tenantsOf, withdraw, withdrawAhead } from "./settle.js";
import type { Window } from "./window.js";

/** What a folded event says of its row, which has since had a newer one or a delete. */
export interface EarlierVersion extends Values, Stamp {
  readonly position: string;
  /** The delete that came just before it. */
  readonly follows: Deletion | undefined;
}

/**
 * Takes a row through some of its earlier versions, as if each had just come, until the window is full. Gives how many, which is
 * at least one. The row is then held or deleted as before, and its claims are still those of its newest version.
 */
export function deliverEarlier(
  window: Window,
  row: Row,
  placement: Placement,
  versions: readonly EarlierVersion[],
): number {
  const { content, folded, rank, time } = row;
  if (folded === null || versions.length === 0) return 0;
  dropHeld(row);
  let count = 0;
  for (const version of versions) {
    if (version.follows !== undefined) repeatDeletion(window, row, version.follows);
    Object.assign(row, { rank: version.rank, time: version.time });
    give(window, row, placement, version, version.position);
    if (folded.unrecorded !== undefined) recordDeletion(window, row, tenantsOf(row));
    count++;
    if (window.outbox.isFull) break;
  }
  Object.assign(row, { rank, time });
  const { deletion } = folded;
  if (content.state !== "held" && deletion !== undefined) {
    // A tenant never keeps a deleted row past a commit, even if more of its versions are to come.
    if (versions[count - 1]?.arrival === folded.arrival) withdraw(window, row, { reason: "delete", ...deletion });
    else withdrawAhead(window, row, folded, deletion);
  }
  resume(row, content);
  recount(window, row, null);
  return count;
}
