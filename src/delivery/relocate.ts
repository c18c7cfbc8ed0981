import type { Lake } from "../lake/lake.js";
import { type LakePath, relocatedPath } from "../lake/paths.js";
import { compress, decompress } from "../lake/raw.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import { FAILURE_FILE } from "./failed-packages.js";
import { emptyArea, forEachObject } from "./purge.js";

/**
 * Moves a tenant's raw objects and failed packages from a former company's paths to its present ones, and removes the
 * rest. Each is written before it is removed, so a reader that looks in the former place first always finds it.
 * Tells whether there was an export.
 */
export async function relocate(lake: Lake, former: MappedTenant, tenant: MappedTenant): Promise<boolean> {
  await emptyArea(lake, former, "load");
  await forEachObject(lake, former, async (path, object) => {
    await lake.put(relocatedPath(path, former, tenant), await withCompany(path, object, tenant.companyId));
    await lake.remove([path]);
  });
  return (await emptyArea(lake, former, "curated")) > 0;
}

/** A damaged object, or one that is not ours, moves as it is. */
async function withCompany(path: LakePath, object: Buffer, company: string): Promise<Buffer> {
  const renamed = (header: string): string => header.replace(/(?<="company_id": ?")[^"]*/, company);
  if (path.endsWith(`/${FAILURE_FILE}`)) return Buffer.from(renamed(object.toString()));
  const text = path.endsWith(".jsonl.gz") ? await decompress(object) : undefined;
  return text === undefined ? object : compress(text.replace(/^.*/, renamed));
}
