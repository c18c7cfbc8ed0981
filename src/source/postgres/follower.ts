import { UsageError } from "../../base/errors.js";
import type { DatabaseContext, SnapshotRequest } from "../source.js";
import { type Definition, readCatalog } from "./catalog.js";
import { type Cursor, writePlan } from "./cursor.js";
import { replan } from "./plan.js";
import { Visibility, writeWatermark } from "./positions.js";
import { problemsOfAdding } from "./problems.js";
import { publish } from "./publication.js";
import { readServer } from "./server.js";
import type { Session } from "./session.js";

/** Keeps the publication and the plan in step with the configured tables, as the database defines them. */
export class Follower {
  readonly #followed = new Set<string>();
  #absent = "";

  constructor(
    private readonly session: Session,
    private readonly context: DatabaseContext,
    private readonly slot: string,
    public definitions: ReadonlyMap<string, Definition>,
  ) {}

  /** Reads the catalog, and publishes the tables that are new. */
  async publish(): Promise<void> {
    const { session, slot } = this;
    const { name, tables, log } = this.context;
    const server = await readServer(session, slot);
    let catalog = await readCatalog(session, tables, slot);
    const problems = problemsOfAdding(server, catalog);
    if (problems.length > 0) throw new UsageError(problems.join("\n"));
    if (await publish(session, server, catalog.definitions)) catalog = await readCatalog(session, tables, slot);
    this.definitions = catalog.definitions;
    if (catalog.absent.length > 0 && String(catalog.absent) !== this.#absent) {
      log.warn(
        { source: name, tables: catalog.absent },
        "the database lacks these tables, so they are read once it has them",
      );
    }
    this.#absent = String(catalog.absent);
  }

  /** Call it between transactions. Gives the same cursor if there is nothing new. */
  async review(cursor: Cursor, requests: readonly SnapshotRequest[]): Promise<Cursor> {
    await this.publish();
    const before = new Map(cursor.plan.tables);
    const isNew = [...this.definitions].some(([name, one]) => before.get(name)?.membership !== one.membership?.oid);
    // A transaction that was open when a table was published may have changed it unseen. Each such one began before this commit.
    if (isNew) await writeWatermark(this.session);
    const { next, time } = await Visibility.read(this.session);
    const asked = requests.flatMap(({ tables }) => tables ?? [...this.definitions.keys()]);
    const reviewed = this.#replan(cursor, new Map(asked.map((table) => [table, "whole"])), time, next);
    const plan = { ...reviewed.plan, lastRequest: requests.at(-1)?.id ?? cursor.plan.lastRequest };
    return writePlan(plan) === writePlan(cursor.plan) ? cursor : { ...reviewed, plan };
  }

  /** For a slot that has just been made, after the tables were published. */
  async readEverything(cursor: Cursor): Promise<Cursor> {
    const { time } = await Visibility.read(this.session);
    return this.#replan(cursor, new Map([...this.definitions.keys()].map((table) => [table, "gap"])), time, undefined);
  }

  #replan(
    cursor: Cursor,
    wanted: ReadonlyMap<string, "whole" | "gap">,
    time: number,
    notBefore: bigint | undefined,
  ): Cursor {
    const { tables, knownTables } = this.context;
    // A table that is dropped leaves the plan, and its rows stay. It may be made again.
    for (const [name] of cursor.plan.tables) this.#followed.add(name);
    const known = new Set([...knownTables, ...this.#followed]);
    return replan(cursor, { tables, definitions: this.definitions, known, time, notBefore }, wanted);
  }
}
