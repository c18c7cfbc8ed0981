import { COUNTED_SECONDS, STEADY_EVENTS, s3, s3Steady, sqs } from "./aws.js";
import type { Context, Sample } from "./context.js";
import { fromDatabase } from "./direct.js";
import { flink, flinkUpserts } from "./flink.js";
import { COMMANDS, FEW_HELD, held } from "./held.js";
import { helpdesk } from "./helpdesk.js";
import { kafka } from "./kafka.js";
import { largeOnDuckDb, largeOnPostgres, UPDATES } from "./large-tenant.js";
import { latency } from "./latency.js";
import { neighbour } from "./neighbour.js";
import { count, type Row } from "./report.js";
import { SCALE_CASES, SCALE_TRIALS } from "./scale.js";
import { largeRow, MANY_TABLES, manyTables } from "./small-changes.js";
import { embedded, parseLoop, postgres, twoSources } from "./throughput.js";
import type { Shape } from "./workload.js";

/** A queue gives out ten messages a call, and a paced stream takes its time, so those two trials are shorter. */
const SQS_EVENTS: number = 20_000;
const PACED_EVENTS: number = 50_000;

function shape({ events }: Context, changes: Partial<Shape> = {}): Shape {
  return { events, tenants: 50, wrapped: false, childrenFirst: false, ...changes };
}

/** One measurement each. Cases that need the same trial share its runs. */
export const TRIALS = {
  "parse loop": (c) => parseLoop(shape(c)),
  embedded: (c) => embedded(c, shape(c)),
  "Flink on RocksDB": (c) => flink(c, shape(c), "rocksdb"),
  "Flink on the heap": (c) => flink(c, shape(c), "hashmap"),
  "wrapped parse loop": (c) => parseLoop(shape(c, { wrapped: true })),
  wrapped: (c) => embedded(c, shape(c, { wrapped: true })),
  large: (c) => embedded(c, shape(c, { events: c.events * 10 })),
  "many tenants": (c) => embedded(c, shape(c, { tenants: 1000 })),
  "children first": (c) => embedded(c, shape(c, { childrenFirst: true })),
  postgres: (c) => postgres(c, shape(c), "postgres"),
  "PostgreSQL warehouses": (c) => postgres(c, shape(c), "embedded"),
  "Flink's upserts": (c) => flinkUpserts(c, shape(c)),
  helpdesk: (c) => helpdesk(c, shape(c)),
  "Kafka, JSON": (c) => kafka(c, shape(c), "json"),
  "Kafka, Avro": (c) => kafka(c, shape(c), "avro"),
  "two sources": (c) => twoSources(c, shape(c)),
  "many tables": (c) => manyTables(c, Math.max(2, Math.round(c.events / 5000))),
  "large row": (c) => largeRow(c, c.events / 1000),
  "large tenant on DuckDB": largeOnDuckDb,
  "large tenant on PostgreSQL": largeOnPostgres,
  neighbour: (c) => neighbour(c, shape(c)),
  "steady S3": (c) => s3Steady(c, shape(c, { events: Math.min(c.events, STEADY_EVENTS) })),
  snapshot: (c) => fromDatabase(c, shape(c), "snapshot", false),
  backlog: (c) => fromDatabase(c, shape(c), "backlog", false),
  "snapshot, tuned": (c) => fromDatabase(c, shape(c), "snapshot", true),
  "backlog, tuned": (c) => fromDatabase(c, shape(c), "backlog", true),
  sqs: (c) => sqs(c, shape(c, { events: Math.min(c.events, SQS_EVENTS) })),
  latency: (c) => latency(c, shape(c, { events: Math.min(c.events, PACED_EVENTS) })),
  s3: (c) => s3(c, shape(c)),
  held: (c) => held(c, shape(c)),
  ...SCALE_TRIALS,
} satisfies Record<string, (context: Context) => Promise<Sample>>;

export type Trial = keyof typeof TRIALS;

/** To keep the default set under an hour. Most of these count something, or repeat their measurement within one run. */
export const RUN_ONCE: readonly Trial[] = [
  "large",
  "sqs",
  "held",
  "s3",
  "steady S3",
  "many tables",
  "large row",
  "large tenant on DuckDB",
  "large tenant on PostgreSQL",
  "neighbour",
  ...(Object.keys(SCALE_TRIALS) as Trial[]),
];

/** Run only when they are named. */
export const EXTRA_CASES: readonly string[] = ["flink-heap", "snapshot", "backlog", "snapshot-tuned", "backlog-tuned"];

/** A figure's median over the runs. For `peakBytes` it is the highest. */
export type Figure = (trial: Trial, name: string) => number;

