import { z } from "zod";
import { checkRedshiftLogin } from "../base/iam-login.js";
import { duration, postgresUrl, serverUrl, text, whole } from "./fields.js";

const server = {
  isolation: z
    .enum(["database", "schema"])
    .default("database")
    .describe("Whether tenant_database is a database on the server, or a schema in the database that url names."),
  max_connections: whole(1, 1000).optional().describe("For each process, over all tenants. The default is 8."),
  timeout: duration.optional().describe("How long one statement may take. The default is 2m."),
};

const LOAD_EVERY = "Loads a tenant at most this often, unless it has a backlog, a rebuild or a purge.";
const loadEvery = duration.optional().describe(`${LOAD_EVERY} The default is as soon as it has changes.`);

/** A cluster takes only a few commits a second, and Serverless bills for as long as any come. */
export const REDSHIFT_LOAD_EVERY = "1m";

export const warehouse = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("duckdb"), path: text.optional(), load_every: loadEvery }),
  z.strictObject({ type: z.literal("postgres"), url: postgresUrl, load_every: loadEvery, ...server }),
  z.strictObject({
    type: z.literal("redshift"),
    url: serverUrl(
      /^(redshift|postgres|postgresql):\/\//,
      "expected a redshift:// or postgres:// URL",
      checkRedshiftLogin,
    ),
    iam_role: text.describe("The ARN of the role that COPY reads the lake with, or default."),
    region: text.optional().describe("The lake's region, if it is not the cluster's."),
    load_every: duration.prefault(REDSHIFT_LOAD_EVERY).describe(LOAD_EVERY),
    ...server,
  }),
]);

export type WarehouseConfig = z.output<typeof warehouse>;
export type ServerConfig = Exclude<WarehouseConfig, { type: "duckdb" }> & {
  /** A customer owns it, so the login is one tenant's own, and may have no rights beyond its schema. */
  readonly isOwned?: boolean;
};
export type RedshiftConfig = Extract<WarehouseConfig, { type: "redshift" }>;

/** A warehouse that reads a variable which the environment lacks. It blocks its own tenants, and nothing else. */
export interface UnsetWarehouse {
  readonly type: "unset";
  readonly cause: string;
}
