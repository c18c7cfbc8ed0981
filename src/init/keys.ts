import { type CatalogTable, type Identity, idOf, type Server, type TableName } from "./catalog.js";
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
  const covers = (columns: readonly string[]): boolean => key.every((column) => columns.includes(column));
  const lacking = table.identities.filter(({ columns }) => !covers(columns));
  if (lacking.length === 0) return undefined;
  const unlogged = key.filter((column) => lacking.some(({ columns }) => !columns.includes(column)));
  const fact = `Its deletes do not carry ${listOf(unlogged)}.`;
  if (server.connector !== "postgresql") return `${fact} Run: SET GLOBAL binlog_row_image = 'FULL';`;
  const unique = table.uniqueKeys.find(({ columns }) => covers(columns));
  const setting = (identity: Identity): string => {
    if (unique && covers(table.key)) return "DEFAULT";
    // A partition's index has a name of its own.
    return unique && idOf(identity) === idOf(table) ? `USING INDEX ${identifier(unique.index)}` : "FULL";
  };
  return `${fact} Run: ${lacking.map((one) => `ALTER TABLE ${sqlName(one)} REPLICA IDENTITY ${setting(one)};`).join(" ")}`;
}

function sqlName({ schema, name }: TableName): string {
  return `${identifier(schema)}.${identifier(name)}`;
}

/** In printable ASCII and without spaces, so that it survives a terminal and the wrapping of a comment. */
function identifier(name: string): string {
  const text = `"${name.replaceAll('"', '""')}"`;
  if (/^[!-~]*$/.test(name)) return text;
  return `U&${text.replace(/[^!-~]|\\/gu, (one) => `\\+${one.codePointAt(0)?.toString(16).padStart(6, "0")}`)}`;
}
