import { tmpdir } from "node:os";
import { type BatchView, listBatches, retryBatches } from "../../operations/batches.js";
import { setCompany } from "../../operations/company.js";
import type { Control } from "../../operations/control.js";
import { planErasure, readErasure, repeatErasure, startErasure } from "../../operations/erase.js";
import { withLake } from "../../operations/mark.js";
import { viewTenant, worstFirst } from "../../operations/tenant-views.js";
import { importTenants, rebuildTenant, switchTenant } from "../../operations/tenants.js";
import { sweepScratch } from "../../warehouse/scratch.js";
import type { Output } from "./contract.js";
import { asLines, type Handlers, HttpError, pageOf, written } from "./handler.js";

async function findTenant(control: Control, id: string): Promise<Output<"GET /tenants/{tenant}">> {
  const tenant = await viewTenant(control, id);
  if (tenant === undefined) throw new HttpError(404, `There is no tenant "${id}".`);
  return tenant;
}

function onTenant(
  operation: (control: Control, tenant: string) => Promise<unknown>,
): Handlers<"tenants">["POST /tenants/{tenant}/pause"] {
  return ({ tenant }, { change }) =>
    change(async (control) => {
      await findTenant(control, tenant);
      await operation(control, tenant);
      return { tenant: await findTenant(control, tenant) };
    });
}

export const TENANTS: Handlers<"tenants"> = {
  "GET /tenants": async ({ condition, order, ...paging }, { views }) => {
    const { tenants } = await views.overview.read();
    const found = condition === undefined ? tenants : tenants.filter((one) => one.condition === condition);
    return pageOf(order === "worst" ? worstFirst(found) : found, paging, (one) => [
      one.tenant_id,
      one.company_id,
      one.tenant_database,
    ]);
  },

  "POST /tenants": ({ tenants, dry_run }, { control }) =>
    importTenants(control, "api", asLines("tenants", tenants), { dryRun: dry_run }),

  "POST /tenants/set-company": async (input, { change }) =>
    written(await change((control) => setCompany(control, input.tenants, input.company_id)), input),

  "GET /tenants/{tenant}": ({ tenant }, { control }) => findTenant(control, tenant),

  "GET /tenants/{tenant}/batches": async ({ tenant, offset, limit }, { control }) => {
    const { pending_batches, failed_rows } = await findTenant(control, tenant);
    const total = pending_batches + failed_rows;
    const items: BatchView[] = [];
    let skipped = 0;
    for await (const batch of offset < total ? listBatches(control, { tenant }) : []) {
      if (skipped++ >= offset && items.push(batch) === limit) break;
    }
    return { items, total };
  },

  "POST /tenants/{tenant}/pause": onTenant((control, tenant) => switchTenant(control, tenant, "pause")),
  "POST /tenants/{tenant}/resume": onTenant((control, tenant) => switchTenant(control, tenant, "resume")),
  "POST /tenants/{tenant}/retry": onTenant(retryBatches),
  "POST /tenants/{tenant}/rebuild": onTenant(rebuildTenant),

  "POST /tenants/{tenant}/erase": async ({ tenant, dry_run }, { control }) => {
    await findTenant(control, tenant);
    const erasure = await readErasure(control, tenant);
    const plan =
      erasure.stage === "not_started" ? await withLake(control, (lake) => planErasure(control, lake, tenant)) : null;
    if (dry_run) return { plan };
    if (plan !== null) await startErasure(control, plan);
    if (erasure.stage === "done" && erasure.receipt.not_erased.length > 0)
      await repeatErasure(control, erasure.receipt);
    // A killed export or verify may have left rows there.
    sweepScratch(tmpdir());
    return { plan };
  },

  "GET /tenants/{tenant}/erasure": async ({ tenant }, { control }) => {
    await findTenant(control, tenant);
    return readErasure(control, tenant);
  },
};
