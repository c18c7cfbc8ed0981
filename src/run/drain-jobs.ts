import { groupBy } from "../base/group-by.js";
import type { Log } from "../base/log.js";
import type { Config } from "../config/config.js";
import type { DueTenant } from "../state/tenant-loads.js";
import { type DrainQueue, type DrainTenant, laneOf, lanesOf } from "./drain-queue.js";
import { type HeldJob, type JobQueue, JobQueues } from "./job-queues.js";

/** An add while the job is held is dropped, so a tenant that is still due is added again after this. */
const ADD_AGAIN_MS = 1000;
const CONNECTIONS = 3;

interface Lane {
  readonly queue: JobQueue;
  readonly concurrency: number;
  readonly draining: Set<Promise<void>>;
}

/** The queue of all processes that share a PostgreSQL state: each drain is a BullMQ job. */
export class DrainJobs implements DrainQueue {
  readonly #lanes = new Map<string, Lane>();
  readonly #addedAt = new Map<string, number>();
  #isClosing = false;

  private constructor(
    private readonly queues: JobQueues,
    config: Config,
    private readonly drain: DrainTenant,
  ) {
    for (const [name, concurrency] of lanesOf(config)) {
      this.#lanes.set(name, { queue: queues.queue(name), concurrency, draining: new Set() });
    }
  }

  static async open(config: Config, url: string, drain: DrainTenant, log: Log): Promise<DrainJobs> {
    return new DrainJobs(await JobQueues.open(url, CONNECTIONS, log), config, drain);
  }

  /** Also takes jobs, from the lanes of these tenants alone. So a lane with nothing due is never asked. */
  async add(tenants: readonly DueTenant[]): Promise<void> {
    const byLane = groupBy(tenants, (tenant) => laneOf(tenant, this.#lanes));
    for (const [name, lane] of this.#lanes) {
      const due = byLane.get(name);
      if (due === undefined) continue;
      await lane.queue.add(await this.#toAdd(due));
      while (lane.draining.size < lane.concurrency) {
        const job = await lane.queue.take();
        if (job === undefined) break;
        const draining: Promise<void> = this.#drainFrom(job, lane.queue).finally(() => lane.draining.delete(draining));
        lane.draining.add(draining);
      }
    }
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    const lanes = [...this.#lanes.values()];
    await Promise.all(lanes.flatMap(({ draining }) => [...draining]));
    await Promise.all(lanes.map(({ queue }) => queue.close()));
    await this.queues.close();
  }

  async #toAdd(tenants: readonly DueTenant[]): Promise<string[]> {
    const now = Date.now();
    const ids: string[] = [];
    for (const { tenant_id, erased } of tenants) {
      if (now - (this.#addedAt.get(tenant_id) ?? 0) < ADD_AGAIN_MS) continue;
      this.#addedAt.set(tenant_id, now);
      // A job's id is unique only in its lane, and a receipt must not come before a retry that is under way ends.
      if (!erased || !(await this.#isHeld(tenant_id))) ids.push(tenant_id);
    }
    return ids;
  }

  async #isHeld(tenantId: string): Promise<boolean> {
    for (const { queue } of this.#lanes.values()) if (await queue.isHeld(tenantId)) return true;
    return false;
  }

  /** Goes on until the lane is empty. A failure of the queue ends it too, and the next `add` reports that. */
  async #drainFrom(first: HeldJob, queue: JobQueue): Promise<void> {
    let job: HeldJob | undefined = first;
    while (job !== undefined) {
      await this.drain(job.subject);
      await job.finish();
      this.#addedAt.delete(job.subject);
      job = this.#isClosing ? undefined : await queue.take().catch(() => undefined);
    }
  }
}
