import type { Mappings } from "./mappings.js";
import type { Oracle } from "./oracle.js";
import { Violation } from "./violation.js";

/** Checks each line against the events that had arrived when it was made. */
export class Isolation {
  readonly #given = new Set<string>();

  constructor(
    private readonly oracle: Oracle,
    private readonly mappings: Mappings,
  ) {}

  /** The window that makes the line lies between the messages `from` and `to`. */
  checkUpsert(tenant: string, account: string, id: string, mark: string, from: number, to: number) {
    // What a tenant has been given once, as in a rebuild, tells it nothing new.
    if (this.#given.has(`${tenant} ${id} ${mark}`)) return;
    const stores = this.mappings.inWindow.reduce((all, active) => all | active.of(tenant, account), 0);
    for (let upTo = to; upTo >= from; upTo--) {
      if ((this.oracle.entitledTo(id, mark, { by: "arrival", upTo }) & stores) === 0) continue;
      this.#given.add(`${tenant} ${id}`).add(`${tenant} ${id} ${mark}`);
      return;
    }
    throw new Violation("isolation: a value without grounds", `${tenant} got ${id} ${mark}`);
  }

  checkRemoval(tenant: string, account: string, id: string, to: number) {
    if (this.#given.has(`${tenant} ${id}`)) return;
    const stores = this.mappings.ever.of(tenant, account);
    for (let upTo = to; upTo > 0; upTo--) if (this.oracle.entitledToKey(id, { by: "arrival", upTo }) & stores) return;
    throw new Violation("isolation: a removal names a foreign row", `${tenant} learns of ${id}`);
  }
}
