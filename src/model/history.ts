import type { Shape } from "../values/shape.js";
import type { RowName } from "./change.js";

/** Why a tenant loses a row: the source has deleted it, or it has stopped being this tenant's. */
export type RemovalReason = "delete" | "leave";

/** When the source deleted a row, as far as that is known. Only a delete event of the row's own has a position. */
export interface Deletion {
  readonly position: string | null;
  readonly time: number | null;
}

/** One row of a history table. `table` is the table whose history it is. */
export interface HistoryEntry extends RowName {
  readonly op: "upsert" | RemovalReason;
  /** Unique within its source, and higher than that of each entry before it. A safe integer. */
  readonly order: number;
  /** The source's commit time, in milliseconds. */
  readonly at: number | null;
  /** As in a `Change`. A removal's has only the key's columns. */
  readonly image: string;
  readonly shape: Shape | null;
  /** The masks of the tenant's stores through which it has the row, or `shared` if it has it as every tenant of the account does. */
  readonly through: readonly string[] | "shared";
  /**
   * Set on an upsert that no event has caused, as in a rebuild. The history may have that version already. So it is left out
   * if the row's last entry is an upsert, unless both have a time and this one's is later.
   */
  readonly restates: boolean;
}

/** Something to take out of a tenant's warehouse that no batch removes. Each can be repeated. */
export type Amendment =
  /** These history entries. */
  | { readonly kind: "entries"; readonly source: string; readonly table: string; readonly orders: readonly number[] }
  /** The history of these rows, or of all that the account has in the table, up to and including the order `through`. */
  | {
      readonly kind: "rows";
      readonly source: string;
      readonly account: string;
      readonly table: string;
      readonly keys: readonly string[] | "all";
      readonly through: number;
    }
  /**
   * In every history, the entries that came only through this store, or as shared rows. Others no longer name the store. A removal
   * that ends a version which stays is kept, as a `leave`.
   */
  | {
      readonly kind: "owner";
      readonly source: string;
      readonly account: string;
      readonly owner: { readonly store: string } | "shared";
    }
  /**
   * Drops the columns of a current table that are now withheld, or that are `changed`: delivered in another form. With
   * `purgesThrough`, its history drops the withheld ones too, and has nulls in the changed ones up to that order.
   */
  | {
      readonly kind: "columns";
      readonly table: string;
      /** `holdsText` is false for a column of numbers, booleans or times. */
      isWithheld(column: string, holdsText: boolean): boolean;
      /** Each by its `looseName`. */
      readonly changed: readonly string[];
      readonly purgesThrough?: number;
    }
  /** Drops a table's history. */
  | { readonly kind: "history"; readonly table: string };
