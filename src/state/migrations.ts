import { randomUUID } from "node:crypto";
import { FatalError } from "../base/errors.js";
import { MARK_SECURELY_DELETED, one, type Sql, type State } from "./sql.js";

interface Migration {
  readonly statements: string;
  /** Rewrites the records, once the statements have run. */
  readonly convert?: (sql: Sql) => Promise<void>;
}

/**
 * Each entry raises the state's format by one. Released entries never change: add another.
 * The columns of source_rows that change have no constraints, as SQLite would keep an undo copy of each page for those.
 * PostgreSQL alone runs what follows POSTGRES. Its planner's statistics would keep samples of values past an erasure.
 * Times are milliseconds since 1970. ID is a key that we choose, and SERIAL one that the database chooses.
 * BY_KEY has SQLite keep a table in the order of its key.
 */
const MIGRATIONS: readonly Migration[] = [
  {
    statements: `
  create table mappings (
    source text not null, source_account_id text not null, store_guid text not null,
    company_id text not null, tenant_id text not null, status text not null,
    revision bigint not null, created_at bigint not null, is_current integer not null,
    primary key (source, source_account_id, store_guid, revision));
  create unique index one_mapping_per_store on mappings (source, source_account_id, store_guid) where is_current = 1;

  create table tenants (
    tenant_id text not null, tenant_database text not null, warehouse text not null, active integer not null,
    revision bigint not null, created_at bigint not null, is_current integer not null,
    primary key (tenant_id, revision));
  create unique index one_database_per_tenant on tenants (tenant_id) where is_current = 1;
  create unique index one_tenant_per_database on tenants (warehouse, lower(tenant_database)) where is_current = 1;

  create table sources (
    id ID, name text not null unique, turn bigint not null default 0, setup text not null,
    router text, lease_until bigint not null default 0, polled_at bigint, error text, progress text not null);
  create table intents (id SERIAL, source_id bigint not null, intent text not null, chore_id bigint);
  create table inbox (id SERIAL, source_id bigint not null, message_id text, message text not null);
  create index inbox_in_order on inbox (source_id, id);
  create unique index inbox_by_message on inbox (source_id, message_id);

  create table names (id ID, text text not null);
  create table accounts (
    id ID, name text not null, pinned_schema text, sample text, snapshot_floor text, generations text not null);
  create table scopes (
    id ID, account_id bigint not null, table_name text not null, schemas text, floor text, last_deletes text);
  create table causes (
    id ID, reason text not null, account text, store text, table_name text, detail text not null,
    events bigint not null, since bigint not null);

  create table source_rows (
    id ID, scope_id bigint not null, key_hash integer not null, parent_id bigint,
    store_id bigint, tenant_id bigint, cause_id bigint, live smallint, row_key text, newest text, extra text, image text, held_image text);
  create index rows_by_key on source_rows (key_hash);
  create index rows_by_parent on source_rows (parent_id THEN_ID) where parent_id is not null;
  create index rows_by_store on source_rows (scope_id, store_id THEN_ID) where store_id is not null;
  create index rows_by_cause on source_rows (cause_id THEN_ID) where cause_id is not null;

  create table held_events (
    id ID, row_id bigint, cause_id bigint, parked smallint not null, discarding smallint not null default 0,
    reason text not null, store text, why text not null, account text, table_name text,
    commit_time bigint, received_at bigint not null, about text not null, body text not null);
  create index held_in_order on held_events (parked THEN_ID);
  create index held_by_row on held_events (row_id) where row_id is not null;
  create index held_by_cause on held_events (cause_id THEN_ID) where cause_id is not null;

  create table tenant_loads (
    tenant_id text primary key, company_id text not null,
    epoch bigint not null default 0, must_clear integer not null default 0,
    last_sequence bigint not null default 0, loaded_sequence bigint not null default 0, loaded_batch text,
    pending_changes bigint not null default 0, loaded_at bigint, failed_rows bigint not null default 0,
    attempts integer not null default 0, retry_at bigint not null default 0, error text,
    paused integer not null default 0, erased integer not null default 0,
    exported_batch text, exported_at bigint not null default 0);
  create table batches (
    tenant_id text not null, sequence bigint not null, id text not null, source text not null,
    changes bigint not null, size bigint not null, created_at bigint not null,
    primary key (tenant_id, sequence));
  create table failed_rows (
    tenant_id text not null, row_digest text not null, source text not null, account text not null,
    table_name text not null, row_key text not null, cause text not null, batch_id text not null,
    failed_at bigint not null, primary key (tenant_id, row_digest));
  create table chores (id SERIAL, tenant_id text not null, chore text not null, after_sequence bigint not null);
  create table audit (id SERIAL, at bigint not null, actor text not null, action text not null, detail text not null);

  POSTGRES alter table source_rows alter row_key set statistics 0, alter extra set statistics 0, alter image set statistics 0,
    alter held_image set statistics 0;
  POSTGRES alter table held_events alter why set statistics 0, alter about set statistics 0, alter body set statistics 0;
  POSTGRES alter table inbox alter message set statistics 0;
  POSTGRES alter table scopes alter last_deletes set statistics 0;
  POSTGRES alter table failed_rows alter row_key set statistics 0
  `,
  },
  {
    statements: `
  alter table accounts add column clock_overlap text not null default 'null';
  alter table accounts add column newest text not null default 'null';
  alter table accounts add column audience text not null default 'null';
  alter table causes rename column detail to problem;

  create table row_owners (
    row_id bigint not null, store_id bigint not null, scope_id bigint not null, copy text, tally text,
    primary key (row_id, store_id)) BY_KEY;
  create index owners_by_store on row_owners (scope_id, store_id, row_id);
  POSTGRES alter table row_owners alter tally set statistics 0;
  create table claims (target_id bigint not null, row_id bigint not null, primary key (target_id, row_id)) BY_KEY;
  create table retractions (tenant_id text not null, id bigint not null, retraction text not null, erasure_id bigint,
    primary key (tenant_id, id));
  create index retractions_by_erasure on retractions (erasure_id) where erasure_id is not null;
  create table row_erasures (id SERIAL, request text not null);
  alter table intents add column erasure_id bigint;
  POSTGRES alter table intents alter intent set statistics 0;
  POSTGRES alter table sources alter progress set statistics 0;
  POSTGRES alter table retractions alter retraction set statistics 0;
  alter table tenant_loads add column owes_export integer not null default 0;
  alter table tenant_loads add column retracted bigint not null default 0;
  alter table tenant_loads add column must_swap integer not null default 0;
  alter table tenant_loads add column leavers_through bigint not null default 0;
  alter table tenant_loads add column outlined bigint not null default 0;
  alter table sources add column outlines bigint not null default 1;

  alter table scopes add column facts text;
  alter table scopes add column drift text;
  alter table scopes add column timeline text;

  alter table batches add column object text;
  update batches set object = id;
  create table batch_bodies (
    tenant_id text not null, sequence bigint not null, shapes text not null, lines BYTES not null,
    primary key (tenant_id, sequence));
  POSTGRES alter table batch_bodies alter lines set statistics 0, alter lines set storage external;
  create table lake_writes (id SERIAL, tenant_id text not null, first_sequence bigint not null, expires_at bigint not null);
  alter table tenant_loads add column last_batch_at bigint not null default 0;
  update tenant_loads set last_batch_at =
    coalesce((select max(created_at) from batches where batches.tenant_id = tenant_loads.tenant_id), 0);
  alter table tenant_loads add column unwritten_bytes bigint not null default 0;
  alter table tenant_loads add column unwritten_since bigint;
  alter table tenant_loads add column lake_attempts integer not null default 0;
  alter table tenant_loads add column lake_retry_at bigint not null default 0;
  alter table tenant_loads add column lake_error text;
  alter table tenant_loads add column lake_fault text;

  alter table sources rename column lease_until to seen_at;
  create table routers (
    router text not null, thread integer not null, offers text not null, seen_at bigint not null,
    primary key (router, thread));

  create table owned_warehouses (name text primary key, tenant_id text not null, settings text not null);
  create table export_buckets (tenant_id text primary key, settings text not null);

  create table snapshot_requests (id SERIAL, source_id bigint not null, tables text not null);
  alter table meta add column registry_report text;

  create index scopes_with_drift on scopes (id) where drift is not null;

  drop index rows_by_store;
  create index rows_by_store on source_rows (scope_id, live, store_id THEN_ID) where store_id is not null;
  create index mappings_by_tenant on mappings (tenant_id);
  create index chores_by_tenant on chores (tenant_id);
  create index intents_by_chore on intents (chore_id) where chore_id is not null;
  create index lake_writes_by_tenant on lake_writes (tenant_id);
  create index tenants_to_load on tenant_loads (retry_at)
    where last_sequence > loaded_sequence or must_clear = 1 or must_swap = 1 or owes_export = 1;
  create index tenants_to_outline on tenant_loads (outlined) where loaded_batch is not null;
  create index tenants_to_export on tenant_loads (exported_at) where loaded_batch <> coalesce(exported_batch, '');
  create index tenants_to_write on tenant_loads (unwritten_since) where unwritten_since is not null
  `,
    convert: async (sql) => (await import("./from-format-1.js")).convertFormat1(sql),
  },
];

