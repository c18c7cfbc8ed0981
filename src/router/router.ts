import { expiryIntervalOf } from "../base/retention.js";
import { decode } from "../decode/decode.js";
import type { Decoded } from "../decode/event.js";
import { Changes } from "../ownership/changes.js";
import { RowCache } from "../ownership/row-cache.js";
import type { Rules } from "../ownership/rules.js";
import { Visits } from "../ownership/visits.js";
import type { Window } from "../ownership/window.js";
import type { Registries } from "../registry/directory.js";
import type { SourceCatalog } from "../rows/catalog.js";
import { Seen } from "../rows/seen.js";
import type { Chunk, Source } from "../source/source.js";
import { catalogWrites, readCatalog } from "../state/catalog.js";
import { expireRows } from "../state/expiry.js";
import { Fetcher } from "../state/fetcher.js";
import { readIntents } from "../state/intents.js";
import { readRegistries } from "../state/registries.js";
import { rulesOf } from "../state/setup.js";
import { idRange, raiseTurn, readSource, readTurn, type SourceRecord, saveProgress } from "../state/sources.js";
import { runWrites, type State } from "../state/sql.js";
import { commit, writeSetOf } from "../state/write-set.js";
import { Agenda } from "./agenda.js";
import { changesKey, fetchFor, likelyToVisit } from "./feed.js";
import { takeMessage } from "./intake.js";
import { BatchOutbox } from "./outbox.js";
import { Pager } from "./pager.js";
import { scheduleIntent, scheduleRepairs } from "./schedule.js";
import { Transactions } from "./transactions.js";

/** When a window closes, and how many rows a task reads at once. */
export interface WindowLimits {
  readonly events: number;
  readonly intervalMs: number;
  readonly rows: number;
  readonly bytes: number;
  readonly pageSize: number;
  readonly seenBits: number;
}

export const WINDOW_LIMITS: Omit<WindowLimits, "events" | "intervalMs"> = {
  rows: 60_000,
  bytes: 64 * 1024 * 1024,
  pageSize: 5000,
  seenBits: 2 ** 26,
};

const RETRACT_EVERY_MS = 30_000;
/** To finish a transaction, a window may grow to this many times its limits of rows and bytes. */
const HELD_OPEN = 2;
/** How much of a window a pass over stored rows may take. Those cost more memory than events do, in the router and in the loader. */
const PASS_SHARE = 0.3;
const POLL_MS = 200;
const AT_HAND_MS = 25;
const BUSY_WINDOW = 10_000;

export interface RouterOptions {
  readonly state: State;
  readonly limits: WindowLimits;
  /** The process that has taken the source. */
  readonly owner: string;
  /** Closes a window as soon as the source is drained. */
  readonly once: boolean;
  /** Closes the open window. */
  readonly signal: AbortSignal;
  readonly now: () => number;
  /** Deleted rows' records expire at this age. Left out, they stay for good. */
  readonly retainMs?: number;
  /** Throws if the registries that were just read must not be routed by. Called after a start or a command only. */
  readonly checkRegistries?: () => Promise<void>;
}

/** A command or another router got in first. Nothing of the window was committed, and a new router starts again. */
export class TurnMoved extends Error {}

/** What has been read and decoded, but is in no window yet. */
interface Backlog {
  readonly chunk: Chunk;
  readonly events: readonly Decoded[];
  taken: number;
}

/** The messages that a window has taken. */
interface Input {
  /** The cursor before them. */
  readonly from: string | null;
  messages: number;
  bytes: number;
  readonly inboxIds: number[];
}

interface OpenWindow extends Window {
  readonly outbox: BatchOutbox;
  readonly refilling: Set<string>;
}

/**
 * Routes one source, a window at a time. Its catalog runs ahead of the state while a window is open, so after any
 * error it must be replaced, and its source with it.
 */
