import { createHash } from "node:crypto";
import pRetry from "p-retry";
import { FatalError } from "../../base/errors.js";
import type { SourceContext } from "../source.js";
import { type Cluster, nameOf, type Read } from "./cluster.js";
import { advance, type Cursor, parseCursor } from "./cursor.js";
import { isPassing } from "./faults.js";

const ATTEMPTS = 6;
const GAPS_SHOWN = 5;

/** Waits out the moment in which a new or moved partition has no leader. */
export function patiently<T>(action: (attempt: number) => Promise<T>): Promise<T> {
  return pRetry(action, { retries: ATTEMPTS - 1, minTimeout: 100, shouldRetry: ({ error }) => isPassing(error) });
}

/** Where each partition resumes, what the cursor then is, and what the broker has lost since. */
async function findStarts(cluster: Cluster, saved: Cursor): Promise<{ reads: Read[]; cursor: Cursor; gaps: string[] }> {
  const refs = await cluster.partitions();
  const [startOf, endOf] = await Promise.all([cluster.offsets(refs, "start"), cluster.offsets(refs, "end")]);
  const ids = new Map(refs.map(({ topic, topicId }) => [topic, topicId]));
  const gaps: string[] = [];
  // A topic that has left the configuration keeps its offsets, in case it comes back.
  const kept = new Map(saved);
  for (const [topic, { id }] of saved) {
    if (!cluster.selects(topic) || ids.get(topic) === id) continue;
    gaps.push(`topic ${topic} ${ids.has(topic) ? "was deleted and made again" : "is gone, or hidden from this user"}`);
    kept.delete(topic);
  }
  const reads = refs.map((ref): Read => {
    const [start, end] = [startOf(ref), endOf(ref)];
    const offsets = kept.get(ref.topic)?.offsets;
    const offset = offsets === undefined ? start : (offsets[ref.index] ?? 0);
    if (offset >= start && offset <= end) return { ref, offset };
    gaps.push(
      offset < start
        ? `offsets ${offset} to ${start - 1} of ${nameOf(ref)} were deleted before they were read`
        : `${nameOf(ref)} was read up to offset ${offset}, but now ends at ${end}`,
    );
    return { ref, offset: start };
  });
  return { reads, cursor: advance(kept, reads), gaps };
}

/** Checks the state's cursor against the cluster. Lost events stop the source until someone accepts the loss. */
export async function resume(
  cluster: Cluster,
  context: SourceContext,
  acceptedGap: string | undefined,
): Promise<{ reads: Read[]; cursor: Cursor }> {
  const saved = parseCursor(context.cursor, context.name);
  const { reads, cursor, gaps } = await patiently(() => findStarts(cluster, saved));
  if (gaps.length === 0) return { reads, cursor };
  // The code names this cursor, so a setting that is left behind accepts no later loss.
  const code = `gap-${createHash("sha256").update(String(context.cursor)).digest("hex").slice(0, 10)}`;
  const more = gaps.length > GAPS_SHOWN ? `; and ${gaps.length - GAPS_SHOWN} more` : "";
  const lost = `${gaps.slice(0, GAPS_SHOWN).join("; ")}${more}`;
  if (acceptedGap !== code) {
    throw new FatalError(
      `Source ${context.name} may have lost events: ${lost}. Check that brokers names the right cluster. ` +
        `To go on from what Kafka still has, set "accept_gap: ${code}" on the source, ` +
        "then have Debezium snapshot those tables again.",
    );
  }
  context.log.warn({ source: context.name }, `Going on past a gap, as accept_gap allows: ${lost}`);
  return { reads, cursor };
}
