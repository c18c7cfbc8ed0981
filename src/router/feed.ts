import type { Decoded } from "../decode/event.js";
import { pointersIn } from "../decode/event.js";
import type { HeldEvent } from "../ownership/held-event.js";
import type { Row } from "../ownership/row.js";
import type { View, Window } from "../ownership/window.js";
import type { Fetcher } from "../state/fetcher.js";
import { decodeHeld } from "./intake.js";
import { storeOfMessage } from "./store-of-message.js";

/** Fetches the rows that the leading events name, and gives the number of events that can now be taken. */
export function fetchFor(fetcher: Fetcher, { catalog }: View, events: readonly Decoded[]): Promise<number> {
  return fetcher.leading(events.length, (count) =>
    fetcher.byKey((want) => {
      for (const event of events.slice(0, count)) {
        if (event.kind === "ignored" || event.kind === "truncate") continue;
        const account = event.account ?? "";
        const table = event.table ?? "";
        const valid = event.kind === "rejected" ? undefined : event;
        const scope = catalog.findScope(account, table);
        if (event.key) want(scope, event.key, valid?.keyHash);
        if (event.kind !== "delete" && event.formerKey) want(scope, event.formerKey);
        // The old row of a key change, of whose key only the hash is kept.
        const lastDeletes = event.op === "c" ? scope?.lastDeletes : undefined;
        for (const last of lastDeletes ?? []) if (last.logRecord === event.logRecord) want(scope, "", last.keyHash);
        if (event.kind === "delete") continue;
        for (const { table, key, hash } of pointersIn(event)) want(catalog.findScope(account, table), key, hash);
      }
    }),
  );
}

/** The leading unfolded events, each with its store as things stand, or null if nothing tells that. */
export async function storesOfHeld(
  fetcher: Fetcher,
  view: View,
  held: readonly HeldEvent[],
): Promise<(readonly [HeldEvent, string | null])[]> {
  const events = held.map((one) => decodeHeld(view, one));
  const count = await fetchFor(fetcher, view, events);
  return held.slice(0, count).map((one, at) => [one, storeOfMessage(view, events[at] ?? { kind: "ignored" })]);
}

/** The stored rows whose children these events are likely to release, move or delete. */
export function likelyToVisit(window: Window, events: readonly Decoded[]): Row[] {
  const rows: Row[] = [];
  for (const event of events) {
    if ((event.kind !== "upsert" && event.kind !== "delete") || !window.rules.parents.has(event.table)) continue;
    const scope = window.catalog.findScope(event.account, event.table);
    const row = scope && window.rows.find(scope, event.key, event.keyHash);
    if (row === undefined || row.hasAllChildren) continue;
    const changes = event.kind === "delete" ? window.rules.cascading.has(event.table) : row.isMovedTo(event.place);
    if (changes || row.standing !== "known" || !row.exists) rows.push(row);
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
