import type { Grounds } from "../model/delivery.js";
import type { Link, Place, RowRef } from "../model/link.js";
import { NO_LINK, UNCHANGED } from "../model/link.js";
import type { Version } from "../model/version.js";
import type { Cause } from "../rows/catalog.js";
import { RowContent } from "../rows/content.js";
import { hasKey } from "../rows/keys.js";
import { detachmentOf } from "../rows/lives.js";
import type { Scope } from "../rows/scope.js";
import { sameStore } from "../values/key-value.js";
import type { Copies } from "./copies.js";
import type { HeldEvent, Why } from "./held-event.js";
import type { Relation } from "./trace.js";

// Who owns a row, and which tenants have been given it. Nothing in this folder does any I/O. `rows/content.ts` has what a
// row holds, and defines version, stamp, held and doubt.
//
// Terms
//   link      The rule that gives a row its owners, as its newest event has it: a store, a parent, shared or claimed.
//   owner     A store, or EVERYONE. Only a mapping turns an owner into a tenant.
//   anchor    The row at the top of a chain of parents. Its link gives the whole chain its owners.
//   sole      A row whose anchor has a store. Its one owner and tenant are kept in the row itself.
//   joint     A row whose anchor is shared or claimed. It has a *copy* for each owner, which says what that owner's tenant has.
//   claim     A row's pointer to a claimed row. The claimed row has a *tally* of its claims for each store.
//   grounds   The links and the claim on which a delivery relied, and the version since which they had all held.
//   line      One upsert or removal in a tenant's batch, and later in its lake.
//   visit     Work that one row's change leaves for its children, or for the rows that it claims.
//
// Invariants
//   1. A tenant is sent an image only if, at that moment, the row and each ancestor is free of doubt and has no held event,
//      none of them is filtered, and an active mapping gives that tenant for one of the row's owners. A rebuild may repeat an
//      image that the tenant has already had.
//   2. Owners are worked out from links each time, by `trace`. What a row records is only what has been delivered, so that
//      it can be taken back. A tenant that has a row is always sent its removal, whatever has become of its mapping.
//   3. A row that cannot be placed stays with the tenants that have it. They get nothing new, from it or from its claims.
//   4. A claim counts for the stores under which its own row has been delivered, so not at all before that row has a tenant.
//      A tally equals the claims that are counted in it.
//   5. Every visit is made before the next event is read. So an event never meets a half-finished move.
//   6. The tables' rules have no cycle. So every chain of parents ends, and so does every chain of visits.
//
// States of a row's delivery
//
//                  +--------------------- deliver, follow ----------------------+
//                  v                                                            v
//     NOBODY'S <------> SOLE: one store, and its tenant <--------> JOINT: a copy for each owner
//                          |      ^                                    |      ^
//                     stay |      | follow                        stay |      | follow
//                          v      |                                    v      |
//                        STAYING: kept by the tenants that have it, for as long as they have its stores
//
//   Staying is not stored. It is what `settle` finds while a row cannot be placed. Each copy of a joint row is UNSENT,
//   BEHIND or CURRENT: see `copies.ts`.
//
// The one function for each change
//   A new event gives a row its link                   `setPlace`         links.ts
//   ...and its values                                  `deliver`          settle.ts
//   Anything else that may have changed its owners     `settle`           settle.ts, which chooses `follow` or `stay`
//   It is deleted                                      `bury`             settle.ts
//   Its claims follow its owners                       `recount`          claims.ts
//   Its key is used again                              `startLife`        lives.ts
//   A late event disproves earlier deliveries          `disprove...`      grounds.ts
//
// A move, step by step. Ticket 1 has tagging 2, which claims tag 3, and an event takes the ticket from store A to store B.
//   1. `setPlace` changes the ticket's link, and leaves a visit for its children. `deliver` sends A's tenant a removal, and
//      B's the image.
//   2. The visit settles the tagging. `trace` now ends in B, so `follow` does the same for it, from its stored image.
//   3. `recount` takes the tagging's claim off the tag's tally for A, and puts it on that for B. It leaves a visit for the tag.
//   4. That visit settles the tag. `followOwners` gives it a copy for B, and drops the copy for A unless another claim is left.
// If B has no mapping, the event is held at step 1. The ticket and the tagging then stay with A's tenant, and the claim is
// suspended. The mapping's arrival settles the ticket, and the steps go on from there.

/** A row's pointer to a claimed row. */
export interface Claim {
  readonly target: Row;
  /** The life of the target in whose tallies it is counted, or null while it is in none. See `lives.ts`. */
  life: number | null;
  /** The claiming row's version when it was first counted in that life. */
  since: Version | null;
}

