import { groupBy } from "../base/group-by.js";
import { canonical, storable } from "../values/key.js";
import type { MappingLine, TenantLine } from "./csv.js";
import { type Mapping, type Registration, storeNameOf } from "./directory.js";
import { Claims, judgeEach, type OnRefusal, Refusal, refuseAll } from "./refusal.js";

/** A mapping to be, with where it was asked for: `FILE:LINE`, or a command. */
export interface Proposal extends Omit<Mapping, "revision"> {
  readonly origin: string;
}

interface KnownTenant {
  readonly tenantId: string;
  readonly companyId: string;
  /** Its lake paths name its company. */
  readonly hasBatches: boolean;
  readonly erased: boolean;
}

export interface Registered {
  readonly mappings: readonly Mapping[];
  readonly registrations: readonly Registration[];
  readonly tenants: readonly KnownTenant[];
}

export function refusal(origin: string, cause: string): Refusal {
  return new Refusal(origin, cause);
}

export function originOf(file: string, { line, origin }: Pick<MappingLine, "line" | "origin">): string {
  return origin ?? `${file}:${line}`;
}

export function describeStore({
  source_account_id,
  store_guid,
}: Pick<Mapping, "source_account_id" | "store_guid">): string {
  return source_account_id === "" ? `store ${store_guid}` : `store ${store_guid} of account ${source_account_id}`;
}

/** The mappings that a file adds or changes. `declaresAccount` has an entry for each configured source. */
export function proposeMappings(
  file: string,
  lines: readonly MappingLine[],
  current: readonly Mapping[],
  declaresAccount: ReadonlyMap<string, boolean>,
  onRefusal: OnRefusal = refuseAll,
): Proposal[] {
  const existing = new Map(current.map((mapping) => [storeNameOf(mapping), mapping]));
  const stated = new Map<string, Proposal[]>();
  judgeEach(lines, onRefusal, (line) => {
    const { source, source_account_id, store_guid, company_id, tenant_id, active } = line;
    const origin = originOf(file, line);
    if (!declaresAccount.has(source)) {
      throw refusal(
        origin,
        `"${source}" is not a configured source. Use one of: ${[...declaresAccount.keys()].join(", ")}.`,
      );
    }
    if (source_account_id === "" && declaresAccount.get(source)) {
      throw refusal(origin, `source ${source} declares an account, so source_account_id cannot be blank. Fill it in.`);
    }
    const proposal: Proposal = {
      source,
      source_account_id: storable(source_account_id),
      store_guid: canonical(store_guid),
      company_id,
      tenant_id,
      status: active ? "active" : "inactive",
      origin,
    };
    const earlier = stated.get(storeNameOf(proposal)) ?? [];
    const rival = earlier.find((other) => contradict(other, proposal));
    if (rival !== undefined) {
      const what =
        rival.tenant_id === tenant_id ? "is mapped differently" : `also has the active tenant ${rival.tenant_id}`;
      const reason = `${describeStore(proposal)} ${what} at ${rival.origin}. Keep one of the two lines.`;
      throw new Refusal(origin, reason, [rival.origin]);
    }
    if (!earlier.some((other) => other.tenant_id === tenant_id))
      stated.set(storeNameOf(proposal), [...earlier, proposal]);
  });
  return [...stated].flatMap(([identity, proposals]) => {
    const old = existing.get(identity);
    // An inactive line for a tenant that does not have the store only says what is already so.
    const chosen =
      proposals.find(({ status }) => status === "active") ??
      (old === undefined ? proposals.at(-1) : proposals.find(({ tenant_id }) => tenant_id === old.tenant_id));
    const same =
      old?.tenant_id === chosen?.tenant_id && old?.company_id === chosen?.company_id && old?.status === chosen?.status;
    return chosen === undefined || same ? [] : [chosen];
  });
}

/** Where a source declares no account, mapping a store ends its being ignored or erased under any other account. */
export function retireOwnerless(
  proposals: readonly Proposal[],
  current: readonly Mapping[],
  declaresAccount: ReadonlyMap<string, boolean>,
): Proposal[] {
  const storeOf = (mapping: Omit<Mapping, "revision">): string => `${mapping.source}\n${mapping.store_guid}`;
  const replaced = new Set(proposals.map(storeNameOf));
  const mapped = proposals.filter(({ source, status }) => status === "active" && !declaresAccount.get(source));
  const origins = new Map(mapped.map((proposal) => [storeOf(proposal), proposal.origin]));
  return current.flatMap((old): Proposal[] => {
    const origin = origins.get(storeOf(old));
    const ownerless = old.status === "ignored" || old.status === "erased";
    if (origin === undefined || !ownerless || replaced.has(storeNameOf(old))) return [];
    const { source, source_account_id, store_guid } = old;
    return [{ source, source_account_id, store_guid, company_id: "", tenant_id: "", status: "inactive", origin }];
  });
}

