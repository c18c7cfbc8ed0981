import type { DatabaseContext, SnapshotRequest } from "../source.js";
import { type Catalog, type Definition, readCatalog } from "./catalog.js";
import { type Cursor, writePlan } from "./cursor.js";
import { inOrderOfOwnership, ownersOf, replan } from "./plan.js";
import { Visibility, writeWatermark } from "./positions.js";
import { problemsByTable } from "./problems.js";
import { publish } from "./publication.js";
import { readServer, type Server } from "./server.js";
import type { Session } from "./session.js";

const GONE = "The database no longer has it. Put it back, or remove it from the configuration.";

/** Keeps the publication and the plan in step with the configured tables, as the database defines them. */
export class Follower {
  /** The tables of which the state may have rows. One that is dropped leaves the plan, and may be made again. */
  readonly #known: Set<string>;
  #stopped: ReadonlyMap<string, string | null> = new Map();

  constructor(
    private readonly session: Session,
    private readonly context: DatabaseContext,
    private readonly slot: string,
    public definitions: ReadonlyMap<string, Definition>,
  ) {
    this.#known = new Set(context.knownTables);
  }

  /**
   * Reads the catalog, and publishes just the tables that can be followed. One that has lost its replica identity must leave the
   * publication at once, as the server refuses the application's updates until then.
   */
  async publish(cursor: Cursor): Promise<void> {
    const { session, slot } = this;
    const { name, tables, log } = this.context;
    for (const [table] of cursor.plan.tables) this.#known.add(table);
    const server = await readServer(session, slot);
    let catalog = await readCatalog(session, tables, slot);
    const stopped = this.#stoppedIn(server, catalog, cursor);
    const followed = (): Map<string, Definition> =>
      new Map([...catalog.definitions].filter(([table]) => !stopped.has(table)));
    if (await publish(session, server, followed())) catalog = await readCatalog(session, tables, slot);
    this.definitions = followed();
    for (const [table, reason] of stopped) {
      if (this.#stopped.get(table) === reason) continue;
      if (reason === null)
        log.warn({ source: name, table }, "the database lacks the table, which is read once it exists");
      else log.error({ source: name, table }, `the table is not being read. ${reason}`);
    }
    this.#stopped = stopped;
  }

  /** Call it between transactions. Gives the same cursor if there is nothing new. */
  async review(cursor: Cursor, requests: readonly SnapshotRequest[]): Promise<Cursor> {
    await this.publish(cursor);
    const before = new Map(cursor.plan.tables);
    const isNew = [...this.definitions].some(([name, one]) => before.get(name)?.membership !== one.membership?.oid);
    // A transaction that was open when a table was published may have changed it unseen. Each such one began before this commit.
    if (isNew) await writeWatermark(this.session);
    const { next, time } = await Visibility.read(this.session);
    const asked = requests.flatMap(({ tables }) => tables ?? [...this.definitions.keys()]);
    const reviewed = this.#replan(
      cursor,
      new Map(asked.map((table) => [table, "whole"])),
      time,
      isNew ? next : undefined,
    );
    const plan = { ...reviewed.plan, lastRequest: requests.at(-1)?.id ?? cursor.plan.lastRequest };
    return writePlan(plan) === writePlan(cursor.plan) && reviewed.progress === cursor.progress
      ? cursor
      : { ...reviewed, plan };
  }

  /** For a slot that has just been made, after the tables were published. */
  async readEverything(cursor: Cursor): Promise<Cursor> {
    const { time } = await Visibility.read(this.session);
    return this.#replan(cursor, new Map([...this.definitions.keys()].map((table) => [table, "gap"])), time, undefined);
  }

  /** The rows of a table that has stopped grow out of date, and must give no other row its owners. So the tables beneath it stop too. */
  #stoppedIn(server: Server, catalog: Catalog, { plan }: Cursor): Map<string, string | null> {
    const stopped = new Map<string, string | null>(problemsByTable(server, catalog));
    const [wasFollowed, wasStopped] = [new Map(plan.tables), new Map(plan.stopped)];
    for (const table of catalog.absent)
      stopped.set(table, wasFollowed.has(table) || wasStopped.get(table) ? GONE : null);
    const above = ownersOf(this.context.tables);
    for (const table of inOrderOfOwnership(above)) {
      const stale = above.get(table)?.find((one) => stopped.get(one) && this.#known.has(one));
      if (stale !== undefined && !stopped.has(table))
        stopped.set(table, `It gets its owners from ${stale}, which is not being read.`);
    }
    return stopped;
  }

  #replan(
    cursor: Cursor,
    wanted: ReadonlyMap<string, "whole" | "gap">,
    time: number,
    notBefore: bigint | undefined,
  ): Cursor {
    const { tables } = this.context;
    const situation = {
      tables,
      definitions: this.definitions,
      stopped: this.#stopped,
      known: this.#known,
      time,
      notBefore,
    };
    return replan(cursor, situation, wanted);
  }
}
