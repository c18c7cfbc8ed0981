import type { Table } from "../config/tables.js";
import type { Upsert } from "../decode/event.js";
import { parentKeyOf, storeOf } from "../decode/place.js";
import type { Stamp } from "../model/version.js";
import type { Row } from "../ownership/row.js";
import { isObject, type JsonObject, member, parseExact, stringifyExact } from "../values/json.js";
import { isPlaceholder } from "../values/placeholder.js";
import type { Shape } from "../values/shape.js";
import { isOlder } from "./order.js";

/** The values that the row's next event may leave out as unchanged. */
export function knownValues(row: Row): string | null {
  if (row.pending !== null) return row.pending.image;
  const stale = row.marks?.stale;
  return row.image === null || stale === undefined ? row.image : withoutColumns(row.image, stale);
}

/** Those values, unless an invalid event has come between them and this one. */
export function valuesBefore(row: Row, stamp: Stamp): string | null {
  const outdated = row.marks?.outdated;
  return outdated && isOlder(outdated, stamp, row.scope) ? null : knownValues(row);
}

/** A placeholder with nothing to fill it from stays, and fails its row at the load. */
export function fillPlaceholders(image: string, known: string | null, shape: Shape | null): string {
  const values = known === null ? {} : read(known);
  const fields = new Map(shape?.map((one) => [one.field, one]));
  const filled = Object.entries(read(image)).map(([name, value]) => {
    const earlier = isPlaceholder(value, fields.get(name)) ? member(values, name) : undefined;
    // A null is never stored out of line, so a change from it was missed.
    return [name, earlier ?? value];
  });
  return stringifyExact(Object.fromEntries(filled));
}

/**
 * For an event that left its store or its parent key out, and whose `image` is filled. A store of false is one that
 * nothing tells, and following the parent then would be a guess.
 */
export function fillPlace(
  event: Upsert,
  image: string,
  table: Table,
  row: Row,
): [store: string | null | false, keepsParent: boolean] {
  const values = read(image);
  const filled = storeOf(values, table, event.shape);
  const continues = event.op === "u" && event.formerKey === null;
  const store = filled === undefined ? (continues && row.ownStore) || false : filled;
  if (store === false || !continues || event.parentKey !== undefined) return [store, false];
  // No other parent has been fetched. Without a store, a row that names another is quarantined.
  const parentKey = parentKeyOf(values, table, event.shape);
  return [store, parentKey === undefined || (parentKey !== null && row.hasParent(parentKey))];
}

export function sameValues(image: string | null, other: string | null): boolean {
  if (image === other || image === null || other === null) return image === other;
  return normalValues(image) === normalValues(other);
}

/** The same text for an image, however its JSON was spaced and escaped. */
export function normalValues(image: string): string {
  return stringifyExact(read(image));
}

export function withoutColumns(image: string, columns: readonly string[]): string {
  const members = Object.entries(read(image));
  const kept = members.filter(([name]) => !columns.includes(name));
  return kept.length === members.length ? image : stringifyExact(Object.fromEntries(kept));
}

export function differingColumns(image: string, other: string): string[] {
  const values = read(other);
  return Object.entries(read(image))
    .filter(([name, value]) => stringifyExact(value) !== stringifyExact(member(values, name) ?? null))
    .map(([name]) => name);
}

function read(image: string): JsonObject {
  const values = parseExact(image);
  return isObject(values) ? values : {};
}
