import { groupBy } from "../base/group-by.js";
import type { Change } from "../model/change.js";
import { TEXT } from "../values/column-type.js";
import { type Catalog, withoutStaged } from "./catalog.js";
import type { Dialect } from "./dialect.js";
import { instantText, storableTime } from "./history.js";
import { FAILED_ROWS, STATUS } from "./ledger.js";
import { amongChunks, groupKeys, inAccount } from "./statements.js";
import type { Transaction } from "./transaction.js";
import type { FailedRow } from "./warehouse.js";

// The two tables that tell a customer about the others. They change in the same transaction as the rows.

/** Within what a Redshift value holds. A row can fail for its key's length. */
const MAX_KEY_LENGTH = 16_000;
const ROWS_AT_ONCE = 200;

type Create = (dialect: Dialect, qualified: string) => string;

function creating(columns: readonly string[]): Create {
  return (dialect, table) => {
    const typed = columns.map((name) => `${name} ${name.endsWith("_at") ? "timestamptz" : dialect.sqlType(TEXT)}`);
    return `create table if not exists ${table} (${typed.join(", ")})`;
  };
}

export const REPORTS: ReadonlyMap<string, Create> = new Map([
  [STATUS, creating(["table_name", "last_change_at", "loaded_at"])],
  [FAILED_ROWS, creating(["table_name", "_cdc_key", "cause", "_cdc_source", "_cdc_account"])],
]);

export function createReports({ dialect, qualify }: Transaction): string[] {
  return [...REPORTS].map(([name, create]) => create(dialect, qualify(name)));
}

/** What takes `_cdc_status` from one catalog to the next. */
export function statusStatements(transaction: Transaction, before: Catalog, after: Catalog): string[] {
  const { dialect } = transaction;
  const instant = (time: number | undefined): string => {
    const at = storableTime(time ?? null);
    return at === null ? "null" : `'${instantText(at)}'`;
  };
  const rowsOf = (catalog: Catalog): Map<string, string> =>
    new Map(
      withoutStaged(catalog).flatMap(({ name, history, changedAt, loadedAt }) =>
        history ? [] : [[name, `(${dialect.literal(name)}, ${instant(changedAt)}, ${instant(loadedAt)})`]],
      ),
    );
  const [was, is] = [rowsOf(before), rowsOf(after)];
  const gone = [...was].filter(([name, row]) => is.get(name) !== row).map(([name]) => name);
  const fresh = [...is].filter(([name, row]) => was.get(name) !== row).map(([, row]) => row);
  const table = transaction.qualify(STATUS);
  return [
    ...[...amongChunks(dialect, "table_name", gone)].map((named) => `delete from ${table} where ${named}`),
    ...inserts(table, fresh),
  ];
}

/** Lists the rows that have failed, in place of whatever was listed for the rows that have `changes`. */
export async function reportFailures(
  transaction: Transaction,
  catalog: Catalog,
  changes: readonly Change[],
  failed: readonly FailedRow[],
): Promise<void> {
  const { dialect } = transaction;
  const report = transaction.qualify(FAILED_ROWS);
  const names = new Map(
    withoutStaged(catalog).flatMap(({ source, name, history }) => (history ? [] : [[source, name]])),
  );
  const nameOf = (table: string): string => names.get(table) ?? table;
  const keyOf = (key: string): string => key.slice(0, MAX_KEY_LENGTH).toWellFormed();
  const listed = new Set((await transaction.rows(`select distinct table_name from ${report}`)).flat());
  const ended = listed.size === 0 ? [] : changes.filter(({ table }) => listed.has(table) || listed.has(nameOf(table)));
  for (const [table, rows] of groupBy(ended, ({ table }) => table)) {
    // A row that failed before its table existed is listed under the source's name for that.
    const isOfTable = dialect.isAmong("table_name", [table, nameOf(table)]);
    for (const group of groupKeys(rows)) {
      for (const hasKey of amongChunks(dialect, "_cdc_key", group.keys.map(keyOf)))
        await transaction.run([
          `delete from ${report} where ${isOfTable} and ${inAccount(dialect, group)} and ${hasKey}`,
        ]);
    }
  }
  const rows = failed.map(
    ({ change: { table, key, source, account }, cause }) =>
      `(${[nameOf(table), keyOf(key), cause, source, account].map(dialect.literal).join(", ")})`,
  );
  for (const statement of inserts(report, rows)) await transaction.run([statement]);
}

function* inserts(table: string, rows: readonly string[]): Generator<string> {
  for (let at = 0; at < rows.length; at += ROWS_AT_ONCE)
    yield `insert into ${table} values ${rows.slice(at, at + ROWS_AT_ONCE).join(", ")}`;
}
