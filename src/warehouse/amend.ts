import { type Edit, rowNarrower, type TableAmendment, withoutColumns } from "./amend-plan.js";
import type { Catalog } from "./catalog.js";
import { type Dialect, quoteName } from "./dialect.js";
import { ownerMark, SHARED_MARK } from "./history.js";
import type { TablePlan } from "./plan.js";
import { amongChunks, inAccount } from "./statements.js";
import type { Transaction } from "./transaction.js";

// Amendments take effect as if they were made after a load's rows. But DuckDB cannot commit a change to the rows of a table
// that the same transaction then alters. So the drops are made first, the rows are written without what was dropped, and
// the edits come last.

/** A table or column that could not be dropped, and is emptied instead. */
export interface Undropped {
  readonly table: string;
  readonly column?: string;
  readonly dependents: readonly string[];
}

/** What is left to do once the drops are made. */
export interface Dropped {
  /** Without the drops that could not be made. */
  readonly amended: readonly TableAmendment[];
  readonly undropped: readonly Undropped[];
}

/**
 * Drops the tables and columns that the database has, as `stored` gives them. One that a customer's view or index depends on
 * stays, and loses its values, so that the customer can neither keep those nor block the load.
 */
export async function makeDrops(
  transaction: Transaction,
  stored: Catalog,
  planned: readonly TableAmendment[],
): Promise<Dropped> {
  const amended: TableAmendment[] = [];
  const undropped: Undropped[] = [];
  const isHeld = async (table: string, column?: string): Promise<boolean> => {
    const views = (await transaction.viewsNaming?.(column ?? table)) ?? [];
    const dependents = [...(await transaction.dependents(table, column)), ...views];
    if (dependents.length > 0) undropped.push({ table, column, dependents });
    return dependents.length > 0;
  };
  for (const amendment of planned) {
    const { table, dropsTable, droppedColumns } = amendment;
    const before = stored.find(({ name }) => name === table.name);
    const qualified = transaction.qualify(table.name);
    await transaction.reserve?.(table);
    if (dropsTable) {
      const stays = before !== undefined && (await isHeld(table.name));
      if (before && !stays) await transaction.run([`drop table if exists ${qualified}`]);
      amended.push({ ...amendment, dropsTable: !stays });
      continue;
    }
    const free: string[] = [];
    const held: string[] = [];
    for (const { name } of before?.columns ?? []) {
      if (droppedColumns.has(name)) ((await isHeld(table.name, name)) ? held : free).push(name);
    }
    if (free.length > 0) await transaction.beforeDrop?.(table.name, free);
    await transaction.run(free.map((name) => `alter table ${qualified} drop column ${quoteName(name)}`));
    // A column with no values takes the type of its next one, as a new column would.
    const columns = table.columns.map((column) => (held.includes(column.name) ? { ...column, filled: false } : column));
    const gone = new Set([...droppedColumns].filter((name) => !held.includes(name)));
    amended.push({ ...amendment, table: { ...table, columns }, droppedColumns: gone });
  }
  return { amended, undropped };
}

/** The plans, without the tables and columns that have been dropped. */
export function withoutDropped(plans: readonly TablePlan[], { amended }: Dropped): TablePlan[] {
  return plans.flatMap((plan) => {
    const amendment = amended.find(({ table }) => table.name === plan.after.name);
    if (!amendment) return plan;
    const { dropsTable, droppedColumns } = amendment;
    if (dropsTable) return [];
    return {
      before: plan.before && withoutColumns(plan.before, droppedColumns),
      after: withoutColumns(plan.after, droppedColumns),
      replaced: plan.replaced,
      rows: plan.rows.map(rowNarrower(amendment)),
    };
  });
}

export async function makeEdits(transaction: Transaction, { amended, undropped }: Dropped): Promise<void> {
  for (const { table, column } of undropped) {
    const qualified = transaction.qualify(table);
    await transaction.run([column === undefined ? `delete from ${qualified}` : setNull(qualified, column)]);
  }
  for (const { table, edits } of amended) {
    for (const edit of edits) {
      for (const statement of statementsOf(transaction.dialect, transaction.qualify(table.name), edit)) {
        await transaction.run([statement]);
      }
    }
  }
}

function* statementsOf(dialect: Dialect, table: string, edit: Edit): Generator<string> {
  switch (edit.kind) {
    case "entries": {
      const remove = `delete from ${table} where ${dialect.isAmong("_cdc_source", [edit.source])}`;
      for (const hasOrder of amongChunks(dialect, "_cdc_order", edit.orders)) yield `${remove} and ${hasOrder}`;
      return;
    }
    case "rows": {
      const remove = `delete from ${table} where ${inAccount(dialect, edit)} and ${upTo(edit.through)}`;
      if (edit.keys === "all") yield remove;
      else for (const hasKey of amongChunks(dialect, "_cdc_key", edit.keys)) yield `${remove} and ${hasKey}`;
      return;
    }
    case "owner": {
      const mark = edit.owner === "shared" ? SHARED_MARK : ownerMark(edit.owner.store);
      const where = `where ${inAccount(dialect, edit)} and _cdc_owners`;
      yield `delete from ${table} ${where} = '${mark}' and _cdc_op = 'upsert'`;
      // A removal stays if it ends a version that stays, or the history would say that the tenant still has that version. It then
      // names no owner, and goes when the version does. The dot keeps Redshift from disregarding trailing spaces.
      const previous = "lag(_cdc_op) over (partition by _cdc_key || '.' order by _cdc_order)";
      yield `delete from ${table} ${where} in ('${mark}', '') and _cdc_op <> 'upsert' and _cdc_order in (
        select _cdc_order from (
          select _cdc_order, ${previous} as previous_op from ${table} where ${inAccount(dialect, edit)}
        ) as entries where previous_op is null or previous_op <> 'upsert')`;
      yield `update ${table} set _cdc_op = 'leave', _cdc_owners = '' ${where} = '${mark}'`;
      if (edit.owner === "shared") return;
      yield `update ${table} set _cdc_owners = replace(_cdc_owners, '${mark}', '') ${where} like '%${mark}%'`;
      return;
    }
    case "nulls":
      yield `${setNull(table, edit.column)} and ${upTo(edit.through)}`;
  }
}

function setNull(table: string, column: string): string {
  return `update ${table} set ${quoteName(column)} = null where ${quoteName(column)} is not null`;
}

function upTo(order: number): string {
  return `_cdc_order <= ${Math.min(order, Number.MAX_SAFE_INTEGER)}`;
}
