import { LEDGER } from "../ledger.js";
import type { Connection } from "../server/connection.js";
import type { TenantSpace } from "../server/space.js";
import { redshift } from "./dialect.js";

/** A load may spend one timeout waiting for the ledger, so this leaves a working one time to finish. */
const FROZEN_AFTER_TIMEOUTS = 3;

/**
 * A load holds the ledger's lock while its process uploads files. If that process freezes, Redshift leaves the idle
 * transaction open for hours. It does not show who is idle, so the age of the transaction decides.
 */
export async function endFrozenLoad(connection: Connection, space: TenantSpace, timeoutMs: number): Promise<void> {
  const seconds = Math.ceil((FROZEN_AFTER_TIMEOUTS * timeoutMs) / 1000);
  const holders = await connection.rows(
    `select distinct t.pid from svv_transactions t
     join pg_class c on c.oid = t.relation join pg_namespace n on n.oid = c.relnamespace
     where t.txn_db = $1 and n.nspname = $2 and c.relname = $3 and t.txn_owner = current_user
       and t.lock_mode = 'AccessExclusiveLock' and t.granted and t.txn_start < getdate() - interval '${seconds} seconds'`,
    [space.database, space.schema, LEDGER],
  );
  // Apart, since only the leader node has this function.
  for (const [pid] of holders) await connection.run([`select pg_terminate_backend(${Number(pid)})`]);
}

export function endSessions({ database }: TenantSpace): string[] {
  return [`select pg_terminate_backend(procpid) from pg_stat_activity where datname = ${redshift.literal(database)}`];
}
