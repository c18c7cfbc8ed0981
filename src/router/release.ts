import { groupBy } from "../base/group-by.js";
import { placeOf } from "../decode/place.js";
import type { TaskOf } from "../model/task.js";
import { liftRank, type Version } from "../model/version.js";
import { deliverEarlier, type EarlierVersion } from "../ownership/earlier-versions.js";
import type { HeldEvent } from "../ownership/held-event.js";
import { detach } from "../ownership/holding.js";
import type { Row } from "../ownership/row.js";
import { tableOf } from "../ownership/rules.js";
import { isPlacement, locate, outcomeFor, type Placement, release, settle } from "../ownership/settle.js";
import type { Window } from "../ownership/window.js";
import { compare } from "../rows/order.js";
import { fillPlaceholders, parseImage } from "../rows/toast.js";
import { withoutReplaced } from "./drift.js";
import { nextHeld } from "./held-tasks.js";
import { asMapped, decodeHeld } from "./intake.js";
import type { Pager } from "./pager.js";

// A held row keeps only its newest values, and a deleted one has none. That is all that a current table needs, but a history
// needs every version. So when such a row can be placed, its held events are read again and delivered in order, and only then
// is the row released. A version is left out if the row, an ancestor or a claim has moved since, as it may have been another
// tenant's.

/** Whether the window has all that the task needs. */
export function isReleasableInMemory({ rows }: Window, task: TaskOf<"release">): boolean {
  return task.rows.every((id) => rows.get(id)?.hasStoredHeld === false);
}

/** Gives false when the task is done. */
export async function releasePage(pager: Pager, task: TaskOf<"release">): Promise<boolean> {
  const { window } = pager;
  if (task.after === null)
    return releaseRows(window, task, await pager.fetcher.byId(task.rows.slice(0, pager.pageSize)));
  const page = await nextHeld(pager, { rowIds: task.rows }, task.after);
  const removed = new Set(window.changes.removedHeld);
  // The state still has the events that this window has ended.
  const folded = page.filter(({ id, causeId }) => causeId === null && !removed.has(id));
  for (const [id, events] of groupBy(folded, ({ rowId }) => `${rowId}`)) {
    const row = window.rows.get(Number(id));
    if (row?.hasStoredHeld) deliverVersions(window, row, events);
    // The next window reads this page again, without the events that have been delivered.
    if (window.outbox.isFull) return true;
  }
  task.after = page.at(-1)?.id ?? null;
  return true;
}

/** Delivers the events that the leading rows have in the window, and releases those rows. Gives false when none is left. */
export function releaseRows(window: Window, task: TaskOf<"release">, count: number): boolean {
  let done = 0;
  for (const id of task.rows.slice(0, count)) {
    const row = window.rows.get(id);
    if (row !== undefined && !releaseRow(window, row)) {
      // The commit will store the events that are left.
      task.after = 0;
      break;
    }
    done++;
  }
  task.rows.splice(0, done);
  return task.rows.length > 0;
}

/** False if the window filled up first. */
function releaseRow(window: Window, row: Row): boolean {
  if (!window.outbox.isFull) deliverVersions(window, row, row.newHeld ?? []);
  if (window.outbox.isFull) return false;
  release(window, row);
  // A mapping may have changed between two pages.
  if (row.folded !== null) settle(window, row);
  return true;
}

/** Stops when the window is full. An event that is left out is superseded when the row is released. */
function deliverVersions(window: Window, row: Row, events: readonly HeldEvent[]): void {
  const result = row.folded === null || row.inDoubt ? undefined : locate(window, row);
  if (result === undefined || !isPlacement(result)) return;
  const due = events.flatMap((event) => {
    const version = earlierVersionOf(window, row, result, event);
    return version === undefined ? [] : { ...version, event };
  });
  const delivered = due.slice(0, deliverEarlier(window, row, result, due)).map(({ event }) => event);
  detach(window, row, delivered, outcomeFor(window, row, result));
}

/** Undefined if the event is a held row's newest, or is not to be delivered. */
function earlierVersionOf(window: Window, row: Row, placement: Placement, held: HeldEvent): EarlierVersion | undefined {
  const { arrival, follows } = held;
  const table = tableOf(window.rules, row.table);
  const isErased = arrival < (row.past?.erased?.arrival ?? 0);
  if (table === undefined || (row.held !== null && arrival === row.folded?.arrival) || isErased) return undefined;
  const event = decodeHeld(window, held);
  if (event.kind !== "upsert") return undefined;
  const { shape, types, position } = event;
  const { rank } = event.version;
  const stamp = {
    rank: rank && held.snapshotFloor ? liftRank(rank, held.snapshotFloor) : rank,
    time: held.commitTime,
    arrival,
  };
  const filled = event.hasPlaceholders ? fillPlaceholders(event.image, held.inherited, shape) : event.image;
  const place = asMapped(window, event.account, placeOf({ row: parseImage(filled), table, shape, types }));
  if (row.isMovedTo(place) || hasMovedSince(row, placement, stamp)) return undefined;
  const image = withoutReplaced(filled, stamp, row.scope);
  return { ...stamp, image, shape: shape && JSON.stringify(shape), position, follows };
}

function hasMovedSince(row: Row, placement: Placement, version: Version): boolean {
  const path = placement.kind === "nobody" ? [] : placement.path;
  const tallies = [...((path.at(-1) ?? row).tallies?.values() ?? [])];
  const others = [
    ...path.flatMap(({ move, past }) => [move?.at, past?.bornAfter]),
    ...tallies.map(({ grounds }) => grounds?.since),
  ];
  // Another row's event at the same position may have come before or after this one.
  return (
    (row.move !== null && compare(row.move.at, version, row.scope) > 0) ||
    others.some((at) => at && compare(at, version, row.scope) >= 0)
  );
}
