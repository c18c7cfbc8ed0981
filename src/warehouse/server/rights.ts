import { FatalError, messageOf } from "../../base/errors.js";
import type { ServerConfig } from "../../config/warehouses.js";
import { quoteName } from "../dialect.js";
import { Connection, homeDatabase, urlFor } from "./connection.js";

const TIMEOUT_MS = 20_000;
const OWNS = "select pg_get_userbyid(nspowner) = current_user from pg_namespace where nspname = $1";

/** Connects, and tries what a load needs of a schema, in a transaction that is rolled back. Gives a line to show. */
export async function probeSchema(config: ServerConfig, name: string | undefined): Promise<string> {
  const connection = await Connection.open(urlFor(config.url, homeDatabase(config)), TIMEOUT_MS);
  try {
    if (name === undefined) return "connected. Register the tenant on it, and its schema is tested too";
    const spelt = config.type === "redshift" ? name.toLowerCase() : name;
    const schema = quoteName(spelt);
    const [found] = await connection.rows(OWNS, [spelt]);
    if (found?.[0] === "f") {
      throw new FatalError(`The login does not own the schema ${spelt}. Run ALTER SCHEMA ... OWNER TO that login.`);
    }
    const create = found === undefined ? [`create schema ${schema}`] : [];
    await connection
      .run(["begin", ...create, `create table ${schema}._cdc_probe (probe integer)`, "rollback"])
      .catch((error: unknown): never => {
        const next = "Use the primary server, and run CREATE SCHEMA ... AUTHORIZATION for that login there";
        throw new FatalError(`No table can be made in the schema ${spelt} (${messageOf(error)}). ${next}.`);
      });
    return `connected, and ${found === undefined ? "may create" : "owns"} the schema ${spelt}`;
  } finally {
    await connection.close();
  }
}
