import type { Connection } from "../server/connection.js";
import { StartAgain } from "../server/faults.js";
import { qualify, type TenantSpace } from "../server/space.js";

/**
 * Retyping a column drops it, which Redshift refuses for a distribution or sort key. In a table that was created
 * without keys, Redshift may have picked such a column by itself. The key then moves to `_cdc_key`. That cannot be
 * relied on inside a transaction, so the load gives up its own, and starts again.
 */
export async function moveKeysOff(
  connection: Connection,
  space: TenantSpace,
  table: string,
  columns: readonly string[],
): Promise<void> {
  const all = await connection.rows(
    `select a.attname, a.attisdistkey, a.attsortkeyord from pg_attribute a
     join pg_class c on c.oid = a.attrelid join pg_namespace n on n.oid = c.relnamespace
     where n.nspname = $1 and c.relname = $2`,
    [space.schema, table],
  );
  const retyped = all.filter(([name]) => columns.includes(name ?? ""));
  const changes = [
    ...(retyped.some(([, isDistKey]) => isDistKey === "t") ? ["diststyle key distkey _cdc_key"] : []),
    ...(retyped.some(([, , sortOrder]) => Number(sortOrder) !== 0) ? ["sortkey (_cdc_key)"] : []),
  ];
  if (changes.length === 0) return;
  await connection.run(["rollback"]);
  for (const change of changes) await connection.run([`alter table ${qualify(space, table)} alter ${change}`]);
  throw new StartAgain(`the keys of table ${table} had to move to _cdc_key first`);
}
