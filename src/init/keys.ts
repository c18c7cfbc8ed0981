import { identityCure, unloggedColumns } from "../source/postgres/identity.js";
import type { CatalogTable, Server } from "./catalog.js";
import { columnsOf, listOf, quoted, readsEnvironment } from "./names.js";

/** Gives a table without a primary key a unique one, if it has any, and says what is wrong with its key. */
export function withUsableKey(server: Server, table: CatalogTable): CatalogTable {
  const key = table.key.length > 0 ? table.key : table.uniqueKeys[0]?.columns;
  if (key === undefined) return { ...table, obstacle: "It has no primary key. Add one to the table." };
  const problems = [
    table.key.length === 0 && `It has no primary key, but ${columnsOf(key)} is unique and never null.`,
    table.obstacle ?? columnProblem(table, key) ?? identityProblem(server, table, key),
  ];
  return { ...table, key, obstacle: problems.filter(Boolean).join(" ") || undefined };
}

/** Why a configuration cannot use these columns of a table. */
export function columnProblem(table: CatalogTable, used: readonly string[]): string | undefined {
  const missing = table.columns.find(({ name, streamed }) => !streamed && used.includes(name));
  if (missing) return `${quoted(missing.name)} is generated, and events leave it out. Make it an ordinary column.`;
  const odd = [table.schema, table.name, ...used].find(readsEnvironment);
  return odd && `The name ${quoted(odd)} would be read as an environment variable. Rename it.`;
}

/** If a delete would not log all of `key`, says so and gives the statements that mend it. */
export function identityProblem(server: Server, table: CatalogTable, key: readonly string[]): string | undefined {
  const unlogged = unloggedColumns(table, key);
  if (unlogged.length === 0) return undefined;
  const cure = server.connector === "postgresql" ? identityCure(table, key) : "SET GLOBAL binlog_row_image = 'FULL';";
  return `Its deletes do not carry ${listOf(unlogged)}. Run: ${cure}`;
}
