import { groupBy } from "../base/group-by.js";
import type { Tables } from "../config/tables.js";
import type { Change, RowName } from "../model/change.js";
import { type Catalog, type CatalogTable, Names, shortHash, withTables } from "./catalog.js";
import type { Dialect } from "./dialect.js";
import { type Row, TableBuilder } from "./table-builder.js";
import type { FailedRow, Ledger, Load } from "./warehouse.js";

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

/** Works out what a load does to each current table. Pure. */
export function planLoad(
  dialect: Dialect,
  tables: Tables,
  catalog: Catalog,
  {
    changes,
    outlines = [],
    times,
    ledger,
  }: Pick<Load, "changes" | "outlines" | "times"> & { readonly ledger: Pick<Ledger, "sequence"> },
): Plan {
  const current = catalog.filter(({ history }) => !history);
  const known = new Map(current.filter(({ role }) => role !== "retired").map((table) => [table.source, table]));
  const retired = current.filter(({ role }) => role === "retired");
  const { builders, failed } = build(dialect, tables, known, changes);
  const names = new Names(
    dialect,
    catalog.map(({ name }) => name),
  );
  const finish = (source: string, builder: TableBuilder): CatalogTable => {
    const { before } = builder;
    const role = retired.length > 0 ? "staged" : undefined;
    const name = before?.name ?? (role ? `_cdc_next_${shortHash(source, 16)}` : names.take(source));
    const changedAt = Math.max(before?.changedAt ?? 0, times?.changedAt.get(source) ?? 0) || undefined;
    return {
      ...builder.finish(source, name, ledger.sequence),
      role,
      changedAt,
      loadedAt: times?.now ?? before?.loadedAt,
    };
  };
  const plans: TablePlan[] = [];
  for (const [source, builder] of builders) {
    const { before, replaced, rows } = builder;
    if ((before ? replaced : rows).length > 0)
      plans.push({ before, after: finish(source, builder), replaced: before ? replaced : [], rows });
  }
  const present = new Set([...current, ...plans.map(({ after }) => after)].map(({ source }) => source));
  for (const outline of outlines.filter(({ table }) => !present.has(table))) {
    const builder = new TableBuilder(dialect, undefined);
    if (builder.apply(tables, { ...outline, source: "", account: "", key: "" }) !== undefined) continue;
    plans.push({ before: undefined, after: finish(outline.table, builder), replaced: [], rows: [] });
  }
  // A table that waits to be swapped gets no new values, but must not keep rows that have become another tenant's.
  const leavers = groupBy(retired.length > 0 ? changes.filter(({ leaves }) => leaves) : [], ({ table }) => table);
  for (const table of retired) {
    const replaced = leavers.get(table.source);
    if (replaced) plans.push({ before: table, after: table, replaced, rows: [] });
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

/** Gives each change to the builder of its table. */
function build(
  dialect: Dialect,
  tables: Tables,
  known: ReadonlyMap<string, CatalogTable>,
  changes: readonly Change[],
): { readonly builders: ReadonlyMap<string, TableBuilder>; readonly failed: FailedRow[] } {
  const built = { builders: new Map<string, TableBuilder>(), failed: [] as FailedRow[] };
  for (const change of changes) {
    let builder = built.builders.get(change.table);
    if (!builder) {
      builder = new TableBuilder(dialect, known.get(change.table));
      built.builders.set(change.table, builder);
    }
    const cause = builder.apply(tables, change);
    if (cause === undefined) continue;
    built.failed.push({ change, cause });
    // The table ends as if each change had loaded by itself, so a failed row brings back no deleted one.
    let { earlier } = change;
    while (earlier !== undefined && builder.apply(tables, earlier) !== undefined) earlier = earlier.earlier;
  }
  return built;
}
