import { IGNORED } from "../decode/decode.js";
import type { TaskOf } from "../model/task.js";
import type { HeldEvent } from "../ownership/held-event.js";
import { isErasedStore } from "../ownership/window.js";
import { type HeldFilter, readHeld } from "../state/held.js";
import { discardErased, discardEvent } from "./discard.js";
import { changesKey, fetchFor, storesOfHeld } from "./feed.js";
import { decodeHeld, replayEvent } from "./intake.js";
import type { Pager } from "./pager.js";

// The tasks that go through held events. Each function does one page, and gives false when its task is done.

/** The next held events, with their rows in the window. */
export async function nextHeld(pager: Pager, filter: HeldFilter, after: number): Promise<HeldEvent[]> {
  const events = await readHeld(
    pager.sql,
    { ...filter, sourceId: pager.window.catalog.sourceId },
    after,
    pager.pageSize,
  );
  return events.slice(0, await pager.fetcher.byId(events.map(({ rowId }) => rowId ?? 0)));
}

export async function discardPage(pager: Pager, task: TaskOf<"discard">): Promise<boolean> {
  const { window } = pager;
  const held = await nextHeld(pager, { discarding: true }, task.after);
  // An invalid key change also concerns the row under its old key.
  const invalid = held.map((one) => (one.why.reason === "invalid_message" ? decodeHeld(window, one) : IGNORED));
  for (const event of held.slice(0, await fetchFor(pager.fetcher, window, invalid))) {
    discardEvent(window, event);
    task.after = event.id;
  }
  return held.length > 0;
}

export async function erasePage(pager: Pager, task: TaskOf<"erase">): Promise<boolean> {
  const held = await nextHeld(pager, { parked: false, unfolded: true }, task.after);
  for (const [event, store] of await storesOfHeld(pager.fetcher, pager.window, held)) {
    // Its table has been configured since, so a replay follows. That erases it too, and keeps the row's events in order.
    const isReplayed = event.why.reason === "unknown_table" && pager.window.rules.tables.has(event.table ?? "");
    if (isErasedStore(pager.window, event.account, store) && !isReplayed) discardErased(pager.window, event, store);
    task.after = event.id;
  }
  return held.length > 0;
}

/** `mustYield` does what an event has left to do, and tells whether some of that needs pages of its own. */
export async function replayPage(pager: Pager, task: TaskOf<"replay">, mustYield: () => boolean): Promise<boolean> {
  const { window } = pager;
  const held = await nextHeld(
    pager,
    task.reasons ? { parked: false, unfolded: true, reasons: task.reasons } : { unfolded: true },
    task.after,
  );
  const events = held.map((one) => decodeHeld(window, one));
  const count = await fetchFor(pager.fetcher, window, events);
  for (const [at, event] of held.slice(0, count).entries()) {
    replayEvent(window, event, events[at] ?? IGNORED, changesKey(events, at));
    task.after = event.id;
    // A truncate or a cascade comes before the next event.
    if (mustYield()) break;
  }
  return held.length > 0;
}
