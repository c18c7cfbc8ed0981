import { statfs } from "node:fs/promises";
import { Counter, collectDefaultMetrics, Gauge, Registry } from "prom-client";
import type { Config } from "../config/config.js";
import { QUARANTINE_REASONS } from "../model/problem.js";
import type { Control } from "../operations/control.js";
import { type HeldTotal, readHeldTotals } from "../operations/held-totals.js";
import { readStatus, type SourceStatus, type Status, type TenantStatus } from "../operations/status.js";
import { mostOverdue, stateOf, TENANT_STATES } from "../operations/tenant-views.js";
import type { UpstreamStatus } from "../operations/upstreams.js";
import { DRIFT_KINDS } from "../rows/table-facts.js";
import { TABLE_STATES } from "../source/upstream.js";
import type { Health } from "./health.js";
import type { Reading } from "./reading.js";

export const METRICS_TYPE: string = Registry.PROMETHEUS_CONTENT_TYPE;

const PREFIX = "tenant_cdc_";

/** Every label's values come from the configuration or from a fixed list, never from the data. */
type Labels = Partial<Record<"source" | "outcome" | "reason" | "state" | "kind", string>>;
type Sample = readonly [labels: Labels, value: number];

export interface Totals {
  readonly status: Status;
  readonly held: readonly HeldTotal[];
  readonly overdueSeconds: number;
}

export async function readTotals(control: Pick<Control, "config" | "state">): Promise<Totals> {
  const status = await readStatus(control);
  return { status, held: await readHeldTotals(control), overdueSeconds: await mostOverdue(control, status.tenants) };
}

let nodeMetrics: Registry | undefined;

/** One scrape. It has a registry of its own, so a figure that cannot be read is absent and not stale. */
export async function renderMetrics(
  health: Health,
  totals: Reading<Totals>,
  upstreams: Reading<UpstreamStatus[]>,
  config: Config,
): Promise<string> {
  if (nodeMetrics === undefined) {
    nodeMetrics = new Registry();
    collectDefaultMetrics({ register: nodeMetrics });
    // Gauges named like counters, which promtool refuses. Their twins without the suffix stay.
    for (const name of ["handles", "requests", "resources"])
      nodeMetrics.removeSingleMetric(`nodejs_active_${name}_total`);
  }
  const scrape = new Scrape();
  const [read, databases] = await Promise.all([totals.read().catch(() => undefined), upstreams.read().catch(() => [])]);
  scrape.gauge("healthy", "1 if this process passes /healthz.", Number(health.healthy));
  scrape.gauge("state_up", "1 if this process can read the state.", Number(read !== undefined));
  const disk = await statfs(config.data_dir).catch(() => undefined);
  if (disk !== undefined && disk.blocks > 0) {
    scrape.gauge("disk_free_ratio", "The free share of the disk that holds data_dir.", disk.bavail / disk.blocks);
  }
  if (read !== undefined) {
    addEvents(scrape, read);
    // One that has left the configuration has no router, rightly.
    addSources(
      scrape,
      read.status.sources.filter(({ source }) => config.sources.has(source)),
    );
    addTenants(scrape, read);
    addDrift(scrape, read.status);
    addRegistry(scrape, read.status);
  }
  addUpstreams(scrape, databases);
  return Registry.merge([scrape.registry, nodeMetrics]).metrics();
}

class Scrape {
  readonly registry: Registry = new Registry();

  gauge(name: string, help: string, samples: number | readonly Sample[]): void {
    this.#add(Gauge, name, help, typeof samples === "number" ? [[{}, samples]] : samples);
  }

  counter(name: string, help: string, samples: readonly Sample[]): void {
    this.#add(Counter, name, help, samples);
  }

  #add(Kind: typeof Gauge | typeof Counter, name: string, help: string, samples: readonly Sample[]): void {
    if (samples[0] === undefined) return;
    const labelNames = Object.keys(samples[0][0]);
    const metric = new Kind({ name: `${PREFIX}${name}`, help, labelNames, registers: [this.registry] });
    for (const [labels, value] of samples) metric.inc(labels, value);
  }
}

