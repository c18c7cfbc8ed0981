import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import { kafkaSource } from "../../../src/config/kafka-source.js";
import type { Message } from "../../../src/model/message.js";
import { openKafkaSource } from "../../../src/source/kafka/kafka.js";
import { APICURIO, CONFLUENT } from "../../servers/avro-converters.js";
import { startConnect } from "../../servers/connect.js";
import { startKafka } from "../../servers/kafka.js";
import { until } from "../../servers/process.js";
import type { Kitchen } from "./kitchen.js";

const CONVERTER = "org.apache.kafka.connect.json.JsonConverter";

/** The settings that docs/debezium.md asks of every connector. */
const ADVISED = {
  "skipped.operations": "none",
  "value.converter": CONVERTER,
  "value.converter.replace.null.with.default": false,
  "event.converting.failure.handling.mode": "fail",
  "poll.interval.ms": 50,
};

export function postgresConnector(url: string, prefix: string) {
  const { hostname, port, username, password, pathname } = new URL(url);
  return {
    ...ADVISED,
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "topic.prefix": prefix,
    "database.hostname": hostname,
    "database.port": port,
    "database.user": username,
    "database.password": password,
    "database.dbname": pathname.slice(1),
    "plugin.name": "pgoutput",
    "slot.name": prefix,
    "publication.name": prefix,
    "interval.handling.mode": "string",
  };
}

export function mariadbConnector(url: string, prefix: string, serverId: number, broker: string) {
  const { hostname, port, username, password, pathname } = new URL(url);
  return {
    ...ADVISED,
    "connector.class": "io.debezium.connector.mariadb.MariaDbConnector",
    "topic.prefix": prefix,
    "database.hostname": hostname,
    "database.port": port,
    "database.user": username,
    "database.password": password,
    "database.server.id": serverId,
    "database.include.list": pathname.slice(1),
    "schema.history.internal.kafka.bootstrap.servers": broker,
    "schema.history.internal.kafka.topic": `history-${prefix}`,
    "bigint.unsigned.handling.mode": "precise",
    "enable.time.adjuster": false,
  };
}

/** Sends everything to one partition with no tombstones, which is the order and content of Debezium Server's queue. */
export function asOneQueue(topic: string) {
  return {
    "tombstones.on.delete": false,
    transforms: "one",
    "transforms.one.type": "org.apache.kafka.connect.transforms.RegexRouter",
    "transforms.one.regex": ".*",
    "transforms.one.replacement": topic,
  };
}

export function flattened(positionFields: string) {
  return {
    transforms: "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
    "transforms.flat.delete.tombstone.handling.mode": "rewrite",
    "transforms.flat.replace.null.with.default": false,
    "transforms.flat.add.fields": `op,db,table,name,snapshot,source.ts_ms,${positionFields}`,
  };
}

function converters(name: string, settings: Record<string, string | boolean>) {
  const all = Object.entries({ "": name, ...settings }).map(([key, value]) => [`converter${key && "."}${key}`, value]);
  return Object.fromEntries(["key", "value"].flatMap((part) => all.map(([key, value]) => [`${part}.${key}`, value])));
}

export function confluentAvro(registry: string) {
  return converters(CONFLUENT, { "schema.registry.url": registry });
}

export function apicurioAvro(registry: string) {
  return converters(APICURIO, {
    "apicurio.registry.url": `${registry}/apis/registry/v3`,
    "apicurio.registry.auto-register": true,
    "apicurio.registry.headers.enabled": false,
  });
}

/** Kafka, and Kafka Connect with Debezium. */
export async function startDebezium({ avro = false } = {}) {
  const kafka = await startKafka();
  const connect = await startConnect(kafka.broker, { avro }).catch(async (error) => {
    await kafka.stop();
    throw error;
  });
  const reach = async (name: string, reached: (offset) => boolean) => {
    let failure: string | undefined;
    const probe = async () => {
      failure = await connect.failure(name);
      return failure !== undefined || reached(await connect.offset(name));
    };
    await until(`${name} to catch up`, probe, 180_000);
    if (failure !== undefined) throw new Error(`connector ${name} failed: ${failure}`);
  };
  return {
    kafka,
    connect,
    /** Waits until a connector's snapshot has begun, so that later changes are streamed. */
    started: (name: string) => reach(name, (offset) => offset !== undefined),
    /** Waits until Kafka has all that the database has committed. A row in `signals` marks the place. */
    async caughtUp(database: Pick<Kitchen, "execute" | "isPostgres">, ...names: string[]) {
      const [row] = await database.execute(
        database.isPostgres ? "select pg_current_wal_insert_lsn() - '0/0'" : "show master status",
      );
      const position = Number(row[database.isPostgres ? 0 : 1]);
      await database.execute(`insert into signals values ('${randomUUID()}', 'log', '{"message": "mark"}')`);
      for (const name of names) await reach(name, (offset) => (offset.lsn ?? offset.pos) >= position);
    },
    /** All that is in the topics that match a pattern. */
    async read(pattern: string, settings = {}) {
      const config = kafkaSource.parse({ type: "kafka", brokers: [kafka.broker], topic_pattern: pattern, ...settings });
      const source = await openKafkaSource(config, { name: "test", cursor: null, inbox: undefined, log: console });
      const messages: Message[] = [];
      for (let drained = false; !drained; ) {
        const chunk = await source.read(0);
        messages.push(...chunk.messages);
        drained = chunk.drained;
      }
      await source.close();
      return messages;
    },
    async stop() {
      await connect.stop();
      await kafka.stop();
    },
  };
}

/** The change events among these messages, which have the schema wrapper. */
export function changesOf(messages: readonly Message[]) {
  return messages.flatMap(({ body }) => (body === "" ? [] : JSON.parse(body).payload)).filter(({ op }) => op);
}

/** Checks that the merge of a topic for each table gave the order in which one queue got the same changes. */
export function expectSameOrder(merged: readonly Message[], queued: readonly Message[]) {
  const [fromTopics, fromQueue] = [merged, queued].map((messages) =>
    changesOf(messages)
      .filter(({ op, source }) => op !== "r" && source.table !== "signals")
      .map(({ op, source }) => [source.table, op, source.lsn ?? source.pos, source.row].join(" ")),
  );
  expect(fromTopics.length).toBeGreaterThan(500);
  expect(fromTopics).toEqual(fromQueue.slice(-fromTopics.length));
}
