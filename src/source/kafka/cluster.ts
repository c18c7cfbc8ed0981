import {
  apiVersionsV3,
  findCoordinatorV4,
  listOffsetsV7,
  metadataV12,
  offsetCommitV8,
  ProtocolError,
  ResponseError,
} from "@platformatic/kafka";
import { FatalError } from "../../base/errors.js";
import { groupBy } from "../../base/group-by.js";
import type { KafkaSourceConfig } from "../../config/kafka-source.js";
import { Connections, REQUEST_TIMEOUT_MS } from "./connections.js";
import { type Fetched, fetchPacked, throwIfFailed } from "./fetch.js";

/** A partition, and the broker that leads it. */
export interface PartitionRef {
  readonly topic: string;
  /** Changes when a topic is deleted and made again. */
  readonly topicId: string;
  readonly index: number;
  readonly leader: string;
}

export interface Read {
  readonly ref: PartitionRef;
  readonly offset: number;
}

interface FetchRead extends Read {
  /** Nothing waits for this read yet, so an error in it only leaves it empty. */
  readonly optional?: boolean;
}

const APIS = [metadataV12.api, listOffsetsV7.api, fetchPacked];
const READ_UNCOMMITTED = 0;
const READ_COMMITTED = 1;
const UNKNOWN_TOPIC = 3;
/**
 * Before Kafka 3.8, a broker gives up a read from tiered storage when the fetch's wait ends, and answers with nothing.
 * So the wait is as long as the request's deadline allows. It delays no other fetch: one that asks for at least
 * zero bytes is answered at once, unless it needs tiered storage.
 */
export const FETCH_WAIT_MS: number = REQUEST_TIMEOUT_MS - 5000;
const FETCH_MIN_BYTES = 0;

export function nameOf({ topic, index }: Pick<PartitionRef, "topic" | "index">): string {
  return `${topic}:${index}`;
}

/** A fetch's answer names a topic only by its id. */
export function idOf({ topicId, index }: Pick<PartitionRef, "topicId" | "index">): string {
  return `${topicId}:${index}`;
}

/**
 * The few requests that the source makes. It joins no consumer group: one router reads every partition, at offsets
 * that the state holds.
 */
export class Cluster {
  readonly #config: KafkaSourceConfig;
  readonly #pattern: RegExp | undefined;
  readonly #connections: Connections;
  #contact: string | undefined;

  constructor(config: KafkaSourceConfig) {
    this.#config = config;
    this.#pattern = config.topic_pattern === undefined ? undefined : new RegExp(`^(?:${config.topic_pattern})$`);
    this.#connections = new Connections(config);
  }

  selects(topic: string): boolean {
    return this.#config.topics?.includes(topic) === true || this.#pattern?.test(topic) === true;
  }

