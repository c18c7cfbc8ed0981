import { setTimeout as sleep } from "node:timers/promises";
import { type Connection, LOCK_TIMEOUT_MS, MAX_TIMEOUT_MS } from "../server/connection.js";
import { qualify, type TenantSpace } from "../server/space.js";
import { overriding } from "./obstacles.js";

const LIVE_ROWS = "_cdc_live";
const OLDER_WAIT_MS = 5000;
const POLL_MS = 50;
/** Whatever may still need rows that were replaced before the transaction `$1`. */
const OLDER = `select 1 from (
    select backend_xmin from pg_stat_activity where datname = current_database() or datname is null
    union all select xmin from pg_replication_slots
    union all select catalog_xmin from pg_replication_slots
  ) held (id) where age(id) > age($1::xid) limit 1`;

/**
 * Gives a table, its TOAST values and its indexes new files, which hold only the live rows. VACUUM FULL would copy the
 * dead rows that any older snapshot might still see, and report success. So the rows are set aside, and put back after a
 * TRUNCATE, which also keeps the table's grants and the views on it.
 */
export async function rewriteTable(
  connection: Connection,
  space: TenantSpace,
  name: string,
  begin: readonly string[],
): Promise<readonly string[]> {
  const [table, live] = [qualify(space, name), qualify(space, LIVE_ROWS)];
  // If a policy would hide rows from the copy, this makes it fail instead of losing them.
  await connection.run([...begin, "set local row_security = off", `lock table ${table} in access exclusive mode`]);
  const what = { tables: [name], changed: [name], onlyRemoves: true, leavesRows: true } as const;
  const { dropped } = await overriding(connection, space.schema, what, async () => {
    // Each long statement is sent by itself, so that it has the whole timeout.
    await connection.run([`create unlogged table ${live} as select * from ${table}`]);
    await connection.run([`truncate ${table}`, `insert into ${table} select * from ${live}`, `drop table ${live}`]);
    await connection.run([
      // An empty table would keep its old samples, so it has a blank row meanwhile.
      `insert into ${table} (_cdc_key) select '' where not exists (select from ${table})`,
      `analyze ${table}`,
      `delete from ${table} where _cdc_key = '' and _cdc_source is null`,
    ]);
  });
  await connection.run(["commit"]);
  return dropped;
}

/**
 * The samples that ANALYZE has replaced are dead rows of a system catalog, which only VACUUM FULL can rewrite. Gives false
 * if something older than them outlasted a short wait, so that it may have kept them.
 */
export async function rewriteSamples(connection: Connection, timeoutMs: number): Promise<boolean> {
  const now = (await connection.rows("select pg_current_xact_id()::xid"))[0]?.[0];
  const deadline = performance.now() + Math.min(timeoutMs, OLDER_WAIT_MS);
  const isHeld = async (): Promise<boolean> => (await connection.rows(OLDER, [now])).length > 0;
  while ((await isHeld()) && performance.now() < deadline) await sleep(POLL_MS);
  const isFree = !(await isHeld());
  await connection.run([
    `set statement_timeout = ${Math.min(timeoutMs, MAX_TIMEOUT_MS)}`,
    `set lock_timeout = ${Math.min(timeoutMs, LOCK_TIMEOUT_MS)}`,
  ]);
  await connection.run(["vacuum full pg_catalog.pg_statistic, pg_catalog.pg_statistic_ext_data"]);
  await connection.run(["reset statement_timeout", "reset lock_timeout"]);
  return isFree;
}
