import type { Problem } from "../model/problem.js";
import { wordsFor } from "../model/problem.js";
import type { Registration } from "../registry/directory.js";
import { type Cause, type Counts, noCounts, type Progress } from "../rows/catalog.js";
import { readOldestPending } from "../state/batches.js";
import { readCauses } from "../state/catalog.js";
import { oldestHeldAt } from "../state/held.js";
import { readOpenIntents } from "../state/intents.js";
import { readMeta } from "../state/meta.js";
import { readRegistrations } from "../state/registries.js";
import { type RegistryReport, readRegistryReport } from "../state/registry-report.js";
import { readRowErasures } from "../state/row-erasures.js";
import { readSources, sourceIdOf } from "../state/sources.js";
import { readLoads, type TenantLoad } from "../state/tenant-loads.js";
import { type ColumnStatus, readColumnStatus } from "./columns.js";
import { type Control, isoTime, shellWord } from "./control.js";
import { type DriftStatus, readDriftStatus } from "./drift.js";
import { readUnfinished, type UnfinishedChore } from "./unfinished.js";

export interface TenantStatus {
  readonly tenant_id: string;
  /** Null for a tenant that is registered, but that no mapping names. */
  readonly company_id: string | null;
  readonly state: "ok" | "blocked";
  /** A paused tenant is `inactive`. */
  readonly blocked_reason: "unregistered" | "inactive" | "failing" | null;
  readonly error: string | null;
  readonly pending_batches: number;
  readonly failed_rows: number;
  readonly paused: boolean;
  /** The age of its oldest pending batch, or 0. */
  readonly lag_seconds: number;
  readonly loaded_at: string | null;
  /** The size, before compression, of its batches that are not in the lake yet. */
  readonly unwritten_bytes: number;
  /** Why they cannot be written there. They are loaded all the same. */
  readonly lake_error: string | null;
}

export interface SourceStatus {
  readonly source: string;
  readonly events: Counts;
  /** The process that routes it now. */
  readonly router: string | null;
  readonly polled_at: string | null;
  readonly error: string | null;
  /** The commit time of the last event routed. */
  readonly last_event_at: string | null;
  /** How long after its commit that event was routed, or 0 once the source is quiet. Null while no process routes the source. */
  readonly lag_seconds: number | null;
  /** Whether a release, move or command is still to be carried out. */
  readonly has_tasks: boolean;
  /** Whether that includes a change of rules. No event is read until it is done. */
  readonly changing_rules: boolean;
}

/** Held events that share a root cause. */
export interface HeldGroup {
  readonly cause: string;
  readonly source: string;
  readonly reason: Cause["reason"];
  readonly source_account_id: string | null;
  readonly store_guid: string | null;
  readonly table: string | null;
  readonly detail: string;
  /** Parked descendants included. */
  readonly events: number;
  readonly since: string | null;
  readonly fix: string;
}

export interface Status {
  readonly events: Counts;
  /** The lines that were taken out of tenants' lakes, as a late event or a change of rules showed that they were not theirs. */
  readonly retracted: number;
  readonly tenants: readonly TenantStatus[];
  readonly sources: readonly SourceStatus[];
  /** The rebuilds, purges and erasures that are not finished. */
  readonly unfinished: readonly UnfinishedChore[];
  readonly row_erasures: readonly { readonly id: number; readonly table: string; readonly keys: number }[];
  /** The largest groups, at most 200. */
  readonly held: readonly HeldGroup[];
  /** Changes to tables' columns that have left rows stale. */
  readonly drift: readonly DriftStatus[];
  /** The tables with a withheld column that the file does not name, or a name in their policy that nothing has shown. */
  readonly columns: readonly ColumnStatus[];
  /** How the last round of the registry queries went. Null if none has run. */
  readonly registry: RegistryReport | null;
  /** The slowest source's lag plus the oldest pending batch's age. */
  readonly lag_seconds: number;
  readonly oldest_held_seconds: number | null;
  readonly oldest_pending_batch_seconds: number | null;
}

