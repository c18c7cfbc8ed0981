import { existsSync, readFileSync } from "node:fs";
import { FatalError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import { openLake } from "../lake/open.js";
import { STATE_SCHEMA } from "../model/state-schema.js";
import type { Registration } from "../registry/directory.js";
import { BehindMark, Comparison, isBehind } from "../restore/mark.js";
import { checkSetup } from "../router/setup-changes.js";
import { folderIdFile, storesLocally } from "../run/data-folder.js";
import { readMeta } from "../state/meta.js";
import { formatOf } from "../state/migrations.js";
import { stateFile } from "../state/open.js";
import { readOwnedWarehouses, readWarehouseOwners } from "../state/owned-destinations.js";
import { readMappings, readRegistrations } from "../state/registries.js";
import { readSources } from "../state/sources.js";
import { one, type Sql } from "../state/sql.js";
import { requireWritable } from "./folder.js";
import type { Look } from "./look.js";

/** What the other checks take from the state. */
export interface Known {
  readonly cursors: ReadonlyMap<string, string | null>;
  readonly registrations: readonly Registration[];
  /** The names of those that customers own. */
  readonly ownedWarehouses: ReadonlySet<string>;
}

export const NOTHING_KNOWN: Known = { cursors: new Map(), registrations: [], ownedWarehouses: new Set() };

export async function readKnown(sql: Sql): Promise<Known> {
  const cursors = new Map((await readSources(sql)).map(({ name, progress }) => [name, progress.cursor]));
  const ownedWarehouses = new Set((await readOwnedWarehouses(sql)).map(({ name }) => name));
  return { cursors, registrations: await readRegistrations(sql), ownedWarehouses };
}

export async function probeState(config: Config, { database, state }: Look): Promise<string> {
  if (database?.dialect === "postgres") await probeServer(database);
  else requireWritable(config.data_dir, "data_dir");
  const where = config.state === undefined ? stateFile(config) : "PostgreSQL";
  if (state === undefined && database !== undefined && (await formatOf(database)) > 0) {
    const next = 'Back it up, run "tenant-cdc status" to bring it up to date, and check again.';
    throw new FatalError(`${where} has an earlier release's format, and a check writes nothing. ${next}`);
  }
  if (state === undefined) return `${where} is not set up yet; the first import or run does that`;
  const mappings = (await readMappings(state)).filter(({ status }) => status === "active");
  return `${where} holds ${mappings.length} active mapping(s) and ${(await readRegistrations(state)).length} tenant(s)`;
}

/** Throws if the state was restored from before a change that the lake remembers. */
export async function probeMark(config: Config, { state }: Look): Promise<string> {
  if (state === undefined) return "there is no state to compare it with";
  const lake = await openLake(config.lake);
  const comparison = await Comparison.read(state, lake).finally(() => lake.close());
  if (isBehind(comparison)) throw new BehindMark(comparison);
  return "the state has every change that its mark in the lake holds";
}

async function probeServer(sql: Sql): Promise<void> {
  const { checkEncoding } = await import("../state/postgres.js");
  await checkEncoding(sql);
  const facts = await one<{ path: string; read_only: string; may_create: boolean }>(
    sql,
    `select current_setting('search_path') as path, current_setting('transaction_read_only') as read_only,
       has_database_privilege(current_database(), 'create') as may_create`,
  );
  if (facts?.path !== STATE_SCHEMA) {
    throw new FatalError("The server did not get this connection's settings. Point state at it, and not at a pooler.");
  }
  if (facts.read_only === "on") throw new FatalError("The database is read-only. Point state at the primary.");
  if (!facts.may_create) {
    throw new FatalError("The user may not create schemas. Run GRANT CREATE ON DATABASE for the user in state.");
  }
}

/** Throws what would keep a run from starting on this state, or its tenants from loading. */
export async function probeFit(config: Config, sql: Sql, { registrations }: Known): Promise<string> {
  const changes = await checkSetup(sql, config);
  await requireSameFolder(config, sql);
  const warehouses = await readWarehouseOwners(sql, config);
  const stray = registrations.find(({ active, warehouse }) => active && !warehouses.has(warehouse));
  if (stray !== undefined) {
    throw new FatalError(
      `Tenant ${stray.tenant_id} is on the warehouse "${stray.warehouse}", which is not configured. ` +
        "Add it under warehouses, or register the tenant on another.",
    );
  }
  const changed = changes.flatMap(({ name, source }) => (source === undefined ? [] : name));
  const replay = changed.length > 0 ? `; it has changed, so run replays the held events of ${changed.join(", ")}` : "";
  return `run accepts this configuration on this state${replay}`;
}

async function requireSameFolder(config: Config, sql: Sql): Promise<void> {
  const { data_folder } = await readMeta(sql);
  if (config.state === undefined || !storesLocally(config) || data_folder === null) return;
  const file = folderIdFile(config);
  if (existsSync(file) && readFileSync(file, "utf8").trim() === data_folder) return;
  throw new FatalError(
    `This state's lake or warehouses are not in ${config.data_dir}. Set data_dir to the folder that holds them.`,
  );
}
