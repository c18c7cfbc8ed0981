import { UsageError } from "../base/errors.js";
import { one, type Sql, type State, type Value } from "./sql.js";

const PAGE_ROWS = 5000;
const PAGE_BYTES = 16 * 1024 * 1024;

interface Table {
  readonly name: string;
  readonly columns: readonly string[];
  /** Its primary key, or SQLite's own row id. */
  readonly key: readonly string[];
}

async function tablesOf(sql: Sql): Promise<Table[]> {
  const names = await sql.tuples<[string]>(
    "select name from sqlite_master where type = 'table' and name not like 'sqlite%'",
  );
  const tables: Table[] = [];
  for (const [name] of names) {
    const columns = await sql.tuples<[string, number]>("select name, pk from pragma_table_info(?)", [name]);
    const key = columns.filter(([, place]) => place > 0).sort((a, b) => a[1] - b[1]);
    tables.push({
      name,
      columns: columns.map(([one]) => one),
      key: key.length > 0 ? key.map(([one]) => one) : ["rowid"],
    });
  }
  return tables;
}

/** Rows differ much in size, so each page is measured before it is read. */
async function* pagesOf(sql: Sql, { name, columns, key }: Table): AsyncGenerator<Value[][]> {
  const size = columns.map((column) => `coalesce(octet_length(${column}), 0)`).join(" + ");
  for (let after: Value[] = []; ; ) {
    const rest = `from ${name} ${after.length > 0 ? `where (${key}) > (${key.map(() => "?")})` : ""} order by ${key} limit ?`;
    const sizes = await sql.tuples<[number, ...Value[]]>(`select ${size}, ${key} ${rest}`, [...after, PAGE_ROWS]);
    let bytes = 0;
    const fitting = sizes.filter(([one], at) => {
      bytes += one;
      return at === 0 || bytes <= PAGE_BYTES;
    });
    const last = fitting.at(-1);
    if (last === undefined) return;
    yield await sql.tuples<Value[]>(`select ${columns} ${rest}`, [...after, fitting.length]);
    after = last.slice(1);
  }
}

/**
 * Copies every record of an embedded state into a PostgreSQL one that has never been used, in one transaction. Call it
 * in a transaction of `from`, so that nothing changes that meanwhile. Gives the number of records.
 */
export async function copyState(from: Sql, to: State): Promise<number> {
  const tables = await tablesOf(from);
  return to.transaction(async (sql) => {
    await sql.run("set local statement_timeout = 0");
    await sql.run(`lock table ${tables.map(({ name }) => name)}`);
    const ids = await Promise.all(
      [from, sql].map((state) => one<{ state_id: string }>(state, "select state_id from meta")),
    );
    for (const { name } of tables) {
      if (name === "meta" || (await sql.all(`select 1 from ${name} limit 1`)).length === 0) continue;
      const whose = ids[0]?.state_id === ids[1]?.state_id ? "an earlier copy of this state" : "another state";
      throw new UsageError(
        `That database holds ${whose}. Use another, or drop its schema tenant_cdc if nothing needs it.`,
      );
    }
    await sql.run("delete from meta");
    let records = 0;
    for (const table of tables) {
      for await (const page of pagesOf(from, table)) {
        await sql.insert(table, page);
        records += page.length;
      }
    }
    // An id must not be given out again even if its record is gone, as routers remember the last that they have had.
    for (const [name, last] of await from.tuples<[string, number]>(
      "select name, seq from sqlite_sequence where seq > 0",
    )) {
      await sql.all("select setval(pg_get_serial_sequence(?, 'id'), ?)", [name, last]);
    }
    return records;
  });
}
