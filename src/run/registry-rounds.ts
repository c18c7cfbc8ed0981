import { messageOf } from "../base/errors.js";
import type { Log } from "../base/log.js";
import type { RegistryQueries } from "../config/registry-queries.js";
import type { Control } from "../operations/control.js";
import { markChange } from "../operations/mark.js";
import { type Round, runRound } from "../operations/registry-round.js";
import { readQueries } from "../registry/query/read.js";
import { readSources } from "../state/sources.js";
import { pause } from "./backoff.js";

/** Runs the registry queries for one process of a pipeline. `owner` is its name as a router. */
export class RegistryRounds {
  #last: Round | undefined;

  constructor(
    private readonly control: Control,
    private readonly queries: RegistryQueries,
    private readonly owner: string,
    private readonly log: Log,
  ) {}

  /** A failure of the queries goes to the log and to `status`. Only one of the state is thrown. */
  async once(stop: AbortSignal): Promise<void> {
    const { control, log } = this;
    if (stop.aborted) return;
    try {
      this.#last = await runRound(control, () => readQueries(this.queries, stop), { stop, last: this.#last });
      const { report, isNews, imported } = this.#last;
      if (report.error !== null) log.error(`the registry queries failed, and changed nothing: ${report.error}`);
      else if (isNews && report.refused > 0) {
        log.warn({ refused: report.refused }, 'rows of the registry queries are refused. See "tenant-cdc status"');
      }
      if (imported === null) return;
      log.info(imported, "imported from the registry queries");
      const warning = await markChange(control);
      if (warning !== null) log.warn(warning);
    } catch (error) {
      if (!stop.aborted) throw error;
    }
  }

  /** Never fails. */
  async repeat(stop: AbortSignal): Promise<void> {
    for (await pause(this.queries.every, stop); !stop.aborted; await pause(this.queries.every, stop)) {
      try {
        if (await this.#isOurTurn()) await this.once(stop);
      } catch (error) {
        this.log.error(`a round of the registry queries failed, and will be repeated: ${messageOf(error)}`);
      }
    }
  }

  /**
   * The process that routes the first routed source runs the rounds, so they need no job of their own, which would
   * be a write in every round. While no source is routed every process does, which is safe too.
   */
  async #isOurTurn(): Promise<boolean> {
    const { config, state } = this.control;
    const first = (await readSources(state)).find(({ name, router }) => router !== null && config.sources.has(name));
    return first === undefined || first.router === this.owner;
  }
}
