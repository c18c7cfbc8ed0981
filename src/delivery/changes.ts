import { FatalError } from "../base/errors.js";
import type { Lake } from "../lake/lake.js";
import { type BatchLines, commitTimeOf, entryOf, LineReader, type RawChange } from "../lake/lines.js";
import { type LakePath, rawPath } from "../lake/paths.js";
import { type BatchBody, decompress, splitBatches } from "../lake/raw.js";
import type { RowName } from "../model/change.js";
import type { HistoryEntry } from "../model/history.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import { type BatchRecord, readBatches, readBodies } from "../state/batches.js";
import type { Sql } from "../state/sql.js";

const READ_AHEAD = 8;
/** One load takes no more lines than this, unless they are a single batch. */
export const MAX_LOAD_BYTES: number = 8 * 1024 * 1024;

/** A batch is in the state until it has been written to the lake. */
export interface BatchStores {
  readonly state: Sql;
  readonly lake: Lake;
}

/** A batch cannot be loaded from its raw object. The images in the state still hold all that it did. */
export class UnreadableBatch extends FatalError {
  constructor(
    lake: Lake,
    { tenantId }: MappedTenant,
    readonly path: LakePath,
    fault: string,
  ) {
    const cure = `Put a sound copy there, or run "tenant-cdc rebuild ${tenantId}", which does not need it.`;
    super(`The raw object ${lake.locate(path)} ${fault}. ${cure}`);
  }
}

export function nameOf({ source, account, table, key }: RowName): string {
  return `${source}\n${account}\n${table}\n${key}`;
}

/** Reads the changes of a tenant's batches, in order. */
export async function forEachChange(
  stores: BatchStores,
  tenant: MappedTenant,
  batches: readonly BatchRecord[],
  take: (change: RawChange) => void,
): Promise<void> {
  const reader = new LineReader();
  const finder = new BatchFinder(stores, tenant);
  for (let at = 0; at < batches.length; at += READ_AHEAD) {
    for (const { lines, damaged } of await finder.find(batches.slice(at, at + READ_AHEAD))) {
      if (lines === undefined || !reader.read(lines, take)) throw damaged();
    }
  }
}

interface Found {
  /** Undefined if the batch is damaged. */
  readonly lines: BatchLines | undefined;
  /** Makes the error that says where the damage is. */
  readonly damaged: () => Error;
}

interface RawObject {
  readonly path: LakePath;
  readonly batches: ReadonlyMap<string, BatchLines>;
}

/** Finds one tenant's batches, in the state or else in the lake. */
class BatchFinder {
  /** The object that was read last for each source, since the source's next batch is most likely in it too. */
  readonly #last = new Map<string, { readonly name: string; readonly reading: Promise<RawObject> }>();

  constructor(
    private readonly stores: BatchStores,
    private readonly tenant: MappedTenant,
  ) {}

  async find(batches: readonly BatchRecord[]): Promise<Found[]> {
    const bodies = await readBodies(this.stores.state, this.tenant.tenantId, batches);
    return Promise.all(
      batches.map((batch) => {
        const body = bodies.get(batch.sequence);
        return body === undefined ? this.#inLake(batch) : this.#inState(batch, body);
      }),
    );
  }

  async #inState({ id, source }: BatchRecord, { shapes, lines }: BatchBody): Promise<Found> {
    const text = await decompress(lines);
    const cure = `Run "tenant-cdc rebuild ${this.tenant.tenantId}", which does not need it.`;
    return {
      lines: text === undefined ? undefined : { source, shapes: JSON.parse(shapes), text },
      damaged: () => new FatalError(`Batch ${id} is damaged in the state. ${cure}`),
    };
  }

  async #inLake(batch: BatchRecord): Promise<Found> {
    const { state, lake } = this.stores;
    const { tenant_id, sequence, source, id } = batch;
    // The batch may have left the state only since its record was read.
    const [current] = batch.object === null ? await readBatches(state, tenant_id, sequence - 1, 1) : [batch];
    const name = current?.id === id ? current.object : null;
    if (name === null) throw new Error(`batch ${id} was erased or forgotten while it was being read. Try again`);
    let last = this.#last.get(source);
    if (last?.name !== name) {
      last = { name, reading: this.#readObject(name, current?.former) };
      this.#last.set(source, last);
    }
    const { path, batches } = await last.reading;
    return { lines: batches.get(id), damaged: () => new UnreadableBatch(lake, this.tenant, path, "is damaged") };
  }

  async #readObject(name: string, former: MappedTenant | undefined): Promise<RawObject> {
    const { tenant, stores } = this;
    for (const owner of former ? [former, tenant] : [tenant]) {
      const path = rawPath(owner, name);
      const object = await stores.lake.get(path);
      if (object !== undefined) return { path, batches: await splitBatches(tenant, object) };
    }
    throw new UnreadableBatch(stores.lake, tenant, rawPath(tenant, name), "is not in the lake");
  }
}

/** What some batches come to. */
export interface Collapsed {
  /** The last of each row. */
  readonly changes: RawChange[];
  readonly history: HistoryEntry[];
  /** By table, the commit time of its last line that has one. */
  readonly changedAt: Map<string, number>;
}

interface ScopeChanges {
  readonly byKey: Map<string, RawChange>;
  readonly inOrder: RawChange[];
}

export async function collapse(
  stores: BatchStores,
  tenant: MappedTenant,
  batches: readonly BatchRecord[],
): Promise<Collapsed> {
  const history: HistoryEntry[] = [];
  const byScope = new Map<string, ScopeChanges>();
  await forEachChange(stores, tenant, batches, (change) => {
    if (change.isHistory) history.push(entryOf(change));
    let scope = byScope.get(change.scope);
    if (scope === undefined) {
      scope = { byKey: new Map(), inOrder: [] };
      byScope.set(change.scope, scope);
    }
    change.earlier = scope.byKey.get(change.key);
    scope.byKey.set(change.key, change);
    scope.inOrder.push(change);
  });
  const changedAt = new Map<string, number>();
  for (const { inOrder } of byScope.values()) {
    const last = inOrder.findLast(({ line }) => commitTimeOf(line) !== undefined);
    if (last) changedAt.set(last.table, Math.max(commitTimeOf(last.line) ?? 0, changedAt.get(last.table) ?? 0));
  }
  return { changes: [...byScope.values()].flatMap(({ byKey }) => [...byKey.values()]), history, changedAt };
}

const MAX_LOAD_BATCHES = 1000;

/** The tenant's next batches, as many as one load takes. The same waiting batches always group alike. */
export async function readGroup(state: Sql, tenantId: string, after: number): Promise<BatchRecord[]> {
  let bytes = 0;
  return (await readBatches(state, tenantId, after, MAX_LOAD_BATCHES)).filter(({ size }, at) => {
    bytes += size;
    return at === 0 || bytes <= MAX_LOAD_BYTES;
  });
}
