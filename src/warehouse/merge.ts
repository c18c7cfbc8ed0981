import { messageOf } from "../base/errors.js";
import type { Log } from "../base/log.js";
import type { Tables } from "../config/tables.js";
import { makeDrops, makeEdits, type Undropped, withoutDropped } from "./amend.js";
import { amendedCatalog, planAmendments } from "./amend-plan.js";
import type { Catalog } from "./catalog.js";
import { planHistory } from "./history.js";
import { readLastEntries } from "./last-entries.js";
import { type Contents, insertLedger, LEDGER, OWN_TABLES } from "./ledger.js";
import { planLoad } from "./plan.js";
import { createReports, reportFailures, statusStatements } from "./reports.js";
import { indexStatements, reshape } from "./reshape.js";
import { swap } from "./swap.js";
import type { Overriding, Transaction } from "./transaction.js";
import { upgrade } from "./upgrade.js";
import type { Load, Loaded } from "./warehouse.js";

/** A table or column is missing, or is there already, in DuckDB's words or by its SQLSTATE. */
const ALTERED = /^((Catalog|Binder) Error|warehouse error (42P01|42P07|42701|42703)):/;

/** The one merge of all warehouses: check the ledger, change the tables, delete, insert, amend, report, write the ledger. */
export async function merge(
  transaction: Transaction,
  found: Contents,
  tables: Tables,
  load: Load,
  log?: Log,
): Promise<Loaded> {
  load.checkLedger(found.ledger);
  const { tenantId } = load.ledger;
  const ledger = transaction.qualify(LEDGER);
  const write = async (): ReturnType<typeof apply> => {
    const applied = await apply(transaction, found, tables, load);
    await transaction.run([
      ...(found.ledger ? [`delete from ${ledger}`] : []),
      insertLedger(transaction.dialect, ledger, load.ledger, applied.catalog),
    ]);
    return applied;
  };
  const { result, dropped } = await transaction
    .overriding(overridingFor(found.catalog, load), write)
    .catch((error: unknown) => {
      if (!ALTERED.test(messageOf(error))) throw error;
      const next = `If it was loaded and then changed, run "tenant-cdc rebuild ${tenantId}". If it is your own, rename it`;
      throw new Error(`a table is not as the ledger has it (${messageOf(error)}). ${next}`);
    });
  await transaction.run(["commit"]);
  const { undropped, ...loaded } = result;
  warnOfDropped(log, tenantId, dropped);
  for (const one of undropped) {
    log?.warn(
      { tenant: tenantId, ...one },
      "a table or column was emptied instead of dropped, as other objects depend on it",
    );
  }
  return loaded;
}

function overridingFor(catalog: Catalog, { changes, history = [], amendments = [] }: Load): Overriding {
  const onlyRemoves =
    changes.length + amendments.length > 0 && history.length === 0 && changes.every(({ leaves }) => leaves);
  const sources = new Set(onlyRemoves ? changes.map(({ table }) => table) : []);
  const changed = [
    ...catalog.filter(({ source, history }) => !history && sources.has(source)),
    ...planAmendments(catalog, amendments).map(({ table }) => table),
  ];
  const namesOf = (some: Catalog): string[] => some.map(({ name }) => name);
  return { tables: [...OWN_TABLES, ...namesOf(catalog)], changed: namesOf(changed), onlyRemoves };
}

export function warnOfDropped(log: Log | undefined, tenant: string, dropped: readonly string[]): void {
  if (dropped.length > 0)
    log?.warn({ tenant, dropped }, "objects of the customer's were dropped, as they kept removed values in place");
}

async function apply(
  transaction: Transaction,
  found: Contents,
  tables: Tables,
  load: Load,
): Promise<Loaded & { readonly undropped: readonly Undropped[] }> {
  const { dialect } = transaction;
  const { changes, history: entries = [], amendments = [] } = load;
  const hasReports = found.ledger !== null && !found.isOutdated;
  if (!hasReports) await transaction.run(createReports(transaction));
  let stored = found.isOutdated ? await upgrade(transaction, tables, found.catalog) : found.catalog;
  if (load.swaps) stored = await swap(transaction, tables, stored);
  const current = planLoad(dialect, tables, stored, load);
  const last = await readLastEntries(transaction, stored, entries);
  const history = planHistory(dialect, tables, current.catalog, entries, last);
  const dropped = await makeDrops(transaction, stored, planAmendments(history.catalog, amendments));
  const plans = withoutDropped([...current.tables, ...history.tables], dropped);
  await reshape(transaction, plans);
  for (const plan of plans) await transaction.write(plan);
  await transaction.run(plans.flatMap((plan) => indexStatements(transaction, tables, plan)));
  await makeEdits(transaction, dropped);
  const catalog = amendedCatalog(history.catalog, dropped.amended);
  const { failed } = current;
  if (hasReports || failed.length > 0) await reportFailures(transaction, catalog, changes, failed);
  await transaction.run(statusStatements(transaction, hasReports ? found.catalog : [], catalog));
  return { failed, failedEntries: history.failedEntries, catalog, undropped: dropped.undropped };
}
