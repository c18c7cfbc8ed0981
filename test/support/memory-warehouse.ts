import { UsageError } from "../../src/base/errors.js";
import type { Tables } from "../../src/config/tables.js";
import type { Change, RowName } from "../../src/model/change.js";
import { type JsonObject, parseExact, stringifyExact } from "../../src/values/json.js";
import {
  amendedCatalog,
  type Edit,
  planAmendments,
  rowNarrower,
  type TableAmendment,
  withoutColumns,
} from "../../src/warehouse/amend-plan.js";
import { BOOKKEEPING, type Catalog, type CatalogTable, retired, withoutStaged } from "../../src/warehouse/catalog.js";
import { duckdb } from "../../src/warehouse/duckdb/dialect.js";
import { instantOf, type LastEntry, ownerMark, planHistory, rowId, SHARED_MARK } from "../../src/warehouse/history.js";
import { assertOwner } from "../../src/warehouse/ledger.js";
import { planLoad } from "../../src/warehouse/plan.js";
import { planSwap } from "../../src/warehouse/swap-plan.js";
import type { Row } from "../../src/warehouse/table-builder.js";
import {
  type Ledger,
  type Load,
  type Loaded,
  NO_BATCH,
  type Snapshot,
  type Target,
  type Warehouse,
} from "../../src/warehouse/warehouse.js";

interface Database {
  ledger: Ledger;
  catalog: Catalog;
  tables: Map<string, Map<string, { change: Change; row: Row }>>;
  /** By the table whose history each is. A source's rows are in order. */
  histories: Map<string, readonly Row[]>;
}

const idOf = ({ source, account, key }: RowName) => `${source}\0${account}\0${key}`;

const [SOURCE, ACCOUNT, KEY, OP, AT, ORDER, OWNERS] = [0, 1, 2, 3, 4, 5, 6];

function lastEntries(histories: Database["histories"]) {
  const last = new Map<string, LastEntry>();
  for (const [table, rows] of histories) {
    for (const row of rows) {
      const id = rowId({ table, source: row[SOURCE], account: row[ACCOUNT], key: row[KEY] });
      last.set(id, { op: row[OP], at: instantOf(row[AT]) });
    }
  }
  return last;
}

function edited(table: CatalogTable, rows: readonly Row[], edit: Edit): readonly Row[] {
  if (edit.kind === "nulls") {
    const at = BOOKKEEPING.length + table.columns.findIndex(({ name }) => name === edit.column);
    return rows.map((row) => (Number(row[ORDER]) <= edit.through && at < row.length ? row.with(at, null) : row));
  }
  if (edit.kind === "entries") {
    const orders = new Set(edit.orders);
    return rows.filter((row) => row[SOURCE] !== edit.source || !orders.has(Number(row[ORDER])));
  }
  const inAccount = (row: Row) => row[SOURCE] === edit.source && row[ACCOUNT] === edit.account;
  if (edit.kind === "rows") {
    const keys = edit.keys === "all" ? undefined : new Set(edit.keys);
    return rows.filter(
      (row) => !(inAccount(row) && Number(row[ORDER]) <= edit.through && (keys?.has(row[KEY]) ?? true)),
    );
  }
  const mark = edit.owner === "shared" ? SHARED_MARK : ownerMark(edit.owner.store);
  const lastOps = new Map<string, string>();
  return rows.flatMap((row) => {
    if (!inAccount(row)) return [row];
    if (row[OWNERS] === mark && row[OP] === "upsert") return [];
    const endsVersion = lastOps.get(row[KEY]) === "upsert";
    lastOps.set(row[KEY], row[OP]);
    const owners = row[OWNERS].replace(mark, "");
    if (owners !== "" || row[OP] === "upsert") return [row.with(OWNERS, owners)];
    return endsVersion ? [row.with(OP, "leave").with(OWNERS, "")] : [];
  });
}

function amend({ tables, histories }: Pick<Database, "tables" | "histories">, amendment: TableAmendment) {
  const { table, dropsTable, droppedColumns, edits } = amendment;
  const narrow = rowNarrower(amendment);
  if (table.history) {
    const { of } = table.history;
    if (dropsTable) histories.delete(of);
    else histories.set(of, edits.reduce((rows, edit) => edited(table, rows, edit), histories.get(of)).map(narrow));
    return;
  }
  const gone = table.columns.filter(({ name }) => droppedColumns.has(name));
  const rows = tables.get(table.name);
  for (const [id, { change, row }] of rows) {
    const image = parseExact(change.image) as JsonObject;
    for (const { source } of gone) delete image[source];
    rows.set(id, { change: { ...change, image: stringifyExact(image), earlier: undefined }, row: narrow(row) });
  }
}

