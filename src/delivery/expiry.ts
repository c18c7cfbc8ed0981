import { areaPrefix, type LakePath, timeAsInNames, timeIn } from "../lake/paths.js";
import { readOldestNeeded } from "../state/batches.js";
import { readChores } from "../state/chores.js";
import { readLoad } from "../state/tenant-loads.js";
import type { Stores } from "./stores.js";

const REMOVED_AT_ONCE = 1000;

/** Removes a tenant's raw objects and failed packages that began before a time and have loaded. Gives how many. */
export async function expireObjects(
  { state, destinations }: Stores,
  tenantId: string,
  before: number,
): Promise<number> {
  const { lake } = destinations;
  // Read first. A rebuild that starts after this skips the waiting batches, and its history then needs their objects.
  const needed = await readOldestNeeded(state, tenantId);
  const load = await readLoad(state, tenantId);
  // A chore may need the lines to tell what must go from the warehouse.
  if (load === undefined || load.must_clear || (await readChores(state, tenantId)).length > 0) return 0;
  // A state that was restored would take a batch that it does not know of for a loaded one.
  await destinations.mark?.require(state);
  const [limit = ""] = [timeAsInNames(before), needed].sort();
  let count = 0;
  for (const area of ["raw", "failed"] as const) {
    const paths: LakePath[] = [];
    for await (const path of lake.list(areaPrefix(load.tenant, area))) {
      const time = timeIn(path);
      if (time >= limit) break;
      // What is not named as ours is left alone.
      if (time === "") continue;
      count++;
      if (paths.push(path) === REMOVED_AT_ONCE) await lake.remove(paths.splice(0));
    }
    await lake.remove(paths);
  }
  return count;
}
