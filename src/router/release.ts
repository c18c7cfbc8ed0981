import { groupBy } from "../base/group-by.js";
import { placeOf } from "../decode/place.js";
import type { TaskOf } from "../model/task.js";
import { liftRank, type Version } from "../model/version.js";
import type { HeldEvent } from "../ownership/held-event.js";
import { detach } from "../ownership/holding.js";
import type { Row } from "../ownership/row.js";
import { tableOf } from "../ownership/rules.js";
import {
  deliverEarlier,
  isPlacement,
  locate,
  outcomeFor,
  type Placement,
  release,
  settle,
} from "../ownership/settle.js";
import type { Window } from "../ownership/window.js";
import { compare } from "../rows/order.js";
import { fillPlaceholders, parseImage } from "../rows/toast.js";
import { withoutReplaced } from "./drift.js";
import { nextHeld } from "./held-tasks.js";
import { asMapped, decodeHeld } from "./intake.js";
import type { Pager } from "./pager.js";

// A held row keeps only its newest values, and those are all that a current table needs. A history needs every version. So
// when such a row can be placed, its held events are read again and delivered in order, and only then is the row released.
// A version is left out if the row, an ancestor or a claim has moved since, as it may have been another tenant's.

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
  const delivered: HeldEvent[] = [];
  const count = pager.each(page, (event) => {
    const row = window.rows.get(event.rowId ?? 0);
    // The state still has the events that this window has ended.
    if (row?.hasStoredHeld && event.causeId === null && !removed.has(event.id) && deliverVersion(window, row, event))
      delivered.push(event);
  });
  for (const [id, events] of groupBy(delivered, ({ rowId }) => `${rowId}`)) {
    const row = window.rows.get(Number(id));
    if (row !== undefined) endEvents(window, row, events);
  }
  task.after = page[count - 1]?.id ?? null;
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
  const delivered = (row.newHeld ?? []).filter((event) => !window.outbox.isFull && deliverVersion(window, row, event));
  endEvents(window, row, delivered);
  if (window.outbox.isFull) return false;
  release(window, row);
  // A mapping may have changed between two pages.
  if (row.held !== null) settle(window, row);
  return true;
}

function endEvents(window: Window, row: Row, events: readonly HeldEvent[]): void {
  const result = locate(window, row);
  if (isPlacement(result)) detach(window, row, events, outcomeFor(window, row, result));
}

/** Tells whether it was delivered. One that was not is superseded when the row is released. */
function deliverVersion(window: Window, row: Row, held: HeldEvent): boolean {
  const table = tableOf(window.rules, row.table);
  const isErased = held.arrival < (row.past?.erased?.arrival ?? 0);
  if (table === undefined || row.held === null || row.inDoubt || held.arrival === row.arrival || isErased) return false;
  const result = locate(window, row);
  const event = decodeHeld(window, held);
  if (!isPlacement(result) || event.kind !== "upsert") return false;
  const { shape, types, position } = event;
  const { rank } = event.version;
  const version = {
    rank: rank && held.snapshotFloor ? liftRank(rank, held.snapshotFloor) : rank,
    time: held.commitTime,
  };
  const filled = event.hasPlaceholders ? fillPlaceholders(event.image, held.inherited, shape) : event.image;
  const place = asMapped(window, event.account, placeOf({ row: parseImage(filled), table, shape, types }));
  if (row.isMovedTo(place) || hasMovedSince(row, result, version)) return false;
  const image = withoutReplaced(filled, { ...version, arrival: held.arrival }, row.scope);
  deliverEarlier(window, row, result, { ...version, image, shape: shape && JSON.stringify(shape) }, position);
  return true;
}

function hasMovedSince(row: Row, placement: Placement, version: Version): boolean {
  const path = placement.kind === "nobody" ? [] : placement.path;
  const tallies = [...((path.at(-1) ?? row).tallies?.values() ?? [])];
  const own = [row.move?.at, row.past?.bornAfter];
  const others = [...path.map(({ move }) => move?.at), ...tallies.map(({ grounds }) => grounds?.since)];
  // Another row's event at the same position may have come before or after this one.
  return (
    own.some((at) => at && compare(at, version, row.scope) > 0) ||
    others.some((at) => at && compare(at, version, row.scope) >= 0)
  );
}
