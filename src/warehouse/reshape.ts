import type { Tables } from "../config/tables.js";
import { type CatalogColumn, type CatalogTable, shortHash } from "./catalog.js";
import { quoteName } from "./dialect.js";
import type { TablePlan } from "./plan.js";
import { createTable } from "./statements.js";
import type { Transaction } from "./transaction.js";

// Brings tables and their indexes to the columns that a load needs.

export type Reshaping = Pick<TablePlan, "before" | "after">;

/** Creates the new tables, and adds and widens the others' columns. What a customer has made on a table stays. */
export async function reshape(transaction: Transaction, plans: readonly Reshaping[]): Promise<void> {
  const { dialect } = transaction;
  const additions: string[] = [];
  for (const { before, after } of plans) {
    await transaction.reserve?.(after);
    const table = transaction.qualify(after.name);
    if (!before) {
      additions.push(createTable(dialect, table, after));
      continue;
    }
    for (const { name, sqlType } of after.columns.slice(before.columns.length))
      additions.push(`alter table ${table} add column ${quoteName(name)} ${sqlType}`);
    const retyped = before.columns.flatMap((old, at) => {
      const to = after.columns[at]?.sqlType ?? old.sqlType;
      return to === old.sqlType ? [] : { ...old, to };
    });
    if (retyped.length === 0) continue;
    const statements = retyped.flatMap(({ name, sqlType, to, filled }) => [
      // The wider type may need another kind of index.
      ...(dialect.indexKind ? [`drop index if exists ${transaction.qualify(indexName(after, name))}`] : []),
      ...dialect.retype(table, quoteName(name), sqlType, to, filled),
    ]);
    await transaction.retype(
      after.name,
      retyped.map(({ name }) => name),
      statements,
    );
  }
  await transaction.run(additions);
}

/** Call it once the rows are in, as an index is quicker to build than to fill. */
export function indexStatements(transaction: Transaction, tables: Tables, { before, after }: Reshaping): string[] {
  const isFresh = ({ sqlType }: CatalogColumn, at: number): boolean => before?.columns[at]?.sqlType !== sqlType;
  const own = before ? [] : (transaction.dialect.afterCreate?.(transaction.qualify(after.name), after) ?? []);
  return [...own, ...joinIndexes(transaction, tables, after, after.columns.filter(isFresh))];
}

/** Indexes those of the columns by which customers look a row up or join it: the key, and each `via`. */
export function joinIndexes(
  { dialect, qualify }: Transaction,
  tables: Tables,
  table: CatalogTable,
  columns: readonly CatalogColumn[] = table.columns,
): string[] {
  const rules = tables.get(table.source);
  if (dialect.indexKind === undefined || rules === undefined || table.history || table.role) return [];
  const joined = new Set([rules.key, ...[...rules.parents, ...rules.claims].map(({ via }) => via)].flat());
  return columns.flatMap(({ source, name, sqlType }) => {
    const kind = joined.has(source) && dialect.indexKind?.(sqlType, rules.key.length === 1 && rules.key[0] === source);
    if (!kind) return [];
    return `create index if not exists ${indexName(table, name)} on ${qualify(table.name)} using ${kind} (${quoteName(name)})`;
  });
}

function indexName({ name }: CatalogTable, column: string): string {
  return `_cdc_join_${shortHash(JSON.stringify([name, column]), 16)}`;
}
