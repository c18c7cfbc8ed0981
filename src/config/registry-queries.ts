import { z } from "zod";
import { duration, serverUrl, text } from "./fields.js";

export const registryQueries = z.strictObject({
  url: serverUrl(/^(postgres|postgresql|mysql|mariadb):\/\//, "expected a postgres:// or mysql:// URL"),
  mappings: text.optional().describe("A query that gives the columns of mappings.csv."),
  tenants: text.optional().describe("A query that gives the columns of tenants.csv."),
  every: duration.prefault("30s").describe("How often the queries run."),
});

export type RegistryQueries = z.output<typeof registryQueries>;
