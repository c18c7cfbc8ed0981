import PQueue from "p-queue";
import { messageOf } from "../base/errors.js";
import { expiryIntervalOf } from "../base/retention.js";
import { expireObjects } from "../delivery/expiry.js";
import type { Stores } from "../delivery/stores.js";
import { finishRowErasures } from "../state/row-erasures.js";
import { readLoads } from "../state/tenant-loads.js";
import { pause } from "./backoff.js";

const TICK_MS = 1000;

/** The work of a loading process that is no one tenant's load: ending erasures of rows, and expiring old objects. */
export class Housekeeping {
  #expiredAt = -Infinity;

  constructor(
    private readonly stores: Stores,
    private readonly retainMs: number | undefined,
  ) {}

  /** For a run that follows its sources. A failure is logged, and the work is tried again when it is next due. */
  async repeat(until: AbortSignal): Promise<void> {
    while (!until.aborted) {
      await this.once(until).catch(async (error: unknown) => {
        this.stores.log.error(`housekeeping failed, and will resume: ${messageOf(error)}`);
        await pause(30 * TICK_MS, until);
      });
      await pause(TICK_MS, until);
    }
  }

  async once(signal: AbortSignal): Promise<void> {
    const { stores, retainMs } = this;
    await finishRowErasures(stores.state);
    if (retainMs === undefined || Date.now() - this.#expiredAt < expiryIntervalOf(retainMs)) return;
    this.#expiredAt = Date.now();
    const loads = (await readLoads(stores.state)).filter(({ last_sequence, erased }) => last_sequence > 0 && !erased);
    const expire = async (tenant: string): Promise<void> => {
      try {
        const objects = signal.aborted ? 0 : await expireObjects(stores, tenant, this.#expiredAt - retainMs);
        if (objects > 0) stores.log.debug({ tenant, objects }, "expired");
      } catch (error) {
        stores.log.error({ tenant }, `old objects cannot be removed from the lake: ${messageOf(error)}`);
      }
    };
    await new PQueue({ concurrency: 8 }).addAll(
      loads.map(
        ({ tenant }) =>
          () =>
            expire(tenant.tenantId),
      ),
    );
  }
}
