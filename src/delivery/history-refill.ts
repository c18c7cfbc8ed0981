import { entryOf, LineReader, type RawChange } from "../lake/lines.js";
import { areaPrefix } from "../lake/paths.js";
import { splitBatches } from "../lake/raw.js";
import type { HistoryEntry } from "../model/history.js";
import { readTablesInForce } from "../state/setup.js";
import type { TenantLoad } from "../state/tenant-loads.js";
import { isCleared, type Ledger, NO_BATCH } from "../warehouse/warehouse.js";
import { MAX_LOAD_BYTES } from "./changes.js";
import type { Destination } from "./destinations.js";
import { settleLake } from "./lake-writer.js";
import { gather } from "./relocate.js";
import type { Stores } from "./stores.js";

/**
 * Brings a cleared warehouse's histories up to date from the raw objects. A rebuild skips the batches that were waiting, and a
 * history may have been lost whole. The warehouse leaves out the entries that it has had. False if it must be tried again.
 */
export async function refillHistory(
  stores: Stores & { readonly stateId: string },
  load: TenantLoad,
  { warehouse, target }: Destination,
): Promise<boolean> {
  const { state, stateId, destinations, log } = stores;
  const { lake } = destinations;
  const { tenant, epoch, loaded_sequence: sequence } = load;
  const tables = await readTablesInForce(state);
  if (![...tables.values()].some(({ history }) => history)) return true;
  if (!(await settleLake(stores, load))) return false;
  await gather(state, lake, tenant);
  await destinations.columns?.follow(state);

  let history: HistoryEntry[] = [];
  let bytes = 0;
  const take = (change: RawChange): void => {
    if (!change.isHistory || !tables.get(change.table)?.history) return;
    history.push(entryOf(change));
    bytes += change.line.length;
  };
  const flush = async (): Promise<void> => {
    const ledger = { stateId, tenantId: tenant.tenantId, epoch, sequence, batchId: NO_BATCH };
    if (history.length > 0) await warehouse.load(target, { changes: [], history, checkLedger: requireCleared, ledger });
    [history, bytes] = [[], 0];
  };
  const reader = new LineReader();
  for await (const path of lake.list(areaPrefix(tenant, "raw"))) {
    const object = await lake.get(path);
    if (object === undefined) continue;
    const batches = [...(await splitBatches(tenant, object)).values()];
    if (batches.length === 0 || !batches.every((batch) => reader.read(batch, take)))
      log.warn(
        { tenant: tenant.tenantId, object: lake.locate(path) },
        "an object is damaged, so the history may lack its versions",
      );
    if (bytes >= MAX_LOAD_BYTES) await flush();
  }
  await flush();
  return true;
}

function requireCleared(found: Ledger | null): void {
  if (found !== null && !isCleared(found)) throw new Error("another loader has gone on with this rebuild");
}
