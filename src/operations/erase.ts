import { UsageError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import type { Lake } from "../lake/lake.js";
import { AREAS, areaPrefix } from "../lake/paths.js";
import type { Row } from "../ownership/row.js";
import { isErasedStore } from "../ownership/window.js";
import { Directory, type Mapping, storeNameOf } from "../registry/directory.js";
import { BehindMark, Comparison } from "../restore/mark.js";
import { storesOfHeld } from "../router/feed.js";
import { type AuditEntry, audit, readAudit } from "../state/audit.js";
import { readCatalog } from "../state/catalog.js";
import { addChore, dropChores, type NotErased, readChores } from "../state/chores.js";
import { readHeld } from "../state/held.js";
import { addIntentForAll } from "../state/intents.js";
import { interruptRouters, nextRevision } from "../state/meta.js";
import {
  type DatabaseName,
  readFormerCompanies,
  readFormerDatabases,
  readMappingHistory,
  readRegistrations,
  readRegistries,
  reviseMappings,
  reviseRegistrations,
} from "../state/registries.js";
import { tenantsOfStore } from "../state/rows.js";
import { readSource, readSources } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import { markErased, readLoad } from "../state/tenant-loads.js";
import { type Control, requireTenant } from "./control.js";
import { type KeptHistory, readKeptHistory } from "./history.js";
import { TenantRowsOpener } from "./tenant-rows.js";
import { SourceReader } from "./view.js";

export interface ErasurePlan {
  readonly tenant: string;
  readonly company: string;
  readonly stores: readonly string[];
  readonly warehouse: string | null;
  readonly database: string | null;
  /** Each goes too, unless it is gone or has since become another tenant's. */
  readonly former_databases: readonly DatabaseName[];
  readonly images: number;
  /** Claimed and shared rows. They leave the tenant, and their images stay, as they are not its alone. */
  readonly shared_rows: number;
  readonly held_events: number;
  readonly lake_objects: number;
  /** Held events that may be the tenant's or another's. They stay. */
  readonly undecided: readonly Undecided[];
  readonly kept_history: readonly KeptHistory[];
}

/** Held events of one root cause, whose store nothing tells yet. */
export interface Undecided {
  readonly source: string;
  readonly cause: string;
  readonly reason: string;
  readonly table: string | null;
  readonly events: number;
}

/** What erasing a tenant would remove. Changes nothing. */
export async function planErasure(control: Control, lake: Lake, tenantId: string): Promise<ErasurePlan> {
  const { config, state } = control;
  const { tenant } = await requireTenant(state, tenantId);
  const mappings = await erasedMappings(state, config, tenantId);
  await refuseLostMoves(state, lake, tenantId, mappings);
  const registries = await readRegistries(state);
  const replaced = new Set(mappings.map(storeNameOf));
  const kept = registries.directory.mappings.filter((mapping) => !replaced.has(storeNameOf(mapping)));
  const directory = new Directory([...kept, ...mappings], []);
  const [registration] = await readRegistrations(state, tenantId);

  let images = 0;
  let shared_rows = 0;
  const rows = await new TenantRowsOpener(state).open(tenantId);
  const goes = ({ scope, store }: Row, source: string): boolean =>
    directory.isErased(source, scope.account.name, store ?? "");
  for (const table of rows.tables) {
    for await (const page of rows.pages(table, goes)) {
      const joint = page.filter(([, row]) => row.copies !== null).length;
      shared_rows += joint;
      images += page.length - joint;
    }
  }
  let objects = 0;
  for (const owner of [tenant, ...(await readFormerCompanies(state, tenant))]) {
    for (const area of AREAS) for await (const _ of lake.list(areaPrefix(owner, area))) objects++;
  }
  return {
    tenant: tenantId,
    company: tenant.companyId,
    stores: mappings.map(({ store_guid }) => store_guid),
    warehouse: registration?.warehouse ?? null,
    database: registration?.tenant_database ?? null,
    former_databases: await readFormerDatabases(state, tenantId),
    images,
    shared_rows,
    lake_objects: objects,
    ...(await surveyHeld(state, directory, mappings)),
    kept_history: await readKeptHistory(state, config, mappings),
  };
}

/** A restored state may have forgotten that a store left the tenant, or came to it. An erasure cannot be undone. */
async function refuseLostMoves(sql: Sql, lake: Lake, tenantId: string, mappings: readonly Mapping[]): Promise<void> {
  const own = new Set(mappings.map(storeNameOf));
  const lost = (await Comparison.read(sql, lake)).lost.filter(({ kind, about, says }) => {
    const { source = "", account = "", store = "" } = about;
    const isOwn = own.has(storeNameOf({ source, source_account_id: account, store_guid: store }));
    return kind === "mapping"
      ? isOwn !== (says.tenant === tenantId)
      : kind === "owner" && (isOwn || about.tenant === tenantId);
  });
  if (lost.length > 0) throw new BehindMark({ lost, damaged: [] });
}

/** The tenant's mappings as an erasure leaves them. An ignored store keeps its images, so it goes with its last tenant. */
async function erasedMappings(sql: Sql, config: Config, tenantId: string): Promise<Mapping[]> {
  const owned = (await readMappingHistory(sql)).filter(({ status }) => status !== "ignored");
  const last = [...new Map(owned.map((mapping) => [storeNameOf(mapping), mapping])).values()];
  const directory = new Directory(last, []);
  const erased: Mapping[] = [];
  for (const mapping of last.filter(({ tenant_id }) => tenant_id === tenantId)) {
    const declaresAccount = config.sources.get(mapping.source)?.account !== undefined;
    if (declaresAccount || (await hasStore(sql, directory, mapping))) erased.push({ ...mapping, status: "erased" });
  }
  return erased;
}

/** On a source that declares no account, another tenant's mapping may name the same store under another. */
async function hasStore(sql: Sql, directory: Directory, { source, store_guid, tenant_id }: Mapping): Promise<boolean> {
  const owners = directory.mappingsOf(source, "", store_guid).filter((one) => one.tenant_id !== "");
  const own = owners.find((one) => one.tenant_id === tenant_id);
  const rival = owners.find((one) => one.tenant_id !== tenant_id && one.status !== "erased");
  if (own === undefined || rival === undefined) return own !== undefined;
  if (own.status === "active") {
    const next = 'Switch the wrong mapping off with "tenant-cdc mappings import" first.';
    throw new UsageError(`Store ${store_guid} is mapped to both ${tenant_id} and ${rival.tenant_id}. ${next}`);
  }
  const record = await readSource(sql, source);
  const holders = record ? await tenantsOfStore(sql, await readCatalog(sql, record), "", store_guid) : [];
  return holders.includes(tenant_id);
}

/** Asks the router's own rule, given the registries as the erasure will leave them. */
async function surveyHeld(
  state: Sql,
  directory: Directory,
  erased: readonly Mapping[],
): Promise<Pick<ErasurePlan, "held_events" | "undecided">> {
  let held_events = 0;
  const undecided: Undecided[] = [];
  for (const source of await readSources(state)) {
    const accounts = erased.flatMap((one) => (one.source === source.name ? one.source_account_id : []));
    if (accounts.length === 0) continue;
    const reader = await SourceReader.open(state, source, directory);
    const decided = new Map<number | null, number>();
    for (let after: number | undefined = 0; after !== undefined; ) {
      const [view, fetcher] = reader.view();
      const page = await readHeld(state, { sourceId: source.id, parked: false, unfolded: true }, after, 500);
      const stores = await storesOfHeld(fetcher, view, page);
      for (const [{ account, causeId }, store] of stores) {
        if (store !== null) decided.set(causeId, (decided.get(causeId) ?? 0) + 1);
        if (isErasedStore(view, account, store)) held_events++;
      }
      after = stores.at(-1)?.[0].id;
    }
    for (const { id, reason, account, store, table, events: all } of reader.catalog.causes.values()) {
      const events = all - (decided.get(id) ?? 0);
      if (store !== null) held_events += directory.isErased(source.name, account ?? "", store) ? events : 0;
      else if (events > 0 && (!account || accounts.includes(account))) {
        undecided.push({ source: source.name, cause: String(id), reason, table, events });
      }
    }
  }
  return { held_events, undecided };
}

/** From this commit on, the tenant gets nothing. The routers then drop its images, and a loader removes the rest. */
export function startErasure({ config, state, actor }: Control, plan: ErasurePlan): Promise<void> {
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    await requireTenant(sql, plan.tenant);
    const stamp = { revision: await nextRevision(sql), created_at: Date.now() };
    await reviseMappings(sql, await erasedMappings(sql, config, plan.tenant), stamp);
    const registrations = await readRegistrations(sql, plan.tenant);
    await reviseRegistrations(
      sql,
      registrations.map((one) => ({ ...one, active: false })),
      stamp,
    );
    await markErased(sql, plan.tenant);
    await dropChores(sql, plan.tenant);
    await addIntentForAll(
      sql,
      { kind: "erase" },
      await addChore(sql, plan.tenant, { kind: "erase", receipt: { actor, plan } }),
    );
    await audit(sql, actor, "tenants erase", { tenant: plan.tenant, revision: stamp.revision });
  });
}

