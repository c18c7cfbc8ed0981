import { availableParallelism } from "node:os";
import { isDiskFull, messageOf } from "../base/errors.js";
import type { Log } from "../base/log.js";
import type { Destinations } from "../delivery/destinations.js";
import { drainTenant, type LoaderOptions } from "../delivery/loader.js";
import { readPaces } from "../delivery/paces.js";
import { readMeta } from "../state/meta.js";
import { ownsDestination } from "../state/owned-destinations.js";
import type { State } from "../state/sql.js";
import { type DueTenant, readDueTenants, readLoads, retryNow, type TenantLoad } from "../state/tenant-loads.js";
import { backoffMs, MAX_FAILURES_ONCE, pause } from "./backoff.js";
import { type DrainQueue, type DrainTenant, LocalDrainQueue } from "./drain-queue.js";
import type { RunPlan } from "./plan.js";

const TICK_MS = 50;
const TIDY_EVERY_MS = 2500;
const PACES_EVERY_MS = 2000;

/**
 * A visit to a warehouse has a fixed cost. While the routers are behind, the rows are stale anyway, so a tenant waits
 * until it has this many changes, or for this long.
 */
const WORTH_A_VISIT = 10_000;
const MAX_WAIT_MS = 30_000;

interface Loading {
  readonly plan: RunPlan;
  readonly state: State;
  readonly destinations: Destinations;
  readonly log: Log;
  readonly signal: AbortSignal;
  /** What the supervisor last said. `finishing` is set when no more batches will come. */
  readonly told: { readonly finishing: boolean; readonly routersBehind: boolean };
  readonly report: (error: string | null) => void;
}

/** Queues the tenants that are due, for as long as the process loads. */
export class Dispatcher {
  #fault: unknown;
  /** Each tenant as it stood when the run began to finish. */
  #atFinish: Map<string, TenantLoad> | undefined;
  #waitingSince = new Map<string, number>();
  #tidiedAt = 0;
  #paces = { readAt: -Infinity, byWarehouse: new Map<string, number>() };

  constructor(private readonly loading: Loading) {}

  async run(): Promise<void> {
    const { plan, state, destinations, log, signal, report } = this.loading;
    const { state_id: stateId } = await readMeta(state);
    const options = { state, stateId, destinations, exportEveryMs: plan.config.export_every, log, now: Date.now };
    const queue = await this.#openQueue((tenantId) => this.#drain(options, tenantId));
    try {
      for (let failures = 0; !signal.aborted && this.#fault === undefined; ) {
        try {
          const { finishing } = this.loading.told;
          const due = await this.#due(finishing);
          if (finishing && due.length === 0) break;
          await queue.add(due);
          await this.#tidy();
          failures = 0;
          report(null);
          const busy = this.loading.told.routersBehind && due.length > 0;
          await pause((busy ? 0 : TICK_MS) + 5 + Math.max(due.length, this.#waitingSince.size) / 4, signal);
        } catch (error) {
          if (isDiskFull(error) || (++failures >= MAX_FAILURES_ONCE && plan.mode !== "follow")) throw error;
          log.error({ failures }, `loading failed, and will resume: ${messageOf(error)}`);
          report(messageOf(error));
          await pause(backoffMs(failures), signal);
        }
      }
    } finally {
      await queue.close();
    }
    if (this.#fault !== undefined) throw this.#fault;
  }

  /** Spares a busy router that work. Most windows change the same index pages, which a longer wait copies only once. */
  async #tidy(): Promise<void> {
    if (!this.loading.told.routersBehind || Math.abs(Date.now() - this.#tidiedAt) < TIDY_EVERY_MS) return;
    await this.loading.state.tidy?.();
    this.#tidiedAt = Date.now();
  }

  async #openQueue(drain: DrainTenant): Promise<DrainQueue> {
    const { config } = this.loading.plan;
    if (config.state === undefined) return new LocalDrainQueue(config, drain);
    return (await import("./drain-jobs.js")).DrainJobs.open(config, config.state, drain, this.loading.log);
  }

  async #due(finishing: boolean): Promise<DueTenant[]> {
    const { plan, state } = this.loading;
    if (finishing && this.#atFinish === undefined) {
      await retryNow(state);
      this.#atFinish = new Map((await readLoads(state)).map((load) => [load.tenant.tenantId, load]));
    }
    const now = Date.now();
    const waiting = await readDueTenants(state, now, now - (plan.config.export_every ?? now));
    if (finishing) return waiting.filter((tenant) => isUnfinished(tenant, this.#atFinish?.get(tenant.tenant_id)));
    const paces = await this.#readPaces(now);
    const due = waiting.filter(
      ({ warehouse, waiting_since }) =>
        // Another machine's clock may be ahead.
        Math.abs(now - waiting_since) >= (paces.get(warehouse ?? "") ?? 0),
    );
    this.#waitingSince = new Map(due.map(({ tenant_id }) => [tenant_id, this.#waitingSince.get(tenant_id) ?? now]));
    if (!this.loading.told.routersBehind) return due;
    // DuckDB loads run on this machine. A burst of them would take the router's core.
    let spareCores = Math.max(1, availableParallelism() - 1);
    return due.filter(({ tenant_id, warehouse, pending_changes }) => {
      if (now - (this.#waitingSince.get(tenant_id) ?? now) >= MAX_WAIT_MS) return true;
      if (pending_changes < WORTH_A_VISIT) return false;
      return plan.config.warehouses.get(warehouse ?? "")?.type !== "duckdb" || spareCores-- > 0;
    });
  }

  /** Each warehouse's `load_every`. */
  async #readPaces(now: number): Promise<ReadonlyMap<string, number>> {
    if (Math.abs(now - this.#paces.readAt) < PACES_EVERY_MS) return this.#paces.byWarehouse;
    const { plan, state } = this.loading;
    const byWarehouse = await readPaces(state, plan.config);
    this.#paces = { readAt: now, byWarehouse };
    return byWarehouse;
  }

  async #drain(options: LoaderOptions, tenantId: string): Promise<void> {
    const { plan, log, signal } = this.loading;
    try {
      const failure = await drainTenant(options, tenantId);
      // A server's full disk blocks its tenants alone. This machine's stops the run.
      const server = plan.config.warehouses.get(failure?.warehouse ?? "")?.type ?? "duckdb";
      const isFull = failure !== undefined && isDiskFull(failure.error) && server === "duckdb";
      // A customer's server can answer with any error, and must not be able to stop the run.
      if (isFull && !(await ownsDestination(options.state, tenantId))) this.#fault = failure.error;
      this.#waitingSince.delete(tenantId);
    } catch (error) {
      // Not even the failure could be recorded.
      if (isDiskFull(error) || plan.config.state === undefined) this.#fault = error;
      log.error({ tenant: tenantId }, `loading failed: ${messageOf(error)}`);
      await pause(1000, signal);
    }
  }
}

/** A tenant gets one more try than it had had. Batches that other processes' routers go on making are left to those. */
function isUnfinished({ attempts, pending_changes, loaded_sequence }: DueTenant, was: TenantLoad | undefined): boolean {
  return (
    was !== undefined && attempts <= was.attempts && (pending_changes === 0 || loaded_sequence < was.last_sequence)
  );
}
