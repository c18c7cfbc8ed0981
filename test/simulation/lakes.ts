import { gunzipSync } from "node:zlib";
import type { Lake } from "../../src/lake/lake.js";
import type { LakePath } from "../../src/lake/paths.js";
import type { View } from "./histories.js";
import type { Version } from "./history-tables.js";
import type { Entry } from "./log.js";
import type { Mappings } from "./mappings.js";
import type { Oracle } from "./oracle.js";
import type { Policies } from "./policies.js";
import type { Stores } from "./rules.js";
import type { Tally } from "./tally.js";
import { isOrdered, type Traits } from "./traits.js";
import { Violation } from "./violation.js";

/** The marks of the values in each tenant's raw objects, failed packages and histories. No withheld value may be there. */
export async function readMarks(lake: Lake, versions: ReadonlyMap<string, readonly Version[]>, policies: Policies) {
  const marks = new Map<string, Set<string>>();
  const add = (tenant: string, mark: string) => marks.set(tenant, (marks.get(tenant) ?? new Set<string>()).add(mark));
  for (const area of ["raw/", "failed/"]) {
    for await (const path of lake.list(area as LakePath)) {
      const tenant = /tenant_id=(\w+)/.exec(path)[1];
      const object = await lake.get(path);
      const text = (path.endsWith(".gz") ? gunzipSync(object) : object).toString();
      if (!marks.has(tenant)) marks.set(tenant, new Set());
      policies.checkMasked(`${tenant}'s lake`, text);
      for (const [line, table, mark] of text.matchAll(/"table":"(\w+)".*"mark":"(m\d+)".*/g)) {
        policies.checkWithheld(`${tenant}'s lake`, table, line);
        add(tenant, mark);
      }
    }
  }
  for (const [tenant, all] of versions) {
    for (const { table, mark, text } of all) {
      policies.checkWithheld(`${tenant}'s history`, table, text, true);
      if (mark !== null) add(tenant, mark);
    }
  }
  return marks;
}

/** Once the stream is drained and the chores are done, a lake keeps nothing that was erased, purged or never its own. */
export function checkLakes(
  kept: ReadonlyMap<string, ReadonlySet<string>>,
  entries: readonly Entry[],
  oracle: Oracle,
  mappings: Mappings,
  has: Traits,
  tally: Tally,
) {
  const written = new Map(entries.toReversed().map((entry) => [entry.row?.values.mark, entry]));
  const lastArrival = Math.max(...entries.map(({ arrival }) => arrival));
  // Retraction is not promised across a failover that has not been accepted.
  const checksForeign = !has.failover && (has.retraction || (isOrdered(has) && !has.late_tables));

  for (const [tenant, marks] of kept) {
    if (mappings.erasedTenants.has(tenant)) throw new Violation("erasure: the lake keeps objects", tenant);
    for (const mark of marks) {
      const entry = written.get(mark);
      const { id, account } = entry.row;
      const wasOwned = (stores: Stores, view: Omit<View, "upTo">, last: number) => {
        for (let upTo = entry[view.by]; upTo <= last; upTo++) {
          if (oracle.entitledTo(id, mark, { ...view, upTo }) & stores) return true;
        }
        return false;
      };
      const [ever, purged] = [mappings.ever.of(tenant, account), mappings.purged.of(tenant, account)];
      if (purged !== 0) {
        tally.add("values checked after a purge");
        if (!wasOwned(ever & ~purged, { by: "arrival" }, lastArrival)) {
          throw new Violation("purge: the lake keeps a value", `${tenant} has ${id} ${mark}`);
        }
      }
      if (!checksForeign) continue;
      tally.add(isOrdered(has) ? "values checked in source order" : "retraction");
      // The product cannot tell when a move took place from an event that it cannot read.
      const wasOwn = (hidesInvalidFrom: number) => wasOwned(ever, { by: "order", hidesInvalidFrom }, entries.length);
      if (!wasOwn(Infinity) && !entries.some(({ isInvalid, order }) => isInvalid && wasOwn(order))) {
        throw new Violation("retraction: the lake keeps a foreign value", `${tenant} has ${id} ${mark}`);
      }
    }
  }
}
