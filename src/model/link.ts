export interface RowRef {
  readonly table: string;
  readonly key: string;
}

/** Where a row gets its owners from, as its table's rules read its values. */
export type Link =
  | { readonly kind: "store"; readonly store: string }
  | { readonly kind: "parent" }
  | { readonly kind: "shared" }
  | { readonly kind: "claimed" }
  /** No rule applies, or the answer depends on `column`, which cannot be read. */
  | { readonly kind: "unknown"; readonly column?: string };

export const BY_PARENT: Link = { kind: "parent" };
export const SHARED: Link = { kind: "shared" };
export const CLAIMED: Link = { kind: "claimed" };
export const NO_LINK: Link = { kind: "unknown" };

/** Stands for a value that Debezium left out of an update, as it does an unchanged TOAST value. */
export const UNCHANGED = "unchanged";

/** Where an event puts its row. */
export interface Place<Ref extends RowRef = RowRef> {
  /** Unchanged if the store column is. */
  readonly link: Link | typeof UNCHANGED;
  /** Whether the row fails its table's `where`. The link still tells whose data it is, for an erasure. */
  readonly filtered: boolean;
  /** Also set beside a store, since a delete cascades along it. */
  readonly parent: Ref | null | typeof UNCHANGED;
}

/** The owner that stands for every store of an account. No real store looks like this, as it is half a JSON string. */
export const EVERYONE = '"everyone';

export function storeIn({ link }: Place): string | null {
  return link !== UNCHANGED && link.kind === "store" ? link.store : null;
}

/** The one store that a place gives its row by itself, if any. */
export function ownerIn(place: Place): string | null {
  return place.filtered ? null : storeIn(place);
}
