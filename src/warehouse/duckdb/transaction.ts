import { rmSync, writeFileSync } from "node:fs";
import type { DuckDBConnection } from "@duckdb/node-api";
import { messageOf } from "../../base/errors.js";
import { BOOKKEEPING, type CatalogTable } from "../catalog.js";
import { csvChunks } from "../csv.js";
import { type Dialect, quoteName } from "../dialect.js";
import type { TextRow } from "../ledger.js";
import type { TablePlan } from "../plan.js";
import { scratchPath } from "../scratch.js";
import { columnList, groupKeys, inAccount } from "../statements.js";
import type { Row } from "../table-builder.js";
import type { Overridden, Overriding, Transaction } from "../transaction.js";
import { copyFrom, duckdb, FEW_VALUES, fieldWriter, textWriter } from "./dialect.js";
import { run } from "./engine.js";
import { overriding, replaceByCopy } from "./obstacles.js";

const LONG_TEXT = 10_000;
/** Without the optimizer, each row of the table is compared with each key. */
const FEW_KEYS = 4;

/** A file attached to an instance. More than a few rows go in through staged CSV, which costs far less than a call per value. */
export class Attachment implements Transaction {
  readonly dialect: Dialect = duckdb;
  #optimizes = true;

  constructor(
    readonly connection: DuckDBConnection,
    readonly alias: string,
    private readonly stagingFolder: string,
    readonly reserve: (table: CatalogTable) => Promise<void> = async () => {},
    /** Keeps the checkpoint that ends this visit from rewriting the rows that it has not changed. */
    readonly putOffVacuum: () => Promise<void> = async () => {},
  ) {}

  readonly qualify = (table: string): string => `${this.alias}.main.${quoteName(table)}`;

  async run(statements: readonly string[]): Promise<void> {
    if (statements.length > 0) await this.#send(statements.join(";\n"), true);
  }

  rows(sql: string): Promise<TextRow[]> {
    return this.#send(sql, true);
  }

  /** The optimizer takes a third of the time of a statement on a few rows, and finds nothing to improve there. */
  #send(sql: string, optimizes: boolean): Promise<TextRow[]> {
    const setting = optimizes === this.#optimizes ? "" : `pragma ${optimizes ? "enable" : "disable"}_optimizer;`;
    this.#optimizes = optimizes;
    return run(this.connection, setting + sql).catch(async (error: unknown) => {
      throw messageOf(error).includes("(Constraint Error)") ? await this.#refusalOf(sql) : error;
    });
  }

  /** DuckDB's own message quotes the row, and does not name the index. Ends the transaction, which has failed anyway. */
  async #refusalOf(sql: string): Promise<Error> {
    await run(this.connection, "rollback").catch(() => {});
    const all = await this.rows(`select table_name, string_agg(index_name, ' or ' order by index_name)
      from duckdb_indexes() where database_name = '${this.alias}' and is_unique group by all`);
    const [table, indexes] = all.find(([name]) => sql.includes(this.qualify(name ?? ""))) ?? [];
    const added = indexes ? `${indexes}, which was added to table ${table},` : "a constraint that was added to a table";
    return new Error(`${added} refuses the load. Drop it`);
  }

  columnsOf(table: string): Promise<TextRow[]> {
    return this.rows(`select column_name, data_type from duckdb_columns() where ${this.#isTable(table)}`);
  }

  /** A view holds nothing back in DuckDB. An index goes with its table, but can keep any column from being dropped. */
  async dependents(table: string, column?: string): Promise<string[]> {
    if (column === undefined) return [];
    return (await this.#indexes(table)).map(([name]) => `index ${name}`);
  }

  /** DuckDB keeps only a view's text, so a view that has the name for another reason counts too. */
  async viewsNaming(name: string): Promise<string[]> {
    const word = `'(^|\\W)' || regexp_escape(${duckdb.literal(name.replaceAll('"', '""'))}) || '(\\W|$)'`;
    const views = await this.rows(
      `select view_name from duckdb_views() where database_name = '${this.alias}' and regexp_matches(sql, ${word}, 'i')`,
    );
    return views.map(([view]) => `view ${view}`);
  }

  overriding<T>(what: Overriding, work: () => Promise<T>): Promise<Overridden<T>> {
    return overriding(this, what, work);
  }

  /** An index keeps its table's columns from changing, even once this transaction has dropped it. So a copy takes the table's place. */
  async retype(table: string, _columns: readonly string[], statements: readonly string[]): Promise<void> {
    const indexes = await this.#indexes(table);
    await this.run([...(indexes.length > 0 ? replaceByCopy(this, table) : []), ...statements]);
    for (const [name, create] of indexes) {
      // The statement does not name its database.
      await this.run([`use ${this.alias}`, create ?? ""])
        .catch((error: unknown) => {
          throw new Error(
            `a column of table ${table} needs a wider type, which index ${name} cannot be kept through (${messageOf(error)}). Drop it`,
          );
        })
        .finally(() => this.run(["use memory"]).catch(() => {}));
    }
  }

  #indexes(table: string): Promise<TextRow[]> {
    return this.rows(`select index_name, sql from duckdb_indexes() where ${this.#isTable(table)}`);
  }

  #isTable(table: string): string {
    return `database_name = '${this.alias}' and schema_name = 'main' and table_name = ${duckdb.literal(table)}`;
  }

  async write({ after, replaced, rows }: TablePlan): Promise<void> {
    const table = this.qualify(after.name);
    const matches = groupKeys(replaced).map(
      (group) => `where ${inAccount(duckdb, group)} and ${duckdb.isAmong("_cdc_key", group.keys)}`,
    );
    let deletes = matches.map((where) => `delete from ${table} ${where}`);
    const literals = literalsOf(after, rows);
    if (literals === undefined) {
      await this.run(deletes);
      return this.insert(after, rows);
    }
    // One row is changed in place for half the cost of a delete and an insert. Among large rows, that would write its neighbours again.
    if (replaced.length === 1 && rows.length === 1 && after.columns.length > 0 && after.large === undefined) {
      const values = literals[0]?.slice(BOOKKEEPING.length) ?? [];
      const assignments = after.columns.map(({ name }, at) => `${quoteName(name)} = ${values[at]}`);
      const [[count] = []] = await this.#send(`update ${table} set ${assignments.join(", ")} ${matches[0]}`, false);
      if (count === "1") return;
      if (count === "0") deletes = [];
    }
    const tuples = literals.map((row) => `(${row.join(", ")})`).join(", ");
    const insert = tuples && `insert into ${table} (${columnList(after)}) values ${tuples}`;
    if (insert || deletes.length > 0) await this.#send([...deletes, insert].join(";"), replaced.length > FEW_KEYS);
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
        await this.run([copyFrom(into, file, chunk.length)]);
      }
    } finally {
      rmSync(file, { force: true });
    }
  }
}

/** Undefined if the rows are better staged. A long text costs more in a statement, and a NUL cannot be in one. */
function literalsOf({ columns }: CatalogTable, rows: readonly Row[]): string[][] | undefined {
  if (rows.length * (BOOKKEEPING.length + columns.length) > FEW_VALUES) return undefined;
  if (rows.some((row) => row.some((text) => text != null && text.length > LONG_TEXT))) return undefined;
  const writers = [...BOOKKEEPING.map(() => "varchar"), ...columns.map(({ sqlType }) => sqlType)].map(textWriter);
  const literals = rows.map((row) =>
    writers.map((write, at) => {
      const text = row[at];
      return text == null ? "null" : duckdb.literal(write(text));
    }),
  );
  return literals.flat().some((text) => text.includes("\0")) ? undefined : literals;
}
