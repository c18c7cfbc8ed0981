import { type CatalogTable, idOf, type TableName } from "./catalog.js";
import type { Link } from "./links.js";

/** How the rows of a table find their owners. */
export interface Rule {
  readonly store?: string;
  readonly parents?: readonly Link[];
  readonly claims?: readonly Link[];
  /** Other links that point at the table, for the user to add to `claims`. */
  readonly spareClaims?: readonly Link[];
  /** Every row, or those in which all of some columns are null. */
  readonly shared?: true | { readonly whenNull: readonly string[] };
}

export interface TablePlan {
  readonly table: CatalogTable;
  /** The rules that would fit. A table with no problem has exactly one. */
  readonly choices: readonly Rule[];
  /** What the user has to decide. Until then the table is left out. */
  readonly problem?: string;
  /** What the user could add to a table that is configured, for the rows that have no store. */
  readonly option?: { readonly rule: Rule; readonly message: string };
  readonly ignoreCase: boolean;
  readonly notes: readonly string[];
}

export type Plans = ReadonlyMap<string, TablePlan>;

export function isConfigured(plans: Plans, table: TableName): boolean {
  const plan = plans.get(idOf(table));
  return plan !== undefined && plan.problem === undefined;
}

/** The columns of its own table that a rule reads. */
export function columnsUsed({ store, parents = [] }: Rule): string[] {
  return [...(store === undefined ? [] : [store]), ...parents.flatMap(({ via }) => via)];
}

export function tablesNamed({ parents = [], claims = [] }: Rule): TableName[] {
  return [...parents.map(({ target }) => target), ...claims.map(({ from }) => from)];
}
