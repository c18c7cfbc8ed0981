import type { Cell, ColumnType, Misfit, NumberType } from "../values/column-type.js";
import { type CatalogTable, keepsText } from "./catalog.js";

/** What the shared merge must know about one warehouse's SQL. */
export interface Dialect {
  readonly maxNameBytes: number;
  /** Bookkeeping columns included. */
  readonly maxColumns: number;
  /** Names that no column may have, even in quotes. */
  readonly systemColumns: ReadonlySet<string>;
  /** How the warehouse stores a name, and what it takes for the same name. */
  spell(name: string): string;
  fold(name: string): string;
  literal(text: string): string;
  /** A condition that a column has exactly one of these texts or integers. There is at least one. */
  isAmong(column: string, values: readonly (string | number)[]): string;
  sqlType(type: ColumnType): string;
  /** An expression for a column's values as the text of a cell. */
  render(column: string, sqlType: string): string;
  /** Statements that change a column's type and keep its values. `filled` is false if all are null. */
  retype(table: string, column: string, from: string, to: string, filled: boolean): string[];
  /** Follows the columns of a new table. */
  readonly tableOptions?: string;
  /** Statements to run once a new table has its first rows. */
  afterCreate?(qualified: string, table: CatalogTable): string[];
  /** The kind of index that takes any value of a type, if the warehouse has indexes and there is one. */
  indexKind?(sqlType: string, isUnique: boolean): string | undefined;
  /** A condition that `isPlainJson` holds for a `json` column's value, if the warehouse has a better type for those. */
  isPlainJson?(column: string): string;
  /** The warehouse's own limits, checked first because one bad value would fail the whole load. */
  checkCell?(cell: Cell): Misfit | undefined;
  checkRow?(cells: readonly Cell[], key: string): string | undefined;
}

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** The integer, fixed-size decimal or double that holds a number type exactly, if one does. */
export function fixedNumberType(type: NumberType, maxScale: number): string | undefined {
  if (type.float) return type.long ? undefined : "double precision";
  if (type.bits <= 64) return type.bits === 16 ? "smallint" : type.bits === 32 ? "integer" : "bigint";
  const precision = type.whole + type.scale;
  if (precision > 38 || type.scale > maxScale) return undefined;
  return `decimal(${type.open ? 38 : Math.max(precision, 1)},${type.scale})`;
}

/** A column's values as text that its wider type `to` reads. */
export function renderFor(render: Dialect["render"], column: string, from: string, to: string): string {
  if (from !== "boolean" || keepsText(to)) return render(column, from);
  return `case when ${column} then '1' when not ${column} then '0' end`;
}
