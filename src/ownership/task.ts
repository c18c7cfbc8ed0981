import type { QuarantineReason } from "../decode/event.js";
import type { Stamp } from "../model/version.js";

/**
 * Work that may reach millions of rows. A task is committed with its cursor, and the router drains its agenda of
 * tasks, page by page, before it reads more input.
 */
export type Task =
  | ChildrenTask
  /** Deletes the rows below a table's floor. */
  | (ScopeScan & { readonly kind: "truncate" })
  /** Deletes the rows that the snapshot which began with `start` left out. */
  | (ScopeScan & { readonly kind: "sweep"; readonly start: Stamp })
  /** Takes a dropped column's values out of the images, as a new column has its name. */
  | (ScopeScan & { readonly kind: "clear_replaced" })
  /** Visits a store's rows: to follow its mapping, or to send a tenant their images again. */
  | { readonly kind: "store"; readonly store: number; readonly resendTo?: string; scopes: number[]; after: number }
  /** Tries the rows held for one root cause again. */
  | { readonly kind: "cause"; readonly cause: number; after: number }
  /** Decodes loose held events again: all, or those with these reasons. */
  | { readonly kind: "replay"; readonly reasons?: readonly QuarantineReason[]; after: number }
  /** Removes the held events that a command marked. */
  | { readonly kind: "discard"; after: number }
  /** Removes the loose held events of erased stores. */
  | { readonly kind: "erase"; after: number }
  | { readonly kind: "resend_failed"; readonly tenant: string; after: string };

/** Visits every row of one table and account. */
export interface ScopeScan {
  readonly scope: number;
  after: [store: number, id: number];
}

export type Effect =
  | { readonly kind: "settle" }
  /** The parent was deleted. */
  | { readonly kind: "cascade"; readonly deleted: Stamp; readonly final: boolean }
  /** That delete was half of a key change. */
  | { readonly kind: "restore" }
  /** That delete was a real one, so the images kept for a restore can go. */
  | { readonly kind: "forget" };

export interface ChildrenTask {
  readonly kind: "children";
  readonly effect: Effect;
  /** Ascending. */
  parents: number[];
  /** The last child visited of the first parent, or null before the first page. */
  after: number | null;
}

/** What a command asks of a source's router. */
export type Intent =
  | { readonly kind: "replay"; readonly reasons?: readonly QuarantineReason[] }
  | { readonly kind: "discard" }
  | { readonly kind: "new_generation"; readonly account: string; readonly since: number }
  /** Sends a tenant its images again: those of one table, or all. */
  | { readonly kind: "rebuild"; readonly tenant: string; readonly table?: string }
  | { readonly kind: "resend_failed"; readonly tenant: string }
  | { readonly kind: "erase" }
  | { readonly kind: "sweep"; readonly scope: number; readonly start: Stamp }
  | { readonly kind: "dismiss_drift"; readonly table: string }
  /** Asks for nothing, but is done only when the rows have followed the mappings. A chore can wait for it. */
  | { readonly kind: "follow_mappings" };
