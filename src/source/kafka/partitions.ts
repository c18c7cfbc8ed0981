import type { Schemas } from "./avro/schemas.js";
import { type Cluster, idOf, nameOf, type Read } from "./cluster.js";
import { advance, type Cursor } from "./cursor.js";
import { Merge } from "./merge.js";
import { Partition, type Pending } from "./partition.js";
import { patiently } from "./resume.js";

const BUFFER_BYTES = 32 * 1024 * 1024;
const MIN_SHARE_BYTES = 32 * 1024;
const MAX_SHARE_BYTES = 1024 * 1024;

/** All of a source's partitions, kept in step with the cluster. */
export class Partitions {
  readonly all: Partition[];
  readonly merge: Merge<Pending, Partition> = new Merge();
  readonly schemas: Schemas | undefined;
  readonly #cluster: Cluster;
  readonly #resumedFrom: Cursor;

  constructor(cluster: Cluster, reads: readonly Read[], cursor: Cursor, schemas: Schemas | undefined) {
    this.schemas = schemas;
    this.#cluster = cluster;
    this.#resumedFrom = cursor;
    this.all = reads.map(({ ref, offset }) => new Partition(ref, offset, this.merge, schemas));
  }

  /** What one partition may hold as fetched, and again as unpacked. */
  get shareBytes(): number {
    return Math.max(MIN_SHARE_BYTES, Math.min(MAX_SHARE_BYTES, Math.floor(BUFFER_BYTES / this.all.length)));
  }

  /**
   * Reads ahead in some partitions, and in all if that brings a new stream into sight, as the others may have an earlier event of it.
   * Gives a partition that needs a fetch or a schema first.
   */
  lookAhead(some: readonly Partition[], until: "enough" | "full"): Partition | undefined {
    const { shareBytes, merge } = this;
    for (let partitions = some; ; partitions = this.all) {
      const { streams } = merge;
      for (const partition of partitions) if (!partition.lookAhead(shareBytes, until)) return partition;
      if (merge.streams === streams) return undefined;
    }
  }

  cursor(): Cursor {
    return advance(this.#resumedFrom, this.all);
  }

  /** Finds new topics and partitions, then where every partition ends. */
  survey(): Promise<void> {
    return patiently(async () => {
      await this.#locate();
      const endOf = await this.#cluster.offsets(
        this.all.map(({ ref }) => ref),
        "end",
      );
      for (const partition of this.all) {
        const end = endOf(partition.ref);
        if (end < partition.end) throw new Error(`Kafka partition ${nameOf(partition.ref)} has become shorter.`);
        [partition.settledEnd, partition.end] = [partition.end, end];
      }
    });
  }

  /**
   * Fetches for `needy`, and for all others that have room. Says whether `needy` got anything. It goes first, as an
   * older broker reads tiered storage for one partition of a fetch. A newer one starts a read for each, and fails
   * those that overflow its queue. So another partition's error counts only once that partition is the needy one.
   */
  async fetch(needy: Partition): Promise<boolean> {
    const wanted = [needy, ...this.all.filter((partition) => partition !== needy && partition.canFetch)];
    const results = await patiently(async (attempt) => {
      if (attempt > 1) await this.#locate();
      const reads = wanted.map(({ ref, unpackedTo }, at) => ({ ref, offset: unpackedTo, optional: at > 0 }));
      return this.#cluster.fetch(reads, this.shareBytes);
    });
    const byId = new Map(wanted.map((partition) => [idOf(partition.ref), partition]));
    for (const fetched of results) byId.get(idOf(fetched))?.receive(fetched);
    return !needy.canFetch;
  }

  /** A loss throws a plain error here. The source is then opened again, and judges it by the committed cursor. */
  async #locate(): Promise<void> {
    const refs = new Map((await this.#cluster.partitions()).map((ref) => [nameOf(ref), ref]));
    for (const partition of this.all) {
      const ref = refs.get(nameOf(partition.ref));
      if (ref?.topicId !== partition.ref.topicId) throw new Error(`Kafka topic ${partition.ref.topic} was deleted.`);
      partition.ref = ref;
      refs.delete(nameOf(ref));
    }
    // These were made since the source opened, so all their records are wanted.
    for (const ref of refs.values()) this.all.push(new Partition(ref, 0, this.merge, this.schemas));
  }
}
