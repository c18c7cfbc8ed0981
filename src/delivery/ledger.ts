import type { BatchRecord } from "../state/batches.js";
import type { TenantLoad } from "../state/tenant-loads.js";
import { isCleared, type Ledger } from "../warehouse/warehouse.js";

/** The warehouse is not where the state left it, so loading would put rows over a gap. */
export class LedgerMismatch extends Error {
  constructor(
    message: string,
    /** As found in the ledger. */
    readonly sequence: number,
  ) {
    super(message);
  }
}

/**
 * Accepts the ledger that the state last recorded, or that of one of the batches to be loaded: a load that committed
 * just before a crash is simply repeated.
 */
export function checkLedger(
  found: Ledger | null,
  stateId: string,
  load: TenantLoad,
  batches: readonly BatchRecord[],
): void {
  const { tenantId } = load.tenant;
  const command = `"tenant-cdc rebuild ${tenantId}"`;
  const rebuild = `Run ${command} to refill it from the state.`;
  const refuse = (cause: string): never => {
    throw new LedgerMismatch(cause, found?.sequence ?? 0);
  };
  if (found === null || (isCleared(found) && found.tenantId === tenantId)) {
    if (load.loaded_batch !== null) refuse(`The warehouse has no ledger, so it was lost or replaced. ${rebuild}`);
    return;
  }
  if (found.tenantId !== tenantId) {
    refuse(
      `The database belongs to tenant ${found.tenantId}. Give ${tenantId} its own with "tenant-cdc tenants import".`,
    );
  }
  if (found.stateId !== stateId) {
    refuse(
      `The warehouse was loaded from another state. Put that state back. If it is lost, take a new snapshot and then run ${command}.`,
    );
  }
  const known = [{ sequence: load.loaded_sequence, id: load.loaded_batch }, ...batches];
  if (
    found.epoch === load.epoch &&
    known.some(({ sequence, id }) => sequence === found.sequence && id === found.batchId)
  )
    return;
  if (found.epoch < load.epoch || (found.epoch === load.epoch && found.sequence < load.loaded_sequence)) {
    refuse(`The warehouse is behind the state, as if restored from an older backup. ${rebuild}`);
  }
  refuse(
    "The warehouse has batches that the state does not know, as if the state was restored from an older backup. " +
      "Repeat the imports, moves and erasures since then, and let the source send its events again or take a new " +
      `snapshot. Then run ${command}.`,
  );
}
