import { z } from "zod";
import { account, postgresUrl } from "./fields.js";

export const postgresSource = z.strictObject({
  type: z.literal("postgres"),
  url: postgresUrl.describe("The database to read, on its primary server and not through a pooler."),
  slot: z
    .string()
    .regex(/^[a-z0-9_]{1,63}$/, "expected a name of 1 to 63 of a-z 0-9 _")
    .optional()
    .describe("The name of the replication slot and of the publication. The default is tenant_cdc_SOURCE."),
  account: account.optional(),
});

export type PostgresSourceConfig = z.output<typeof postgresSource>;
