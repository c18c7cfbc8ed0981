import type { Erasure, Visit } from "../model/task.js";
import { eraseImages } from "../rows/content.js";
import { eraseKey, isErasedKey, isTextKey } from "../rows/keys.js";
import { isOlder } from "../rows/order.js";
import { retract, tenantsEverOf } from "./grounds.js";
import { endHolding } from "./holding.js";
import { reconfirm } from "./resend.js";
import type { Row } from "./row.js";
import { LEAVES } from "./send.js";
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
  // A former row has no values of its own. Its key is that of a later row, which may be beneath another parent.
  if (row.content.state === "former") return;
  const { catalog } = window;
  const { scope, table, doubts } = row;
  const outdated = doubts?.outdated;
  const newest = outdated && isOlder(row, outdated, scope) ? outdated : row;
  // Sending the row again is not enough. If its newest version fails to load, the warehouse keeps an earlier one.
  const holders = tenantsOf(row);
  // An entry that was put off would come after those that are erased, and keep the key.
  if (row.folded !== null) row.folded.unrecorded = undefined;
  withdraw(window, row, { ...LEAVES, isUnrecorded: true });
  if (!row.exists) endHolding(window, row, "discarded");
  // If the newest event is held or was discarded, then the row's image is an earlier one too.
  if (row.live === null || row.held !== null || outdated || row.lastRegressed || row.past?.valuesLost) eraseImages(row);
  // A row that the state does not know has expired, so its events are from before its table's horizon.
  const { rank, time } = row.isUnseen && !outdated ? (scope.facts.horizon ?? row) : newest;
  row.remember({ tie: undefined, erased: { rank, time, arrival: catalog.progress.nextArrival, erasure } });
  window.changes.row(row);
  if (scope.lastDeletes.some(({ rowId }) => rowId === row.id)) {
    scope.lastDeletes = scope.lastDeletes.map((last) => (last.rowId === row.id ? { ...last, image: null } : last));
    catalog.changed.scopes.add(scope);
  }
  const tenants = possibleHoldersOf(window, row);
  // A row keeps one spelling of its key only while the state has that. Once it has expired, or has gone with an erased store,
  // the key's next row brings its own.
  const { keyComparisons } = scope.facts;
  const comparisons = keyComparisons.some((how) => how === "caseless" || how === "char") ? keyComparisons : undefined;
  // A descendant that an earlier erasure has left with no key has had no line since.
  if (!isErasedKey(key))
    retract(window, tenants, { ended: "all", account: scope.account.name, table, key, through, erasure, comparisons });
  for (const tenant of holders) reconfirm(window, row, tenant, { replacesLine: true });
  settle(window, row);
  if (row.exists) return;
  if (isTextKey(row)) row.remember({ hadTextKey: true });
  eraseKey(row);
}

/** The tenants that have the row or have had it. Where that is not known, all that its account has ever had. */
export function possibleHoldersOf(known: Pick<Window, "directory" | "registries" | "catalog">, row: Row): Set<string> {
  const { formerHolders } = row;
  // An earlier row with this key may have expired, and with it the list of its tenants. Its values can outlast its record: in a
  // history, in dead bytes, and in raw objects, which expire by when they were written and only once they have loaded.
  const mayHaveExpired = row.scope.facts.horizon !== null;
  const isKnown =
    formerHolders !== "any" && !mayHaveExpired && !row.isUnseen && row.id >= known.catalog.progress.holdersKnownFrom;
  return isKnown ? new Set([...tenantsOf(row), ...formerHolders]) : tenantsEverOf(known, row.scope.account.name);
}

/** Has the erasure go on to the row's children, and to those of its key's earlier lives. */
export function eraseBeneath({ visits }: Window, row: Row, visit: Visit): void {
  visits.children(row, visit);
  for (const id of row.past?.formers ?? []) visits.childrenOf(id, visit);
}
