import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { assertTotals, duckDbTotals } from "./check.js";
import { type Context, ROOT, type Sample } from "./context.js";
import { warmed } from "./event-files.js";
import { DELIVERED, deliveriesOf, HASH_KEY, helpdeskWorkload } from "./helpdesk-workload.js";
import type { Shape } from "./workload.js";
import { setupOf, Workspace } from "./workspace.js";

/** The example's rules, to which this adds a policy and a history. Its rate is of rows delivered. */
export async function helpdesk(context: Context, shape: Shape): Promise<Sample> {
  const { tables } = parse(readFileSync(join(ROOT, "examples", "helpdesk", "tenant-cdc.yaml"), "utf8"));
  Object.assign(tables.tickets, { history: true, exclude: ["spam_score"] });
  Object.assign(tables.contacts, { hash: ["email"] });
  const { folder, expected } = warmed(helpdeskWorkload(shape));
  const setup = { ...setupOf(folder, shape.tenants), rules: { tables, hash_key: HASH_KEY } };
  const workspace = await Workspace.create(context.folder("helpdesk"), setup);
  const { seconds, peakBytes } = await workspace.run("run", "--once");
  assertTotals(await duckDbTotals(workspace.warehouses, DELIVERED), expected);
  return { rate: deliveriesOf(shape) / seconds, peakBytes };
}
