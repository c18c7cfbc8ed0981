import PQueue from "p-queue";
import type { Config } from "../config/config.js";
import type { DueTenant } from "../state/tenant-loads.js";

/** The tenants that wait to be drained. The state stays the truth, so one that is lost here is only added again. */
export interface DrainQueue {
  /** A tenant that is queued, or is being drained, is not added twice. */
  add(tenants: readonly DueTenant[]): Promise<void>;
  /** Waits for the drains under way. */
  close(): Promise<void>;
}

/** Must not throw. */
export type DrainTenant = (tenantId: string) => Promise<void>;

/** For a tenant that has chores, but no warehouse. */
const OTHER_LANE = "other";
/** In place of a warehouse's name, which it cannot be. */
const OWNED = "(owned)";

/**
 * Each warehouse has its share of the loaders in a lane of its own, so one that hangs holds up no other. Tenants that
 * have failed wait in a second lane of their warehouse, so that they do not hold up their neighbours again.
 *
 * The warehouses that customers own have one tenant each, so they take turns in a single pair of lanes.
 */
export function lanesOf({ warehouses, loaders }: Config): Map<string, number> {
  const pair = (name: string, share: number): [string, number][] => [
    [`load-${name}`, share],
    [`retry-${name}`, Math.max(1, share >> 1)],
  ];
  const share = Math.max(1, Math.floor(loaders / warehouses.size));
  const configured = [...warehouses.keys()].flatMap((name) => pair(name, share));
  return new Map([...configured, ...pair(OWNED, loaders), [OTHER_LANE, 1]]);
}

export function laneOf({ warehouse, attempts }: DueTenant, lanes: ReadonlyMap<string, unknown>): string {
  if (warehouse === null) return OTHER_LANE;
  const kind = attempts === 0 ? "load" : "retry";
  return `${kind}-${lanes.has(`${kind}-${warehouse}`) ? warehouse : OWNED}`;
}

/** The queue of a single process. */
export class LocalDrainQueue implements DrainQueue {
  readonly #lanes: Map<string, PQueue>;
  readonly #running = new Set<string>();

  constructor(
    config: Config,
    private readonly drain: DrainTenant,
  ) {
    this.#lanes = new Map([...lanesOf(config)].map(([name, concurrency]) => [name, new PQueue({ concurrency })]));
  }

  /** These tenants replace those that were waiting, which may no longer be due. */
  async add(tenants: readonly DueTenant[]): Promise<void> {
    for (const lane of this.#lanes.values()) lane.clear();
    for (const tenant of tenants) {
      const { tenant_id } = tenant;
      if (this.#running.has(tenant_id)) continue;
      void this.#lanes.get(laneOf(tenant, this.#lanes))?.add(() => {
        this.#running.add(tenant_id);
        return this.drain(tenant_id).finally(() => this.#running.delete(tenant_id));
      });
    }
  }

  async close(): Promise<void> {
    await this.add([]);
    await Promise.all([...this.#lanes.values()].map((lane) => lane.onIdle()));
  }
}
