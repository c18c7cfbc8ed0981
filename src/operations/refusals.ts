import { mapStore } from "../ownership/resolve.js";
import type { Directory, Mapping } from "../registry/directory.js";
import { type OnRefusal, refuseAll } from "../registry/refusal.js";
import { companyCommand, describeStore, type Proposal, refusal, tenantsLeftBehind } from "../registry/rules.js";
import { readCatalog } from "../state/catalog.js";
import { readChores } from "../state/chores.js";
import { tenantsOfStore } from "../state/rows.js";
import { readSources } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import { sameStore } from "../values/key-value.js";
import { shellWord } from "./control.js";

// What commands refuse to do to the mappings, beyond the registry's own rules.

/** A typing mistake in a file must not hand a store's history to another customer. */
export async function refuseNewTenantForRows(
  sql: Sql,
  changes: readonly Proposal[],
  before: Directory,
  after: Directory,
  declares: ReadonlyMap<string, boolean>,
  onRefusal: OnRefusal = refuseAll,
): Promise<void> {
  for (const source of await readSources(sql)) {
    const own = changes.filter((change) => change.source === source.name);
    const catalog = own.length > 0 ? await readCatalog(sql, source) : undefined;
    for (const change of own) {
      const { store_guid: store, origin } = change;
      const account = declares.get(source.name) ? change.source_account_id : "";
      const [was, is] = [before, after].map((directory) => mapStore(directory, source.name, account, store));
      const tenant = is?.kind === "mapped" ? is.tenant.tenantId : undefined;
      if (!catalog || tenant === undefined || (was?.kind === "mapped" && was.tenant.tenantId === tenant)) continue;
      // A first import has thousands of stores that no event has named, and need not ask the state about each.
      if (catalog.findStoreIds(store).length === 0) continue;
      const holder = (await tenantsOfStore(sql, catalog, account, store)).find((other) => other !== tenant);
      if (holder === undefined) continue;
      const move = `tenant-cdc mappings move ${source.name} ${shellWord(store)} ${tenant}`;
      const next = `To give them to ${tenant}, run "${move}" with --keep-history or --purge-history.`;
      onRefusal(refusal(origin, `${describeStore(change)} already has rows in tenant ${holder}. ${next}`));
    }
  }
}

/** A purge under way would take the store's new values out of the lake too. */
export async function refuseDuringPurge(
  sql: Sql,
  changes: readonly Proposal[],
  onRefusal: OnRefusal = refuseAll,
): Promise<void> {
  for (const { tenant_id, chore } of await readChores(sql)) {
    if (chore.kind !== "purge") continue;
    const change = changes.find(
      (c) => c.tenant_id === tenant_id && c.source === chore.source && sameStore(c.store_guid, chore.store),
    );
    if (change === undefined) continue;
    const reason = `${describeStore(change)} is still being purged from ${tenant_id}. Let a run finish that first.`;
    onRefusal(refusal(change.origin, reason));
  }
}

/** The registry refuses this too, but a move takes one store at a time, and so needs the way round. */
export function refuseSplitAccount(move: Proposal, mappings: readonly Mapping[]): void {
  const { source_account_id: account, company_id } = move;
  const others = tenantsLeftBehind([move], mappings);
  const other = mappings.find(({ tenant_id }) => tenant_id === others[0]);
  if (other === undefined) return;
  throw refusal(
    move.origin,
    `account ${account} would be in two companies, ${other.company_id} and ${company_id}. To move the whole ` +
      "account, import its stores with active set to no, and then move each of them. If its tenants are right and " +
      `their company is wrong, run "${companyCommand(others, company_id)}".`,
  );
}
