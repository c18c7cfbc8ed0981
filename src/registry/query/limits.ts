import { groupBy } from "../../base/group-by.js";
import { plainValue } from "../../values/key-value.js";
import { type Mapping, type Registration, storeNameOf } from "../directory.js";
import { Refusal } from "../refusal.js";
import { describeStore, type Proposal, type Registered } from "../rules.js";
import { Overruled } from "./verdicts.js";

type Revised<T> = T & { readonly revision: number };
type Store = Pick<Mapping, "source" | "source_account_id" | "store_guid">;

/** Every revision of the registries, oldest first. */
export interface History {
  readonly mappings: readonly Mapping[];
  readonly registrations: readonly Revised<Registration>[];
  /** The revisions that queries made. Commands made the others. */
  readonly queried: ReadonlySet<number>;
}

/** A store as routing finds it: by its value, and under any account if its source declares none. */
export function routedAs(store: Store, declaresAccount: ReadonlyMap<string, boolean>): string {
  const account = declaresAccount.get(store.source) ? store.source_account_id : "";
  return `${store.source}\n${account}\n${plainValue(store.store_guid)}`;
}

const BY_IMPORT = (file: string): string => `Correct the query, or make the change with "tenant-cdc ${file} import".`;

/**
 * What a file may do and a query may not. Nobody reviews a query's rows, and they come again in every round, so they
 * would undo a command within seconds. Each method takes a row that differs from the registries, and throws its refusal.
 */
export class QueryLimits {
  readonly #mappings: ReadonlyMap<string, readonly Mapping[]>;
  readonly #registrations: ReadonlyMap<string, readonly Revised<Registration>[]>;
  readonly #stores: ReadonlyMap<string, readonly Mapping[]>;
  readonly #tenants: ReadonlyMap<string, Registered["tenants"][number]>;

  constructor(
    registered: Registered,
    private readonly history: History,
    private readonly declaresAccount: ReadonlyMap<string, boolean>,
  ) {
    this.#mappings = groupBy(history.mappings, storeNameOf);
    this.#registrations = groupBy(history.registrations, ({ tenant_id }) => tenant_id);
    this.#stores = groupBy(registered.mappings, (one) => routedAs(one, declaresAccount));
    this.#tenants = new Map(registered.tenants.map((one) => [one.tenantId, one]));
  }

  checkTenant(row: Registration & { readonly origin: string }): void {
    const { origin, tenant_id } = row;
    this.#refuseErased(row);
    const versions = this.#registrations.get(tenant_id) ?? [];
    this.#keepCommands(row, versions, ["active", "tenant_database", "warehouse"], "tenants");
    const old = versions.at(-1);
    if (old === undefined || !this.#tenants.get(tenant_id)?.hasBatches) return;
    if (old.tenant_database === row.tenant_database && old.warehouse === row.warehouse) return;
    const reason = `tenant ${tenant_id} has data for ${old.tenant_database}, and another database would start empty.`;
    throw new Refusal(origin, `${reason} ${BY_IMPORT("tenants")}`);
  }

  checkMapping(row: Proposal): void {
    const { origin, tenant_id } = row;
    const store = describeStore(row);
    this.#refuseErased(row);
    for (const old of this.#stores.get(routedAs(row, this.declaresAccount)) ?? []) {
      if (old.status === "ignored") throw new Overruled(origin, `${store} is ignored. ${BY_IMPORT("mappings")}`);
      if (old.status === "erased") throw new Refusal(origin, `${store} was erased. ${BY_IMPORT("mappings")}`);
      // What is left of an ignored store, once it has been mapped under another account.
      if (old.tenant_id === "" && storeNameOf(old) !== storeNameOf(row)) continue;
      if (old.tenant_id !== tenant_id) throw this.#refuseMove(row, old);
      if (storeNameOf(old) !== storeNameOf(row) && old.status !== row.status) {
        throw new Refusal(origin, `${store} is ${old.status} under another account. ${BY_IMPORT("mappings")}`);
      }
    }
    this.#keepCommands<Omit<Mapping, "revision">>(
      row,
      this.#mappings.get(storeNameOf(row)) ?? [],
      ["status", "company_id"],
      "mappings",
    );
  }

  #refuseErased({ origin, tenant_id }: Pick<Proposal, "origin" | "tenant_id">): void {
    if (!this.#tenants.get(tenant_id)?.erased) return;
    throw new Overruled(origin, `tenant ${tenant_id} was erased. Leave it out of the query.`);
  }

  #refuseMove(row: Proposal, old: Mapping): Refusal {
    const { origin, tenant_id } = row;
    const store = describeStore(row);
    if (this.#mappings.get(storeNameOf(old))?.some((one) => one.tenant_id === tenant_id)) {
      return new Overruled(origin, `a command moved ${store} to ${old.tenant_id}. Have the query say the same.`);
    }
    const next = `If ${tenant_id} is right, run "tenant-cdc mappings move". Otherwise correct the query.`;
    return new Refusal(origin, `${store} belongs to ${old.tenant_id}, and a query never moves a store. ${next}`);
  }

  /** A field that a command gave its present value stays as it is. */
  #keepCommands<T>(
    row: T & { readonly origin: string },
    versions: readonly Revised<T>[],
    [onOrOff, ...others]: readonly [keyof T & string, ...(keyof T & string)[]],
    file: "mappings" | "tenants",
  ): void {
    const old = versions.at(-1);
    if (old === undefined) return;
    const differing = [onOrOff, ...others].filter((field) => old[field] !== row[field]);
    const kept = differing.filter((field) => {
      const since = versions.findLastIndex((version) => version[field] !== old[field]) + 1;
      // Adding a customer is no decision to keep it on, so a query can switch off what a file once added.
      if (field === onOrOff && since === 0 && (old[field] === true || old[field] === "active")) return false;
      return !this.history.queried.has(versions[since]?.revision ?? 0);
    });
    if (kept.length === 0) return;
    // If the row also has a change of its own, that is lost with it, and somebody must hear of it.
    const Kind = kept.length === differing.length ? Overruled : Refusal;
    const values = kept.map((field) => `${field} to ${String(old[field])}`).join(" and ");
    throw new Kind(row.origin, `a command set ${values}. ${BY_IMPORT(file)}`);
  }
}
