import type { SealedBatch } from "../lake/batch.js";
import { Batch } from "../lake/batch.js";
import type { Delivery, Removal, Retraction } from "../model/delivery.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import type { Outbox } from "../ownership/window.js";

/** Gathers a window's deliveries into a batch for each tenant. */
export class BatchOutbox implements Outbox {
  /** The lines so far, before compression. */
  bytes = 0;
  readonly retractions: (readonly [tenantId: string, Retraction])[] = [];
  readonly #batches = new Map<string, Batch>();

  constructor(
    private readonly source: string,
    public maxBytes: number,
  ) {}

  get isFull(): boolean {
    return this.bytes >= this.maxBytes;
  }

  upsert(tenant: MappedTenant, row: Delivery): void {
    const batch = this.#batchOf(tenant);
    const { size } = batch;
    batch.upsert(row);
    this.bytes += batch.size - size;
  }

  remove(tenant: MappedTenant, row: Removal): void {
    const batch = this.#batchOf(tenant);
    const { size } = batch;
    batch.remove(row);
    this.bytes += batch.size - size;
  }

  retract({ tenantId }: MappedTenant, retraction: Retraction): void {
    this.retractions.push([tenantId, retraction]);
    this.bytes += RETRACTION_BYTES + (retraction.key?.length ?? 0);
  }

  async seal(): Promise<SealedBatch[]> {
    const batches = [...this.#batches.values()];
    const sealed: SealedBatch[] = [];
    for (let at = 0; at < batches.length; at += SEALED_AT_ONCE) {
      sealed.push(...(await Promise.all(batches.slice(at, at + SEALED_AT_ONCE).map((batch) => batch.seal()))));
    }
    return sealed;
  }

  #batchOf(tenant: MappedTenant): Batch {
    let batch = this.#batches.get(tenant.tenantId);
    if (batch === undefined) {
      batch = new Batch(tenant, this.source);
      this.#batches.set(tenant.tenantId, batch);
    }
    return batch;
  }
}

const RETRACTION_BYTES = 200;
/** Each compression takes 256 KB from the moment that it is asked for, and a window can have 10,000 batches. */
const SEALED_AT_ONCE = 64;
