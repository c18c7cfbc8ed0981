import { EVERYONE } from "../model/link.js";
import { stateOf } from "../ownership/copies.js";
import type { Row } from "../ownership/row.js";
import { trace } from "../ownership/trace.js";
import type { View } from "../ownership/window.js";
import { lookUp, tenantsIn } from "../registry/look-up.js";
import type { Claimants } from "./explain-claims.js";
import { type Loads, NOT_LOADED, readLoaded } from "./explain-loaded.js";
import type { Owner } from "./explanation.js";

const MAX_OWNERS_LISTED = 20;

/** A store by which the state says that a row goes to a tenant. */
export interface Way {
  readonly store: string;
  readonly tenant: string | null;
  readonly shared: boolean;
}

/** All of a row's ways, in order of store. The owner that stands for every store gives one for each tenant of the account. */
export function waysOf({ directory, catalog }: View, row: Row): Way[] {
  if (row.copies === null) return row.store === null ? [] : [{ store: row.store, tenant: row.tenant, shared: false }];
  const { name, audience } = row.scope.account;
  const { active } = tenantsIn(directory, catalog.source, name);
  const ways = [...row.copies.all()].flatMap(({ store, tenant }): Way[] => {
    if (store !== EVERYONE) return [{ store, tenant, shared: false }];
    // The audience remembers the store with which a tenant joined, and that may be another tenant's by now.
    return [...(audience ?? [])].map(([tenant, joined]) => ({
      store: active.get(tenant)?.store ?? joined.store,
      tenant,
      shared: true,
    }));
  });
  return ways.sort((a, b) => (a.store < b.store ? -1 : Number(a.store > b.store)));
}

/** Describes the first of a row's ways. */
export async function describeOwners(
  view: View,
  loads: Loads,
  claimants: Claimants,
  row: Row,
  ways: readonly Way[],
): Promise<Owner[]> {
  const { directory, catalog } = view;
  const { source } = catalog;
  const account = row.scope.account.name;
  const listed = ways.slice(0, MAX_OWNERS_LISTED);
  // A deleted row's tenants have been sent its removal, and that can wait to be loaded too.
  const sent = listed.flatMap(({ tenant }) =>
    tenant !== null && (row.live === null || versionOf(row, tenant) !== "none") ? tenant : [],
  );
  const loaded = await readLoaded(loads, new Set(sent), { source, account, table: row.table, key: row.key });
  const found = trace(row);
  const claimed = found.kind === "claimed" ? found.anchor : undefined;
  const owners: Owner[] = [];
  for (const { store, tenant, shared } of listed) {
    const owner = shared ? EVERYONE : store;
    const tally = claimed?.tallies?.get(owner);
    const mapping = directory.mappingsOf(source, account, store).find(({ tenant_id }) => tenant_id === tenant);
    owners.push({
      store_guid: store,
      shared,
      claims: tally ? { open: tally.open, suspended: tally.suspended } : null,
      through: claimed ? await claimants.pathTo(claimed, owner) : [],
      mapping: mappingOf(view, account, store),
      mapping_revision: mapping?.revision ?? null,
      company_id: mapping?.company_id ?? null,
      tenant_id: tenant,
      tenant_database: directory.registrationOf(tenant ?? "")?.tenant_database ?? null,
      version: versionOf(row, tenant),
      ...(loaded.get(tenant ?? "") ?? NOT_LOADED),
    });
  }
  return owners;
}

function versionOf(row: Row, tenant: string | null): Owner["version"] {
  if (tenant === null || row.live === null) return "none";
  const state = row.copies === null ? "current" : stateOf(row, tenant);
  if (state === "unsent") return "none";
  return state === "behind" || row.held !== null ? "earlier" : "newest";
}

function mappingOf({ directory, catalog }: View, account: string, store: string): Owner["mapping"] {
  const found = lookUp(directory, catalog.source, account, store);
  if (found.kind !== "unmapped") return found.kind === "mapped" ? "active" : "ignored";
  if (found.reason === "ambiguous_mapping") return "ambiguous";
  return found.problem.code === "mapping_inactive" ? "inactive" : "missing";
}
