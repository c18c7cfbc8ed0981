import { conditionOf, findConcerns } from "../../operations/concerns.js";
import type { SourceStatus } from "../../operations/status.js";
import type { TenantView } from "../../operations/tenant-views.js";
import { readTableProgress } from "../../operations/upstreams.js";
import { noCounts } from "../../rows/catalog.js";
import type { Output } from "./contract.js";
import type { Handlers } from "./handler.js";

const MAX_DRIFT = 100;

function neverRun(source: string): SourceStatus {
  const nothing = { router: null, polled_at: null, error: null, last_event_at: null, lag_seconds: null };
  return { source, events: noCounts(), ...nothing, has_tasks: false, changing_rules: false };
}

function totalsOf(tenants: readonly TenantView[]): Output<"GET /status">["tenants"] {
  const totals: Output<"GET /status">["tenants"] = {
    total: tenants.length,
    by_condition: {},
    pending_batches: 0,
    failed_rows: 0,
  };
  for (const { condition, pending_batches, failed_rows } of tenants) {
    totals.by_condition[condition] = (totals.by_condition[condition] ?? 0) + 1;
    totals.pending_batches += pending_batches;
    totals.failed_rows += failed_rows;
  }
  return totals;
}

export const STATUS: Handlers<"setup" | "status" | "upstreams"> = {
  "GET /setup": async (_input, { token, control: { config } }) => ({
    token: { name: token.name, access: token.access },
    sources: [...config.sources.keys()],
    warehouses: [...config.warehouses.keys()],
    tables: [...config.tables].map(([name, { key }]) => ({ name, key })),
  }),

  "GET /status": async (_input, { control, views }) => {
    const { status, tenants, now, duringOwnTasks } = await views.overview.read();
    // A source that has left the configuration has no router, rightly.
    const sources = [...control.config.sources.keys()]
      .map((name) => status.sources.find(({ source }) => source === name) ?? neverRun(name))
      .map((source) => (duringOwnTasks ? { ...source, router: null } : source));
    const tables = await readTableProgress(control);
    return {
      ...status,
      now: new Date(now).toISOString(),
      concerns: findConcerns({ status, sources, tenants, tables, taskError: views.tasks?.error ?? null, now }),
      sources: sources.map((source) => ({ ...source, condition: conditionOf(source, now) })),
      tenants: totalsOf(tenants),
      unfinished: status.unfinished.length + status.row_erasures.length,
      drift: status.drift.slice(0, MAX_DRIFT),
      flow: views.flow.samples,
      carries_out_changes: views.tasks !== undefined,
    };
  },

  "GET /upstreams": async (_input, { views }) => ({ items: await views.upstreams.read() }),
};
