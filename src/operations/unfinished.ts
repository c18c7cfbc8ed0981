import { groupBy } from "../base/group-by.js";
import { readAudit } from "../state/audit.js";
import { type Chore, readChores } from "../state/chores.js";
import type { Sql } from "../state/sql.js";
import type { TenantLoad } from "../state/tenant-loads.js";

/** What a command has asked for a tenant, and no run has finished yet. */
export interface UnfinishedChore {
  readonly tenant_id: string;
  readonly kind: Chore["kind"];
  /** The store that is being purged. */
  readonly store_guid: string | null;
  readonly error: string | null;
}

const REBUILD: Chore = { kind: "rebuild" };

export async function readUnfinished(sql: Sql, loads: readonly TenantLoad[]): Promise<UnfinishedChore[]> {
  const only = loads.length === 1 ? loads[0]?.tenant.tenantId : undefined;
  const chores = groupBy(await readChores(sql, only), ({ tenant_id }) => tenant_id);
  return loads.flatMap(({ tenant: { tenantId: tenant_id }, must_clear, must_swap, error }): UnfinishedChore[] => {
    const own = (chores.get(tenant_id) ?? []).map(({ chore }) => chore);
    const rebuilds = must_clear || must_swap || own.some(({ kind }) => kind === "rebuild");
    const all: Chore[] = [...(rebuilds ? [REBUILD] : []), ...own.filter(({ kind }) => kind !== "rebuild")];
    return all.map((one) => ({
      tenant_id,
      kind: one.kind,
      store_guid: one.kind === "purge" ? one.store : null,
      error,
    }));
  });
}

/** The tenants whose erasure has ended since a time, and had to leave something. */
export async function readPartialErasures(sql: Sql, since: number): Promise<string[]> {
  const tenants: string[] = [];
  for await (const { at, detail } of readAudit(sql, ["tenant partly erased"])) {
    if (Date.parse(at) >= since) tenants.push(String(detail.tenant));
  }
  return tenants;
}
