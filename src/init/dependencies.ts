import { idOf, type TableName } from "./catalog.js";

/**
 * Which tables could get their owners from which, under any rule that is written or proposed.
 * It never has a cycle, so neither has a configuration, whichever proposals the user accepts.
 */
export class Dependencies {
  readonly #above: Map<string, Set<string>> = new Map();

  allows(table: TableName, on: TableName): boolean {
    const reached = new Set([idOf(on)]);
    for (const id of reached) for (const next of this.#above.get(id) ?? []) reached.add(next);
    return !reached.has(idOf(table));
  }

  /** The caller has made sure that `allows` holds. */
  add(table: TableName, on: TableName): void {
    this.#above.set(idOf(table), (this.#above.get(idOf(table)) ?? new Set<string>()).add(idOf(on)));
  }
}
