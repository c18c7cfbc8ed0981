import type { RowName } from "../model/change.js";
import { TEXT } from "../values/column-type.js";
import { BOOKKEEPING, type CatalogTable } from "./catalog.js";
import { type Dialect, quoteName } from "./dialect.js";

/** A list of this size fits Redshift's 16 MB for a statement, however its characters are encoded and escaped. */
const LIST_ITEMS = 50_000;
const LIST_LENGTH = 2_000_000;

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

/** Conditions, one for each statement, that together match the rows in which a column has one of these values. */
export function* amongChunks(
  dialect: Dialect,
  column: string,
  values: readonly (string | number)[],
): Generator<string> {
  let [start, length] = [0, 0];
  for (const [at, value] of values.entries()) {
    length += String(value).length;
    const end = at + 1;
    if (end < values.length && end - start < LIST_ITEMS && length < LIST_LENGTH) continue;
    yield dialect.isAmong(column, values.slice(start, end));
    [start, length] = [end, 0];
  }
}

export function inAccount(dialect: Dialect, { source, account }: Pick<RowName, "source" | "account">): string {
  return `${dialect.isAmong("_cdc_source", [source])} and ${dialect.isAmong("_cdc_account", [account])}`;
}
