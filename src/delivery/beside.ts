import { isDeepStrictEqual } from "node:util";
import { assertOwner } from "../warehouse/ledger.js";
import type { Ledger, Load } from "../warehouse/warehouse.js";
import type { Destination } from "./destinations.js";

/** A load of no batch, which leaves the ledger as it finds it, and creates no database. `check` throws to refuse that ledger. */
export async function loadBesideBatches(
  { warehouse, target }: Destination,
  load: Partial<Omit<Load, "ledger" | "checkLedger">>,
  check: Load["checkLedger"] = () => {},
): Promise<void> {
  const ledger = await warehouse.ledger(target);
  check(ledger);
  if (ledger === null) return;
  assertOwner(target, ledger.tenantId);
  const checkLedger = (found: Ledger | null): void => {
    if (!isDeepStrictEqual(found, ledger)) throw new Error("another loader changed the warehouse meanwhile");
  };
  await warehouse.load(target, { changes: [], ...load, checkLedger, ledger });
}
