import type { TableProgress } from "../source/upstream.js";
import { isoTime } from "./control.js";
import type { SourceStatus, Status } from "./status.js";
import { BEHIND_SECONDS, isHeldUp, type TenantView, worstFirst } from "./tenant-views.js";

export const SOURCE_CONDITIONS = ["routing", "not_running", "stalled", "failing"] as const;

export const CONCERN_CODES = [
  "source_not_running",
  "source_stalled",
  "source_failing",
  "source_behind",
  "table_stopped",
  "nothing_loads",
  "tenants_behind",
  "tenants_failing",
  "tenants_blocked",
  "lake_failing",
  "rows_failed",
  "erasure_failing",
  "registry_failing",
  "change_not_carried_out",
] as const;

/** Something that an operator should act on: what is wrong, since when, and what to do. */
export interface Concern {
  readonly code: (typeof CONCERN_CODES)[number];
  /** `critical` if a source or the loaders have stopped. */
  readonly severity: "critical" | "warning";
  readonly what: string;
  readonly since: string | null;
  readonly fix: string;
  /** The worst of the tenants that it is about. */
  readonly tenant_id: string | null;
}

/** Nothing polls while a window commits, and a commit may wait two minutes for the state's lock. */
export const SILENT_MS: number = 180_000;
const ROUTING_LAG_SECONDS = 300;

export function conditionOf(
  { error, router, polled_at }: SourceStatus,
  now: number,
): (typeof SOURCE_CONDITIONS)[number] {
  if (error !== null) return "failing";
  if (router === null) return "not_running";
  return polled_at !== null && now - Date.parse(polled_at) > SILENT_MS ? "stalled" : "routing";
}

interface Evidence {
  readonly status: Status;
  /** Each configured source, whether it has run or not. */
  readonly sources: readonly SourceStatus[];
  readonly tenants: readonly TenantView[];
  readonly tables: readonly TableProgress[];
  /** Why a console with no pipeline could not carry out its last change. */
  readonly taskError: string | null;
  readonly now: number;
}

const WARNING = { severity: "warning", since: null, tenant_id: null } as const;
const CRITICAL = { ...WARNING, severity: "critical" } as const;

/** The gravest first. Tenants that share a concern are counted, so the list is no longer for many than for few. */
export function findConcerns(evidence: Evidence): Concern[] {
  const { status, sources, tables, taskError, now } = evidence;
  const concerns = [...sources.flatMap((source) => sourceConcern(source, now) ?? []), ...tenantConcerns(evidence)];
  const stopped = tables.filter(({ state }) => state === "stopped");
  if (stopped[0] !== undefined) {
    const what = `${counted("Table", stopped[0].table, stopped.length)} not being read.`;
    concerns.push({ ...CRITICAL, code: "table_stopped", what, fix: stopped[0].problem ?? "" });
  }
  if (taskError !== null) {
    const what = "The last change is recorded, but not carried out.";
    concerns.push({ ...CRITICAL, code: "change_not_carried_out", what, fix: taskError });
  }
  const erasure = status.unfinished.find(({ kind, error }) => kind === "erase" && error !== null);
  if (erasure?.error) {
    const { tenant_id, error } = erasure;
    concerns.push({
      ...WARNING,
      code: "erasure_failing",
      what: `The erasure of ${tenant_id} fails.`,
      fix: error,
      tenant_id,
    });
  }
  if (status.registry?.error) {
    const what = "The registry queries fail, so no customer is added.";
    concerns.push({ ...WARNING, code: "registry_failing", what, fix: status.registry.error });
  }
  return concerns.sort((a, b) => Number(b.severity === "critical") - Number(a.severity === "critical"));
}

function counted(noun: string, first: string, count: number): string {
  return count === 1 ? `${noun} ${first} is` : `${noun} ${first} and ${(count - 1).toLocaleString("en-US")} more are`;
}

function sourceConcern(status: SourceStatus, now: number): Concern | undefined {
  const { source, polled_at: since, router, error, lag_seconds, last_event_at } = status;
  switch (conditionOf(status, now)) {
    case "not_running": {
      const what = `No pipeline is reading source ${source}, so no change reaches a warehouse.`;
      return { ...CRITICAL, code: "source_not_running", what, since, fix: 'Start one with "tenant-cdc run".' };
    }
    case "failing": {
      const fix = router === null ? `${error} If the pipeline has ended, start it with "tenant-cdc run".` : `${error}`;
      return { ...CRITICAL, code: "source_failing", what: `Source ${source} cannot be read.`, since, fix };
    }
    case "stalled": {
      const fix = `Read the log of the process ${router}. Then stop it, and start "tenant-cdc run" again.`;
      return { ...CRITICAL, code: "source_stalled", what: `The router of source ${source} hangs.`, since, fix };
    }
    case "routing": {
      if ((lag_seconds ?? 0) <= ROUTING_LAG_SECONDS) return undefined;
      const what = `Source ${source} is catching up, and later changes are not routed yet.`;
      const fix = "If its routing lag does not fall, give the pipeline more CPU.";
      return { ...WARNING, code: "source_behind", what, since: last_event_at, fix };
    }
  }
}

function tenantConcerns({ tenants, now }: Evidence): Concern[] {
  const about = (
    applies: (tenant: TenantView) => boolean,
    code: Concern["code"],
    predicate: string,
    fixFor: (worst: TenantView) => string | null,
  ): Concern[] => {
    const found = worstFirst(tenants.filter(applies));
    const [worst] = found;
    if (worst === undefined) return [];
    const { tenant_id } = worst;
    const lag = found.filter(isHeldUp).reduce((most, { lag_seconds }) => Math.max(most, lag_seconds), 0);
    const what = `${counted("Tenant", tenant_id, found.length)} ${predicate}.`;
    const since = lag > 0 ? isoTime(now - lag * 1000) : null;
    return [{ ...WARNING, code, what, since, fix: fixFor(worst) ?? "", tenant_id }];
  };
  const loadsGoOn = tenants.some(
    ({ loaded_at }) => loaded_at !== null && now - Date.parse(loaded_at) < BEHIND_SECONDS * 1000,
  );
  const behind = about(
    ({ condition }) => condition === "behind",
    "tenants_behind",
    "behind",
    () => "Other tenants are loading. Check that the warehouse answers, and raise loaders if it does.",
  );
  const fix =
    'Start "tenant-cdc run", or "tenant-cdc run --role loader" beside routers. If a loader runs, read its log.';
  return [
    ...behind.map(
      (one): Concern =>
        loadsGoOn
          ? one
          : { ...one, code: "nothing_loads", severity: "critical", what: `Nothing is loading. ${one.what}`, fix },
    ),
    ...about(
      ({ condition }) => condition === "failing",
      "tenants_failing",
      "failing to load",
      ({ error }) => error,
    ),
    ...about(
      (one) => isHeldUp(one) && one.condition !== "failing" && one.condition !== "behind",
      "tenants_blocked",
      "blocked, with batches waiting",
      ({ error }) => error,
    ),
    ...about(
      ({ lake_error }) => lake_error !== null,
      "lake_failing",
      "not being written to the lake",
      (one) => one.lake_error,
    ),
    ...about(
      ({ failed_rows }) => failed_rows > 0,
      "rows_failed",
      "missing rows that the warehouse could not hold",
      ({ tenant_id }) => `"tenant-cdc batches list --tenant ${tenant_id}" says why.`,
    ),
  ];
}
