import { quoteName } from "../dialect.js";
import type { Overridden, Overriding, Transaction } from "../transaction.js";
import { duckdb } from "./dialect.js";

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

/**
 * Only a foreign key can stop a delete in a file of our storage version. DuckDB cannot drop one, so if work that only removes has
 * failed, the tables that point at the changed ones are replaced by copies, and it runs again in a new transaction.
 */
export async function overriding<T>(
  attached: Attached,
  { changed, onlyRemoves }: Overriding,
  work: () => Promise<T>,
): Promise<Overridden<T>> {
  try {
    return { result: await work(), dropped: [] };
  } catch (error) {
    if (!onlyRemoves || changed.length === 0) throw error;
    // Fails if the error has ended the transaction.
    await attached.run(["rollback"]).catch(() => {});
    const found = await attached.rows(`select distinct table_name from duckdb_constraints()
      where database_name = '${attached.alias}' and schema_name = 'main' and ${duckdb.isAmong("referenced_table", changed)}`);
    const holders = found.map(([name]) => name ?? "");
    if (holders.length === 0) throw error;
    await attached.run(["begin", ...holders.flatMap((name) => replaceByCopy(attached, name))]);
    return { result: await work(), dropped: holders.map((name) => `the constraints and indexes of table ${name}`) };
  }
}
