import type { Tables } from "../../src/config/tables.js";
import { compareWarehouse } from "../../src/delivery/compare.js";
import type { Change } from "../../src/model/change.js";
import type { Amendment, HistoryEntry } from "../../src/model/history.js";
import { MappedTenant } from "../../src/model/mapped-tenant.js";
import { maskOf } from "../../src/policy/masks.js";
import type { FieldSchema } from "../../src/values/shape.js";
import { BOOKKEEPING } from "../../src/warehouse/catalog.js";
import type { Load, Target, Warehouse } from "../../src/warehouse/warehouse.js";

export const TABLES: Tables = new Map([
  [
    "declared",
    { key: ["id"], parents: [{ via: ["parent_id"] }], claims: [], columns: new Map([["total", "decimal(12,2)"]]) },
  ],
]);

export function upsert(table: string, key: string, row: object | string, shape: FieldSchema[] | null = null): Change {
  return {
    source: "kds",
    account: "acme",
    table,
    key,
    shape,
    image: typeof row === "string" ? row : JSON.stringify(row),
  };
}

export const removal = (table: string, key: string): Change => ({ ...upsert(table, key, ""), image: null });

/** An upsert through the store `north`, committed `order` seconds into 1970. */
export const entry = (order: number, change: Change, rest: Partial<HistoryEntry> = {}): HistoryEntry => ({
  ...change,
  image: change.image ?? "{}",
  op: "upsert",
  order,
  at: order * 1000,
  restates: false,
  ...rest,
  through: rest.through === "shared" ? "shared" : (rest.through ?? ["north"]).map(maskOf),
});

export const withhold = (table: string, columns: string[], purgesThrough?: number): Amendment => ({
  kind: "columns",
  table,
  isWithheld: (column) => columns.includes(column),
  changed: [],
  purgesThrough,
});

/** A row whose one column is `v`. */
export const single = (table: string, key: string, schema: FieldSchema | null, json: string) =>
  upsert(table, key, `{"v":${json}}`, schema && [{ ...schema, field: "v" }]);

export const targetOf = (tenant: string, database: string): Target => ({
  tenant: MappedTenant.fromMapping({ company_id: "co", tenant_id: tenant }),
  database,
});

async function collect<T>(items: AsyncIterable<T>) {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

const RUN = Date.now().toString(36);
let tenants = 0;

/** A new tenant on a warehouse, which remembers what it has loaded. */
export class TestTenant {
  readonly target = targetOf(`t${++tenants}`, `cdc-test_${RUN}_${tenants}`);
  readonly live = new Map<string, Change>();
  sequence = 0;

  constructor(readonly warehouse: Warehouse) {}

  /** Loads anything, and does not remember it. */
  send(load: Partial<Load>) {
    const sequence = ++this.sequence;
    const ledger = {
      stateId: "state",
      tenantId: this.target.tenant.tenantId,
      epoch: 1,
      sequence,
      batchId: `b${sequence}`,
    };
    return this.warehouse.load(this.target, { changes: [], checkLedger: () => {}, ledger, ...load });
  }

  amend(...amendments: Amendment[]) {
    return this.send({ amendments });
  }

  async load(changes: Change[], checkLedger: Load["checkLedger"] = () => {}) {
    const { failed } = await this.send({ changes, checkLedger });
    for (const change of changes) {
      const id = JSON.stringify([change.source, change.account, change.table, change.key]);
      if (change.image === null) this.live.delete(id);
      else if (!failed.some((one) => one.change === change)) this.live.set(id, change);
    }
    return failed;
  }

  /** As a rebuild that finds these rows. `meanwhile` runs just before the swap. */
  async rebuild(changes = [...this.live.values()], meanwhile = async () => {}) {
    await this.warehouse.clear(this.target);
    this.live.clear();
    await this.load(changes);
    await meanwhile();
    await this.send({ swaps: true });
  }

  /** Sends every row again, as the routers do for a refill. */
  refill() {
    return this.load([...this.live.values()]);
  }

  /** A table's rows in key order: the key, then each column's text. */
  rows(name: string) {
    return this.warehouse.snapshot(this.target, async (snapshot) => {
      const table = snapshot.tables.find(({ source, history }) => source === name && !history);
      const rows = table ? (await collect(snapshot.read(table))).flat() : [];
      return rows.map((row) => row.slice(2)).sort((a, b) => (String(a[0]) < String(b[0]) ? -1 : 1));
    });
  }

  /** A table's history in order, with each value under its column's name in the warehouse. */
  history(of: string): Promise<Record<string, string | null>[]> {
    return this.warehouse.snapshot(this.target, async (snapshot) => {
      const table = snapshot.tables.find(({ history }) => history?.of === of);
      if (!table) return [];
      const names = [...BOOKKEEPING, ...table.columns.map(({ name }) => name)];
      return (await collect(snapshot.read(table)))
        .flat()
        .map((row) => Object.fromEntries(names.map((name, at) => [name, row[at]])))
        .sort((a, b) => Number(a._cdc_order) - Number(b._cdc_order));
    });
  }

  async orders(of: string) {
    return (await this.history(of)).map(({ _cdc_order }) => Number(_cdc_order));
  }

  catalog() {
    return this.warehouse.snapshot(this.target, async ({ tables }) => tables);
  }

  query(sql: string) {
    return this.warehouse.query(this.target, sql, ({ rows }) => collect(rows));
  }

  /** By default, as if no table had been refilled. */
  differences(expected = [...this.live.values()], loadedSequence = 0) {
    async function* pages(table: string) {
      yield expected.filter((change) => change.table === table);
    }
    const names = [...new Set(expected.map(({ table }) => table))];
    return collect(compareWarehouse(this.warehouse, this.target, TABLES, pages, names, loadedSequence));
  }
}
