import { codeOf, FatalError, messageOf } from "../base/errors.js";
import type { Config } from "../config/config.js";
import type { ServerConfig, UnsetWarehouse, WarehouseConfig } from "../config/warehouses.js";
import { OWN_TABLES } from "../warehouse/ledger.js";
import type { Connection } from "../warehouse/server/connection.js";
import { connectionAdvice } from "./advice.js";
import { requireWritable } from "./folder.js";

const TIMEOUT_MS = 20_000;
const REDSHIFT_DATABASES = 60;
/** On the smallest node types. */
const REDSHIFT_TABLES = 9900;

/** Creates nothing. `databases` are those of the active tenants on this warehouse. */
export async function probeWarehouse(
  config: Config,
  name: string,
  warehouse: WarehouseConfig | UnsetWarehouse,
  databases: readonly string[],
): Promise<string> {
  const { lake, data_dir } = config;
  if (warehouse.type === "unset") throw new FatalError(warehouse.cause);
  if (warehouse.type === "duckdb") {
    requireWritable(warehouse.path ?? data_dir, `data_dir or warehouses.${name}.path`);
    const duckdb = await import("@duckdb/node-api").catch((error: unknown): never => {
      throw new FatalError(`DuckDB does not load: ${messageOf(error)}. Install again, with optional dependencies.`);
    });
    return `DuckDB ${duckdb.version()}; ${warehouse.path} can be written`;
  }
  if (warehouse.type === "redshift" && !lake.url.startsWith("s3://")) {
    throw new FatalError("Redshift loads from S3. Set lake to an s3:// URL.");
  }
  return probeServer(config, warehouse, databases).catch((error: unknown): never => {
    if (error instanceof FatalError) throw error;
    const next = connectionAdvice(codeOf(error), messageOf(error), `warehouses.${name}.url`);
    throw new FatalError(`${messageOf(error)}. ${next}`);
  });
}

async function probeServer(config: Config, server: ServerConfig, databases: readonly string[]): Promise<string> {
  const { type, url, isolation } = server;
  const { Connection, homeDatabase, urlFor } = await import("../warehouse/server/connection.js");
  const connection = await Connection.open(urlFor(url, homeDatabase(server)), TIMEOUT_MS);
  const holds = async (sql: string): Promise<boolean> => (await connection.rows(sql))[0]?.[0] === "t";
  try {
    if (type === "postgres" && (await holds("select current_setting('transaction_read_only') = 'on'"))) {
      throw new FatalError("The server is read-only. Point url at the primary.");
    }
    if (type === "postgres") await requireUtf8(connection, isolation === "schema" ? [homeDatabase(server)] : databases);
    const { mayCreate, existing, notOwned, right } = ISOLATIONS[isolation];
    const [[foreign] = []] = type === "postgres" ? await connection.rows(notOwned, [databases]) : [];
    if (foreign !== undefined) {
      const next = `Run ALTER ${isolation.toUpperCase()} ... OWNER TO that user, or give the tenant a new one`;
      throw new FatalError(
        `The user does not own the ${isolation} ${foreign}, so it cannot close or erase it. ${next}.`,
      );
    }
    const notes = [`connected, and may create a ${isolation} for each tenant`];
    if (!(await holds(mayCreate))) {
      const there = new Set((await connection.rows(existing)).map(([name]) => name));
      const absent = databases.find((name) => !there.has(type === "redshift" ? name.toLowerCase() : name));
      if (databases.length === 0 || absent !== undefined) {
        const what = absent === undefined ? `a tenant's ${isolation}` : `the ${isolation} ${absent}`;
        throw new FatalError(`The user may not create ${what}. Give it ${right}.`);
      }
      notes[0] = `connected, and each tenant has its ${isolation}; a new tenant needs ${right}`;
    }
    if (type === "postgres" && !(await holds(MAY_CREATE_ROLES))) notes.push("query needs CREATEROLE");
    if (type === "redshift") notes.push(...redshiftNotes(config, server, databases.length, await holds(IS_SUPERUSER)));
    return notes.join("; ");
  } finally {
    await connection.close();
  }
}

/** What only a load, or the cluster's own quotas, can settle. */
function redshiftNotes(
  { lake, tables }: Config,
  { isolation }: ServerConfig,
  tenants: number,
  isSuperuser: boolean,
): string[] {
  const usesKms = lake.encryption === "kms" || lake.kms_key_id !== undefined;
  const notes = [
    `iam_role is tried only by the first load${usesKms ? ", and needs kms:Decrypt on the lake's key" : ""}`,
  ];
  const needed = tenants * (tables.size + OWN_TABLES.length);
  if (needed >= REDSHIFT_TABLES) {
    notes.push(
      `${needed} tables may be over the cap of ${REDSHIFT_TABLES} on small nodes, so use larger ones or more clusters`,
    );
  }
  if (isolation === "schema") return notes;
  if (tenants > REDSHIFT_DATABASES) {
    notes.push(`${tenants} tenants may be over Redshift's cap on databases, so use isolation: schema`);
  }
  if (!isSuperuser)
    notes.push("only a superuser can close a new database's public schema, or end others' sessions for an erasure");
  return notes;
}

/** Of those that exist, as a load creates the others in UTF-8. SQL_ASCII stores any bytes as they come. */
async function requireUtf8(connection: Connection, databases: readonly string[]): Promise<void> {
  const [other] = await connection.rows(
    `select datname, pg_encoding_to_char(encoding) from pg_database
     where datname = any($1) and pg_encoding_to_char(encoding) not in ('UTF8', 'SQL_ASCII') order by 1`,
    [databases],
  );
  if (other === undefined) return;
  throw new FatalError(`The database ${other[0]} has the encoding ${other[1]}. Create one with the encoding UTF8.`);
}

const IS_SUPERUSER = "select usesuper from pg_user where usename = current_user";
const MAY_CREATE_ROLES = "select rolsuper or rolcreaterole from pg_roles where rolname = current_user";

const ISOLATIONS: Readonly<
  Record<ServerConfig["isolation"], Record<"mayCreate" | "existing" | "notOwned" | "right", string>>
> = {
  database: {
    mayCreate: "select usesuper or usecreatedb from pg_user where usename = current_user",
    existing: "select datname from pg_database",
    notOwned: "select datname from pg_database where datname = any($1) and not pg_has_role(datdba, 'usage') order by 1",
    right: "CREATEDB",
  },
  schema: {
    mayCreate: "select has_database_privilege(current_database(), 'create')",
    existing: "select nspname from pg_namespace",
    notOwned:
      "select nspname from pg_namespace where nspname = any($1) and not pg_has_role(nspowner, 'usage') order by 1",
    right: "CREATE on the URL's database",
  },
};
