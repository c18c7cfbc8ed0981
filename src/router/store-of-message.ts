import type { Decoded } from "../decode/event.js";
import { BY_PARENT, storeIn, UNCHANGED } from "../model/link.js";
import type { Row } from "../ownership/row.js";
import { trace } from "../ownership/trace.js";
import type { View } from "../ownership/window.js";
import { DIGEST_OF_DELETE } from "../rows/keys.js";
import { isAtHome } from "./homes.js";

/**
 * The store of a message that cannot be applied, as its own table's rules give it. Null if they do not: an erasure drops
 * events for good, and a column of another table's store, in a table that nobody has described, may hold anything.
 * The message's row and parent must have been fetched.
 */
export function storeOfMessage(view: View, event: Decoded): string | null {
  if (event.kind === "ignored" || event.kind === "truncate" || event.account === null || !event.types) return null;
  const { catalog, rows } = view;
  const scope = catalog.scope(event.account, event.table ?? "");
  if (!isAtHome(view, scope, event)) return null;
  const place = event.kind === "delete" ? undefined : event.place;
  const own = place && storeIn(place);
  if (own) return own;
  const row = event.key ? rows.find(scope, event.key) : undefined;
  // Another of the row's held events may have moved it before this one deleted it.
  const regressed = row?.doubts?.regressed;
  if (event.op === "d" && regressed && (regressed.count > 1 || regressed.digest !== DIGEST_OF_DELETE)) return null;
  // Nor does the row's store say anything of an update that leaves its place open.
  if (regressed && place && (place.link === UNCHANGED || place.link.kind === "unknown")) return null;
  if (row !== undefined && row.store !== null && !(place && row.isMovedTo(place))) return storeOfRow(row);
  const named = place?.link === BY_PARENT && place.parent !== UNCHANGED ? place.parent : null;
  const parentScope = named && catalog.findScope(event.account, named.table);
  const parent = named && parentScope && rows.find(parentScope, named.key);
  // An event from before the key was used again names another row.
  const isItsParent =
    parent?.standing === "known" && (event.version?.time ?? -Infinity) >= (parent.past?.bornAt ?? -Infinity);
  return parent && isItsParent ? storeOfRow(parent) : null;
}

/** An ancestor's held event may be taking the row to another store. A row that is itself held has not followed its ancestors. */
function storeOfRow(row: Row): string | null {
  const found = trace(row);
  return found.kind === "waiting" ? null : found.kind === "store" ? found.store : row.store;
}
