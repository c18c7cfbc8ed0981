// The contract on a real cluster. docs/warehouses.md says how to run it.
import { afterAll, describe } from "vitest";
import { createLog } from "../../src/base/log.js";
import { lake as lakeSchema } from "../../src/config/lake.js";
import { warehouse as warehouseSchema } from "../../src/config/warehouses.js";
import { openLake } from "../../src/lake/open.js";
import { openWarehouse } from "../../src/warehouse/open.js";
import { warehouseContract } from "./contract.js";
import { TABLES } from "./tenant.js";

const { REDSHIFT_URL: url, REDSHIFT_IAM_ROLE: iam_role, REDSHIFT_LAKE } = process.env;
if (!url || !iam_role || !REDSHIFT_LAKE) throw new Error("set REDSHIFT_URL, REDSHIFT_IAM_ROLE and REDSHIFT_LAKE");

const lake = await openLake(lakeSchema.parse(REDSHIFT_LAKE));
afterAll(() => lake.close());

describe.each(["database", "schema"])("isolation: %s", (isolation) => {
  const config = warehouseSchema.parse({ type: "redshift", url, iam_role, isolation, timeout: "10m" });
  warehouseContract(() => openWarehouse(config, { tables: TABLES, lake, log: createLog("warn") }));
});
