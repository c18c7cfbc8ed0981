import { FatalError } from "../base/errors.js";
import type { Table, Tables } from "../config/tables.js";
import type { CatalogTable, Server } from "../init/catalog.js";
import { withReader } from "../init/read-catalog.js";

/** What the source database says of the configured tables. */
export interface SourceDatabase {
  readonly server: Server;
  /** An entry that is in several schemas is here once for each. */
  readonly found: readonly { readonly table: CatalogTable; readonly entry: Table }[];
  /** Another source's database may have these. */
  readonly absent: readonly string[];
}

/** Reads the definitions of the configured tables from the database that `--from` names. */
export async function readDatabase(tables: Tables, from: string): Promise<SourceDatabase> {
  const named = [...tables.values()].flatMap(({ schema = [] }) => schema);
  const { server, all } = await withReader(from, async (reader) => {
    const schemas = [...new Set([...reader.defaultSchemas, ...named])];
    return { server: reader.server, all: schemas.length > 0 ? (await reader.read(schemas)).tables : [] };
  });
  const found = all.flatMap((table) => {
    const entry = tables.get(table.name);
    return entry && (entry.schema?.includes(table.schema) ?? true) ? [{ table, entry }] : [];
  });
  if (found.length === 0 && tables.size > 0) {
    throw new FatalError("This user sees none of the tables. Check the database in --from, and each table's schema.");
  }
  const absent = [...tables.keys()].filter((name) => !found.some(({ table }) => table.name === name));
  return { server, found, absent };
}
