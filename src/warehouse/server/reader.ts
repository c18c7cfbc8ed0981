import { randomBytes } from "node:crypto";
import pg from "pg";
import { UsageError } from "../../base/errors.js";
import type { Login } from "../../base/iam-login.js";
import type { Json } from "../../values/json.js";
import { quoteName } from "../dialect.js";
import { jsonNumber, ONE_SELECT } from "../query.js";
import type { QueryResult } from "../warehouse.js";
import type { Connection } from "./connection.js";
import { DUPLICATE, hasCode, retrying, WRONG_PASSWORD } from "./faults.js";
import type { Server } from "./server.js";
import type { TenantSpace } from "./space.js";

const FETCH = "fetch forward 1000 from _cdc_rows";

export async function hasReader(admin: Connection, space: TenantSpace): Promise<boolean> {
  return (await admin.rows("select 1 from pg_user where usename = $1", [space.reader])).length > 0;
}

/** Gives a tenant's reader role the right to read its tables. */
async function prepareReader(
  server: Server,
  admin: Connection,
  space: TenantSpace,
  tables: readonly string[],
): Promise<void> {
  const [role, schema] = [quoteName(space.reader), quoteName(space.schema)];
  await admin.run([
    ...((await hasReader(admin, space)) ? [] : [`create user ${role} ${server.noPassword}`]),
    ...server.allowConnect(quoteName(space.database), role),
    `grant usage on schema ${schema} to ${role}`,
  ]);
  // Only where it is missing, as a grant can collide with a load that is altering the table.
  for (const table of tables.map((name) => `${schema}.${quoteName(name)}`)) {
    const [allowed] = await admin.rows("select has_table_privilege($1, $2, 'select')", [space.reader, table]);
    if (allowed?.[0] !== "t") await admin.run([`grant select on ${table} to ${role}`]);
  }
}

/**
 * Logs in as a tenant's reader role, which has no stronger one to switch back to. The server may log the statement
 * that sets its password, so the password works only until the session is open. Close `admin` afterwards.
 */
export async function openReader(
  server: Server,
  admin: Connection,
  space: TenantSpace,
  tables: readonly string[],
  connect: (login: Login) => Promise<Connection>,
): Promise<Connection> {
  const role = quoteName(space.reader);
  const disable = (): Promise<void> => retrying(() => admin.run([`alter user ${role} ${server.noPassword}`]));
  const attempt = async (): Promise<Connection> => {
    await prepareReader(server, admin, space, tables);
    // Redshift wants a capital, a small letter and a digit.
    const password = `Aa1${randomBytes(24).toString("hex")}`;
    let reader: Connection | undefined;
    try {
      await admin.run([`alter user ${role} password '${password}'`]);
      reader = await connect({ user: space.reader, password });
      await disable();
      return reader;
    } catch (error) {
      await reader?.close();
      if (!admin.broken) await disable();
      throw error;
    }
  };
  await admin.run(server.lockReader(role));
  return retrying(attempt, (error) => hasCode(error, [...DUPLICATE, ...WRONG_PASSWORD]));
}

/** A cursor takes nothing but a SELECT, and keeps a large result out of memory. */
export async function select(reader: Connection, sql: string): Promise<QueryResult> {
  await reader.runOne(`declare _cdc_rows cursor for ${sql}`).catch(asUsageError);
  const first = await reader.runOne(FETCH).catch(asUsageError);
  const types = first.fields.map(({ dataTypeID }) => dataTypeID);
  async function* rows(): AsyncGenerator<Json[]> {
    for (let page = first; page.rows.length > 0; page = await reader.runOne(FETCH).catch(asUsageError)) {
      for (const row of page.rows) yield row.map((text, at) => toJson(text, types[at] ?? 0));
    }
  }
  return { columns: first.fields.map(({ name }) => name), rows: rows() };
}

function asUsageError(error: unknown): never {
  // These classes are the connection's, the server's or its operator's doing.
  if (!(error instanceof pg.DatabaseError) || /^(08|53|57P|58|XX)/.test(error.code ?? "")) throw error;
  throw new UsageError(error.code === "42601" ? `${error.message} (${ONE_SELECT})` : error.message);
}

const { BOOL, INT2, INT4, INT8, FLOAT4, FLOAT8, NUMERIC, TEXT } = pg.types.builtins;
const NUMBERS: ReadonlySet<number> = new Set([INT2, INT4, INT8, FLOAT4, FLOAT8, NUMERIC]);
const TEXT_ARRAY = 1009;
/** The type of an array's items, by the array's type id. Those that print as text are all `TEXT` here. */
const ITEMS: ReadonlyMap<number, number> = new Map([
  [1000, BOOL],
  ...[1005, 1007, 1016, 1021, 1022, 1231].map((id): [number, number] => [id, NUMERIC]),
  ...[199, 1001, TEXT_ARRAY, 1015, 1115, 1182, 1183, 1185, 1187, 1270, 2951, 3807].map((id): [number, number] => [
    id,
    TEXT,
  ]),
]);

function toJson(value: Json, type: number): Json {
  if (Array.isArray(value)) return value.map((item) => toJson(item, type));
  if (typeof value !== "string") return value;
  const items = ITEMS.get(type);
  if (items !== undefined) return toJson(pg.types.getTypeParser(TEXT_ARRAY as number, "text")(value), items);
  if (type === BOOL) return value === "t";
  return NUMBERS.has(type) ? jsonNumber(value) : value;
}
