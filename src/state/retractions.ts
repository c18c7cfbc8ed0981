const RETRACTIONS: BulkTable = { name: "retractions", columns: ["tenant_id", "id", "retraction"] };
const CHORES: BulkTable = { name: "chores", columns: ["tenant_id", "chore", "after_sequence"] };

/** A loader is told only once the agenda is empty. By then the removals that go with the retractions have all been made. */
export function retractionWrites({ progress, source }: SourceCatalog, added: readonly (readonly [string, Retraction])[]): Write[] {
  if (added.length === 0 && progress.retractFrom.length === 0) return [];
  const tenants = [...new Set([...progress.retractFrom, ...added.map(([tenant]) => tenant)])];
  const told = progress.agenda.length === 0 ? tenants : [];
  progress.retractFrom = progress.agenda.length === 0 ? [] : tenants;
  const chore: Chore = { kind: "retraction", source, through: progress.lastRetraction };
  return [
    { table: RETRACTIONS, rows: added.map(([tenant, one]) => [tenant, one.id, JSON.stringify(one)]) },
    { table: CHORES, rows: told.map((tenant) => [tenant, JSON.stringify(chore), 0]) },
  ];
}

/** A tenant's oldest retractions of one source, up to the id `through`. */
export async function readRetractions(sql: Sql, tenantId: string, through: number, limit: number): Promise<Retraction[]> {
  const [after] = idRange(sourceIdOf(through));
  const text = "select retraction from retractions where tenant_id = ? and id > ? and id <= ? order by id limit ?";
  return (await sql.tuples<[string]>(text, [tenantId, after, through, limit])).map(([one]) => JSON.parse(one));
}

export async function finishRetractions(sql: Sql, tenantId: string, through: number): Promise<void> {
  const [after] = idRange(sourceIdOf(through));
  await sql.run("delete from retractions where tenant_id = ? and id > ? and id <= ?", [tenantId, after, through]);
}
