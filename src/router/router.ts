import { decode } from "../decode/decode.js";
import type { Decoded } from "../decode/event.js";
import { type Registries, type Rules, Window } from "../ownership/window.js";
import type { Memory } from "../rows/catalog.js";
import type { Chunk, Source } from "../source/source.js";
import { readIntents } from "../state/intents.js";
import { readMemory } from "../state/memory.js";
import { readRegistries } from "../state/registries.js";
import { readTurn, type SourceRecord } from "../state/sources.js";
import type { State } from "../state/sql.js";
import { Agenda } from "./agenda.js";
import { commitWindow } from "./commit.js";
import { changesKey, fetchFor, likelyToPassDown } from "./feed.js";
import { Fetcher } from "./fetch.js";
import { takeMessage } from "./intake.js";
import { scheduleIntent, scheduleRepairs } from "./schedule.js";
import { Seen } from "./seen.js";
import { type RoutingConfig, rulesOf } from "./setup.js";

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

const POLL_MS = 200;
const BUSY_WINDOW = 10_000;

export interface RouterOptions {
  readonly state: State;
  readonly config: RoutingConfig;
  readonly limits: WindowLimits;
  /** The process that has taken the source. */
  readonly owner: string;
  /** Closes a window as soon as the source is drained. */
  readonly once: boolean;
  /** Closes the open window. */
  readonly signal: AbortSignal;
  readonly now: () => number;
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

/**
 * Routes one source, a window at a time. Its memory runs ahead of the state while a window is open, so after any
 * error it must be replaced, and its source with it.
 */
export class Router {
  /** When the source last answered, or a task last made progress. */
  polledAt: number | null = null;
  /** Whether a backlog is being drained. In a service that takes a large window, as a steady stream is never idle. */
  behind: boolean;
  #turn: number | undefined;
  #registries: Registries | undefined;
  #backlog: Backlog | undefined;
  #drained = false;
  /** How many events to fetch rows for at once. */
  #stride = Number.POSITIVE_INFINITY;

  private constructor(
    private readonly options: RouterOptions,
    private readonly source: Source,
    private readonly memory: Memory,
    private readonly rules: Rules,
  ) {
    this.behind = options.once;
  }

  /** `record` must have been read after the source was taken, and `source` opened at its cursor. */
  static async open(options: RouterOptions, record: SourceRecord, source: Source): Promise<Router> {
    const memory = await readMemory(options.state, record);
    if (memory.scopes.size === 0) memory.seen = new Seen(options.limits.seenBits);
    return new Router(options, source, memory, rulesOf(options.config, record));
  }

  /** Routes and commits one window, or waits a moment for input. True when nothing is left to do for now. */
  async routeWindow(): Promise<boolean> {
    const { progress } = this.memory;
    if (progress.agenda.length === 0 && this.#backlog === undefined) await this.#read(POLL_MS);
    const before = `${progress.revision} ${progress.lastIntent}`;
    const window = await this.#open();
    const scheduled = before !== `${progress.revision} ${progress.lastIntent}`;
    if (scheduled || progress.agenda.length > 0 || this.#backlog !== undefined) {
      await this.#fill(window);
      await this.#commit(window);
    }
    const idle = this.#drained && this.#backlog === undefined && progress.agenda.length === 0;
    this.behind = !idle && (this.options.once || window.messages >= BUSY_WINDOW);
    return idle;
  }

  async #read(waitMs: number): Promise<void> {
    const chunk = await this.source.read(waitMs);
    this.polledAt = this.options.now();
    this.#drained = chunk.drained;
    if (chunk.messages.length === 0) return;
    this.#backlog = { chunk, events: chunk.messages.map((message) => decode(message, this.rules)), taken: 0 };
  }

  /** Starts a window, having looked at what commands have changed since the last. */
  async #open(): Promise<Window> {
    const { state, owner, now } = this.options;
    const { progress, sourceId } = this.memory;
    const turn = await readTurn(state, sourceId, owner);
    // A turn goes back only when the state is restored, and this router's memory is then ahead of it.
    if (turn === undefined || turn < (this.#turn ?? 0)) throw new TurnMoved();
    if (turn === this.#turn && this.#registries) return new Window(this.memory, this.#registries, this.rules, now());
    this.#turn = turn;
    this.#registries = await readRegistries(state);
    await this.options.checkRegistries?.();
    const window = new Window(this.memory, this.#registries, this.rules, now());
    for (const { id, intent } of await readIntents(state, sourceId)) {
      if (id <= progress.lastIntent) continue;
      scheduleIntent(window, intent);
      progress.lastIntent = id;
    }
    scheduleRepairs(window);
    return window;
  }

  async #fill(window: Window): Promise<void> {
    const { state, limits, once, signal, now } = this.options;
    const fetcher = new Fetcher(state, window);
    const agenda = new Agenda(state, window, fetcher, limits.pageSize);
    const deadline = window.now + limits.intervalMs;
    const isOpen = (): boolean =>
      window.messages < limits.events &&
      window.rows.size < limits.rows &&
      window.bytes < limits.bytes &&
      now() < deadline &&
      !signal.aborted;
    do {
      if (agenda.doInMemory()) {
        if (!(await agenda.doPage())) return;
        this.polledAt = now();
      } else if (this.#backlog !== undefined) await this.#take(window, this.#backlog, fetcher, agenda);
      else if (this.#drained && (once || window.messages === 0)) return;
      else await this.#read(Math.max(0, Math.min(POLL_MS, deadline - now())));
    } while (isOpen());
  }

  /** Takes events one at a time, in the order read, until one leaves a task that needs the state. */
  async #take(window: Window, backlog: Backlog, fetcher: Fetcher, agenda: Agenda): Promise<void> {
    const { chunk, events } = backlog;
    const { limits } = this.options;
    const room = Math.min(limits.events - window.messages, this.#stride);
    const next = events.slice(backlog.taken, backlog.taken + room);
    next.length = await fetchFor(fetcher, window, next);
    await fetcher.descendants(likelyToPassDown(window, next), 4 * limits.pageSize);
    const first = backlog.taken;
    for (const event of next) {
      const message = chunk.messages[backlog.taken];
      if (message === undefined) break;
      takeMessage(window, message, event, changesKey(events, backlog.taken++));
      if (agenda.doInMemory()) break;
    }
    // Where every few events leave a task, fetching far ahead each time would be wasted.
    this.#stride = Math.max(16, 2 * (backlog.taken - first), backlog.taken === events.length ? this.#stride : 0);
    this.memory.progress.cursor = chunk.cursorAfter(backlog.taken);
    if (backlog.taken === events.length) this.#backlog = undefined;
  }

  async #commit(window: Window): Promise<void> {
    const { state } = this.options;
    const turn = this.#turn ?? 0;
    if (!(await commitWindow(state, window, turn))) throw new TurnMoved();
    this.#turn = turn + 1;
    if (window.messages > 0) await this.source.committed(this.memory.progress.cursor, window.inboxIds);
  }
}
