import mysql from "mysql2/promise";
import { groupBy } from "../base/group-by.js";
import { explainRefusedLogin } from "../base/iam-login.js";
import { mysqlAddress, mysqlLogin } from "../base/mysql-login.js";
import type { UniqueKey } from "../source/postgres/identity.js";
import { parseDeclaredType } from "../values/declared-type.js";
import {
  type CatalogReader,
  type CatalogTable,
  CONNECT_TIMEOUT_MS,
  type Collation,
  type ForeignKey,
  idOf,
  QUERY_TIMEOUT_MS,
  type Relations,
  SAMPLE_ROWS,
  SAMPLE_TIMEOUT_SECONDS,
  SAMPLE_VALUES,
  type TableName,
} from "./catalog.js";

type Query = <T>(sql: string, values?: unknown[]) => Promise<T[]>;

interface ColumnRow extends TableName {
  readonly field: string;
  readonly nullable: string;
  readonly type: string;
  readonly comparison: string | null;
}

interface KeyRow extends TableName {
  readonly label: string;
  readonly field: string;
  readonly target_schema: string | null;
  readonly target_name: string | null;
  readonly target_field: string | null;
}

const NAME: string = "table_schema as `schema`, table_name as name";
const TABLES: string = `select ${NAME}, table_type as kind from information_schema.tables
  where table_schema in (?) order by 1, 2`;
const COLUMNS: string = `select ${NAME}, column_name as field, is_nullable as nullable, column_type as type,
    collation_name as comparison
  from information_schema.columns where table_schema in (?) order by ordinal_position`;
const KEYS: string = `select ${NAME}, constraint_name as label, column_name as field,
    referenced_table_schema as target_schema, referenced_table_name as target_name,
    referenced_column_name as target_field
  from information_schema.key_column_usage where table_schema in (?) order by constraint_name, ordinal_position`;

const NEEDED: ReadonlyMap<string, string> = new Map([
  ["log_bin", "ON"],
  ["binlog_format", "ROW"],
  ["binlog_row_image", "FULL"],
  ["binlog_legacy_event_pos", "ON"],
]);

const COMPRESSION: string = "binlog_transaction_compression";
const SHARED_POSITIONS: string =
  `With ${COMPRESSION} = ON, all events of a transaction have one position, so only their order of arrival ` +
  "tells which is newer, and a delete and an insert look like a key change. Set it to OFF if you can.";

