import type { Tables } from "../config/tables.js";
import type { Catalog, CatalogColumn, CatalogTable } from "./catalog.js";
import { quoteName } from "./dialect.js";
import { joinIndexes } from "./reshape.js";
import type { Transaction } from "./transaction.js";

/**
 * Gives the tables of format 1 the types and indexes that new ones get, and gives the new catalog. Only PostgreSQL's differ.
 * No load needs any of it, so a step that a customer's view forbids, or that takes too long, is left for a rebuild.
 */
export async function upgrade(transaction: Transaction, tables: Tables, catalog: Catalog): Promise<Catalog> {
  const upgraded: CatalogTable[] = [];
  for (const table of catalog) {
    const columns: CatalogColumn[] = [];
    for (const column of table.columns)
      columns.push((await attempt(transaction, retypeStep(transaction, table, column))) ?? column);
    upgraded.push({ ...table, columns });
    for (const index of joinIndexes(transaction, tables, { ...table, columns }))
      await attempt(transaction, () => transaction.run([index]));
  }
  return upgraded;
}

/** Undefined if the column has the type that it should. The step gives nothing if a value does not fit the better type. */
function retypeStep(
  transaction: Transaction,
  table: CatalogTable,
  column: CatalogColumn,
): (() => Promise<CatalogColumn | undefined>) | undefined {
  const { dialect } = transaction;
  const type = column.type.kind === "json" ? ({ kind: "json", plain: true } as const) : column.type;
  const sqlType = dialect.sqlType(type);
  if (sqlType === column.sqlType) return undefined;
  const [qualified, name] = [transaction.qualify(table.name), quoteName(column.name)];
  return async () => {
    const fits = type.kind === "json" && dialect.isPlainJson?.(name);
    if (fits && (await transaction.rows(`select 1 from ${qualified} where not (${fits}) limit 1`)).length > 0)
      return undefined;
    await transaction.retype(
      table.name,
      [column.name],
      dialect.retype(qualified, name, column.sqlType, sqlType, column.filled),
    );
    return { ...column, type, sqlType };
  };
}

async function attempt<T>(transaction: Transaction, step: (() => Promise<T>) | undefined): Promise<T | undefined> {
  if (step === undefined) return undefined;
  await transaction.run(["savepoint upgrade"]);
  const result = await step().catch(() => transaction.run(["rollback to savepoint upgrade"]).then(() => undefined));
  await transaction.run(["release savepoint upgrade"]);
  return result;
}
