import { groupBy } from "../base/group-by.js";
import { historyTableOf, type Tables } from "../config/tables.js";
import type { RowName } from "../model/change.js";
import type { HistoryEntry } from "../model/history.js";
import { maskOf } from "../policy/masks.js";
import { type Cell, type ColumnType, REACH, TEXT } from "../values/column-type.js";
import { temporalType } from "../values/temporal.js";
import { type Catalog, type CatalogColumn, type CatalogTable, HISTORY_COLUMNS, Names, withTables } from "./catalog.js";
import type { Dialect } from "./dialect.js";
import type { TablePlan } from "./plan.js";
import { TableBuilder } from "./table-builder.js";

/** What decides whether a restated version is new to a row's history. */
export interface LastEntry {
  readonly op: string;
  readonly at: number | null;
}

/** By `rowId`. */
export type LastEntries = ReadonlyMap<string, LastEntry>;

interface HistoryPlan {
  readonly tables: readonly TablePlan[];
  readonly catalog: Catalog;
  readonly failedEntries: number;
}

const INSTANT: ColumnType = temporalType("timestamptz", false, false, REACH.fourDigitYears);
const BIGINT: ColumnType = { kind: "number", whole: 19, scale: 0, bits: 64, open: false, float: false, long: true };
const TYPES = { _cdc_op: TEXT, _cdc_at: INSTANT, _cdc_order: BIGINT, _cdc_owners: TEXT } as const;
const EARLIEST_MS = Date.parse("0001-01-01T00:00:00Z");
const LATEST_MS = Date.parse("9999-12-31T23:59:59.999Z");

/** The whole `_cdc_owners` of a shared row. */
export const SHARED_MARK: string = "shared";

/**
 * `_cdc_owners` is one of these for each store. All have one length and end in a comma, so that a search for one cannot match
 * parts of two others.
 */
function markOf(mask: string): string {
  return `${mask},`;
}

export function ownerMark(store: string): string {
  return markOf(maskOf(store));
}

export function rowId({ table, source, account, key }: RowName): string {
  return JSON.stringify([table, source, account, key]);
}

export function instantText(at: number): string {
  return new Date(at)
    .toISOString()
    .replace("T", " ")
    .replace(/\.?0{0,3}Z$/, "+00");
}

/** Reads the text of a `_cdc_at`, which every warehouse prints in UTC. */
export function instantOf(text: string | null | undefined): number | null {
  return text == null ? null : Date.parse(text.replace(" ", "T").replace(/\+00$/, "Z"));
}

export function historyOf(catalog: Catalog, table: string): CatalogTable | undefined {
  return catalog.find(({ history }) => history?.of === table);
}

/** Works out what entries add to the history tables. `last` must cover the rows that they restate. Pure. */
export function planHistory(
  dialect: Dialect,
  tables: Tables,
  catalog: Catalog,
  entries: readonly HistoryEntry[],
  last: LastEntries,
): HistoryPlan {
  if (entries.length === 0) return { tables: [], catalog, failedEntries: 0 };
  const names = new Names(
    dialect,
    catalog.map(({ name }) => name),
  );
  const plans: TablePlan[] = [];
  let failedEntries = 0;
  for (const [of, group] of groupBy(entries, ({ table }) => table)) {
    const before = historyOf(catalog, of);
    const builder = new TableBuilder(dialect, before, ownColumns(dialect));
    const through = new Map(before?.history?.through);
    const added = group.some(({ restates }) => restates) ? new Map<string, LastEntry>() : undefined;
    for (const entry of group) {
      if (entry.order <= (through.get(entry.source) ?? -Infinity)) continue;
      through.set(entry.source, entry.order);
      const at = storableTime(entry.at);
      const id = added ? rowId(entry) : "";
      if (entry.restates && hasVersion(added?.get(id) ?? last.get(id), at)) continue;
      if (builder.apply(tables, entry, ownCells(entry, at)) !== undefined) failedEntries++;
      else added?.set(id, { op: entry.op, at });
    }
    if (!before && builder.rows.length === 0) continue;
    const source = historyTableOf(of);
    // No images could refill a history, so a column that became text is not marked.
    const { becameTextAt: _, ...table } = builder.finish(source, before?.name ?? names.take(source), 0);
    plans.push({
      before,
      after: { ...table, history: { of, through: [...through] } },
      replaced: [],
      rows: builder.rows,
    });
  }
  return {
    tables: plans,
    catalog: withTables(
      catalog,
      plans.map(({ after }) => after),
    ),
    failedEntries,
  };
}

export function hasVersion(last: LastEntry | undefined, at: number | null): boolean {
  return last?.op === "upsert" && (at === null || last.at === null || at <= last.at);
}

/** A time that some warehouse cannot hold is no real commit time, and must not cost the entry or widen the column. */
export function storableTime(at: number | null): number | null {
  return at !== null && at >= EARLIEST_MS && at <= LATEST_MS ? Math.trunc(at) : null;
}

function ownColumns(dialect: Dialect): CatalogColumn[] {
  return HISTORY_COLUMNS.map((name) => {
    const type = TYPES[name];
    return { source: name, name, type, sqlType: dialect.sqlType(type), filled: true };
  });
}

/** The cells of `HISTORY_COLUMNS`. */
function ownCells({ op, order, through }: HistoryEntry, at: number | null): Cell[] {
  return [
    { type: TEXT, text: op },
    { type: INSTANT, text: at === null ? null : instantText(at) },
    { type: BIGINT, text: String(order) },
    { type: TEXT, text: through === "shared" ? SHARED_MARK : [...new Set(through)].sort().map(markOf).join("") },
  ];
}