export async function openMysql(url: URL): Promise<CatalogReader> {
  const address = mysqlAddress(url);
  const connection = await mysql
    .createConnection({ ...(await mysqlLogin(url)), connectTimeout: CONNECT_TIMEOUT_MS })
    .catch((error: unknown) => Promise.reject(explainRefusedLogin(url.href, error)));
  const query: Query = async <T>(sql: string, values?: unknown[]): Promise<T[]> =>
    (await connection.query({ sql, values, timeout: QUERY_TIMEOUT_MS }))[0] as T[];
  const close = (): Promise<void> => connection.end().catch(() => connection.destroy());
  try {
    // The server's own modes could change how values are escaped and how SHOW CREATE TABLE quotes names.
    await query("set session sql_mode = '', sql_quote_show_create = 1");
    const variables = await query<{ Variable_name: string; Value: string }>(
      "show global variables where variable_name in (?)",
      [["version", COMPRESSION, ...NEEDED.keys()]],
    );
    const settings = new Map(variables.map((row) => [row.Variable_name, row.Value]));
    const connector = /mariadb/i.test(settings.get("version") ?? "") ? "mariadb" : "mysql";
    return {
      server: { ...address, connector, warnings: warningsOf(settings) },
      defaultSchemas: address.database === "" ? [] : [address.database],
      read: (schemas) => read(query, schemas, settings),
      sample: (table, column) => sample(query, table, column),
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

/** A variable that this kind or version of server does not have needs no change. */
export function warningsOf(settings: ReadonlyMap<string, string>): string[] {
  const needed = [...NEEDED]
    .filter(([name, value]) => (settings.get(name) ?? value) !== value)
    .map(([name, value]) => `Debezium needs ${name} = ${value}. Set it on the server.`);
  return settings.get(COMPRESSION) === "ON" ? [...needed, SHARED_POSITIONS] : needed;
}

async function sample(query: Query, table: TableName, column: string): Promise<string[]> {
  const first = `select ${mysql.escapeId(column, true)} as value from ${sqlName(table)} limit ${SAMPLE_ROWS}`;
  await query(`set session lock_wait_timeout = ${SAMPLE_TIMEOUT_SECONDS}`);
  try {
    const rows = await query<{ value: string }>(
      `select distinct left(value, 200) as value from (${first}) sample where value <> '' limit ${SAMPLE_VALUES}`,
    );
    return rows.map(({ value }) => value);
  } catch {
    // The user may not read the column, or the table is locked.
    return [];
  }
}

function sqlName({ schema, name }: TableName): string {
  return `${mysql.escapeId(schema, true)}.${mysql.escapeId(name, true)}`;
}

async function read(
  query: Query,
  schemas: readonly string[],
  settings: ReadonlyMap<string, string>,
): Promise<Relations> {
  const all = await query<TableName & { kind: string }>(TABLES, [schemas]);
  const columns = groupBy(await query<ColumnRow>(COLUMNS, [schemas]), idOf);
  const keys = groupBy(await query<KeyRow>(KEYS, [schemas]), idOf);
  const isTable = ({ kind }: { kind: string }): boolean => kind === "BASE TABLE" || kind === "SYSTEM VERSIONED";
  const tables: CatalogTable[] = [];
  for (const { schema, name, kind } of all.filter(isTable)) {
    const id = idOf({ schema, name });
    const keyRows = keys.get(id) ?? [];
    const key = keyRows.filter((row) => row.label === "PRIMARY" && row.target_name === null).map((row) => row.field);
    // Without a primary key, even a minimal image has every column.
    const logsKeyOnly = settings.get("binlog_row_image") === "MINIMAL" && key.length > 0;
    tables.push({
      schema,
      name,
      columns: (columns.get(id) ?? []).map(({ field, nullable, type, comparison }) => ({
        name: field,
        nullable: nullable === "YES",
        type: declaredType(type),
        streamed: true,
        collation: comparison === null ? undefined : collationOf(comparison, type),
        labels: type.startsWith("enum(")
          ? type.match(/'(?:[^']|'')*'/g)?.map((label) => label.slice(1, -1))
          : undefined,
      })),
      key,
      uniqueKeys: uniqueKeysOf(keyRows, columns.get(id) ?? []),
      identities: logsKeyOnly ? [{ schema, name, columns: key }] : [],
      foreignKeys: await foreignKeysOf(query, { schema, name }, keyRows),
      obstacle: kind === "BASE TABLE" ? undefined : "It is system-versioned, so its events mix rows and their history.",
    });
  }
  const skipped = all.filter((row) => !isTable(row)).map((row) => ({ ...row, kind: row.kind.toLowerCase() }));
  return { tables, skipped };
}

export function collationOf(name: string, type: string): Collation {
  const ignoresCase = name.endsWith("_ci");
  // These hold a GUID or one of a few words, so no two values differ only in an accent or a space.
  if (/^(char\(36\)$|enum\b)/.test(type)) return { ignoresCase, ignoresEndSpaces: true, ignoresMore: false };
  return {
    ignoresCase,
    ignoresEndSpaces: type.startsWith("char") || !/_0900_|_nopad_/.test(name),
    ignoresMore: name.includes("_ai_") || (ignoresCase && !name.includes("_as_")),
  };
}

function uniqueKeysOf(rows: readonly KeyRow[], columns: readonly ColumnRow[]): UniqueKey[] {
  const required = new Set(columns.filter(({ nullable }) => nullable !== "YES").map(({ field }) => field));
  const parts = rows.filter((row) => row.target_name === null);
  return [...groupBy(parts, (row) => row.label)]
    .map(([index, fields]) => ({ index, columns: fields.map(({ field }) => field) }))
    .filter((key) => key.columns.every((column) => required.has(column)))
    .sort((a, b) => a.columns.length - b.columns.length);
}

async function foreignKeysOf(query: Query, table: TableName, rows: readonly KeyRow[]): Promise<ForeignKey[]> {
  const parts = rows.filter((row) => row.target_name !== null);
  if (parts.length === 0) return [];
  // MariaDB hides information_schema.referential_constraints from a user who may only SELECT.
  const definition =
    (await query<{ "Create Table": string }>(`show create table ${sqlName(table)}`))[0]?.["Create Table"] ?? "";
  return [...groupBy(parts, (row) => row.label)].map(([label, columns]) => {
    const [, clause = ""] = definition.split(`\n  CONSTRAINT ${mysql.escapeId(label, true)} FOREIGN KEY `);
    const ruleOn = (change: string): ForeignKey["silentDelete"] => {
      const rule = new RegExp(`^.*ON ${change} (CASCADE|SET NULL)`).exec(clause.replace(/`[^`]*`/g, ""))?.[1];
      return rule?.toLowerCase() as ForeignKey["silentDelete"];
    };
    return {
      columns: columns.map((row) => row.field),
      target: { schema: columns[0]?.target_schema ?? "", name: columns[0]?.target_name ?? "" },
      targetColumns: columns.map((row) => row.target_field ?? ""),
      silentDelete: ruleOn("DELETE"),
      silentUpdate: ruleOn("UPDATE"),
    };
  });
}

const RESPELLINGS: readonly (readonly [RegExp, string])[] = [
  [/^(\w*char|\w*text|enum|set)\b.*/s, "text"],
  [/^(\w*blob|\w*binary)\b.*/, "bytes"],
  [/^((?:tiny|small|medium|big)?int)(?:\(\d+\))?( unsigned)?( zerofill)?$/, "$1$2"],
  // The settings ask for precise decimals, and base64 such as "1234" could otherwise pass for digits.
  [/^(decimal\(\d+,\d+\)).*/, "$1 base64"],
  [/^(float|double).*/, "double"],
  [/^year.*/, "integer"],
  [/^timestamp.*/, "timestamptz"],
  [/^time.*/, "time(us)"],
  [/^datetime\([4-6]\).*/, "timestamp(us)"],
  [/^datetime.*/, "timestamp(ms)"],
  [/^((multi)?(point|linestring|polygon)|geom\w+)$/, "geometry"],
];

function declaredType(type: string): string | undefined {
  const respelling = RESPELLINGS.find(([pattern]) => pattern.test(type));
  const declared = respelling ? type.replace(...respelling) : type;
  return parseDeclaredType(declared) && declared;
}
