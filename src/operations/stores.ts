import { UsageError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import { inForce } from "../registry/directory.js";
import { checkLength, checkMappings, describeStore, type Proposal } from "../registry/rules.js";
import { audit } from "../state/audit.js";
import { readCauses } from "../state/catalog.js";
import { addChore } from "../state/chores.js";
import { addIntent } from "../state/intents.js";
import { interruptRouters } from "../state/meta.js";
import { readMappingHistory, readMappings, readRegistered, type StoredMapping } from "../state/registries.js";
import { readSource, sourceIdOf } from "../state/sources.js";
import { canonical, storable, unquoted } from "../values/key.js";
import { sameStore } from "../values/key-value.js";
import { type Control, requireSource, shellWord } from "./control.js";
import { type NotPurged, ownersOf, readNotPurged, storeOf } from "./history.js";
import { matching, revise } from "./mappings.js";
import { refuseSplitAccount } from "./refusals.js";

interface StoreName {
  readonly source: string;
  readonly store: string;
  /** Needed only if several accounts have the store. */
  readonly account?: string;
}

function onlyAccount(accounts: readonly string[], store: string): string | undefined {
  const distinct = [...new Set(accounts)];
  if (distinct.length <= 1) return distinct[0];
  throw new UsageError(`Several accounts have store ${store}: ${distinct.map(shellWord).join(", ")}. Pass --account.`);
}

/** The mappings that a command on a store may mean. */
function candidates({ sources }: Config, all: readonly StoredMapping[], name: StoreName): readonly StoredMapping[] {
  const { source, store, account } = name;
  const mappings = matching(all, { source, store });
  if (sources.get(source)?.account !== undefined) return mappings;
  const counting = inForce(mappings);
  if (counting.length > 0 && matching(counting, { account }).length === 0) {
    // Changing another would make the store ambiguous, and quarantine its events.
    throw new UsageError(
      `Source ${source} declares no account, and store ${store} has a mapping. Leave out --account.`,
    );
  }
  return counting;
}

interface Move extends StoreName {
  readonly tenant: string;
  readonly history: "keep" | "purge";
  /** For a tenant that no mapping has named yet. The default is the store's present company. */
  readonly company?: string;
  /** The earlier owner to purge, once the store is with `tenant`. The default is the last. */
  readonly from?: string;
}

export interface Moved {
  readonly source: string;
  readonly account: string;
  readonly store: string;
  readonly from: string;
  readonly to: string;
  readonly history: Move["history"];
  readonly revision: number;
  /** False if the store was with `to` already, so that only history goes. */
  readonly moves_rows: boolean;
  /** Null when history is kept. */
  readonly not_purged: NotPurged | null;
}

/** Gives a store and its rows to another tenant. */
export function moveStore({ config, state, actor }: Control, move: Move): Promise<Moved> {
  const { source, tenant, history } = move;
  requireSource(config, source);
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    const registered = await readRegistered(sql);
    const found = matching(candidates(config, registered.mappings, move), { account: move.account });
    onlyAccount(
      found.map((mapping) => mapping.source_account_id),
      move.store,
    );
    // Release 0.1.0 could map one store in several spellings, which then move together.
    const old = found.find(({ tenant_id }) => tenant_id !== tenant) ?? found[0];
    const name = old && storeOf(config, old);
    // A purge is often thought of only after the store has been ignored, or moved with its history kept.
    const owners = (name ? ownersOf(await readMappingHistory(sql), name) : []).filter(
      ({ tenant_id }) => tenant_id !== tenant,
    );
    const former = owners.findLast(({ tenant_id }) => tenant_id === (move.from ?? tenant_id));
    if (old !== undefined && move.from !== undefined) {
      if (old.tenant_id !== tenant) {
        throw new UsageError(`Tenant ${tenant} does not have ${describeStore(old)} yet. Move it without --from first.`);
      }
      if (former === undefined) {
        const next = '"tenant-cdc mappings history" lists them.';
        throw new UsageError(`"${move.from}" is no earlier owner of ${describeStore(old)}. ${next}`);
      }
    }
    if (old?.tenant_id === tenant && (history === "keep" || former === undefined)) {
      throw new UsageError(`Tenant ${tenant} already has ${describeStore(old)}.`);
    }
    if (old?.tenant_id === tenant && former?.status === "erased") {
      const next = 'To purge an owner before it, pass --from. "tenant-cdc mappings history" lists them.';
      throw new UsageError(`Tenant ${former.tenant_id} was erased, so it keeps no history. ${next}`);
    }
    if (old === undefined || name === undefined || former === undefined || former.status === "erased") {
      throw new UsageError(`No tenant has store ${move.store} of ${source}. Map it with "tenant-cdc mappings import".`);
    }
    const known = registered.tenants.find(({ tenantId }) => tenantId === tenant);
    if (known === undefined && !registered.registrations.some(({ tenant_id }) => tenant_id === tenant)) {
      throw new UsageError(`There is no tenant "${tenant}". Register it with "tenant-cdc tenants import" first.`);
    }
    const { source_account_id: account, store_guid: store, tenant_id: from } = former;
    const loser = registered.tenants.find(({ tenantId }) => tenantId === from);
    const company_id = move.company ?? known?.companyId ?? loser?.companyId ?? former.company_id;
    const change: Proposal = { ...old, company_id, tenant_id: tenant, status: "active", origin: "mappings move" };
    const moves_rows = old.tenant_id !== tenant;
    // A purge of an earlier owner leaves the mapping alone, so a store that is erased or switched off stays so.
    const changes = moves_rows ? found.map(({ store_guid }) => ({ ...change, store_guid })) : [];
    for (const one of changes) refuseSplitAccount(one, registered.mappings);
    checkMappings(changes, registered);
    const revision = await revise(sql, changes);
    const record = await readSource(sql, source);
    if (history === "purge" && record !== undefined && !loser?.erased) {
      const choreId = await addChore(sql, from, { kind: "purge", source, account, store });
      await addIntent(sql, record.id, { kind: "follow_mappings" }, choreId);
    }
    const not_purged = history === "purge" ? await readNotPurged(sql, name, tenant, from) : null;
    const moved = { source, account, store, from, to: tenant, history, revision, moves_rows, not_purged };
    await audit(sql, actor, "mappings move", moved);
    return moved;
  });
}

