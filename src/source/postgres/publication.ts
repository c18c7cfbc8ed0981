import type { Definition } from "./catalog.js";
import { type QualifiedName, sqlName } from "./identity.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";

export const ALL_CHANGES: string = "(publish = 'insert, update, delete, truncate', publish_via_partition_root = true)";

/** Tables that inherit from one are tables of their own. Partitions always go with their root. */
function listOf(tables: readonly QualifiedName[]): string {
  return tables.map((table) => `ONLY ${sqlName(table)}`).join(", ");
}

/** The statement that publishes these tables. */
export function publishing({ name, publication }: Server, tables: readonly Definition[]): string {
  return publication === null
    ? `CREATE PUBLICATION "${name}" FOR TABLE ${listOf(tables)} WITH ${ALL_CHANGES};`
    : `ALTER PUBLICATION "${name}" ADD TABLE ${listOf(tables)};`;
}

export function unpublished(tables: readonly Definition[]): Definition[] {
  return tables.filter(({ membership }) => membership === null);
}

/** Makes the publication have just these tables. They must have no problems. Tells whether it added any. */
export async function publish(
  session: Session,
  server: Server,
  definitions: ReadonlyMap<string, Definition>,
): Promise<boolean> {
  const missing = unpublished([...definitions.values()]);
  if (missing.length > 0) await session.run(publishing(server, missing));
  const wanted = new Set([...definitions.values()].map(({ oid }) => oid));
  const extra = server.publication?.members.filter(({ oid }) => !wanted.has(oid)) ?? [];
  // In someone else's publication they stay, and their changes are left out here.
  if (extra.length > 0 && server.publication?.isOwned) {
    await session.run(`ALTER PUBLICATION "${server.name}" DROP TABLE ${listOf(extra)}`);
  }
  return missing.length > 0;
}
