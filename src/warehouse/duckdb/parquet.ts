import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type ColumnType, isTemporal, TEXT } from "../../values/column-type.js";
import { BOOKKEEPING, type CatalogTable, HISTORY_COLUMNS, Names } from "../catalog.js";
import { csvChunks } from "../csv.js";
import type { TextRow } from "../ledger.js";
import { csvOptions, duckdb, fieldWriter } from "./dialect.js";
import { memoryLimit, openInstance, roomFor, run, withConnection } from "./engine.js";

const FILE_BYTES = 4 * 1024 * 1024;

/** Parquet's interval stops at milliseconds and has no sign, and its time has no offset. */
function parquetType(type: ColumnType): ColumnType {
  if (type.kind === "array") return { kind: "array", items: parquetType(type.items) };
  return type.kind === "interval" || type.kind === "timetz" ? TEXT : type;
}

/** PostgreSQL marks BC at the end, and DuckDB after the date. */
function withEraAfterDate(text: string): string {
  return text.replace(/(\d{4}-\d\d-\d\d)([ \d:.+]*) BC/g, "$1 (BC)$2");
}

/**
 * Rows on their way to DuckDB, as small CSV files. It works on 2,048 rows at a time however long they are, but never on those of
 * two files, and it caches none of them, as it would a table.
 */
class StagedFiles {
  readonly paths: string[] = [];
  largest = 0;
  #last = Infinity;

  constructor(private readonly folder: string) {
    this.add(Buffer.alloc(0));
  }

  /** `chunk` has whole rows. */
  add(chunk: Buffer): void {
    if (this.#last + chunk.length > FILE_BYTES) {
      this.paths.push(join(this.folder, `${this.paths.length}.csv`));
      this.#last = 0;
    }
    appendFileSync(this.paths.at(-1) ?? "", chunk, { mode: 0o600 });
    this.#last += chunk.length;
    this.largest = Math.max(this.largest, this.#last);
  }

  remove(): void {
    for (const path of this.paths) rmSync(path, { force: true });
  }
}

/** Writes any warehouse's rows as Parquet, by way of files in `folder`. Gives the count of rows. */
export async function writeParquet(
  from: CatalogTable,
  pages: AsyncIterable<readonly TextRow[]>,
  folder: string,
  file: string,
): Promise<number> {
  const names = new Names(duckdb, []);
  const columns = from.columns.map(({ name, type }, at) => ({
    name: from.history && at < HISTORY_COLUMNS.length ? name : names.take(name),
    sqlType: duckdb.sqlType(parquetType(type)),
    isDated: isTemporal(type.kind === "array" ? type.items : type),
  }));
  // The types come from the warehouse's ledger, which its owner can edit, and go into SQL that can read this machine's files.
  if (!columns.every(({ sqlType }) => /^\w+( precision|\(\d+,\d+\))?(\[\])*$/.test(sqlType))) {
    throw new Error(`the warehouse's ledger gives a column of ${from.name} no known type. Rebuild the tenant`);
  }
  const all = [...BOOKKEEPING.map((name) => ({ name, sqlType: duckdb.sqlType(TEXT), isDated: false })), ...columns];
  const writers = columns.map(({ sqlType }) => fieldWriter(sqlType));
  const staged = new StagedFiles(folder);
  try {
    let count = 0;
    for await (const page of pages) {
      const rows = page.map((row) =>
        row.map((text, at) => (all[at]?.isDated && text?.includes(" BC") ? withEraAfterDate(text) : text)),
      );
      for (const chunk of csvChunks(rows, writers)) staged.add(chunk);
      count += rows.length;
    }
    const types = all.map(({ name, sqlType }) => `${duckdb.literal(name)}: ${duckdb.literal(sqlType)}`);
    const reading = csvOptions(staged.largest).map((option) => option.join(" = "));
    const rows = `read_csv([${staged.paths.map(duckdb.literal)}], columns = {${types}}, hive_partitioning = false, ${reading})`;
    const options = "format parquet, compression snappy, row_group_size_bytes '16MB'";
    const instance = await openInstance(":memory:", {
      temp_directory: join(folder, "spill"),
      memory_limit: memoryLimit(roomFor(from)),
      preserve_insertion_order: "false",
    });
    await withConnection(instance, (connection) =>
      run(connection, `copy (from ${rows}) to ${duckdb.literal(file)} (${options})`),
    ).finally(() => instance.closeSync());
    return count;
  } finally {
    staged.remove();
  }
}