function contradict(a: Proposal, b: Proposal): boolean {
  if (a.tenant_id === b.tenant_id) return a.company_id !== b.company_id || a.status !== b.status;
  return a.status === "active" && b.status === "active";
}

function knownTenants(
  tenants: Registered["tenants"],
  registrations: Registered["registrations"],
): { erased: Set<string>; tenantIds: Spellings } {
  const erased = new Set(tenants.filter((tenant) => tenant.erased).map(({ tenantId }) => tenantId));
  const tenantIds = new Spellings("tenant", [
    ...tenants.map(({ tenantId }) => tenantId),
    ...registrations.map((r) => r.tenant_id),
  ]);
  return { erased, tenantIds };
}

/** A PostgreSQL index takes no more. */
const MAX_NAME_BYTES = 2000;

export function checkLength(proposal: Pick<Proposal, "source_account_id" | "store_guid" | "origin">): void {
  if (Buffer.byteLength(proposal.source_account_id + proposal.store_guid) <= MAX_NAME_BYTES) return;
  const next = "Check the table's store column, or discard the events";
  throw refusal(proposal.origin, `the account and store together are longer than ${MAX_NAME_BYTES} bytes. ${next}.`);
}

function accountOf(mapping: Omit<Mapping, "revision">): string {
  return `${mapping.source}\n${mapping.source_account_id}`;
}

/** The tenants whose other stores would keep an account in another company than the proposals give it. */
export function tenantsLeftBehind(proposals: readonly Proposal[], mappings: readonly Mapping[]): string[] {
  const replaced = new Set(proposals.map(storeNameOf));
  const claims = proposals.filter(({ status, source_account_id }) => status === "active" && source_account_id !== "");
  const companies = new Map(claims.map((proposal) => [accountOf(proposal), proposal.company_id]));
  const others = mappings.filter(
    (one) =>
      one.status === "active" &&
      !replaced.has(storeNameOf(one)) &&
      (companies.get(accountOf(one)) ?? one.company_id) !== one.company_id,
  );
  return [...new Set(others.map(({ tenant_id }) => tenant_id))];
}

export function companyCommand(tenantIds: readonly string[], company: string): string {
  return `tenant-cdc tenants set-company ${tenantIds.join(" ")} --company ${company}`;
}

/** Refuses proposals that would leave the registries inconsistent. */
export function checkMappings(
  proposals: readonly Proposal[],
  { mappings, registrations, tenants }: Registered,
  onRefusal: OnRefusal = refuseAll,
): void {
  const replaced = new Set(proposals.map(storeNameOf));
  const kept = mappings.filter((mapping) => !replaced.has(storeNameOf(mapping)) && mapping.tenant_id !== "");
  const { erased, tenantIds } = knownTenants(tenants, registrations);
  const companyIds = new Spellings("company", [
    ...tenants.filter((t) => t.hasBatches).map((t) => t.companyId),
    ...kept.map((m) => m.company_id),
  ]);
  const companyOfTenant = new Claims([
    ...kept.map(({ tenant_id, company_id }): [string, string] => [tenant_id, company_id]),
    ...tenants
      .filter((one) => one.hasBatches)
      .map(({ tenantId, companyId }): [string, string] => [tenantId, companyId]),
  ]);
  const companyOfAccount = new Claims(
    kept.filter((m) => m.status === "active").map((m) => [accountOf(m), m.company_id]),
  );
  const keptByAccount = groupBy(kept, accountOf);
  const knownCompanies = new Map(tenants.map(({ tenantId, companyId }) => [tenantId, companyId]));

  judgeEach(proposals, onRefusal, (proposal) => {
    const { origin, tenant_id, company_id, source_account_id, status } = proposal;
    checkLength(proposal);
    if (tenant_id === "") return;
    if (erased.has(tenant_id))
      throw refusal(origin, `tenant ${tenant_id} was erased. Leave it out, or use a new tenant id.`);
    tenantIds.add(tenant_id, origin);
    companyIds.add(company_id, origin);
    const claim = (companies: Claims, key: string, what: string, tenantsOf: () => string[]): void =>
      companies.claim(key, company_id, origin, (other) => {
        const wrong = tenantsOf();
        const next = wrong.length > 0 ? ` If ${other} is wrong, run "${companyCommand(wrong, company_id)}".` : "";
        return `${what} would be in two companies, ${other} and ${company_id}. Give it one.${next}`;
      });
    claim(companyOfTenant, tenant_id, `tenant ${tenant_id}`, () =>
      (knownCompanies.get(tenant_id) ?? company_id) !== company_id ? [tenant_id] : [],
    );
    if (source_account_id !== "" && status === "active")
      claim(companyOfAccount, accountOf(proposal), `account ${source_account_id}`, () =>
        tenantsLeftBehind([proposal], keptByAccount.get(accountOf(proposal)) ?? []),
      );
  });
}