export class Router {
  /** When the source last answered, or a task last made progress. */
  polledAt: number | null = null;
  /** Whether a backlog is being drained. In a service that takes a large window, as a steady stream is never idle. */
  behind: boolean;
  readonly #rules: Rules;
  #turn: number | undefined;
  #registries: Registries | undefined;
  #backlog: Backlog | undefined;
  #drained = false;
  readonly #transactions = new Transactions();
  #hasExpired = false;
  #toldAt = -Infinity;
  /** How many events to fetch rows for at once. */
  #stride = Number.POSITIVE_INFINITY;

  private constructor(
    private readonly options: RouterOptions,
    private readonly source: Source,
    private readonly catalog: SourceCatalog,
    /** The rules in force when it started, as they are stored. */
    private readonly setup: string,
  ) {
    this.behind = options.once;
    this.#rules = rulesOf(setup);
  }

  /** `record` must have been read after the source was taken, and `source` opened at its cursor. */
  static async open(options: RouterOptions, record: SourceRecord, source: Source): Promise<Router> {
    const catalog = await readCatalog(options.state, record);
    if (catalog.scopes.size === 0) catalog.seen = new Seen(options.limits.seenBits);
    return new Router(options, source, catalog, record.setup);
  }

  /** Routes and commits one window, or waits a moment for input. True when nothing is left to do for now. */
  async routeWindow(): Promise<boolean> {
    const { progress } = this.catalog;
    if (progress.agenda.length === 0 && this.#backlog === undefined) await this.#read(POLL_MS);
    const before = `${progress.revision} ${progress.lastIntent}`;
    const window = await this.#open();
    const input: Input = { from: progress.cursor, messages: 0, bytes: 0, inboxIds: [] };
    const scheduled = before !== `${progress.revision} ${progress.lastIntent}`;
    const hasNews = progress.retractFrom.length > 0 && this.#mayTellLoaders(window.now);
    if (scheduled || hasNews || progress.agenda.length > 0 || this.#backlog !== undefined) {
      await this.#fill(window, input);
      await this.#commit(window, input);
    }
    const idle = this.#drained && this.#backlog === undefined && progress.agenda.length === 0;
    this.behind = !idle && (this.options.once || input.messages >= BUSY_WINDOW);
    return !(await this.#expire(idle)) && idle;
  }

  /**
   * Does one page of the search for expired records, if one is due, and tells whether more are left. It goes between two
   * windows, as a task would hold up all input until it had been through every row.
   */
  async #expire(idle: boolean): Promise<boolean> {
    const { state, retainMs, once, limits, now } = this.options;
    const { catalog } = this;
    const { progress } = catalog;
    if (retainMs === undefined || progress.agenda.length > 0) return false;
    if (typeof progress.expiry?.after !== "number") {
      const isDue = once
        ? idle && !this.#hasExpired
        : now() - (progress.expiry?.startedAt ?? 0) >= expiryIntervalOf(retainMs);
      if (!isDue) return false;
      // While old events are still being read, those of other partitions may be just as old and yet to come.
      const before = Math.min(now(), idle ? Infinity : (progress.lastEventAt ?? 0)) - retainMs;
      progress.expiry = { startedAt: now(), before, after: idRange(catalog.sourceId)[0] };
      this.#hasExpired = true;
    }
    const { expiry } = progress;
    const turn = this.#turn ?? 0;
    await state.transaction(async (sql) => {
      if (!(await raiseTurn(sql, catalog.sourceId, turn))) throw new TurnMoved();
      expiry.after = await expireRows(sql, catalog, expiry.after ?? 0, expiry.before, 10 * limits.pageSize);
      await runWrites(sql, catalogWrites(catalog));
      await saveProgress(sql, catalog.sourceId, JSON.stringify(progress));
    });
    this.#turn = turn + 1;
    return expiry.after !== null;
  }

  async #read(waitMs: number): Promise<void> {
    const chunk = await this.source.read(waitMs);
    this.polledAt = this.options.now();
    this.#drained = chunk.drained;
    if (chunk.messages.length === 0 && !chunk.hasMoved) return;
    this.#transactions.hear(this.polledAt);
    this.#backlog = { chunk, events: chunk.messages.map((message) => decode(message, this.#rules)), taken: 0 };
  }

