import { threadId } from "node:worker_threads";
import type { Log } from "../base/log.js";
import { type RoutingThread, readOffers, saveOffers, withdrawOffers } from "../state/routers.js";
import { readSource } from "../state/sources.js";
import type { State } from "../state/sql.js";
import { pause } from "./backoff.js";
import { type JobQueue, JobQueues } from "./job-queues.js";
import { placeSources } from "./placement.js";
import type { RunPlan } from "./plan.js";
import type { Grant, SourceGrants } from "./source-grants.js";

const LOOK_MS = 1000;
/** For this long after a source has failed here, it comes back only if nobody else can have it. */
const SHUN_MS = 300_000;
const CONNECTIONS = 2;

/**
 * With a PostgreSQL state, routing a source is a BullMQ job, in a queue of its own so that a process can ask for that
 * source alone. The job's lock says who routes it. The placement says only who should ask, and who should let go.
 */
export class RouterJobs implements SourceGrants {
  readonly #self: RoutingThread;
  /** The sources that this thread offers to route, each with the time of its last failure here. */
  readonly #failedAt: Map<string, number>;
  /** Of the sources that are held or asked for. */
  readonly #open = new Map<string, JobQueue>();
  readonly #handOver = new Map<string, AbortController>();
  readonly #closing = new AbortController();
  readonly #looking: Promise<void>;
  #placed: Promise<ReadonlyMap<string, string>> = Promise.resolve(new Map());

  private constructor(
    private readonly queues: JobQueues,
    private readonly state: State,
    { config, owner, mode }: RunPlan,
    sources: readonly string[],
  ) {
    this.#self = { router: owner, thread: threadId };
    // A run that is about to end takes no share. It routes what it finds free.
    const offered = mode === "follow" ? sources.filter((source) => config.sources.has(source)) : [];
    this.#failedAt = new Map(offered.map((source) => [source, 0]));
    this.#looking = mode === "follow" ? this.#keepLooking() : Promise.resolve();
  }

  static async open(
    url: string,
    state: State,
    plan: RunPlan,
    sources: readonly string[],
    log: Log,
  ): Promise<RouterJobs> {
    return new RouterJobs(await JobQueues.open(url, CONNECTIONS, log), state, plan, sources);
  }

  async take(source: string): Promise<Grant | undefined> {
    if (!(await this.#isWanted(source))) {
      await this.#open.get(source)?.close();
      this.#open.delete(source);
      return undefined;
    }
    const queue = this.#open.get(source) ?? this.queues.queue(`route-${source}`);
    this.#open.set(source, queue);
    await queue.add([source]);
    const job = await queue.take();
    if (job === undefined) return undefined;
    const handOver = new AbortController();
    this.#handOver.set(source, handOver);
    job.lost.addEventListener("abort", () => handOver.abort());
    return { ended: handOver.signal, confirm: () => job.renew(), release: () => job.finish() };
  }

  noteFailure(source: string): void {
    if (this.#failedAt.has(source)) this.#failedAt.set(source, Date.now());
  }

  withdraw(source: string): void {
    this.#failedAt.delete(source);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#looking;
    await Promise.all([...this.#open.values()].map((queue) => queue.close()));
    await this.queues.close();
  }

  async #isWanted(source: string): Promise<boolean> {
    const { router } = this.#self;
    const placed = (await this.#placed).get(source);
    if (placed !== undefined) return placed === router;
    return ((await readSource(this.state, source))?.router ?? router) === router;
  }

  /** A failure reaches the log and the health checks through `take`. Meanwhile, each source stays where it is. */
  async #keepLooking(): Promise<void> {
    const { signal } = this.#closing;
    while (!signal.aborted) {
      this.#placed = this.#look();
      await this.#placed.catch(() => {});
      await pause(LOOK_MS, signal);
    }
    await withdrawOffers(this.state, this.#self).catch(() => {});
  }

  async #look(): Promise<Map<string, string>> {
    for (const [source, at] of this.#failedAt) if (Date.now() - at > SHUN_MS) this.#failedAt.set(source, 0);
    await saveOffers(this.state, this.#self, this.#failedAt);
    const offers = await readOffers(this.state);
    const placed = placeSources(offers);
    for (const { source, router, holds } of offers) {
      if (holds && router === this.#self.router && placed.get(source) !== router) this.#handOver.get(source)?.abort();
    }
    return placed;
  }
}
