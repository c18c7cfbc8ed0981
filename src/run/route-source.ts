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
import { readSource, releaseSource, type SourceRecord, saveCursor, savePulse, takeSource } from "../state/sources.js";
import type { State } from "../state/sql.js";
import { backoffMs, MAX_FAILURES_ONCE, pause } from "./backoff.js";
import { hasRoomForBatches } from "./backpressure.js";
import type { RunPlan, SourcePulse } from "./plan.js";
import type { Grant, SourceGrants } from "./source-grants.js";

export interface Routing {
  readonly plan: RunPlan;
  readonly state: State;
  readonly lake: Lake;
  readonly grants: SourceGrants;
  readonly log: Log;
  readonly signal: AbortSignal;
  readonly report: (pulse: SourcePulse) => void;
}

const BEAT_MS = 2000;
/** A run that does not follow waits this long for a source, which outlasts the job of a process that was killed. */
const PATIENCE_MS = 24_000;
const STANDBY_MS = 1000;
const FULL_MS = 200;

/** For carrying out tasks without reading, as for a source that has left the configuration. */
const NO_INPUT: Source = {
  read: async () => ({ messages: [], drained: true, cursorAfter: () => null }),
  committed: async () => {},
  close: async () => {},
};

/** Keeps one source routed: asks for it, routes it while it is granted, and starts again after a failure. */
export class SourceKeeper {
  #role: SourcePulse["role"] = "starting";
  #router: Router | undefined;
  #polledAt: number | null = null;
  #error: string | null = null;
  #failures = 0;
  #grant: Grant | undefined;
  #beating: Promise<void> | undefined;

  constructor(
    private readonly routing: Routing,
    private readonly name: string,
  ) {}

  /** Throws what stopped the source for good. */
  async run(): Promise<void> {
    const { plan, state, grants, log, signal } = this.routing;
    const timer = setInterval(() => this.#beat(), BEAT_MS);
    const started = Date.now();
    const settings = plan.mode === "tasks" ? undefined : plan.config.sources.get(this.name);
    try {
      while (!signal.aborted) {
        try {
          const done = await this.#routeWhileOurs(settings);
          await this.#release();
          if (plan.mode !== "follow") {
            // Another router carries out the tasks just as well.
            if (done || (settings === undefined && (await readSource(state, this.name))?.router)) return;
            if (Date.now() - started > PATIENCE_MS) {
              throw new FatalError(`Another process routes source ${this.name}. Stop it, or pass --role loader.`);
            }
          }
          await pause(done ? 3 * STANDBY_MS : STANDBY_MS, signal);
        } catch (error) {
          if (error instanceof TurnMoved) continue;
          this.#error = messageOf(error);
          const gaveUp =
            (++this.#failures >= MAX_FAILURES_ONCE || error instanceof BehindMark) && plan.mode !== "follow";
          if (gaveUp || error instanceof FatalError || error instanceof UsageError || isDiskFull(error)) throw error;
          log.error({ source: this.name, failures: this.#failures }, `routing failed, and will resume: ${this.#error}`);
          if (this.#grant !== undefined) grants.noteFailure(this.name);
          await this.#release();
          await pause(backoffMs(this.#failures), signal);
        }
      }
    } finally {
      clearInterval(timer);
      grants.withdraw(this.name);
      await this.#release();
      this.#role = "stopped";
      this.#report();
    }
  }

  /** True when done, and false if the source is another process's, or has become so. */
  async #routeWhileOurs(settings: SourceConfig | undefined): Promise<boolean> {
    const { plan, state, lake, grants, log } = this.routing;
    const { config, owner, mode } = plan;
    this.#grant ??= await grants.take(this.name);
    const grant = this.#grant;
    // A process that was frozen may have lost its grant, and must not take the source back from its successor.
    if (grant === undefined || !(await grant.confirm())) return this.#standBy();
    await takeSource(state, this.name, owner);
    const record = await readSource(state, this.name);
    if (record === undefined) return this.#standBy();
    const signal = AbortSignal.any([this.routing.signal, grant.ended]);
    const follows = mode === "follow" && settings !== undefined;
    if (this.#role !== "routing" && follows) log.info({ source: this.name }, "routing");
    this.#role = "routing";
    const source = settings ? await openSource(settings, await this.#contextOf(record, !follows)) : NO_INPUT;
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
      return !grant.ended.aborted;
    } finally {
      this.#polledAt = this.#router?.polledAt ?? this.#polledAt;
      this.#router = undefined;
      await source.close();
    }
  }

  async #standBy(): Promise<false> {
    await this.#release();
    this.#role = "standby";
    if (this.#error !== null) {
      const record = await readSource(this.routing.state, this.name);
      // A source that fails in every process goes from one to the next, and each must go on saying so.
      if (record?.router && record.error === null) this.#error = null;
    }
    this.#report();
    return false;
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
    // A run of tasks alone reads no input, and must not hide how long the source has gone unread.
    const polledAt = this.routing.plan.mode === "tasks" ? null : (this.#router?.polledAt ?? this.#polledAt);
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

  /** The pulse only informs, so one that fails needs no handling. */
  #beat(): void {
    const pulse = this.#report();
    if (this.#role !== "routing" || this.#beating !== undefined) return;
    this.#beating = savePulse(this.routing.state, this.name, this.routing.plan.owner, pulse)
      .catch(() => {})
      .finally(() => {
        this.#beating = undefined;
      });
  }

  async #release(): Promise<void> {
    if (this.#role === "routing") {
      this.#role = "standby";
      await releaseSource(this.routing.state, this.name, this.routing.plan.owner, this.#report()).catch(() => {});
    }
    await this.#grant?.release();
    this.#grant = undefined;
  }
}
