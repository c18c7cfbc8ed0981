import { z } from "zod";
import { UsageError } from "../base/errors.js";
import { ownedServerConfig, ownedWarehouseSettings } from "../config/owned.js";
import { Secrets } from "../delivery/secrets.js";
import { audit } from "../state/audit.js";
import { readChores } from "../state/chores.js";
import { interruptRouters } from "../state/meta.js";
import {
  deleteOwnedWarehouse,
  type OwnedWarehouse,
  readOwnedWarehouses,
  saveOwnedWarehouse,
} from "../state/owned-destinations.js";
import { readRegistrations } from "../state/registries.js";
import type { Sql } from "../state/sql.js";
import { readLoad, retryNow } from "../state/tenant-loads.js";
import type { Control } from "./control.js";
import { type DestinationTest, testEach } from "./destination-tests.js";
import { identifier, parseInput } from "./input.js";

export const ownedWarehouseInput = ownedWarehouseSettings.safeExtend({
  name: identifier,
  tenant_id: identifier.describe("The one tenant whose rows it may take."),
});

export const ownedWarehouseView = z.object({
  ...ownedWarehouseInput.shape,
  schema: z
    .string()
    .nullable()
    .describe("The tenant's tenant_database, or null if it is not registered on this warehouse."),
});

export type OwnedWarehouseView = z.output<typeof ownedWarehouseView>;

async function viewOf(sql: Sql, { name, tenant_id, settings }: OwnedWarehouse): Promise<OwnedWarehouseView> {
  const [registration] = await readRegistrations(sql, tenant_id);
  return {
    name,
    tenant_id,
    ...settings,
    schema: registration?.warehouse === name ? registration.tenant_database : null,
  };
}

async function requireOwned(sql: Sql, name: string): Promise<OwnedWarehouse> {
  const [owned] = identifier.safeParse(name).success ? await readOwnedWarehouses(sql, name) : [];
  if (owned !== undefined) return owned;
  throw new UsageError(
    `No customer owns a warehouse "${name}". "tenant-cdc warehouses list" lists those that are owned.`,
  );
}

/** Adds a warehouse, or replaces the settings of the one that has this name and tenant. Reads no secret. */
export async function addOwnedWarehouse(
  { config, state, actor }: Control,
  input: z.input<typeof ownedWarehouseInput>,
): Promise<OwnedWarehouseView> {
  const { name, tenant_id, ...settings } = parseInput(ownedWarehouseInput, input);
  if (config.warehouses.has(name))
    throw new UsageError(`The configuration has a warehouse "${name}". Choose another name.`);
  if (settings.type === "redshift" && !config.lake.url.startsWith("s3://")) {
    throw new UsageError("Redshift loads from S3. Set lake to an s3:// URL.");
  }
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    for (const other of (await readOwnedWarehouses(sql)).filter((one) => one.tenant_id !== tenant_id)) {
      if (other.name !== name && other.settings.secret !== settings.secret) continue;
      const what = other.name === name ? `The warehouse "${name}"` : `The secret ${settings.secret}`;
      throw new UsageError(`${what} is tenant ${other.tenant_id}'s own. Give ${tenant_id} another.`);
    }
    const guest = (await readRegistrations(sql)).find((one) => one.warehouse === name && one.tenant_id !== tenant_id);
    if (guest !== undefined) {
      throw new UsageError(`Tenant ${guest.tenant_id} is registered on a warehouse "${name}". Choose another name.`);
    }
    const owned = { name, tenant_id, settings };
    await saveOwnedWarehouse(sql, owned);
    await retryNow(sql, [tenant_id]);
    await audit(sql, actor, "warehouses add", { warehouse: name, tenant: tenant_id, ...settings });
    return viewOf(sql, owned);
  });
}

export async function listOwnedWarehouses({ state }: Pick<Control, "state">): Promise<OwnedWarehouseView[]> {
  const views: OwnedWarehouseView[] = [];
  for (const owned of await readOwnedWarehouses(state)) views.push(await viewOf(state, owned));
  return views;
}

/** Tests one warehouse, or all, with the secrets as this process finds them. Leaves nothing behind. */
export async function testOwnedWarehouses({ config, state }: Control, name?: string): Promise<DestinationTest[]> {
  const all = name === undefined ? await readOwnedWarehouses(state) : [await requireOwned(state, name)];
  const secrets = new Secrets(config.envFile);
  const { probeSchema } = await import("../warehouse/server/rights.js");
  return testEach(all, async (owned) => {
    const server = ownedServerConfig(owned.settings, await secrets.read(owned.settings.secret));
    return probeSchema(server, (await viewOf(state, owned)).schema ?? undefined);
  });
}

/** Forgets a warehouse. What was loaded there stays, and no purge or erasure reaches it any more. */
export function removeOwnedWarehouse({ state, actor }: Control, name: string): Promise<OwnedWarehouseView> {
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    const view = await viewOf(sql, await requireOwned(sql, name));
    const { tenant_id: tenant } = view;
    const isGone = (await readLoad(sql, tenant))?.erased && (await readChores(sql, tenant)).length === 0;
    if (view.schema !== null && !isGone) {
      throw new UsageError(`Tenant ${tenant} is registered on "${name}". First register it on another, or erase it.`);
    }
    await deleteOwnedWarehouse(sql, name);
    await audit(sql, actor, "warehouses remove", { warehouse: name, tenant });
    return view;
  });
}
