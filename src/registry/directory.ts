import { groupBy } from "../base/group-by.js";
import { MappedTenant } from "../model/mapped-tenant.js";
import { plainValue } from "../values/key-value.js";

/** `ignored` is deliberately nobody's. `erased` was an erased tenant's. */
export type MappingStatus = "active" | "inactive" | "ignored" | "erased";

export interface Mapping {
  readonly source: string;
  /** Empty for none, and never a wildcard. */
  readonly source_account_id: string;
  readonly store_guid: string;
  /** Both are empty for an ignored store. */
  readonly company_id: string;
  readonly tenant_id: string;
  readonly status: MappingStatus;
  readonly revision: number;
}

export interface Registration {
  readonly tenant_id: string;
  readonly tenant_database: string;
  readonly warehouse: string;
  readonly active: boolean;
}

export function storeNameOf(mapping: Pick<Mapping, "source" | "source_account_id" | "store_guid">): string {
  return `${mapping.source}\n${mapping.source_account_id}\n${mapping.store_guid}`;
}

/** Of a store's mappings on a source that declares no account, an inactive one counts only if all are. */
export function inForce<M extends Mapping>(mappings: readonly M[]): readonly M[] {
  if (mappings.length < 2 || mappings.every(({ status }) => status === "inactive")) return mappings;
  return mappings.filter(({ status }) => status !== "inactive");
}

const NONE: readonly Mapping[] = [];

/** The two registries at one moment, indexed for routing. Stores are in their canonical spelling. */
export class Directory {
  readonly hasErased: boolean;
  readonly #stores = new Map<string, Map<string, Mapping[]>>();
  readonly #accounts = new Map<string, Set<string>>();
  readonly #tenants = new Map<string, MappedTenant>();
  readonly #registrations: ReadonlyMap<string, Registration>;
  #byAccount: ReadonlyMap<string, readonly Mapping[]> | undefined;

  constructor(
    readonly mappings: readonly Mapping[],
    registrations: readonly Registration[],
  ) {
    this.hasErased = mappings.some(({ status }) => status === "erased");
    this.#registrations = new Map(registrations.map((one) => [one.tenant_id, one]));
    for (const mapping of mappings) {
      const stores = this.#stores.get(mapping.source) ?? new Map<string, Mapping[]>();
      this.#stores.set(mapping.source, stores);
      const store = plainValue(mapping.store_guid);
      stores.set(store, [...(stores.get(store) ?? []), mapping]);
      if (mapping.tenant_id === "") continue;
      const accounts = this.#accounts.get(mapping.source) ?? new Set<string>();
      this.#accounts.set(mapping.source, accounts.add(mapping.source_account_id));
      this.#tenants.set(mapping.tenant_id, MappedTenant.fromMapping(mapping));
    }
  }

  /** A store's mappings: that of its account, or those of every account when the source declares none. */
  mappingsOf(source: string, account: string, store: string): readonly Mapping[] {
    const stores = this.#stores.get(source);
    const all = stores?.get(store) ?? stores?.get(plainValue(store)) ?? NONE;
    if (account === "") return inForce(all);
    if (all.length === 1 && all[0]?.source_account_id === account) return all;
    return all.filter((mapping) => mapping.source_account_id === account);
  }

  isErased(source: string, account: string, store: string): boolean {
    const statuses = this.hasErased ? this.mappingsOf(source, account, store).map(({ status }) => status) : [];
    return statuses.includes("erased") && !statuses.includes("active");
  }

  /** An account's mappings, or all of the source's when it declares none. */
  mappingsIn(source: string, account: string): readonly Mapping[] {
    this.#byAccount ??= groupBy(this.mappings, (one) => `${one.source}\n${one.source_account_id}`);
    if (account !== "") return this.#byAccount.get(`${source}\n${account}`) ?? NONE;
    return [...(this.#stores.get(source)?.values() ?? [])].flatMap(inForce);
  }

  knowsAccount(source: string, account: string): boolean {
    return this.#accounts.get(source)?.has(account) ?? false;
  }

  tenantOf(mapping: Mapping): MappedTenant {
    return this.#tenants.get(mapping.tenant_id) ?? MappedTenant.fromMapping(mapping);
  }

  registrationOf(tenantId: string): Registration | undefined {
    return this.#registrations.get(tenantId);
  }
}

/** The registries as a router reads them. */
export interface Registries {
  readonly revision: number;
  readonly directory: Directory;
  /** The mappings that were once active, and have been replaced. Their tenants' lakes may still have those stores' lines. */
  readonly replaced: Directory;
  /** Every tenant that may hold rows, also those that no mapping names any more. Erased ones are left out. */
  readonly tenants: ReadonlyMap<string, MappedTenant>;
}
