import { codeOf, FatalError } from "../../base/errors.js";
import {
  assertOwner,
  DamagedError,
  LEDGER,
  loadedTables,
  OWN_TABLES,
  readableContents,
  selectLedger,
  type TextRow,
} from "../ledger.js";
import type { Target } from "../warehouse.js";
import type { Connection } from "./connection.js";
import { ABSENT, unless } from "./faults.js";
import { qualify, STATE_SCHEMAS, type TenantSpace } from "./space.js";

/** What a tenant's database or schema holds. */
export interface Survey {
  /** It has a ledger, even an empty or damaged one, which marks it as ours. */
  readonly marked: boolean;
  /** Its ledger has rows, and they can be read. */
  readonly isReadable: boolean;
  /** The tables that loads made, without the ledger. */
  readonly loaded: readonly string[];
  /** Every other table, view, sequence and function, as `schema.name`. */
  readonly foreign: readonly string[];
  /** A schema in it that holds a state, or another tenant. */
  readonly guest: string | undefined;
}

export const VACANT: Survey = { marked: false, isReadable: false, loaded: [], foreign: [], guest: undefined };

/** Leaves out the server's own objects and its extensions', which an empty database has too. */
const USERS = `n.nspname !~ '^(pg_|information_schema$)' and o.oid not in (select objid from pg_depend where deptype = 'e')`;
const RELATIONS = `select n.nspname, o.relname, a.attname from pg_class o join pg_namespace n on n.oid = o.relnamespace
  left join pg_attribute a on a.attrelid = o.oid and a.attname = '_cdc_key' and o.relkind = 'r'
  where o.relkind in ('r', 'p', 'f', 'v', 'm', 'S') and ${USERS}`;
const FUNCTIONS = `select n.nspname, o.proname from pg_proc o join pg_namespace n on n.oid = o.pronamespace where ${USERS}`;

/** Works on a damaged space. Refuses if the ledger names another tenant. */
export async function survey(connection: Connection, target: Target, space: TenantSpace): Promise<Survey> {
  const list = (sql: string): Promise<TextRow[]> =>
    space.isolation === "database"
      ? connection.rows(sql)
      : connection.rows(`${sql} and n.nspname = $1`, [space.schema]);
  const relations = await list(RELATIONS);
  const here = relations.filter(([schema]) => schema === space.schema);
  const marked = here.some(([, name]) => name === LEDGER);
  const rows = marked ? await ledgerRows(connection, target, space).catch(unlessDamaged) : [];
  assertOwner(target, rows?.[0]?.[2]);
  const keyed = here.filter(([, , key]) => key !== null).map(([, name]) => name ?? "");
  const loaded = loadedTables(target, rows ?? [], keyed);
  const others = relations.filter(
    ([schema, name]) => schema !== space.schema || ![...OWN_TABLES, ...loaded].includes(name ?? ""),
  );
  const foreign = [...others, ...(await list(FUNCTIONS))].map(([schema, name]) => `${schema}.${name}`).sort();
  const guest =
    others.find(([schema, name]) => STATE_SCHEMAS.includes(schema ?? "") || name === LEDGER)?.[0] ?? undefined;
  return { marked, isReadable: readableContents(target, rows ?? []).ledger !== null, loaded, foreign, guest };
}

/** An erasure drops the whole space, so a first load takes only an empty one. */
export function assertFree(target: Target, space: TenantSpace, { marked, loaded, foreign }: Survey): void {
  if (marked) return;
  if (loaded.length > 0) throw new DamagedError(target, `${LEDGER} is missing`);
  if (foreign.length === 0) return;
  throw new FatalError(
    `the ${space.isolation} "${space.name}" is in use for something else: it holds ${foreign[0]}. ` +
      "Give the tenant a new or empty one with tenants import",
  );
}

export async function hasDatabase(connection: Connection, space: TenantSpace): Promise<boolean> {
  return (await connection.rows("select 1 from pg_database where datname = $1", [space.database])).length > 0;
}

export async function hasSchema(connection: Connection, space: TenantSpace): Promise<boolean> {
  return (await connection.rows("select 1 from pg_namespace where nspname = $1", [space.schema])).length > 0;
}

/** Needs no right on the schema. */
export async function hasLedger(connection: Connection, space: TenantSpace): Promise<boolean> {
  const sql = "select 1 from pg_tables where schemaname = $1 and tablename = $2";
  return (await connection.rows(sql, [space.schema, LEDGER])).length > 0;
}

export function ledgerRows(connection: Connection, target: Target, space: TenantSpace): Promise<TextRow[]> {
  return connection.rows(selectLedger(qualify(space, LEDGER))).catch((error: unknown) => {
    throw codeOf(error) === "42703" ? new DamagedError(target, `${LEDGER} has lost a column`) : error;
  });
}

function unlessDamaged(error: unknown): undefined {
  return error instanceof DamagedError ? undefined : unless(ABSENT)(error);
}
