import { FatalError } from "../base/errors.js";
import type { CatalogTable, Server } from "../init/catalog.js";
import { columnProblem, identityProblem } from "../init/keys.js";
import { fullName, listOf } from "../init/names.js";
import type { SourceDatabase } from "./database.js";

/** Tests that the source database logs each table's `key` with a delete, which otherwise could not find its row. */
export function probeKeys({ server, found, absent }: SourceDatabase): string {
  const problems = found.flatMap(({ table, entry }) => {
    const problem = keyProblem(server, table, entry.key);
    return problem ? [`${fullName(table)}: ${problem}`] : [];
  });
  if (problems.length > 0) throw new FatalError(problems.join(" "));
  const untested = absent.length > 0 ? `; not found, and so not tested: ${listOf(absent)}` : "";
  return `deletes carry the key in ${found.length} table(s)${untested}`;
}

function keyProblem(server: Server, table: CatalogTable, key: readonly string[]): string | undefined {
  const unknown = key.filter((column) => !table.columns.some(({ name }) => name === column));
  if (unknown.length > 0) return `It has no column ${listOf(unknown)}. Correct its key.`;
  return columnProblem(table, key) ?? identityProblem(server, table, key);
}
