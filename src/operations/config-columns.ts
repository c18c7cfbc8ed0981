import { tableOf } from "../ownership/rules.js";
import { filterOf } from "../policy/filter.js";
import { isDelivered, type PolicyTable, type Treatment, treatmentOf, typeHoldsText } from "../policy/treatment.js";
import type { SetupChange } from "../router/setup-changes.js";
import { readRegistries } from "../state/registries.js";
import { rowsOfScope } from "../state/rows.js";
import { rulesOf } from "../state/setup.js";
import type { Sql } from "../state/sql.js";
import { SourceReader } from "./view.js";

/** A column that tenants would get otherwise. */
export interface ColumnChange {
  readonly table: string;
  readonly column: string;
  /** One that comes hashed is `hashed`. `rehashed` is under another `hash_key`. */
  readonly change: "comes" | "goes" | "hashed" | "unhashed" | "rehashed";
}

/** A column with no declared type shows it only by its values. */
const SAMPLE_ROWS = 500;

/** The columns of each table's newest event and of a sample of its rows, whose treatment would change. */
export async function planColumns(sql: Sql, changes: readonly SetupChange[]): Promise<ColumnChange[]> {
  const { directory } = await readRegistries(sql);
  const found = new Map<string, ColumnChange>();
  for (const { source, setup, delivery } of changes) {
    if (source === undefined || delivery.length === 0) continue;
    const reader = await SourceReader.open(sql, source, directory);
    const rules = rulesOf(JSON.stringify(setup));
    for (const { id, table, facts } of reader.catalog.scopes.values()) {
      const [before, after] = [tableOf(reader.rules, table), tableOf(rules, table)];
      if (before === undefined || after === undefined || !delivery.some((one) => one.table === table)) continue;
      const rows = await reader.view()[1].page(await rowsOfScope(sql, id, [0, 0], SAMPLE_ROWS));
      const sample = rows.flatMap(({ live }) => live ?? []);
      const treatmentsBy = (rules: PolicyTable): Map<string, Treatment> => {
        const columns = [...(facts.layout?.columns ?? []), ...facts.withheld];
        return new Map([
          ...columns.map(
            (column) => [column, treatmentOf(rules, column, typeHoldsText(rules, column, undefined) ?? true)] as const,
          ),
          ...sample.flatMap((values) => filterOf(rules).treatments(values)),
        ]);
      };
      const [was, is] = [treatmentsBy(before), treatmentsBy(after)];
      for (const [column, treatment] of is) {
        const change = changeOf(was.get(column) ?? treatment, treatment, before.policy.secret !== after.policy.secret);
        if (change !== undefined) found.set(JSON.stringify([table, column]), { table, column, change });
      }
    }
  }
  return [...found].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, change]) => change);
}

function changeOf(was: Treatment, is: Treatment, hasNewKey: boolean): ColumnChange["change"] | undefined {
  if (is === "hashed") return was !== "hashed" ? "hashed" : hasNewKey ? "rehashed" : undefined;
  if (!isDelivered(is)) return isDelivered(was) ? "goes" : undefined;
  return was === "hashed" ? "unhashed" : was === "plain" ? undefined : "comes";
}