export function sameRegistration(a: Registration | undefined, b: Registration): boolean {
  return a?.tenant_database === b.tenant_database && a.warehouse === b.warehouse && a.active === b.active;
}

/**
 * The registrations that a file adds or changes. Refuses the file if the registry would be inconsistent.
 * `warehouses` gives the tenant of each one that a customer owns, and null for the others.
 */
export function proposeRegistrations(
  file: string,
  lines: readonly TenantLine[],
  { registrations, tenants }: Registered,
  warehouses: ReadonlyMap<string, string | null>,
  onRefusal: OnRefusal = refuseAll,
): Registration[] {
  const listed = new Set(lines.map(({ tenant_id }) => tenant_id));
  const kept = registrations.filter(({ tenant_id }) => !listed.has(tenant_id));
  const { erased, tenantIds } = knownTenants(tenants, registrations);
  const databases = new Spellings(
    "database",
    kept.map(({ tenant_database }) => tenant_database),
  );
  const placeOf = ({ warehouse, tenant_database }: Registration): string => `${warehouse}\n${tenant_database}`;
  const occupants = new Claims(kept.map((one) => [placeOf(one), one.tenant_id]));
  const stated = new Map<string, TenantLine>();

  judgeEach(lines, onRefusal, (line) => {
    const { tenant_id, tenant_database, warehouse } = line;
    const origin = originOf(file, line);
    const owner = warehouses.get(warehouse);
    if (owner === undefined) {
      const usable = [...warehouses].flatMap(([name, only]) => ((only ?? tenant_id) === tenant_id ? name : []));
      throw refusal(origin, `"${warehouse}" is not a configured warehouse. Use one of: ${usable.join(", ")}.`);
    }
    if (owner !== null && owner !== tenant_id) {
      throw refusal(origin, `the warehouse "${warehouse}" is tenant ${owner}'s own. Give ${tenant_id} another.`);
    }
    if (erased.has(tenant_id) && line.active) throw refusal(origin, `tenant ${tenant_id} was erased. Leave it out.`);
    const earlier = stated.get(tenant_id);
    if (earlier !== undefined && !sameRegistration(earlier, line)) {
      const where = earlier.origin === undefined ? `on line ${earlier.line}` : `at ${earlier.origin}`;
      const reason = `tenant ${tenant_id} is registered differently ${where}. Keep one of the two.`;
      throw new Refusal(origin, reason, [originOf(file, earlier)]);
    }
    tenantIds.add(tenant_id, origin);
    databases.add(tenant_database, origin);
    occupants.claim(
      placeOf(line),
      tenant_id,
      origin,
      (occupant) => `database ${tenant_database} is tenant ${occupant}'s. Give ${tenant_id} one of its own.`,
    );
    stated.set(tenant_id, line);
  });
  const existing = new Map(registrations.map((one) => [one.tenant_id, one]));
  return [...stated.values()]
    .filter((line) => !sameRegistration(existing.get(line.tenant_id), line))
    .map(({ line, origin, ...rest }) => rest);
}

/** Ids that differ only by case would share a folder on some disks, and a database on some servers. */
class Spellings {
  readonly #byLowerCase: Claims;

  constructor(
    private readonly what: string,
    ids: readonly string[],
  ) {
    this.#byLowerCase = new Claims(ids.map((id) => [id.toLowerCase(), id]));
  }

  add(id: string, origin: string): void {
    this.#byLowerCase.claim(
      id.toLowerCase(),
      id,
      origin,
      (other) => `${this.what} ${id} differs only by case from ${other}. Spell them alike, or rename one.`,
    );
  }
}
