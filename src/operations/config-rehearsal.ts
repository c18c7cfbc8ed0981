import { join } from "node:path";
import { Router, WINDOW_LIMITS, type WindowLimits } from "../router/router.js";
import type { Source } from "../source/source.js";
import { migrate } from "../state/migrations.js";
import { readSource, takeSource } from "../state/sources.js";
import type { State } from "../state/sql.js";
import { openSqlite } from "../state/sqlite.js";
import { makeTemporaryFolder, removeTemporaryFolder } from "../warehouse/scratch.js";

const OWNER = "config plan";
/** Smaller than a pipeline's, as one may be running on the same machine. */
const LIMITS: WindowLimits = { ...WINDOW_LIMITS, events: 10_000, rows: 10_000, intervalMs: Infinity };
const NO_INPUT: Source = {
  read: async () => ({ messages: [], drained: true, cursorAfter: () => null }),
  committed: async () => {},
  close: async () => {},
};

/** Runs the real router on a private state, whose batches go nowhere. */
export class Rehearsal {
  private constructor(
    readonly state: State,
    private readonly folder: string,
  ) {}

  static async open(): Promise<Rehearsal> {
    const folder = makeTemporaryFolder();
    let state: State | undefined;
    try {
      state = await openSqlite(join(folder, "state.db"));
      await state.all("pragma synchronous = off");
      await migrate(state);
      return new Rehearsal(state, folder);
    } catch (error) {
      await state?.close();
      removeTemporaryFolder(folder);
      throw error;
    }
  }

  /** Carries out all of a source's tasks, and reads no input. */
  async route(name: string): Promise<void> {
    const { state } = this;
    await takeSource(state, name, OWNER);
    const record = await readSource(state, name);
    if (record === undefined) return;
    const options = {
      state,
      limits: LIMITS,
      owner: OWNER,
      once: true,
      signal: new AbortController().signal,
      now: Date.now,
    };
    const router = await Router.open(options, record, NO_INPUT);
    for (let isIdle = false; !isIdle; ) {
      isIdle = await router.routeWindow();
      await state.run("delete from batch_bodies");
    }
  }

  async close(): Promise<void> {
    await this.state.close().finally(() => removeTemporaryFolder(this.folder));
  }
}
