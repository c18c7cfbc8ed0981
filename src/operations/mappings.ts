import type { Config } from "../config/config.js";
import { MappedTenant } from "../model/mapped-tenant.js";
import { mapStore } from "../ownership/resolve.js";
import type { MappingLine } from "../registry/csv.js";
import { Directory, type Mapping, storeNameOf } from "../registry/directory.js";
import { checkMappings, type Proposal, proposeMappings, type Registered, retireOwnerless } from "../registry/rules.js";
import type { Cause } from "../rows/catalog.js";
import { audit } from "../state/audit.js";
import { readCauses } from "../state/catalog.js";
import { nextRevision } from "../state/meta.js";
import {
  readMappingHistory,
  readMappings,
  readRegistered,
  reviseMappings,
  type StoredMapping,
} from "../state/registries.js";
import { readSources, sourceIdOf } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import { addLoads } from "../state/tenant-loads.js";
import { canonical, storable, unquoted } from "../values/key.js";
import { plainValue, sameStore } from "../values/key-value.js";
import { type Control, isoTime } from "./control.js";
import { runImport } from "./import.js";
import { refuseDuringPurge, refuseNewTenantForRows } from "./refusals.js";

export interface MappingView extends Omit<Mapping, "company_id" | "tenant_id"> {
  readonly company_id: string | null;
  readonly tenant_id: string | null;
  readonly active: boolean;
  readonly updated_at: string | null;
}

export function viewOf({ created_at, ...mapping }: StoredMapping): MappingView {
  const owner = { company_id: mapping.company_id || null, tenant_id: mapping.tenant_id || null };
  return { ...mapping, ...owner, active: mapping.status === "active", updated_at: isoTime(created_at) };
}

export interface MappingFilter {
  readonly source?: string;
  readonly account?: string;
  readonly store?: string;
  readonly tenant?: string;
}

export function matching<M extends StoredMapping>(
  mappings: readonly M[],
  { source, account, store, tenant }: MappingFilter,
): M[] {
  return mappings.filter(
    (mapping) =>
      (source === undefined || mapping.source === source) &&
      (account === undefined || mapping.source_account_id === storable(unquoted(account))) &&
      (store === undefined || sameStore(mapping.store_guid, canonical(unquoted(store)))) &&
      (tenant === undefined || mapping.tenant_id === tenant),
  );
}

export async function listMappings({ state }: Control, filter: MappingFilter = {}): Promise<MappingView[]> {
  return matching(await readMappings(state), filter).map(viewOf);
}

export async function listMappingHistory({ state }: Control, filter: MappingFilter = {}): Promise<MappingView[]> {
  return matching(await readMappingHistory(state), filter).map(viewOf);
}

export interface ImportResult {
  readonly added: number;
  readonly updated: number;
  readonly unchanged: number;
  /** Null when nothing was written. */
  readonly revision: number | null;
}

export interface MappingsImported extends ImportResult {
  /** The held events that the new mappings release, parked descendants included. */
  readonly releases: number;
  readonly changes: readonly Proposal[];
  /** Erased stores that get a tenant again. Their rows are gone, so the source must send them anew. */
  readonly needs_snapshot: readonly Pick<Mapping, "source" | "source_account_id" | "store_guid">[];
}

/** For each configured source. */
export function declaresAccount({ sources }: Config): ReadonlyMap<string, boolean> {
  return new Map([...sources].map(([name, { account }]) => [name, account !== undefined]));
}

