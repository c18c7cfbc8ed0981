import { setTimeout as sleep } from "node:timers/promises";
import type { KafkaSourceConfig } from "../../config/kafka-source.js";
import type { Message } from "../../model/message.js";
import type { Chunk, Source, SourceContext } from "../source.js";
import { openSchemas } from "./avro/open.js";
import { type Evidence, type Outcome, Strays } from "./avro/strays.js";
import { Cluster, FETCH_WAIT_MS, nameOf, type Read } from "./cluster.js";
import { advance, formatCursor, parseEvidence } from "./cursor.js";
import { LagReporter } from "./lag.js";
import type { Partition } from "./partition.js";
import { Partitions } from "./partitions.js";
import { resume } from "./resume.js";

export { probeKafka } from "./probe.js";

const CHUNK_MESSAGES = 2000;
const CHUNK_BYTES = 2 * 1024 * 1024;
const POLL_MS = 200;
const SETTLE_MS = 50;
/** How long a read goes on past its own wait for a fetch. */
const OVERTIME_MS = 1000;
const STALL_LIMIT_MS = 120_000;
const FLUSH_LIMIT_MS = 5000;

interface Taken extends Read {
  readonly message: Message;
  readonly evidence: Evidence | undefined;
}

/** An Avro value that cannot be read is next, and may or may not be quarantined. */
interface Doubt {
  readonly where: string;
  readonly outcome: Outcome;
}

/** Why the merge stopped. A partition has records, or needs schemas, that must be fetched first. */
type Stop = "full" | "empty" | "unsettled" | Partition | Doubt;

/**
 * Merges partitions by source position. A record is given out only after a survey that began once the record was
 * known to exist, and only with its stream's next event in sight in every partition that had one by then. So whatever
 * the broker had before it, in any topic, has been compared with it.
 */
class KafkaSource implements Source {
  readonly #cluster: Cluster;
  readonly #partitions: Partitions;
  readonly #lag: LagReporter;
  readonly #strays: Strays;
  #confirmedStray: Outcome | undefined;
  #fetching: Promise<boolean> | undefined;
  #stalledSince: number | undefined;
  #surveyedAt = 0;

  constructor(cluster: Cluster, partitions: Partitions, lag: LagReporter, strays: Strays) {
    this.#cluster = cluster;
    this.#partitions = partitions;
    this.#lag = lag;
    this.#strays = strays;
  }

  async read(waitMs: number): Promise<Chunk> {
    const deadline = performance.now() + waitMs;
    const before = this.#partitions.cursor();
    const taken: Taken[] = [];
    const drained = await this.#fill(taken, deadline);
    return {
      messages: taken.map(({ message }) => message),
      drained,
      cursorAfter: (count): string => formatCursor(advance(before, taken.slice(0, count)), taken[count - 1]?.evidence),
    };
  }

  async committed(cursor: string | null): Promise<void> {
    if (cursor !== null) this.#lag.report(cursor);
  }

