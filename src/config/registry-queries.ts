import { z } from "zod";
import { rdsLoginOf } from "../base/iam-login.js";
import { mysqlAddress } from "../base/mysql-login.js";
import { duration, serverUrl, text } from "./fields.js";

/** A process that has not begun to route within three minutes counts as stalled, and the first round comes before. */
const MAX_TIMEOUT_MS = 120_000;
/** A timer of more than 24 days would fire at once. */
const MAX_EVERY_MS = 86_400_000;

function checkLogin(url: string): void {
  if (!url.startsWith("postgres")) mysqlAddress(new URL(url));
  rdsLoginOf(url);
}

export const registryQueries = z
  .strictObject({
    url: serverUrl(/^(postgres|postgresql|mysql|mariadb):\/\//, "expected a postgres:// or mysql:// URL", checkLogin),
    mappings: text.optional().describe("A query that gives the columns of mappings.csv."),
    tenants: text.optional().describe("A query that gives the columns of tenants.csv."),
    every: duration
      .refine((ms) => ms <= MAX_EVERY_MS, "expected at most 1d")
      .prefault("30s")
      .describe("How long to wait between two rounds of the queries."),
    timeout: duration
      .refine((ms) => ms <= MAX_TIMEOUT_MS, "expected at most 2m")
      .prefault("30s")
      .describe("How long connecting and both queries may take."),
  })
  .refine(
    ({ mappings, tenants }) => (mappings ?? tenants) !== undefined,
    "has no query. Add mappings, tenants or both",
  );

export type RegistryQueries = z.output<typeof registryQueries>;
