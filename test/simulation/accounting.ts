import { readSource } from "../../src/state/sources.js";
import type { Sql } from "../../src/state/sql.js";
import type { Pipeline } from "../support/pipeline.js";
import type { Oracle } from "./oracle.js";
import type { Traits } from "./traits.js";
import type { Delivery } from "./transport.js";
import { expectEqual, Violation } from "./violation.js";

/** Every message has one outcome, and each held one is really kept. Gives the counts, unless no router has started. */
export async function checkAccounting(sql: Sql) {
  const source = await readSource(sql, "kds");
  if (source === undefined) return undefined;
  const { counts, cursor } = source.progress;
  const { received, ...outcomes } = counts;
  expectEqual("accounting: the cursor and the count differ", received, Number(cursor));
  const total = Object.values(outcomes).reduce((sum, count) => sum + count, 0);
  expectEqual("accounting: the outcomes do not add up", total, received);
  const [kept] = await sql.tuples(
    `select count(*) - coalesce(sum(parked), 0), coalesce(sum(parked), 0), (select coalesce(sum(abs(events)), 0) from causes)
     from held_events`,
  );
  const { quarantined, parked } = counts;
  expectEqual("accounting: held events and their counts differ", kept, [quarantined, parked, quarantined + parked]);
  return counts;
}

/** A held record gives the line of its message, which is its place among the deliveries. */
export const deliveryOf = (record: { transport: object }, deliveries: readonly Delivery[]) =>
  deliveries[(record.transport as { line: number }).line - 1];

/** Once the stream is drained, only junk and the rows that the oracle cannot place are held. */
export async function checkFinalCounts(
  pipeline: Pipeline,
  deliveries: readonly Delivery[],
  oracle: Oracle,
  has: Traits,
  markedForDiscard: number,
) {
  const { received, parked, quarantined, duplicate, discarded } = await checkAccounting(pipeline.state);
  expectEqual("accounting: not every message was received", received, deliveries.length);
  // A marked event may be superseded before the router gets to it, and an erasure discards events too.
  if (discarded > markedForDiscard && !has.erasures) {
    throw new Violation("accounting: too many discards", `${discarded}, with ${markedForDiscard} asked for`);
  }

  let junk = 0;
  for (const record of parked + quarantined > 0 ? await pipeline.held() : []) {
    const { kind, entry } = deliveryOf(record, deliveries);
    if (kind === "junk") junk++;
    else if (!entry?.row || !oracle.mayBeHeld(entry.row.id, { by: "arrival", upTo: received })) {
      throw new Violation(
        "convergence: an event is still held",
        `${entry?.row?.id} #${entry?.order} as ${record.reason}`,
      );
    }
  }
  if (markedForDiscard === 0) {
    expectEqual("accounting: junk is not all kept", junk, deliveries.filter(({ kind }) => kind === "junk").length);
  }

  // An erased store's redeliveries may count as ignored, and an expired row's are held or make it a deleted row again.
  if (has.erasures || has.retention) return;
  const again = deliveries.filter(({ kind, entry }) => kind === "again" && !entry.isInvalid).length;
  // After a failover, a newer event of its row can overtake one in quarantine, which then is a duplicate too.
  const expected = has.failover ? Math.max(duplicate, again) : again;
  expectEqual("accounting: the redeliveries, and only they, are duplicates", duplicate, expected);
}
