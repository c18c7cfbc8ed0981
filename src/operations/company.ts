import { UsageError } from "../base/errors.js";
import { MappedTenant } from "../model/mapped-tenant.js";
import { checkMappings, companyCommand, type Proposal, refusal, tenantsLeftBehind } from "../registry/rules.js";
import { audit } from "../state/audit.js";
import { addChore, readChores } from "../state/chores.js";
import { addIntentForAll } from "../state/intents.js";
import { interruptRouters } from "../state/meta.js";
import { COMPANY_SET, type CompanySet, readRegistered } from "../state/registries.js";
import { addLoads } from "../state/tenant-loads.js";
import { type Control, requireTenant } from "./control.js";
import { revise } from "./mappings.js";

/**
 * Corrects the company of tenants, all or none. From this commit on the routers write under the new company, and once
 * each has seen that, a loader moves what is under the old one.
 */
export function setCompany(
  { state, actor }: Control,
  tenantIds: readonly string[],
  company_id: string,
): Promise<CompanySet> {
  const origin = COMPANY_SET;
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    const tenants: CompanySet["tenants"][number][] = [];
    for (const tenant_id of [...new Set(tenantIds)].sort()) {
      const { tenant, last_sequence } = await requireTenant(sql, tenant_id);
      const from = tenant.companyId;
      if (from === company_id) continue;
      if (from.toLowerCase() === company_id.toLowerCase()) {
        const next = "To change only its case, go by way of another id.";
        throw refusal(origin, `${from} and ${company_id} are one folder on some disks. ${next}`);
      }
      if ((await readChores(sql, tenant_id)).some(({ chore }) => chore.kind === "relocation")) {
        throw refusal(origin, `tenant ${tenant_id} is still being moved to ${from}. Let a run finish that first.`);
      }
      tenants.push({ tenant_id, from });
      const choreId = await addChore(sql, tenant_id, { kind: "relocation", from, through: last_sequence });
      await addIntentForAll(sql, { kind: "follow_mappings" }, choreId);
    }
    if (tenants.length === 0) throw new UsageError(`The company of ${tenantIds.join(", ")} is ${company_id} already.`);

    const corrected = new Set(tenants.map(({ tenant_id }) => tenant_id));
    const registered = await readRegistered(sql);
    const changes = registered.mappings
      .filter(({ tenant_id }) => corrected.has(tenant_id))
      .map((mapping): Proposal => ({ ...mapping, company_id, origin }));
    const others = tenantsLeftBehind(changes, registered.mappings);
    if (others.length > 0) {
      const all = companyCommand([...corrected, ...others], company_id);
      throw refusal(
        origin,
        `an account would be in two companies. Correct all of its tenants together, with "${all}".`,
      );
    }
    const known = registered.tenants.map((one) =>
      corrected.has(one.tenantId) ? { ...one, companyId: company_id } : one,
    );
    checkMappings(changes, { ...registered, tenants: known });
    // A tenant whose stores have all left has no mapping to carry the company, but still has its lake.
    await addLoads(
      sql,
      tenants.map(({ tenant_id }) => MappedTenant.fromMapping({ tenant_id, company_id })),
    );
    const result = { company_id, tenants, revision: await revise(sql, changes) };
    await audit(sql, actor, COMPANY_SET, result);
    return result;
  });
}
