import type { Lake } from "../lake/lake.js";
import type { RawChange } from "../lake/lines.js";
import { failedPath } from "../lake/paths.js";
import { compress, FORMAT } from "../lake/raw.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import type { Chore } from "../state/chores.js";
import type { FailedRow } from "../warehouse/warehouse.js";
import { nameOf } from "./changes.js";

export const ROWS_FILE = "rows.jsonl.gz";
export const FAILURE_FILE = "failure.json";

export type Stage = "read" | "clear" | "load" | "record" | "export" | Chore["kind"];

/** Each failed row's line from its batch, with its source and the cause in front. */
export async function writeFailedRows(
  lake: Lake,
  tenant: MappedTenant,
  batch: string,
  failed: readonly FailedRow[],
  changes: readonly RawChange[],
): Promise<void> {
  const causes = new Map(failed.map(({ change, cause }) => [nameOf(change), cause]));
  const header = JSON.stringify({ format: FORMAT, batch, company_id: tenant.companyId, tenant_id: tenant.tenantId });
  const lines = changes.flatMap((change) => {
    const cause = causes.get(nameOf(change));
    return cause === undefined
      ? []
      : `${JSON.stringify({ cause, source: change.source }).slice(0, -1)},${change.line.slice(1)}`;
  });
  await lake.put(failedPath(tenant, batch, ROWS_FILE), await compress(`${[header, ...lines].join("\n")}\n`));
}

/** For a batch that failed whole. It is removed when the batch loads. */
export function writeFailure(
  lake: Lake,
  tenant: MappedTenant,
  batch: string,
  failure: { readonly stage: Stage; readonly error: string; readonly attempts: number; readonly failed_at: string },
): Promise<void> {
  const { companyId: company_id, tenantId: tenant_id } = tenant;
  const text = JSON.stringify({ format: FORMAT, batch, company_id, tenant_id, ...failure }, null, 2);
  return lake.put(failedPath(tenant, batch, FAILURE_FILE), Buffer.from(`${text}\n`));
}
