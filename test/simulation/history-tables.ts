import { MappedTenant } from "../../src/model/mapped-tenant.js";
import type { Warehouse } from "../../src/warehouse/warehouse.js";
import type { Histories } from "./histories.js";
import { type Entry, isUpsert } from "./log.js";
import type { Mappings } from "./mappings.js";
import type { Policies } from "./policies.js";
import { only } from "./rules.js";
import type { Tally } from "./tally.js";
import type { Traits } from "./traits.js";
import { expectEqual, Violation } from "./violation.js";
import type { HeldRows } from "./world.js";

/** One row of a history table. */
export interface Version {
  readonly id: string;
  readonly table: string;
  readonly op: string;
  readonly order: number;
  readonly mark: string | null;
  readonly text: string;
}

/** All of a tenant's history tables, in order. */
export function versionsOf(
  warehouse: Warehouse,
  tenant_id: string,
  idOf: (account: string, table: string, key: string) => string,
) {
  const target = { tenant: MappedTenant.fromMapping({ company_id: "co", tenant_id }), database: tenant_id };
  return warehouse.snapshot(target, async ({ tables, read }) => {
    const versions: Version[] = [];
    for (const one of tables.filter(({ history }) => history)) {
      const table = one.history.of;
      for await (const page of read(one)) {
        for (const [, account, key, ...cells] of page) {
          const {
            _cdc_op: op,
            _cdc_order,
            mark = null,
          } = Object.fromEntries(one.columns.map(({ name }, at) => [name, cells[at]]));
          versions.push({
            id: idOf(account, table, key),
            table,
            op,
            order: Number(_cdc_order),
            mark,
            text: cells.join(),
          });
        }
      }
    }
    return versions.sort((a, b) => a.order - b.order);
  });
}

/** What must hold of the history tables once the stream is drained. `lakes.ts` checks that no version is foreign. */
export class HistoryTables {
  constructor(
    private readonly histories: Histories,
    private readonly mappings: Mappings,
    private readonly policies: Policies,
    private readonly has: Traits,
    private readonly tally: Tally,
  ) {}

  /** `doubted` are the rows whose outcome the oracle leaves open. */
  check(tenant: string, versions: readonly Version[], current: HeldRows, doubted: readonly string[]) {
    const { policies, has } = this;
    expectEqual("history: an order is there twice", new Set(versions.map(({ order }) => order)).size, versions.length);
    for (const id of new Set([...current.keys(), ...versions.map((one) => one.id)])) {
      const entries = this.histories.of(id);
      const table = entries[0].table.name;
      if (!policies.hasHistory(table) || policies.interrupted.has(table) || doubted.includes(id)) continue;
      const own = versions.filter((one) => one.id === id);
      const what = `${tenant} has ${id} as ${own.map(({ op, mark }) => mark ?? op).join(" ") || "nothing"}`;
      this.#checkOnce(what, own, entries);
      const last = own.at(-1)?.mark ?? undefined;
      // A purge takes the purged store's removals, and leaves what the row was under the tenant's other stores.
      if (last !== current.get(id)?.mark && (current.has(id) || !has.purges))
        throw new Violation(
          "history: it ends otherwise than the current table",
          `${what}, and now ${current.get(id)?.mark}`,
        );
      this.tally.add("history");
      if (!this.#isWhole(id, true) || !this.#isOwner(tenant, id)) continue;
      // A row's deletes and truncates after the first find nothing to remove.
      const due = entries.filter((entry, at) => isUpsert(entry) || (at > 0 && isUpsert(entries[at - 1])));
      const marks = due.map((entry) => (isUpsert(entry) ? entry.row.values.mark : "delete"));
      expectEqual(`history: a version is missing`, `${id} ${own.map(({ mark, op }) => mark ?? op)}`, `${id} ${marks}`);
      if (marks.length > 1) this.tally.add(current.has(id) ? "whole histories compared" : "deleted histories compared");
    }
  }

  /** A version follows itself only if a snapshot has sent it again. */
  #checkOnce(what: string, own: readonly Version[], entries: readonly Entry[]) {
    let run = 0;
    for (const [at, { mark }] of own.entries()) {
      run = mark !== null && mark === own[at - 1]?.mark ? run + 1 : 1;
      if (run > 1 && run > entries.filter((entry) => isUpsert(entry) && entry.row.values.mark === mark).length)
        throw new Violation("history: a version is there twice", what);
    }
  }

  #isOwner(tenant: string, id: string): boolean {
    const { account, row } = this.histories.of(id).find(isUpsert);
    const { store, parent, isFiltered } = row.links;
    if (isFiltered) return false;
    return store === null
      ? this.#isOwner(tenant, parent.id)
      : (this.mappings.active.of(tenant, account) & only(store)) !== 0;
  }

  /** Whether every version of the row had one owner, and nothing lets the product leave one out. */
  #isWhole(id: string, mayBeDeleted = false): boolean {
    const { has } = this;
    if (has.mappings || has.invalid || has.discards || has.erasures || has.failover || this.policies.hasChanged)
      return false;
    const all = this.histories.of(id);
    const entries = all.filter(isUpsert);
    // A truncate or a cascade can overtake a row's events, which are then older than its delete.
    const isInOrder = all.every(({ op }) => op !== "t" && op !== "cascade") && !has.retention && !has.late_tables;
    if (entries.length === 0 || (entries.length < all.length && !(mayBeDeleted && isInOrder))) return false;
    const places = entries.map(({ row: { links } }) => `${links.isFiltered} ${links.store ?? links.parent?.id}`);
    const { store, parent } = entries[0].row.links;
    if (new Set(places).size > 1) return false;
    if (store !== null) return true;
    if (parent === undefined || !this.#isWhole(parent.id)) return false;
    return !has.retention || !this.#mayHaveExpiredParent(entries[0].order, parent.id);
  }

  /** Once a table's records expire, an ancestor that is created after a version cannot be told from a key that is used again. */
  #mayHaveExpiredParent(order: number, id: string): boolean {
    const [first] = this.histories.of(id);
    const isRemoval = (one: Entry) =>
      !isUpsert(one) && one.table === first.table && one.account === first.account && one.order < first.order;
    if (first.order > order && [...this.histories.ids()].some((other) => this.histories.of(other).some(isRemoval)))
      return true;
    const { store, parent } = first.row.links;
    return store === null && this.#mayHaveExpiredParent(order, parent.id);
  }
}
