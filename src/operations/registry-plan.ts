import { groupBy } from "../base/group-by.js";
import type { Config } from "../config/config.js";
import type { MappingLine, TenantLine } from "../registry/csv.js";
import { Directory, type Registration, storeNameOf } from "../registry/directory.js";
import { type History, QueryLimits, routedAs } from "../registry/query/limits.js";
import type { QueriedRegistry } from "../registry/query/read.js";
import { type Verdict, Verdicts } from "../registry/query/verdicts.js";
import { judgeEach } from "../registry/refusal.js";
import {
  checkMappings,
  originOf,
  type Proposal,
  proposeMappings,
  proposeRegistrations,
  type Registered,
  sameRegistration,
} from "../registry/rules.js";
import { readAudit } from "../state/audit.js";
import { readWarehouseOwners } from "../state/owned-destinations.js";
import { readMappingHistory, readRegistered, readRegistrationHistory } from "../state/registries.js";
import type { Sql } from "../state/sql.js";
import { canonical, storable } from "../values/key.js";
import { declaresAccount, directoryWith, inKnownSpelling } from "./mappings.js";
import { refuseDuringPurge, refuseNewTenantForRows } from "./refusals.js";

/** The audit log's action for a round that changed something. It alone tells a query's revision from a command's. */
export const REGISTRY_IMPORT: string = "registry import";

export interface Changes<T> {
  readonly records: readonly T[];
  readonly added: number;
  readonly updated: number;
}

/** What the queries' rows would do to the registries. */
export interface RegistryPlan {
  readonly tenants: Changes<Registration>;
  readonly mappings: Changes<Proposal>;
  readonly leftOut: readonly Verdict[];
}

interface Planning {
  readonly config: Config;
  readonly sql: Sql;
  readonly verdicts: Verdicts;
  /** They need the whole history, which is read only once a row differs. */
  readonly limits: () => Promise<QueryLimits>;
}

/** Writes nothing. */
export async function planRegistry(config: Config, sql: Sql, queried: QueriedRegistry): Promise<RegistryPlan> {
  const registered = await readRegistered(sql);
  const verdicts = new Verdicts();
  for (const { refusal } of [...queried.tenants.unreadable, ...queried.mappings.unreadable]) verdicts.add(refusal);
  let limits: Promise<QueryLimits> | undefined;
  const readLimits = (): Promise<QueryLimits> => {
    limits ??= readHistory(sql).then((history) => new QueryLimits(registered, history, declaresAccount(config)));
    return limits;
  };
  const planning = { config, sql, verdicts, limits: readLimits };
  const tenants = await planTenants(planning, queried.tenants, registered);
  const registrations = [...registered.registrations, ...tenants];
  const mappings = await planMappings(planning, queried.mappings, { ...registered, registrations });
  return {
    tenants: counted(tenants, registered.registrations, ({ tenant_id }) => tenant_id),
    mappings: counted<Proposal, Parameters<typeof storeNameOf>[0]>(mappings, registered.mappings, storeNameOf),
    leftOut: verdicts.all,
  };
}

function counted<T extends Known, Known>(
  records: readonly T[],
  current: readonly Known[],
  nameOf: (record: Known) => string,
): Changes<T> {
  const existing = new Set(records.length > 0 ? current.map(nameOf) : []);
  const updated = records.filter((record) => existing.has(nameOf(record))).length;
  return { records, added: records.length - updated, updated };
}

async function readHistory(sql: Sql): Promise<History> {
  const mappings = await readMappingHistory(sql);
  const registrations = (await readRegistrationHistory(sql)).sort((a, b) => a.revision - b.revision);
  const queried = new Set<number>();
  for await (const { detail } of readAudit(sql, [REGISTRY_IMPORT])) queried.add(Number(detail.revision));
  return { mappings, registrations, queried };
}

async function planTenants(
  { config, sql, verdicts, limits }: Planning,
  { lines, unreadable }: QueriedRegistry["tenants"],
  registered: Registered,
): Promise<readonly Registration[]> {
  const subjectOf = ({ tenant_id }: TenantLine): string => tenant_id;
  const current = new Map(registered.registrations.map((one) => [one.tenant_id, one]));
  const differs = (line: TenantLine): boolean => !sameRegistration(current.get(line.tenant_id), line);
  // A tenant that stays as it is takes no part, so that a newcomer who claims its database is refused alone.
  const changing = [...groupBy(lines, subjectOf).values()].filter((same) => same.some(differs)).flat();
  if (changing.length === 0) return [];
  const limit = await limits();
  judgeEach(changing.filter(differs), verdicts.add, (line) => limit.checkTenant(line));
  const disputed = unreadable.map(({ row, refusal }) => [row.cell("tenant_id"), refusal.origin] as const);
  const warehouses = await readWarehouseOwners(sql, config);
  let changes: Registration[] = [];
  const passed = await verdicts.settle(verdicts.remaining(changing, subjectOf, disputed), subjectOf, (left) => {
    changes = proposeRegistrations("", left, registered, warehouses, verdicts.add);
  });
  return passed.length > 0 ? changes : [];
}

async function planMappings(
  { config, sql, verdicts, limits }: Planning,
  { lines, unreadable }: QueriedRegistry["mappings"],
  registered: Registered,
): Promise<readonly Proposal[]> {
  const declares = declaresAccount(config);
  const storeOf = (source: string, account: string, store: string): string =>
    routedAs({ source, source_account_id: storable(account), store_guid: canonical(store) }, declares);
  const subjectOfLine = (line: MappingLine): string => storeOf(line.source, line.source_account_id, line.store_guid);
  const spelt = (await inKnownSpelling(sql, lines, registered)).map((line) => ({
    ...line,
    origin: originOf("", line),
  }));
  const proposed = proposeMappings("", spelt, registered.mappings, declares, verdicts.add);
  const disputed = unreadable.map(
    ({ row, refusal }) =>
      [storeOf(row.cell("source"), row.cell("source_account_id"), row.cell("store_guid")), refusal.origin] as const,
  );
  const undisputed = new Set(verdicts.remaining(spelt, subjectOfLine, disputed).map(({ origin }) => origin));
  const proposals = proposed.filter(({ origin }) => undisputed.has(origin));
  if (proposals.length === 0) return [];

  const limit = await limits();
  judgeEach(proposals, verdicts.add, (proposal) => limit.checkMapping(proposal));
  const subjectOf = (proposal: Proposal): string => routedAs(proposal, declares);
  return verdicts.settle(verdicts.remaining(proposals, subjectOf), subjectOf, async (left) => {
    checkMappings(left, registered, verdicts.add);
    const [before, after] = [new Directory(registered.mappings, []), directoryWith(registered, left)];
    await refuseNewTenantForRows(sql, left, before, after, declares, verdicts.add);
    await refuseDuringPurge(sql, left, verdicts.add);
  });
}
