import type { HeldRecord } from "./held.js";
import type { HeldGroup } from "./status.js";

// What `explain` answers, as its JSON and the console have it.

export type RowOutcome =
  "routed" | "parked" | "quarantined" | "deleted" | "discarded" | "ignored" | "unmapped" | "not_received";

/** One row on the way to an owner. */
export interface ChainLink {
  readonly table: string;
  readonly key: string;
  readonly outcome: RowOutcome;
  /** The value of the row's own store column. */
  readonly own_store: string | null;
  /** Whether it fails its table's `where`. */
  readonly filtered: boolean;
  /** Whether it is a deleted row whose key another has now. */
  readonly earlier_life: boolean;
}

/** A row on the way from a claimed row to an owner. It claims the row before it, or is that row's parent. */
export interface Step extends ChainLink {
  readonly relation: "claim" | "parent";
}

export interface Loaded {
  /** Whether the tenant's warehouse has the row's last routed change. Null if too many batches wait to tell. */
  readonly loaded: boolean | null;
  /** Why it is not loaded. */
  readonly load_error: string | null;
}

/** One way in which a row reaches a tenant. */
export interface Owner extends Loaded {
  /** For a shared row, one of the tenant's stores in the account. */
  readonly store_guid: string;
  /** Whether the way ends in a shared row, so that any store of the account would do. */
  readonly shared: boolean;
  /** This owner's claims on the row, or on its last parent. A suspended one brings the tenant nothing new. */
  readonly claims: { readonly open: number; readonly suspended: number } | null;
  /** Goes on from the last parent by one of those claims. It stops short if no claiming row was found. */
  readonly through: readonly Step[];
  readonly mapping: "active" | "inactive" | "ignored" | "missing" | "ambiguous";
  readonly mapping_revision: number | null;
  readonly company_id: string | null;
  readonly tenant_id: string | null;
  readonly tenant_database: string | null;
  /** Which of the row's values the tenant has been sent. */
  readonly version: "newest" | "earlier" | "none";
}

/** Why a row is nobody's. */
export interface NoOwner {
  readonly reason: "filtered" | "unclaimed";
  /** The row itself, or the ancestor, that is filtered or unclaimed. */
  readonly table: string;
  readonly key: string;
  /** A row that points at the unclaimed one, and gives it no owner since no tenant has that row either. */
  readonly idle_claim: ChainLink | null;
}

/** Why a row with no held event of its own does not follow its owners. */
export interface Unplaced {
  readonly reason:
    | "key_used_again"
    | "other_spelling"
    | "missing_parent"
    | "missing_store"
    | "missing_mapping"
    | "rules_changing";
  readonly detail: string;
  readonly fix: string;
}

export interface Explanation extends ChainLink, Loaded {
  readonly source: string;
  readonly source_account_id: string | null;
  /** The parents, nearest first, up to the one that gives the owners or holds the row up. */
  readonly parents: readonly ChainLink[];
  /** What gives the last of those its owners. Null if that is not known. */
  readonly rule: "store" | "claimed" | "shared" | null;
  /** Where a row with one store is now. A held row stays where it was. Null for a claimed or shared row. */
  readonly store_guid: string | null;
  readonly company_id: string | null;
  readonly tenant_id: string | null;
  readonly tenant_database: string | null;
  readonly mapping_revision: number | null;
  /** The first 20, in order of store. */
  readonly owners: readonly Owner[];
  readonly more_owners: number;
  /** How many tenants have the row. */
  readonly tenant_count: number;
  readonly no_owner: NoOwner | null;
  readonly unplaced: Unplaced | null;
  readonly root_cause: HeldGroup | null;
  /** The first 20, without their bodies. */
  readonly held_events: readonly Omit<HeldRecord, "body">[];
  /** All of this in a few sentences. */
  readonly summary: string;
}
