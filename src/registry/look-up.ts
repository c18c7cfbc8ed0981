import type { MappedTenant } from "../model/mapped-tenant.js";
import type { Problem } from "../model/problem.js";
import { plainValue } from "../values/key-value.js";
import type { Directory, Mapping } from "./directory.js";

export interface Mapped {
  readonly kind: "mapped";
  readonly tenant: MappedTenant;
  readonly account: string;
  readonly store: string;
  readonly revision: number;
}

export interface Unmapped {
  readonly kind: "unmapped";
  readonly reason: "missing_account_mapping" | "missing_store_mapping" | "ambiguous_mapping";
  readonly store: string;
  readonly problem: Problem;
}

/** The store is deliberately nobody's. An erased store's values are not kept either. */
export interface Ignored {
  readonly kind: "ignored";
  readonly store: string;
  readonly erased: boolean;
}

/** The one tenant that an active mapping gives. `account` is empty when the source declares none. */
export function lookUp(
  directory: Directory,
  source: string,
  account: string,
  written: string,
): Mapped | Unmapped | Ignored {
  const mappings = directory.mappingsOf(source, account, written);
  const only = mappings[0];
  return mappings.length === 1 && only?.status === "active"
    ? mappedBy(directory, only)
    : weigh(directory, source, account, written, mappings);
}

const mapped = new WeakMap<Mapping, Mapped>();

/** Nearly every row has this result, so it is made once for each mapping. */
function mappedBy(directory: Directory, mapping: Mapping): Mapped {
  let result = mapped.get(mapping);
  if (result === undefined) {
    const { source_account_id: account, store_guid: store, revision } = mapping;
    result = { kind: "mapped", tenant: directory.tenantOf(mapping), account, store, revision };
    mapped.set(mapping, result);
  }
  return result;
}

function weigh(
  directory: Directory,
  source: string,
  account: string,
  written: string,
  mappings: readonly Mapping[],
): Mapped | Unmapped | Ignored {
  const active = mappings.find(({ status }) => status === "active");
  // Rows and raw objects name a store as its mapping does, so that a move or a purge finds them.
  const store = (active ?? mappings[0])?.store_guid ?? plainValue(written);
  if (active !== undefined) {
    const rivals = mappings.filter(({ status, tenant_id }) => status !== "inactive" && tenant_id !== active.tenant_id);
    if (rivals.length === 0) return mappedBy(directory, active);
    const spellings = [...new Set([active, ...rivals].map(({ store_guid }) => store_guid))];
    const problem: Problem =
      spellings.length > 1
        ? { code: "rival_spellings", store, spellings }
        : { code: "rival_accounts", store, accounts: [active, ...rivals].map((one) => one.source_account_id) };
    return { kind: "unmapped", reason: "ambiguous_mapping", store, problem };
  }
  if (mappings.some(({ status }) => status === "ignored" || status === "erased")) {
    return { kind: "ignored", store, erased: mappings.some(({ status }) => status === "erased") };
  }
  if (mappings.length === 0 && account !== "" && !directory.knowsAccount(source, account)) {
    return {
      kind: "unmapped",
      reason: "missing_account_mapping",
      store,
      problem: { code: "account_unmapped", account },
    };
  }
  const code = mappings.length > 0 ? "mapping_inactive" : "store_unmapped";
  return { kind: "unmapped", reason: "missing_store_mapping", store, problem: { code, store } };
}

/** Whether a store is still a tenant's, if only by an inactive mapping. */
export function isStoreOf(
  directory: Directory,
  source: string,
  account: string,
  store: string,
  tenant: string | null,
): boolean {
  const mappings = directory.mappingsOf(source, account, store);
  return mappings.some(({ tenant_id, status }) => tenant_id === tenant && status !== "erased");
}

/** The tenants that have a store in an account. */
export interface AccountTenants {
  /** Those with an active mapping, each with its first. */
  readonly active: ReadonlyMap<string, Mapped>;
  /** Those too whose mappings there are all inactive, each with one of them. */
  readonly all: ReadonlyMap<string, Mapping>;
}

const known = new WeakMap<Directory, Map<string, AccountTenants>>();

export function tenantsIn(directory: Directory, source: string, account: string): AccountTenants {
  const byAccount = known.get(directory) ?? new Map<string, AccountTenants>();
  known.set(directory, byAccount);
  let tenants = byAccount.get(`${source}\n${account}`);
  if (tenants === undefined) {
    const mappings = directory
      .mappingsIn(source, account)
      .filter(({ status }) => status === "active" || status === "inactive");
    const active = new Map<string, Mapped>();
    for (const { tenant_id, store_guid } of mappings) {
      const found = active.has(tenant_id) ? undefined : lookUp(directory, source, account, store_guid);
      if (found?.kind === "mapped" && found.tenant.tenantId === tenant_id) active.set(tenant_id, found);
    }
    tenants = { active, all: new Map(mappings.map((one) => [one.tenant_id, one])) };
    byAccount.set(`${source}\n${account}`, tenants);
  }
  return tenants;
}
