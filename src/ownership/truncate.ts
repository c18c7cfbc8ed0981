import { isOlder, isTruncated, stampOf } from "../rows/order.js";
import { catchUp } from "./cascade.js";
import { disproveEarlierLife, disproveValues } from "./grounds.js";
import { forgetCascade } from "./key-change.js";
import { deletedAs } from "./lives.js";
import type { Row } from "./row.js";
import { bury, settle } from "./settle.js";
import type { Window } from "./window.js";

/** Whether `truncateRow` could do anything to the row. The state keeps the others out of a truncate's scan. */
export function concernsTruncate(row: Row): boolean {
  return canBeBuried(row) || row.past?.vanishedAfter !== undefined;
}

function canBeBuried(row: Row): boolean {
  return row.exists || row.content.state === "cascaded";
}

/** The visit to each row of a table that has been truncated. */
export function truncateRow(window: Window, row: Row): void {
  const { floor } = row.scope;
  const { vanishedAfter, bornAfter } = row.past ?? {};
  if (
    floor &&
    vanishedAfter &&
    bornAfter &&
    isOlder(vanishedAfter, floor, row.scope) &&
    isOlder(floor, bornAfter, row.scope)
  ) {
    disproveEarlierLife(window, row, floor);
  }
  if (floor === null || !canBeBuried(row) || !isTruncated(row, row.scope)) return;
  catchUp(window, row, floor.arrival);
  forgetCascade(window, row);
  buryTruncated(window, row);
}

/** Deletes a row whose newest event is older than its table's truncate. It keeps that event's version. */
export function buryTruncated(window: Window, row: Row): void {
  const { floor } = row.scope;
  if (floor === null) return;
  disproveValues(window, row, floor);
  bury(window, row, floor, { ...deletedAs(window, row, floor, () => floor.transaction), at: stampOf(floor) });
  settle(window, row);
}
