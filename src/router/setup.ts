import { UsageError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import type { AccountRule, Moved } from "../config/fields.js";
import type { Table } from "../config/tables.js";
import { encodedNumbers } from "../decode/identity.js";
import { firstHomeOf, IgnoredTables } from "../decode/table-names.js";
import type { Rules } from "../ownership/window.js";
import { type Scope, schemasOf } from "../rows/catalog.js";
import { addIntent } from "../state/intents.js";
import { readMemory, resetScopes } from "../state/memory.js";
import { interruptRouters } from "../state/meta.js";
import { hasOwnedRows, resetRows } from "../state/rows.js";
import { addSource, readSources, type SourceRecord, saveSetup } from "../state/sources.js";
import type { Sql, State } from "../state/sql.js";
import type { Encoding } from "../values/encoding.js";
import { keepsAccounts } from "./account-change.js";

export type RoutingConfig = Pick<Config, "tables" | "ignore_tables"> & {
  readonly sources: ReadonlyMap<string, Stream>;
};

interface Stream {
  readonly account?: AccountRule;
  readonly order?: "arrival";
  readonly moved?: readonly Moved[];
}

interface Definition extends Pick<Table, "key" | "store" | "parent" | "schema"> {
  readonly name: string;
  /** The declared types that decide which row or store a value names. */
  readonly numbers: readonly (readonly [column: string, Encoding])[];
  /** Absent in format 1. */
  readonly columns?: readonly (readonly [column: string, type: string])[];
}

/** The part of the configuration that routing depends on, as a source last ran with it. */
interface Setup extends Omit<Stream, "account"> {
  readonly account: AccountRule | null;
  readonly tables: readonly Definition[];
  readonly ignored: readonly string[];
  /** Tables that have left the configuration. Their rows are still there, and still follow their parents. */
  readonly former: readonly Definition[];
}

function setupOf(config: RoutingConfig, source: string, before: Setup | undefined): Setup {
  const tables = [...config.tables].map(([name, table]): Definition => {
    const { key, store, parent, schema } = table;
    return { name, key, store, parent, schema, numbers: [...encodedNumbers(table)], columns: [...table.columns] };
  });
  const { account = null, order, moved } = config.sources.get(source) ?? {};
  return {
    account,
    order,
    moved,
    tables: tables.sort((a, b) => (a.name < b.name ? -1 : 1)),
    ignored: config.ignore_tables.toSorted(),
    former: [...(before?.former ?? []), ...(before?.tables ?? [])].filter(({ name }) => !config.tables.has(name)),
  };
}

export function rulesOf(config: RoutingConfig, source: SourceRecord): Rules {
  const { account, order, moved, tables, former } = setupOf(config, source.name, JSON.parse(source.setup));
  const parents = new Map([...tables, ...former].flatMap(({ name, parent }) => (parent ? [[name, parent]] : [])));
  const cascades = [...parents].filter(([, { on_delete }]) => on_delete === "cascade");
  return {
    account: account ?? undefined,
    tables: config.tables,
    formerTables: new Map(
      former.map(({ name, columns, ...rest }) => [
        name,
        { ...rest, ignoreCase: false, parents: [], isClaimed: false, claims: [], columns: new Map(columns) },
      ]),
    ),
    ignoreTables: new IgnoredTables(config.ignore_tables),
    parents: new Set([...parents.values()].map(({ table }) => table)),
    cascading: new Set(cascades.map(([, { table }]) => table)),
    cascaded: new Set(cascades.map(([name]) => name)),
    roots: new Map([...parents.keys()].map((name) => [name, rootOf(name, parents)])),
    moves: moved ?? [],
    trustsArrival: order === "arrival",
  };
}

function rootOf(name: string, parents: ReadonlyMap<string, { readonly table: string }>): string {
  const parent = parents.get(name);
  return parent === undefined ? name : rootOf(parent.table, parents);
}

/** The tables that a source last ran with, and whether each had types under `columns`. */
export function tablesOf({ setup }: SourceRecord): Map<string, { readonly hasColumns: boolean }> {
  const { tables }: Setup = JSON.parse(setup);
  return new Map(tables.map(({ name, columns = [] }) => [name, { hasColumns: columns.length > 0 }]));
}

const same = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

/** A decimal's precision only decides whether it can be read, and so does naming a form where either was taken. */
function readings({ numbers }: Definition, other: Definition): unknown {
  const formOf = (type: Encoding | undefined): string | undefined => (type?.kind === "decimal" ? type.text : undefined);
  return numbers.map(([column, type], at) => [
    column,
    type.kind === "decimal" ? type.scale : type.kind,
    formOf(type) ?? formOf(other.numbers[at]?.[1]),
  ]);
}

function refusal(what: string): UsageError {
  return new UsageError(
    `${what}, and rows were routed under the old one. Put it back, or take a new snapshot into a new source or state.`,
  );
}

/** Scopes whose rows were read under other rules. */
interface Outdated {
  readonly scopes: number[];
  /** Those of them that were read from another schema. */
  readonly otherSchema: number[];
}

/** Refuses the change if any of those rows has an owner. */
async function findOutdated(sql: Sql, source: SourceRecord, before: Setup, after: Setup): Promise<Outdated> {
  const memory = await readMemory(sql, source);
  const scopes = [...memory.scopes.values()];
  const outdated: Outdated = { scopes: [], otherSchema: [] };
  const outdate = async (some: readonly Scope[], what: string): Promise<void> => {
    const ids = some.map(({ id }) => id);
    if (await hasOwnedRows(sql, ids)) throw refusal(what);
    outdated.scopes.push(...ids);
  };
  if (!same(before.account, after.account) && !(await keepsAccounts(sql, memory, before.account, after.account))) {
    await outdate(scopes, `sources.${source.name}.account has changed from ${JSON.stringify(before.account)}`);
  }
  for (const old of [...before.former, ...before.tables]) {
    const now = after.tables.find(({ name }) => name === old.name) ?? old;
    const relation = ({ parent }: Definition): unknown => parent && { table: parent.table, via: parent.via };
    const parts = {
      key: [old.key, now.key],
      store: [old.store, now.store],
      parent: [relation(old), relation(now)],
      columns: [readings(old, now), readings(now, old)],
    };
    const changed = Object.entries(parts).find(([, [was, is]]) => !same(was, is));
    const own = scopes.filter(({ table }) => table === old.name);
    const firstName = (schema: string): string | null =>
      firstHomeOf({ database: null, schema }, old.name, after.moved ?? []).schema;
    for (const scope of own) {
      // Another schema's rows would be taken for versions of these, and their children would follow these stores.
      const left = scope.schemas.find((schema) => !schemasOf(now, scope).map(firstName).includes(firstName(schema)));
      if (left === undefined) continue;
      const hint = "(if the table itself moved, say so under the source's moved)";
      await outdate([scope], `tables.${old.name}.schema has changed from ${JSON.stringify(left)} ${hint}`);
      outdated.otherSchema.push(scope.id);
    }
    if (changed === undefined) continue;
    const [part, [was]] = changed;
    const what =
      part === "columns"
        ? `tables.${old.name}.columns has changed the type of a key, store or parent column`
        : `tables.${old.name}.${part} has changed from ${JSON.stringify(was ?? "none")}`;
    await outdate(own, what);
  }
  return outdated;
}

interface Change {
  readonly name: string;
  readonly source: SourceRecord | undefined;
  readonly setup: string;
  readonly outdated: Outdated | undefined;
}

/** How the configuration differs from the one last run. Throws if it may not. */
export async function checkSetup(sql: Sql, config: RoutingConfig): Promise<Change[]> {
  const sources = await readSources(sql);
  const changes: Change[] = [];
  for (const name of config.sources.keys()) {
    const source = sources.find((one) => one.name === name);
    const before: Setup | undefined = source && JSON.parse(source.setup);
    const after = setupOf(config, name, before);
    if (same(before, after)) continue;
    const outdated = source && before && (await findOutdated(sql, source, before, after));
    changes.push({ name, source, setup: JSON.stringify(after), outdated });
  }
  return changes;
}

/** Records the configuration at the start of a run, and replays what a change to it may release. */
export async function applySetup(state: State, config: RoutingConfig): Promise<void> {
  if ((await checkSetup(state, config)).length === 0) return;
  await state.transaction(async (sql) => {
    await interruptRouters(sql);
    for (const { name, source, setup, outdated } of await checkSetup(sql, config)) {
      if (source === undefined) {
        await addSource(sql, name, setup);
        continue;
      }
      if (outdated?.scopes.length) await resetRows(sql, outdated.scopes);
      if (outdated?.otherSchema.length) await resetScopes(sql, outdated.otherSchema);
      await saveSetup(sql, source.id, setup);
      await addIntent(sql, source.id, { kind: "replay" });
    }
  });
}
