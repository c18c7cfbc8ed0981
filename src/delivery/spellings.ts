import { groupBy } from "../base/group-by.js";
import type { Retraction } from "../model/delivery.js";
import { hashKey, sameKey } from "../values/key-value.js";
import { historyOf } from "../warehouse/history.js";
import type { Destination } from "./destinations.js";

export type WholeRetraction = Extract<Retraction, { ended: "all" }>;

/** Finds the retractions that name a key in another spelling, and cover all of its spellings. */
export class Spellings {
  readonly tables: ReadonlySet<string>;
  readonly #byHash: ReadonlyMap<string, readonly WholeRetraction[]>;

  constructor(retractions: readonly Retraction[]) {
    const loose = retractions.filter((one) => one.ended === "all").filter(({ comparisons }) => comparisons);
    this.tables = new Set(loose.map(({ table }) => table));
    this.#byHash = groupBy(loose, ({ key = "" }) => `${hashKey(key)}`);
  }

  of(account: string, table: string, key: string): WholeRetraction[] {
    if (!this.tables.has(table)) return [];
    return (this.#byHash.get(`${hashKey(key)}`) ?? []).filter(
      (one) =>
        one.account === account &&
        one.table === table &&
        one.key !== key &&
        sameKey(one.key ?? "", key, one.comparisons ?? []),
    );
  }

  /**
   * The retractions again, once for each other spelling that a tenant's histories have. A warehouse compares keys exactly, and
   * the raw lines cannot tell the spellings, as they may have expired.
   */
  async inHistories({ warehouse, target }: Destination, source: string): Promise<WholeRetraction[]> {
    if (this.tables.size === 0) return [];
    const found = new Map<string, WholeRetraction>();
    await warehouse.snapshot(target, async ({ tables, read }) => {
      for (const table of this.tables) {
        const history = historyOf(tables, table);
        if (history === undefined) continue;
        for await (const page of read(history)) {
          for (const [own, account, key] of page) {
            if (own !== source || account == null || key == null) continue;
            for (const one of this.of(account, table, key)) found.set(`${one.id} ${key}`, { ...one, key });
          }
        }
      }
    });
    return [...found.values()];
  }
}
