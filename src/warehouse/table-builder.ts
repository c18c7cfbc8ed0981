import { isDeepStrictEqual } from "node:util";
import type { Tables } from "../config/tables.js";
import type { Change, RowName } from "../model/change.js";
import { asInteger, type Cell, type ColumnType, UNKNOWN, widenColumn } from "../values/column-type.js";
import {
  BOOKKEEPING,
  type CatalogColumn,
  type CatalogTable,
  keepsText,
  type LargeRows,
  Names,
  withRow,
} from "./catalog.js";
import type { Dialect } from "./dialect.js";
import { columnLabel, type NormalRow, normalize } from "./normalize.js";

/** The bookkeeping values, then each column's text in the catalog's order. A gap is a null. */
export type Row = readonly (string | null | undefined)[];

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
const NO_CELLS: readonly Cell[] = [];

/** A stored type lacks the members that are undefined. */
function defined(type: ColumnType): unknown[] {
  return Object.entries(type)
    .filter(([, value]) => value !== undefined)
    .sort();
}

/** Gathers one table's rows for a load, and widens its columns to hold them. */
export class TableBuilder {
  readonly replaced: RowName[] = [];
  readonly rows: (string | null | undefined)[][] = [];
  readonly #columns = new Map<string, Column>();
  readonly #names: Names;
  /** Where the delivered values start in a row. */
  readonly #offset: number;
  #large: LargeRows | undefined;

  /** `own` are columns of fixed types, which come before the delivered ones. */
  constructor(
    private readonly dialect: Dialect,
    readonly before: CatalogTable | undefined,
    private readonly own: readonly CatalogColumn[] = [],
  ) {
    const columns = before?.columns.slice(own.length) ?? [];
    this.#offset = BOOKKEEPING.length + own.length;
    this.#large = before?.large;
    this.#names = new Names(dialect, [...dialect.systemColumns, ...columns.map(({ name }) => name)]);
    for (const { source, name, type, filled } of columns) this.#addColumn(source, name, type, filled);
  }

  /** Gives the cause if the warehouse cannot hold the row, and then changes nothing. */
  apply(tables: Tables, change: Change, ownCells: readonly Cell[] = NO_CELLS): string | undefined {
    if (change.image === null) {
      this.replaced.push(change);
      return undefined;
    }
    const row = normalize(tables, change.table, change.image, change.shape);
    if (typeof row === "string") return row;
    const cause = this.#check(change, row, ownCells);
    if (cause !== undefined) return cause;
    // Sized at once, as a grown array keeps spare room.
    const values = new Array<string | null>(this.#offset + this.#columns.size);
    values[0] = change.source;
    values[1] = change.account;
    values[2] = change.key;
    for (let at = 0; at < ownCells.length; at++) values[BOOKKEEPING.length + at] = (ownCells[at] as Cell).text;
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
    const columns = [...this.#columns.values()].map(({ source, name, type, filled }, at) => {
      // A column that an upgrade had to leave in its former SQL type keeps that for as long as it holds the values.
      const old = this.before?.columns[this.own.length + at];
      const sqlType =
        old && isDeepStrictEqual(defined(old.type), defined(type)) ? old.sqlType : this.dialect.sqlType(type);
      return { source, name, type, filled, sqlType };
    });
    const becameText = columns.some(({ sqlType }, at) => {
      const old = this.before?.columns[this.own.length + at];
      return old?.filled && old.sqlType !== sqlType && keepsText(sqlType);
    });
    return {
      ...this.before,
      source,
      name,
      columns: [...this.own, ...columns],
      large: this.#large,
      becameTextAt: becameText ? sequence : this.before?.becameTextAt,
    };
  }

  #addColumn(source: string, name: string, type: ColumnType, filled: boolean): Column {
    const column = { source, name, type, filled, at: this.#offset + this.#columns.size, covered: [] };
    this.#columns.set(source, column);
    return column;
  }

  #check(change: Change, { names, cells }: NormalRow, ownCells: readonly Cell[]): string | undefined {
    const { maxColumns, checkCell, checkRow } = this.dialect;
    const room = maxColumns - this.#offset - this.#columns.size;
    const extra = names.length > room ? names.filter((name) => !this.#columns.has(name))[room] : undefined;
    if (extra !== undefined) {
      const next = "Leave some out with Debezium's column.exclude.list";
      return `${columnLabel(extra)} would take the table past this warehouse's ${maxColumns} columns. ${next}`;
    }
    for (let at = 0; checkCell && at < cells.length; at++) {
      const misfit = checkCell(cells[at] as Cell);
      if (misfit) return `${columnLabel(names[at] as string)} ${misfit}. Correct the value at the source`;
    }
    if (ownCells.some((cell) => checkCell?.(cell))) return "the row's bookkeeping is longer than this warehouse holds";
    return checkRow?.(ownCells.length === 0 ? cells : [...ownCells, ...cells], change.key);
  }
}
