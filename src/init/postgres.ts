import pg from "pg";
import { explainRefusedLogin, iamLoginOf } from "../base/iam-login.js";
import { postgresLogin } from "../base/postgres-login.js";
import {
  columnNames,
  DEFERRABLE,
  IDENTITIES,
  type Identity,
  UNIQUE_KEYS,
  type UniqueKey,
} from "../source/postgres/identity.js";
import { parseDeclaredType } from "../values/declared-type.js";
import {
  type CatalogReader,
  type CatalogTable,
  CONNECT_TIMEOUT_MS,
  type Collation,
  type ForeignKey,
  QUERY_TIMEOUT_MS,
  type Relations,
  SAMPLE_ROWS,
  SAMPLE_TIMEOUT_SECONDS,
  SAMPLE_VALUES,
  type TableName,
} from "./catalog.js";

interface ColumnRow {
  readonly name: string;
  readonly nullable: boolean;
  readonly streamed: boolean;
  readonly type: string;
  /** The ICU locale of a nondeterministic collation. */
  readonly locale: string | null;
  readonly labels: string[] | null;
}

interface TableRow extends TableName {
  readonly kind: string;
  readonly unlogged: boolean;
  readonly key: string[] | null;
  readonly deferrable: boolean | null;
  readonly unique_keys: UniqueKey[] | null;
  readonly identities: Identity[] | null;
  readonly columns: ColumnRow[] | null;
  readonly foreign_keys: ForeignKey[] | null;
}

// Domains and arrays are unwrapped to the type that Debezium encodes.
const COLUMN_TYPE: string = `(
  with recursive chain(type, modifier, is_array, depth) as (
    select a.atttypid, a.atttypmod, false, 0
    union all
    select case t.typtype when 'd' then t.typbasetype else t.typelem end,
      case t.typtype when 'd' then t.typtypmod else modifier end, is_array or t.typtype <> 'd', depth + 1
    from chain join pg_type t on t.oid = chain.type where t.typtype = 'd' or t.typcategory = 'A' and t.typelem <> 0)
  select case when t.typtype = 'e' then 'text' when t.typnamespace <> 'pg_catalog'::regnamespace then t.typname::text
    else format_type(t.oid, modifier) end || case when is_array then '[]' else '' end
  from chain join pg_type t on t.oid = chain.type order by depth desc limit 1)`;

// The column that holds the locale has had three names.
const LOCALE: string = `(
  select coalesce(to_jsonb(l) ->> 'colllocale', to_jsonb(l) ->> 'colliculocale', l.collcollate::text, '')
  from pg_collation l where l.oid = a.attcollation and not l.collisdeterministic)`;

// Partitions are left out, as their events are published under their root's name.
const TABLES: string = `
  select n.nspname as schema, c.relname as name, c.relkind as kind, c.relpersistence = 'u' as unlogged,
    ${columnNames("c.oid", "p.conkey")} as key, p.condeferrable as deferrable,
    ${UNIQUE_KEYS} as unique_keys, ${IDENTITIES} as identities,
    (select json_agg(json_build_object(
        'name', a.attname, 'nullable', not a.attnotnull, 'streamed', a.attgenerated = '', 'type', ${COLUMN_TYPE},
        'locale', ${LOCALE}, 'labels', (select json_agg(enumlabel) from pg_enum where enumtypid = a.atttypid))
        order by a.attnum)
      from pg_attribute a where a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped) as columns,
    (select json_agg(json_build_object(
        'columns', ${columnNames("f.conrelid", "f.conkey")}, 'targetColumns', ${columnNames("f.confrelid", "f.confkey")},
        'target', json_build_object('schema', rn.nspname, 'name', r.relname)) order by f.conname)
      from pg_constraint f
      join pg_class r on r.oid = coalesce(pg_partition_root(f.confrelid), f.confrelid)
      join pg_namespace rn on rn.oid = r.relnamespace
      where f.conrelid = c.oid and f.contype = 'f' and f.conparentid = 0) as foreign_keys
  from pg_class c
  join pg_namespace n on n.oid = c.relnamespace
  left join pg_constraint p on p.conrelid = c.oid and p.contype = 'p'
  where n.nspname = any($1) and c.relkind in ('r', 'p', 'v', 'm', 'f') and not c.relispartition
  order by n.nspname, c.relname`;

const SERVER: string = `
  select current_database() as database, current_setting('wal_level') as wal_level,
    array(select nspname::text from pg_namespace where nspname !~ '^(pg_|information_schema$)' order by 1) as schemas`;

const KINDS: Readonly<Record<string, string>> = { v: "view", m: "materialized view", f: "foreign table" };

