import { FatalError, messageOf } from "../../base/errors.js";
import type { KafkaSourceConfig } from "../../config/kafka-source.js";
import { probeAvro } from "./avro/probe.js";
import { Cluster } from "./cluster.js";
import { patiently } from "./resume.js";

async function probe(cluster: Cluster, config: KafkaSourceConfig): Promise<string> {
  const refs = await cluster.partitions();
  const topics = new Set(refs.map(({ topic }) => topic));
  const absent = config.topics?.filter((topic) => !topics.has(topic)) ?? [];
  if (topics.size === 0) {
    const what = absent.length > 0 ? `named ${absent.join(", ")}` : "whose whole name matches topic_pattern";
    throw new FatalError(
      `Kafka shows this user no topic ${what}. Debezium names a topic PREFIX.SCHEMA.TABLE, and makes it at the ` +
        "table's first event. Check the names, the connector, and that the user has Describe on the topics.",
    );
  }
  // A fetch at the end reads nothing, but takes the same right and the same brokers as a real one.
  const endOf = await cluster.offsets(refs, "end");
  await cluster.fetch(
    refs.map((ref) => ({ ref, offset: endOf(ref) })),
    1,
  );
  const waiting = absent.length > 0 ? `; not there yet: ${absent.join(", ")}` : "";
  const avro = await probeAvro(cluster, config, refs, endOf);
  return `can read ${refs.length} partition(s) of ${topics.size} topic(s)${waiting}${avro ? `; ${avro}` : ""}`;
}

/** Says what the source can read, and changes nothing. Throws a `FatalError` that says what to mend. */
export async function probeKafka(config: KafkaSourceConfig): Promise<string> {
  const cluster = new Cluster(config);
  try {
    return await patiently(() => probe(cluster, config));
  } catch (error) {
    throw error instanceof FatalError ? error : new FatalError(messageOf(error), { cause: error });
  } finally {
    cluster.close();
  }
}
