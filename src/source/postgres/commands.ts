import { FatalError } from "../../base/errors.js";
import type { PostgresSourceConfig } from "../../config/postgres-source.js";
import type { Tables } from "../../config/tables.js";
import type { Released } from "../upstream.js";
import { readCatalog } from "./catalog.js";
import type { Cursor } from "./cursor.js";
import { problemsOfServer, problemsOfTables } from "./problems.js";
import { readServer, readSlot, slotNameOf } from "./server.js";
import { Session, withSession } from "./session.js";
import { dropSlot, lossOf, readHistory, refusalOf, waitUntilFree } from "./slot.js";

// What operators' commands ask of the source database.

/** A slot that a run has just let go is free within this. */
const RELEASE_WAIT_MS = 2000;
/** `status` is wanted most when something is down. */
const STATUS_TIMEOUT_MS = 3000;

export async function heldLogBytes(source: string, config: PostgresSourceConfig): Promise<number | null> {
  const session = await Session.open(config.url, { timeoutMs: STATUS_TIMEOUT_MS });
  const slot = await readSlot(session, slotNameOf(source, config)).finally(() => session.close());
  return slot?.isHere ? slot.heldBytes : null;
}

export function check(
  source: string,
  config: PostgresSourceConfig,
  tables: Tables,
  cursor: Cursor | undefined,
): Promise<string> {
  const name = slotNameOf(source, config);
  return withSession(config.url, async (session) => {
    const server = await readServer(session, name);
    const catalog = await readCatalog(session, tables, name);
    const problems = [
      problemsOfServer(server),
      problemsOfTables(server, catalog),
      refusalOf(source, cursor, server) ?? [],
    ].flat();
    if (problems.length > 0) throw new FatalError(problems.join("\n"));
    const sender = await Session.open(config.url, { replicates: true });
    const history = await readHistory(sender).finally(() => sender.close());
    const loss = cursor && lossOf(source, cursor, server, history);
    if (loss) throw new FatalError(loss);
    const megabytes = Math.round((server.slot?.heldBytes ?? 0) / 1e6);
    return [
      `${catalog.definitions.size} table(s) can be read`,
      catalog.absent.length > 0 && `not found: ${catalog.absent.join(", ")}`,
      server.slot === null ? `the first run makes the slot ${name}` : `the slot ${name} holds ${megabytes} MB of log`,
      server.keepsAnyLog &&
        "nothing limits that log while no run reads it. To set a limit: ALTER SYSTEM SET max_slot_wal_keep_size = '20GB'; SELECT pg_reload_conf();",
    ]
      .filter(Boolean)
      .join("; ");
  });
}

export function release(source: string, config: PostgresSourceConfig): Promise<Released> {
  const name = slotNameOf(source, config);
  return withSession(config.url, async (session) => {
    const slot = await waitUntilFree(session, name, RELEASE_WAIT_MS);
    if (slot?.isHere && slot.isActive) {
      throw new FatalError(`The slot ${name} is being read. Stop "tenant-cdc run", and try again.`);
    }
    if (slot?.isHere) await dropSlot(session, name);
    const { publication } = await readServer(session, name);
    const drop = `DROP PUBLICATION "${name}";`;
    if (publication?.isOwned) await session.run(drop);
    return {
      slot: slot?.isHere ? name : null,
      publication: publication?.isOwned ? name : null,
      left_to_owner: publication?.isOwned === false ? drop : null,
    };
  });
}
