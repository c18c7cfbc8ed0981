import { groupBy } from "../base/group-by.js";
import type { Config } from "../config/config.js";
import type { Mapping } from "../registry/directory.js";
import { type DatabaseName, readFormerDatabases, readMappingHistory, readPurges } from "../state/registries.js";
import type { Sql } from "../state/sql.js";
import { readLoads } from "../state/tenant-loads.js";
import { plainValue, sameStore } from "../values/key-value.js";
import { purgeCommand } from "./control.js";

interface Store extends Pick<Mapping, "source" | "store_guid"> {
  /** Null on a source that declares none, where a store is the same under every account. */
  readonly source_account_id: string | null;
}

/** The store that a mapping names, as its source sees it. */
export function storeOf({ sources }: Config, mapping: Mapping): Store {
  return sources.get(mapping.source)?.account ? mapping : { ...mapping, source_account_id: null };
}

function isStore(store: Store, source: unknown, account: unknown, guid: string): boolean {
  return (
    source === store.source && sameStore(guid, store.store_guid) && account === (store.source_account_id ?? account)
  );
}

/** Where a store's values may still be, outside its present tenant. */
export interface NotPurged {
  /** Earlier owners, whose lakes keep the store's history. */
  readonly tenants: readonly string[];
  /** Databases that an earlier owner has left since. Nothing loads into those, so no removal reaches them. */
  readonly databases: readonly (DatabaseName & { readonly tenant_id: string })[];
}

/** Every revision of a store's mapping that names a tenant, oldest first. */
export function ownersOf(history: readonly Mapping[], store: Store): Mapping[] {
  return history.filter(
    (one) => one.tenant_id !== "" && isStore(store, one.source, one.source_account_id, one.store_guid),
  );
}

/** A tenant that once had a store, and has not been erased. */
interface EarlierOwner {
  readonly tenant_id: string;
  /** The revision at which it first got the store. */
  readonly since: number;
  /** Whether a purge has been asked for since it last had the store. */
  readonly purged: boolean;
}

/** Reads the state once, and gives the way to find the earlier owners of any store that is now with `owner`. */
async function readEarlierOwners(sql: Sql): Promise<(store: Store, owner: string) => EarlierOwner[]> {
  const history = groupBy(await readMappingHistory(sql), ({ store_guid }) => plainValue(store_guid));
  const purges = groupBy(await readPurges(sql), ({ store }) => plainValue(store));
  const erased = new Set((await readLoads(sql)).flatMap((load) => (load.erased ? load.tenant.tenantId : [])));
  return (store: Store, owner: string): EarlierOwner[] => {
    const earlier = ownersOf(history.get(plainValue(store.store_guid)) ?? [], store).filter(
      ({ status, tenant_id }) => status === "active" && tenant_id !== owner && !erased.has(tenant_id),
    );
    const asked = (purges.get(plainValue(store.store_guid)) ?? []).filter((one) =>
      isStore(store, one.source, one.account, one.store),
    );
    return [...groupBy(earlier, ({ tenant_id }) => tenant_id)]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([tenant_id, mappings]) => ({
        tenant_id,
        since: mappings[0]?.revision ?? 0,
        purged: asked.some(
          ({ from, revision }) => from === tenant_id && mappings.every((one) => one.revision < revision),
        ),
      }));
  };
}

/** What is left once `purged` has been purged, and the store is with `owner`. */
export async function readNotPurged(sql: Sql, store: Store, owner: string, purged: string): Promise<NotPurged> {
  const tenants: string[] = [];
  const databases: NotPurged["databases"][number][] = [];
  for (const earlier of (await readEarlierOwners(sql))(store, owner)) {
    const { tenant_id, since } = earlier;
    if (!earlier.purged && tenant_id !== purged) tenants.push(tenant_id);
    else
      for (const former of await readFormerDatabases(sql, tenant_id, since)) databases.push({ tenant_id, ...former });
  }
  return { tenants, databases };
}

/** A store's history in the lake of an earlier owner. */
export interface KeptHistory {
  readonly source: string;
  readonly account: string;
  readonly store: string;
  /** The earlier owner. */
  readonly tenant_id: string;
  /** Purges it, before or after the store's present tenant is erased. */
  readonly command: string;
}

/** The history that earlier owners keep of the stores that `mappings` name, which an erasure of their tenant leaves. */
export async function readKeptHistory(sql: Sql, config: Config, mappings: readonly Mapping[]): Promise<KeptHistory[]> {
  const earlierOwners = await readEarlierOwners(sql);
  return mappings.flatMap((mapping) => {
    const { source, source_account_id: account, store_guid: store, tenant_id: to } = mapping;
    return earlierOwners(storeOf(config, mapping), to)
      .filter(({ purged }) => !purged)
      .map(({ tenant_id }) => {
        const command = purgeCommand({ source, account, store, to }, tenant_id);
        return { source, account, store, tenant_id, command };
      });
  });
}
