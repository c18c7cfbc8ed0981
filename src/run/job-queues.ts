import { randomUUID } from "node:crypto";
import {
  type Job,
  PostgresConnection,
  type PostgresConnectionOptions,
  PostgresQueueBackend,
  withBackend,
} from "bullmq";
import { messageOf } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { clientConfig } from "../state/postgres.js";

const LOCK_MS = 12_000;
const RENEW_MS = 2000;
/** How often BullMQ looks for jobs whose locks have run out. */
const STALLED_MS = 3000;
const WARN_EVERY_MS = 10_000;

/** Jobs of one name. Fetched by hand, since a worker that waits for jobs needs a connection to itself. */
export interface JobQueue {
  /** Leaves out those that are waiting or held already. */
  add(subjects: readonly string[]): Promise<void>;
  take(): Promise<HeldJob | undefined>;
  isHeld(subject: string): Promise<boolean>;
  close(): Promise<void>;
}

/** A job that this process has taken, and keeps locked. If the process dies or freezes, BullMQ queues it again. */
export class HeldJob {
  readonly #lost = new AbortController();
  readonly #timer = setInterval(() => this.#keep(), RENEW_MS).unref();
  #keeping: Promise<void> | undefined;
  #isFinished = false;

  constructor(
    private readonly job: Job<string>,
    private readonly token: string,
    private readonly report: (error: unknown) => void,
  ) {}

  /** The source or the tenant that the job is for. */
  get subject(): string {
    return this.job.data;
  }

  /** Fires when the job proves to have been taken away. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** False if the job has been taken away. */
  async renew(): Promise<boolean> {
    if ((await this.job.extendLock(this.token, LOCK_MS)) > 0) return true;
    clearInterval(this.#timer);
    this.#lost.abort();
    return false;
  }

  /** Never fails. While the state is down the timer goes on trying, so that nobody has to wait out the lock. */
  async finish(): Promise<void> {
    await this.#keeping;
    this.#isFinished = true;
    await this.#keep();
  }

  #keep(): Promise<void> {
    this.#keeping ??= (this.#isFinished ? this.#complete() : this.renew()).then(() => {}, this.report);
    return this.#keeping.finally(() => {
      this.#keeping = undefined;
    });
  }

  async #complete(): Promise<void> {
    try {
      await this.job.moveToCompleted(null, this.token, false);
      clearInterval(this.#timer);
    } catch (error) {
      if (await this.renew()) throw error;
    }
  }
}

/** BullMQ refuses an id that is a number. */
function jobIdOf(subject: string): string {
  return `for-${subject}`;
}

/** One thread's BullMQ queues in a PostgreSQL state. However many there are, they share a few connections. */
export class JobQueues {
  readonly #options: PostgresConnectionOptions;
  readonly #connection: PostgresConnection;
  #warnedAt = 0;

  private constructor(
    url: string,
    connections: number,
    private readonly log: Log,
  ) {
    this.#options = {
      ...clientConfig(url, ["idle_in_transaction_session_timeout=15s"]),
      schema: "tenant_cdc_jobs",
      migrate: true,
      max: connections,
      query_timeout: 30_000,
    };
    this.#connection = new PostgresConnection(this.#options).on("error", this.#report);
    this.#connection.pool.on("connect", (client) => client.on("error", this.#report));
  }

  static async open(url: string, connections: number, log: Log): Promise<JobQueues> {
    const queues = new JobQueues(url, connections, log);
    await queues.#connection.waitUntilReady().catch(async (error: unknown) => {
      await queues.close();
      throw error;
    });
    return queues;
  }

  /** Until it is closed, it also queues again the jobs of processes that have died. */
  queue(name: string): JobQueue {
    const ownsConnection = false;
    const { Queue, Worker } = withBackend<PostgresQueueBackend, PostgresConnectionOptions>(
      (queueName, options) => new PostgresQueueBackend(this.#connection, queueName, options, ownsConnection),
    );
    const connection = this.#options;
    const queue = new Queue<string>(name, { connection }).on("error", this.#report);
    const worker = new Worker<string>(name, null, { connection, lockDuration: LOCK_MS, stalledInterval: STALLED_MS });
    worker.on("error", this.#report).startStalledCheckTimer().catch(this.#report);
    return {
      async add(subjects: readonly string[]): Promise<void> {
        const jobs = subjects.map((data) => ({ name, data, opts: { jobId: jobIdOf(data), removeOnComplete: true } }));
        if (jobs.length > 0) await queue.addBulk(jobs);
      },
      take: async (): Promise<HeldJob | undefined> => {
        const token = randomUUID();
        const job = await worker.getNextJob(token, { block: false });
        return job && new HeldJob(job, token, this.#report);
      },
      isHeld: async (subject: string): Promise<boolean> => (await queue.getJobState(jobIdOf(subject))) === "active",
      close: async (): Promise<void> => void (await Promise.allSettled([worker.close(), queue.close()])),
    };
  }

  /** Close the queues first. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  readonly #report = (error: unknown): void => {
    if (Date.now() - this.#warnedAt < WARN_EVERY_MS) return;
    this.#warnedAt = Date.now();
    this.log.warn(`the job queue failed, and will resume: ${messageOf(error)}`);
  };
}
