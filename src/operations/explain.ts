import { UsageError } from "../base/errors.js";
import { forEachChange } from "../delivery/changes.js";
import type { Lake } from "../lake/lake.js";
import type { RowName } from "../model/change.js";
import { causeOfDoubt } from "../ownership/holding.js";
import { mapStore } from "../ownership/resolve.js";
import type { Row } from "../ownership/row.js";
import { trace } from "../ownership/trace.js";
import type { View } from "../ownership/window.js";
import type { Registries } from "../registry/directory.js";
import { isErasedKey } from "../rows/keys.js";
import type { Scope } from "../rows/scope.js";
import { readBatches } from "../state/batches.js";
import { readFailedRow } from "../state/failed-rows.js";
import { readHeld } from "../state/held.js";
import { readRegistries } from "../state/registries.js";
import { readLoad } from "../state/tenant-loads.js";
import { keyFromParts, storable, unquoted } from "../values/key.js";
import { type Control, selectSources } from "./control.js";
import { type HeldRecord, recordOf } from "./held.js";
import { lacksMapping } from "./map-cause.js";
import { groupOf, type HeldGroup, tenantStatus } from "./status.js";
import { SourceReader } from "./view.js";

type RowOutcome =
  "routed" | "parked" | "quarantined" | "deleted" | "discarded" | "ignored" | "unmapped" | "not_received";

interface ChainLink {
  readonly table: string;
  readonly key: string;
  readonly outcome: RowOutcome;
  /** The value of the row's own store column. */
  readonly own_store: string | null;
}

export interface Explanation extends ChainLink {
  readonly source: string;
  readonly source_account_id: string | null;
  /** The parents, nearest first, up to the one that gives the store or holds the row up. */
  readonly parents: readonly ChainLink[];
  /** Where the row is now. A held row stays where it was. */
  readonly store_guid: string | null;
  readonly company_id: string | null;
  readonly tenant_id: string | null;
  readonly tenant_database: string | null;
  readonly mapping_revision: number | null;
  /** Whether the tenant's warehouse has the row's last routed change. Null if too many batches wait to tell. */
  readonly loaded: boolean | null;
  /** Why it is not loaded. */
  readonly load_error: string | null;
  readonly root_cause: HeldGroup | null;
  /** The first 20, without their bodies. */
  readonly held_events: readonly Omit<HeldRecord, "body">[];
  /** All of this in a sentence or two. */
  readonly summary: string;
}

type Reading = View & { readonly registries: Registries };

interface RowQuery {
  readonly table: string;
  /** One value for each key column. */
  readonly key: readonly string[];
  readonly source?: string;
  readonly account?: string;
}

/** Tells where a row is and why. Gives one answer for each source and account that has the key. */
export async function explainRow(control: Control, lake: Lake, query: RowQuery): Promise<Explanation[]> {
  const { config, state } = control;
  const columns = config.tables.get(query.table)?.key;
  if (columns === undefined) {
    throw new UsageError(`"${query.table}" is not under tables. Use one of: ${[...config.tables.keys()].join(", ")}.`);
  }
  // A key of several columns may also be given as the lists show it.
  const asListed =
    columns.length > 1 && query.key.length === 1 && query.key[0]?.startsWith("[") ? query.key[0] : undefined;
  if (asListed === undefined && query.key.length !== columns.length) {
    throw new UsageError(`The key of ${query.table} is ${columns.join(", ")}. Give one value for each column.`);
  }
  const key = asListed ?? keyFromParts(query.key);
  const registries = await readRegistries(state);
  const explanations: Explanation[] = [];
  for (const source of await selectSources(state, config, query.source)) {
    const [view, fetcher] = (await SourceReader.open(state, source, registries.directory)).view();
    const scopes = [...view.catalog.scopes.values()].filter(
      ({ table, account }) =>
        table === query.table && (query.account === undefined || account.name === storable(unquoted(query.account))),
    );
    const window = { ...view, registries };
    await fetcher.leading(1, () =>
      fetcher.byKey((want) => {
        for (const scope of scopes) want(scope, key);
      }),
    );
    // People type a key without its padding, and a UUID whatever its column's type.
    const typed = (scope: Scope): Row | undefined =>
      window.rows.find(
        scope,
        key,
        undefined,
        columns.map(() => "char"),
      );
    for (const row of scopes.flatMap((scope) => window.rows.find(scope, key) ?? typed(scope) ?? [])) {
      explanations.push({ ...(await explain(control, lake, window, row)), key: isErasedKey(row.key) ? key : row.key });
    }
  }
  return explanations;
}

function linkOf(window: Reading, row: Row): ChainLink {
  const key = isErasedKey(row.key) ? "(erased)" : row.key;
  return { table: row.table, key, outcome: outcomeOf(window, row), own_store: row.ownStore };
}

function isInQuarantine({ doubts, isUnseen }: Row): boolean {
  return Boolean(doubts?.regressed || doubts?.invalid || (isUnseen && doubts?.outdated?.causeId));
}

function outcomeOf({ directory, catalog }: Reading, row: Row): RowOutcome {
  if (isInQuarantine(row)) return "quarantined";
  if (row.isUnseen) return "not_received";
  if (row.held !== null) return trace(row).kind === "waiting" ? "parked" : "quarantined";
  if (isErasedKey(row.key)) return "ignored";
  if (row.store !== null && mapStore(directory, catalog.source, row.scope.account.name, row.store).kind === "ignored")
    return "ignored";
  if (row.live === null) return row.exists ? "discarded" : "deleted";
  return row.tenant === null ? "unmapped" : "routed";
}

