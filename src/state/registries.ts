import { MappedTenant } from "../model/mapped-tenant.js";
import type { Registries } from "../registry/directory.js";
import { Directory, type Mapping, type MappingStatus, type Registration, storeNameOf } from "../registry/directory.js";
import type { Registered } from "../registry/rules.js";
import { readAudit } from "./audit.js";
import { readMeta } from "./meta.js";
import { type BulkTable, manyTuples, type Sql } from "./sql.js";

const STAMP = ["revision", "created_at", "is_current"];
const MAPPING_COLUMNS = ["source", "source_account_id", "store_guid", "company_id", "tenant_id", "status"] as const;
const MAPPINGS: BulkTable = { name: "mappings", columns: [...MAPPING_COLUMNS, ...STAMP] };
const TENANTS: BulkTable = {
  name: "tenants",
  columns: ["tenant_id", "tenant_database", "warehouse", "active", ...STAMP],
};

export interface Revision {
  readonly revision: number;
  readonly created_at: number;
}

export type StoredMapping = Mapping & Revision;
export type StoredRegistration = Registration & Revision;

/** Sorted here, since the two databases would sort text differently. */
function sorted<T>(records: T[], name: (record: T) => string): T[] {
  const named = records.map((record) => ({ name: name(record), record }));
  return named.sort((a, b) => (a.name < b.name ? -1 : Number(a.name > b.name))).map(({ record }) => record);
}

type MappingTuple = [string, string, string, string, string, MappingStatus, number, number];

async function selectMappings(sql: Sql, where: string, values: readonly string[] = []): Promise<StoredMapping[]> {
  const names = [...MAPPING_COLUMNS, "revision", "created_at"];
  const records = await manyTuples<MappingTuple>(sql, names, `select ${names} from mappings ${where}`, values);
  const mappings = records.map(
    ([source, source_account_id, store_guid, company_id, tenant_id, status, revision, created_at]) => ({
      source,
      source_account_id,
      store_guid,
      company_id,
      tenant_id,
      status,
      revision,
      created_at,
    }),
  );
  return sorted(mappings, storeNameOf);
}

export function readMappings(sql: Sql, tenantId?: string): Promise<StoredMapping[]> {
  return tenantId === undefined
    ? selectMappings(sql, "where is_current = 1")
    : selectMappings(sql, "where is_current = 1 and tenant_id = ?", [tenantId]);
}

/** Every revision of every mapping, oldest first. */
export async function readMappingHistory(sql: Sql): Promise<StoredMapping[]> {
  return (await selectMappings(sql, "")).sort((a, b) => a.revision - b.revision);
}

export function readRegistrations(sql: Sql, tenantId?: string): Promise<StoredRegistration[]> {
  return tenantId === undefined
    ? selectRegistrations(sql, "where is_current = 1", [])
    : selectRegistrations(sql, "where is_current = 1 and tenant_id = ?", [tenantId]);
}

/** Every revision of every registration. */
export function readRegistrationHistory(sql: Sql): Promise<StoredRegistration[]> {
  return selectRegistrations(sql, "", []);
}

async function selectRegistrations(sql: Sql, where: string, values: readonly string[]): Promise<StoredRegistration[]> {
  const names = ["tenant_id", "tenant_database", "warehouse", "active", "revision", "created_at"];
  const records = await manyTuples<[string, string, string, number, number, number]>(
    sql,
    names,
    `select ${names} from tenants ${where}`,
    values,
  );
  const registrations = records.map(([tenant_id, tenant_database, warehouse, active, revision, created_at]) => ({
    tenant_id,
    tenant_database,
    warehouse,
    active: active === 1,
    revision,
    created_at,
  }));
  return sorted(registrations, ({ tenant_id }) => tenant_id);
}

export async function reviseMappings(
  sql: Sql,
  mappings: readonly Omit<Mapping, "revision">[],
  { revision, created_at }: Revision,
): Promise<void> {
  const rows = mappings.map((mapping) => [...MAPPING_COLUMNS.map((name) => mapping[name]), revision, created_at, 0]);
  await sql.insert(MAPPINGS, rows);
  await sql.run(
    `update mappings set is_current = 0 where is_current = 1 and (source, source_account_id, store_guid) in
       (select source, source_account_id, store_guid from mappings where revision = ?)`,
    [revision],
  );
  await sql.run("update mappings set is_current = 1 where revision = ?", [revision]);
}

