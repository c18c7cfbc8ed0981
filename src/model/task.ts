import type { QuarantineReason } from "./problem.js";
import type { Stamp } from "./version.js";

/**
 * Work that may reach millions of rows. A task is committed with its cursor. The router drains its agenda of tasks, page by page,
 * before it takes the next event. Only `store` tasks take turns with the input.
 */
export type Task =
  | ChildrenTask
  | RowsTask
  /** Has each row that points at a claimed row look at its claim again, and perhaps hand it to `other`. */
  | { readonly kind: "claimants"; readonly target: number; readonly other?: number; after: number }
  | AudienceTask
  /** Deletes the rows below a table's floor. */
  | (ScopeScan & { readonly kind: "truncate" })
  /** Sends each row to its tenants again, so that a new history has its version before any event replaces that. */
  | (ScopeScan & { readonly kind: "start_history" })
  /** Settles each row again. */
  | (ScopeScan & { readonly kind: "settle" })
  /** Deletes the rows that the snapshot which began with `start` left out. */
  | (ScopeScan & { readonly kind: "sweep"; readonly start: Stamp })
  /** Takes a dropped column's values out of the images, as a new column has its name. */
  | (ScopeScan & { readonly kind: "clear_replaced" })
  /** Visits a store's rows: to follow its mapping, or to send a tenant their images again. */
  | { readonly kind: "store"; readonly store: number; readonly resendTo?: string; scopes: number[]; after: number }
  /** Tries the rows held for one root cause again. */
  | { readonly kind: "cause"; readonly cause: number; after: number }
  /** Decodes unfolded held events again: all, or those with these reasons. */
  | { readonly kind: "replay"; readonly reasons?: readonly QuarantineReason[]; after: number }
  /** Removes the held events that a command marked. */
  | { readonly kind: "discard"; after: number }
  /** Removes the unfolded held events of erased stores. */
  | { readonly kind: "erase"; after: number }
  | { readonly kind: "resend_failed"; readonly tenant: string; after: string }
  | Reconfirm
  /** Delivers each held version of some rows. `after` is the last stored event done, and null once those all are. */
  | { readonly kind: "release"; readonly rows: number[]; after: number | null }
  | (RowErasure & Erasure)
  /** Takes erased rows' earlier values out of the held events. */
  | { readonly kind: "erase_held"; after: number }
  /** The three steps of a change of rules: see `router/relink.ts`. */
  | (ScopeScan & { readonly kind: "relink"; readonly reads: "links" | "claims" | "nothing" })
  | (ScopeScan & { readonly kind: "resettle"; readonly purgesThrough: number | null })
  | (ScopeScan & { readonly kind: "forget" });

export type TaskOf<Kind extends Task["kind"]> = Extract<Task, { kind: Kind }>;

/** Settles some rows, as far as the given stores go, or for all of their owners. */
export interface RowsTask {
  readonly kind: "rows";
  readonly rows: [id: number, stores: readonly string[] | null, position?: string][];
}

/** Gives the shared rows of an account to the tenants that have joined it, and takes them from those that have left. */
export interface AudienceTask {
  readonly kind: "audience";
  readonly account: string;
  /** The last is the one in hand. */
  readonly tenants: string[];
  scan?: { readonly step: "join" | "catch_up" | "leave"; readonly scopes: number[]; after: number };
}

/** A retraction is about to remove the lines that brought a tenant these rows. Each is sent again, or withdrawn. */
export interface Reconfirm {
  readonly kind: "reconfirm";
  readonly tenant: string;
  readonly rows: [account: string, table: string, key: string][];
  /**
   * Set if those lines only restated the rows, so that it is not known whether they have entries in the history. The rows are
   * then restated `before` the lines go, and once more `after`.
   */
  readonly restates?: "before" | "after";
}

/** Erases the earlier values of some rows of one table. */
export interface RowErasure {
  readonly kind: "erase_rows";
  readonly erasure: number;
  readonly table: string;
  readonly rows: [account: string, key: string][];
  readonly descendants: boolean;
}

/** An erasure of rows that a router has taken on. `through` is the order of the last history entry until then. */
export interface Erasure {
  readonly erasure: number;
  readonly through: number;
}

/** What a change of rules asks for, by table. */
export interface RulesChange {
  /** Their rows get their owners in another way. */
  readonly links: readonly string[];
  /** Their rows only filter or claim otherwise, or name rows that compare otherwise. */
  readonly claims: readonly string[];
  readonly removed: readonly string[];
  /** Whether a tenant that loses a row loses its history too. */
  readonly purges: boolean;
}

/** Visits every row of one table and account. */
export interface ScopeScan {
  readonly scope: number;
  after: [store: number, id: number];
}

/** What is done to each child of a row. */
export type Visit =
  /** With `stores`, only those owners have come or gone. */
  | { readonly kind: "settle"; readonly stores?: readonly string[] }
  /** The parent's key has been used again, and `former` stands for the row that had it. */
  | { readonly kind: "part_lives"; readonly former: number }
  /** The parent was deleted. */
  | { readonly kind: "cascade"; readonly deleted: Stamp; readonly final: boolean }
  /** That delete was half of a key change. */
  | { readonly kind: "restore" }
  /** That delete was a real one, so the images kept for a restore can go. */
  | { readonly kind: "forget" }
  /** The parent's earlier values are being erased, with those of its descendants. */
  | ({ readonly kind: "erase" } & Erasure);

export interface ChildrenTask {
  readonly kind: "children";
  readonly visit: Visit;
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
  | { readonly kind: "start_history"; readonly table: string }
  | Reconfirm
  | RowErasure
  | ({ readonly kind: "change_rules" } & RulesChange)
  | { readonly kind: "sweep"; readonly scope: number; readonly start: Stamp }
  | { readonly kind: "dismiss_drift"; readonly table: string }
  /** Asks for nothing, but is done only when the rows have followed the mappings. A chore can wait for it. */
  | { readonly kind: "follow_mappings" };
