import { looseName } from "../config/policies.js";
import { POLICY_LISTS, type Table } from "../config/tables.js";
import { treatmentOf } from "../policy/treatment.js";
import { readTableFacts } from "../state/catalog.js";
import { rulesOf } from "../state/setup.js";
import { type SourceRecord, sourceIdOf } from "../state/sources.js";
import type { Sql } from "../state/sql.js";

/** What an operator should look at in one table's column policy. */
export interface ColumnStatus {
  readonly table: string;
  /** Kept from tenants although the file does not name them: credentials, and columns that `include` lacks. */
  readonly withheld: readonly string[];
  /** Named in the policy, and in no event or declaration. */
  readonly unknown: readonly { readonly list: (typeof POLICY_LISTS)[number]; readonly column: string }[];
}

interface Columns {
  readonly rules: Table;
  readonly shown: Set<string>;
  readonly withheld: Set<string>;
}

/** A name counts as known once any source or account has shown it. */
export async function readColumnStatus(sql: Sql, sources: readonly SourceRecord[]): Promise<ColumnStatus[]> {
  const configured = new Map(sources.map(({ id, setup }) => [id, rulesOf(setup).tables]));
  const byTable = new Map<string, Columns>();
  for (const [scopeId, table, { layout, dropped, withheld }] of await readTableFacts(sql)) {
    const rules = configured.get(sourceIdOf(scopeId))?.get(table);
    if (rules === undefined || layout === null) continue;
    const columns = byTable.get(table) ?? { rules, shown: new Set(rules.columns.keys()), withheld: new Set() };
    byTable.set(table, columns);
    for (const column of [...layout.columns, ...dropped.map((one) => one.column), ...withheld])
      columns.shown.add(column);
    // The file may have named one since.
    for (const column of withheld) if (treatmentOf(rules, column, true) === "withheld") columns.withheld.add(column);
  }
  return [...byTable]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([table, columns]) => ({ table, withheld: [...columns.withheld].sort(), unknown: unknownIn(columns) }))
    .filter(({ withheld, unknown }) => withheld.length + unknown.length > 0);
}

function unknownIn({ rules, shown }: Columns): ColumnStatus["unknown"] {
  const loose = new Set([...shown].map(looseName));
  return POLICY_LISTS.flatMap((list) => {
    const isShown = (column: string): boolean =>
      list === "exclude" || list === "hash" ? loose.has(looseName(column)) : shown.has(column);
    return (rules.policy[list] ?? []).flatMap((column) => (isShown(column) ? [] : { list, column }));
  });
}
