import { csvChunks } from "../csv.js";
import { LEDGER } from "../ledger.js";
import type { TablePlan } from "../plan.js";
import { type Connection, LOCK_TIMEOUT_MS, MAX_TIMEOUT_MS } from "../server/connection.js";
import type { Server, TransactionKind } from "../server/server.js";
import { qualify, type TenantSpace } from "../server/space.js";
import { columnList, groupKeys } from "../statements.js";
import { fieldWriter, postgres } from "./dialect.js";
import { overriding } from "./obstacles.js";
import { rewriteSamples, rewriteTable } from "./scrub.js";
import { keepingViews } from "./views.js";

const MODES: Readonly<Record<TransactionKind, string>> = {
  write: "read committed",
  read: "repeatable read read only",
  // This takes its snapshot once it has its locks. To an earlier one, a table that was just rewritten looks empty.
  query: "read committed read only",
};

/**
 * On any other path, a customer who may create a function or an operator could have it called in place of a built-in one, with the
 * login's rights. It also makes the server print every other name in full, which `keepingViews` needs.
 */
const BUILT_INS_ONLY = "search_path = pg_catalog, pg_temp";

export const postgresServer: Server = {
  dialect: postgres,
  ownDatabases: ["postgres", "template0", "template1"],
  startSession: (): string[] => [`set ${BUILT_INS_ONLY}`],
  begin(kind: TransactionKind, timeoutMs: number): string[] {
    const timeout = Math.min(timeoutMs, MAX_TIMEOUT_MS);
    const settings = [
      // Set again, as a pooler may give the transaction to another session.
      BUILT_INS_ONLY,
      "timezone = 'UTC'",
      "datestyle = 'ISO'",
      "intervalstyle = 'postgres'",
      "extra_float_digits = 3",
      "bytea_output = 'hex'",
      "standard_conforming_strings = on",
      `statement_timeout = ${timeout}`,
      `lock_timeout = ${Math.min(timeout, LOCK_TIMEOUT_MS)}`,
      // Takes the ledger's lock away from a loader that froze.
      ...(kind === "write" ? [`idle_in_transaction_session_timeout = ${timeout}`] : []),
    ];
    return [`begin isolation level ${MODES[kind]}`, ...settings.map((setting) => `set local ${setting}`)];
  },
  createDatabase: (database: string): string => `create database ${database} template template0 encoding 'UTF8'`,
  endSessions: (): string[] => [],
  dropDatabase: (database: string): string => `drop database if exists ${database} with (force)`,
  // A view's rule, a trigger or a default has no schema of its own, but its address starts with its table's.
  outsideDependents: `select distinct coalesce(view.ev_class::regclass::text, object.identity)
    from pg_namespace n
    cross join lateral (
      select tableoid, oid from pg_class where relnamespace = n.oid
      union all select tableoid, oid from pg_type where typnamespace = n.oid
      union all select tableoid, oid from pg_proc where pronamespace = n.oid
    ) inside (catalog, id)
    join pg_depend d on d.refclassid = inside.catalog and d.refobjid = inside.id and d.deptype = 'n'
    left join pg_rewrite view on d.classid = view.tableoid and d.objid = view.oid
    cross join pg_identify_object(d.classid, d.objid, d.objsubid) object
    cross join pg_identify_object_as_address(d.classid, d.objid, d.objsubid) address
    where n.nspname = $1 and object.type <> 'publication relation'
      and coalesce(object.schema, quote_ident(address.object_names[1])) <> quote_ident(n.nspname)
    order by 1`,
  // What also has an automatic dependency, such as a check constraint, is dropped along with the column.
  tableDependents: `select distinct coalesce(view.ev_class::regclass::text, pg_describe_object(d.classid, d.objid, d.objsubid)), a.attname
    from pg_class c join pg_namespace n on n.oid = c.relnamespace
    join pg_depend d on d.refclassid = c.tableoid and d.refobjid = c.oid and d.deptype = 'n'
    left join pg_rewrite view on d.classid = view.tableoid and d.objid = view.oid
    left join pg_attribute a on a.attrelid = c.oid and a.attnum = d.refobjsubid
    where n.nspname = $1 and c.relname = $2 and not exists (
      select from pg_depend own where own.deptype = 'a'
        and (own.classid, own.objid, own.refobjid, own.refobjsubid) = (d.classid, d.objid, d.refobjid, d.refobjsubid))
    order by 1`,
  seal: (connection: Connection, database: string): Promise<void> =>
    connection.run([`revoke all on database ${database} from public`]),
  lockLedger: (table: string): string => `lock table ${table} in exclusive mode`,
  // No timeout of the server's ends a COPY that waits for its client.
  endFrozenLoad: (connection: Connection, space: TenantSpace, timeoutMs: number): Promise<void> =>
    connection.run([
      `select pg_terminate_backend(pid) from pg_locks join pg_stat_activity using (pid)
     where database = datid and datname = current_database() and relation = to_regclass(${postgres.literal(qualify(space, LEDGER))})
       and mode = 'ExclusiveLock' and granted and wait_event_type = 'Client'
       and state_change < now() - interval '${timeoutMs} milliseconds'`,
    ]),
  keepingViews,
  overriding,
  scrub: rewriteTable,
  scrubSamples: rewriteSamples,
  // To an older snapshot, a table that was retyped or scrubbed looks empty.
  lockForReading: (tables: readonly string[]): string[] => [`lock table ${tables.join(", ")} in access share mode`],
  lockReader: (role: string): string[] => [`select pg_advisory_lock(hashtext(${postgres.literal(role)}))`],
  noPassword: "password null",
  allowConnect: (database: string, role: string): string[] => [`grant connect on database ${database} to ${role}`],
  denyConnect: (database: string, role: string): string[] => [`revoke all on database ${database} from ${role}`],
  async write(connection: Connection, table: string, { after, replaced, rows }: TablePlan): Promise<void> {
    const remove = `delete from ${table} where _cdc_key = any($3::text[]) and _cdc_source = $1 and _cdc_account = $2`;
    for (const { source, account, keys } of groupKeys(replaced)) await connection.rows(remove, [source, account, keys]);
    if (rows.length === 0) return;
    const chunks = csvChunks(
      rows,
      after.columns.map(({ sqlType }) => fieldWriter(sqlType)),
    );
    await connection.copy(`copy ${table} (${columnList(after)}) from stdin (format csv)`, chunks);
  },
};
