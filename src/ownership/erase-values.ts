import type { Erasure } from "../model/task.js";
import { eraseImages } from "../rows/content.js";
import { eraseKey, isErasedKey } from "../rows/keys.js";
import { isOlder } from "../rows/order.js";
import { retract, tenantsEverOf } from "./grounds.js";
import { reconfirm } from "./resend.js";
import type { Row } from "./row.js";
import { settle, tenantsOf, withdraw } from "./settle.js";
import type { Window } from "./window.js";

/**
 * Erases all of a row's values but those that the source has now. Each tenant that may have had the row is given a retraction
 * of all its lines so far, and those that own it are then sent it again. `key` is the row's, which may be only a digest by now.
 */
export function eraseEarlierValues(
  window: Window,
  row: Row,
  { erasure, through }: Erasure,
  key: string = row.key,
): void {
  // A row may be named, and also be another's descendant.
  if (row.past?.erased?.erasure === erasure) return;
  const { catalog } = window;
  const { scope, table, doubts } = row;
  const outdated = doubts?.outdated;
  const newest = outdated && isOlder(row, outdated, scope) ? outdated : row;
  // If the newest event is held or was discarded, then what the tenants have are earlier values too.
  if (row.live === null || row.held !== null || outdated || row.lastRegressed || row.past?.valuesLost) {
    withdraw(window, row);
    eraseImages(row);
  }
  row.remember({
    tie: undefined,
    erased: { rank: newest.rank, time: newest.time, arrival: catalog.progress.nextArrival, erasure },
  });
  window.changes.row(row);
  if (scope.lastDeletes.some(({ rowId }) => rowId === row.id)) {
    scope.lastDeletes = scope.lastDeletes.map((last) => (last.rowId === row.id ? { ...last, image: null } : last));
    catalog.changed.scopes.add(scope);
  }
  const holders = tenantsOf(row);
  const tenants = possibleHoldersOf(window, row);
  // A descendant that an earlier erasure has left with no key has had no line since.
  if (!isErasedKey(key))
    retract(window, tenants, { ended: "all", account: scope.account.name, table, key, through, erasure });
  for (const tenant of holders) reconfirm(window, row, tenant);
  settle(window, row);
  if (!row.exists) eraseKey(row);
}

/** The tenants that have the row or have had it. Where that is not known, all that its account has ever had. */
export function possibleHoldersOf(known: Pick<Window, "directory" | "registries" | "catalog">, row: Row): Set<string> {
  const { formerHolders } = row;
  const isKnown = formerHolders !== "any" && !row.isUnseen && row.id >= known.catalog.progress.holdersKnownFrom;
  return isKnown ? new Set([...tenantsOf(row), ...formerHolders]) : tenantsEverOf(known, row.scope.account.name);
}
