import type { Comparison } from "../values/key-value.js";
import type { HistoryEntry, RemovalReason } from "./history.js";
import type { RowRef } from "./link.js";
import type { Version } from "./version.js";

/** A row as one tenant has it, or had it. */
export interface DeliveredRow extends RowRef {
  readonly account: string;
  /** A store through which the tenant owns the row. */
  readonly store: string;
  /** The tenant's other stores that own it. */
  readonly also?: readonly string[];
  /** Set if `store` and `also` are masks. See `policy/masks.ts`. */
  readonly masked?: true;
  /** Set if the tenant has the row as every tenant of the account does. */
  readonly shared?: true;
}

/** What a delivery relied on, beyond the row's own values. A late event may disprove it: see `ownership/grounds.ts`. */
export interface Grounds {
  /** The earliest version at which the row had these values and this owner. */
  readonly since: Version;
  /** The claiming row and the rows that gave it its owner, or `some` if it is not known which claim stands. */
  readonly claim?: readonly RowRef[] | "some";
}

/** What makes a line an entry of its table's history. */
export type HistoryMark = Pick<HistoryEntry, "order" | "at" | "restates">;

export interface Removal extends DeliveredRow {
  readonly reason: RemovalReason;
  /** As in a `Delivery`. */
  readonly position: string | null;
  /** With the values of the key's columns, and their shape. */
  readonly history: (HistoryMark & Pick<Delivery, "image" | "shape">) | undefined;
}

export interface Delivery extends DeliveredRow {
  /** After the column policy. */
  readonly image: string;
  /** As JSON. */
  readonly shape: string | null;
  /** The mapping's revision. */
  readonly revision: number;
  /** The parents that led to the owner. */
  readonly path: readonly RowRef[];
  /** As JSON. Null when no event of this row caused the change, as in a move. */
  readonly position: string | null;
  /** Whether the tenant did not have the row just before. */
  readonly isNew: boolean;
  /** Whether it only repeats the last line of a row that cannot be placed now, and so stands or falls with that. */
  readonly isRepeat: boolean;
  /** Unset if it relies on nothing, or only on its path and since the version in its `position`. */
  readonly grounds: Grounds | undefined;
  /** The id of the source's last retraction, or 0. A retraction reaches only the lines from before it. */
  readonly after: number;
  readonly history: HistoryMark | undefined;
}

/** Something that earlier deliveries relied on has proved false. */
export type Retraction = { readonly id: number; readonly account: string; readonly table: string } & (
  | {
      /** The row's values, its link or its claims ended at the version `at`. */
      readonly ended: "values" | "link" | "claim";
      readonly key: string;
      readonly at: Version;
      /** Whether a claim can depend on the row. */
      readonly bearsOnClaims: boolean;
    }
  /**
   * All of the row's lines so far must go, and its history up to the order `through`. The rule that gave it to the tenant was
   * wrong, or its earlier values are being erased. With no key, so it is for the whole table.
   */
  | {
      readonly ended: "all";
      readonly key?: string;
      readonly through: number;
      readonly erasure?: number;
      /** Set if the key's other spellings, by these comparisons, must go too. */
      readonly comparisons?: readonly Comparison[];
    }
);
