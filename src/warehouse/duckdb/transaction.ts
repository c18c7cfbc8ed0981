import { rmSync, writeFileSync } from "node:fs";
import type { DuckDBConnection } from "@duckdb/node-api";
import type { CatalogTable } from "../catalog.js";
import { csvChunks } from "../csv.js";
import { type Dialect, quoteName } from "../dialect.js";
import type { TextRow } from "../ledger.js";
import type { TablePlan } from "../plan.js";
import { scratchPath } from "../scratch.js";
import { columnList, groupKeys } from "../statements.js";
import type { Row } from "../table-builder.js";
import type { Transaction } from "../transaction.js";
import { copyFrom, duckdb, fieldWriter } from "./dialect.js";
import { run } from "./engine.js";

/** A file attached to an instance. Rows go in through staged CSV, which costs far less than a call per value. */
export class Attachment implements Transaction {
  readonly dialect: Dialect = duckdb;

  constructor(
    readonly connection: DuckDBConnection,
    readonly alias: string,
    private readonly stagingFolder: string,
    readonly reserve: (table: CatalogTable) => Promise<void> = async () => {},
  ) {}

  qualify(table: string): string {
    return `${this.alias}.main.${quoteName(table)}`;
  }

  async run(statements: readonly string[]): Promise<void> {
    if (statements.length > 0) await run(this.connection, statements.join(";\n"));
  }

  rows(sql: string): Promise<TextRow[]> {
    return run(this.connection, sql);
  }

  columnsOf(table: string): Promise<TextRow[]> {
    return this.rows(`select column_name, data_type from duckdb_columns() where ${this.#isTable(table)}`);
  }

  /** A view holds nothing back in DuckDB. An index goes with its table, but can keep any column from being dropped. */
  async dependents(table: string, column?: string): Promise<string[]> {
    if (column === undefined) return [];
    const indexes = await this.rows(`select index_name from duckdb_indexes() where ${this.#isTable(table)}`);
    return indexes.map(([name]) => `index ${name}`);
  }

  #isTable(table: string): string {
    return `database_name = '${this.alias}' and schema_name = 'main' and table_name = ${duckdb.literal(table)}`;
  }

  async write({ after, replaced, rows }: TablePlan): Promise<void> {
    const matches = `_cdc_source = $1 and _cdc_account = $2 and _cdc_key in (select unnest(from_json($3, '["varchar"]')))`;
    for (const { source, account, keys } of groupKeys(replaced)) {
      const values = [source, account, JSON.stringify(keys)];
      await run(this.connection, `delete from ${this.qualify(after.name)} where ${matches}`, values);
    }
    await this.insert(after, rows);
  }

  async insert(table: CatalogTable, rows: readonly Row[]): Promise<void> {
    const into = `${this.qualify(table.name)} (${columnList(table)})`;
    const file = scratchPath(this.stagingFolder);
    try {
      for (const chunk of csvChunks(
        rows,
        table.columns.map(({ sqlType }) => fieldWriter(sqlType)),
      )) {
        writeFileSync(file, chunk, { mode: 0o600 });
        await run(this.connection, copyFrom(into, file, chunk.length));
      }
    } finally {
      rmSync(file, { force: true });
    }
  }
}
