import type * as Api from "@duckdb/node-api";
import { messageOf, UsageError } from "../../base/errors.js";
import type { Json } from "../../values/json.js";
import { jsonNumber, ONE_SELECT } from "../query.js";
import type { QueryResult } from "../warehouse.js";
import { api, openInstance } from "./engine.js";

// The library would print instants in this machine's zone.
api.DuckDBTimestampTZValue.timezoneOffsetInMinutes = 0;

/** An instance of its own, which can write nothing and open no other file. */
export function openConfined(file: string): Promise<Api.DuckDBInstance> {
  return openInstance(file, { access_mode: "READ_ONLY", temp_directory: "", memory_limit: "1GB" });
}

export async function select(connection: Api.DuckDBConnection, sql: string): Promise<QueryResult> {
  await connection.run("set enable_external_access = false; set lock_configuration = true");
  try {
    const statements = await connection.extractStatements(sql);
    const statement = statements.count === 1 ? await statements.prepare(0) : undefined;
    if (statement?.statementType !== api.StatementType.SELECT) throw new UsageError(ONE_SELECT);
    const result = await statement.stream();
    return { columns: result.columnNames(), rows: rowsOf(result) };
  } catch (error) {
    throw new UsageError(sql.trim() === "" ? ONE_SELECT : messageOf(error));
  }
}

async function* rowsOf(result: Api.DuckDBResult): AsyncGenerator<Json[]> {
  try {
    for await (const rows of result.yieldRows()) for (const row of rows) yield row.map(toJson);
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
}

function toJson(value: Api.DuckDBValue): Json {
  if (value === null || typeof value === "boolean" || typeof value === "string") return value;
  if (typeof value !== "object" || value instanceof api.DuckDBDecimalValue) return jsonNumber(String(value));
  if (value instanceof api.DuckDBBlobValue) return `\\x${Buffer.from(value.bytes).toString("hex")}`;
  if (value instanceof api.DuckDBListValue || value instanceof api.DuckDBArrayValue) return value.items.map(toJson);
  if (value instanceof api.DuckDBStructValue) {
    return Object.fromEntries(Object.entries(value.entries).map(([name, inner]) => [name, toJson(inner)]));
  }
  if (value instanceof api.DuckDBDateValue && !value.isFinite) return value.days > 0 ? "infinity" : "-infinity";
  return String(value);
}
