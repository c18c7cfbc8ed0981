import type { Version } from "../model/version.js";
import type { SourceCatalog } from "../rows/catalog.js";
import { compare } from "../rows/order.js";
import type { Extra, Newest } from "./row-record.js";
import { NO_EVENT } from "./row-record.js";
import { idRange } from "./sources.js";
import type { Sql } from "./sql.js";

// Removes the records of rows that were deleted long ago. One that another row names stays, as it still places that row. So do
// those with held events.

const UNUSED = `live < 1 and cause_id is null and image is null and held_image is null
  and not exists (select 1 from source_rows child where child.parent_id = r.id)
  and not exists (select 1 from claims where target_id = r.id)
  and not exists (select 1 from held_events where row_id = r.id)`;

type Candidate = [id: number, scopeId: number, parentId: number | null, newest: string, extra: string | null];

function readUnused(sql: Sql, where: string, parameters: readonly (number | number[])[]): Promise<Candidate[]> {
  return sql.tuples(
    `select id, scope_id, parent_id, newest, extra from source_rows r where ${where} and ${UNUSED}`,
    parameters,
  );
}

/**
 * Goes through the next `limit` records, and raises the horizons of their tables. Gives the last id, or null if that was the
 * last of the source's. Call it in a transaction that has raised the turn, and that then writes the catalog.
 */
export async function expireRows(
  sql: Sql,
  catalog: SourceCatalog,
  after: number,
  before: number,
  limit: number,
): Promise<number | null> {
  const [, end] = idRange(catalog.sourceId);
  const text = "select id from source_rows where id > ? and id < ? order by id limit 1 offset ?";
  const last = (await sql.tuples<[number]>(text, [after, end, limit - 1]))[0]?.[0] ?? null;
  let candidates = await readUnused(sql, "id > ? and id <= ?", [after, last ?? end - 1]);
  for (;;) {
    const expired = candidates.filter((candidate) => expire(catalog, candidate, before));
    if (expired.length === 0) return last;
    const ids = expired.map(([id]) => id);
    await sql.run("delete from source_rows where id in (?*)", [ids]);
    await sql.run("delete from row_owners where row_id in (?*)", [ids]);
    // A parent that these rows kept may be one that the search has passed.
    candidates = await readUnused(sql, "id in (?*)", [
      [...new Set(expired.flatMap(([, , parentId]) => parentId ?? []))],
    ]);
  }
}

/** Tells whether the record can go, and then raises its table's horizon. */
function expire(catalog: SourceCatalog, [id, scopeId, , newest, extraText]: Candidate, before: number): boolean {
  const scope = catalog.scopes.get(scopeId);
  const { content, doubts, past }: Extra = JSON.parse(extraText ?? "{}");
  const { outdated, ...others } = doubts ?? {};
  const isGone = content === undefined || content.state === "deleted" || content.state === "former";
  if (scope === undefined || !isGone || Object.keys(others).length > 0) return false;
  // An erased row's record keeps its redelivered events out of the quarantine.
  if (past?.erased !== undefined) return false;
  // The table's next event may be the second half of this row's key change.
  if (scope.lastDeletes.some(({ rowId }) => rowId === id)) return false;
  const versions: (Version | undefined)[] = [outdated];
  if (newest !== NO_EVENT) {
    const [rank, time, , , , latest = time]: Newest = JSON.parse(newest);
    versions.push({ rank, time: latest }, content?.state === "deleted" ? content.at : undefined);
  }
  const known = versions.filter((one) => one !== undefined);
  // With no commit time, nothing would tell an old event of the row from a new one.
  if (known.some(({ time }) => time === null || time >= before)) return false;
  // More events may follow at the position that the account has reached, such as the create of a key change. They are new, and
  // a horizon at that position would hold them.
  const reached = scope.account.newest;
  if (reached !== null && known.some((version) => compare(version, reached, scope) === 0)) return false;
  for (const version of known) {
    const horizon = scope.facts.horizon ?? version;
    const { rank } = compare(version, horizon, scope) > 0 ? version : horizon;
    const time = Math.max(version.time ?? 0, horizon.time ?? 0);
    if (rank !== scope.facts.horizon?.rank || time !== horizon.time) catalog.learn(scope, { horizon: { rank, time } });
  }
  return true;
}
