import { FatalError, isDiskFull, messageOf, UsageError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import type { SourceConfig } from "../config/schema.js";
import type { Lake } from "../lake/lake.js";
import { BehindMark, requireMark } from "../restore/mark.js";
import { Router, TurnMoved, WINDOW_LIMITS } from "../router/router.js";
import { openSource } from "../source/open.js";
import type { DatabaseContext, Source } from "../source/source.js";
import { readKnownTables } from "../state/catalog.js";
import { openInbox } from "../state/inbox.js";
import { rulesOf } from "../state/setup.js";
import { readSnapshotRequests } from "../state/snapshot-requests.js";
import {
  LEASE_MS,
  readSource,
  releaseSource,
  renewLease,
  type SourceRecord,
  saveCursor,
  takeSource,
} from "../state/sources.js";
import type { State } from "../state/sql.js";
import type { Commit } from "../state/write-set.js";
import { backoffMs, MAX_FAILURES_ONCE, pause } from "./backoff.js";
import { hasRoomForBatches } from "./backpressure.js";
import type { RunPlan, SourcePulse } from "./plan.js";
import { WriterThread } from "./writer.js";

export interface Routing {
  readonly plan: RunPlan;
  readonly state: State;
  readonly lake: Lake;
  readonly log: Log;
  readonly signal: AbortSignal;
  readonly report: (pulse: SourcePulse) => void;
}

const RENEW_MS = 2000;
const STANDBY_MS = 1000;
const FULL_MS = 200;

/** For carrying out tasks without reading, as for a source that has left the configuration. */
const NO_INPUT: Source = {
  read: async () => ({ messages: [], drained: true, cursorAfter: () => null }),
  committed: async () => {},
  close: async () => {},
};

/** Keeps one source routed: takes it when it is free, holds its lease, and starts again after a failure. */
export class SourceKeeper {
  #role: SourcePulse["role"] = "starting";
  #router: Router | undefined;
  #polledAt: number | null = null;
  #error: string | null = null;
  #failures = 0;
  #renewing: Promise<void> | undefined;

  constructor(
    private readonly routing: Routing,
    private readonly name: string,
  ) {}

  /** Throws what stopped the source for good. */
  async run(): Promise<void> {
    const { plan, log, signal } = this.routing;
    const timer = setInterval(() => this.#beat(), RENEW_MS);
    const started = Date.now();
    const settings = plan.mode === "tasks" ? undefined : plan.config.sources.get(this.name);
    try {
      while (!signal.aborted) {
        try {
          const done = await this.#routeWhileOurs(settings);
          if (plan.mode !== "follow" && (done || settings === undefined)) return;
          // Another process may have the source in its configuration, and must not find it taken.
          if (settings === undefined) await this.#release();
          if (plan.mode === "once" && Date.now() - started > 2 * LEASE_MS) {
            throw new FatalError(`Another process routes source ${this.name}. Stop it, or pass --role loader.`);
          }
          await pause(settings ? STANDBY_MS : 3 * STANDBY_MS, signal);
        } catch (error) {
          if (error instanceof TurnMoved) continue;
          this.#error = messageOf(error);
          const gaveUp =
            (++this.#failures >= MAX_FAILURES_ONCE || error instanceof BehindMark) && plan.mode !== "follow";
          if (gaveUp || error instanceof FatalError || error instanceof UsageError || isDiskFull(error)) throw error;
          log.error({ source: this.name, failures: this.#failures }, `routing failed, and will resume: ${this.#error}`);
          // The fault may be this machine's alone, so another may take the source meanwhile.
          await this.#release();
          await pause(backoffMs(this.#failures), signal);
        }
      }
    } finally {
      clearInterval(timer);
      await this.#release();
      this.#role = "stopped";
      this.#report();
    }
  }

  /** True when done, and false if another process has the source. */
  async #routeWhileOurs(settings: SourceConfig | undefined): Promise<boolean> {
    const { plan, state, lake, log, signal } = this.routing;
    const { config, owner, mode } = plan;
    const record = (await takeSource(state, this.name, owner)) ? await readSource(state, this.name) : undefined;
    if (record === undefined) {
      this.#role = "standby";
      this.#error = null;
      this.#report();
      return false;
    }
    const follows = mode === "follow" && settings !== undefined;
    if (this.#role !== "routing" && follows) log.info({ source: this.name }, "routing");
    this.#role = "routing";
    const source = settings ? await openSource(settings, await this.#contextOf(record, !follows)) : NO_INPUT;
    const writer = new WriterThread(config);
    try {
      const limits = { ...WINDOW_LIMITS, events: config.window.events, intervalMs: config.window.interval };
      const checkRegistries = (): Promise<void> => requireMark(state, lake);
      const options = {
        state,
        limits,
        owner,
        once: !follows,
        signal,
        now: Date.now,
        checkRegistries,
        writer: (commit: Commit) => writer.commit(commit),
        retainMs: settings && config.retain,
      };
      this.#router = await Router.open(options, record, source);
      this.#report();
      while (!signal.aborted) {
        if (!(await hasRoomForBatches(state))) {
          await pause(FULL_MS, signal);
          continue;
        }
        const idle = await this.#router.routeWindow();
        this.#failures = 0;
        this.#error = null;
        this.#report();
        if (idle && !follows) break;
      }
      await this.#router.flush();
      return true;
    } finally {
      this.#polledAt = this.#router?.polledAt ?? this.#polledAt;
      this.#router = undefined;
      await writer.close();
      await source.close();
    }
  }

  async #contextOf(record: SourceRecord, once: boolean): Promise<DatabaseContext> {
    const { plan, state, log, signal } = this.routing;
    return {
      name: this.name,
      cursor: record.progress.cursor,
      inbox: openInbox(state, record.id),
      log,
      // Another process may have put other rules in force since this one read its file.
      tables: rulesOf(record.setup).tables,
      knownTables: await readKnownTables(state, record.id),
      once,
      signal,
      async save(cursor: string): Promise<void> {
        if (!(await saveCursor(state, record, plan.owner, cursor))) throw new TurnMoved();
      },
      requests: (afterId) => readSnapshotRequests(state, record.id, afterId),
    };
  }

  #report(): SourcePulse {
    const polledAt = this.#router?.polledAt ?? this.#polledAt;
    const pulse = {
      source: this.name,
      role: this.#role,
      polledAt,
      error: this.#error,
      behind: this.#router?.behind ?? false,
    };
    this.routing.report(pulse);
    return pulse;
  }

  /** A failed renewal needs no handling: the lease runs out, and the turn fences this router. */
  #beat(): void {
    const pulse = this.#report();
    if (this.#role !== "routing" || this.#renewing !== undefined) return;
    this.#renewing = renewLease(this.routing.state, this.name, this.routing.plan.owner, pulse)
      .catch(() => {})
      .finally(() => {
        this.#renewing = undefined;
      });
  }

  async #release(): Promise<void> {
    if (this.#role !== "routing") return;
    this.#role = "standby";
    await releaseSource(this.routing.state, this.name, this.routing.plan.owner, this.#report()).catch(() => {});
  }
}
