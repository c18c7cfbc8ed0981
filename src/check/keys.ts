import { FatalError } from "../base/errors.js";
import type { Tables } from "../config/tables.js";
import type { CatalogTable, Server } from "../init/catalog.js";
import { columnProblem, identityProblem } from "../init/keys.js";
import { fullName, listOf } from "../init/names.js";
import { withReader } from "../init/read-catalog.js";

/** Tests that the source database logs each table's `key` with a delete, which otherwise could not find its row. */
export async function probeKeys(tables: Tables, from: string): Promise<string> {
  const named = [...tables.values()].flatMap(({ schema = [] }) => schema);
  const { server, found } = await withReader(from, async (reader) => {
    const schemas = [...new Set([...reader.defaultSchemas, ...named])];
    return { server: reader.server, found: schemas.length > 0 ? (await reader.read(schemas)).tables : [] };
  });
  const configured = found.flatMap((table) => {
    const entry = tables.get(table.name);
    return entry && (entry.schema?.includes(table.schema) ?? true) ? [{ table, key: entry.key }] : [];
  });
  if (configured.length === 0 && tables.size > 0) {
    throw new FatalError("This user sees none of the tables. Check the database in --from, and each table's schema.");
  }
  const problems = configured.flatMap(({ table, key }) => {
    const problem = keyProblem(server, table, key);
    return problem ? [`${fullName(table)}: ${problem}`] : [];
  });
  if (problems.length > 0) throw new FatalError(problems.join(" "));
  // Another source's database may have these.
  const absent = [...tables.keys()].filter((name) => !configured.some(({ table }) => table.name === name));
  const untested = absent.length > 0 ? `; not found, and so not tested: ${listOf(absent)}` : "";
  return `deletes carry the key in ${configured.length} table(s)${untested}`;
}

function keyProblem(server: Server, table: CatalogTable, key: readonly string[]): string | undefined {
  const unknown = key.filter((column) => !table.columns.some(({ name }) => name === column));
  if (unknown.length > 0) return `It has no column ${listOf(unknown)}. Correct its key.`;
  return columnProblem(table, key) ?? identityProblem(server, table, key);
}
