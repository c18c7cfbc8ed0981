import type { StoredMapping } from "../../src/state/registries.js";
import type { StoreHistory } from "./oracle.js";
import { only, type Stores } from "./rules.js";

/** Stores by tenant and account. */
export class StoresByTenant {
  readonly #stores = new Map<string, Stores>();

  of(tenant: string, account: string): Stores {
    return this.#stores.get(`${tenant} ${account}`) ?? 0;
  }

  add(tenant: string, account: string, stores: Stores) {
    this.#stores.set(`${tenant} ${account}`, this.of(tenant, account) | stores);
  }

  remove(tenant: string, account: string, stores: Stores) {
    this.#stores.set(`${tenant} ${account}`, this.of(tenant, account) & ~stores);
  }
}

/** What the mappings say now, and have said since the seed began. */
export class Mappings implements StoreHistory {
  active = new StoresByTenant();
  readonly ever = new StoresByTenant();
  /** The stores that were purged from a tenant, and have not come back to it. */
  readonly purged = new StoresByTenant();
  readonly erasedTenants = new Set<string>();
  /** Each value of `active` since the open window began. */
  inWindow: StoresByTenant[] = [];
  #all: readonly StoredMapping[] = [];
  #erased = new Map<string, Stores>();

  update(all: readonly StoredMapping[]) {
    this.#all = all;
    this.active = new StoresByTenant();
    for (const { tenant_id, source_account_id: account, store_guid, status } of all) {
      if (status !== "active") continue;
      this.active.add(tenant_id, account, only(store_guid));
      this.ever.add(tenant_id, account, only(store_guid));
      this.purged.remove(tenant_id, account, only(store_guid));
    }
    this.inWindow.push(this.active);
    this.#erased = this.#byAccount("erased");
  }

  find(account: string, store: string) {
    return this.#all.find((one) => one.source_account_id === account && one.store_guid === store);
  }

  erased(account: string) {
    return this.#erased.get(account) ?? 0;
  }

  #byAccount(wanted: string) {
    const found = new Map<string, Stores>();
    for (const { source_account_id: account, store_guid, status } of this.#all) {
      if (status === wanted) found.set(account, (found.get(account) ?? 0) | only(store_guid));
    }
    return found;
  }
}