export interface Receipt extends Omit<AuditEntry, "action" | "detail"> {
  readonly plan: ErasurePlan;
  /** The erasure is complete only if this is empty. */
  readonly not_erased: readonly NotErased[];
}

/** Has a loader try again what an erasure left. It ends in a new receipt. */
export function repeatErasure({ state, actor }: Control, { plan }: Receipt): Promise<void> {
  return state.transaction(async (sql) => {
    await dropChores(sql, plan.tenant);
    await addChore(sql, plan.tenant, { kind: "erase", receipt: { actor, plan } });
  });
}

type ErasureState =
  | { readonly stage: "not_started" }
  | { readonly stage: "under_way"; readonly error: string | null }
  | { readonly stage: "done"; readonly receipt: Receipt };

export async function readErasure({ state }: Control, tenantId: string): Promise<ErasureState> {
  const load = await readLoad(state, tenantId);
  if (!load?.erased) return { stage: "not_started" };
  const [chore] = await readChores(state, tenantId);
  if (chore !== undefined) {
    // A router that cannot reach its source does not get to its tasks.
    const stuck = chore.waits_for_routers && (await readSources(state)).find(({ error }) => error !== null);
    return { stage: "under_way", error: stuck ? `Source ${stuck.name} fails: ${stuck.error}` : load.error };
  }
  let receipt: Receipt | undefined;
  for await (const { id, at, actor, detail } of readAudit(state, ["tenant erased", "tenant partly erased"])) {
    // A receipt of format 1 has none of these.
    const {
      not_erased,
      undecided = [],
      kept_history = [],
      shared_rows = 0,
      ...rest
    } = detail as unknown as ErasurePlan & Pick<Receipt, "not_erased">;
    if (rest.tenant === tenantId)
      receipt = { id, at, actor, plan: { ...rest, shared_rows, undecided, kept_history }, not_erased };
  }
  if (receipt !== undefined) return { stage: "done", receipt };
  throw new UsageError(`Tenant ${tenantId} was erased, but its receipt is no longer in the audit log.`);
}