const MAX_HELD_GROUPS = 200;
/** A source that has answered for this long with nothing new is not behind. */
const QUIET_MS = 60_000;

/** Reads counters only, so it takes no longer with a million held events than with none. */
export async function readStatus({ state }: Pick<Control, "state">, now: number = Date.now()): Promise<Status> {
  const age = (time: number): number => Math.max(0, Math.round(now - time) / 1000);
  const records = await readSources(state);
  const { revision } = await readMeta(state);
  const intents = await readOpenIntents(state);
  const asked = new Set(intents.map(({ sourceId }) => sourceId));
  const events = noCounts();
  const heldTimes: number[] = [];
  const sources: SourceStatus[] = [];
  for (const { id, name, router, polled_at, error, progress } of records) {
    for (const count of Object.keys(events) as (keyof Counts)[]) events[count] += progress.counts[count];
    const oldest = await oldestHeldAt(state, id);
    if (oldest !== null) heldTimes.push(oldest);
    const has_tasks = progress.agenda.length > 0 || progress.revision !== revision || asked.has(id);
    sources.push({
      source: name,
      events: progress.counts,
      router,
      polled_at: isoTime(polled_at),
      error,
      last_event_at: isoTime(progress.lastEventAt),
      lag_seconds: router === null ? null : lagOf(progress, polled_at, has_tasks),
      has_tasks,
      changing_rules: intents.some(({ sourceId, intent }) => sourceId === id && intent.kind === "change_rules"),
    });
  }

  const registrations = new Map((await readRegistrations(state)).map((one) => [one.tenant_id, one]));
  const loads = new Map((await readLoads(state)).map((load) => [load.tenant.tenantId, load]));
  const pendingSince = await readOldestPending(state);
  const tenants = [...new Set([...loads.keys(), ...registrations.keys()])]
    .filter((id) => !loads.get(id)?.erased)
    .sort()
    .map((id) => tenantStatus(id, loads.get(id), registrations.get(id), age(pendingSince.get(id) ?? now)));
  const causes = await readCauses(state, MAX_HELD_GROUPS);
  const oldestPending =
    pendingSince.size === 0 ? null : tenants.reduce((most, one) => Math.max(most, one.lag_seconds), 0);
  return {
    events,
    retracted: [...loads.values()].reduce((sum, { retracted }) => sum + retracted, 0),
    tenants,
    sources,
    unfinished: await readUnfinished(state, [...loads.values()]),
    held: causes.map((cause) => groupOf(cause, records[sourceIdOf(cause.id)]?.name ?? "")),
    drift: await readDriftStatus(state, records),
    columns: await readColumnStatus(state, records),
    registry: await readRegistryReport(state),
    row_erasures: await readRowErasures(state).then((all) =>
      all.map(({ id, request }) => ({ id, table: request.table, keys: request.keys })),
    ),
    lag_seconds: Math.max(0, ...sources.map(({ lag_seconds }) => lag_seconds ?? 0)) + (oldestPending ?? 0),
    oldest_held_seconds: heldTimes.length === 0 ? null : age(Math.min(...heldTimes)),
    oldest_pending_batch_seconds: oldestPending,
  };
}

function lagOf({ lastEventAt, routedAt }: Progress, polledAt: number | null, hasTasks: boolean): number | null {
  if (lastEventAt === null) return null;
  const quiet = !hasTasks && (polledAt ?? 0) - routedAt > QUIET_MS;
  return quiet ? 0 : Math.max(0, (routedAt - lastEventAt) / 1000);
}

