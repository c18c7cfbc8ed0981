import type { Catalog, CatalogTable } from "./catalog.js";
import { type Contents, createLedger, insertLedger, LEDGER } from "./ledger.js";
import { createTable } from "./statements.js";
import type { Transaction } from "./transaction.js";
import { NO_BATCH } from "./warehouse.js";

const MODEL = "_cdc_model";

/** The history tables that are still there, with the columns and types that the catalog gives them. */
export async function wholeHistories(transaction: Transaction, catalog: Catalog): Promise<Catalog> {
  const describe = async (table: string): Promise<string> =>
    (await transaction.columnsOf(table))
      .map((column) => JSON.stringify(column))
      .sort()
      .join();
  const model = transaction.qualify(MODEL);
  const whole: CatalogTable[] = [];
  for (const table of catalog.filter(({ history }) => history)) {
    // A warehouse reports types in its own spelling, and misreading one would cost a history. So the table is compared
    // with an empty one that is made from the catalog.
    await transaction.run([createTable(transaction.dialect, model, table)]);
    if ((await describe(MODEL)) === (await describe(table.name))) whole.push(table);
    await transaction.run([`drop table ${model}`]);
  }
  return whole;
}

/** Drops the `loaded` tables that are not `kept`, and commits. If none is kept, an empty ledger marks the database as ours. */
export async function clearTables(transaction: Transaction, loaded: readonly string[], kept: Contents): Promise<void> {
  const { dialect } = transaction;
  const ledger = transaction.qualify(LEDGER);
  const dropped = loaded.filter((table) => !kept.catalog.some(({ name }) => name === table));
  const cleared = kept.ledger && kept.catalog.length > 0 ? { ...kept.ledger, batchId: NO_BATCH } : undefined;
  await transaction.run([
    // The ledger goes first, as a load also locks it first.
    ...[LEDGER, ...dropped].map((name) => `drop table if exists ${transaction.qualify(name)}`),
    createLedger(dialect, ledger),
    ...(cleared ? [insertLedger(dialect, ledger, cleared, kept.catalog)] : []),
    "commit",
  ]);
}
