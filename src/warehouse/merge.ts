import { messageOf } from "../base/errors.js";
import type { Tables } from "../config/tables.js";
import type { RowName } from "../model/change.js";
import { TEXT } from "../values/column-type.js";
import { BOOKKEEPING, type CatalogTable } from "./catalog.js";
import { type Dialect, quoteName } from "./dialect.js";
import { type Contents, insertLedger, LEDGER } from "./ledger.js";
import { planLoad, type TablePlan } from "./plan.js";
import type { Load, Loaded } from "./warehouse.js";

/** An open transaction on one tenant's database, with the ledger locked. */
export interface Transaction {
  readonly dialect: Dialect;
  /** A table's full, quoted name. */
  qualify(table: string): string;
  run(statements: readonly string[]): Promise<void>;
  /** Makes room in memory for working on a table. */
  reserve?(table: CatalogTable): Promise<void>;
  /** Called before these columns of a table change their types. No name is quoted. */
  beforeRetype?(table: string, columns: readonly string[]): Promise<void> | undefined;
  /** Deletes the plan's replaced rows, then inserts its rows. */
  write(plan: TablePlan): Promise<void>;
}

/** A table or column is missing, or is there already, in DuckDB's words or by its SQLSTATE. */
const ALTERED = /^((Catalog|Binder) Error|warehouse error (42P01|42P07|42701|42703)):/;

/** The one merge of all warehouses: check the ledger, change the tables, delete, insert, write the ledger. */
export async function merge(transaction: Transaction, found: Contents, tables: Tables, load: Load): Promise<Loaded> {
  load.checkLedger(found.ledger);
  const { dialect } = transaction;
  const plan = planLoad(dialect, tables, found.catalog, load.changes, load.ledger.sequence);
  for (const { before, after } of plan.tables) {
    await transaction.reserve?.(after);
    const retyped = before?.columns.filter(({ sqlType }, at) => sqlType !== after.columns[at]?.sqlType) ?? [];
    if (retyped.length > 0)
      await transaction.beforeRetype?.(
        after.name,
        retyped.map(({ name }) => name),
      );
  }
  try {
    await transaction.run(
      plan.tables.flatMap((table) => reshape(dialect, transaction.qualify(table.after.name), table)),
    );
    for (const table of plan.tables) await transaction.write(table);
  } catch (error) {
    if (!ALTERED.test(messageOf(error))) throw error;
    const next = `If it was loaded and then changed, run "tenant-cdc rebuild ${load.ledger.tenantId}". If it is your own, rename it`;
    throw new Error(`a table is not as the ledger has it (${messageOf(error)}). ${next}`);
  }
  const created = plan.tables.filter(({ before }) => !before).map(({ after }) => after.name);
  const ledger = transaction.qualify(LEDGER);
  await transaction.run([
    ...created.flatMap((name) => dialect.afterCreate?.(transaction.qualify(name), name) ?? []),
    ...(found.ledger ? [`delete from ${ledger}`] : []),
    insertLedger(dialect, ledger, load.ledger, plan.catalog),
    "commit",
  ]);
  return { failed: plan.failed, failedEntries: 0, catalog: plan.catalog };
}

function reshape(dialect: Dialect, table: string, { before, after }: TablePlan): string[] {
  if (!before) return [createTable(dialect, table, after)];
  return after.columns.flatMap(({ name, sqlType }, at) => {
    const old = before.columns[at];
    if (!old) return [`alter table ${table} add column ${quoteName(name)} ${sqlType}`];
    return old.sqlType === sqlType ? [] : dialect.retype(table, quoteName(name), old.sqlType, sqlType, old.filled);
  });
}

export function createTable(dialect: Dialect, qualified: string, table: CatalogTable): string {
  const bookkeeping = BOOKKEEPING.map((name) => `${quoteName(name)} ${dialect.sqlType(TEXT)}`);
  const columns = table.columns.map(({ name, sqlType }) => `${quoteName(name)} ${sqlType}`);
  return `create table ${qualified} (${[...bookkeeping, ...columns].join(", ")})${dialect.tableOptions ?? ""}`;
}

/** The columns of a `Row`, for an insert. */
export function columnList(table: CatalogTable): string {
  return [...BOOKKEEPING, ...table.columns.map(({ name }) => name)].map(quoteName).join(", ");
}

/** Expressions that read a table back as `Row`s. */
export function renderedColumns(dialect: Dialect, table: CatalogTable): string[] {
  const columns = table.columns.map(({ name, sqlType }) => dialect.render(quoteName(name), sqlType));
  return [...BOOKKEEPING.map(quoteName), ...columns];
}

interface KeyGroup {
  readonly source: string;
  readonly account: string;
  readonly keys: string[];
}

/** Nearly always one group, which lets a delete match on the key alone. */
export function groupKeys(rows: readonly RowName[]): KeyGroup[] {
  const groups = new Map<string, KeyGroup>();
  let group: KeyGroup | undefined;
  for (const { source, account, key } of rows) {
    if (group?.source !== source || group.account !== account) {
      const id = JSON.stringify([source, account]);
      group = groups.get(id) ?? { source, account, keys: [] };
      groups.set(id, group);
    }
    group.keys.push(key);
  }
  return [...groups.values()];
}
