import type { Table } from "../config/tables.js";
import { type JsonObject, member } from "../values/json.js";
import { canonical } from "../values/key.js";
import { isPlaceholder } from "../values/placeholder.js";
import type { Shape } from "../values/shape.js";
import type { Place } from "./event.js";
import { identityOf, keyOf } from "./identity.js";
import type { KeyTypes } from "./key-types.js";

// Where a row says that it belongs. Each gives undefined if Debezium left the value out as unchanged.

/** False for a value that cannot name a store. Falling back on the parent then would be a guess. */
export function storeOf(row: JsonObject, table: Table, shape: Shape | null): string | null | undefined | false {
  const { store } = table;
  if (store === undefined) return null;
  if (typeof store !== "string") return canonical(store.value);
  if (isPlaceholder(member(row, store))) return undefined;
  const value = identityOf(row, store, table, shape);
  return value === undefined ? false : value || null;
}

/** Where a row says that it belongs, with its store read by its type. */
export function placeOf(row: JsonObject, table: Table, shape: Shape | null, { readStore }: KeyTypes): Place {
  const written = storeOf(row, table, shape);
  const store = written && readStore ? readStore(written) || null : written;
  const storeAsWritten = written && written !== store ? written : undefined;
  return { store, storeAsWritten, parentKey: parentKeyOf(row, table, shape) };
}

export function parentKeyOf(row: JsonObject, table: Table, shape: Shape | null): string | null | undefined {
  const { parent } = table;
  if (parent === undefined) return null;
  for (const column of parent.via) if (isPlaceholder(member(row, column))) return undefined;
  return keyOf(row, parent.via, table, shape);
}

/** A column of the parent key that its declared type cannot read. Correcting the type then replays the event. */
export function misfitOfParentKey(row: JsonObject, table: Table, shape: Shape | null): string | undefined {
  return table.parent?.via.find(
    (column) => table.columns.has(column) && identityOf(row, column, table, shape) === undefined,
  );
}
