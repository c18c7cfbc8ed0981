import type { Tables } from "../config/tables.js";
import type { Change, RowName } from "../model/change.js";
import { type Catalog, type CatalogTable, Names, withTables } from "./catalog.js";
import type { Dialect } from "./dialect.js";
import { type Row, TableBuilder } from "./table-builder.js";
import type { FailedRow } from "./warehouse.js";

export interface TablePlan {
  /** Undefined for a table that this load creates. */
  readonly before: CatalogTable | undefined;
  readonly after: CatalogTable;
  /** Rows to delete first: the removed ones, and those about to be inserted. */
  readonly replaced: readonly RowName[];
  readonly rows: readonly Row[];
}

interface Plan {
  readonly tables: readonly TablePlan[];
  readonly catalog: Catalog;
  readonly failed: FailedRow[];
}

/** Works out what the load that ends at batch `sequence` does to each table. Pure. */
export function planLoad(
  dialect: Dialect,
  tables: Tables,
  catalog: Catalog,
  changes: readonly Change[],
  sequence: number,
): Plan {
  const known = new Map(catalog.filter(({ history }) => !history).map((table) => [table.source, table]));
  const builders = new Map<string, TableBuilder>();
  const failed: FailedRow[] = [];
  for (const change of changes) {
    let builder = builders.get(change.table);
    if (!builder) {
      builder = new TableBuilder(dialect, known.get(change.table));
      builders.set(change.table, builder);
    }
    const cause = builder.apply(tables, change);
    if (cause === undefined) continue;
    failed.push({ change, cause });
    // The table ends as if each change had loaded by itself, so a failed row brings back no deleted one.
    let { earlier } = change;
    while (earlier !== undefined && builder.apply(tables, earlier) !== undefined) earlier = earlier.earlier;
  }

  const names = new Names(
    dialect,
    catalog.map(({ name }) => name),
  );
  const plans: TablePlan[] = [];
  for (const [source, builder] of builders) {
    const { before, replaced, rows } = builder;
    if ((before ? replaced : rows).length === 0) continue;
    const after = builder.finish(source, before?.name ?? names.take(source), sequence);
    plans.push({ before, after, replaced: before ? replaced : [], rows });
  }
  return {
    tables: plans,
    catalog: withTables(
      catalog,
      plans.map(({ after }) => after),
    ),
    failed,
  };
}
