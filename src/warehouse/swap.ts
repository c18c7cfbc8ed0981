import type { Tables } from "../config/tables.js";
import { makeDrops } from "./amend.js";
import { withoutColumns } from "./amend-plan.js";
import type { Catalog, CatalogTable } from "./catalog.js";
import { indexStatements, joinIndexes, reshape } from "./reshape.js";
import { columnList } from "./statements.js";
import { planSwap, type TableSwap } from "./swap-plan.js";
import type { Transaction } from "./transaction.js";

/**
 * Ends a rebuild, and gives the new catalog. The staged rows are copied into the tables that readers have, all in one transaction.
 * Renaming the staged tables would be quicker, but would lose whatever a customer has put on the old ones: views, indexes,
 * grants, and the policies that keep its own users apart.
 */
export async function swap(transaction: Transaction, tables: Tables, catalog: Catalog): Promise<Catalog> {
  const swapped: CatalogTable[] = [];
  for (const one of planSwap(transaction.dialect, tables, catalog))
    swapped.push(...(await swapTable(transaction, tables, one)));
  return [...swapped, ...catalog.filter(({ role }) => role === undefined)];
}

/** Gives nothing if the table is dropped. */
async function swapTable(transaction: Transaction, tables: Tables, planned: TableSwap): Promise<CatalogTable[]> {
  const { retired, staged, isStale, staleColumns } = planned;
  const amendment = { table: planned.after, dropsTable: isStale, droppedColumns: staleColumns, edits: [] };
  const [{ dropsTable, droppedColumns } = amendment] = (
    await makeDrops(transaction, retired ? [retired] : [], [amendment])
  ).amended;
  if (dropsTable) return [];
  const plan = {
    before: retired && withoutColumns(retired, droppedColumns),
    after: withoutColumns(planned.after, droppedColumns),
  };
  const { after } = plan;
  await reshape(transaction, [plan]);
  if (retired) await transaction.run([`delete from ${transaction.qualify(after.name)}`]);
  if (staged) await moveRows(transaction, staged, after);
  await transaction.run(retired ? joinIndexes(transaction, tables, after) : indexStatements(transaction, tables, plan));
  return [after];
}

async function moveRows(transaction: Transaction, staged: CatalogTable, to: CatalogTable): Promise<void> {
  const dependents = await transaction.dependents(staged.name);
  if (dependents.length > 0)
    throw new Error(`table ${staged.name} must go at the end of a rebuild. Drop ${dependents.join(", ")} first`);
  // A column of nulls may have another type than its counterpart.
  const filled = staged.columns.filter(({ filled }) => filled);
  const bySource = new Map(to.columns.map((column) => [column.source, column]));
  const into = columnList({ ...to, columns: filled.flatMap(({ source }) => bySource.get(source) ?? []) });
  const from = transaction.qualify(staged.name);
  await transaction.run([
    `insert into ${transaction.qualify(to.name)} (${into}) select ${columnList({ ...staged, columns: filled })} from ${from}`,
    `drop table ${from}`,
  ]);
}
