import { randomBytes } from "node:crypto";
import { codeOf, FatalError } from "../../base/errors.js";
import type { PostgresSourceConfig } from "../../config/postgres-source.js";
import type { Tables } from "../../config/tables.js";
import type { Message } from "../../model/message.js";
import type { Inspection } from "../upstream.js";
import { type Definition, readCatalog } from "./catalog.js";
import { Changes, messagesOf } from "./changes.js";
import { type Cursor, readCursor } from "./cursor.js";
import { Layout, type Origin } from "./layout.js";
import { FIRST_PAGE_ROWS, Page, type PageKey } from "./pages.js";
import { isUpToDate } from "./plan.js";
import { writeWatermark } from "./positions.js";
import { Replication } from "./replication.js";
import { readServer, slotNameOf } from "./server.js";
import { Session } from "./session.js";
import { lossOf, readHistory } from "./slot.js";
import { Types } from "./types.js";

const WAIT_MS = 1000;

/** It streams from a temporary copy of the slot, so it works beside a pipeline, or without one. */
export async function inspectDatabase(
  source: string,
  config: PostgresSourceConfig,
  tables: Tables,
  cursorNow: () => Promise<string | null>,
): Promise<Inspection> {
  const name = slotNameOf(source, config);
  const session = await Session.open(config.url);
  let sender: Session | undefined;
  try {
    sender = await Session.open(config.url, { replicates: true });
    const server = await readServer(session, name);
    const copy = `tenant_cdc_verify_${randomBytes(8).toString("hex")}`;
    if (server.slot?.isHere && !server.slot.isInvalid) await copySlot(sender, name, copy);
    // Read after the copy is made, so that the copy has all that follows the cursor.
    const cursor = readCursor(await cursorNow());
    if (!cursor?.plan.history) throw new FatalError(`Source ${source} has not been read yet. Start "tenant-cdc run".`);
    const loss = lossOf(source, cursor, server, await readHistory(sender));
    if (loss !== undefined) throw new FatalError(loss);
    const { definitions } = await readCatalog(session, tables, name);
    const origin = { source, database: server.database };
    return new DatabaseInspection(origin, session, sender, copy, cursor, tables, definitions);
  } catch (error) {
    await Promise.all([session.close(), sender?.close()]);
    throw error;
  }
}

async function copySlot(sender: Session, name: string, copy: string): Promise<void> {
  try {
    await sender.run(`select pg_copy_logical_replication_slot('${name}', '${copy}', true)`);
  } catch (error) {
    if (codeOf(error) !== "53400") throw error;
    throw new FatalError("The comparison needs a free replication slot while it runs. Raise max_replication_slots.");
  }
}

class DatabaseInspection implements Inspection {
  readonly tables: readonly string[];
  readonly #types: Types;
  #replication: Replication | undefined;

  constructor(
    private readonly origin: Origin,
    private readonly session: Session,
    private readonly sender: Session,
    private readonly copy: string,
    private readonly cursor: Cursor,
    private readonly configured: Tables,
    private readonly definitions: ReadonlyMap<string, Definition>,
  ) {
    const had = new Map<string, unknown>([...cursor.plan.tables, ...cursor.plan.stopped]);
    this.tables = [...configured.keys()].filter((table) => definitions.has(table) || had.get(table));
    this.#types = new Types(session);
  }

  async *rows(table: string): AsyncGenerator<readonly Message[]> {
    const definition = this.definitions.get(table);
    if (definition === undefined || !(await this.isSettled(table))) return;
    const layout = await Layout.of(this.origin, this.#types, definition);
    const at = { order: 1n, lsn: 1n, xid: null, time: 0, snapshot: "incremental" };
    let after: PageKey | null = null;
    for (let limit = FIRST_PAGE_ROWS; ; ) {
      const page: Page | undefined = await Page.read(this.session, layout, { after, limit }, () =>
        this.isSettled(table),
      );
      if (page === undefined) return;
      yield page.entries().map(({ values }) => layout.message("r", values, at, {}));
      if (page.isLast) return;
      [after, limit] = [page.lastKey ?? null, page.nextLimit];
    }
  }

  async *changes(): AsyncGenerator<readonly Message[]> {
    const { session, cursor } = this;
    const end = await writeWatermark(session);
    this.#replication = await Replication.start(this.sender, this.copy, cursor.plan.slot, cursor.lsn);
    const changes = new Changes(this.origin, session, this.#types, this.#replication, { lsn: cursor.lsn, skip: 0 });
    changes.follow(this.definitions.values());
    for (let reached = 0n; reached < end; ) {
      const taken = await changes.take(WAIT_MS, end);
      yield taken.flatMap((one) => (one.kind === "change" ? messagesOf(one, cursor.plan) : []));
      reached = taken.findLast((one) => one.kind === "boundary")?.lsn ?? reached;
    }
  }

  async isSettled(table: string): Promise<boolean> {
    const { cursor } = this;
    const only = new Map([...this.configured].filter(([name]) => name === table));
    const definition = (await readCatalog(this.session, only, cursor.plan.slot)).definitions.get(table);
    const isWaiting = [...cursor.plan.snapshots, ...cursor.plan.rereads].some((one) => one.table === table);
    return definition !== undefined && !isWaiting && isUpToDate(cursor, definition);
  }

  async close(): Promise<void> {
    await Promise.all([(this.#replication ?? this.sender).close(), this.session.close()]);
  }
}
