import type { ChildrenTask, Task, TaskOf, Visit } from "../model/task.js";
import type { Row } from "./row.js";
import type { Rules } from "./rules.js";

export const SETTLE: Visit = { kind: "settle" };
export const RESTORE: Visit = { kind: "restore" };
export const FORGET: Visit = { kind: "forget" };

/** Deletes and restores go first, so that no deleted row is sent. Claims find their life before children follow it. */
const ORDER: Readonly<Record<Visit["kind"] | "claimants" | "release" | "rows", number>> = {
  cascade: 0,
  restore: 0,
  forget: 0,
  claimants: 1,
  part_lives: 2,
  release: 3,
  settle: 4,
  erase: 4,
  rows: 5,
};

/** Collects the visits that an event or a page leaves, and puts them at the head of the agenda. */
export class Visits {
  readonly #parents = new Map<Visit, Set<number>>();
  readonly #stores = new Map<number, Set<string>>();
  readonly #released = new Set<number>();
  #tasks: TaskOf<"rows" | "claimants" | "release">[] = [];

  constructor(
    private readonly agenda: Task[],
    private readonly rules: Rules,
  ) {}

  mayHaveChildren(row: Row): boolean {
    return row.hasAllChildren ? row.children !== null : this.rules.parents.has(row.table);
  }

  children(row: Row, visit: Visit): void {
    if (this.mayHaveChildren(row)) this.childrenOf(row.id, visit);
  }

  childrenOf(rowId: number, visit: Visit): void {
    this.#parents.set(visit, (this.#parents.get(visit) ?? new Set<number>()).add(rowId));
  }

  /** A claimed row's tally for a store has changed, so it is settled for that store, in a `rows` task. */
  settleClaimed(row: Row, store: string): void {
    this.#stores.set(row.id, (this.#stores.get(row.id) ?? new Set<string>()).add(store));
  }

  /** The window filled up before all of a row's tenants had been sent it. */
  unfinished(row: Row, position: string | null): void {
    this.#tasks.push({ kind: "rows", rows: [position === null ? [row.id, null] : [row.id, null, position]] });
  }

  /** The row can be placed, and each of its held versions is to be delivered. */
  releaseInOrder(row: Row): void {
    this.#released.add(row.id);
  }

  /** The other way: the rows that claim `target` are visited. */
  claimants(target: Row, other: Row | undefined): void {
    this.#tasks.push({ kind: "claimants", target: target.id, other: other?.id, after: 0 });
  }

  schedule(): void {
    if (this.#parents.size === 0 && this.#stores.size === 0 && this.#released.size === 0 && this.#tasks.length === 0)
      return;
    if (this.#released.size > 0) this.#tasks.push({ kind: "release", rows: [...this.#released], after: 0 });
    const children = [...this.#parents].map(
      ([visit, ids]): ChildrenTask => ({
        kind: "children",
        visit,
        parents: [...ids].sort((a, b) => a - b),
        after: null,
      }),
    );
    if (this.#stores.size > 0)
      this.#tasks.push({ kind: "rows", rows: [...this.#stores].map(([id, stores]) => [id, [...stores]]) });
    const tasks = [...children.reverse(), ...this.#tasks];
    const rank = (task: (typeof tasks)[number]): number =>
      ORDER[task.kind === "children" ? task.visit.kind : task.kind];
    this.agenda.unshift(...tasks.sort((a, b) => rank(a) - rank(b)));
    this.#parents.clear();
    this.#stores.clear();
    this.#released.clear();
    this.#tasks = [];
  }
}
