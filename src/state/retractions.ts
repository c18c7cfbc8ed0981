import type { Retraction } from "../model/delivery.js";
import type { SourceCatalog } from "../rows/catalog.js";
import { CHORES, type Chore } from "./chores.js";
import { idRange, sourceIdOf } from "./sources.js";
import type { BulkTable, Sql, Write } from "./sql.js";

const RETRACTIONS: BulkTable = { name: "retractions", columns: ["tenant_id", "id", "retraction", "erasure_id"] };

/** With `tells`, each tenant that has retractions gets a chore for them. */
export function retractionWrites(
  { progress, source }: SourceCatalog,
  added: readonly (readonly [string, Retraction])[],
  tells: boolean,
): Write[] {
  if (added.length === 0 && progress.retractFrom.length === 0) return [];
  const tenants = [...new Set([...progress.retractFrom, ...added.map(([tenant]) => tenant)])];
  const told = tells ? tenants : [];
  progress.retractFrom = tells ? [] : tenants;
  const chore: Chore = { kind: "retraction", source, through: progress.lastRetraction };
  return [
    {
      table: RETRACTIONS,
      rows: added.map(([tenant, one]) => [
        tenant,
        one.id,
        JSON.stringify(one),
        (one.ended === "all" && one.erasure) || null,
      ]),
    },
    { table: CHORES, rows: told.map((tenant) => [tenant, JSON.stringify(chore), 0]) },
  ];
}

/** Of one source's retractions, those with an id above `after`, up to `through`. */
interface IdRange {
  readonly after: number;
  readonly through: number;
}

function bounds({ after, through }: IdRange): number[] {
  return [Math.max(after, idRange(sourceIdOf(through))[0]), through];
}

/** Oldest first. */
export async function readRetractions(
  sql: Sql,
  tenantId: string,
  range: IdRange,
  limit: number,
): Promise<Retraction[]> {
  const text = "select retraction from retractions where tenant_id = ? and id > ? and id <= ? order by id limit ?";
  return (await sql.tuples<[string]>(text, [tenantId, ...bounds(range), limit])).map(([one]) => JSON.parse(one));
}

export async function finishRetractions(sql: Sql, tenantId: string, range: IdRange): Promise<void> {
  await sql.run("delete from retractions where tenant_id = ? and id > ? and id <= ?", [tenantId, ...bounds(range)]);
}

export async function countRetracted(sql: Sql, tenantId: string, lines: number): Promise<void> {
  await sql.run("update tenant_loads set retracted = retracted + ? where tenant_id = ?", [lines, tenantId]);
}
