import { FatalError, messageOf } from "../base/errors.js";
import type { Lake } from "../lake/lake.js";
import { type Area, areaPrefix, type LakePath, timeAsInNames, timeIn } from "../lake/paths.js";
import { decompress, parseHeader } from "../lake/raw.js";
import type { MappedTenant } from "../model/mapped-tenant.js";

/** With this many, the fault is the lake's, and each further object would wait for its deadline too. */
const MAX_FAILED_OBJECTS = 20;

/** Removes an area of a tenant's lake, and gives the number of objects. */
export async function emptyArea(lake: Lake, tenant: MappedTenant, area: Area): Promise<number> {
  let count = 0;
  let paths: LakePath[] = [];
  for await (const path of lake.list(areaPrefix(tenant, area))) {
    count++;
    if (paths.push(path) < 1000) continue;
    await lake.remove(paths);
    paths = [];
  }
  await lake.remove(paths);
  await lake.removeUnfinished(areaPrefix(tenant, area));
  return count;
}

/**
 * Visits a tenant's raw objects in the order of their names, and then its failed packages.
 * Those that begin before `from` are left out. One that fails holds up no other, and is named at the end.
 */
export async function forEachObject(
  lake: Lake,
  tenant: MappedTenant,
  visit: (path: LakePath, object: Buffer) => Promise<void>,
  from = "",
): Promise<void> {
  const failures: string[] = [];
  for (const area of ["raw", "failed"] as const) {
    await lake.removeUnfinished(areaPrefix(tenant, area));
    for await (const path of lake.list(areaPrefix(tenant, area))) {
      if (failures.length === MAX_FAILED_OBJECTS) break;
      if (timeIn(path) < from) continue;
      try {
        const object = await lake.get(path);
        if (object !== undefined) await visit(path, object);
      } catch (error) {
        failures.push(`${lake.locate(path)} cannot be rewritten: ${messageOf(error)}`);
      }
    }
  }
  if (failures.length === 0) return;
  const others = failures.length > 1 ? ` At least ${failures.length - 1} more failed too.` : "";
  throw new FatalError(`${failures[0]}. Mend that, or remove the object.${others}`);
}

/** Where the raw objects begin that can have a source's lines from `time` on. The last of them to begin earlier may reach that far. */
export async function startOfLines(lake: Lake, tenant: MappedTenant, source: string, time: number): Promise<string> {
  const limit = timeAsInNames(time);
  const earlier: LakePath[] = [];
  for await (const path of lake.list(areaPrefix(tenant, "raw"))) if (timeIn(path) < limit) earlier.push(path);
  for (const path of earlier.reverse()) {
    const object = await lake.get(path);
    if (object && parseHeader((await decompress(object)) ?? "")?.source === source) return timeIn(path);
  }
  return "";
}
