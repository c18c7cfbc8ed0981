import { UsageError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import type { Row } from "../ownership/row.js";
import type { View } from "../ownership/window.js";
import type { Scope } from "../rows/scope.js";
import { storable, unquoted } from "../values/key.js";
import type { Comparison } from "../values/key-value.js";

// Finding a row by a key that a person has typed.

export function keyColumnsOf({ tables }: Config, table: string): readonly string[] {
  const columns = tables.get(table)?.key;
  if (columns !== undefined) return columns;
  throw new UsageError(`"${table}" is not under tables. Use one of: ${[...tables.keys()].join(", ")}.`);
}

export function scopesNamed({ catalog }: Pick<View, "catalog">, table: string, account: string | undefined): Scope[] {
  const name = account === undefined ? undefined : storable(unquoted(account));
  return [...catalog.scopes.values()].filter(
    (scope) => scope.table === table && (name ?? scope.account.name) === scope.account.name,
  );
}

/** People type a key without its padding, and a UUID whatever its column's type. The state must have been asked for it. */
export function findTyped({ rows }: View, scope: Scope, key: string, columns: readonly string[]): Row | undefined {
  return (
    rows.find(scope, key) ??
    rows.find(
      scope,
      key,
      undefined,
      columns.map((): Comparison => "char"),
    )
  );
}