function addEvents(scrape: Scrape, { status, held }: Totals): void {
  const { sources } = status;
  scrape.counter(
    "events_received_total",
    "Messages received.",
    sources.map(({ source, events }) => [{ source }, events.received]),
  );
  scrape.counter("retracted_lines_total", "Lines taken out of the lake of a tenant that did not own them.", [
    [{}, status.retracted],
  ]);
  scrape.gauge(
    "events",
    "Messages by their present outcome.",
    sources.flatMap(({ source, events: { received, ...outcomes } }) =>
      Object.entries(outcomes).map(([outcome, count]): Sample => [{ source, outcome }, count]),
    ),
  );
  scrape.gauge(
    "held_events",
    "Parked and quarantined events, by the reason at their root.",
    sources.flatMap(({ source }) =>
      [...QUARANTINE_REASONS, "missing_parent", "unsettled"].map((reason): Sample => {
        const total = held.find((one) => one.source === source && one.reason === reason);
        return [{ source, reason }, total?.events ?? 0];
      }),
    ),
  );
  scrape.gauge("oldest_held_seconds", "The age of the oldest held event, or 0.", status.oldest_held_seconds ?? 0);
}

function addSources(scrape: Scrape, sources: readonly SourceStatus[]): void {
  const gauge = (name: string, help: string, value: (source: SourceStatus) => number | null): void =>
    scrape.gauge(
      `source_${name}`,
      help,
      sources.flatMap((one): Sample[] => {
        const figure = value(one);
        return figure === null ? [] : [[{ source: one.source }, figure]];
      }),
    );
  gauge("has_router", "1 if some process routes the source.", ({ router }) => Number(router !== null));
  gauge("failing", "1 if the source's last try ended in an error.", ({ error }) => Number(error !== null));
  gauge("has_tasks", "1 while a release, move or command is to be carried out.", (one) => Number(one.has_tasks));
  gauge("lag_seconds", "How long after its commit the last event was routed.", (one) => one.lag_seconds);
  gauge("last_poll_timestamp_seconds", "When the source last answered, or a task made progress.", ({ polled_at }) =>
    polled_at === null ? null : Date.parse(polled_at) / 1000,
  );
}

function addUpstreams(scrape: Scrape, upstreams: readonly UpstreamStatus[]): void {
  scrape.gauge(
    "source_held_log_bytes",
    "The log that the source's database keeps for its replication slot.",
    upstreams.flatMap(({ source, held_log_bytes }): Sample[] =>
      held_log_bytes === null ? [] : [[{ source }, held_log_bytes]],
    ),
  );
  scrape.gauge(
    "source_tables",
    "The tables of a source that reads its database directly, by state.",
    upstreams.flatMap(({ source, tables }) =>
      TABLE_STATES.map((state): Sample => [{ source, state }, tables.filter((one) => one.state === state).length]),
    ),
  );
}

function addDrift(scrape: Scrape, { sources, drift }: Status): void {
  scrape.gauge(
    "schema_drift",
    "Changes to columns that have left rows stale, and tables with no types.",
    sources.flatMap(({ source }) =>
      DRIFT_KINDS.map(
        (kind): Sample => [{ source, kind }, drift.filter((one) => one.source === source && one.kind === kind).length],
      ),
    ),
  );
}

function addRegistry(scrape: Scrape, { registry }: Status): void {
  scrape.gauge("registry_failing", "1 if the last round of the registry queries failed.", registry?.error ? 1 : 0);
  scrape.gauge(
    "registry_rows",
    "Rows of the registry queries that are not imported.",
    (["refused", "overruled"] as const).map((outcome): Sample => [{ outcome }, registry?.[outcome] ?? 0]),
  );
}

function addTenants(scrape: Scrape, { status: { tenants }, overdueSeconds }: Totals): void {
  const byState = (name: string, help: string, fold: (sofar: number, tenant: TenantStatus) => number): void =>
    scrape.gauge(
      name,
      help,
      TENANT_STATES.map((state) => [{ state }, tenants.filter((one) => stateOf(one) === state).reduce(fold, 0)]),
    );
  byState("tenants", "Tenants, by state.", (count) => count + 1);
  byState("pending_batches", "Batches to load, by their tenant's state.", (sum, one) => sum + one.pending_batches);
  byState("oldest_pending_batch_seconds", "The age of the oldest batch to load, or 0.", (most, one) =>
    Math.max(most, one.lag_seconds),
  );
  scrape.gauge(
    "overdue_batch_seconds",
    "The longest that a working tenant has waited beyond load_every.",
    overdueSeconds,
  );
  const failed = tenants.reduce((sum, { failed_rows }) => sum + failed_rows, 0);
  scrape.gauge("failed_rows", "Rows that a warehouse could not hold.", failed);
  const unwritten = tenants.reduce((sum, { unwritten_bytes }) => sum + unwritten_bytes, 0);
  scrape.gauge("unwritten_bytes", "Batches that are not in the lake yet, by their size before compression.", unwritten);
  const failing = tenants.filter(({ lake_error }) => lake_error !== null).length;
  scrape.gauge("lake_failing_tenants", "Tenants whose batches cannot be written to the lake.", failing);
}