interface IgnoredStore {
  readonly source: string;
  readonly account: string;
  readonly store: string;
  /** The tenant that loses the store's rows. */
  readonly from: string | null;
  /** Whether a mapping or held event names it. If not, it may be misspelt. */
  readonly known: boolean;
  readonly revision: number;
}

/** Marks a store as deliberately nobody's. */
export function ignoreStore({ config, state, actor }: Control, name: StoreName): Promise<IgnoredStore> {
  const { source } = name;
  const store = canonical(unquoted(name.store));
  requireSource(config, source);
  if (name.store.trim() === "")
    throw new UsageError('The store is blank. "tenant-cdc status" names those that are held.');
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    const rule = config.sources.get(source)?.account;
    const mapped = candidates(config, await readMappings(sql), name);
    const record = await readSource(sql, source);
    const held = (await readCauses(sql)).filter(
      (cause) => sourceIdOf(cause.id) === record?.id && sameStore(cause.store, store),
    );
    const seen = [
      ...mapped.map((mapping) => mapping.source_account_id),
      ...held.flatMap(({ account }) => account || []),
    ];
    const only = rule === undefined ? "" : "value" in rule ? storable(rule.value) : undefined;
    const account = name.account === undefined ? (onlyAccount(seen, store) ?? only) : storable(unquoted(name.account));
    if (account === undefined || (account === "" && rule !== undefined)) {
      throw new UsageError(`No mapping or held event tells whose store ${store} is. Pass --account.`);
    }
    const spellings = mapped.filter((mapping) => mapping.source_account_id === account);
    const [old] = spellings;
    if (old?.status === "erased") throw new UsageError(`The ${describeStore(old)} was erased, and is ignored already.`);
    const identity = { source, source_account_id: account, store_guid: store };
    checkLength({ ...identity, origin: "mappings ignore" });
    const nobodys = { ...identity, company_id: "", tenant_id: "", status: "ignored", origin: "" } as const;
    const revision = await revise(
      sql,
      old ? spellings.map(({ store_guid }) => ({ ...nobodys, store_guid })) : [nobodys],
    );
    const ignored = { source, account, store, from: old?.tenant_id || null, revision };
    await audit(sql, actor, "mappings ignore", ignored);
    return { ...ignored, known: rule === undefined ? mapped.length + held.length > 0 : seen.includes(account) };
  });
}
