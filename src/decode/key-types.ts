import type { Table } from "../config/tables.js";
import { ownershipColumnsOf } from "../config/tables.js";
import { columnEncoding } from "../values/column-encoding.js";
import { type Comparison, uuidOf, withoutPadding } from "../values/key-value.js";
import type { FieldSchema, Shape } from "../values/shape.js";

/** What the schema wrapper and `columns` say of the columns that name a row or decide its owners. */
export interface KeyTypes {
  readonly key: readonly Comparison[];
  /** For the columns of each `via` and condition. */
  readonly byColumn: ReadonlyMap<string, Comparison>;
  /** Gives a store's value, where its type writes that otherwise. */
  readonly readStore: ((written: string) => string) | undefined;
}

const CHAR = /^\s*(n?char|bpchar|character)\s*(\(\s*\d+\s*\))?\s*$/i;
const UNWRAPPED: Shape = [];
const known = new WeakMap<Table, WeakMap<Shape, KeyTypes>>();

export function keyTypesOf(table: Table, shape: Shape | null): KeyTypes {
  let byShape = known.get(table);
  if (byShape === undefined) {
    byShape = new WeakMap();
    known.set(table, byShape);
  }
  let types = byShape.get(shape ?? UNWRAPPED);
  if (types === undefined) {
    const typed = (column: string): Typed => [shape?.find(({ field }) => field === column), table.columns.get(column)];
    types = {
      key: table.key.map((column) => (table.ignoreCase ? "caseless" : comparisonOf(typed(column)))),
      byColumn: new Map(ownershipColumnsOf(table).map((column) => [column, comparisonOf(typed(column))])),
      readStore: typeof table.store === "string" ? storeReader(typed(table.store)) : undefined,
    };
    byShape.set(shape ?? UNWRAPPED, types);
  }
  return types;
}

type Typed = readonly [field: FieldSchema | undefined, declaration: string | undefined];

function comparisonOf([field, declaration]: Typed): Comparison {
  // The wrapper calls both CHAR and VARCHAR a string, unless Debezium is told to add the source's own type.
  if (CHAR.test(declaration ?? field?.parameters?.["__debezium.source.column.type"] ?? "")) return "char";
  return columnEncoding(field, declaration).kind === "text" ? "text" : "value";
}

function storeReader(typed: Typed): KeyTypes["readStore"] {
  if (comparisonOf(typed) === "char") return withoutPadding;
  const encoding = columnEncoding(...typed);
  if (encoding.kind === "bytes" && encoding.text === "hex") {
    return (written) => (/^[\da-f]{32}$/i.test(written) ? uuidOf(written.toLowerCase()) : written);
  }
  if (encoding.kind !== "unsigned") return undefined;
  return (written) => (/^-\d{1,19}$/.test(written) ? String(BigInt.asUintN(64, BigInt(written))) : written);
}
