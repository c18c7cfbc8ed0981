import { FatalError } from "../../../base/errors.js";
import type { KafkaSourceConfig } from "../../../config/kafka-source.js";
import { type Cluster, idOf, nameOf, type PartitionRef } from "../cluster.js";
import { Merge } from "../merge.js";
import { Partition } from "../partition.js";
import { openSchemas } from "./open.js";
import type { Schemas } from "./schemas.js";
import { describeUnread } from "./strays.js";

const MAX_TOPICS = 20;
/** More than one, as the very last may be a tombstone or a transaction's marker. */
const RECORDS = 5;
const BYTES = 256 * 1024;

type EndOf = (ref: PartitionRef) => number;

/** One partition each of some topics, with its last records read ahead. */
async function sample(
  cluster: Cluster,
  refs: readonly PartitionRef[],
  endOf: EndOf,
  schemas?: Schemas,
): Promise<Partition[]> {
  const startOf = await cluster.offsets(refs, "start");
  const byTopic = new Map(refs.filter((ref) => startOf(ref) < endOf(ref)).map((ref) => [ref.topic, ref]));
  const reads = [...byTopic.values()]
    .slice(0, MAX_TOPICS)
    .map((ref) => ({ ref, offset: Math.max(startOf(ref), endOf(ref) - RECORDS), optional: true }));
  const results = new Map((await cluster.fetch(reads, BYTES)).map((fetched) => [idOf(fetched), fetched]));
  const partitions: Partition[] = [];
  for (const { ref, offset } of reads) {
    const fetched = results.get(idOf(ref));
    if (fetched === undefined) continue;
    const partition = new Partition(ref, offset, new Merge(), schemas);
    partition.end = endOf(ref);
    partition.receive(fetched);
    while (!partition.lookAhead(BYTES, "full") && partition.neededSchemas.length > 0)
      await schemas?.load(partition.neededSchemas);
    partitions.push(partition);
  }
  return partitions;
}

/**
 * Tries the registry on the newest records, since a wrong one answers as well as the right one does. Throws if a topic
 * has Avro values and none can be read. Undefined for a source that has no registry and needs none.
 */
export async function probeAvro(
  cluster: Cluster,
  config: KafkaSourceConfig,
  refs: readonly PartitionRef[],
  endOf: EndOf,
): Promise<string | undefined> {
  const schemas = await openSchemas(config);
  await schemas?.registry.greet();
  let topics = 0;
  for (const { ref, ahead } of await sample(cluster, refs, endOf, schemas)) {
    if (ahead.records.some(({ avro }) => avro !== undefined && avro.problem === undefined)) {
      topics++;
      continue;
    }
    const bad = ahead.records.findLast(({ avro }) => avro && !config.quarantine_schema_ids?.includes(avro.schema.id));
    if (bad?.avro) throw new FatalError(describeUnread(`offset ${bad.offset} of ${nameOf(ref)}`, bad.avro));
  }
  if (schemas === undefined) return undefined;
  return topics > 0
    ? `the schema registry reads the newest Avro of ${topics} topic(s)`
    : "the schema registry answers, but no Avro record was found to try it on";
}
