import { Producer } from "@platformatic/kafka";
import { startKafka } from "../test/servers/kafka.js";
import { startSchemaRegistry } from "../test/servers/schema-registry.js";
import { frame } from "../test/source/kafka/avro.js";
import { avroSchemaOf, type ConnectSchema, encoderOf } from "./avro.js";
import { assertTotals, duckDbTotals } from "./check.js";
import type { Context, Sample } from "./context.js";
import { drain } from "./throughput.js";
import {
  type Change,
  COLUMNS,
  groupsOf,
  lineOf,
  SCHEMAS,
  type Shape,
  storesOf,
  type Table,
  workload,
} from "./workload.js";
import { Workspace } from "./workspace.js";

export type Format = "json" | "avro";

/** Debezium has a topic for each table, which makes twelve. */
const PARTITIONS_PER_TOPIC: number = 4;
/** Over twelve partitions, this makes batches near the 16 KB of Kafka's own producer. */
const EVENTS_PER_SEND: number = 400;
const TABLES = Object.keys(COLUMNS) as Table[];

type Registry = Awaited<ReturnType<typeof startSchemaRegistry>>;
type Encode = (change: Change) => { key: Buffer; value: Buffer };

const topicOf = (format: Format, table: Table): string => `${format}.public.${table}`;
const keyOf = ({ table, values }: Change): object => ({ [COLUMNS[table][0]]: values[0] });

const asJson: Encode = (change) => ({
  key: Buffer.from(JSON.stringify(keyOf(change))),
  value: Buffer.from(lineOf(change, false)),
});

function asAvro(registry: Registry, table: Table): Encode {
  const framer = (connect: ConnectSchema): ((value: unknown) => Buffer) => {
    const schema = avroSchemaOf(connect);
    const [id, encode] = [registry.add(schema, connect.name), encoderOf(schema)];
    return (value) => frame(id, encode(value));
  };
  const envelope: ConnectSchema = JSON.parse(SCHEMAS.get(table) ?? "");
  const value = framer(envelope);
  const key = framer({ type: "struct", name: `${table}.Key`, fields: envelope.fields?.[0]?.fields?.slice(0, 1) });
  return (change) => {
    const event = JSON.parse(lineOf(change, false));
    if (table === "orders") {
      const cents = Math.round(event.after.total * 100);
      event.after.total = Buffer.from([cents >> 8, cents & 255]);
    }
    return { key: key(keyOf(change)), value: value(event) };
  };
}

/** A broker and a schema registry. Each format's topics are filled when they are first asked for. */
async function startTopics() {
  const [kafka, registry] = await Promise.all([startKafka(), startSchemaRegistry()]);
  const filled = new Set<Format>();
  const fill = async (format: Format, shape: Shape): Promise<void> => {
    for (const table of TABLES) await kafka.createTopic(topicOf(format, table), PARTITIONS_PER_TOPIC);
    const encoders = new Map(TABLES.map((table) => [table, format === "json" ? asJson : asAvro(registry, table)]));
    const producer = new Producer({ clientId: "bench", bootstrapBrokers: [kafka.broker] });
    const messages: (ReturnType<Encode> & { topic: string })[] = [];
    for (const { changes } of groupsOf(shape)) {
      for (const change of changes) {
        messages.push({ topic: topicOf(format, change.table), ...(encoders.get(change.table) as Encode)(change) });
      }
      if (messages.length >= EVENTS_PER_SEND) await producer.send({ acks: 1, messages: messages.splice(0) });
    }
    if (messages.length > 0) await producer.send({ acks: 1, messages });
    await producer.close();
    filled.add(format);
  };
  return {
    async sourceOf(format: Format, shape: Shape): Promise<object> {
      if (!filled.has(format)) await fill(format, shape);
      const source = { type: "kafka", brokers: [kafka.broker], topics: TABLES.map((table) => topicOf(format, table)) };
      return format === "json" ? source : { ...source, schema_registry: { url: registry.url } };
    },
    stop: () => Promise.all([kafka.stop(), registry.stop()]),
  };
}

/** The broker runs on the same cores. Each run has a new state, so it reads the topics from their start. */
export async function kafka(context: Context, shape: Shape, format: Format): Promise<Sample> {
  const { expected } = workload(shape);
  const source = await (await context.server(startTopics)).sourceOf(format, shape);
  const workspace = await Workspace.create(context.folder("kafka"), { source, stores: storesOf(shape.tenants) });
  const sample = await drain(workspace, shape.events);
  assertTotals(await duckDbTotals(workspace.warehouses), expected);
  return sample;
}
