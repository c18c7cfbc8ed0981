import type { RowName } from "../model/change.js";
import { digest } from "../rows/keys.js";
import type { FailedRow } from "../warehouse/warehouse.js";
import type { BulkTable, Sql } from "./sql.js";

const FAILED_ROWS: BulkTable = {
  name: "failed_rows",
  columns: ["tenant_id", "row_digest", "source", "account", "table_name", "row_key", "cause", "batch_id", "failed_at"],
};

export interface FailedRowRecord extends RowName {
  readonly row_digest: string;
  readonly cause: string;
  readonly batch_id: string;
  readonly failed_at: number;
}

/** A key may be too long for an index. */
function digestOf({ source, account, table, key }: RowName): string {
  return digest(JSON.stringify([source, account, table, key]));
}

export interface LoadResult {
  readonly tenantId: string;
  readonly batchId: string;
  /** The rows that the load had changes for. Their earlier failures are over. */
  readonly changed: readonly RowName[];
  readonly failed: readonly FailedRow[];
}

export async function recordFailedRows(sql: Sql, result: LoadResult, now: number): Promise<void> {
  const { tenantId, batchId, changed, failed } = result;
  const ended = await sql.run("delete from failed_rows where tenant_id = ? and row_digest in (?*)", [
    tenantId,
    changed.map(digestOf),
  ]);
  await sql.insert(
    FAILED_ROWS,
    failed.map(({ change, cause }) => {
      const { source, account, table, key } = change;
      return [tenantId, digestOf(change), source, account, table, key, cause.replaceAll("\0", "\\0"), batchId, now];
    }),
  );
  const text = "update tenant_loads set failed_rows = failed_rows + ? where tenant_id = ?";
  await sql.run(text, [failed.length - ended, tenantId]);
}

const SELECT = `select row_digest, source, account, table_name as "table", row_key as key, cause, batch_id, failed_at
  from failed_rows where tenant_id = ?`;

export function readFailedRows(sql: Sql, tenantId: string, after: string, limit: number): Promise<FailedRowRecord[]> {
  return sql.all<FailedRowRecord>(`${SELECT} and row_digest > ? order by row_digest limit ?`, [tenantId, after, limit]);
}

export async function readFailedRow(sql: Sql, tenantId: string, row: RowName): Promise<FailedRowRecord | undefined> {
  return (await sql.all<FailedRowRecord>(`${SELECT} and row_digest = ?`, [tenantId, digestOf(row)]))[0];
}
