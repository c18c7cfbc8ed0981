import type { Condition, Reference, Table } from "../config/tables.js";
import { ownershipColumnsOf } from "../config/tables.js";
import type { Place, RowRef } from "../model/link.js";
import { BY_PARENT, CLAIMED, NO_LINK, SHARED, UNCHANGED } from "../model/link.js";
import type { JsonObject } from "../values/json.js";
import { member } from "../values/json.js";
import { canonical } from "../values/key.js";
import type { Comparison } from "../values/key-value.js";
import { hashKey, sameKeyPart } from "../values/key-value.js";
import { isPlaceholder } from "../values/placeholder.js";
import type { Shape } from "../values/shape.js";
import { identityOf, keyOf } from "./identity.js";
import type { KeyTypes } from "./key-types.js";

// Reads one row's values by its table's rules. What the rows that it names are, or whether they exist, plays no part.

/** A row that an event names. */
export interface Pointer extends RowRef {
  readonly hash: number;
  /** The columns that hold the key. */
  readonly via: readonly string[];
}

export interface EventPlace extends Place<Pointer> {
  readonly claims: readonly Pointer[];
  /** Set if the event writes the store otherwise, as it does a `CHAR(n)`. */
  readonly storeAsWritten: string | undefined;
}

/** A row's values, with all that is needed to read them. */
export interface Reading {
  readonly row: JsonObject;
  readonly table: Table;
  readonly shape: Shape | null;
  readonly types: KeyTypes;
}

const NONE: readonly never[] = [];

export function placeOf(reading: Reading): EventPlace {
  const { table, types } = reading;
  const written = storeOf(reading);
  const store = written && types.readStore ? types.readStore(written) || null : written;
  const parent = parentOf(reading);
  const passes = holds(table.where, reading);
  return {
    link: typeof passes === "string" ? { kind: "unknown", column: passes } : linkOf(reading, store, parent),
    filtered: passes === false,
    parent: parent === null || parent === UNCHANGED || "key" in parent ? parent : null,
    claims: table.claims.length === 0 ? NONE : claimsOf(reading),
    storeAsWritten: written && written !== store ? written : undefined,
  };
}

/** Undefined for a value that was left out, and false for one that cannot name a store. */
type Store = string | null | undefined | false;
type Parent = Pointer | null | typeof UNCHANGED | { readonly undecided: string };

/** Wherever a value cannot be read, the link is unknown. Falling back on the next rule would be a guess. */
function linkOf(reading: Reading, store: Store, parent: Parent): EventPlace["link"] {
  const { table } = reading;
  if (store === undefined) return UNCHANGED;
  if (store === false) return { kind: "unknown", column: `${table.store}` };
  if (store !== null) return { kind: "store", store };
  if (parent === UNCHANGED) return BY_PARENT;
  if (parent !== null) return "key" in parent ? BY_PARENT : { kind: "unknown", column: parent.undecided };
  const isShared = table.shared !== undefined && holds(table.shared, reading);
  if (typeof isShared === "string") return { kind: "unknown", column: isShared };
  return isShared ? SHARED : table.isClaimed ? CLAIMED : NO_LINK;
}

export function storeOf({ row, table, shape }: Reading): Store {
  const { store } = table;
  if (store === undefined) return null;
  if (typeof store !== "string") return canonical(store.value);
  if (isPlaceholder(member(row, store))) return undefined;
  const value = identityOf(row, store, table, shape);
  return value === undefined ? false : value || null;
}

function parentOf(reading: Reading): Parent {
  const { row, table, shape } = reading;
  for (const entry of table.parents) {
    const applies = holds(entry.when, reading);
    if (applies === false) continue;
    const pointer = pointerOf(entry, reading);
    if (pointer !== null) return applies === true ? pointer : { undecided: applies };
    const unreadable = entry.via.find((column) => identityOf(row, column, table, shape) === undefined);
    if (unreadable !== undefined) return { undecided: unreadable };
  }
  return null;
}

function claimsOf(reading: Reading): Pointer[] {
  return reading.table.claims.flatMap((entry) => {
    const pointer = holds(entry.when, reading) === true ? pointerOf(entry, reading) : null;
    return pointer === null || pointer === UNCHANGED ? [] : pointer;
  });
}

function pointerOf({ table, via }: Reference, reading: Reading): Pointer | null | typeof UNCHANGED {
  const { row } = reading;
  for (const column of via) if (isPlaceholder(member(row, column))) return UNCHANGED;
  const key = keyOf(row, via, reading.table, reading.shape);
  return key === null ? null : { table, key, hash: hashKey(key), via };
}

export function pointersOf({ parent, claims }: EventPlace): readonly Pointer[] {
  return parent === null || parent === UNCHANGED ? claims : [parent, ...claims];
}

export function leavesOutOwnership({ row, table }: Reading): boolean {
  return ownershipColumnsOf(table).some((column) => isPlaceholder(member(row, column)));
}

/** Every row that these values may prove to name, once those that were left out are filled in. */
export function candidatesOf(reading: Reading): Pointer[] {
  const pointers = [...reading.table.parents, ...reading.table.claims].map((entry) => pointerOf(entry, reading));
  return pointers.filter((pointer) => pointer !== null && pointer !== UNCHANGED);
}

/** Gives a column's name if the answer depends on that, and it is absent, left out or unreadable. */
function holds(condition: Condition | undefined, { row, table, shape, types }: Reading): boolean | string {
  let answer: true | string = true;
  for (const [column, wanted] of condition ?? NONE) {
    const written = member(row, column);
    const value = written === undefined || isPlaceholder(written) ? undefined : identityOf(row, column, table, shape);
    const comparison = table.ignoreCase ? "caseless" : (types.byColumn.get(column) ?? "value");
    if (value === undefined) answer = column;
    else if (!wanted.some((one) => isEqual(value, one, comparison))) return false;
  }
  return answer;
}

function isEqual(value: string | null, wanted: string | null, comparison: Comparison): boolean {
  if (value === null || wanted === null) return value === wanted;
  return sameKeyPart(asNumber(value), asNumber(canonical(wanted)), comparison);
}

/** MySQL has no booleans, and sends 1 and 0. */
function asNumber(text: string): string {
  return text === "true" ? "1" : text === "false" ? "0" : text;
}
