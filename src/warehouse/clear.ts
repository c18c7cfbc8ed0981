import { FatalError } from "../base/errors.js";
import { type Catalog, type CatalogTable, retired, withoutStaged } from "./catalog.js";
import { type Contents, createLedger, insertLedger, LEDGER } from "./ledger.js";
import { createReports, REPORTS, statusStatements } from "./reports.js";
import { createTable } from "./statements.js";
import type { Transaction } from "./transaction.js";
import { NO_BATCH } from "./warehouse.js";

const MODEL = "_cdc_model";

/**
 * Whether a table has just the columns that `create` gives. A warehouse reports types in its own spelling, and misreading one
 * would cost a history or a customer's grants. So the table is compared with an empty one that is made for the purpose.
 */
async function isWhole(
  transaction: Transaction,
  table: string,
  create: (qualified: string) => string,
): Promise<boolean> {
  const describe = async (name: string): Promise<string> =>
    (await transaction.columnsOf(name))
      .map((column) => JSON.stringify(column))
      .sort()
      .join();
  const model = transaction.qualify(MODEL);
  await transaction.run([create(model)]);
  const isSame = (await describe(MODEL)) === (await describe(table));
  await transaction.run([`drop table ${model}`]);
  return isSame;
}

/** The tables that readers have, and that are as the catalog gives them. */
export async function wholeTables(transaction: Transaction, catalog: Catalog): Promise<Catalog> {
  const whole: CatalogTable[] = [];
  for (const table of withoutStaged(catalog)) {
    if (await isWhole(transaction, table.name, (model) => createTable(transaction.dialect, model, table)))
      whole.push(table);
  }
  return whole;
}

/** Retires the `kept` tables, drops the other `loaded` ones, and commits. If none is kept, an empty ledger marks the database as ours. */
export async function clearTables(transaction: Transaction, loaded: readonly string[], kept: Contents): Promise<void> {
  const { dialect, qualify } = transaction;
  const catalog = retired(kept.catalog);
  const dropped = loaded.filter((table) => !catalog.some(({ name }) => name === table));
  const emptied: string[] = [];
  for (const [name, create] of REPORTS)
    ((await isWhole(transaction, name, (model) => create(dialect, model))) ? emptied : dropped).push(name);
  for (const name of dropped) {
    const dependents = await transaction.dependents(name);
    if (dependents.length === 0) continue;
    throw new FatalError(
      `table ${name} was altered, or the ledger is damaged, so the table must be made anew. Drop ${dependents.join(", ")} first`,
    );
  }
  const ledger = qualify(LEDGER);
  await transaction.run([
    // The ledger goes first, as a load also locks it first.
    ...[LEDGER, ...dropped].map((name) => `drop table if exists ${qualify(name)}`),
    ...emptied.map((name) => `delete from ${qualify(name)}`),
    createLedger(dialect, ledger),
  ]);
  if (kept.ledger && catalog.length > 0) {
    await transaction.run([
      ...createReports(transaction),
      ...statusStatements(transaction, [], catalog),
      insertLedger(dialect, ledger, { ...kept.ledger, batchId: NO_BATCH }, catalog),
    ]);
  }
  await transaction.run(["commit"]);
}