export async function reviseRegistrations(
  sql: Sql,
  registrations: readonly Registration[],
  { revision, created_at }: Revision,
): Promise<void> {
  const ids = registrations.map(({ tenant_id }) => tenant_id);
  await sql.run("update tenants set is_current = 0 where tenant_id in (?*)", [ids]);
  await sql.insert(
    TENANTS,
    registrations.map((one) => [
      one.tenant_id,
      one.tenant_database,
      one.warehouse,
      Number(one.active),
      revision,
      created_at,
      1,
    ]),
  );
}

export async function readRegistries(sql: Sql): Promise<Registries> {
  // The revision comes first: a change that lands in between is then looked at twice, and never missed.
  const { revision } = await readMeta(sql);
  const directory = new Directory(await readMappings(sql), await readRegistrations(sql));
  const tenants = (await readKnownTenants(sql)).filter(({ erased }) => !erased);
  const replaced = new Directory(await selectMappings(sql, "where is_current = 0 and status = 'active'"), []);
  const mapped = tenants.map(({ tenantId, companyId }) =>
    MappedTenant.fromMapping({ tenant_id: tenantId, company_id: companyId }),
  );
  return { revision, directory, replaced, tenants: new Map(mapped.map((tenant) => [tenant.tenantId, tenant])) };
}

async function readKnownTenants(sql: Sql): Promise<Registered["tenants"]> {
  const names = ["tenant_id", "company_id", "last_sequence", "erased"];
  const records = await manyTuples<[string, string, number, number]>(sql, names, `select ${names} from tenant_loads`);
  return sorted(records, ([tenantId]) => tenantId).map(([tenantId, companyId, lastSequence, erased]) => ({
    tenantId,
    companyId,
    hasBatches: lastSequence > 0,
    erased: erased === 1,
  }));
}

export async function readRegistered(sql: Sql): Promise<Registered & { readonly mappings: StoredMapping[] }> {
  const tenants = await readKnownTenants(sql);
  return { mappings: await readMappings(sql), registrations: await readRegistrations(sql), tenants };
}

export type DatabaseName = Pick<Registration, "warehouse" | "tenant_database">;

/** The databases that a tenant has left, oldest first. With `since`, only those it still had at that revision. */
export async function readFormerDatabases(sql: Sql, tenantId: string, since: number = 0): Promise<DatabaseName[]> {
  const text = "select warehouse, tenant_database, revision from tenants where tenant_id = ? order by revision";
  const revisions = await sql.tuples<[string, string, number]>(text, [tenantId]);
  const former = new Map<string, DatabaseName>();
  for (const [at, [warehouse, tenant_database]] of revisions.entries()) {
    const name = `${warehouse}\n${tenant_database}`;
    const leftAt = revisions[at + 1]?.[2];
    if (leftAt === undefined) former.delete(name);
    else if (leftAt > since) former.set(name, { warehouse, tenant_database });
  }
  return [...former.values()];
}

/** A request to take a store's history out of the lake of the tenant `from`. */
export interface Purge {
  readonly source: string;
  readonly account: string;
  readonly store: string;
  readonly from: string;
  readonly revision: number;
}

/** Every purge that has been asked for, oldest first. Only the audit log remembers one that is done. */
export async function readPurges(sql: Sql): Promise<Purge[]> {
  const purges: Purge[] = [];
  for await (const { detail } of readAudit(sql, ["mappings move"])) {
    const { source, account, store, from, revision } = detail as unknown as Purge;
    if (detail.history === "purge") purges.push({ source, account, store, from, revision });
  }
  return purges;
}

export const COMPANY_SET: string = "tenants set-company";

/** A correction of tenants' company, as the audit log has it. */
export interface CompanySet {
  readonly company_id: string;
  readonly tenants: readonly { readonly tenant_id: string; readonly from: string }[];
  readonly revision: number;
}

/** A tenant under each company that it has left. One that differs from its own only by case may be the same folder. */
export async function readFormerCompanies(sql: Sql, { tenantId, companyId }: MappedTenant): Promise<MappedTenant[]> {
  const companies = new Set<string>();
  for await (const { detail } of readAudit(sql, [COMPANY_SET])) {
    for (const { tenant_id, from } of (detail as unknown as CompanySet).tenants) {
      if (tenant_id === tenantId && from.toLowerCase() !== companyId.toLowerCase()) companies.add(from);
    }
  }
  return [...companies].map((company_id) => MappedTenant.fromMapping({ company_id, tenant_id: tenantId }));
}