const DIALECTS = {
  // SQLite's indexes end in the row id by themselves.
  sqlite: {
    ID: "integer primary key",
    SERIAL: "integer primary key autoincrement",
    THEN_ID: "",
    BYTES: "blob",
    BY_KEY: "without rowid",
  },
  postgres: {
    ID: "bigint primary key",
    SERIAL: "bigint generated always as identity primary key",
    THEN_ID: ", id",
    BYTES: "bytea",
    BY_KEY: "",
  },
} as const;

export async function migrate(state: State): Promise<void> {
  if ((await formatOf(state)) === MIGRATIONS.length) return;
  await state.transaction(async (sql) => {
    if (sql.dialect === "postgres") await sql.all("select pg_advisory_xact_lock(hashtext('tenant-cdc migrations'))");
    const format = await formatOf(sql);
    if (format === 0) {
      await sql.run(sql.dialect === "postgres" ? "create schema if not exists tenant_cdc" : MARK_SECURELY_DELETED);
      await sql.run(
        "create table meta (state_id text not null, format integer not null, revision bigint not null, data_folder text)",
      );
      await sql.run("insert into meta (state_id, format, revision) values (?, 0, 0)", [randomUUID()]);
    }
    const words = DIALECTS[sql.dialect];
    for (const { statements, convert } of MIGRATIONS.slice(format)) {
      for (const statement of statements.split(";")) {
        if (statement.includes("POSTGRES") && sql.dialect !== "postgres") continue;
        await sql.run(
          statement
            .replace("POSTGRES", "")
            .replace(/\b(ID|SERIAL|THEN_ID|BYTES|BY_KEY)\b/g, (word) => words[word as keyof typeof words]),
        );
      }
      if (format > 0) await convert?.(sql);
    }
    await sql.run("update meta set format = ?", [MIGRATIONS.length]);
  });
}

/** 0 if it was never set up. */
export async function formatOf(sql: Sql): Promise<number> {
  const exists =
    sql.dialect === "sqlite"
      ? "select 1 from sqlite_master where name = 'meta'"
      : "select 1 from pg_tables where schemaname = 'tenant_cdc' and tablename = 'meta'";
  if ((await sql.all(exists)).length === 0) return 0;
  const format = (await one<{ format: number }>(sql, "select format from meta"))?.format ?? 0;
  if (format > MIGRATIONS.length) {
    throw new FatalError(`The state has format ${format}, which a later release wrote. Upgrade tenant-cdc.`);
  }
  return format;
}
