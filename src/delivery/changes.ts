import { FatalError } from "../base/errors.js";
import type { Lake } from "../lake/lake.js";
import { type LakePath, rawPath } from "../lake/paths.js";
import { decompress, type RawChange, RawReader } from "../lake/raw.js";
import type { RowName } from "../model/change.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import type { BatchRecord } from "../state/batches.js";

const READ_AHEAD = 8;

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
  lake: Lake,
  tenant: MappedTenant,
  batches: readonly BatchRecord[],
  take: (change: RawChange) => void,
): Promise<void> {
  const reader = new RawReader(tenant);
  for (let at = 0; at < batches.length; at += READ_AHEAD) {
    const reading = batches.slice(at, at + READ_AHEAD).map((batch) => readObject(lake, tenant, batch));
    for (const { id, path, text } of await Promise.all(reading)) {
      if (text === undefined || !reader.read(text, id, take))
        throw new UnreadableBatch(lake, tenant, path, "is damaged");
    }
  }
}

/** The text is undefined if the object is damaged. */
async function readObject(
  lake: Lake,
  tenant: MappedTenant,
  { id, former }: BatchRecord,
): Promise<{ id: string; path: LakePath; text: string | undefined }> {
  for (const owner of former ? [former, tenant] : [tenant]) {
    const path = rawPath(owner, id);
    const object = await lake.get(path);
    if (object !== undefined) return { id, path, text: await decompress(object) };
  }
  throw new UnreadableBatch(lake, tenant, rawPath(tenant, id), "is not in the lake");
}

/** The last change of each row. */
export async function collapse(
  lake: Lake,
  tenant: MappedTenant,
  batches: readonly BatchRecord[],
): Promise<RawChange[]> {
  const byScope = new Map<string, Map<string, RawChange>>();
  await forEachChange(lake, tenant, batches, (change) => {
    let byKey = byScope.get(change.scope);
    if (byKey === undefined) {
      byKey = new Map();
      byScope.set(change.scope, byKey);
    }
    change.earlier = byKey.get(change.key);
    byKey.set(change.key, change);
  });
  return [...byScope.values()].flatMap((byKey) => [...byKey.values()]);
}
