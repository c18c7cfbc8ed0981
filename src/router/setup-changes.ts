import { UsageError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import type { Reference } from "../config/tables.js";
import { encodedNumbers } from "../decode/identity.js";
import { firstHomeOf } from "../decode/table-names.js";
import type { RulesChange } from "../model/task.js";
import type { Scope } from "../rows/scope.js";
import { schemasOf } from "../rows/scope.js";
import { readCatalog } from "../state/catalog.js";
import type { DeliveryChange } from "../state/chores.js";
import { hasOwnedRows } from "../state/rows.js";
import type { Definition, Setup } from "../state/setup.js";
import type { SourceRecord } from "../state/sources.js";
import { readSources } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import { keepsAccounts } from "./account-change.js";
import type { Difference } from "./rules-diff.js";
import { deliveryChanges, differencesOf, tablesToReread } from "./rules-diff.js";

// Works out how a configuration differs from the rules in force, and writes nothing. A run may make a change by itself where no stored
// row can change its owners. Any other is the operator's to apply, and a few cannot be made at all.

export type RoutingConfig = Pick<Config, "tables" | "ignore_tables"> & {
  readonly sources: ReadonlyMap<string, Partial<Pick<Setup, "account" | "order" | "moved">>>;
};

/** `stays` are the tables that have left the configuration, and keep their rows. */
function setupOf(
  config: RoutingConfig,
  source: string,
  before: Setup | undefined,
  stays: readonly Definition[],
): Setup {
  const known = [...(before?.tables ?? []), ...(before?.former ?? [])];
  // The file no longer says who claims such a table.
  const claimsOnFormer = (name: string): Reference[] =>
    known.find((one) => one.name === name)?.claims.filter(({ table }) => stays.some((one) => one.name === table)) ?? [];
  const tables = [...config.tables].map(([name, table]): Definition => {
    const claims = [...table.claims, ...claimsOnFormer(name)].sort(
      (a, b) => Number(a.table > b.table) - Number(a.table < b.table),
    );
    const numbers = [...encodedNumbers({ ...table, claims })];
    return { name, ...table, claims, numbers, columns: [...table.columns] };
  });
  const { account = null, order, moved } = config.sources.get(source) ?? {};
  return {
    account,
    order,
    moved,
    tables: tables.sort((a, b) => (a.name < b.name ? -1 : 1)),
    ignored: config.ignore_tables.toSorted(),
    former: stays.map((one) => ({ ...one, claims: claimsOnFormer(one.name) })),
  };
}

/** How the configuration differs from the rules in force for one source. */
export interface SetupChange {
  readonly name: string;
  /** Undefined for a new source. */
  readonly source: SourceRecord | undefined;
  readonly setup: Setup;
  readonly differences: readonly Difference[];
  /** Those in tables that have rows. Only `config apply` makes those. */
  readonly toApply: readonly Difference[];
  readonly tables: Omit<RulesChange, "purges">;
  /** Those of the tables that the source has had events of. */
  readonly delivery: readonly DeliveryChange[];
  /** Scopes whose rows have no owner and were read under other names, and those of them that were read from another schema. */
  readonly reset: readonly number[];
  readonly otherHome: readonly number[];
}

/** With `removes`, the tables and sources that have left the configuration lose their rows. Throws if a change cannot be made. */
export async function readChanges(sql: Sql, config: RoutingConfig, removes: boolean): Promise<SetupChange[]> {
  const sources = await readSources(sql);
  const changes: SetupChange[] = [];
  for (const name of new Set([...config.sources.keys(), ...(removes ? sources.map((one) => one.name) : [])])) {
    const source = sources.find((one) => one.name === name);
    const before: Setup | undefined = source && JSON.parse(source.setup);
    const hasLeft = !config.sources.has(name);
    const left = [...(before?.former ?? []), ...(before?.tables ?? [])].filter(
      (one) => hasLeft || !config.tables.has(one.name),
    );
    const setup =
      before && hasLeft ? { ...before, tables: [], former: [] } : setupOf(config, name, before, removes ? [] : left);
    if (JSON.stringify(setup) === source?.setup) continue;
    const removed = removes ? left.map((one) => one.name) : [];
    if (source && before) changes.push(await compare(sql, source, before, setup, removed));
    else
      changes.push({
        name,
        source,
        setup,
        differences: [],
        toApply: [],
        tables: { links: [], claims: [], removed },
        delivery: [],
        reset: [],
        otherHome: [],
      });
  }
  return changes;
}

async function compare(
  sql: Sql,
  source: SourceRecord,
  before: Setup,
  setup: Setup,
  removed: readonly string[],
): Promise<SetupChange> {
  const catalog = await readCatalog(sql, source);
  const scopes = [...catalog.scopes.values()];
  const idsOf = (table: string): number[] => scopes.flatMap((scope) => (scope.table === table ? scope.id : []));
  // Their values may still be in a history.
  const hasExpiredRows = (table: string): boolean =>
    scopes.some((one) => one.table === table && one.facts.horizon !== null);
  const reset: number[] = [];
  const otherHome = removed.flatMap(idsOf);
  const drop = async (ids: readonly number[], what: string, next: string): Promise<void> => {
    if (await hasOwnedRows(sql, ids)) {
      throw new UsageError(`${what}, and rows were routed under the old one. Put it back, or ${next}.`);
    }
    reset.push(...ids);
  };
  const startOver = (table: string): string =>
    `remove ${table}, run "tenant-cdc config plan" and "config apply", add it again, and take a snapshot of it`;

  const isOtherAccount = JSON.stringify(before.account) !== JSON.stringify(setup.account);
  if (isOtherAccount && !(await keepsAccounts(sql, catalog, before.account, setup.account))) {
    const next = 'take a new snapshot into a new source. "tenant-cdc config plan" then shows the removal of this one';
    await drop(
      scopes.map(({ id }) => id),
      `sources.${source.name}.account has changed from ${JSON.stringify(before.account)}`,
      next,
    );
  }
  for (const scope of scopes) {
    const left = schemaLeftBy(scope, setup);
    if (left === undefined) continue;
    const hint = "(if the table itself moved, say so under the source's moved)";
    await drop(
      [scope.id],
      `tables.${scope.table}.schema has changed from ${JSON.stringify(left)} ${hint}`,
      startOver(scope.table),
    );
    otherHome.push(scope.id);
  }
  const differences = differencesOf(before, setup);
  const toApply: Difference[] = [];
  for (const difference of differences) {
    const { table, reach } = difference;
    if (reach === "identity") await drop(idsOf(table), describeDifference(difference), startOver(table));
    else if (hasExpiredRows(table) || (await hasOwnedRows(sql, idsOf(table)))) toApply.push(difference);
  }
  const tables = { ...tablesToReread(before, setup, differences), removed };
  const delivery = deliveryChanges(before, setup, differences).filter(({ table }) => idsOf(table).length > 0);
  return { name: source.name, source, setup, differences, toApply, tables, delivery, reset, otherHome };
}

/** Another schema's rows would be taken for versions of these, and their children would follow these stores. */
function schemaLeftBy(scope: Scope, { tables, moved = [] }: Setup): string | undefined {
  const table = tables.find(({ name }) => name === scope.table);
  const firstName = (schema: string): string | null =>
    firstHomeOf({ database: null, schema }, scope.table, moved).schema;
  return table && scope.schemas.find((schema) => !schemasOf(table, scope).map(firstName).includes(firstName(schema)));
}

function describeDifference({ table, part, dropped = [] }: Difference): string {
  if (part === "hash_key") return `hash_key has changed, which tables.${table}.hash uses`;
  if (dropped.length > 0)
    return `tables.${table}.allow does not list ${dropped.join(", ")}, which tenants have been given`;
  return `tables.${table}.${part} has changed${part === "columns" ? " the type of a key, store or parent column" : ""}`;
}

/** The changes that a run would make. Throws if there is one that it may not. */
export async function checkSetup(sql: Sql, config: RoutingConfig): Promise<SetupChange[]> {
  const changes = await readChanges(sql, config, false);
  const [first] = changes.flatMap(({ toApply }) => toApply);
  if (first === undefined) return changes;
  throw new UsageError(
    `${describeDifference(first)}, and rows were routed under the old rule. See what would change with ` +
      '"tenant-cdc config plan", and then run "tenant-cdc config apply". Or put it back.',
  );
}
