import { UsageError } from "../base/errors.js";
import type { Lake } from "../lake/lake.js";
import { causeOfDoubt } from "../ownership/holding.js";
import type { Row } from "../ownership/row.js";
import { tenantsOf } from "../ownership/settle.js";
import { trace } from "../ownership/trace.js";
import { isErasedStore, type View } from "../ownership/window.js";
import type { Registries } from "../registry/directory.js";
import { lookUp } from "../registry/look-up.js";
import { isErasedKey } from "../rows/keys.js";
import type { Fetcher } from "../state/fetcher.js";
import { readHeld } from "../state/held.js";
import { readRegistries } from "../state/registries.js";
import type { Sql } from "../state/sql.js";
import { keyFromParts } from "../values/key.js";
import { lacksMapping } from "./causes.js";
import { type Control, selectSources } from "./control.js";
import { isInQuarantine, linkOf, ownerlessBy, parentsOf, unplacedOf } from "./explain-chain.js";
import { Claimants } from "./explain-claims.js";
import { NOT_LOADED } from "./explain-loaded.js";
import { describeOwners, waysOf } from "./explain-owners.js";
import { ERASED, type Facts, summarize } from "./explain-summary.js";
import type { Explanation, Loaded, NoOwner, Owner } from "./explanation.js";
import { recordOf } from "./held.js";
import { findTyped, keyColumnsOf, scopesNamed } from "./row-key.js";
import { groupOf, type HeldGroup } from "./status.js";
import { SourceReader } from "./view.js";

const MAX_HELD_LISTED = 20;
const MENDED = 'That has been mended since. The running pipeline, or the next "tenant-cdc run", carries it out.';

interface RowQuery {
  readonly table: string;
  /** One value for each key column. */
  readonly key: readonly string[];
  readonly source?: string;
  readonly account?: string;
  /** Lists only this tenant's among the row's owners. */
  readonly tenant?: string;
}

/** What the rows of one source are explained from. */
interface Reading {
  readonly state: Sql;
  readonly lake: Lake;
  readonly registries: Registries;
  readonly view: View;
  readonly claimants: Claimants;
}

/** Tells where a row is and why. Gives one answer for each source and account that has the key. */
export async function explainRow(control: Control, lake: Lake, query: RowQuery): Promise<Explanation[]> {
  const { config, state } = control;
  const columns = keyColumnsOf(config, query.table);
  // A key of several columns may also be given as the lists show it.
  const asListed =
    columns.length > 1 && query.key.length === 1 && query.key[0]?.startsWith("[") ? query.key[0] : undefined;
  if (asListed === undefined && query.key.length !== columns.length) {
    throw new UsageError(`The key of ${query.table} is ${columns.join(", ")}. Give one value for each column.`);
  }
  const key = asListed ?? keyFromParts(query.key);
  const registries = await readRegistries(state);
  if (query.tenant !== undefined && !registries.tenants.has(query.tenant)) {
    throw new UsageError(`No store is mapped to "${query.tenant}". "tenant-cdc mappings list" shows the tenants.`);
  }
  const explanations: Explanation[] = [];
  for (const source of await selectSources(state, config, query.source)) {
    const [view, fetcher] = (await SourceReader.open(state, source, registries.directory)).view();
    const reading = { state, lake, registries, view, claimants: new Claimants(state, view, fetcher) };
    for (const row of await findRows(view, fetcher, query, key, columns)) {
      explanations.push({ ...(await explain(reading, row, query.tenant)), key: isErasedKey(row.key) ? key : row.key });
    }
  }
  return explanations;
}

async function findRows(
  view: View,
  fetcher: Fetcher,
  query: RowQuery,
  key: string,
  columns: readonly string[],
): Promise<Row[]> {
  const scopes = scopesNamed(view, query.table, query.account);
  await fetcher.leading(1, () =>
    fetcher.byKey((want) => {
      for (const scope of scopes) want(scope, key);
    }),
  );
  return scopes.flatMap((scope) => findTyped(view, scope, key, columns) ?? []);
}

