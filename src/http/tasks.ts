import { messageOf } from "../base/errors.js";
import type { Config } from "../config/config.js";
import { readStatus } from "../operations/status.js";
import { pause } from "../run/backoff.js";
import { carryOutTasks } from "../run/supervisor.js";
import type { State } from "../state/sql.js";

/** Carries out the changes made in a console that no pipeline serves, one run at a time. */
export class Tasks {
  error: string | null = null;
  /** While it is, this process is the router of each source, and reads no input. */
  isRunning = false;
  #wanted = false;
  #working: Promise<void> | undefined;

  /** A run records its configuration in the state, so `readConfig` gives the file as it is by then. */
  constructor(
    private readonly state: State,
    private readonly readConfig: () => Promise<Config>,
    private readonly signal: AbortSignal,
  ) {}

  carryOut(): void {
    this.#wanted = true;
    this.#working ??= this.#work();
  }

  async settled(): Promise<void> {
    await this.#working;
  }

  async #work(): Promise<void> {
    do {
      this.#wanted = false;
      this.error = null;
      try {
        this.isRunning = await this.#isLeftToUs();
        if (this.isRunning) await carryOutTasks(await this.readConfig(), this.signal);
      } catch (error) {
        this.error = messageOf(error);
      }
      this.isRunning = false;
    } while (this.#wanted && !this.signal.aborted);
    this.#working = undefined;
  }

  /** A router does its own tasks. But it may have died, which shows only when it has been silent for a while. */
  async #isLeftToUs(): Promise<boolean> {
    while (!this.signal.aborted) {
      const { sources } = await readStatus({ state: this.state });
      if (sources.every(({ router }) => router === null)) return true;
      const waiting = sources.filter(({ has_tasks }) => has_tasks);
      if (waiting.every(({ router }) => router === null)) return waiting.length > 0;
      await pause(1000, this.signal);
    }
    return false;
  }
}
