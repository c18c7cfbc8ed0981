import { s3, sqs } from "./aws.js";
import type { Context, Sample } from "./context.js";
import { fromDatabase } from "./direct.js";
import { flink } from "./flink.js";
import { COMMANDS, FEW_HELD, held } from "./held.js";
import { latency } from "./latency.js";
import { count, type Row } from "./report.js";
import { embedded, parseLoop, postgres } from "./throughput.js";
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
  postgres: (c) => postgres(c, shape(c)),
  snapshot: (c) => fromDatabase(c, shape(c), "snapshot", false),
  backlog: (c) => fromDatabase(c, shape(c), "backlog", false),
  "snapshot, tuned": (c) => fromDatabase(c, shape(c), "snapshot", true),
  "backlog, tuned": (c) => fromDatabase(c, shape(c), "backlog", true),
  sqs: (c) => sqs(c, shape(c, { events: Math.min(c.events, SQS_EVENTS) })),
  latency: (c) => latency(c, shape(c, { events: Math.min(c.events, PACED_EVENTS) })),
  s3: (c) => s3(c, shape(c)),
  held: (c) => held(c, shape(c)),
} satisfies Record<string, (context: Context) => Promise<Sample>>;

export type Trial = keyof typeof TRIALS;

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

export const CASES: Readonly<Record<string, Case>> = {
  throughput: rates(() => "Throughput", "embedded", "parse loop", "parse loop", 0.15),
  flink: rates(() => "Throughput", "embedded", "Flink SQL on RocksDB", "Flink on RocksDB", 2),
  "flink-heap": rates(() => "Throughput", "embedded", "Flink SQL with all state in memory", "Flink on the heap"),
  wrapper: rates(() => "With the schema wrapper", "wrapped", "parse loop", "wrapped parse loop", 0.4),
  large: rates((events) => `${count(events * 10)} events`, "large", "a tenth as many", "embedded", 0.6),
  tenants: rates(() => "1,000 tenants", "many tenants", "50 tenants", "embedded", 0.35),
  "children-first": rates(() => "Every child before every parent", "children first", "in order", "embedded", 0.4),
  postgres: rates(() => "PostgreSQL state and warehouses", "postgres", "embedded", "embedded", 0.4),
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
    rows: (figure) => [
      {
        measure: "Event to queryable, p99, at 2,000 events/s",
        result: `${seconds(figure("latency", "p99"))} (median ${seconds(figure("latency", "p50"))})`,
        beside: `window interval, ${seconds(figure("latency", "interval"))}`,
        ratio: figure("latency", "p99") / figure("latency", "interval"),
        target: { atMost: 3 },
        peakBytes: figure("latency", "peakBytes"),
      },
    ],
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