/** Adds and updates mappings, all or none. `file` names the lines in errors and in the audit log. */
export async function importMappings(
  { config, state, actor }: Control,
  file: string,
  lines: readonly MappingLine[],
  { dryRun }: { readonly dryRun: boolean },
): Promise<MappingsImported> {
  const declares = declaresAccount(config);
  const plan = async (sql: Sql): Promise<MappingsImported> => {
    const registered = await readRegistered(sql);
    const changes = proposeMappings(file, await inKnownSpelling(sql, lines, registered), registered.mappings, declares);
    checkMappings(changes, registered);
    const retired = retireOwnerless(changes, registered.mappings, declares);
    const causes = await readCauses(sql);
    // With many stores, a directory of all of them would take most of a small import's time.
    const stores = [...changes.map(({ store_guid }) => store_guid), ...causes.flatMap(({ store }) => store ?? [])];
    const concerned = mappingsOfStores(registered.mappings, stores);
    const after = directoryWith({ mappings: concerned }, [...changes, ...retired]);
    const before = new Directory(concerned, []);
    await refuseNewTenantForRows(sql, changes, before, after, declares);
    const needs_snapshot = changes
      .filter(({ source, source_account_id, store_guid }) => {
        const account = declares.get(source) ? source_account_id : "";
        return before.isErased(source, account, store_guid) && !after.isErased(source, account, store_guid);
      })
      .map(({ source, source_account_id, store_guid }) => ({ source, source_account_id, store_guid }));
    const existing = new Set(concerned.map(storeNameOf));
    const updated = changes.filter((change) => existing.has(storeNameOf(change))).length;
    const releases = await countReleased(sql, causes, after);
    const unchanged = lines.length - changes.length;
    const counts = { added: changes.length - updated, updated: updated + retired.length, unchanged };
    return { ...counts, revision: null, releases, changes: [...changes, ...retired], needs_snapshot };
  };
  const write = async (sql: Sql, { changes, added, updated }: MappingsImported): Promise<number> => {
    const revision = await revise(sql, changes);
    await audit(sql, actor, "mappings import", { file, added, updated, revision });
    return revision;
  };
  return runImport(state, { lines: lines.length, dryRun, plan, write });
}

/**
 * A store keeps the spelling of its first mapping, under which its rows and raw objects are kept. Spaces that end a
 * quoted cell count only if a mapping or a held event has just that store, since a file may have them by accident.
 */
export async function inKnownSpelling(
  sql: Sql,
  lines: readonly MappingLine[],
  { mappings }: Registered,
): Promise<MappingLine[]> {
  const nameOf = (source: string, store: string): string => `${source}\n${plainValue(store)}`;
  const stores = lines.flatMap(({ store_guid, padded_store = store_guid }) =>
    [store_guid, padded_store].map(canonical),
  );
  const concerned = mappingsOfStores(mappings, stores);
  const exact = new Set(concerned.map(({ source, store_guid }) => `${source}\n${store_guid}`));
  const spellings = new Map(concerned.map(({ source, store_guid }) => [nameOf(source, store_guid), store_guid]));
  const held = new Set(
    lines.some((line) => line.padded_store) ? (await readCauses(sql)).map(({ store }) => store) : [],
  );
  return lines.map((line) => {
    const { source, store_guid, padded_store = store_guid } = line;
    const padded = canonical(padded_store);
    const store = held.has(padded) || exact.has(`${source}\n${padded}`) ? padded : canonical(store_guid);
    const known = exact.has(`${source}\n${store}`) ? store : (spellings.get(nameOf(source, store)) ?? store);
    spellings.set(nameOf(source, store), known);
    return { ...line, store_guid: unquoted(known) };
  });
}

/** Under any account, and in any spelling. */
function mappingsOfStores(mappings: readonly Mapping[], stores: readonly string[]): Mapping[] {
  const wanted = new Set(stores.map(plainValue));
  return mappings.filter(({ store_guid }) => wanted.has(plainValue(store_guid)));
}

export function directoryWith({ mappings }: Pick<Registered, "mappings">, changes: readonly Proposal[]): Directory {
  const all = [...mappings, ...changes.map((change) => ({ ...change, revision: 0 }))];
  return new Directory([...new Map(all.map((mapping) => [storeNameOf(mapping), mapping])).values()], []);
}

export async function revise(sql: Sql, changes: readonly Proposal[]): Promise<number> {
  await refuseDuringPurge(sql, changes);
  const revision = await nextRevision(sql);
  await writeMappings(sql, changes, revision);
  return revision;
}

export async function writeMappings(sql: Sql, changes: readonly Proposal[], revision: number): Promise<void> {
  await reviseMappings(sql, changes, { revision, created_at: Date.now() });
  await addLoads(sql, changes.filter(({ tenant_id }) => tenant_id !== "").map(MappedTenant.fromMapping));
}

async function countReleased(sql: Sql, causes: readonly Cause[], after: Directory): Promise<number> {
  const sources = await readSources(sql);
  let events = 0;
  for (const cause of causes) {
    const source = sources[sourceIdOf(cause.id)];
    if (source === undefined || cause.account === null || cause.store === null) continue;
    if (mapStore(after, source.name, cause.account, cause.store).kind === "mapped") events += cause.events;
  }
  return events;
}
