import type { Row } from "../ownership/row.js";
import type { RowCache } from "../ownership/row-cache.js";
import type { Visits } from "../ownership/visits.js";
import { hashIn } from "../rows/keys.js";
import type { Scope } from "../rows/scope.js";
import { hashKey } from "../values/key-value.js";
import type { RowRecord, StoredOwner } from "./row-record.js";
import { addOwner, toRow } from "./row-record.js";
import { childrenOf, readLargeImages, readOwners, rowsByHash, rowsById } from "./rows.js";
import type { Sql } from "./sql.js";

const MAX_FETCH_BYTES = 32 * 1024 * 1024;
/** Roughly what a copy and its tally take in memory. */
const OWNER_BYTES = 500;

/** A scope that does not exist has no rows. */
type Want = (scope: Scope | undefined, key: string, keyHash?: number) => void;

/** Brings rows from the state into a cache, in bulk. Each comes with its owners, its ancestors and the rows that it claims. */
export class Fetcher {
  constructor(
    private readonly sql: Sql,
    private readonly rows: RowCache,
  ) {}

  /**
   * Fetches what the first `count` items need, and gives how many it did that for: fewer if their images and owners are too
   * many to hold at once, and at least one.
   */
  async leading(count: number, recordsFor: (count: number) => Promise<RowRecord[]>): Promise<number> {
    for (let size = count; ; size = Math.ceil(size / 4)) {
      const records = await this.#withNamed(await recordsFor(size));
      const room = size > 1 ? MAX_FETCH_BYTES : Number.MAX_SAFE_INTEGER;
      let bytes = records.reduce((sum, record) => sum + record.size, 0);
      if (bytes > room) continue;
      const joint = records.filter(({ extra }) => extra?.owners).map(({ id }) => id);
      const owners = joint.length === 0 ? [] : await readOwners(this.sql, joint, Math.ceil(room / OWNER_BYTES) + 1);
      bytes += owners.length * OWNER_BYTES;
      if (bytes > room) continue;
      await readLargeImages(this.sql, records);
      this.#add(records, owners);
      this.rows.bytes += bytes;
      return size;
    }
  }

  /** The leading part of a page, as the cache has those rows. */
  async page(records: readonly RowRecord[]): Promise<Row[]> {
    const count = await this.leading(records.length, async (size) => records.slice(0, size));
    return records.slice(0, count).flatMap(({ id }) => this.rows.get(id) ?? []);
  }

  /** Fetches the leading rows, and gives how many. */
  byId(ids: readonly number[]): Promise<number> {
    return this.leading(ids.length, async (size) => {
      const missing = ids.slice(0, size).filter((id) => !this.rows.get(id));
      return missing.length === 0 ? [] : rowsById(this.sql, missing);
    });
  }

  /** `name` is to call `want` for each row that it needs. */
  async byKey(name: (want: Want) => void): Promise<RowRecord[]> {
    const { rows } = this;
    const missing: number[] = [];
    name((scope, key, keyHash = hashKey(key)) => {
      if (scope === undefined) return;
      const hash = hashIn(scope, keyHash);
      if (rows.catalog.seen?.mayHave(hash) === false) return;
      // A stored row that has had no event may be another spelling, from before `ignore_case`, of one that has.
      const found = rows.find(scope, key, keyHash);
      if (found !== undefined && !(found.stored && found.isUnseen)) return;
      missing.push(hash);
      const formerHash = rows.formerHashOf(key, keyHash);
      if (formerHash !== keyHash) missing.push(hashIn(scope, formerHash));
    });
    const distinct: number[] = [];
    for (const hash of new Int32Array(missing).sort()) if (hash !== distinct[distinct.length - 1]) distinct.push(hash);
    return distinct.length === 0 ? [] : rowsByHash(this.sql, distinct);
  }

  /** Fetches descendants ahead of the events that will visit them, up to `limit`. The rest is left to tasks. */
  async descendants(of: readonly Row[], visits: Visits, limit: number): Promise<void> {
    let parents = of;
    for (let left = limit; left > 0; ) {
      const open = parents.filter((row) => !row.hasAllChildren && visits.mayHaveChildren(row));
      if (open.length === 0) return;
      const records = await childrenOf(this.sql, [...new Set(open.map(({ id }) => id))], left);
      parents = await this.page(records);
      const firstCut = records[Math.min(parents.length, left - 1)];
      const cutAt = firstCut?.parentId ?? Infinity;
      for (const row of open) if (row.id < cutAt) row.hasAllChildren = true;
      left = firstCut === undefined ? left - records.length : 0;
    }
  }

  async #withNamed(found: readonly RowRecord[]): Promise<RowRecord[]> {
    const { rows } = this;
    const records = new Map<number, RowRecord>();
    for (let level = found; level.length > 0; ) {
      // A shared hash may have brought another source's row.
      const fresh = level.filter(({ id, scopeId }) => !rows.get(id) && rows.catalog.scopes.has(scopeId));
      const named = new Set<number>();
      for (const record of fresh) {
        records.set(record.id, record);
        if (record.parentId !== null) named.add(record.parentId);
        if (record.extra?.claims) for (const [target] of record.extra.claims) named.add(target);
      }
      const missing = [...named].filter((id) => !rows.get(id) && !records.has(id));
      level = missing.length === 0 ? [] : await rowsById(this.sql, missing);
    }
    return [...records.values()];
  }

  #add(records: readonly RowRecord[], owners: readonly StoredOwner[]): void {
    const { rows } = this;
    const { catalog } = rows;
    for (const record of records) {
      const scope = catalog.scopes.get(record.scopeId);
      if (scope !== undefined) rows.add(toRow(record, scope, catalog));
    }
    for (const { id, parentId, extra } of records) {
      const row = rows.get(id);
      row?.setParent(rows.get(parentId) ?? null);
      if (row === undefined || extra?.claims === undefined) continue;
      row.storedTargetIds = extra.claims.map(([target]) => target);
      row.claims = extra.claims.flatMap(([targetId, life, since]) => {
        const target = rows.get(targetId);
        return target ? { target, life, since } : [];
      });
    }
    for (const owner of owners) {
      const row = rows.get(owner[0]);
      if (row !== undefined) addOwner(row, owner, catalog);
    }
  }
}
