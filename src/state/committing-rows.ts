import type { Row } from "../ownership/row.js";
import type { RowCache } from "../ownership/row-cache.js";
import { ownerValues, type RowRecord, recordOf, type StoredOwner } from "./row-record.js";

/**
 * The rows of a window whose commit is under way while the next window is open. A read of the state may or may not see that
 * commit, so whatever it finds is corrected from here. The next window gets new rows, made from records as any others are.
 */
export class CommittingRows {
  constructor(
    private readonly rows: RowCache,
    /** Settles when the state has them, and rejects if it never will. */
    readonly committed: Promise<void>,
  ) {}

  byHash(stored: readonly RowRecord[], hashes: readonly number[]): RowRecord[] {
    return this.#over(
      stored,
      hashes.flatMap((hash) => this.rows.withHash(hash)),
    );
  }

  byId(stored: readonly RowRecord[], ids: readonly number[]): RowRecord[] {
    return this.#over(
      stored,
      ids.flatMap((id) => this.rows.get(id) ?? []),
    );
  }

  has(id: number): boolean {
    return this.rows.get(id) !== undefined;
  }

  /** For a row that it `has`. */
  ownersOf(id: number): StoredOwner[] {
    const row = this.rows.get(id);
    if (row === undefined) return [];
    const stores = new Set([...(row.copies?.stores() ?? []), ...(row.tallies?.keys() ?? [])]);
    return [...stores].flatMap((store): StoredOwner[] => {
      const values = ownerValues(row, store, this.rows.catalog);
      return values === undefined ? [] : [[id, values[1], values[3], values[4]]];
    });
  }

  #over(stored: readonly RowRecord[], rows: readonly Row[]): RowRecord[] {
    return [...stored.filter(({ id }) => !this.has(id)), ...rows.map((row) => recordOf(row, this.rows.catalog))];
  }
}
