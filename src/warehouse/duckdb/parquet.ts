import { rmSync } from "node:fs";
import { join } from "node:path";
import { type ColumnType, isTemporal, TEXT } from "../../values/column-type.js";
import { type CatalogTable, HISTORY_COLUMNS, Names } from "../catalog.js";
import type { TextRow } from "../ledger.js";
import { createTable } from "../statements.js";
import { duckdb } from "./dialect.js";
import { memoryLimit, openInstance, roomFor, withConnection } from "./engine.js";
import { Attachment } from "./transaction.js";

/** Parquet's interval stops at milliseconds and has no sign, and its time has no offset. */
function parquetType(type: ColumnType): ColumnType {
  if (type.kind === "array") return { kind: "array", items: parquetType(type.items) };
  return type.kind === "interval" || type.kind === "timetz" ? TEXT : type;
}

/** PostgreSQL marks BC at the end, and DuckDB after the date. */
function withEraAfterDate(text: string): string {
  return text.replace(/(\d{4}-\d\d-\d\d)([ \d:.+]*) BC/g, "$1 (BC)$2");
}

/** Writes any warehouse's rows as Parquet, by way of a DuckDB file in `folder`. Gives the count of rows. */
export async function writeParquet(
  from: CatalogTable,
  pages: AsyncIterable<readonly TextRow[]>,
  folder: string,
  file: string,
): Promise<number> {
  const names = new Names(duckdb, []);
  const columns = from.columns.map((column, at) => ({
    ...column,
    name: from.history && at < HISTORY_COLUMNS.length ? column.name : names.take(column.name),
    sqlType: duckdb.sqlType(parquetType(column.type)),
  }));
  // The types come from the warehouse's ledger, which its owner can edit, and go into SQL that can read this machine's files.
  if (!columns.every(({ sqlType }) => /^\w+( precision|\(\d+,\d+\))?(\[\])*$/.test(sqlType))) {
    throw new Error(`the warehouse's ledger gives a column of ${from.name} no known type. Rebuild the tenant`);
  }
  const table = { ...from, name: "exported", columns };
  const dated = [
    false,
    false,
    false,
    ...columns.map(({ type }) => isTemporal(type.kind === "array" ? type.items : type)),
  ];
  const database = join(folder, "export.duckdb");
  const instance = await openInstance(":memory:", {
    temp_directory: join(folder, "spill"),
    memory_limit: memoryLimit(roomFor(from)),
    force_compression: "uncompressed",
  });
  try {
    return await withConnection(instance, async (connection) => {
      const attached = new Attachment(connection, "export_file", folder);
      const name = attached.qualify(table.name);
      const attach = `attach ${duckdb.literal(database)} as ${attached.alias} (block_size 16384, row_group_size 8192, recovery_mode 'no_wal_writes')`;
      await attached.run([attach, createTable(duckdb, name, table)]);
      let count = 0;
      for await (const page of pages) {
        const rows = page.map((row) =>
          row.map((text, at) => (dated[at] && text?.includes(" BC") ? withEraAfterDate(text) : text)),
        );
        await attached.insert(table, rows);
        count += rows.length;
      }
      const options = "format parquet, compression snappy, row_group_size_bytes '16MB'";
      await attached.run([
        "set preserve_insertion_order = false",
        `copy ${name} to ${duckdb.literal(file)} (${options})`,
      ]);
      return count;
    });
  } finally {
    instance.closeSync();
    rmSync(database, { force: true });
  }
}
