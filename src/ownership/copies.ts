// What the tenants of a joint row have. There is a copy for each owner, and the copies of one tenant share their state.
//
//   UNSENT ---- its owner is open, and is mapped ----> CURRENT <---- the same ---- BEHIND
//      ^                                                |   |                        ^ |
//      +-------- the row is deleted, or withdrawn ------+   +---- new values --------+ |
//      +-------------------------------------------------------------------------------+
//
// `joint.ts` makes these changes. A shared row has a single copy, for EVERYONE, which stands for the account's audience.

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
