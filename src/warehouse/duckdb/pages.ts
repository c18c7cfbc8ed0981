import { FatalError, messageOf } from "../../base/errors.js";
import { type CatalogTable, pageRows } from "../catalog.js";
import type { TextRow } from "../ledger.js";
import { renderedColumns } from "../statements.js";
import { duckdb } from "./dialect.js";
import type { Attachment } from "./transaction.js";

/** How much of a table's large rows one query should read. */
const RANGE_LENGTH = 4 * 1024 * 1024;
/** A query costs about as much as reading either of these. */
const QUERY_ROWS = 256;
const QUERY_LENGTH = 100_000;

/** Reads a table of a file that nothing changes meanwhile. */
export async function* pagesOf(attached: Attachment, table: CatalogTable): AsyncGenerator<TextRow[]> {
  const unreadable = (error: unknown): never => {
    throw new FatalError(
      `cannot read table ${table.name}: ${messageOf(error).split("\n")[0]}. Run "tenant-cdc rebuild" for its tenant`,
    );
  };
  const columns = renderedColumns(duckdb, table);
  for (const range of await reserveRanges(attached, table).catch(unreadable)) {
    const sql = `select ${columns.join(", ")} from ${attached.qualify(table.name)} where ${range}`;
    for await (const chunk of await attached.connection.stream(sql).catch(unreadable)) {
      for (let at = 0; at < chunk.rowCount; at += pageRows(table)) {
        const length = Math.min(pageRows(table), chunk.rowCount - at);
        // A vector keeps every text that is read from it, and a slice takes its own along.
        const vectors = columns.map((_, column) => chunk.getColumnVector(column).slice(at, length));
        yield Array.from({ length }, (_, row) => vectors.map((vector) => vector.getItem(row) as string | null));
      }
      // Otherwise its texts would stay until it is collected, and the collector does not know their size.
      chunk.reset();
    }
  }
}

/**
 * Gives conditions that together select each row once, and reserves the room to read by any one of them. DuckDB reads 2,048 rows
 * at a time however large they are, and its cache then fills all the room that this took. So large rows are read a few at a time.
 */
async function reserveRanges(attached: Attachment, table: CatalogTable): Promise<string[]> {
  const { large } = table;
  const hidesRowId = table.columns.some(({ name }) => duckdb.fold(name) === "rowid");
  if (large === undefined || large.total <= RANGE_LENGTH || hidesRowId) {
    await attached.reserve(table);
    return ["true"];
  }
  const [[last] = []] = await attached.rows(`select max(rowid) from ${attached.qualify(table.name)}`);
  const rows = Number(last) + 1;
  // Where few rows are large, the queries must not come to cost more than the rows.
  const worthAQuery = Math.min(QUERY_ROWS, (rows * QUERY_LENGTH) / large.total);
  const step = Math.ceil(Math.max(RANGE_LENGTH / large.largest, worthAQuery));
  await attached.reserve({ ...table, large: { ...large, total: Math.min(large.total, step * large.largest) } });
  return Array.from(
    { length: Math.ceil(rows / step) },
    (_, at) => `rowid >= ${at * step} and rowid < ${(at + 1) * step}`,
  );
}
