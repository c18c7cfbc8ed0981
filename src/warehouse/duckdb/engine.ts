import { createRequire } from "node:module";
import { totalmem } from "node:os";
import type * as Api from "@duckdb/node-api";
import type { DuckDBConnection, DuckDBInstance } from "@duckdb/node-api";
import { isDiskFull, messageOf } from "../../base/errors.js";
import type { CatalogTable } from "../catalog.js";
import type { TextRow } from "../ledger.js";

const require = createRequire(import.meta.url);
/** An `import` would first search each of the library's many files for its exports, which takes longer than loading them. */
export const api: typeof Api = require("@duckdb/node-api");

// The library's own decoder would drop a U+FEFF that a value starts with.
require("@duckdb/node-api/lib/vectors/dataAccessors.js").textDecoder = new TextDecoder("utf-8", { ignoreBOM: true });

const MB = 1_000_000;
/** DuckDB works on this many rows at a time, and holds several forms of them. */
const VECTOR_ROWS = 2048;
const FORMS = 8;
/** An item of an array takes far more room than its text. */
const ARRAY_GROWTH = 100;
/** Fewer columns fit the lowest limit, beside those of the other visits. */
const WIDE_COLUMNS = 25;

/** The bytes that work on a table may need beyond the lowest limit, and that cannot spill. */
export function roomFor({ columns, large = { largest: 0, total: 0 } }: CatalogTable): number {
  const buffers = columns.length < WIDE_COLUMNS ? 0 : (columns.length * MB) / 2;
  const hasArray = columns.some(({ type }) => type.kind === "array");
  return buffers + Math.min(large.total, VECTOR_ROWS * large.largest) * (hasArray ? ARRAY_GROWTH : FORMS);
}

/** DuckDB's cache grows to its limit, so that is kept low. */
export function memoryLimit(room: number): string {
  const machine = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return `${128 + Math.ceil(Math.min(room, 0.7 * machine) / MB)}MB`;
}

/** An instance that downloads nothing, and works on the thread that calls it. */
export async function openInstance(path: string, settings: Record<string, string>): Promise<DuckDBInstance> {
  const instance = await api.DuckDBInstance.create(path, {
    autoinstall_known_extensions: "false",
    autoload_known_extensions: "false",
    threads: "1",
    memory_limit: memoryLimit(0),
    ...settings,
  });
  // A time zone can be set only once the built-in ICU extension has started.
  await withConnection(instance, (connection) =>
    connection.run("set global TimeZone = 'UTC'; set global Calendar = 'gregorian'"),
  );
  return instance;
}

export async function withConnection<T>(
  instance: DuckDBInstance,
  use: (connection: DuckDBConnection) => Promise<T>,
): Promise<T> {
  const connection = await instance.connect();
  try {
    return await use(connection);
  } finally {
    connection.closeSync();
  }
}

/** Runs statements that touch row values. DuckDB quotes those in its errors, so only harmless kinds keep their text. */
export async function run(connection: DuckDBConnection, sql: string, values?: string[]): Promise<TextRow[]> {
  try {
    const result = await connection.run(sql, values);
    // The result is whole already, and `getRows` would go to another thread for each chunk and for the end.
    const rows = Array.from({ length: result.chunkCount }, (_, at) => result.getChunk(at).getRows()).flat();
    return rows.map((row) => row.map((value) => (value === null ? null : String(value))));
  } catch (error) {
    const [message = ""] = messageOf(error).split("\n");
    const harmless =
      /^(IO|Catalog|Binder|Dependency|Out of Memory|Permission|FATAL|Serialization|Data Corruption) Error/;
    if (harmless.test(message) || isDiskFull(message)) throw new Error(message);
    throw new Error(
      `DuckDB refused the statement (${message.split(":")[0]}). Its message is withheld, as it may hold row values`,
    );
  }
}
