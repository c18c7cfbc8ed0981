import { forEachChange } from "../delivery/changes.js";
import type { Lake } from "../lake/lake.js";
import type { RowName } from "../model/change.js";
import type { Directory } from "../registry/directory.js";
import { readBatches } from "../state/batches.js";
import { readFailedRow } from "../state/failed-rows.js";
import type { Sql } from "../state/sql.js";
import { readLoad } from "../state/tenant-loads.js";
import type { Loaded } from "./explanation.js";
import { tenantStatus } from "./status.js";

export const NOT_LOADED: Loaded = { loaded: false, load_error: null };

/** For all of a row's tenants together. */
const MAX_BATCHES_SEARCHED = 500;

export interface Loads {
  readonly state: Sql;
  readonly lake: Lake;
  readonly directory: Directory;
}

/** For each of these tenants, whether its warehouse has a row's last routed change, by the state's records. */
export async function readLoaded(
  loads: Loads,
  tenantIds: ReadonlySet<string>,
  name: RowName,
): Promise<Map<string, Loaded>> {
  const limit = Math.ceil(MAX_BATCHES_SEARCHED / tenantIds.size);
  const found = new Map<string, Loaded>();
  for (const tenantId of tenantIds) found.set(tenantId, await loadedIn(loads, tenantId, name, limit));
  return found;
}

async function loadedIn(
  { state, lake, directory }: Loads,
  tenantId: string,
  name: RowName,
  limit: number,
): Promise<Loaded> {
  const load = await readLoad(state, tenantId);
  if (load === undefined) return NOT_LOADED;
  const pending = await readBatches(state, tenantId, load.loaded_sequence, limit);
  let waits = load.must_clear === 1 || load.must_swap === 1;
  await forEachChange({ state, lake }, load.tenant, pending, ({ source, account, table, key }) => {
    waits ||= key === name.key && table === name.table && account === name.account && source === name.source;
  });
  if (waits) {
    const { error } = tenantStatus(tenantId, load, directory.registrationOf(tenantId), 0);
    const load_error = error === null ? "Its batch waits to be loaded." : `Its tenant is blocked. ${error}`;
    return { loaded: false, load_error };
  }
  const failed = await readFailedRow(state, tenantId, name);
  if (failed) {
    const load_error = `It failed: ${failed.cause} Afterwards run "tenant-cdc batches retry ${tenantId}".`;
    return { loaded: false, load_error };
  }
  return { loaded: pending.length < limit ? true : null, load_error: null };
}
