import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { type DuckDBConnection, DuckDBInstance } from "@duckdb/node-api";
import { COLUMNS, type Totals } from "./workload.js";

/** The columns that each table should have, but for the bookkeeping. */
export type Columns = Readonly<Record<string, readonly string[]>>;

export type Query = (sql: string, database?: string) => Promise<{ rows: Record<string, string>[] }>;

const TABLES = Object.entries(COLUMNS);

/** The first 32 bits of a row's MD5, as hex: the same hash that the workload's generator sums. */
function digest(columns: readonly string[]): string {
  return `substr(md5(concat_ws('|', ${columns.join(", ")})), 1, 8)`;
}

export const literal = (text: string): string => `'${text.replaceAll("'", "''")}'`;

export function assertTotals(actual: Totals, expected: Totals): void {
  const wrong = Object.keys({ ...actual, ...expected }).filter((key) => `${actual[key]}` !== `${expected[key]}`);
  if (wrong.length === 0) return;
  const first = wrong.slice(0, 5).map((key) => `${key}: rows and checksum are ${actual[key]}, not ${expected[key]}`);
  throw new Error(`${wrong.length} tables differ from the workload:\n${first.join("\n")}`);
}

export async function withDuckDb<T>(use: (connection: DuckDBConnection) => Promise<T>): Promise<T> {
  const instance = await DuckDBInstance.create(":memory:", { autoinstall_known_extensions: "false" });
  const connection = await instance.connect();
  try {
    return await use(connection);
  } finally {
    connection.closeSync();
    instance.closeSync();
  }
}

/** Runs one query on a DuckDB file, which it names `tenant`. */
export async function queryFile(connection: DuckDBConnection, file: string, sql: string): Promise<unknown[][]> {
  await connection.run(`attach ${literal(file)} as tenant (read_only)`);
  try {
    return (await connection.runAndReadAll(sql)).getRows();
  } finally {
    await connection.run("detach tenant");
  }
}

function totalsOf(rows: readonly unknown[][]): Totals {
  return Object.fromEntries(rows.map(([key, count, checksum]) => [key, [Number(count), Number(checksum)]]));
}

type ToNumber = (hex: string) => string;

const duckDbNumber: ToNumber = (hex) => `('0x' || ${hex})::bigint`;
const postgresNumber: ToNumber = (hex) => `('x' || ${hex})::bit(32)::bigint`;

/** The count and checksum of each table's rows. `from` says where a table's rows are. */
function totalsSql(tenant: string, tables: Columns, from: (table: string) => string, toNumber: ToNumber): string {
  const select = ([table, columns]: [string, readonly string[]]): string =>
    `select '${tenant} ${table}', count(*), sum(${toNumber(digest(columns))}) from ${from(table)} having count(*) > 0`;
  return Object.entries(tables).map(select).join(" union all ");
}

const DELIVERED_COLUMNS: string = `select table_name, column_name from duckdb_columns()
  where database_name = 'tenant' and not starts_with(table_name, '_cdc_') and not starts_with(column_name, '_cdc_')`;

/** Fails if a tenant has a column that is not listed. `where` chooses the rows that count. */
export function duckDbTotals(folder: string, tables: Columns = COLUMNS, where: string = "true"): Promise<Totals> {
  return withDuckDb(async (connection) => {
    const rows: unknown[][] = [];
    for (const name of readdirSync(folder).filter((one) => one.endsWith(".duckdb"))) {
      const [tenant, file] = [basename(name, ".duckdb"), join(folder, name)];
      const present: Record<string, readonly string[]> = {};
      for (const [table, column] of (await queryFile(connection, file, DELIVERED_COLUMNS)) as [string, string][]) {
        const columns = tables[table];
        if (!columns?.includes(column)) throw new Error(`${tenant} should not have ${table}.${column}`);
        present[table] = columns;
      }
      const sql = totalsSql(tenant, present, (table) => `tenant.${table} where ${where}`, duckDbNumber);
      if (sql !== "") rows.push(...(await queryFile(connection, file, sql)));
    }
    return totalsOf(rows);
  });
}

export async function postgresTotals(query: Query, tables: Columns = COLUMNS, where: string = "true"): Promise<Totals> {
  const rows: unknown[][] = [];
  for (const { datname = "" } of (await query("select datname from pg_database where datname ~ '^tenant_\\d'")).rows) {
    const sql = totalsSql(datname, tables, (table) => `${table} where ${where}`, postgresNumber);
    rows.push(...(await query(sql, datname)).rows.map((row) => Object.values(row)));
  }
  return totalsOf(rows);
}

/** For tenants that are schemas of one database. */
export async function schemaTotals(query: Query, database: string, tenants: readonly string[]): Promise<Totals> {
  const each = tenants.map((tenant) => totalsSql(tenant, COLUMNS, (table) => `${tenant}.${table}`, postgresNumber));
  return totalsOf((await query(each.join(" union all "), database)).rows.map((row) => Object.values(row)));
}

/** Flink's files hold every event once, so a key's final row is the one with the highest position. */
export function flinkTotals(folder: string, events: number): Promise<Totals> {
  return withDuckDb(async (connection) => {
    const rows: unknown[][] = [];
    for (const [table, columns] of TABLES) {
      const types = [...columns.map((name) => `${name}: 'varchar'`), "lsn: 'bigint'"];
      // A file that no checkpoint has committed starts with a dot, and is left out.
      const files = literal(join(folder, table, "*", "part-*"));
      const sql = `select tenant || ' ${table}', count(*), sum(${duckDbNumber(digest(columns))}), sum(versions) from (
        select *, count(*) over (partition by tenant, ${columns[0]}) as versions
        from read_json(${files}, format = 'newline_delimited', hive_partitioning = true, columns = {${types}})
        qualify row_number() over (partition by tenant, ${columns[0]} order by lsn desc) = 1) group by tenant`;
      rows.push(...(await connection.runAndReadAll(sql)).getRows());
    }
    const written = rows.reduce((sum, row) => sum + Number(row[3]), 0);
    if (written !== events) throw new Error(`Flink wrote ${written} events, not ${events}`);
    return totalsOf(rows);
  });
}
