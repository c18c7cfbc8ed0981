import { ownerIn } from "../model/link.js";
import { stampOf } from "../rows/order.js";
import { suspendClaims } from "./claims.js";
import type { Row } from "./row.js";
import { giveUp, leave } from "./settle.js";
import type { Window } from "./window.js";

/**
 * An invalid event seemed to leave its row in place, and an older event that came after it now shows that it was a move. That
 * one has given the row another link, or has made its parent's key name another row.
 */
export function noteEarlyInvalidMove(window: Window, row: Row): void {
  const outdated = row.doubts?.outdated;
  if (outdated?.place === undefined || !row.isMovedTo(outdated.place)) return;
  const { place, causeId } = outdated;
  const stamp = stampOf(outdated);
  const store = ownerIn(place);
  if (causeId === undefined) leave(window, row, store, stamp);
  else row.doubt({ invalid: { ...stamp, causeId, to: { store } } });
  suspendClaims(window, row);
}

/** An invalid delete has been discarded, and an older event that came or was replayed after that must not bring the row back. */
export function noteEarlyInvalidDelete(window: Window, row: Row): void {
  const outdated = row.doubts?.outdated;
  if (outdated?.deleted && (row.live !== null || row.held !== null)) giveUp(window, row, stampOf(outdated));
}
