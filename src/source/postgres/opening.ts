import { FatalError, UsageError } from "../../base/errors.js";
import type { PostgresSourceConfig } from "../../config/postgres-source.js";
import type { DatabaseContext } from "../source.js";
import { readCatalog } from "./catalog.js";
import { type Cursor, readCursor, writeCursor } from "./cursor.js";
import { Follower } from "./follower.js";
import type { Origin } from "./layout.js";
import { problemsOfServer, problemsOfTables } from "./problems.js";
import { Replication, SENDER_TIMEOUT_MS } from "./replication.js";
import { readServer, type Server, slotNameOf } from "./server.js";
import { Session } from "./session.js";
import { createSlot, dropSlot, type History, lossOf, readHistory, refusalOf, waitUntilFree } from "./slot.js";

/** A database whose slot streams from the cursor on. */
export interface Opened {
  readonly origin: Origin;
  readonly session: Session;
  readonly replication: Replication;
  readonly follower: Follower;
  readonly cursor: Cursor;
}

/** Changes nothing in the database until it has found nothing wrong with it. */
export async function openDatabase(config: PostgresSourceConfig, context: DatabaseContext): Promise<Opened> {
  const source = context.name;
  const name = slotNameOf(source, config);
  const session = await Session.open(config.url);
  let sender: Session | undefined;
  try {
    let server = await readServer(session, name);
    const catalog = await readCatalog(session, context.tables, name);
    let cursor = readCursor(context.cursor);
    // A service that has a slot goes on with the other tables. If it stopped, the database would keep all of their log.
    const goesOn = !context.once && Boolean(cursor?.plan.history);
    const problems = [
      problemsOfServer(server),
      goesOn ? [] : problemsOfTables(server, catalog),
      refusalOf(source, cursor, server) ?? [],
    ].flat();
    if (problems.length > 0) throw new UsageError(`Source ${source} cannot be read.\n${problems.join("\n")}`);

    server = { ...server, slot: await waitUntilFree(session, name, SENDER_TIMEOUT_MS + 5000) };
    if (server.slot?.isActive) {
      throw new Error(`Another connection reads the slot ${name}. Stop it: a copy of this state may be running.`);
    }
    sender = await Session.open(config.url, { replicates: true });
    const history = await readHistory(sender);
    const requests = await context.requests(cursor?.plan.lastRequest ?? 0);
    const loss = cursor && lossOf(source, cursor, server, history);
    if (loss && requests.length === 0) throw new FatalError(loss);
    const follower = new Follower(session, context, name, catalog.definitions);
    if (loss || !cursor?.plan.history) {
      const begun = withoutSlot(cursor, name, requests.at(-1)?.id);
      cursor = await startAfresh(session, context, follower, server, history, begun);
    }
    const replication = await Replication.start(sender, name, name, cursor.lsn);
    return { origin: { source, database: server.database }, session, replication, follower, cursor };
  } catch (error) {
    await Promise.all([session.close(), sender?.close()]);
    throw error;
  }
}

function withoutSlot(cursor: Cursor | undefined, slot: string, request: number | undefined): Cursor {
  const { shift = 0n, tables = [], lastRequest = 0 } = cursor?.plan ?? {};
  const plan = {
    slot,
    history: null,
    shift,
    lastRequest: request ?? lastRequest,
    tables,
    stopped: [],
    snapshots: [],
    rereads: [],
  };
  return { lsn: cursor?.lsn ?? 0n, skip: 0, progress: null, plan };
}

/** Makes a new slot, and plans to read every table. */
async function startAfresh(
  session: Session,
  context: DatabaseContext,
  follower: Follower,
  { name, slot }: Server,
  { system, timeline }: History,
  begun: Cursor,
): Promise<Cursor> {
  // Saved first, so that after a crash the slot is known to be this state's own.
  await context.save(writeCursor(begun));
  if (slot !== null) await dropSlot(session, name);
  // A slot cannot read log that is older than its publication.
  await follower.publish(begun);
  context.log.info(
    { source: context.name, slot: name },
    "making the replication slot, which waits for open transactions",
  );
  const lsn = await createSlot(session, name, context.signal);
  const publication = (await readServer(session, name)).publication?.oid ?? 0;
  const shift = begun.plan.shift + (lsn > begun.lsn ? 0n : begun.lsn + 1n - lsn);
  const plan = { ...begun.plan, history: { system, timeline, publication }, shift };
  const cursor = await follower.readEverything({ ...begun, lsn, plan });
  await context.save(writeCursor(cursor));
  return cursor;
}
