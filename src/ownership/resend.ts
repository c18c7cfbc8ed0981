import { sameStore } from "../values/key-value.js";
import { outdateCopies, reconfirmCopy, resendCopy } from "./joint.js";
import type { Row } from "./row.js";
import { type Occasion, send } from "./send.js";
import { jointOwnersOf, locate, settle, tenantsOf, transfer } from "./settle.js";
import { trace } from "./trace.js";
import type { Window } from "./window.js";

// Sending a tenant a row that it already has.

/** Sends a tenant the image of a row that it has, once more. `through` is the owner under which a scan has found it. */
export function resend(window: Window, row: Row, tenantId: string, through?: string): void {
  if (row.copies !== null) {
    resendCopy(window, row, tenantId, jointOwnersOf(window, row), through);
    return;
  }
  if (row.tenant !== tenantId || row.store === null) return;
  const mappings = window.directory.mappingsOf(window.catalog.source, row.scope.account.name, row.store);
  const mapping = mappings.find(({ tenant_id, status }) => tenant_id === tenantId && status !== "erased");
  if (mapping === undefined) return;
  const found = row.standing === "known" ? trace(row) : undefined;
  const path = found?.kind === "store" && sameStore(found.store, row.store) ? found.path : null;
  const evidence = { tenant: window.directory.tenantOf(mapping), store: row.store, revision: mapping.revision };
  send(window, row, evidence, { path, position: null }, false);
}

export function resendToAll(window: Window, row: Row): void {
  for (const tenant of tenantsOf(row)) resend(window, row, tenant);
}

/** The row's image has changed with no event, and its tenants must have that. */
export function sendAgain(window: Window, row: Row): void {
  if (row.copies !== null) {
    outdateCopies(window, row);
    settle(window, row);
  } else if (row.tenant !== null) resend(window, row, row.tenant);
}

/** The line that brought a tenant the row is being retracted. It gets a new one if it owns the row, and otherwise loses it. */
export function reconfirm(window: Window, row: Row, tenantId: string, how: Pick<Occasion, "replacesLine">): void {
  if (row.copies !== null) reconfirmCopy(window, row, tenantId, jointOwnersOf(window, row), how);
  else if (row.tenant === tenantId && row.live !== null) {
    const result = row.standing === "known" ? locate(window, row) : undefined;
    if (result?.kind === "mapped" && result.tenant.tenantId === tenantId)
      send(window, row, result, { path: result.path, position: null, ...how }, false);
    else transfer(window, row, row.store, null);
  } else return;
  // Taking a shared row from one tenant leaves it behind for its whole audience, and a rebuild skips such a row.
  settle(window, row);
}
