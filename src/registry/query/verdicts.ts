import { Refusal } from "../refusal.js";

/** A row that differs from the registries because a command changed them. That is intended, so it raises no alert. */
export class Overruled extends Refusal {}

export interface Verdict {
  /** The query, and the row's values. */
  readonly row: string;
  readonly outcome: "refused" | "overruled";
  readonly reason: string;
}

interface Named {
  readonly origin: string;
}

/**
 * The rows that a round leaves out. A file stops at a contradiction, and a query must not settle one by the order of
 * its rows. So when two rows contradict each other, both are left out, and so is every other row about the same
 * store or tenant.
 */
export class Verdicts {
  readonly #byOrigin = new Map<string, Refusal>();
  /** Many refusals can share one list of rivals, which is gone through once. */
  readonly #rivals = new Map<readonly string[], Refusal>();

  readonly add = (refusal: Refusal): void => {
    if (!this.#byOrigin.has(refusal.origin)) this.#byOrigin.set(refusal.origin, refusal);
    if (!this.#rivals.has(refusal.rivals)) this.#rivals.set(refusal.rivals, refusal);
  };

  /** The rows that are still in the running. `unreadable` has the origin of an unreadable row, by its subject. */
  remaining<T extends Named>(
    rows: readonly T[],
    subjectOf: (row: T) => string,
    unreadable: readonly (readonly [subject: string, origin: string])[] = [],
  ): readonly T[] {
    for (const [rivals, { origin }] of this.#rivals) for (const rival of rivals) this.#addRival(rival, origin);
    this.#rivals.clear();
    const disputed = new Map(unreadable);
    for (const row of rows) if (this.#byOrigin.has(row.origin)) disputed.set(subjectOf(row), row.origin);
    if (disputed.size === 0) return rows;
    return rows.filter((row) => {
      const other = disputed.get(subjectOf(row));
      if (other !== undefined) this.#addRival(row.origin, other);
      return other === undefined;
    });
  }

  /**
   * Has `judge` look at the rows until it refuses no more. A refused row leaves its record as it was, which can stand
   * in the way of a row that passed before. Each pass but the last takes rows away, so this ends.
   */
  async settle<T extends Named>(
    rows: readonly T[],
    subjectOf: (row: T) => string,
    judge: (rows: readonly T[]) => unknown,
  ): Promise<readonly T[]> {
    for (let left = rows; left.length > 0; ) {
      await judge(left);
      const passed = this.remaining(left, subjectOf);
      if (passed.length === left.length) return passed;
      left = passed;
    }
    return [];
  }

  get all(): Verdict[] {
    return [...this.#byOrigin.values()].map((one) => ({
      row: one.origin,
      outcome: one instanceof Overruled ? "overruled" : "refused",
      reason: one.reason,
    }));
  }

  #addRival(origin: string, other: string): void {
    if (this.#byOrigin.has(origin)) return;
    this.#byOrigin.set(origin, new Refusal(origin, `it conflicts with the row ${other}. Correct one of the two.`));
  }
}
