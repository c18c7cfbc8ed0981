import { FatalError, messageOf } from "../base/errors.js";
import type { Lake } from "../lake/lake.js";
import { type Area, areaPrefix, type LakePath } from "../lake/paths.js";
import { compress } from "../lake/raw.js";
import { type RawLine, withoutLines } from "../lake/salvage.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import type { BatchRecord } from "../state/batches.js";
import type { Chore } from "../state/chores.js";
import { sameStore } from "../values/key-value.js";
import { forEachChange, nameOf } from "./changes.js";

/** With this many, the fault is the lake's, and each further object would wait for its deadline too. */
const MAX_FAILED_OBJECTS = 20;

/** Removes an area of a tenant's lake, and gives the number of objects. */
export async function emptyArea(lake: Lake, tenant: MappedTenant, area: Area): Promise<number> {
  let count = 0;
  let paths: LakePath[] = [];
  for await (const path of lake.list(areaPrefix(tenant, area))) {
    count++;
    if (paths.push(path) < 1000) continue;
    await lake.remove(paths);
    paths = [];
  }
  await lake.remove(paths);
  await lake.removeUnfinished(areaPrefix(tenant, area));
  return count;
}

/** Visits a tenant's raw objects and failed packages. One that fails holds up no other, and is named at the end. */
export async function forEachObject(
  lake: Lake,
  tenant: MappedTenant,
  visit: (path: LakePath, object: Buffer) => Promise<void>,
): Promise<void> {
  const failures: string[] = [];
  for (const area of ["raw", "failed"] as const) {
    await lake.removeUnfinished(areaPrefix(tenant, area));
    for await (const path of lake.list(areaPrefix(tenant, area))) {
      if (failures.length === MAX_FAILED_OBJECTS) break;
      try {
        const object = await lake.get(path);
        if (object !== undefined) await visit(path, object);
      } catch (error) {
        failures.push(`${lake.locate(path)} cannot be rewritten: ${messageOf(error)}`);
      }
    }
  }
  if (failures.length === 0) return;
  const others = failures.length > 1 ? ` At least ${failures.length - 1} more failed too.` : "";
  throw new FatalError(`${failures[0]}. Mend that, or remove the object.${others}`);
}

/** Tells the lines that the waiting batches cannot load without. */
export async function readNeededLines(
  lake: Lake,
  tenant: MappedTenant,
  pending: readonly BatchRecord[],
): Promise<(line: RawLine) => boolean> {
  const waiting = new Set(pending.map(({ id }) => id));
  const removedLater = new Set<string>();
  await forEachChange(lake, tenant, pending, (change) => {
    if (change.image === null) removedLater.add(structuredClone(nameOf(change)));
    else removedLater.delete(nameOf(change));
  });
  // A row may have passed to another of this tenant's stores since, and then its line is the only one to load.
  return ({ batch, source, ...row }: RawLine): boolean =>
    waiting.has(batch ?? "") && (row.op === "remove" || !removedLater.has(nameOf({ ...row, source: source ?? "" })));
}

interface Purging {
  readonly isNeeded: (line: RawLine) => boolean;
  /** Called before a damaged object is replaced by its legible lines, or removed if it has none. */
  readonly onDamaged: (path: LakePath, linesKept: number) => Promise<void>;
}

/**
 * Takes a store's lines out of a tenant's raw objects and failed packages, those that no batch names included.
 * Gives true if none had to be kept.
 */
export async function purgeStore(
  lake: Lake,
  tenant: MappedTenant,
  { source, account, store }: Extract<Chore, { kind: "purge" }>,
  { isNeeded, onDamaged }: Purging,
): Promise<boolean> {
  let complete = true;
  const unwanted = (line: RawLine): boolean => {
    if ((line.source ?? source) !== source || (line.account !== account && line.account !== "")) return false;
    if (!sameStore(line.store, store)) return false;
    const needed = isNeeded(line);
    complete &&= !needed;
    return !needed;
  };
  await emptyArea(lake, tenant, "load");
  await forEachObject(lake, tenant, async (path, object) => {
    const kept = path.endsWith(".jsonl.gz") ? await withoutLines(object, unwanted) : undefined;
    if (kept === undefined) return;
    if (kept.damaged) await onDamaged(path, kept.lines);
    if (kept.damaged && kept.lines === 0) await lake.remove([path]);
    else await lake.put(path, await compress(kept.text));
  });
  return complete;
}