  async close(): Promise<void> {
    await Promise.race([this.#lag.flush(), sleep(FLUSH_LIMIT_MS, undefined, { ref: false })]);
    this.#cluster.close();
  }

  /** Gathers one chunk. Says whether a survey of this call found nothing beyond it. */
  async #fill(taken: Taken[], deadline: number): Promise<boolean> {
    const pause = (ms: number): Promise<void> => sleep(Math.max(0, Math.min(ms, deadline - performance.now())));
    const room = { bytes: CHUNK_BYTES };
    let surveyed = false;
    for (;;) {
      const stop = this.#merge(taken, room);
      if (stop === "full") return false;
      if (typeof stop === "object") {
        if ("outcome" in stop || stop.neededSchemas.length > 0) {
          if (taken.length > 0) return false;
          await this.#askRegistry(stop);
          continue;
        }
        if (await this.#fetchUntil(stop, deadline + OVERTIME_MS)) continue;
        if (taken.length > 0 || performance.now() >= deadline) return false;
        await pause(POLL_MS);
        continue;
      }
      const late = performance.now() >= deadline;
      if (stop === "empty" && surveyed && (taken.length > 0 || late)) return true;
      if (stop === "unsettled" && taken.length > 0) return false;
      if (taken.length === 0)
        await pause(this.#surveyedAt + (stop === "empty" ? POLL_MS : SETTLE_MS) - performance.now());
      this.#surveyedAt = performance.now();
      await this.#partitions.survey();
      surveyed = true;
    }
  }

  #merge(taken: Taken[], room: { bytes: number }): Stop {
    const partitions = this.#partitions;
    const { all, merge } = partitions;
    let needy = partitions.lookAhead(all, "enough");
    while (needy === undefined) {
      const partition = merge.next();
      const head = partition?.ahead.head;
      if (partition === undefined || head === undefined) return "empty";
      if (taken.length >= CHUNK_MESSAGES || room.bytes <= 0) return "full";
      if (head.offset >= partition.settledEnd) return "unsettled";
      const { avro } = head;
      if (avro !== undefined) {
        if (!this.#strays.passes(avro) && avro !== this.#confirmedStray) {
          // The values that follow tell whether this one is a stray.
          const where = `offset ${head.offset} of ${nameOf(partition.ref)}`;
          return partitions.lookAhead(all, "full") ?? { where, outcome: avro };
        }
        this.#strays.note(avro);
      }
      partition.take();
      needy = partitions.lookAhead([partition], "enough");
      taken.push({
        message: head.message,
        ref: partition.ref,
        offset: partition.offset,
        evidence: this.#strays.evidence,
      });
      room.bytes -= head.bytes;
    }
    return needy;
  }

  /** The read waits for this to its end. One that came back empty meanwhile would clear the source's last error. */
  async #askRegistry(stop: Partition | Doubt): Promise<void> {
    const { all, schemas } = this.#partitions;
    if (!("outcome" in stop)) return schemas?.load(stop.neededSchemas);
    const ahead = all.flatMap((partition) => partition.ahead.records.flatMap(({ avro }) => avro ?? []));
    await this.#strays.confirm(stop.where, stop.outcome, ahead);
    this.#confirmedStray = stop.outcome;
  }

  /**
   * Whether a fetch brought records by `deadline`. One from tiered storage can take many seconds, in which the router
   * must still commit, and stop when asked. So a slow fetch is left running, and the next read waits for the same one.
   */
  async #fetchUntil(partition: Partition, deadline: number): Promise<boolean> {
    this.#fetching ??= this.#fetch(partition);
    const timeUp = sleep(Math.max(0, deadline - performance.now()), undefined, { ref: false });
    const brought = await Promise.race([this.#fetching, timeUp]);
    if (brought === undefined) return false;
    this.#fetching = undefined;
    return brought;
  }

  /** False while the partition's next records are in an open transaction, or tiered storage is too slow with them. */
  async #fetch(partition: Partition): Promise<boolean> {
    if (await this.#partitions.fetch(partition)) {
      this.#stalledSince = undefined;
      return true;
    }
    this.#stalledSince ??= performance.now();
    if (performance.now() - this.#stalledSince < STALL_LIMIT_MS) return false;
    throw new Error(explainStall(partition));
  }
}

function explainStall(partition: Partition): string {
  const where = `offset ${partition.unpackedTo} of ${nameOf(partition.ref)}`;
  const howLong = `${STALL_LIMIT_MS / 1000} s`;
  return partition.awaitsTransaction
    ? `An open transaction at ${where} has held up the source for ${howLong}. ` +
        "If its producer is gone, abort it with kafka-transactions.sh."
    : `Kafka has records at ${where}, but has sent none for ${howLong}. If the topic uses tiered storage, check the ` +
        "remote store and its fetch quota. From Kafka 3.8, raise the broker's remote.fetch.max.wait.ms, up to " +
        `${FETCH_WAIT_MS}.`;
}

export async function openKafkaSource(config: KafkaSourceConfig, context: SourceContext): Promise<Source> {
  const cluster = new Cluster(config);
  try {
    const { reads, cursor } = await resume(cluster, context, config.accept_gap);
    const absent = config.topics?.filter((topic) => !cursor.has(topic)) ?? [];
    if (absent.length > 0 || reads.length === 0) {
      const what = absent.length > 0 ? `named ${absent.join(", ")}` : "that matches topic_pattern";
      context.log.warn({ source: context.name }, `Kafka has no topic ${what} yet. It will be read once it exists.`);
    }
    const lag = new LagReporter(cluster, config.group_id ?? `tenant-cdc-${context.name}`, context);
    const schemas = await openSchemas(config);
    const strays = new Strays(schemas, config.quarantine_schema_ids ?? [], parseEvidence(context.cursor, context.name));
    return new KafkaSource(cluster, new Partitions(cluster, reads, cursor, schemas), lag, strays);
  } catch (error) {
    cluster.close();
    throw error;
  }
}
