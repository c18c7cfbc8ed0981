import { hashIn, type Row } from "../ownership/row.js";
import type { Window } from "../ownership/window.js";
import type { Scope } from "../rows/catalog.js";
import {
  childrenOf,
  idOf,
  parentIdOf,
  type RowRecord,
  readLargeImages,
  rowsByHash,
  rowsById,
  sizeOf,
  toRow,
} from "../state/rows.js";
import type { Sql } from "../state/sql.js";
import { hashKey } from "../values/key-value.js";

const MAX_FETCH_BYTES = 32 * 1024 * 1024;

/** A scope that does not exist has no rows. */
type Want = (scope: Scope | undefined, key: string, keyHash?: number) => void;

/** Brings rows from the state into a window, in bulk, each with its chain of parents. */
export class Fetcher {
  constructor(
    private readonly sql: Sql,
    private readonly window: Window,
  ) {}

  /**
   * Fetches what the first `count` items need, and gives how many it did that for: fewer if their images are too
   * large to hold at once, and at least one.
   */
  async leading(count: number, recordsFor: (count: number) => Promise<RowRecord[]>): Promise<number> {
    for (let size = count; ; size = Math.ceil(size / 4)) {
      const records = await this.#withAncestors(await recordsFor(size));
      const bytes = records.reduce((sum, record) => sum + sizeOf(record), 0);
      if (bytes > MAX_FETCH_BYTES && size > 1) continue;
      await readLargeImages(this.sql, records);
      this.#add(records);
      this.window.bytes += bytes;
      return size;
    }
  }

  /** The leading part of a page, as the window has those rows. */
  async page(records: readonly RowRecord[]): Promise<Row[]> {
    const count = await this.leading(records.length, async (size) => records.slice(0, size));
    return records.slice(0, count).flatMap((record) => this.window.rows.get(idOf(record)) ?? []);
  }

  /** `name` is to call `want` for each row that it needs. */
  async byKey(name: (want: Want) => void): Promise<RowRecord[]> {
    const { window } = this;
    const missing: number[] = [];
    name((scope, key, keyHash = hashKey(key)) => {
      if (scope === undefined) return;
      const hash = hashIn(scope, keyHash);
      if (window.memory.seen?.mayHave(hash) === false || window.find(scope, key, keyHash)) return;
      missing.push(hash);
      const formerHash = window.formerHashOf(key, keyHash);
      if (formerHash !== keyHash) missing.push(hashIn(scope, formerHash));
    });
    const distinct: number[] = [];
    for (const hash of new Int32Array(missing).sort()) if (hash !== distinct[distinct.length - 1]) distinct.push(hash);
    return distinct.length === 0 ? [] : rowsByHash(this.sql, distinct);
  }

  /** Fetches descendants ahead of the events that will visit them, up to `limit`. The rest is left to tasks. */
  async descendants(of: readonly Row[], limit: number): Promise<void> {
    let parents = of;
    for (let left = limit; left > 0; ) {
      const open = parents.filter((row) => !row.hasAllChildren && this.window.mayHaveChildren(row));
      if (open.length === 0) return;
      const records = await childrenOf(this.sql, [...new Set(open.map(({ id }) => id))], left);
      parents = await this.page(records);
      const firstCut = records[Math.min(parents.length, left - 1)];
      const cutAt = (firstCut && parentIdOf(firstCut)) ?? Infinity;
      for (const row of open) if (row.id < cutAt) row.hasAllChildren = true;
      left = firstCut === undefined ? left - records.length : 0;
    }
  }

  async #withAncestors(found: readonly RowRecord[]): Promise<RowRecord[]> {
    const { rows, memory } = this.window;
    const records = new Map<number, RowRecord>();
    for (let level = found; level.length > 0; ) {
      // A shared hash may have brought another source's row.
      const fresh = level.filter((record) => !rows.has(idOf(record)) && memory.scopes.has(record[1]));
      for (const record of fresh) records.set(idOf(record), record);
      const parents = fresh.flatMap((record) => parentIdOf(record) ?? []);
      const missing = parents.filter((id) => !rows.has(id) && !records.has(id));
      level = missing.length === 0 ? [] : await rowsById(this.sql, missing);
    }
    return [...records.values()];
  }

  #add(records: readonly RowRecord[]): void {
    const { window } = this;
    for (const record of records) {
      const scope = window.memory.scopes.get(record[1]);
      if (scope !== undefined) window.add(toRow(record, scope, window.memory));
    }
    for (const record of records) {
      window.rows.get(idOf(record))?.setParent(window.rows.get(parentIdOf(record) ?? 0) ?? null);
    }
  }
}