export function tenantStatus(
  id: string,
  load: TenantLoad | undefined,
  registration: Registration | undefined,
  lag: number,
): TenantStatus {
  const [blocked_reason, error] = blockedBy(id, load, registration);
  return {
    tenant_id: id,
    company_id: load?.tenant.companyId ?? null,
    state: blocked_reason === null ? "ok" : "blocked",
    blocked_reason,
    error,
    pending_batches: load === undefined ? 0 : load.last_sequence - load.loaded_sequence,
    failed_rows: load?.failed_rows ?? 0,
    paused: load?.paused === 1,
    lag_seconds: lag,
    loaded_at: isoTime(load?.loaded_at ?? null),
    unwritten_bytes: load?.unwritten_bytes ?? 0,
    lake_error: load?.lake_error ?? null,
  };
}

function blockedBy(
  id: string,
  load: TenantLoad | undefined,
  registration: Registration | undefined,
): [TenantStatus["blocked_reason"], string | null] {
  if (registration === undefined)
    return ["unregistered", 'It has no database. Add it with "tenant-cdc tenants import FILE".'];
  if (!registration.active) return ["inactive", 'It is inactive. Activate it with "tenant-cdc tenants import FILE".'];
  if (load?.paused) return ["inactive", `It is paused. Run "tenant-cdc tenants resume ${id}".`];
  return load?.error ? ["failing", load.error] : [null, null];
}

export function groupOf(cause: Cause, source: string): HeldGroup {
  const { id, reason, account, store, table, problem, events, since } = cause;
  return {
    cause: String(id),
    source,
    reason,
    source_account_id: account || null,
    store_guid: store,
    table,
    detail: wordsFor(problem),
    events,
    since: isoTime(since),
    fix: fixFor(cause, source),
  };
}

const FOREIGN: readonly Problem["code"][] = ["listed_and_ignored", "other_database", "other_schema", "namesake"];

function fixFor({ id, reason, account, store, table, problem }: Cause, source: string): string {
  const discard = `"tenant-cdc quarantine discard --cause ${id}"`;
  if (store !== null && reason !== "ambiguous_mapping") {
    const ignore = `tenant-cdc mappings ignore ${source} ${shellWord(store)}${account ? ` --account ${shellWord(account)}` : ""}`;
    // An import trims the spaces around a cell.
    const cell = /^"[^"\\]* "$/.test(store) ? ` (write it as =${store})` : "";
    return `Map store ${store} with "tenant-cdc mappings import FILE"${cell}, or run "${ignore}".`;
  }
  switch (reason) {
    case "ambiguous_mapping":
      return `Declare an account for source ${source}, or switch one mapping off with "tenant-cdc mappings import FILE".`;
    case "missing_parent":
      if (problem.code === "other_spelling") {
        return `If the key of ${table} disregards case, give it ignore_case: true, and run "tenant-cdc config plan".`;
      }
      if (problem.code === "key_used_again") {
        return `If the source still has these rows, snapshot their tables. Otherwise run "tenant-cdc parked discard --cause ${id}".`;
      }
      return `Wait for the parent. If it does not come, check that Debezium captures ${table}, and snapshot it.`;
    case "missing_store":
      if (problem.code === "undecided") {
        return `Correct the rules of ${table} and run "tenant-cdc config plan", or snapshot it if the column is new.`;
      }
      return `Give the row a store or a parent in the source database, or run ${discard}.`;
    case "unknown_table":
      // The words about another schema's table have the choices.
      if (FOREIGN.includes(problem.code)) return 'Change the configuration, and start "tenant-cdc run" again.';
      return `Put ${table} under tables or ignore_tables, and start "tenant-cdc run" again.`;
    case "position_regressed":
      return `After a failover or restore, run "tenant-cdc sources new-generation ${source}".`;
    case "unknown_order":
      return `If the stream is in order and repeats nothing, set order: arrival on source ${source}. Otherwise snapshot ${table} with Debezium's source fields, then run ${discard}.`;
    case "before_retention":
      return `If the source still has these rows, snapshot ${table}. Then run ${discard}.`;
    case "unsettled":
      return "Wait for the router to finish.";
    case "invalid_message":
      return `Mend the cause and snapshot the rows again, then run ${discard}.`;
    default:
      return `Correct sources.${source}.account, and start "tenant-cdc run" again.`;
  }
}
