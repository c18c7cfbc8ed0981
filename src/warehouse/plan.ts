import type { Tables } from "../config/tables.js";
import type { Change, RowName } from "../model/change.js";
import { asInteger, type Cell, type ColumnType, UNKNOWN, widenColumn } from "../values/column-type.js";
import { BOOKKEEPING, type Catalog, type CatalogTable, keepsText, type LargeRows, Names, withRow } from "./catalog.js";
import type { Dialect } from "./dialect.js";
import { columnLabel, type NormalRow, normalize } from "./normalize.js";
import type { FailedRow } from "./warehouse.js";

/** The bookkeeping values, then each column's text in the catalog's order. A gap is a null. */
export type Row = readonly (string | null | undefined)[];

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

interface Column {
  readonly source: string;
  readonly name: string;
  readonly at: number;
  type: ColumnType;
  filled: boolean;
  /** Types that `type` is known to hold. */
  readonly covered: ColumnType[];
}

const MAX_COVERED = 16;

class TableBuilder {
  readonly replaced: RowName[] = [];
  readonly rows: (string | null | undefined)[][] = [];
  readonly #columns = new Map<string, Column>();
  readonly #names: Names;
  #large: LargeRows | undefined;

  constructor(
    private readonly dialect: Dialect,
    readonly before: CatalogTable | undefined,
  ) {
    const columns = before?.columns ?? [];
    this.#large = before?.large;
    this.#names = new Names(dialect, [...dialect.systemColumns, ...columns.map(({ name }) => name)]);
    for (const { source, name, type, filled } of columns) this.#addColumn(source, name, type, filled);
  }

  /** Gives the cause if the warehouse cannot hold the row, and then changes nothing. */
  apply(tables: Tables, change: Change): string | undefined {
    if (change.image === null) {
      this.replaced.push(change);
      return undefined;
    }
    const row = normalize(tables, change.table, change.image, change.shape);
    if (typeof row === "string") return row;
    const cause = this.#check(change, row);
    if (cause !== undefined) return cause;
    // Sized at once, as a grown array keeps spare room.
    const values = new Array<string | null>(BOOKKEEPING.length + this.#columns.size);
    values[0] = change.source;
    values[1] = change.account;
    values[2] = change.key;
    for (let at = 0; at < row.names.length; at++) {
      const source = row.names[at] as string;
      const { type, text } = row.cells[at] as Cell;
      const column = this.#columns.get(source) ?? this.#addColumn(source, this.#names.take(source), UNKNOWN, false);
      values[column.at] = text;
      if (!column.filled) {
        if (type !== UNKNOWN) column.type = type;
        column.filled = text !== null;
      } else if (text !== null && !column.covered.includes(type)) {
        column.type = widenColumn(column.type, type);
        if (column.covered.length < MAX_COVERED) column.covered.push(type);
      }
    }
    this.rows.push(values);
    this.replaced.push(change);
    this.#large = withRow(this.#large, change.image.length);
    return undefined;
  }

  finish(source: string, name: string, sequence: number): CatalogTable {
    for (const { type, at } of this.#columns.values()) {
      if (type.kind === "number" && type.hasBooleans) for (const row of this.rows) row[at] &&= asInteger(row[at]);
    }
    const columns = [...this.#columns.values()].map(({ source, name, type, filled }) => ({
      source,
      name,
      type,
      filled,
      sqlType: this.dialect.sqlType(type),
    }));
    const becameText = columns.some(({ sqlType }, at) => {
      const old = this.before?.columns[at];
      return old?.filled && old.sqlType !== sqlType && keepsText(sqlType);
    });
    return {
      source,
      name,
      columns,
      large: this.#large,
      becameTextAt: becameText ? sequence : this.before?.becameTextAt,
    };
  }

  #addColumn(source: string, name: string, type: ColumnType, filled: boolean): Column {
    const column = { source, name, type, filled, at: BOOKKEEPING.length + this.#columns.size, covered: [] };
    this.#columns.set(source, column);
    return column;
  }

  #check(change: Change, { names, cells }: NormalRow): string | undefined {
    const { maxColumns, checkCell, checkRow } = this.dialect;
    const room = maxColumns - BOOKKEEPING.length - this.#columns.size;
    const extra = names.length > room ? names.filter((name) => !this.#columns.has(name))[room] : undefined;
    if (extra !== undefined) {
      const next = "Leave some out with Debezium's column.exclude.list";
      return `${columnLabel(extra)} would take the table past this warehouse's ${maxColumns} columns. ${next}`;
    }
    for (let at = 0; checkCell && at < cells.length; at++) {
      const misfit = checkCell(cells[at] as Cell);
      if (misfit) return `${columnLabel(names[at] as string)} ${misfit}. Correct the value at the source`;
    }
    return checkRow?.(cells, change.key);
  }
}

/** Works out what the load that ends at batch `sequence` does to each table. Pure. */
export function planLoad(
  dialect: Dialect,
  tables: Tables,
  catalog: Catalog,
  changes: readonly Change[],
  sequence: number,
): Plan {
  const known = new Map(catalog.map((table) => [table.source, table]));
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
    known.set(source, after);
    plans.push({ before, after, replaced: before ? replaced : [], rows });
  }
  return { tables: plans, catalog: [...known.values()], failed };
}
