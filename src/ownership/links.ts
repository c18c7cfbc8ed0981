import type { KeyTypes } from "../decode/key-types.js";
import { keyTypesOf } from "../decode/key-types.js";
import type { EventPlace, Pointer } from "../decode/place.js";
import type { Link, Place } from "../model/link.js";
import { NO_LINK, UNCHANGED } from "../model/link.js";
import type { Version } from "../model/version.js";
import type { Scope } from "../rows/scope.js";
import type { Comparison } from "../values/key-value.js";
import { looserOf, sameStore } from "../values/key-value.js";
import { setClaims } from "./claims.js";
import { disproveLink } from "./grounds.js";
import type { Row } from "./row.js";
import { tableOf } from "./rules.js";
import type { View, Window } from "./window.js";
import { rowFor } from "./window.js";

/**
 * Gives a row the link, the parent and the claims that its values have at the version `at`, and tells whether that may
 * change its owners. The rows that `place` names must have been fetched. A change of rules has no version.
 */
export function setPlace(window: Window, row: Row, place: EventPlace, types: KeyTypes, at: Version | null): boolean {
  const link = place.link === UNCHANGED ? row.link : place.link;
  const named = link.kind === "unknown" ? null : place.parent;
  const parent = named === UNCHANGED ? row.parent : named && rowNamed(window, row, named, types);
  const moved = setLink(window, row, link, place.filtered, parent, at);
  if (place.claims.length > 0 || row.claims.length > 0) {
    setClaims(
      window,
      row,
      place.claims.map((pointer) => rowNamed(window, row, pointer, types)),
      at,
    );
  }
  return moved;
}

export function setLink(
  window: Window,
  row: Row,
  link: Link,
  filtered: boolean,
  parent: Row | null,
  at: Version | null,
): boolean {
  const { ownStore } = row;
  const store = link.kind === "store" ? link.store : null;
  const moved =
    link.kind !== row.link.kind ||
    filtered !== row.filtered ||
    !sameStore(store, ownStore) ||
    (link.kind === "parent" && parent !== row.parent);
  // A first link reaches back to the beginning of time.
  if (moved && !row.isUnseen) {
    const isBetweenStores = ownStore !== null && store !== null && !filtered && !row.filtered;
    noteMove(window, row, at, { link, filtered }, isBetweenStores ? ownStore : undefined);
  }
  row.link = link;
  row.filtered = filtered;
  if (parent !== row.parent) row.setParent(parent);
  return moved;
}

/** From the version `at` on, what is beneath the row has its owners for another reason. */
export function noteMove(
  window: Window,
  row: Row,
  at: Version | null,
  next: Pick<Place, "link" | "filtered">,
  from?: string,
): void {
  if (at !== null) disproveLink(window, row, at, next);
  const since = row.move?.at ?? null;
  row.move = at && {
    at: { rank: at.rank, time: at.time },
    from: from === undefined ? undefined : { store: from, since },
  };
}

/** Follows an event that will never be applied to a store of the row's own, or else to no link at all. */
export function moveTo(window: Window, row: Row, store: string | null, at: Version): void {
  setLink(window, row, store === null ? NO_LINK : { kind: "store", store }, false, null, at);
}

function rowNamed(window: Window, { scope }: Row, pointer: Pointer, types: KeyTypes): Row {
  const named = window.catalog.scope(scope.account.name, pointer.table);
  return rowFor(window, named, pointer.key, pointer.hash, comparisonsFor(window, named, pointer, types));
}

const lastComparisons = new WeakMap<
  readonly string[],
  readonly [KeyTypes, readonly Comparison[], readonly Comparison[]]
>();

/** A pointer's columns may have another type than the key that it names. Until that table has had an event, only its rules tell. */
export function comparisonsFor(
  { rules }: View,
  { facts, table }: Scope,
  { via }: Pointer,
  types: KeyTypes,
): readonly Comparison[] {
  const last = lastComparisons.get(via);
  if (last?.[0] === types && last[1] === facts.keyComparisons) return last[2];
  const config = tableOf(rules, table);
  const own = via.map((column) => types.byColumn.get(column) ?? "value");
  const declared = config && (config.columns.size > 0 || config.ignoreCase) ? keyTypesOf(config, null).key : own;
  const comparisons = looserOf(own, facts.keyComparisons.length > 0 ? facts.keyComparisons : declared);
  lastComparisons.set(via, [types, facts.keyComparisons, comparisons]);
  return comparisons;
}
