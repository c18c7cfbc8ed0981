import { withoutBefore } from "../decode/without-before.js";
import type { TaskOf } from "../model/task.js";
import { eraseBeneath, eraseEarlierValues } from "../ownership/erase-values.js";
import type { HeldEvent } from "../ownership/held-event.js";
import type { Row } from "../ownership/row.js";
import { tableOf } from "../ownership/rules.js";
import { rowFor, type Window } from "../ownership/window.js";
import { isErasedKey } from "../rows/keys.js";
import { isOlder } from "../rows/order.js";
import { hashKey } from "../values/key-value.js";
import { discardEvent } from "./discard.js";
import { fetchFor } from "./feed.js";
import { nextHeld } from "./held-tasks.js";
import { decodeHeld } from "./intake.js";
import type { Pager } from "./pager.js";

// The router's part of `rows erase`. It marks each row and retracts its lines, and then goes through the held events once.

/** Each gives false when its task is done. */
export async function eraseRowsPage(
  pager: Pager,
  { erasure, through, table, rows, descendants }: TaskOf<"erase_rows">,
): Promise<boolean> {
  const { window } = pager;
  const page = rows.slice(0, pager.pageSize);
  const count = await pager.fetchNamed(page.map(([account, key]) => [{ account, table, key }]));
  const visit = { kind: "erase", erasure, through } as const;
  const done = pager.each(page.slice(0, count), ([account, key]) => {
    // A row that the state does not know may have expired, or have had only events that could not be applied.
    const row = rowFor(window, window.catalog.scope(account, table), key, hashKey(key));
    eraseEarlierValues(window, row, visit, isErasedKey(row.key) ? key : row.key);
    if (descendants) eraseBeneath(window, row, visit);
  });
  rows.splice(0, done);
  return rows.length > 0;
}

export async function eraseHeldPage(pager: Pager, task: TaskOf<"erase_held">): Promise<boolean> {
  const { window } = pager;
  const page = await nextHeld(pager, {}, task.after);
  // An unfolded event that was not its row's newest is not tied to that row.
  const events = page.map((held) =>
    held.causeId === null ? ({ kind: "ignored" } as const) : decodeHeld(window, held),
  );
  const named = page.map(({ account, table, key }) =>
    account === null || table === null || key === null ? [] : [{ account, table, key }],
  );
  const count = Math.min(await fetchFor(pager.fetcher, window, events), await pager.fetchNamed(named));
  for (const held of page.slice(0, count)) {
    const scope = window.catalog.findScope(held.account ?? "", held.table ?? "");
    const row =
      window.rows.get(held.rowId ?? 0) ?? (scope && held.key !== null ? window.rows.find(scope, held.key) : undefined);
    if (row !== undefined && held.arrival < (row.past?.erased?.arrival ?? 0)) eraseHeld(window, row, held);
    task.after = held.id;
  }
  return page.length > 0;
}

/** A row's newest event has what the source has now. It stays, without the values that it replaced. */
function eraseHeld(window: Window, row: Row, held: HeldEvent): void {
  const { outdated, regressed } = row.doubts ?? {};
  // The row's last folded event is an earlier one too, if a later one could not be applied.
  const isOvertaken = outdated !== undefined && isOlder(row, outdated, row.scope);
  const newest = held.causeId !== null ? [outdated, regressed] : isOvertaken ? [] : [row];
  if (!newest.some((one) => one?.arrival === held.arrival)) {
    discardEvent(window, held);
    return;
  }
  const body = withoutBefore(held.message.body, tableOf(window.rules, row.table)?.key ?? []);
  const kept = { ...held, inherited: null, message: { ...held.message, body } };
  window.changes.removedHeld.push(held.id);
  if (held.causeId === null) row.newHeld = [kept];
  else window.changes.newUnfolded.push(kept);
  window.changes.row(row);
}
