import type { Why } from "../ownership/held-event.js";
import { whyOf } from "../ownership/holding.js";
import type { Row } from "../ownership/row.js";
import { isPlacement, locate } from "../ownership/settle.js";
import type { View } from "../ownership/window.js";
import { saveChanges } from "../router/setup.js";
import { readChanges } from "../router/setup-changes.js";
import { interruptRouters } from "../state/meta.js";
import { readRegistries } from "../state/registries.js";
import { rowsOfScope } from "../state/rows.js";
import { readSource } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import { type ConfigChanges, summarize } from "./config-changes.js";
import { type ColumnChange, planColumns } from "./config-columns.js";
import { copyForChanges } from "./config-copy.js";
import { Holders, type TenantChange } from "./config-holders.js";
import { Rehearsal } from "./config-rehearsal.js";
import { inSnapshot } from "./config-snapshot.js";
import type { Control } from "./control.js";
import { SourceReader } from "./view.js";

/** The rows of one table that no tenant could be found for, for one reason. */
export interface Unowned {
  readonly source: string;
  readonly table: string;
  readonly reason: Why["reason"];
  readonly rows: number;
}

export interface ConfigPlan extends ConfigChanges {
  readonly tenants: readonly TenantChange[];
  readonly unowned: readonly Unowned[];
  readonly columns: readonly ColumnChange[];
}

const PAGE_ROWS = 2000;

/** Tells what `applyConfig` would do, by doing it on a copy. The state is only read. */
export async function planConfig({ config, state }: Pick<Control, "config" | "state">): Promise<ConfigPlan> {
  if ((await readChanges(state, config, true)).length === 0)
    return { ...summarize([], config), tenants: [], unowned: [], columns: [] };
  const rehearsal = await Rehearsal.open();
  try {
    const { changes, columns, affected } = await inSnapshot(state, async (sql) => {
      const changes = await readChanges(sql, config, true);
      return {
        changes,
        columns: await planColumns(sql, changes),
        affected: await copyForChanges(sql, rehearsal.state, changes),
      };
    });
    const scratch = rehearsal.state;
    const holders = await Holders.create(scratch);
    // What earlier commands have left to do would happen with no apply too, so it is done before the count starts.
    for (const [source, tables] of affected) {
      await rehearsal.route(source);
      for await (const [, rows] of pagesOf(scratch, source, tables)) await holders.note("before", rows);
    }
    await scratch.transaction(async (sql) => {
      await interruptRouters(sql);
      await saveChanges(sql, changes, false);
    });
    const unowned = new Map<string, Unowned>();
    for (const [source, tables] of affected) {
      await rehearsal.route(source);
      for await (const [view, rows] of pagesOf(scratch, source, tables)) {
        await holders.note("after", rows);
        for (const row of rows) countIfUnowned(unowned, view, row);
      }
    }
    return {
      ...summarize(changes, config),
      tenants: await holders.count(),
      unowned: [...unowned].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, count]) => count),
      columns,
    };
  } finally {
    await rehearsal.close();
  }
}

async function* pagesOf(sql: Sql, source: string, tables: readonly string[]): AsyncGenerator<[View, Row[]]> {
  const record = await readSource(sql, source);
  if (record === undefined) return;
  const reader = await SourceReader.open(sql, record, (await readRegistries(sql)).directory);
  const [view] = reader.view();
  for (const { id, table } of reader.catalog.scopes.values()) {
    if (!tables.includes(table)) continue;
    const pages = reader.pages((last) => rowsOfScope(sql, id, [last?.storeId ?? 0, last?.id ?? 0], PAGE_ROWS));
    for await (const rows of pages) yield [view, rows];
  }
}

function countIfUnowned(counts: Map<string, Unowned>, view: View, row: Row): void {
  const result = locate(view, row);
  if (isPlacement(result) || (row.held ?? row.live) === null) return;
  const [{ source }, { table }, { reason }] = [view.catalog, row, whyOf(row, result)];
  const name = `${source} ${table} ${reason}`;
  counts.set(name, { source, table, reason, rows: (counts.get(name)?.rows ?? 0) + 1 });
}