  /** Starts a window, having looked at what commands have changed since the last. */
  async #open(): Promise<OpenWindow> {
    const { state, owner } = this.options;
    const { progress, sourceId } = this.catalog;
    const turn = await readTurn(state, sourceId, owner);
    // A turn goes back only when the state is restored, and this router's catalog is then ahead of it.
    if (turn === undefined || turn < (this.#turn ?? 0)) throw new TurnMoved();
    if (turn === this.#turn && this.#registries) return this.#newWindow(this.#registries);
    this.#turn = turn;
    // What has been read was decoded by the old rules, so a new router must read it again.
    if ((await readSource(state, this.catalog.source))?.setup !== this.setup) throw new TurnMoved();
    this.#registries = await readRegistries(state);
    await this.options.checkRegistries?.();
    const window = this.#newWindow(this.#registries);
    for (const { id, intent } of await readIntents(state, sourceId)) {
      if (id <= progress.lastIntent) continue;
      scheduleIntent(window, intent);
      progress.lastIntent = id;
    }
    scheduleRepairs(window);
    return window;
  }

  #newWindow(registries: Registries): OpenWindow {
    const { catalog } = this;
    const { directory } = registries;
    return {
      catalog,
      rules: this.#rules,
      registries,
      directory,
      now: this.options.now(),
      counts: catalog.progress.counts,
      rows: new RowCache(catalog, directory),
      changes: new Changes(),
      visits: new Visits(catalog.progress.agenda, this.#rules),
      outbox: new BatchOutbox(catalog.source, this.options.limits.bytes),
      refilling: new Set(),
    };
  }

  async #fill(window: OpenWindow, input: Input): Promise<void> {
    const { state, limits, once, signal, now } = this.options;
    const fetcher = new Fetcher(state, window.rows);
    const agenda = new Agenda(new Pager(state, window, fetcher, limits.pageSize));
    const tasks = this.catalog.progress.agenda;
    for (const task of tasks) if (task.kind === "store" && task.resendTo) window.refilling.add(task.resendTo);
    const deadline = window.now + limits.intervalMs;
    const hasUsed = (share: number): boolean =>
      input.messages >= share * limits.events ||
      window.rows.size >= share * limits.rows ||
      input.bytes + window.rows.bytes + window.outbox.bytes >= share * limits.bytes ||
      now() >= window.now + share * limits.intervalMs ||
      signal.aborted;
    const isHeldOpen = (): boolean =>
      input.messages > 0 &&
      window.rows.size < HELD_OPEN * limits.rows &&
      window.rows.bytes + window.outbox.bytes < HELD_OPEN * limits.bytes &&
      this.#transactions.holdOpen(now(), agenda.holdsUpInput);
    for (let overdue = false, hasPassed = false, isDry = false; ; ) {
      if (agenda.doInMemory() && agenda.holdsUpInput) {
        if (!(await agenda.doPage())) return;
        this.polledAt = now();
      } else if (!hasPassed) {
        hasPassed = true;
        await this.#pass(window, agenda, () => hasUsed(PASS_SHARE));
        continue;
      } else if (this.#backlog !== undefined) await this.#take(window, input, this.#backlog, fetcher, agenda, overdue);
      else if (tasks.length > 0 && !isHeldOpen()) {
        // A pass that is under way goes on in the next window, so this one takes only the input that is at hand.
        if (isDry) return;
        await this.#read(this.#drained ? 0 : AT_HAND_MS);
        isDry = this.#drained || this.#backlog === undefined;
      } else {
        if (tasks.length === 0 && this.#drained && (once || input.messages === 0)) return;
        await this.#read(overdue ? POLL_MS : Math.max(0, Math.min(POLL_MS, deadline - now())));
      }
      overdue = hasUsed(1);
      const heldOpen = isHeldOpen();
      if (overdue && !heldOpen) return;
      window.outbox.maxBytes = (heldOpen ? HELD_OPEN : 1) * limits.bytes;
    }
  }

  /** Does the tasks that do not hold up the input. They go before the window's events, as a page cannot see what those change. */
  async #pass({ outbox }: OpenWindow, agenda: Agenda, hasHadShare: () => boolean): Promise<void> {
    const { limits, now } = this.options;
    outbox.maxBytes = PASS_SHARE * limits.bytes;
    while (agenda.doInMemory() && !agenda.holdsUpInput && (await agenda.doPage())) {
      this.polledAt = now();
      if (hasHadShare()) break;
    }
    outbox.maxBytes = limits.bytes;
  }

  /**
   * Takes events one at a time, in the order read, until one leaves a task that needs the state. A window that is `overdue` takes
   * only the rest of its transaction.
   */
  async #take(
    window: Window,
    input: Input,
    backlog: Backlog,
    fetcher: Fetcher,
    agenda: Agenda,
    overdue: boolean,
  ): Promise<void> {
    const { chunk, events } = backlog;
    const { limits } = this.options;
    const room = Math.min(overdue ? Infinity : limits.events - input.messages, this.#stride);
    const next = events.slice(backlog.taken, backlog.taken + room);
    next.length = await fetchFor(fetcher, window, next);
    await fetcher.descendants(likelyToVisit(window, next), window.visits, 4 * limits.pageSize);
    const first = backlog.taken;
    for (const event of next) {
      const message = chunk.messages[backlog.taken];
      if (message === undefined) break;
      input.messages++;
      input.bytes += message.body.length;
      if (message.inboxId !== undefined) input.inboxIds.push(message.inboxId);
      takeMessage(window, message, event, changesKey(events, backlog.taken++));
      this.#transactions.note(chunk, backlog.taken, event);
      if (
        (agenda.doInMemory() && agenda.holdsUpInput) ||
        window.outbox.isFull ||
        (overdue && !this.#transactions.isInside)
      )
        break;
    }
    if (events.length === 0) this.#transactions.note(chunk, 0, undefined);
    // Where every few events leave a task, fetching far ahead each time would be wasted.
    this.#stride = Math.max(16, 2 * (backlog.taken - first), backlog.taken === events.length ? this.#stride : 0);
    this.catalog.progress.cursor = chunk.cursorAfter(backlog.taken);
    if (backlog.taken === events.length) this.#backlog = undefined;
  }

  /**
   * Loaders are told of retractions only once the agenda is empty, so that the removals that go with them have been made.
   * Each telling costs a pass over the tenants' recent objects, so a stream that is always a little out of order is batched.
   */
  #mayTellLoaders(now: number): boolean {
    return this.catalog.progress.agenda.length === 0 && (this.options.once || now - this.#toldAt >= RETRACT_EVERY_MS);
  }

  async #commit(window: OpenWindow, { from, messages, inboxIds }: Input): Promise<void> {
    const { outbox } = window;
    const turn = this.#turn ?? 0;
    const { retractions } = outbox;
    const tellsLoaders = this.#mayTellLoaders(window.now);
    if (tellsLoaders && retractions.length + this.catalog.progress.retractFrom.length > 0) this.#toldAt = window.now;
    const writeSet = await writeSetOf(window, { inboxIds, batches: outbox.seal(), retractions, tellsLoaders });
    if (!(await commit(this.options.state, writeSet, turn))) throw new TurnMoved();
    this.#turn = turn + 1;
    const { cursor } = this.catalog.progress;
    if (messages > 0 || cursor !== from) await this.source.committed(cursor, inboxIds);
  }
}
