import { pointersIn, type Upsert } from "../decode/event.js";
import type { Stamp } from "../model/version.js";
import type { Row } from "../ownership/row.js";
import type { Window } from "../ownership/window.js";
import { compare } from "../rows/order.js";
import type { Scope } from "../rows/scope.js";

// Under `retain`, the state forgets rows that were deleted long ago, and each table keeps only the latest version that it has
// forgotten: its horizon. An event from before that cannot be judged. Its own row may have been deleted since, and applying
// it would bring that back. Or its parent's key may have been used again, and it would go to the new row's tenant.

export function isBeforeHorizon({ catalog }: Window, row: Row, event: Upsert, stamp: Stamp): boolean {
  if (catalog.progress.expiry === null) return false;
  if (!row.exists && isBehind(stamp, row.scope)) return true;
  return pointersIn(event).some(({ table }) => isBehind(stamp, catalog.findScope(event.account, table)));
}

/**
 * Whether a delete is of a row that has expired, and so has nothing left to do. Applied again, the first half of a key change
 * would have no values to pass on, and the create that comes again behind it would lose those that it leaves out.
 */
export function deletesExpired(row: Row, stamp: Stamp): boolean {
  return row.isUnseen && isBehind(stamp, row.scope);
}

/** By commit time first, since positions start again after a failover. MySQL's times are whole seconds, so many tie. */
function isBehind(stamp: Stamp, scope: Scope | undefined): boolean {
  const horizon = scope?.facts.horizon;
  if (scope === undefined || !horizon) return false;
  const byTime = stamp.time === null ? 0 : stamp.time - (horizon.time ?? 0);
  return (byTime || compare(stamp, horizon, scope)) <= 0;
}
