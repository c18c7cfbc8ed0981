import { messageOf } from "../base/errors.js";
import type { Log } from "../base/log.js";
import type { Tables } from "../config/tables.js";
import { makeDrops, makeEdits, type Undropped, withoutDropped } from "./amend.js";
import { amendedCatalog, planAmendments } from "./amend-plan.js";
import type { Catalog } from "./catalog.js";
import { planHistory } from "./history.js";
import { readLastEntries } from "./last-entries.js";
import { type Contents, insertLedger, LEDGER } from "./ledger.js";
import { planLoad, type TablePlan } from "./plan.js";
import { reshape } from "./statements.js";
import type { Transaction } from "./transaction.js";
import type { Load, Loaded } from "./warehouse.js";

/** A table or column is missing, or is there already, in DuckDB's words or by its SQLSTATE. */
const ALTERED = /^((Catalog|Binder) Error|warehouse error (42P01|42P07|42701|42703)):/;

/** The one merge of all warehouses: check the ledger, change the tables, delete, insert, amend, write the ledger. */
export async function merge(
  transaction: Transaction,
  found: Contents,
  tables: Tables,
  load: Load,
  log?: Log,
): Promise<Loaded> {
  load.checkLedger(found.ledger);
  const { tenantId } = load.ledger;
  const { undropped, ...loaded } = await apply(transaction, found.catalog, tables, load).catch((error: unknown) => {
    if (!ALTERED.test(messageOf(error))) throw error;
    const next = `If it was loaded and then changed, run "tenant-cdc rebuild ${tenantId}". If it is your own, rename it`;
    throw new Error(`a table is not as the ledger has it (${messageOf(error)}). ${next}`);
  });
  const ledger = transaction.qualify(LEDGER);
  await transaction.run([
    ...(found.ledger ? [`delete from ${ledger}`] : []),
    insertLedger(transaction.dialect, ledger, load.ledger, loaded.catalog),
    "commit",
  ]);
  for (const one of undropped) {
    log?.warn(
      { tenant: tenantId, ...one },
      "a table or column was emptied instead of dropped, as other objects depend on it",
    );
  }
  return loaded;
}

async function apply(
  transaction: Transaction,
  stored: Catalog,
  tables: Tables,
  { changes, history: entries = [], amendments = [], ledger }: Load,
): Promise<Loaded & { readonly undropped: readonly Undropped[] }> {
  const { dialect } = transaction;
  const current = planLoad(dialect, tables, stored, changes, ledger.sequence);
  const last = await readLastEntries(transaction, stored, entries);
  const history = planHistory(dialect, tables, current.catalog, entries, last);
  const dropped = await makeDrops(transaction, stored, planAmendments(history.catalog, amendments));
  await write(transaction, withoutDropped([...current.tables, ...history.tables], dropped));
  await makeEdits(transaction, dropped);
  return {
    failed: current.failed,
    failedEntries: history.failedEntries,
    catalog: amendedCatalog(history.catalog, dropped.amended),
    undropped: dropped.undropped,
  };
}

async function write(transaction: Transaction, plans: readonly TablePlan[]): Promise<void> {
  const { dialect } = transaction;
  for (const { before, after } of plans) {
    await transaction.reserve?.(after);
    const retyped = before?.columns.filter(({ sqlType }, at) => sqlType !== after.columns[at]?.sqlType) ?? [];
    if (retyped.length > 0)
      await transaction.beforeRetype?.(
        after.name,
        retyped.map(({ name }) => name),
      );
  }
  await transaction.run(plans.flatMap((plan) => reshape(dialect, transaction.qualify(plan.after.name), plan)));
  for (const plan of plans) await transaction.write(plan);
  const created = plans.filter(({ before }) => !before).map(({ after }) => after);
  await transaction.run(
    created.flatMap((table) => dialect.afterCreate?.(transaction.qualify(table.name), table) ?? []),
  );
}
