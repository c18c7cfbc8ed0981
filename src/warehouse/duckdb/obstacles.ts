import { messageOf } from "../../base/errors.js";
import { quoteName } from "../dialect.js";
import type { Overridden, Overriding, Transaction } from "../transaction.js";

const COPY = "_cdc_copy";

type Attached = Pick<Transaction, "run" | "rows" | "qualify"> & { readonly alias: string };

/** The statements that leave a table its rows, and none of its indexes and constraints. */
export function replaceByCopy({ qualify }: Pick<Attached, "qualify">, table: string): string[] {
  const [qualified, copy] = [qualify(table), qualify(COPY)];
  return [
    `create table ${copy} as from ${qualified}`,
    `drop table ${qualified}`,
    `alter table ${copy} rename to ${quoteName(table)}`,
  ];
}

/** A lack of resources, which no constraint has caused. */
const PASSING = /^(Out of Memory|IO|FATAL) Error/;

/**
 * Only a constraint can stop a removal in a file of our storage version, and DuckDB cannot drop one. So if work that only removes
 * fails, it runs again in a new transaction, in which tables are replaced by copies: first those whose foreign keys lead to a
 * changed table, and if that is not enough, the changed ones too.
 */
export async function overriding<T>(
  attached: Attached,
  { changed, onlyRemoves }: Overriding,
  work: () => Promise<T>,
): Promise<Overridden<T>> {
  for (let replaced: readonly string[] = []; ; ) {
    try {
      const result = await work();
      return { result, dropped: replaced.map((name) => `the constraints and indexes of table ${name}`) };
    } catch (error) {
      if (!onlyRemoves || PASSING.test(messageOf(error))) throw error;
      // Fails if the error has ended the transaction.
      await attached.run(["rollback"]).catch(() => {});
      const all = await constrainedTables(attached, changed);
      const next = [all.filter((name) => !changed.includes(name)), all].find(({ length }) => length > replaced.length);
      if (next === undefined) throw error;
      replaced = next;
      await attached.run(["begin", ...replaced.flatMap((name) => replaceByCopy(attached, name))]);
    }
  }
}

/** Those of the tables that have constraints, and all whose foreign keys lead to them. Each comes before any that it points at. */
async function constrainedTables(attached: Attached, tables: readonly string[]): Promise<string[]> {
  const constraints = await attached.rows(
    `select table_name, referenced_table from duckdb_constraints() where database_name = '${attached.alias}' and schema_name = 'main'`,
  );
  const [entered, inOrder] = [new Set<string>(), new Set<string>()];
  const add = (table: string): void => {
    if (entered.has(table)) return;
    entered.add(table);
    for (const [holder, referenced] of constraints) if (referenced === table) add(holder ?? "");
    inOrder.add(table);
  };
  for (const table of tables) if (constraints.some(([holder]) => holder === table)) add(table);
  return [...inOrder];
}