function swap(rules: Tables, catalog: Catalog, tables: Database["tables"]): Catalog {
  const swapped = planSwap(duckdb, rules, catalog).flatMap(({ staged, after, isStale, staleColumns }) => {
    const table = withoutColumns(after, staleColumns);
    const from = table.columns.map(({ source }) => staged?.columns.findIndex((column) => column.source === source));
    const reordered = (row: Row) => [...row.slice(0, 3), ...from.map((at) => row[3 + at])];
    const rows = [...(tables.get(staged?.name) ?? [])];
    tables.delete(staged?.name);
    tables.set(table.name, new Map(rows.map(([id, { change, row }]) => [id, { change, row: reordered(row) }])));
    return isStale ? [] : table;
  });
  return [...swapped, ...catalog.filter(({ role }) => !role)];
}

/** Plans loads as the real warehouses do, so the same rows fail, and keeps the result in maps. It has no SQL. */
export class MemoryWarehouse implements Warehouse {
  readonly databases = new Map<string, Database>();

  constructor(private readonly tables: Tables = new Map()) {}

  /** The live changes in one table, without the columns that it has dropped. */
  rows(database: string, table: string): Change[] {
    const { catalog = [], tables } = this.databases.get(database) ?? {};
    const name = withoutStaged(catalog).find(({ source, history }) => source === table && !history)?.name;
    return [...(tables?.get(name)?.values() ?? [])].map(({ change }) => change);
  }

  async load(target: Target, load: Load): Promise<Loaded> {
    const found = this.databases.get(target.database);
    load.checkLedger(found?.ledger ?? null);
    const tables: Database["tables"] = found?.tables ?? new Map();
    const stored = load.swaps ? swap(this.tables, found?.catalog ?? [], tables) : (found?.catalog ?? []);
    const plan = planLoad(duckdb, this.tables, stored, load);
    const failed = new Set(plan.failed.map(({ change }) => change));
    const lastToFit = (change?: Change): Change[] => {
      if (change === undefined) return [];
      return planLoad(duckdb, this.tables, [], { ...load, changes: [change], outlines: [] }).failed.length > 0
        ? lastToFit(change.earlier)
        : [change];
    };
    const applied = load.changes.flatMap((change) => (failed.has(change) ? lastToFit(change.earlier) : change));
    for (const { after, replaced, rows } of plan.tables) {
      const table = tables.get(after.name) ?? new Map();
      tables.set(after.name, table);
      for (const name of replaced) table.delete(idOf(name));
      const upserts =
        rows.length === 0 ? [] : applied.filter((one) => one.table === after.source && one.image !== null);
      for (const [at, change] of upserts.entries()) table.set(idOf(change), { change, row: rows[at] });
    }
    const histories: Database["histories"] = found?.histories ?? new Map();
    const entries = load.history ?? [];
    const last = entries.some(({ restates }) => restates) ? lastEntries(histories) : new Map();
    const history = planHistory(duckdb, this.tables, plan.catalog, entries, last);
    for (const { after, rows } of history.tables) {
      histories.set(after.history.of, [...(histories.get(after.history.of) ?? []), ...rows]);
    }
    const amended = planAmendments(history.catalog, load.amendments ?? []);
    for (const amendment of amended) amend({ tables, histories }, amendment);
    const catalog = amendedCatalog(history.catalog, amended);
    this.databases.set(target.database, { ledger: { ...load.ledger }, catalog, tables, histories });
    return { failed: plan.failed, failedEntries: history.failedEntries, catalog };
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
    const histories = new Map(found?.histories);
    return use({
      tables: withoutStaged(found?.catalog ?? []),
      async *read({ name, columns, history }) {
        const length = columns.length + 3;
        const rows = history ? histories.get(history.of) : copy.get(name)?.map(({ row }) => row);
        yield (rows ?? []).map((row) => Array.from({ length }, (_, at) => row[at] ?? null));
      },
    });
  }

  async clear(target: Target) {
    const found = this.databases.get(target.database);
    assertOwner(target, found?.ledger.tenantId);
    // A test loses a history table by deleting it from `histories`.
    const catalog = retired(found?.catalog ?? []).filter(({ history }) => !history || found.histories.has(history.of));
    if (catalog.length === 0) return this.drop(target);
    const ledger = { ...found.ledger, batchId: NO_BATCH };
    const tables = new Map([...found.tables].filter(([name]) => catalog.some((table) => table.name === name)));
    this.databases.set(target.database, { ledger, catalog, tables, histories: found.histories });
  }

  async drop(target: Target) {
    assertOwner(target, this.databases.get(target.database)?.ledger.tenantId);
    this.databases.delete(target.database);
  }

  async close() {}
}
