import { UsageError } from "../../src/base/errors.js";
import type { Tables } from "../../src/config/tables.js";
import type { Change, RowName } from "../../src/model/change.js";
import type { Catalog } from "../../src/warehouse/catalog.js";
import { duckdb } from "../../src/warehouse/duckdb/dialect.js";
import { assertOwner } from "../../src/warehouse/ledger.js";
import { planLoad, type Row } from "../../src/warehouse/plan.js";
import type { Ledger, Load, Snapshot, Target, Warehouse } from "../../src/warehouse/warehouse.js";

interface Database {
  ledger: Ledger;
  catalog: Catalog;
  tables: Map<string, Map<string, { change: Change; row: Row }>>;
}

const idOf = ({ source, account, key }: RowName) => `${source}\0${account}\0${key}`;

/** Plans loads as the real warehouses do, so the same rows fail, and keeps the result in maps. It has no SQL. */
export class MemoryWarehouse implements Warehouse {
  readonly databases = new Map<string, Database>();

  constructor(private readonly tables: Tables = new Map()) {}

  /** The live changes in one table. */
  rows(database: string, table: string): Change[] {
    return [...(this.databases.get(database)?.tables.get(table)?.values() ?? [])].map(({ change }) => change);
  }

  async load(target: Target, load: Load) {
    const found = this.databases.get(target.database);
    load.checkLedger(found?.ledger ?? null);
    const plan = planLoad(duckdb, this.tables, found?.catalog ?? [], load.changes, load.ledger.sequence);
    const tables: Database["tables"] = found?.tables ?? new Map();
    const failed = new Set(plan.failed.map(({ change }) => change));
    const lastToFit = (change?: Change): Change[] => {
      if (change === undefined) return [];
      return planLoad(duckdb, this.tables, [], [change], 0).failed.length > 0 ? lastToFit(change.earlier) : [change];
    };
    const applied = load.changes.flatMap((change) => (failed.has(change) ? lastToFit(change.earlier) : change));
    for (const { after, replaced, rows } of plan.tables) {
      const table = tables.get(after.source) ?? new Map();
      tables.set(after.source, table);
      for (const name of replaced) table.delete(idOf(name));
      const upserts = applied.filter((one) => one.table === after.source && one.image !== null);
      for (const [at, change] of upserts.entries()) table.set(idOf(change), { change, row: rows[at] });
    }
    this.databases.set(target.database, { ledger: { ...load.ledger }, catalog: plan.catalog, tables });
    return { failed: plan.failed, catalog: plan.catalog };
  }

  async ledger(target: Target) {
    return this.databases.get(target.database)?.ledger ?? null;
  }

  async query(): Promise<never> {
    throw new UsageError("the memory warehouse has no SQL");
  }

  async snapshot<T>(target: Target, use: (snapshot: Snapshot) => Promise<T>) {
    const found = this.databases.get(target.database);
    assertOwner(target, found?.ledger.tenantId);
    const copy = new Map([...(found?.tables ?? [])].map(([name, rows]) => [name, [...rows.values()]]));
    return use({
      tables: found?.catalog ?? [],
      async *read({ source, columns }) {
        const length = columns.length + 3;
        yield (copy.get(source) ?? []).map(({ row }) => Array.from({ length }, (_, at) => row[at] ?? null));
      },
    });
  }

  clear(target: Target) {
    return this.drop(target);
  }

  async drop(target: Target) {
    assertOwner(target, this.databases.get(target.database)?.ledger.tenantId);
    this.databases.delete(target.database);
  }

  async close() {}
}
