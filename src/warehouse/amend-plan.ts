import { looseName } from "../config/policies.js";
import type { Amendment } from "../model/history.js";
import { type ColumnType, isTemporal } from "../values/column-type.js";
import { BOOKKEEPING, type Catalog, type CatalogTable, deliveredColumns, sourceTableOf } from "./catalog.js";
import type { Row } from "./table-builder.js";

/** A change to the rows of one table, which leaves its columns as they are. */
export type Edit =
  | Extract<Amendment, { kind: "entries" | "rows" | "owner" }>
  | { readonly kind: "nulls"; readonly column: string; readonly through: number };

/** All that a load's amendments do to one table. Columns have their names in the warehouse. */
export interface TableAmendment {
  readonly table: CatalogTable;
  readonly dropsTable: boolean;
  readonly droppedColumns: ReadonlySet<string>;
  readonly edits: readonly Edit[];
}

/** Sorts amendments by the tables that they change. Each only takes away, so their order does not matter. Pure. */
export function planAmendments(catalog: Catalog, amendments: readonly Amendment[]): TableAmendment[] {
  if (amendments.length === 0) return [];
  return catalog
    .map((table) => amendTable(table, amendments))
    .filter(({ dropsTable, droppedColumns, edits }) => dropsTable || droppedColumns.size > 0 || edits.length > 0);
}

function amendTable(table: CatalogTable, amendments: readonly Amendment[]): TableAmendment {
  const droppedColumns = new Set<string>();
  const edits: Edit[] = [];
  for (const amendment of amendments) {
    if (amendment.kind !== "owner" && amendment.table !== sourceTableOf(table)) continue;
    if (amendment.kind !== "columns") {
      if (!table.history) continue;
      if (amendment.kind === "history") return { table, dropsTable: true, droppedColumns: new Set(), edits: [] };
      edits.push(amendment);
      continue;
    }
    const through = table.history && amendment.purgesThrough;
    if (table.history && through === undefined) continue;
    for (const { source, name, type } of deliveredColumns(table)) {
      if (amendment.isWithheld(source, holdsText(type))) droppedColumns.add(name);
      else if (!amendment.changed.includes(looseName(source))) continue;
      else if (through === undefined) droppedColumns.add(name);
      else edits.push({ kind: "nulls", column: name, through });
    }
  }
  const remaining = edits.filter((edit) => edit.kind !== "nulls" || !droppedColumns.has(edit.column));
  return { table, dropsTable: false, droppedColumns, edits: remaining };
}

function holdsText(type: ColumnType): boolean {
  return type.kind !== "number" && type.kind !== "boolean" && !isTemporal(type);
}

export function amendedCatalog(catalog: Catalog, amended: readonly TableAmendment[]): Catalog {
  const byName = new Map(amended.map((one) => [one.table.name, one]));
  return catalog.flatMap((table) => {
    const amendment = byName.get(table.name);
    if (!amendment) return table;
    return amendment.dropsTable ? [] : withoutColumns(amendment.table, amendment.droppedColumns);
  });
}

export function withoutColumns(table: CatalogTable, dropped: ReadonlySet<string>): CatalogTable {
  return { ...table, columns: table.columns.filter(({ name }) => !dropped.has(name)) };
}

/** Gives a function that takes the values of the dropped columns out of a row of the table. */
export function rowNarrower({ table, droppedColumns }: TableAmendment): (row: Row) => Row {
  if (droppedColumns.size === 0) return (row) => row;
  const names = [...BOOKKEEPING, ...table.columns.map(({ name }) => name)];
  const kept = names.flatMap((name, at) => (droppedColumns.has(name) ? [] : at));
  return (row) => kept.map((at) => row[at]);
}
