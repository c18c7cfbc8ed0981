import { once } from "node:events";
import PQueue from "p-queue";
import { codeOf, isDiskFull, messageOf } from "../base/errors.js";
import { writeToLake } from "../delivery/lake-writer.js";
import type { Stores } from "../delivery/stores.js";
import { PROBE_PATH } from "../lake/paths.js";
import { type LakeBacklog, type LakeFault, readLakeBacklog, recordLakeFailure } from "../state/lake-writes.js";
import { pause } from "./backoff.js";
import { MAX_UNWRITTEN_BYTES } from "./backpressure.js";

/** A tenant's batches are written when the oldest has waited this long, or they have this size before compression. */
const MAX_WAIT_MS = 60_000;
const WORTH_AN_OBJECT = 12 * 1024 * 1024;

const TICK_MS = 500;
const FINISHING_TICK_MS = 100;
/** A look at the backlog costs more with each tenant in it, and the last loads need that time. */
const PAUSE_MS_PER_TENANT = 0.5;
const MAX_BACKOFF_MS = 60_000;
/** After a stop, the last writes get this long. What they leave stays in the state. */
const LAST_WRITES_MS = 10_000;

/** The tenants whose batches should be written now. `finishing` says that no more will come, so those that have loaded need not wait. */
export function dueForLake(backlog: readonly LakeBacklog[], now: number, finishing: boolean = false): LakeBacklog[] {
  const shared = backlog.reduce((sum, one) => sum + (one.lake_fault === "tenant" ? 0 : one.unwritten_bytes), 0);
  // Many tenants can fill the state before any one of them has enough for an object.
  const isFilling = shared >= MAX_UNWRITTEN_BYTES / 2;
  return backlog.filter((tenant) => {
    if (tenant.open_writes > 0 || tenant.lake_retry_at > now) return false;
    if (isFilling || tenant.lake_attempts > 0 || (finishing && tenant.loaded_sequence === tenant.last_sequence))
      return true;
    return tenant.unwritten_bytes >= WORTH_AN_OBJECT || now - tenant.unwritten_since >= MAX_WAIT_MS;
  });
}

/** Decides when each tenant's batches go to the lake. Age and size make them due whether or not they have loaded, so no warehouse can hold it up. */
export class LakeSchedule {
  readonly #writes = new PQueue({ concurrency: 8 });
  /** Tenants that have failed wait apart, so that folders that hang do not hold up the others again. */
  readonly #retries = new PQueue({ concurrency: 4 });
  readonly #queued = new Map<string, Promise<void>>();
  readonly #diskFull = new AbortController();

  constructor(
    private readonly stores: Stores,
    private readonly told: { readonly finishing: boolean } = { finishing: false },
  ) {}

  /** Writes what is due until `finish` fires, and then all that is left. `stop` gives that a deadline. */
  async run(finish: AbortSignal, stop: AbortSignal): Promise<void> {
    const { state, log } = this.stores;
    const ending = AbortSignal.any([finish, this.#diskFull.signal]);
    const warn = (error: unknown): void =>
      log.error(`writing to the lake failed, and will resume: ${messageOf(error)}`);
    while (!ending.aborted) {
      try {
        const { finishing } = this.told;
        const backlog = await readLakeBacklog(state);
        for (const tenant of dueForLake(backlog, Date.now(), finishing)) {
          if (!this.#queued.has(tenant.tenant_id)) this.#add(tenant).catch(warn);
        }
        await pause(finishing ? FINISHING_TICK_MS + PAUSE_MS_PER_TENANT * backlog.length : TICK_MS, ending);
      } catch (error) {
        warn(error);
        await pause(10 * TICK_MS, ending);
      }
    }
    const done = new AbortController();
    const deadline = async (): Promise<void> => {
      if (!stop.aborted) await once(stop, "abort");
      await pause(LAST_WRITES_MS, done.signal);
    };
    try {
      await Promise.race([this.#writeAll(), deadline()]);
    } catch (error) {
      // A run that was stopped does not promise a complete lake.
      if (stop.aborted) warn(error);
      else if (!this.#diskFull.signal.aborted) throw error;
    } finally {
      done.abort();
    }
    this.#diskFull.signal.throwIfAborted();
  }

  async #writeAll(): Promise<void> {
    const backlog = await readLakeBacklog(this.stores.state);
    const results = await Promise.allSettled([...this.#queued.values(), ...backlog.map((tenant) => this.#add(tenant))]);
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }

  /** The write follows any that the tenant has queued already. */
  #add(tenant: LakeBacklog): Promise<void> {
    const { tenant_id, lake_attempts } = tenant;
    const queue = lake_attempts === 0 ? this.#writes : this.#retries;
    const writing: Promise<void> = Promise.allSettled([this.#queued.get(tenant_id)])
      .then(() => queue.add(() => this.#write(tenant)))
      .finally(() => this.#queued.get(tenant_id) === writing && this.#queued.delete(tenant_id));
    this.#queued.set(tenant_id, writing);
    return writing;
  }

  /** Throws only if the state cannot record the failure. */
  async #write({ tenant_id, last_sequence, lake_attempts }: LakeBacklog): Promise<void> {
    const { state, log } = this.stores;
    try {
      await writeToLake(this.stores, tenant_id, last_sequence);
    } catch (cause) {
      // A full disk stops the run, as it does a load. A quota may be that of one tenant's folder.
      if (isDiskFull(cause) && codeOf(cause) !== "EDQUOT") this.#diskFull.abort(cause);
      const fault = await this.#whoseFault();
      const error = messageOf(cause).replaceAll("\0", "");
      log.error({ tenant: tenant_id, attempts: lake_attempts + 1 }, `batches cannot be written to the lake: ${error}`);
      const retryAt = Date.now() + Math.min(MAX_BACKOFF_MS, 1000 * 2 ** lake_attempts);
      await recordLakeFailure(state, tenant_id, { error, fault, retryAt });
    }
  }

  /** The fault is the tenant's own if the lake takes an object outside the tenant's folder. */
  async #whoseFault(): Promise<LakeFault> {
    const { state, destinations } = this.stores;
    try {
      await destinations.mark?.require(state);
      await destinations.lake.put(PROBE_PATH, Buffer.from("tenant-cdc"));
      await destinations.lake.remove([PROBE_PATH]);
      return "tenant";
    } catch {
      return "lake";
    }
  }
}