async function explain(reading: Reading, row: Row, onlyTenant: string | undefined): Promise<Explanation> {
  const { state, lake, registries, view, claimants } = reading;
  const { catalog, directory } = view;
  const { source, sourceId } = catalog;
  const account = row.scope.account.name;
  const link = linkOf(view, row);
  const cause = isInQuarantine(row) ? causeOfDoubt(catalog, row) : row.cause;
  const group = cause && groupOf(cause, source);
  const { kind } = trace(row);
  // An erased or discarded row has a tenant only to place its children, and a filtered one has a store only for an erasure.
  const withheld = isErasedKey(row.key) || link.outcome === "discarded" || (kind === "filtered" && !row.held);
  const all = withheld ? [] : waysOf(view, row);
  const ways = row.copies === null || onlyTenant === undefined ? all : all.filter((way) => way.tenant === onlyTenant);
  const owners = await describeOwners(view, { state, lake, directory }, claimants, row, ways);
  const tenant = withheld ? undefined : registries.tenants.get(row.tenant ?? "");
  const mapping = directory
    .mappingsOf(source, account, row.store ?? "")
    .find(({ tenant_id }) => tenant_id === (row.tenant ?? ""));
  const held = await readHeld(state, { sourceId, rowId: row.id }, 0, MAX_HELD_LISTED);
  const facts: Facts = {
    ...link,
    source,
    source_account_id: account || null,
    parents: parentsOf(row).map((parent) => linkOf(view, parent)),
    rule: kind === "store" || kind === "claimed" || kind === "shared" ? kind : null,
    store_guid: row.store,
    company_id: tenant?.companyId ?? null,
    tenant_id: tenant?.tenantId ?? null,
    tenant_database: (tenant && directory.registrationOf(tenant.tenantId)?.tenant_database) ?? null,
    mapping_revision: mapping?.revision ?? null,
    ...loadedInAll(owners, ways.length),
    owners,
    more_owners: ways.length - owners.length,
    tenant_count: tenantsOf(row).length,
    no_owner: await noOwnerOf(reading, row),
    unplaced: unplacedOf(view, row),
    root_cause: group && isMended(view, group) ? { ...group, fix: MENDED } : group,
    held_events: held.map((event) => recordOf(event, source)).map(({ body, ...rest }) => rest),
  };
  const erased = isErasedKey(row.key) || (link.outcome === "ignored" && isErasedStore(view, account, row.store));
  return { ...facts, summary: erased ? ERASED : summarize(facts, cause?.problem) };
}

/** A row is loaded once every tenant of it has loaded it. Nothing is known of the owners that are not listed. */
function loadedInAll(listed: readonly Owner[], total: number): Loaded {
  const owners = listed.filter(({ tenant_id }) => tenant_id !== null);
  if (owners.length === 0) return NOT_LOADED;
  if (owners.some(({ loaded }) => loaded === false))
    return { loaded: false, load_error: owners.find(({ load_error }) => load_error !== null)?.load_error ?? null };
  return { loaded: listed.length === total && owners.every(({ loaded }) => loaded) ? true : null, load_error: null };
}

async function noOwnerOf({ view, claimants }: Reading, row: Row): Promise<NoOwner | null> {
  const found = ownerlessBy(row);
  if (found === null) return null;
  const { reason, by } = found;
  const { table, key } = linkOf(view, by);
  return { reason, table, key, idle_claim: reason === "unclaimed" ? await claimants.idleClaimOn(by) : null };
}

/** Whether a command has already given the missing mapping, and no router has got to it yet. */
function isMended({ directory }: View, group: HeldGroup): boolean {
  if (!lacksMapping(group)) return false;
  return lookUp(directory, group.source, group.source_account_id ?? "", group.store_guid ?? "").kind !== "unmapped";
}
