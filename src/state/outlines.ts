import type { Sql, Write } from "./sql.js";

/** Rises whenever a source has shown a new table's columns, or its rules have changed. */
export const OUTLINES_REVISION = "select coalesce(sum(outlines), 0) from sources";

export function outlinesChanged(sourceId: number): Write {
  return { statement: "update sources set outlines = outlines + 1 where id = ?", parameters: [sourceId] };
}

export async function readOutlinesRevision(sql: Sql): Promise<number> {
  return (await sql.tuples<[number]>(OUTLINES_REVISION))[0]?.[0] ?? 0;
}

export async function readName(sql: Sql, id: number): Promise<string | null> {
  return (await sql.tuples<[string]>("select text from names where id = ?", [id]))[0]?.[0] ?? null;
}
