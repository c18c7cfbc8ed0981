import type { Entry } from "./log.js";
import type { Random } from "./random.js";
import type { Traits } from "./traits.js";

export type Delivery =
  | { readonly kind: "first" | "again"; readonly entry: Entry; readonly body: string }
  | { readonly kind: "noise" | "junk"; readonly entry?: undefined; readonly body: string };

/**
 * Adds entries to `deliveries`, each at least once, and notes their arrival. Each partition keeps its order, and any may
 * rewind.
 */
export function deliver(entries: readonly Entry[], deliveries: Delivery[], has: Traits, random: Random) {
  const partitionOf = ({ table, row }: Entry) =>
    has.by_key ? (row?.id ?? table.name) : has.by_table ? table.name : "";
  const byName = new Map<string, { entries: Entry[]; next: number; furthest: number }>();
  for (const entry of entries) {
    if (entry.body === undefined) continue;
    if (!byName.has(partitionOf(entry))) byName.set(partitionOf(entry), { entries: [], next: 0, furthest: 0 });
    byName.get(partitionOf(entry)).entries.push(entry);
  }
  const partitions = [...byName.values()];
  for (let rewinds = has.redelivery ? random.between(1, 3) : 0; ; ) {
    const open = partitions.filter(({ entries, next }) => next < entries.length);
    if (open.length === 0) break;
    const partition = random.pick(open);
    const entry = partition.entries[partition.next];
    deliveries.push({ kind: partition.next++ < partition.furthest ? "again" : "first", entry, body: entry.body });
    entry.arrival = Math.min(entry.arrival, deliveries.length);
    partition.furthest = Math.max(partition.furthest, partition.next);
    if (rewinds > 0 && random.chance(0.08)) {
      rewinds--;
      partition.next = Math.max(0, partition.next - random.between(1, 10));
    }
    if (random.chance(0.03)) deliveries.push({ kind: "noise", body: random.pick(["null", '{"ts_ms":1}']) });
    if (random.chance(0.02)) deliveries.push({ kind: "junk", body: entry.body.slice(0, random.between(1, 60)) });
  }
  // A cascade becomes known with the delete that causes it.
  for (const [at, entry] of entries.entries()) if (entry.body === undefined) entry.arrival = entries[at - 1].arrival;
}
