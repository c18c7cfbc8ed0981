import type { Condition, Reference, Table, Value, Values } from "./graph.js";

// What one row's own values say about its owners, read from the table in docs/ownership.md.

export const STORES = ["s0", "s1", "s2", "s3"];

/** A set of one account's stores, with a bit for each. */
export type Stores = number;
export const ALL_STORES: Stores = 2 ** STORES.length - 1;
export const only = (store: string): Stores => 1 << STORES.indexOf(store);

export interface Named {
  readonly id: string;
  readonly key: Value;
  readonly reference: Reference;
}

export interface Links {
  readonly isFiltered: boolean;
  readonly store: string | null;
  /** The chosen entry of `parent`. A cascade follows it even if the row has a store. */
  readonly parent: Named | undefined;
  readonly isShared: boolean;
  readonly claims: readonly Named[];
}

function comparable(table: Table, value: Value) {
  if (value === null) return null;
  const text = String(typeof value === "boolean" ? Number(value) : value);
  return table.keyType === "caseless" ? text.trimEnd().toLowerCase() : text;
}

export const idOf = (account: string, table: Table, key: Value) => `${account}/${table.name}/${comparable(table, key)}`;

function holds(table: Table, values: Values, condition: Condition = {}) {
  for (const column in condition) {
    const wanted = condition[column];
    const found = comparable(table, values[column]);
    if (!(Array.isArray(wanted) ? wanted : [wanted]).some((one) => comparable(table, one) === found)) return false;
  }
  return true;
}

export function linksOf(account: string, table: Table, values: Values): Links {
  const named = (references: readonly Reference[]) =>
    references
      .filter(({ via, when }) => values[via] !== null && holds(table, values, when))
      .map((reference) => {
        const key = values[reference.via];
        return { id: idOf(account, reference.target, key), key, reference };
      });
  return {
    isFiltered: !holds(table, values, table.where),
    store: (values.store_id as string) ?? null,
    parent: named(table.parents)[0],
    isShared: table.shared !== undefined && holds(table, values, table.shared),
    claims: named(table.claims),
  };
}

/** Whether the row matches no line of the table, and so is quarantined. */
export const matchesNothing = (table: Table, { isFiltered, store, parent, isShared }: Links) =>
  !isFiltered && store === null && parent === undefined && !isShared && !table.isClaimed;

export function conditionsRead(table: Table, column: string) {
  const conditions = [table.where, table.shared, ...[...table.parents, ...table.claims].map(({ when }) => when)];
  return conditions.some((condition) => condition !== undefined && column in condition);
}
