import type { Tables } from "../config/tables.js";
import { type Catalog, type CatalogColumn, type CatalogTable, Names } from "./catalog.js";
import type { Dialect } from "./dialect.js";

/** What the end of a rebuild does to one table. */
export interface TableSwap {
  /** What readers have had meanwhile, with no column counted as filled, since its rows all go. */
  readonly retired: CatalogTable | undefined;
  /** Its rows become the table's. */
  readonly staged: CatalogTable | undefined;
  /** Has the retired table's columns first, in their order. */
  readonly after: CatalogTable;
  /** Whether the table has left the configuration, and the columns that no row has any more. Both go, unless a view needs them. */
  readonly isStale: boolean;
  readonly staleColumns: ReadonlySet<string>;
}

/** Pure. Empty unless a rebuild is under way. */
export function planSwap(dialect: Dialect, tables: Tables, catalog: Catalog): TableSwap[] {
  const withRole = (wanted: CatalogTable["role"]): Map<string, CatalogTable> =>
    new Map(catalog.filter(({ role }) => role === wanted).map((table) => [table.source, table]));
  const [allRetired, allStaged] = [withRole("retired"), withRole("staged")];
  const tableNames = new Names(
    dialect,
    catalog.map(({ name }) => name),
  );
  return [...new Map([...allRetired, ...allStaged])].map(([source, newest]): TableSwap => {
    const [old, staged] = [allRetired.get(source), allStaged.get(source)];
    const retired = old && { ...old, columns: old.columns.map((column) => ({ ...column, filled: false })) };
    const fresh = new Map(staged?.columns.map((column) => [column.source, column]));
    const kept = (retired?.columns ?? []).map((column): CatalogColumn => {
      const next = fresh.get(column.source);
      // Nulls alone tell no type, and a customer's view may need the one that the column has.
      return next === undefined || next.type.kind === "unknown" ? column : { ...next, name: column.name };
    });
    const names = new Names(dialect, [...dialect.systemColumns, ...kept.map(({ name }) => name)]);
    const had = new Set(kept.map((column) => column.source));
    const added = [...fresh.values()]
      .filter((column) => !had.has(column.source))
      .map((column) => ({ ...column, name: names.take(column.source) }));
    const after: CatalogTable = {
      ...newest,
      name: retired?.name ?? tableNames.take(source),
      columns: [...kept, ...added],
      role: undefined,
      // Rows that are sent again have no commit time.
      changedAt: Math.max(retired?.changedAt ?? 0, staged?.changedAt ?? 0) || undefined,
    };
    const stale = kept.filter((column) => staged !== undefined && !fresh.has(column.source));
    return {
      retired,
      staged,
      after,
      isStale: !staged && !tables.has(source),
      staleColumns: new Set(stale.map(({ name }) => name)),
    };
  });
}