export interface Case {
  readonly trials: readonly Trial[];
  rows(figure: Figure, events: number): Row[];
}

function rateRow(measure: string, rate: number, beside: string, besideRate: number, atLeast?: number): Row {
  return {
    measure,
    result: `${count(rate)} events/s`,
    beside: `${beside}, ${count(besideRate)} events/s`,
    ratio: rate / besideRate,
    target: atLeast === undefined ? undefined : { atLeast },
  };
}

function rates(
  measure: (events: number) => string,
  trial: Trial,
  beside: string,
  other: Trial,
  atLeast?: number,
): Case {
  return {
    trials: [other, trial],
    rows: (figure, events) => [
      {
        ...rateRow(measure(events), figure(trial, "rate"), beside, figure(other, "rate"), atLeast),
        peakBytes: figure(trial, "peakBytes"),
      },
    ],
  };
}

function besideDebezium(measure: string, trial: Trial): Case {
  const beside = `through ${trial.endsWith("tuned") ? "tuned " : ""}Debezium and Kafka`;
  return {
    trials: [trial],
    rows: (figure) => [
      {
        ...rateRow(measure, figure(trial, "rate"), beside, figure(trial, "debeziumRate"), 2),
        peakBytes: figure(trial, "peakBytes"),
      },
    ],
  };
}

const seconds = (value: number): string => `${value.toFixed(2)} s`;

function latencyRow(figure: Figure, trial: Trial, measure: string): Row {
  return {
    measure,
    result: `${seconds(figure(trial, "p99"))} (median ${seconds(figure(trial, "p50"))})`,
    beside: `window interval, ${seconds(figure(trial, "interval"))}`,
    ratio: figure(trial, "p99") / figure(trial, "interval"),
    target: { atMost: 3 },
    peakBytes: figure(trial, "peakBytes"),
  };
}

/** For a figure that has no baseline but its limit. */
function limitRow(measure: string, value: number, limit: number, unit: string, peakBytes: number): Row {
  const result = `${value.toFixed(2)} ${unit}`;
  return { measure, result, beside: `${limit} ${unit}`, ratio: value / limit, target: { atMost: 1 }, peakBytes };
}

function largeTenant(warehouse: string, trial: Trial): Case {
  return {
    trials: [trial],
    rows(figure) {
      const cost = (side: string): string =>
        `${count(figure(trial, `${side} cpuMs`))} ms of CPU in ${count(figure(trial, `${side} ms`))} ms`;
      return [
        {
          measure: `${UPDATES} updates among ${count(figure(trial, "large rows"))} rows, on ${warehouse}`,
          result: cost("large"),
          beside: `${count(figure(trial, "small rows"))} rows, ${cost("small")}`,
          ratio: figure(trial, "large cpuMs") / figure(trial, "small cpuMs"),
          target: { atMost: 3 },
          peakBytes: figure(trial, "peakBytes"),
        },
      ];
    },
  };
}

