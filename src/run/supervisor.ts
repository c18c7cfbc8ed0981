import { randomBytes } from "node:crypto";
import { writeSync } from "node:fs";
import { availableParallelism, hostname } from "node:os";
import { DiskFullError, FatalError, isDiskFull, UsageError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import { applySetup } from "../router/setup.js";
import { readChores } from "../state/chores.js";
import { forgetLakeWrites } from "../state/lake-writes.js";
import { openState } from "../state/open.js";
import { saveRegistryReport } from "../state/registry-report.js";
import { readSources } from "../state/sources.js";
import type { State } from "../state/sql.js";
import { retryNow } from "../state/tenant-loads.js";
import { AlreadyRunning, checkSharedFolder, lockDataFolder } from "./data-folder.js";
import type { Duty, FromThread, Role, RunPlan, SourcePulse } from "./plan.js";
import type { RegistryRounds } from "./registry-rounds.js";
import { elapse, Thread } from "./thread-handle.js";

interface RunOptions {
  readonly mode: RunPlan["mode"];
  /** Left out, both. */
  readonly role?: Role;
  readonly logLevel: string;
  /** Finishes the open windows, and ends the run. */
  readonly signal: AbortSignal;
  /** Starts something that lives as long as the run, and gives the way to stop it. */
  readonly alongside?: (state: State, pulse: Pulse) => Promise<() => Promise<void>>;
}

/** What this process's threads last reported. Times are in milliseconds since 1970. */
export interface Pulse {
  readonly startedAt: number;
  /** `reportedAt` stops moving when a source's thread hangs. */
  readonly sources: Map<string, SourcePulse & { readonly reportedAt: number }>;
  /** Null if the process does not load. */
  loader: { readonly reportedAt: number; readonly error: string | null } | null;
  stopping: boolean;
}

/** After a stop, the last window's batches get this long to load. */
const LAST_LOADS_MS = 10_000;

/** Runs the pipeline until it is done or stopped. Throws the first fault that ended a source or the run. */
export async function runPipeline(config: Config, options: RunOptions): Promise<void> {
  if (config.state === undefined && options.role !== undefined && options.mode === "follow") {
    throw new UsageError("--role splits the work between processes, which needs a PostgreSQL state. Set state.");
  }
  const unlock = config.state === undefined ? await lockDataFolder(config.data_dir) : undefined;
  let state: State | undefined;
  try {
    state = await openState(config);
    if (config.state !== undefined) await checkSharedFolder(state, config);
    await applySetup(state, config);
    await retryNow(state);
    // This process has the data folder to itself, so whoever began a write has ended.
    if (config.state === undefined) await forgetLakeWrites(state);
    const sources = options.role === "loader" ? [] : (await readSources(state)).map(({ name }) => name);
    const supervisor = new Supervisor(config, options);
    const stopAlongside = await options.alongside?.(state, supervisor.pulse);
    await supervisor.run(state, sources).finally(stopAlongside);
  } catch (error) {
    if (!isDiskFull(error)) throw error;
    throw new DiskFullError("The disk is full, so the run stopped. Nothing is lost: free some space, and run again.");
  } finally {
    await state?.close();
    unlock?.();
  }
}

/** Carries out what commands have recorded, and reads no input. Leaves it to a pipeline that is running. */
export async function carryOutTasks(config: Config, signal: AbortSignal): Promise<void> {
  if (config.state !== undefined) {
    const state = await openState(config);
    const sources = await readSources(state).finally(() => state.close());
    if (sources.length > 0 && sources.every(({ router }) => router !== null)) return;
  }
  try {
    await runPipeline(config, { mode: "tasks", logLevel: "warn", signal });
  } catch (error) {
    if (!(error instanceof AlreadyRunning)) throw error;
  }
}

class Supervisor {
  readonly pulse: Pulse = { startedAt: Date.now(), sources: new Map(), loader: null, stopping: false };
  readonly #owner = `${hostname()}:${process.pid}:${randomBytes(3).toString("hex")}`;
  readonly #faults: Error[] = [];
  readonly #stopping = new AbortController();
  #delivery: Thread | undefined;
  #routersBehind = false;

  constructor(
    private readonly config: Config,
    private readonly options: RunOptions,
  ) {}

  /**
   * A loader can give the routers work, as when a table must be refilled. Unless the run follows its sources, its
   * routers may have ended by then, so it goes round again for each new chore that waits for them.
   */
  async run(state: State, sources: readonly string[]): Promise<void> {
    const { mode, role, signal } = this.options;
    // The process is not ready while the first round runs.
    this.#markStarting(sources);
    const rounds = mode === "tasks" || role === "loader" ? undefined : await this.#openRounds(state);
    await rounds?.once(signal);
    const ended = new AbortController();
    const repeating = mode === "follow" && rounds?.repeat(AbortSignal.any([signal, ended.signal]));
    try {
      await this.#runThreads(mode, sources);
    } finally {
      ended.abort();
      await repeating;
    }
    const tried = new Set<number>();
    while (mode !== "follow" && sources.length > 0 && !signal.aborted) {
      const waiting = (await readChores(state)).filter(
        ({ id, waits_for_routers }) => waits_for_routers && !tried.has(id),
      );
      if (waiting.length === 0) return;
      for (const { id } of waiting) tried.add(id);
      await this.#runThreads("tasks", sources);
    }
  }

  async #openRounds(state: State): Promise<RegistryRounds | undefined> {
    const { config } = this;
    if (config.registry === undefined) {
      // Queries that have left the configuration must not keep their alert firing.
      await saveRegistryReport(state, null);
      return undefined;
    }
    const [{ RegistryRounds }, { createLog }] = await Promise.all([
      import("./registry-rounds.js"),
      import("../base/log.js"),
    ]);
    const control = { config, state, actor: "registry" };
    return new RegistryRounds(control, config.registry, this.#owner, createLog(this.options.logLevel));
  }

  async #runThreads(mode: RunPlan["mode"], sources: readonly string[]): Promise<void> {
    const { role, logLevel } = this.options;
    const plan = { config: this.config, owner: this.#owner, mode, logLevel };
    this.#routersBehind = mode === "once";
    const signal = AbortSignal.any([this.options.signal, this.#stopping.signal]);
    const stopped = new Promise<void>((resolve) => {
      if (signal.aborted) resolve();
      signal.addEventListener("abort", () => resolve());
    });
    const start = (duty: Duty): Promise<Thread> => Thread.start(plan, duty, (message) => this.#hear(message));
    this.#markStarting(sources);
    const loads = role !== "router";
    if (loads) this.#hear({ kind: "loader", error: null });
    // The loader comes first, as it must hear of each change in the routers' backlog.
    const delivery = await start({ kind: "deliver", loads });
    this.#delivery = delivery;
    const count = Math.min(sources.length, Math.max(1, availableParallelism() - 1));
    const routers: Thread[] = [];
    for (let at = 0; at < count; at++)
      routers.push(await start({ kind: "route", sources: sources.filter((_name, index) => index % count === at) }));

    const onlyLoads = routers.length === 0 && mode === "follow";
    await Promise.race(onlyLoads ? [stopped] : [stopped, Promise.all(routers.map(({ ended }) => ended))]);
    this.pulse.stopping = signal.aborted;
    await Promise.all(routers.map((router) => router.stop()));

    // With a shared state, other processes load what this one leaves.
    if (!this.#stopping.signal.aborted && !(signal.aborted && this.config.state !== undefined)) {
      delivery.tell({ kind: "finish" });
      await Promise.race([delivery.ended, stopped.then(() => elapse(LAST_LOADS_MS))]);
    }
    const cutOff = (await delivery.stop()) === "cut off";
    const fault = this.#faults.find(isDiskFull) ?? this.#faults[0];
    // A DuckDB file that the thread had open stays locked, and opening it again in this process could lose commits.
    if (cutOff && loads && [...this.config.warehouses.values()].some(({ type }) => type === "duckdb")) {
      const cause = fault === undefined ? "" : ` ${fault.message}`;
      writeSync(2, `error: A load was cut off, so the process exits. The next run repeats it.${cause}\n`);
      process.exit(1);
    }
    if (fault !== undefined) throw fault;
  }

  #markStarting(sources: readonly string[]): void {
    const starting = { role: "starting", polledAt: null, error: null, behind: this.#routersBehind } as const;
    for (const source of sources) this.#hear({ kind: "source", source, ...starting });
  }

  #hear(message: FromThread): void {
    if (message.kind === "source") {
      this.pulse.sources.set(message.source, { ...message, reportedAt: Date.now() });
      const behind = [...this.pulse.sources.values()].some((source) => source.behind);
      if (behind !== this.#routersBehind) this.#delivery?.tell({ kind: "backlog", behind });
      this.#routersBehind = behind;
    } else if (message.kind === "loader") {
      this.pulse.loader = { reportedAt: Date.now(), error: message.error };
    } else if (message.kind === "fault") {
      this.#faults.push(new (message.name === "UsageError" ? UsageError : FatalError)(message.message));
      if (message.stopsRun) this.#stopping.abort();
    }
  }
}
