import type { Decoded } from "../decode/event.js";
import type { HeldEvent } from "../ownership/held-event.js";
import type { Row } from "../ownership/row.js";
import { parentTableOf, type Window } from "../ownership/window.js";
import { storeOfMessage } from "./erased.js";
import type { Fetcher } from "./fetch.js";
import { decodeHeld } from "./intake.js";

/** Fetches the rows that the leading events name, and gives the number of events that can now be taken. */
export function fetchFor(fetcher: Fetcher, window: Window, events: readonly Decoded[]): Promise<number> {
  const { memory, rules } = window;
  return fetcher.leading(events.length, (count) =>
    fetcher.byKey((want) => {
      for (const event of events.slice(0, count)) {
        if (event.kind === "ignored" || event.kind === "truncate") continue;
        const account = event.account ?? "";
        const table = event.table ?? "";
        const valid = event.kind === "rejected" ? undefined : event;
        const scope = memory.findScope(account, table);
        if (event.key) want(scope, event.key, valid?.keyHash);
        if (event.kind !== "delete" && event.formerKey) want(scope, event.formerKey);
        // The old row of a key change, of whose key only the hash is kept.
        const lastDeletes = event.op === "c" ? scope?.lastDeletes : undefined;
        for (const last of lastDeletes ?? []) if (last.logRecord === event.logRecord) want(scope, "", last.keyHash);
        const parentKey =
          event.kind === "rejected" ? event.place?.parentKey : event.kind === "upsert" && event.parentKey;
        if (!parentKey) continue;
        const parentScope = memory.findScope(account, parentTableOf(rules, table) ?? "");
        want(parentScope, parentKey, event.kind === "upsert" ? event.parentKeyHash : undefined);
      }
    }),
  );
}

/** The leading loose events, each with its store as things stand, or null if nothing tells that. */
export async function storesOfHeld(
  fetcher: Fetcher,
  window: Window,
  held: readonly HeldEvent[],
): Promise<(readonly [HeldEvent, string | null])[]> {
  const events = held.map((one) => decodeHeld(window, one));
  const count = await fetchFor(fetcher, window, events);
  return held.slice(0, count).map((one, at) => [one, storeOfMessage(window, events[at] ?? { kind: "ignored" })]);
}

/** The stored rows whose children these events are likely to release, move or delete. */
export function likelyToPassDown(window: Window, events: readonly Decoded[]): Row[] {
  const rows: Row[] = [];
  for (const event of events) {
    if ((event.kind !== "upsert" && event.kind !== "delete") || !window.rules.parents.has(event.table)) continue;
    const scope = window.memory.findScope(event.account, event.table);
    const row = scope && window.find(scope, event.key, event.keyHash);
    if (row === undefined || row.hasAllChildren) continue;
    const changes = event.kind === "delete" ? window.rules.cascading.has(event.table) : row.isMovedTo(event);
    if (changes || row.standing !== "known") rows.push(row);
  }
  return rows;
}

/** Whether the delete at `at` is followed by the create of a key change. Spares its children a delete and a restore. */
export function changesKey(events: readonly Decoded[], at: number): boolean {
  const event = events[at];
  if (event?.kind !== "delete") return false;
  const next = events[at + 1]?.kind === "ignored" ? events[at + 2] : events[at + 1];
  if (next?.kind !== "upsert" || next.op !== "c" || next.table !== event.table) return false;
  if (next.key === event.key && next.spelling === event.spelling) return false;
  return event.logRecord !== null && next.account === event.account && event.logRecord === next.logRecord;
}
