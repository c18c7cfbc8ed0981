import { EventEmitter } from "node:events";
import {
  type PgQueryResult,
  PostgresConnection,
  type PostgresConnectionOptions,
  PostgresQueueBackend,
  withBackend,
} from "bullmq";
import { messageOf } from "../base/errors.js";
import type { Log } from "../base/log.js";
import type { Config } from "../config/config.js";
import { clientConfig } from "../state/postgres.js";
import type { DueTenant } from "../state/tenant-loads.js";
import { type DrainQueue, type DrainTenant, laneOf, lanesOf } from "./drain-queue.js";

/** An add during an active job is dropped, so a tenant that is still due is added again after this. */
const ADD_AGAIN_MS = 1000;
const WARN_EVERY_MS = 10_000;
const TIMING = { lockDuration: 15_000, stalledInterval: 5000, drainDelay: 1, runRetryDelay: 1000 };

type Listener = Awaited<ReturnType<PostgresConnection["getListenClient"]>>;

/** Serves every lane, since BullMQ would open five connections for each. A lane that closes leaves it open. */
class SharedConnection extends PostgresConnection {
  #listener: Listener | undefined;

  override async getListenClient(): Promise<Listener> {
    const client = await super.getListenClient();
    if (client === this.#listener) return client;
    this.#listener = client;
    if (client instanceof EventEmitter) client.setMaxListeners(0);
    // The lanes all start to listen at once, and a client takes one query at a time.
    const query = client.query.bind(client);
    let last: Promise<unknown> = Promise.resolve();
    client.query = <Row>(text: string, values?: readonly unknown[]): Promise<PgQueryResult<Row>> => {
      const result = last.then(() => query<Row>(text, values));
      last = result.catch(() => {});
      return result;
    };
    return client;
  }

  override async close(): Promise<void> {}

  end(): Promise<void> {
    return super.close();
  }
}

/** BullMQ refuses an id that is a number. */
function jobIdOf(tenantId: string): string {
  return `tenant-${tenantId}`;
}

/** The jobs of all processes that share a PostgreSQL state. A killed process's jobs go to another when their locks end. */
export async function openSharedJobs(config: Config, url: string, drain: DrainTenant, log: Log): Promise<DrainQueue> {
  let warnedAt = 0;
  const report = (error: Error): void => {
    if (Date.now() - warnedAt < WARN_EVERY_MS) return;
    warnedAt = Date.now();
    log.warn(`the job queue failed, and will resume: ${messageOf(error)}`);
  };
  const connection: PostgresConnectionOptions = {
    ...clientConfig(url, ["idle_in_transaction_session_timeout=15s"]),
    schema: "tenant_cdc_jobs",
    migrate: true,
    max: 3,
    query_timeout: 60_000,
  };
  const shared = new SharedConnection(connection).setMaxListeners(0);
  shared.pool.on("connect", (pooled) => pooled.on("error", report));
  const { Queue, Worker } = withBackend<PostgresQueueBackend, PostgresConnectionOptions>(
    (name, options) => new PostgresQueueBackend(shared, name, options),
  );

  const addedAt = new Map<string, number>();
  const queues = new Map<string, InstanceType<typeof Queue<string>>>();
  const workers: InstanceType<typeof Worker<string>>[] = [];
  const close = async (): Promise<void> => {
    await Promise.allSettled([...workers, ...queues.values()].map((lane) => lane.close()));
    await shared.end();
  };
  try {
    await shared.waitUntilReady();
    for (const [lane, concurrency] of lanesOf(config)) {
      queues.set(lane, new Queue<string>(lane, { connection }).on("error", report));
      const worker = new Worker<string>(lane, (job) => drain(job.data), { connection, concurrency, ...TIMING });
      workers.push(worker.on("error", report).on("completed", (job) => addedAt.delete(job.data)));
    }
  } catch (error) {
    await close();
    throw error;
  }
  const isActive = async (tenantId: string): Promise<boolean> => {
    for (const queue of queues.values()) if ((await queue.getJobState(jobIdOf(tenantId))) === "active") return true;
    return false;
  };
  return {
    async add(tenants: readonly DueTenant[]): Promise<void> {
      const now = Date.now();
      const due: DueTenant[] = [];
      for (const tenant of tenants) {
        if (now - (addedAt.get(tenant.tenant_id) ?? 0) < ADD_AGAIN_MS) continue;
        addedAt.set(tenant.tenant_id, now);
        // A job's id is unique only in its lane, and a receipt must not come before a retry that is under way ends.
        if (!tenant.erased || !(await isActive(tenant.tenant_id))) due.push(tenant);
      }
      for (const [lane, queue] of queues) {
        const jobs = due
          .filter((tenant) => laneOf(tenant, queues) === lane)
          .map(({ tenant_id }) => ({
            name: "drain",
            data: tenant_id,
            opts: { jobId: jobIdOf(tenant_id), removeOnComplete: true, removeOnFail: true },
          }));
        if (jobs.length > 0) await queue.addBulk(jobs);
      }
    },
    close,
  };
}
