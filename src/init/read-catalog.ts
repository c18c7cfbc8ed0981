import { codeOf, FatalError, messageOf, UsageError } from "../base/errors.js";
import { ESCAPE_PASSWORD, isWellFormedUrl } from "../config/fields.js";
import { type Catalog, type CatalogReader, columnId, type Relations } from "./catalog.js";
import { pairsOf } from "./conventions.js";
import { listOf } from "./names.js";

/** A wrong user, password or database name. */
const MISTAKES: RegExp = /^(28|3D000|ER_(DB)?ACCESS_DENIED|ER_BAD_DB)/;

export function readCatalog(from: string, chosen: readonly string[]): Promise<Catalog> {
  return withReader(from, async (reader): Promise<Catalog> => {
    const schemas = [...new Set(chosen.length > 0 ? chosen : reader.defaultSchemas)];
    if (schemas.length === 0) throw new UsageError("--from names no database. End it with /DATABASE, or add --schema.");
    const found = await withTargets(reader, schemas);
    const empty = chosen.filter((schema) => !found.tables.some((table) => table.schema === schema));
    if (empty.length > 0) throw new UsageError(`this user sees no table in ${listOf(empty)}. Check --schema.`);
    const typeValues = new Map<string, string[]>();
    for (const table of found.tables.filter(({ schema }) => schemas.includes(schema))) {
      for (const { type } of pairsOf(table)) {
        const labels = table.columns.find(({ name }) => name === type)?.labels;
        typeValues.set(columnId(table, type), [...(labels ?? (await reader.sample(table, type)))].sort());
      }
    }
    return { ...found, server: reader.server, schemas, typeValues };
  });
}

/** Connects to the database that `--from` names, for as long as `use` takes. */
export async function withReader<T>(from: string, use: (reader: CatalogReader) => Promise<T>): Promise<T> {
  const url = parseUrl(from);
  let reader: CatalogReader | undefined;
  try {
    reader = url.protocol.startsWith("postgres")
      ? await (await import("./postgres.js")).openPostgres(url)
      : await (await import("./mysql.js")).openMysql(url);
    return await use(reader);
  } catch (error) {
    if (error instanceof UsageError) throw error;
    const Kind = MISTAKES.test(codeOf(error) ?? "") ? UsageError : FatalError;
    throw new Kind(`cannot read the database: ${messageOf(error)}. Check the address, user and password in --from.`);
  } finally {
    await reader?.close();
  }
}

/** No message quotes the URL, since it may hold a password. */
function parseUrl(from: string): URL {
  if (!/^(postgres|postgresql|mysql|mariadb):\/\//.test(from)) {
    throw new UsageError("--from must be a postgres:// or mysql:// URL, as postgres://user:password@host/database.");
  }
  if (!isWellFormedUrl(from)) throw new UsageError(`--from is not a valid URL. ${ESCAPE_PASSWORD}.`);
  return new URL(from);
}

/** Also reads the schemas that foreign keys lead to, since a path to a store may go through them. */
async function withTargets(reader: CatalogReader, schemas: readonly string[]): Promise<Relations> {
  const all = await reader.read(schemas);
  const targets = all.tables.flatMap((table) => table.foreignKeys.map(({ target }) => target.schema));
  const wider = new Set([...schemas, ...targets]);
  return wider.size > schemas.length ? withTargets(reader, [...wider]) : all;
}
