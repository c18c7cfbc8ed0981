import PQueue from "p-queue";
import { FatalError, messageOf } from "../base/errors.js";
import { createLog } from "../base/log.js";
import type { Config } from "../config/config.js";
import { Destinations } from "../delivery/destinations.js";
import { checkDestination } from "../operations/warehouses.js";
import type { Registration } from "../registry/directory.js";
import type { Sql } from "../state/sql.js";
import { readLoad } from "../state/tenant-loads.js";
import { within } from "./deadline.js";

const AT_ONCE = 4;
const MAX_NAMED = 5;

/**
 * Looks into the database of each tenant that has been loaded, and throws if one has gone or is not the one that the state knows.
 * It starts looks for half of `seconds`, and says how many it made. Each gets less than the other half, so one that hangs is named.
 */
export async function probeLedgers(
  config: Config,
  sql: Sql,
  registrations: readonly Registration[],
  seconds: number,
): Promise<string> {
  const deadline = Date.now() + (seconds / 2) * 1000;
  const destinations = await Destinations.open(config, sql, createLog("silent"));
  const faults: string[] = [];
  let [loaded, looked] = [0, 0];
  const look = async (registration: Registration): Promise<void> => {
    const load = await readLoad(sql, registration.tenant_id);
    if (load === undefined || load.loaded_batch === null || load.erased) return;
    loaded++;
    if (Date.now() > deadline) return;
    looked++;
    try {
      const checked = destinations.at(load.tenant, registration).then((one) => checkDestination(sql, one, load));
      await within(seconds * 0.4, `the URL of ${registration.warehouse}`, checked);
    } catch (error) {
      faults.push(`Tenant ${registration.tenant_id}, in ${registration.tenant_database}: ${messageOf(error)}`);
    }
  };
  await new PQueue({ concurrency: AT_ONCE })
    .addAll(registrations.map((one) => () => look(one)))
    .finally(() => destinations.close());
  if (faults.length > 0) {
    const more =
      faults.length > MAX_NAMED ? ` So for ${faults.length - MAX_NAMED} more: "tenant-cdc verify" lists them.` : "";
    throw new FatalError(faults.sort().slice(0, MAX_NAMED).join(" ") + more);
  }
  if (loaded === 0) return "";
  return looked === loaded
    ? `; ${loaded} loaded tenant(s) are in place`
    : `; ${looked} of ${loaded} loaded tenants are in place. Raise --timeout to look at all`;
}