export const CASES: Readonly<Record<string, Case>> = {
  throughput: rates(() => "Throughput", "embedded", "parse loop", "parse loop", 0.15),
  flink: rates(() => "Throughput", "embedded", "Flink SQL on RocksDB", "Flink on RocksDB", 2),
  "flink-jdbc": rates(
    () => "Current tables on PostgreSQL",
    "PostgreSQL warehouses",
    "Flink SQL with its JDBC sink",
    "Flink's upserts",
    3,
  ),
  "flink-heap": rates(() => "Throughput", "embedded", "Flink SQL with all state in memory", "Flink on the heap"),
  wrapper: rates(() => "With the schema wrapper", "wrapped", "parse loop", "wrapped parse loop", 0.4),
  large: rates((events) => `${count(events * 10)} events`, "large", "a tenth as many", "embedded", 0.6),
  tenants: rates(() => "1,000 tenants", "many tenants", "50 tenants", "embedded", 0.5),
  "children-first": rates(() => "Every child before every parent", "children first", "in order", "embedded", 0.5),
  postgres: rates(() => "PostgreSQL state and warehouses", "postgres", "embedded", "embedded", 0.4),
  helpdesk: {
    trials: ["embedded", "helpdesk"],
    rows: (figure) => [
      {
        ...rateRow(
          "The help desk, with a policy and history",
          figure("helpdesk", "rate"),
          "the standard workload",
          figure("embedded", "rate"),
          0.5,
        ),
        result: `${count(figure("helpdesk", "rate"))} rows delivered/s`,
        peakBytes: figure("helpdesk", "peakBytes"),
      },
    ],
  },
  kafka: rates(() => "Kafka with 12 partitions, as JSON", "Kafka, JSON", "files", "embedded", 0.7),
  "kafka-avro": rates(() => "Kafka with 12 partitions, as Avro", "Kafka, Avro", "files", "embedded", 0.7),
  "two-sources": rates(() => "Two sources", "two sources", "one source", "embedded"),
  tables: {
    trials: ["many tables"],
    rows(figure) {
      const of = (name: string): number => figure("many tables", name);
      const measure = `One update in each of ${MANY_TABLES} tables of ${of("tenants")} tenants`;
      return [limitRow(measure, of("cpuMs"), 1.8, "ms of CPU/table", of("peakBytes"))];
    },
  },
  "large-row": {
    trials: ["large row"],
    rows(figure) {
      const of = (name: string): number => figure("large row", name);
      const measure = `One row of 100 KB changes, among ${count(of("rows"))}`;
      return [limitRow(measure, of("writtenBytes") / 1e6, 10, "MB written", of("peakBytes"))];
    },
  },
  "large-tenant": largeTenant("DuckDB", "large tenant on DuckDB"),
  "large-tenant-postgres": largeTenant("PostgreSQL", "large tenant on PostgreSQL"),
  neighbour: {
    trials: ["neighbour"],
    rows: (figure, events) =>
      ["rebuild", "move"].map((name) => ({
        measure: `Another tenant's p99 during a ${name} of ${count(events)} rows`,
        result: `${seconds(figure("neighbour", name))}, over ${count(figure("neighbour", `${name} seconds`))} s`,
        beside: `its usual p99, ${seconds(figure("neighbour", "usual"))}`,
        ratio: figure("neighbour", name) / figure("neighbour", "usual"),
        target: { atMost: 2 },
        peakBytes: figure("neighbour", "peakBytes"),
      })),
  },
  snapshot: besideDebezium("A snapshot of PostgreSQL, read directly", "snapshot"),
  backlog: besideDebezium("A backlog in PostgreSQL's log, read directly", "backlog"),
  "snapshot-tuned": besideDebezium("A snapshot of PostgreSQL, read directly", "snapshot, tuned"),
  "backlog-tuned": besideDebezium("A backlog in PostgreSQL's log, read directly", "backlog, tuned"),
  sqs: {
    trials: ["sqs"],
    rows: (figure) => [
      {
        ...rateRow("SQS", figure("sqs", "rate"), "receive-and-delete loop", figure("sqs", "loopRate"), 0.7),
        peakBytes: figure("sqs", "peakBytes"),
      },
    ],
  },
  latency: {
    trials: ["latency"],
    rows: (figure) => [latencyRow(figure, "latency", "Event to queryable, p99, at 2,000 events/s")],
  },
  "s3-steady": {
    trials: ["steady S3"],
    rows(figure) {
      const of = (name: string): number => figure("steady S3", name);
      const measure = `S3 writes for 50 tenants at 2,000 events/s, over ${count(of("seconds"))} s`;
      const writes = limitRow(measure, of("writeRate"), 1, "writes/s", of("peakBytes"));
      return [
        // A shorter stream misses some of the writes that it causes.
        of("seconds") < COUNTED_SECONDS ? { ...writes, target: undefined } : writes,
        latencyRow(figure, "steady S3", "Event to queryable, p99, with the lake on S3"),
      ];
    },
  },
  held: {
    trials: ["held"],
    rows: (figure, events) =>
      Object.keys(COMMANDS).map((name) => ({
        measure: `${name}, ${count(events)} held`,
        result: seconds(figure("held", `${name} many`)),
        beside: `${count(FEW_HELD)} held, ${seconds(figure("held", `${name} few`))}`,
        ratio: figure("held", `${name} many`) / figure("held", `${name} few`),
        target: { atMost: 1.25 },
        peakBytes: figure("held", "peakBytes"),
      })),
  },
  ...SCALE_CASES,
  bytes: {
    trials: ["embedded"],
    rows: (figure) =>
      ["state", "lake", "warehouses"].map((part) => ({
        measure: `Size of the ${part}`,
        result: `${count(figure("embedded", part))} bytes/row`,
        beside: `input, ${count(figure("embedded", "eventBytes"))} bytes/event`,
      })),
  },
  s3: {
    trials: ["s3"],
    rows: (figure) => [
      {
        measure: "S3 requests per million events",
        result: ["writes", "reads"].map((kind) => `${count(figure("s3", kind))} ${kind}`).join(", "),
        peakBytes: figure("s3", "peakBytes"),
      },
    ],
  },
};
