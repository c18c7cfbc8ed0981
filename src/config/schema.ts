import { z } from "zod";
import { ID } from "../model/mapped-tenant.js";
import { duration, postgresUrl, streamSettings, text, whole } from "./fields.js";
import { fileSource } from "./file-source.js";
import { http } from "./http.js";
import { kafkaSource } from "./kafka-source.js";
import { lake } from "./lake.js";
import { postgresSource } from "./postgres-source.js";
import { registryQueries } from "./registry-queries.js";
import { sqsSource } from "./sqs-source.js";
import { table } from "./tables.js";
import { warehouse } from "./warehouses.js";

const name = z.string().regex(ID, "expected a name of 1 to 63 of A-Z a-z 0-9 _ -");
const source = z.discriminatedUnion("type", [
  fileSource.safeExtend(streamSettings),
  sqsSource.safeExtend(streamSettings),
  kafkaSource.safeExtend(streamSettings),
  postgresSource.safeExtend(streamSettings),
]);

export type SourceConfig = z.output<typeof source>;

/** `tenant-cdc.yaml`, as written. */
export const configSchema = z.strictObject({
  data_dir: text.default("./data").describe("The folder of the embedded state, lake and warehouses."),
  state: postgresUrl.optional().describe("A PostgreSQL database for the state. The default is data_dir/state.db."),
  lake: lake.optional(),
  warehouses: z
    .record(name, warehouse)
    .refine((all) => Object.keys(all).length > 0, "expected at least one warehouse")
    .default({ default: { type: "duckdb" } }),
  sources: z.record(name, source).refine((all) => Object.keys(all).length > 0, "expected at least one source"),
  registry: registryQueries
    .optional()
    .describe("Queries that import the mappings and tenants, at start and on a timer."),
  tables: z.record(z.string(), table),
  ignore_tables: z
    .array(text)
    .default([])
    .describe("Tables whose events are counted and dropped. A * stands for any characters."),
  hash_key: z
    .string({ error: "expected text. Put quotes around it" })
    .min(32, 'expected at least 32 characters. Make one with "openssl rand -hex 32"')
    .optional()
    .describe("The secret from which each tenant's key for hashed columns is derived."),
  retain: duration
    .optional()
    .describe("Removes loaded raw objects, failed packages and deleted rows' records of this age."),
  window: z
    .strictObject({
      interval: duration.prefault("1s").describe("How long a routing window stays open."),
      events: whole(1, 200_000).default(50_000).describe("How many events close a window early."),
    })
    .prefault({}),
  loaders: whole(1, 64).default(4).describe("How many tenants one process loads at once."),
  export_every: duration.optional().describe("Exports each tenant's changed tables as Parquet this often."),
  http: http.optional().describe("The server of health checks, metrics, the API and the console."),
});