export async function openPostgres(url: URL): Promise<CatalogReader> {
  const client = new pg.Client({
    ...postgresLogin(url.href),
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    query_timeout: QUERY_TIMEOUT_MS,
  });
  // A lost connection also fails the query that is waiting, which reports it.
  client.on("error", () => {});
  try {
    await client.connect();
    const [facts] = (await client.query<{ database: string; wal_level: string; schemas: string[] }>(SERVER)).rows;
    return {
      server: {
        connector: "postgresql",
        host: client.host.startsWith("/") ? "localhost" : client.host,
        port: client.port,
        user: client.user ?? "",
        database: facts?.database ?? "",
        sslMode:
          url.searchParams.get("sslmode")?.replace("no-verify", "require") ?? (iamLoginOf(url.href) && "verify-full"),
        warnings: facts?.wal_level === "logical" ? [] : ["Debezium needs wal_level = logical. Set it and restart."],
      },
      defaultSchemas: facts?.schemas ?? [],
      read: async (schemas) => relationsOf((await client.query<TableRow>(TABLES, [schemas])).rows),
      sample: (table, column) => sample(client, table, column),
      close: () => client.end(),
    };
  } catch (error) {
    await client.end();
    throw explainRefusedLogin(url.href, error);
  }
}

async function sample(client: pg.Client, { schema, name }: TableName, column: string): Promise<string[]> {
  const table = `${pg.escapeIdentifier(schema)}.${pg.escapeIdentifier(name)}`;
  const first = `select ${pg.escapeIdentifier(column)}::text as value from ${table} limit ${SAMPLE_ROWS}`;
  await client.query(`begin read only; set local statement_timeout = '${SAMPLE_TIMEOUT_SECONDS}s'`);
  try {
    const { rows } = await client.query<{ value: string }>(
      `select distinct left(value, 200) as value from (${first}) sample where value <> '' limit ${SAMPLE_VALUES}`,
    );
    return rows.map(({ value }) => value);
  } catch {
    // The user may not read the table, or it is locked. A lost connection also fails the rollback, which reports it.
    return [];
  } finally {
    await client.query("rollback");
  }
}

function relationsOf(rows: readonly TableRow[]): Relations {
  const kindOf = (row: TableRow): string => KINDS[row.kind] ?? (row.unlogged ? "unlogged table" : "");
  return {
    tables: rows.filter((row) => !kindOf(row)).map(tableOf),
    skipped: rows.filter(kindOf).map((row) => ({ schema: row.schema, name: row.name, kind: kindOf(row) })),
  };
}

function tableOf(row: TableRow): CatalogTable {
  return {
    schema: row.schema,
    name: row.name,
    columns: (row.columns ?? []).map((column) => ({
      name: column.name,
      nullable: column.nullable,
      streamed: column.streamed,
      type: declaredType(column.type),
      collation: collationOf(column),
      labels: column.labels ?? undefined,
    })),
    key: row.key ?? [],
    foreignKeys: row.foreign_keys ?? [],
    uniqueKeys: row.unique_keys ?? [],
    identities: row.identities ?? [],
    obstacle: row.deferrable ? DEFERRABLE : undefined,
  };
}

function collationOf({ type, locale }: ColumnRow): Collation | undefined {
  if (!/^(text|char(\(\d+\))?)$/.test(declaredType(type) ?? "")) return undefined;
  // A nondeterministic collation still tells case apart, unless its strength is below the third level.
  const strength = /(?:ks-|colStrength=)(\w+)/i.exec(locale ?? "")?.[1]?.toLowerCase() ?? "";
  const weak =
    /^(level[12]|primary|secondary)$/.test(strength) && !/-kc(?!-false)|colCaseLevel=yes/i.test(locale ?? "");
  return {
    ignoresCase: type === "citext" || weak,
    ignoresEndSpaces: declaredType(type) !== "text",
    ignoresMore: locale !== null,
  };
}

const RESPELLINGS: readonly (readonly [RegExp, string])[] = [
  [/^(character varying(\(\d+\))?|citext)$/, "text"],
  // Events have its padding, and only this tells that the padding is no part of a key or store.
  [/^(?:character|bpchar)(\(\d+\))?$/, "char$1"],
  // The settings ask for intervals as text, since a month is no fixed length of time.
  [/^interval.*/, "text"],
  // They also ask for precise decimals, and base64 such as "1234" could otherwise pass for digits.
  [/^numeric(\(.*\))$/, "decimal$1 base64"],
  [/^numeric$/, "decimal"],
  [/^money$/, "decimal(19,2) base64"],
  [/^oid$/, "bigint"],
  [/^bit varying.*/, "bits"],
  [/^(time|timestamp)(\(\d\))? with time zone$/, "$1tz"],
  [/^(time|timestamp)\([0-3]\) without time zone$/, "$1(ms)"],
  [/^(time|timestamp)(\(\d\))? without time zone$/, "$1(us)"],
];

function declaredType(type: string): string | undefined {
  const scalar = type.replace(/\[\]$/, "");
  const respelling = RESPELLINGS.find(([pattern]) => pattern.test(scalar));
  const declared = (respelling ? scalar.replace(...respelling) : scalar) + type.slice(scalar.length);
  return parseDeclaredType(declared) && declared;
}