async function explain(control: Control, lake: Lake, window: Reading, row: Row): Promise<Explanation> {
  const { catalog, directory, registries } = window;
  const { source, sourceId } = catalog;
  const account = row.scope.account.name;
  const link = linkOf(window, row);
  const parents: ChainLink[] = [];
  for (let child = row; child.ownStore === null && child.parent !== null; child = child.parent) {
    parents.push(linkOf(window, child.parent));
  }
  const cause = isInQuarantine(row) ? causeOfDoubt(catalog, row) : row.cause;
  const group = cause && groupOf(cause, source);
  const root_cause = group && isMended(window, group) ? { ...group, fix: MENDED } : group;
  // An erased or discarded row has a tenant only to place its children.
  const withheld = isErasedKey(row.key) || link.outcome === "discarded";
  const tenant = withheld ? undefined : registries.tenants.get(row.tenant ?? "");
  const mapping = directory
    .mappingsOf(source, account, row.store ?? "")
    .find(({ tenant_id }) => tenant_id === (row.tenant ?? ""));
  const name = { source, account, table: row.table, key: row.key };
  const [loaded, load_error] = tenant ? await loadOf(control, lake, window, tenant.tenantId, name) : [false, null];
  const held = await readHeld(control.state, { sourceId, rowId: row.id }, 0, 20);
  const facts: Omit<Explanation, "summary"> = {
    ...link,
    source,
    source_account_id: account || null,
    parents,
    store_guid: row.store,
    company_id: tenant?.companyId ?? null,
    tenant_id: tenant?.tenantId ?? null,
    tenant_database: (tenant && directory.registrationOf(tenant.tenantId)?.tenant_database) ?? null,
    mapping_revision: mapping?.revision ?? null,
    loaded,
    load_error,
    root_cause,
    held_events: held.map((event) => recordOf(event, source)).map(({ body, ...rest }) => rest),
  };
  const erased =
    isErasedKey(row.key) || (link.outcome === "ignored" && directory.isErased(source, account, row.store ?? ""));
  return { ...facts, summary: erased ? ERASED : summarize(facts, row.live !== null) };
}

/** Whether a command has already given the missing mapping, and no router has got to it yet. */
function isMended({ directory }: Reading, group: HeldGroup): boolean {
  if (!lacksMapping(group)) return false;
  const { kind } = mapStore(directory, group.source, group.source_account_id ?? "", group.store_guid ?? "");
  return kind === "mapped" || kind === "ignored";
}

const MENDED = 'That has been mended since. The running pipeline, or the next "tenant-cdc run", carries it out.';
const ERASED = "This row belongs to a store that was erased, and none of its values is kept.";
const MAX_BATCHES_SEARCHED = 500;

async function loadOf(
  { state }: Control,
  lake: Lake,
  { directory }: Reading,
  tenantId: string,
  name: RowName,
): Promise<[loaded: boolean | null, error: string | null]> {
  const load = await readLoad(state, tenantId);
  if (load === undefined) return [false, null];
  const pending = await readBatches(state, tenantId, load.loaded_sequence, MAX_BATCHES_SEARCHED);
  let waits = load.must_clear === 1;
  await forEachChange({ state, lake }, load.tenant, pending, ({ source, account, table, key }) => {
    waits ||= key === name.key && table === name.table && account === name.account && source === name.source;
  });
  const { error } = tenantStatus(tenantId, load, directory.registrationOf(tenantId), 0);
  if (waits) return [false, error === null ? "Its batch waits to be loaded." : `Its tenant is blocked. ${error}`];
  const failed = await readFailedRow(state, tenantId, name);
  if (failed) return [false, `It failed: ${failed.cause} Afterwards run "tenant-cdc batches retry ${tenantId}".`];
  return [pending.length < MAX_BATCHES_SEARCHED ? true : null, null];
}

function summarize(row: Omit<Explanation, "summary">, live: boolean): string {
  const { outcome, parents, root_cause, store_guid, tenant_id, loaded, load_error } = row;
  if (root_cause !== null) {
    const blockers = parents.slice(
      0,
      parents.findLastIndex((link) => /parked|quarantined|not_received/.test(link.outcome)) + 1,
    );
    const waits =
      outcome === "parked" ? blockers.map(({ table, key }) => `waits for ${table} ${key}, which `).join("") : "";
    const end =
      root_cause.reason === "missing_parent" ? "has not been received" : `is quarantined because ${root_cause.detail}`;
    const stays = live && tenant_id !== null ? ` Its earlier version stays in tenant ${tenant_id}.` : "";
    return `This row ${waits}${end}.${stays} ${root_cause.fix}`;
  }
  if (outcome === "not_received") return "No event of this row has been received, but a child names it.";
  if (outcome === "ignored") {
    return `This row is in store ${store_guid}, which is ignored. To load it, map the store with "tenant-cdc mappings import FILE".`;
  }
  if (outcome === "unmapped") return `This row is in store ${store_guid}, and is loaded as soon as that is mapped.`;
  if (outcome === "discarded") return "This row's newest event was discarded, and no tenant holds it.";
  if (tenant_id === null) return "This row is deleted, and no tenant held it.";
  const where =
    outcome === "deleted"
      ? `was deleted from tenant ${tenant_id}`
      : `belongs to tenant ${tenant_id}, by store ${store_guid}`;
  return `This row ${where}. ${load_error ?? (loaded ? "That is loaded." : "Its tenant has a backlog of batches.")}`;
}
