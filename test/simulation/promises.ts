import assert from "node:assert/strict";
import { gunzipSync } from "node:zlib";
import type { Counts } from "../../src/rows/catalog.js";
import { readSource } from "../../src/state/sources.js";
import type { Sql } from "../../src/state/sql.js";
import { idOf, type ModelRow, storeOf } from "./database.js";
import type { Delivery } from "./transport.js";

/** Which tenant each store has, by `account/store`. Only active mappings are in it. */
export type Owners = ReadonlyMap<string, string>;

/** Checks every line that is written to the lake, whether or not its window commits. */
export class Isolation {
  /** After each number of messages: the store of each row's newest values, by their mark. */
  readonly #stores: Map<string, string | null>[] = [new Map()];
  readonly #given = new Set<string>();

  constructor(deliveries: readonly Delivery[]) {
    const rows = new Map<string, ModelRow>();
    const newest = new Map<string, number>();
    for (const { entry } of deliveries) {
      if (entry?.row === undefined || entry.order <= (newest.get(entry.row.id) ?? -1)) {
        this.#stores.push(this.#stores.at(-1));
        continue;
      }
      newest.set(entry.row.id, entry.order);
      rows.set(entry.row.id, entry.row);
      this.#stores.push(new Map([...rows.values()].map((row) => [row.values.mark, storeOf(rows, row.id)])));
    }
  }

  /** The window lies between the messages `from` and `to`, and was planned under one of `owners`. */
  check(path: string, bytes: Uint8Array, from: number, to: number, owners: readonly Owners[]) {
    if (!path.startsWith("raw/")) return;
    const tenant = /tenant_id=(\w+)/.exec(path)[1];
    for (const text of gunzipSync(bytes).toString().trimEnd().split("\n").slice(1)) {
      const { op, account, table, key, image } = JSON.parse(text);
      const row = `${tenant} ${idOf(account, table, key)}`;
      if (op === "remove") {
        assert(
          image === undefined && this.#given.has(row),
          `isolation: ${tenant} learns of a row it never had: ${text}`,
        );
        continue;
      }
      // What a tenant has been given once, as in a rebuild, tells it nothing new.
      const entitled =
        this.#given.has(`${row} ${image.mark}`) ||
        this.#stores
          .slice(from, to + 1)
          .some((stores) => owners.some((owner) => owner.get(`${account}/${stores.get(image.mark)}`) === tenant));
      assert(entitled, `isolation: ${tenant} got ${text}`);
      this.#given.add(row).add(`${row} ${image.mark}`);
    }
  }
}

/** Every message has one outcome, and each held one is really kept. Gives the counts. */
export async function checkAccounting(sql: Sql): Promise<Counts> {
  const { counts, cursor } = (await readSource(sql, "kds")).progress;
  const { received, ...outcomes } = counts;
  assert.equal(received, Number(cursor), "accounting: the cursor and the count differ");
  const total = Object.values(outcomes).reduce((sum, count) => sum + count, 0);
  assert.equal(total, received, `accounting: ${JSON.stringify(counts)}`);
  const [kept] = await sql.tuples(
    `select count(*) - coalesce(sum(parked), 0), coalesce(sum(parked), 0), (select coalesce(sum(abs(events)), 0) from causes)
     from held_events`,
  );
  const { quarantined, parked } = counts;
  assert.deepEqual(
    kept,
    [quarantined, parked, quarantined + parked],
    "accounting: held events and their counts differ",
  );
  return counts;
}

/** A tenant's rows by id, as the source has them. */
export function rowsOwedTo(tenant: string, rows: ReadonlyMap<string, ModelRow>, owners: Owners) {
  const owed = [...rows.values()].filter(
    (row) => row.live && owners.get(`${row.account}/${storeOf(rows, row.id)}`) === tenant,
  );
  return Object.fromEntries(owed.map(({ id, values }) => [id, values]));
}
