import type { LineEdit } from "../lake/edit.js";
import { withMembers } from "../lake/lines.js";
import type { Amendment } from "../model/history.js";
import { maskOf } from "../policy/masks.js";
import type { Chore } from "../state/chores.js";
import { finishWithRefill } from "../state/chores.js";
import { readMappingHistory, readPurges } from "../state/registries.js";
import { readTablesInForce } from "../state/setup.js";
import type { Sql } from "../state/sql.js";
import type { TenantLoad } from "../state/tenant-loads.js";
import { sameStore } from "../values/key-value.js";
import { rewriteHistory } from "./rewrite.js";
import type { Stores } from "./stores.js";

type PurgeChore = Extract<Chore, { kind: "purge" }>;

/** Takes out of a tenant's history what it got only through one store. */
export async function purge(stores: Stores, load: TenantLoad, id: number, chore: PurgeChore): Promise<void> {
  const { source, account, store } = chore;
  const sharing = await accountsStillSharing(stores.state, load.tenant.tenantId, chore);
  const isStillSharing = (one: string): boolean => (one === "" ? sharing.size > 0 : sharing.has(one));
  const edit: LineEdit = (line, text) => {
    if ((line.source ?? source) !== source || (line.account !== account && line.account !== "")) return text;
    if (line.shared) return isStillSharing(line.account) ? text : null;
    const owners = [line.store, ...(line.also ?? [])];
    const [first, ...also] = owners.filter((one) => (line.masked ? one !== maskOf(store) : !sameStore(one, store)));
    if (first === undefined) return null;
    return also.length + 1 === owners.length
      ? text
      : withMembers(text, { store: first, also: also.length > 0 ? also : undefined });
  };
  const amendments = (): Amendment[] =>
    [...new Set([account, ""])].flatMap((one): Amendment[] => [
      { kind: "owner", source, account: one, owner: { store } },
      ...(isStillSharing(one) ? [] : [{ kind: "owner", source, account: one, owner: "shared" } as const]),
    ]);
  if (!(await rewriteHistory(stores, load, id, { about: { store }, edit, amendments }))) return;
  // A row that has passed to another of the tenant's stores has just lost the entry of its current version.
  const histories = [...(await readTablesInForce(stores.state))].flatMap(([table, { history }]) =>
    history ? table : [],
  );
  await finishWithRefill(stores.state, id, load.tenant.tenantId, histories);
}

/** The accounts whose shared rows the tenant has by another store, or had by one whose history it keeps. */
async function accountsStillSharing(sql: Sql, tenantId: string, { source }: PurgeChore): Promise<Set<string>> {
  const purges = (await readPurges(sql)).filter((one) => one.from === tenantId && one.source === source);
  const unpurged = (await readMappingHistory(sql)).filter(
    ({ tenant_id, status, revision, ...mapping }) =>
      tenant_id === tenantId &&
      status === "active" &&
      mapping.source === source &&
      !purges.some(
        (one) =>
          one.account === mapping.source_account_id &&
          sameStore(one.store, mapping.store_guid) &&
          one.revision > revision,
      ),
  );
  return new Set(unpurged.map(({ source_account_id }) => source_account_id));
}
