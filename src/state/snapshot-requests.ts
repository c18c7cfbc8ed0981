import type { SnapshotRequest } from "../source/source.js";
import type { Sql } from "./sql.js";

/** Call it after `interruptRouters`, so that requests commit in id order. */
export async function addSnapshotRequest(sql: Sql, sourceId: number, tables: SnapshotRequest["tables"]): Promise<void> {
  await sql.run("insert into snapshot_requests (source_id, tables) values (?, ?)", [sourceId, JSON.stringify(tables)]);
}

export async function readSnapshotRequests(sql: Sql, sourceId: number, afterId: number): Promise<SnapshotRequest[]> {
  const text = "select id, tables from snapshot_requests where source_id = ? and id > ? order by id";
  const records = await sql.tuples<[number, string]>(text, [sourceId, afterId]);
  return records.map(([id, tables]) => ({ id, tables: JSON.parse(tables) }));
}
