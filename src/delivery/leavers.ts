import { markLeaversRemoved, type TenantLoad } from "../state/tenant-loads.js";
import { loadBesideBatches } from "./beside.js";
import { collapse, readGroup } from "./changes.js";
import type { Destination } from "./destinations.js";
import type { Stores } from "./stores.js";

/**
 * Takes out of a warehouse the rows that the batches `after` a sequence take from its tenant, and loads nothing else of them. So a
 * customer that makes its loads fail, with a unique index or a view, does not keep other tenants' rows by that. Any batch that is
 * still due loads later all the same, and in order.
 */
export async function removeLeavers(
  { state, destinations }: Stores,
  load: TenantLoad,
  destination: Destination,
  after: number,
): Promise<void> {
  for (let done = Math.max(after, load.leavers_through); done < load.last_sequence; ) {
    const batches = await readGroup(state, load.tenant.tenantId, done);
    const { changes } = await collapse({ state, lake: destinations.lake }, load.tenant, batches);
    const leavers = changes.filter(({ leaves }) => leaves);
    done = batches.at(-1)?.sequence ?? load.last_sequence;
    if (leavers.length > 0) {
      await loadBesideBatches(destination, { changes: leavers }, (found) => {
        // A later batch may have brought one of the rows back, and would not be loaded again.
        if (found !== null && found.sequence > after) throw new Error("another loader has got further");
      });
    }
    await markLeaversRemoved(state, load, done);
  }
}
