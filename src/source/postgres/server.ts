import { UsageError } from "../../base/errors.js";
import type { PostgresSourceConfig } from "../../config/postgres-source.js";
import type { QualifiedName } from "./identity.js";
import { lsnNumber } from "./positions.js";
import type { Session } from "./session.js";

const OLDEST_VERSION = 13;

export interface Slot {
  /** Slots are named for the whole server, so it may be another database's. */
  readonly isHere: boolean;
  readonly isActive: boolean;
  /** The server has removed log that the slot needed. */
  readonly isInvalid: boolean;
  /** Null while it is being made. */
  readonly confirmed: string | null;
  /** The size of the log that the server keeps for it. */
  readonly heldBytes: number | null;
}

export interface Publication {
  readonly oid: number;
  readonly isOwned: boolean;
  /** Whether it has every kind of change, under the names of partitions' roots. */
  readonly hasAllChanges: boolean;
  readonly hasAllTables: boolean;
  readonly members: readonly (QualifiedName & { readonly oid: number })[];
}

/** What the server says of itself, and of the slot and the publication that have one name. */
export interface Server {
  readonly name: string;
  readonly version: number;
  readonly database: string;
  readonly user: string;
  readonly walLevel: string;
  readonly isStandby: boolean;
  readonly isRds: boolean;
  readonly mayReplicate: boolean;
  readonly mayCreate: boolean;
  readonly maxSlots: number;
  readonly usedSlots: number;
  readonly maxSenders: number;
  readonly synchronousStandbys: string;
  /** Whether the server would rather fill its disk than give a slot up. */
  readonly keepsAnyLog: boolean;
  readonly slot: Slot | null;
  readonly publication: Publication | null;
}

const SLOT = `(
  select json_build_object('isHere', coalesce(database = current_database(), false), 'isActive', active,
    'isInvalid', coalesce(wal_status = 'lost', false) or to_jsonb(s) ->> 'invalidation_reason' is not null,
    'confirmed', ${lsnNumber("confirmed_flush_lsn")},
    'heldBytes', case when not pg_is_in_recovery() then pg_current_wal_lsn() - restart_lsn end)
  from pg_replication_slots s where slot_name = $1::name)`;

const PUBLICATION = `(
  select json_build_object('oid', p.oid::int8, 'isOwned', pg_has_role(pubowner, 'usage'), 'hasAllTables', puballtables,
    'hasAllChanges', pubinsert and pubupdate and pubdelete and pubtruncate and pubviaroot,
    'members', (select coalesce(json_agg(json_build_object('oid', c.oid::int8, 'schema', n.nspname, 'name', c.relname)), '[]')
      from pg_publication_rel m join pg_class c on c.oid = m.prrelid join pg_namespace n on n.oid = c.relnamespace
      where m.prpubid = p.oid))
  from pg_publication p where pubname = $1::name)`;

const SERVER = `
  select $1::name as name, current_database() as database, current_user as user,
    current_setting('wal_level') as "walLevel", pg_is_in_recovery() as "isStandby",
    to_regrole('rds_replication') is not null as "isRds",
    (select rolsuper or rolreplication from pg_roles where rolname = current_user)
      or coalesce(pg_has_role(to_regrole('rds_replication'), 'usage'), false) as "mayReplicate",
    has_database_privilege(current_database(), 'create') as "mayCreate",
    current_setting('max_replication_slots')::int as "maxSlots", (select count(*)::int from pg_replication_slots) as "usedSlots",
    current_setting('max_wal_senders')::int as "maxSenders",
    current_setting('synchronous_standby_names') as "synchronousStandbys",
    current_setting('max_slot_wal_keep_size') = '-1' as "keepsAnyLog",
    ${SLOT} as slot, ${PUBLICATION} as publication`;

export function slotNameOf(source: string, config: PostgresSourceConfig): string {
  return config.slot ?? `tenant_cdc_${source.toLowerCase().replaceAll("-", "_")}`.slice(0, 63);
}

export async function readServer(session: Session, name: string): Promise<Server> {
  const { major } = await session.row<{ major: number }>(
    "select current_setting('server_version_num')::int / 10000 as major",
  );
  if (major < OLDEST_VERSION) {
    throw new UsageError(
      `The source database is PostgreSQL ${major}, and ${OLDEST_VERSION} is the oldest that can be read directly. Upgrade it, or use Debezium.`,
    );
  }
  return { ...(await session.row<Omit<Server, "version">>(SERVER, [name])), version: major };
}

export async function readSlot(session: Session, name: string): Promise<Slot | null> {
  return (await session.row<{ slot: Slot | null }>(`select ${SLOT} as slot`, [name])).slot;
}
