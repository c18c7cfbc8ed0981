import type { Decoded, Place } from "../decode/event.js";
import { parentTableOf, type Window } from "../ownership/window.js";
import { isAtHome } from "./homes.js";

/**
 * The store of a message that cannot be applied, as its own table's rules give it. Null if they do not: an erasure drops
 * events for good, and a column of another table's store, in a table that nobody has described, may hold anything.
 * The message's row and parent must have been fetched.
 */
export function storeOfMessage(window: Window, event: Decoded): string | null {
  if (event.kind === "ignored" || event.kind === "truncate" || event.account === null || !event.types) return null;
  const { memory, rules } = window;
  const table = event.table ?? "";
  const scope = memory.scope(event.account, table);
  if (!isAtHome(window, scope, event)) return null;
  const place: Place | undefined = event.kind === "delete" ? undefined : event.kind === "upsert" ? event : event.place;
  if (place?.store) return place.store;
  const row = event.key ? window.find(scope, event.key) : undefined;
  if (row !== undefined && row.store !== null && !(place && row.isMovedTo(place))) return row.store;
  const parentScope = memory.findScope(event.account, parentTableOf(rules, table) ?? "");
  const parent =
    parentScope && place?.store === null && place.parentKey ? window.find(parentScope, place.parentKey) : undefined;
  return parent?.standing === "known" ? parent.store : null;
}

export function isErasedStore({ directory, memory }: Window, account: string | null, store: string | null): boolean {
  return account !== null && store !== null && directory.isErased(memory.source, account, store);
}