/** A suspended claim keeps its row with a tenant that has it, and brings that tenant nothing new. */
export type ClaimState = "open" | "suspended";

/** The claims on a row from the rows of one store. */
export interface Tally extends Record<ClaimState, number> {
  /** The id of the row whose open claim gives the grounds, or null from when that claim ends or is suspended until another is counted. */
  witness: number | null;
  grounds: Grounds | null;
  /** The latest version at which any of these claims began. */
  latest: Version | null;
}

/** The row's last change of link. Its first link counts as having always been there. */
export interface Move {
  readonly at: Version;
  /** Set if it went from a store of its own to another, which may be the same tenant's. */
  readonly from?: { readonly store: string; readonly since: Version | null };
}

/** Deliveries of this row, or through it, whose grounds may begin after its own version. */
export interface Exposure {
  /** None begins later than this. */
  readonly until: Version;
  /** The owners that it has lost meanwhile. EVERYONE stands in for a long list. */
  readonly stores: readonly string[];
  /** The first event after the row's version that could not be applied. */
  readonly endedAt?: Version;
}

const NONE: readonly never[] = [];

export class Row extends RowContent implements Relation {
  link: Link = NO_LINK;
  filtered = false;
  parent: this | null = null;
  move: Move | null = null;

  /** For a sole row. A row that is filtered, or whose store has no tenant, has only the store. */
  store: string | null = null;
  tenant: string | null = null;
  /** For a joint row. */
  copies: Copies | null = null;
  exposure: Exposure | null = null;
  /** The tenants that have been sent its removal, and so may keep earlier values of it. */
  formerHolders: readonly string[] | "any" = NONE;

  claims: readonly Claim[] = NONE;
  /** The stores in whose tallies those claims are counted. */
  counted: Map<string, ClaimState> | null = null;
  /** For a claimed row, by store. */
  tallies: Map<string, Tally> | null = null;

  /** Why its events are held, at the root. */
  cause: Cause | null = null;

  // The rest lasts for one window. It is kept here, as a look-up for each row would slow every event.
  changed: "nothing" | "cause" | "all" = "nothing";
  /** The stores whose copy or tally has changed. */
  changedOwners: Set<string> | null = null;
  storedParentId: number | null = null;
  storedTargetIds: readonly number[] = NONE;
  /** Whether the state has folded events of this row, as far as this window has left them. */
  hasStoredHeld = false;
  /** Replaces the reason of those events. */
  newWhy: Why | null = null;
  newHeld: HeldEvent[] | null = null;
  /** The children in the window. Some may have left since. */
  children: Row[] | null = null;
  /** Whether the state has no child that the window lacks. */
  hasAllChildren: boolean;
  /** Another row of the window with this hash. */
  sameHash: Row | undefined;

  constructor(
    readonly id: number,
    scope: Scope,
    key: string,
    readonly hash: number,
    readonly stored: boolean,
  ) {
    super(scope, key);
    this.hasAllChildren = !stored;
  }

  get ownStore(): string | null {
    return this.link.kind === "store" ? this.link.store : null;
  }

  get rule(): Relation["rule"] {
    const { kind } = this.link;
    return kind === "shared" || kind === "claimed" ? kind : undefined;
  }

  get standing(): Relation["standing"] {
    if (this.isUnseen) return "unknown";
    return this.held !== null || this.inDoubt ? "held" : "known";
  }

  get detachment(): Relation["detachment"] {
    return this.parent === null ? undefined : detachmentOf(this, this.parent);
  }

  /** Whether an event with this place would give the row other owners, as far as the row itself can tell. */
  isMovedTo({ link, filtered, parent }: Place): boolean {
    if (filtered !== this.filtered) return true;
    if (link === UNCHANGED) return this.link.kind !== "store";
    if (link.kind === "store") return !sameStore(link.store, this.ownStore);
    if (link.kind !== this.link.kind) return true;
    if (link.kind !== "parent") return false;
    // The same key may now name the parent's next life.
    return this.parent?.content.state === "former" || (parent !== UNCHANGED && !this.hasParent(parent));
  }

  hasParent(named: RowRef | null): boolean {
    const { parent } = this;
    if (parent === null || named === null) return parent === named;
    return parent.table === named.table && hasKey(parent, named.key, parent.scope.facts.keyComparisons);
  }

  setParent(parent: this | null): void {
    this.parent = parent;
    if (parent === null) return;
    if (parent.children === null) parent.children = [this];
    else parent.children.push(this);
  }
}