  /** Every partition of the configured topics that exist now. */
  async partitions(): Promise<PartitionRef[]> {
    const names = this.#pattern === undefined ? (this.#config.topics ?? []) : null;
    return this.#connections.call(await this.#findContact(), async (connection) => {
      // An error for one topic fails the client's call, though the topic may be none of ours.
      const { brokers, topics } = await metadataV12.api.async(connection, names, false, false).catch((error) => {
        if (error instanceof ResponseError) return error.response as metadataV12.MetadataResponse;
        throw error;
      });
      const addresses = new Map(brokers.map(({ nodeId, host, port }) => [nodeId, `${host}:${port}`]));
      return topics.flatMap(({ name: topic, topicId, isInternal, errorCode, partitions }) => {
        if (!topic || isInternal || errorCode === UNKNOWN_TOPIC || !this.selects(topic)) return [];
        if (errorCode !== 0) throw new AggregateError([new ProtocolError(errorCode)]);
        return partitions.map(({ partitionIndex: index, leaderId }): PartitionRef => {
          const leader = addresses.get(leaderId);
          if (leader === undefined) throw new AggregateError([new ProtocolError("LEADER_NOT_AVAILABLE")]);
          return { topic, topicId, index, leader };
        });
      });
    });
  }

  /** Each partition's first offset, or the one after its last, by `nameOf`. The end includes open transactions. */
  async offsets(refs: readonly PartitionRef[], edge: "start" | "end"): Promise<(ref: PartitionRef) => number> {
    const timestamp = edge === "start" ? -2n : -1n;
    const offsets = new Map<string, number>();
    const ask = async ([leader, led]: [string, PartitionRef[]]): Promise<void> => {
      const topics = [...groupBy(led, (ref) => ref.topic)].map(([name, group]) => ({
        name,
        partitions: group.map(({ index }) => ({ partitionIndex: index, currentLeaderEpoch: -1, timestamp })),
      }));
      const response = await this.#connections.call(leader, (connection) =>
        listOffsetsV7.api.async(connection, -1, READ_UNCOMMITTED, topics),
      );
      for (const { name: topic, partitions } of response.topics) {
        for (const { partitionIndex: index, offset } of partitions)
          offsets.set(nameOf({ topic, index }), Number(offset));
      }
    };
    await Promise.all([...groupBy(refs, (ref) => ref.leader)].map(ask));
    return (ref): number => {
      const offset = offsets.get(nameOf(ref));
      if (offset === undefined) throw new Error(`Kafka gave no offset for ${nameOf(ref)}.`);
      return offset;
    };
  }

  /**
   * Committed batches, up to `bytes` for each partition. A larger batch comes only for the first partition of its
   * broker that has any. A broker may also read tiered storage only for the first partition that needs it.
   */
  async fetch(reads: readonly FetchRead[], bytes: number): Promise<Fetched[]> {
    const ask = ([leader, led]: [string, FetchRead[]]): Promise<Fetched[]> => {
      const topics = [...groupBy(led, (read) => read.ref.topicId)].map(([topicId, group]) => ({
        topicId,
        partitions: group.map(({ ref, offset }) => ({
          partition: ref.index,
          currentLeaderEpoch: -1,
          fetchOffset: BigInt(offset),
          lastFetchedEpoch: -1,
          partitionMaxBytes: bytes,
        })),
      }));
      const limits = [FETCH_WAIT_MS, FETCH_MIN_BYTES, bytes * led.length] as const;
      const required = new Set(led.flatMap(({ ref, optional }) => (optional ? [] : idOf(ref))));
      return this.#connections.call(leader, async (connection) => {
        const results = await fetchPacked.async(connection, ...limits, READ_COMMITTED, 0, -1, topics, [], "");
        for (const fetched of results) if (required.has(idOf(fetched))) throwIfFailed(fetched.errorCode);
        return results;
      });
    };
    return (await Promise.all([...groupBy(reads, (read) => read.ref.leader)].map(ask))).flat();
  }

  /** Sets a group's offsets from outside it. `offsets` lists each topic's by partition. */
  async commit(group: string, offsets: readonly (readonly [string, readonly number[]])[]): Promise<void> {
    const { coordinators } = await this.#connections.call(await this.#findContact(), (connection) =>
      findCoordinatorV4.api.async(connection, 0, [group]),
    );
    const topics = offsets.map(([name, list]) => ({
      name,
      partitions: list.map((offset, partitionIndex) => ({
        partitionIndex,
        committedOffset: BigInt(offset),
        committedLeaderEpoch: -1,
      })),
    }));
    for (const { host, port } of coordinators) {
      await this.#connections.call(`${host}:${port}`, (connection) =>
        offsetCommitV8.api.async(connection, group, -1, "", null, topics),
      );
    }
  }

  close(): void {
    this.#connections.close();
  }

  /** The first configured broker to answer. */
  async #findContact(): Promise<string> {
    const greet = async (address: string): Promise<string> => {
      const { apiKeys } = await this.#connections.call(address, (connection) =>
        apiVersionsV3.api.async(connection, "tenant-cdc", "1"),
      );
      const offered = ({ key, version }: { key: number; version: number }): boolean =>
        apiKeys.some((api) => api.apiKey === key && api.minVersion <= version && version <= api.maxVersion);
      if (APIS.every(offered)) return address;
      throw new FatalError(`Kafka at ${address} lacks requests that this source needs. Use Kafka 3.1 or later.`);
    };
    this.#contact ??= await Promise.any(this.#config.brokers.map(greet)).catch(({ errors }: AggregateError) => {
      // A broker that is only down may be the one with the right settings.
      throw errors.find((error) => !(error instanceof FatalError)) ?? errors[0];
    });
    return this.#contact;
  }
}
