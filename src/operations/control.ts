import { UsageError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import { readRegistrations } from "../state/registries.js";
import { readSources, type SourceRecord } from "../state/sources.js";
import type { Sql, State } from "../state/sql.js";
import { readLoad, readLoads, type TenantLoad } from "../state/tenant-loads.js";

/** What the commands and the console work with. Both call the functions in this folder. */
export interface Control {
  readonly config: Config;
  readonly state: State;
  /** Who is named in the audit log. */
  readonly actor: string;
}

export async function requireTenant(sql: Sql, tenantId: string): Promise<TenantLoad> {
  const load = await readLoad(sql, tenantId);
  if (load === undefined) {
    throw new UsageError(
      (await readRegistrations(sql, tenantId)).length > 0
        ? `Tenant ${tenantId} has never had a store, so it has no data. Map one with "tenant-cdc mappings import FILE".`
        : `There is no tenant "${tenantId}". "tenant-cdc status" lists them.`,
    );
  }
  if (load.erased) throw new UsageError(`Tenant ${tenantId} was erased.`);
  return load;
}

/** Every tenant that a mapping has named and that is not erased, or only the one given. */
export async function selectTenants(sql: Sql, tenantId: string | undefined): Promise<TenantLoad[]> {
  return tenantId === undefined
    ? (await readLoads(sql)).filter(({ erased }) => !erased)
    : [await requireTenant(sql, tenantId)];
}

/** The sources that have run, or only the one named. */
export async function selectSources(sql: Sql, config: Config, name: string | undefined): Promise<SourceRecord[]> {
  const sources = (await readSources(sql)).filter((source) => name === undefined || source.name === name);
  if (name !== undefined && sources.length === 0) requireSource(config, name);
  return sources;
}

export function requireSource(config: Config, name: string): void {
  if (config.sources.has(name)) return;
  throw new UsageError(`"${name}" is not a configured source. Use one of: ${[...config.sources.keys()].join(", ")}.`);
}

export function isoTime(time: number | null): string | null {
  // A commit time comes from the stream, and may be no date at all.
  return time === null || Math.abs(time) > 8.64e15 ? null : new Date(time).toISOString();
}

/** Text as one word of a command that a person may paste into a shell. */
export function shellWord(text: string): string {
  return /^[\w.:/@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** The command that purges the earlier owner `from`, of a store that is now with `to`. */
export function purgeCommand(
  { source, account, store, to }: Readonly<Record<"source" | "account" | "store" | "to", string>>,
  from: string,
): string {
  const name = `${source} ${shellWord(store)} ${to}${account === "" ? "" : ` --account ${shellWord(account)}`}`;
  return `tenant-cdc mappings move ${name} --purge-history --from ${from}`;
}
