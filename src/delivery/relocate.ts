import type { Lake } from "../lake/lake.js";
import { type LakePath, relocatedPath } from "../lake/paths.js";
import { compress, decompress } from "../lake/raw.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import { readFormerCompanies } from "../state/registries.js";
import type { Sql } from "../state/sql.js";
import { withdrawExport } from "./export.js";
import { FAILURE_FILE } from "./failed-packages.js";
import { emptyArea, forEachObject } from "./objects.js";

/** Brings in what is under the tenant's former companies. An export is written anew. */
export async function gather(sql: Sql, lake: Lake, tenant: MappedTenant): Promise<void> {
  for (const former of await readFormerCompanies(sql, tenant)) {
    await relocate(lake, former, tenant);
    await withdrawExport(sql, lake, former);
  }
}

/**
 * Moves a tenant's raw objects and failed packages from a former company's paths to its present ones.
 * Each is written before it is removed, so a reader that looks in the former place first always finds it.
 */
async function relocate(lake: Lake, former: MappedTenant, tenant: MappedTenant): Promise<void> {
  await emptyArea(lake, former, "load");
  await forEachObject(lake, former, async (path, object) => {
    await lake.put(relocatedPath(path, former, tenant), await withCompany(path, object, tenant.companyId));
    await lake.remove([path]);
  });
}

/** A damaged object, or one that is not ours, moves as it is. */
async function withCompany(path: LakePath, object: Buffer, company_id: string): Promise<Buffer> {
  if (path.endsWith(`/${FAILURE_FILE}`)) {
    const failure = parseOwned(object.toString());
    return failure ? Buffer.from(`${JSON.stringify({ ...failure, company_id }, null, 2)}\n`) : object;
  }
  const text = (path.endsWith(".jsonl.gz") && (await decompress(object))) || "";
  const linesAt = text.indexOf("\n") + 1;
  const header = parseOwned(text.slice(0, linesAt));
  return header ? compress(`${JSON.stringify({ ...header, company_id })}\n${text.slice(linesAt)}`) : object;
}

/** Undefined unless the text is a JSON object that names a company. */
function parseOwned(text: string): object | undefined {
  try {
    const parsed = JSON.parse(text);
    return typeof parsed.company_id === "string" ? parsed : undefined;
  } catch {
    return undefined;
  }
}
