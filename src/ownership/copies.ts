import type { DeliveredRow } from "../model/delivery.js";
import { EVERYONE } from "../model/link.js";
import type { Row } from "./row.js";
import type { Window } from "./window.js";

// What the tenants of a joint row have. There is a copy for each owner, and the copies of one tenant share their state.
//
//   UNSENT ---- its owner is open, and is mapped ----> CURRENT <---- the same ---- BEHIND
//      ^                                                |   |                        ^ |
//      +-------- the row is deleted, or withdrawn ------+   +---- new values --------+ |
//      +-------------------------------------------------------------------------------+
//
// `joint.ts` makes these changes. A shared row has a single copy. Its owner is EVERYONE, and so is its tenant, which stands
// for the account's audience: see `audience.ts`.

export type CopyState = "unsent" | "behind" | "current";

export interface Copy {
  readonly store: string;
  /** EVERYONE for the audience, and null while the store has no tenant to give the row to. */
  readonly tenant: string | null;
  state: CopyState;
  /** For the audience: the registries' revision when it was first sent the row. */
  since?: number;
  /** For the audience: how many of its tenants have been sent the present values, if a window filled up on the way. */
  sentTo?: number;
}

const STATES: readonly CopyState[] = ["unsent", "behind", "current"];

export function betterOf(a: CopyState, b: CopyState): CopyState {
  return STATES.indexOf(a) > STATES.indexOf(b) ? a : b;
}

const NONE: readonly Copy[] = [];

/** A row's copies, by store and by tenant. */
export class Copies {
  readonly #byStore = new Map<string, Copy>();
  readonly #byTenant = new Map<string | null, Set<Copy>>();

  get size(): number {
    return this.#byStore.size;
  }

  stores(): string[] {
    return [...this.#byStore.keys()];
  }

  all(): Iterable<Copy> {
    return this.#byStore.values();
  }

  get(store: string): Copy | undefined {
    return this.#byStore.get(store);
  }

  of(tenant: string): readonly Copy[] {
    const copies = this.#byTenant.get(tenant);
    return copies === undefined ? NONE : [...copies];
  }

  /** The state that a tenant's copies share. */
  stateOf(tenant: string): CopyState {
    return this.#byTenant.get(tenant)?.values().next().value?.state ?? "unsent";
  }

  add(copy: Copy): void {
    this.#byStore.set(copy.store, copy);
    this.#byTenant.set(copy.tenant, (this.#byTenant.get(copy.tenant) ?? new Set<Copy>()).add(copy));
  }

  delete(copy: Copy): void {
    this.#byStore.delete(copy.store);
    this.#byTenant.get(copy.tenant)?.delete(copy);
  }
}

/** What a tenant has of a joint row, by its own stores or as one of the audience. */
export function stateOf(row: Row, tenant: string): CopyState {
  const own = row.copies?.stateOf(tenant) ?? "unsent";
  const shared = row.copies?.get(EVERYONE);
  const listener = shared && row.scope.account.audience?.get(tenant);
  if (shared === undefined || listener === undefined || shared.state === "unsent") return own;
  if (listener.missedSince === null) return betterOf(own, shared.state);
  return betterOf(own, (shared.since ?? 0) < listener.missedSince ? "behind" : "unsent");
}

export function setState(window: Window, row: Row, tenant: string, state: CopyState): void {
  for (const copy of row.copies?.of(tenant) ?? []) {
    if (copy.state !== state) window.changes.owner(row, copy.store);
    copy.state = state;
  }
}

/** The tenants that have a joint row, in whatever version. */
export function holdersOf(row: Row): string[] {
  const own = [...(row.copies?.all() ?? [])].flatMap(({ tenant }) =>
    tenant === null || tenant === EVERYONE ? [] : tenant,
  );
  const listeners = row.copies?.get(EVERYONE) ? (row.scope.account.audience?.keys() ?? []) : [];
  return [...new Set([...own, ...listeners])].filter((tenant) => stateOf(row, tenant) !== "unsent");
}

/** The store in whose name a tenant is sent a removal. */
export function labelOf(row: Row, tenant: string): Pick<DeliveredRow, "store" | "shared"> {
  const [own] = row.copies?.of(tenant) ?? [];
  return own ? { store: own.store } : { store: row.scope.account.audience?.get(tenant)?.store ?? "", shared: true };
}

/** The owners of a joint row. */
export interface Owners {
  /** An owner with no open claim is suspended. */
  readonly byStore: ReadonlyMap<string, { readonly open: number }>;
  /** The parents that lead to the row's anchor. */
  readonly path: readonly Row[];
}

export function isOpen(owners: Owners | null, store: string): boolean {
  return (owners?.byStore.get(store)?.open ?? 0) > 0;
}
