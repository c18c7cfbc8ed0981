import type { Config } from "../config/config.js";
import { MappedTenant } from "../model/mapped-tenant.js";
import type { Control } from "../operations/control.js";
import { importMappings } from "../operations/mappings.js";
import { importTenants } from "../operations/tenants.js";
import { readMappingsCsv, readTenantsCsv } from "../registry/csv.js";
import { nextRevision } from "../state/meta.js";
import { readMappings, readRegistrations, reviseMappings, reviseRegistrations } from "../state/registries.js";
import type { State } from "../state/sql.js";
import { addLoads } from "../state/tenant-loads.js";
import { lookAtState } from "./look.js";

/** CSV files to try on top of the state's registries. */
export interface Imports {
  readonly mappings?: string;
  readonly tenants?: string;
}

/** Gives a scratch state the real one's mappings and tenants, as they would be after the imports. */
export async function fillRegistries(config: Config, scratch: State, imports: Imports): Promise<void> {
  await lookAtState(config, async ({ state }): Promise<void> => {
    if (state === undefined) return;
    // Only the real state knows which stores have rows, and so what an import would refuse.
    await importFiles({ config, state, actor: "check" }, imports, { dryRun: true });
    const [mappings, registrations] = [await readMappings(state), await readRegistrations(state)];
    const stamp = { revision: await nextRevision(scratch), created_at: Date.now() };
    await reviseMappings(scratch, mappings, stamp);
    await reviseRegistrations(scratch, registrations, stamp);
    const owned = mappings.filter(({ status }) => status === "active" || status === "inactive");
    await addLoads(scratch, owned.map(MappedTenant.fromMapping));
  });
  await importFiles({ config, state: scratch, actor: "check" }, imports, { dryRun: false });
}

async function importFiles(
  control: Control,
  { mappings, tenants }: Imports,
  mode: { readonly dryRun: boolean },
): Promise<void> {
  if (tenants !== undefined) await importTenants(control, tenants, readTenantsCsv(tenants), mode);
  if (mappings !== undefined) await importMappings(control, mappings, readMappingsCsv(mappings), mode);
}
