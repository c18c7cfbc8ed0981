import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { readSources } from "../src/state/sources.js";
import type { State } from "../src/state/sql.js";
import { openSqlite } from "../src/state/sqlite.js";
import { readLoads } from "../src/state/tenant-loads.js";
import { cpuSecondsOf, type Started } from "./process.js";
import type { Measured, Workspace } from "./workspace.js";

const POLL_MS: number = 20;
const PATIENCE_MS: number = 600_000;

/** A `run` that follows its source. Its progress is read from the embedded state, which costs it no time. */
export class Running {
  constructor(
    readonly state: State,
    private readonly run: Started<Measured>,
  ) {}

  get cpuSeconds(): number {
    return cpuSecondsOf(this.run.pid);
  }

  async until(what: string, isDone: () => boolean | Promise<boolean>): Promise<void> {
    const deadline = performance.now() + PATIENCE_MS;
    while (!(await isDone())) {
      if (performance.now() > deadline) throw new Error(`timed out waiting for ${what}`);
      await Promise.race([sleep(POLL_MS), this.run.finished]);
    }
  }

  async routed(events: number): Promise<void> {
    const received = async (): Promise<number> => (await readSources(this.state))[0]?.progress.counts.received ?? 0;
    await this.until(`${events} events`, async () => (await received()) >= events);
  }

  /** Waits until this many events have been read, and the tenant, or each one, has loaded its batches. */
  async loaded(events: number, tenantId?: string): Promise<void> {
    await this.routed(events);
    await this.until("the loads", async () =>
      (await readLoads(this.state))
        .filter(({ tenant }) => tenantId === undefined || tenant.tenantId === tenantId)
        .every((one) => one.loaded_sequence === one.last_sequence),
    );
  }
}

/** Starts `run`, and stops it once `measure` has given its figures. Adds the peak of its memory to them. */
export async function whileRunning<Figures extends object>(
  workspace: Workspace,
  measure: (running: Running) => Promise<Figures>,
): Promise<Figures & { peakBytes: number }> {
  const state = await openSqlite(join(workspace.folder, "data", "state.db"));
  const run = workspace.start("run");
  const figures = await measure(new Running(state, run)).finally(async () => {
    await state.close();
    run.stop();
  });
  return { ...figures, peakBytes: (await run.finished).peakBytes };
}
