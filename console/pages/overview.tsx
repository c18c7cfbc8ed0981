import type { VNode } from "preact";
import { linkTo } from "../address.js";
import type { Status } from "../api.js";
import { isReading } from "../concerns.js";
import { duration, number, plural } from "../format.js";
import { useLive, useSession } from "../live.js";
import { Card, Loaded, Notice, Prose, type Tone } from "../parts.js";
import { CauseList } from "./causes.js";
import { Chart, ratesOf } from "./chart.js";
import { Sources } from "./sources.js";
import { TenantTable } from "./tenant-table.js";

const REFUSED_SHOWN = 5;

export function OverviewPage(): VNode {
  const { status } = useSession();
  const causes = useLive("GET /causes", { limit: 3 });
  const tenants = useLive("GET /tenants", { order: "worst", limit: 5 });
  const rates = ratesOf(status.flow);
  const legend = (
    <span class="legend">
      <span class="received">Received</span>
      <span class="routed">Routed</span>
    </span>
  );
  return (
    <div class="stack">
      <Stages status={status} rate={rates.at(-1)?.received ?? 0} />
      <Card title="Events a second" aside={legend}>
        <Chart rates={rates} />
        <dl class="outcomes">
          {Object.entries(status.events).map(([name, count]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{number(count)}</dd>
            </div>
          ))}
        </dl>
      </Card>
      <div class="columns">
        <Card title="Held events, by root cause" aside={<a href={linkTo("held")}>All causes</a>}>
          <Loaded live={causes}>{({ items }) => <CauseList causes={items} brief />}</Loaded>
        </Card>
        <Card title="Tenants, worst first" aside={<a href={linkTo("tenants")}>All tenants</a>}>
          <Loaded live={tenants}>{({ items }) => <TenantTable tenants={items} />}</Loaded>
        </Card>
      </div>
      <Warnings title="Registry queries" warnings={registryWarnings(status)} />
      <Warnings
        title="Schema drift"
        warnings={status.drift.map(({ source, detail, fix }) => [source, `${detail}. ${fix}`])}
      />
      <Warnings title="Columns" warnings={columnWarnings(status)} />
      <Sources />
    </div>
  );
}

type Warning = readonly [about: string, text: string];

function Warnings({
  title,
  warnings,
}: {
  readonly title: string;
  readonly warnings: readonly Warning[];
}): VNode | null {
  if (warnings.length === 0) return null;
  return (
    <Card title={title}>
      {warnings.map(([about, text]) => (
        <Notice key={about + text} tone="warn">
          <strong>{about}: </strong>
          <Prose text={text} />
        </Notice>
      ))}
    </Card>
  );
}

function registryWarnings({ registry }: Status): Warning[] {
  const { rows = [], refused = 0 } = registry ?? {};
  const shown = rows.filter(({ outcome }) => outcome === "refused").slice(0, REFUSED_SHOWN);
  const rest: Warning = ["And more", `${number(refused)} are refused in all. See "tenant-cdc status".`];
  return [...shown.map(({ row, reason }): Warning => [row, reason]), ...(refused > shown.length ? [rest] : [])];
}

function columnWarnings({ columns }: Status): Warning[] {
  const decide = 'To decide, put each under include, allow, hash or exclude, and run "tenant-cdc config plan".';
  return columns.flatMap(({ table, withheld, unknown }) =>
    [
      ...unknown.map(({ list, column }) => `${list} names ${column}, which no event has had. Check its spelling.`),
      ...(withheld.length > 0 ? [`withheld from tenants: ${withheld.join(", ")}. ${decide}`] : []),
    ].map((text): Warning => [table, text]),
  );
}

type Note = readonly [text: string, tone?: Tone];

function Stage(props: {
  readonly name: string;
  readonly figure: string;
  readonly unit: string;
  readonly note: Note;
}): VNode {
  const { name, figure, unit, note } = props;
  return (
    <li class="card">
      <h2>{name}</h2>
      <p class="figure">
        {figure}
        <small> {unit}</small>
      </p>
      <p class="faint" data-tone={note[1]}>
        {note[0]}
      </p>
    </li>
  );
}

/** An empty queue means "up to date" only while every source is read. Otherwise the changes wait where we cannot count them. */
function Stages({ status, rate }: { readonly status: Status; readonly rate: number }): VNode {
  const { events, sources, tenants, oldest_held_seconds, oldest_pending_batch_seconds: oldestBatch } = status;
  const unread = sources.filter(({ condition }) => condition !== "routing").length;
  const { ok = 0, inactive = 0, ...others } = tenants.by_condition;
  const trouble = [
    ...Object.entries(others).map(([condition, count]) => `${number(count)} ${condition}`),
    ...(tenants.failed_rows > 0 ? [plural(tenants.failed_rows, "failed row")] : []),
  ];
  const receiving: Note =
    unread > 0 ? [`${plural(unread, "source")} not read`, "bad"] : [`from ${plural(sources.length, "source")}`];
  const routing: Note =
    oldest_held_seconds === null
      ? ["nothing is held"]
      : [`oldest ${duration(oldest_held_seconds)}`, events.quarantined > 0 ? "warn" : undefined];
  const idle: Note = unread > 0 ? ["changes may be waiting unread", "bad"] : ["up to date"];
  const loading: Note =
    oldestBatch === null ? idle : [`oldest ${duration(oldestBatch)}`, others.behind ? "bad" : undefined];
  const sound: Note = isReading(status)
    ? [inactive > 0 ? `${number(inactive)} inactive` : "none blocked"]
    : ["the pipeline is stopped", "bad"];
  return (
    <ol class="stages">
      <Stage name="Receiving" figure={number(rate)} unit="events/s" note={receiving} />
      <Stage name="Routing" figure={number(events.parked + events.quarantined)} unit="held" note={routing} />
      <Stage
        name="Loading"
        figure={number(tenants.pending_batches)}
        unit={tenants.pending_batches === 1 ? "batch waits" : "batches wait"}
        note={loading}
      />
      <Stage
        name="Warehouses"
        figure={`${number(isReading(status) ? ok : 0)} of ${number(tenants.total - inactive)}`}
        unit="updating"
        note={trouble.length > 0 ? [trouble.join(", "), "bad"] : sound}
      />
    </ol>
  );
}
