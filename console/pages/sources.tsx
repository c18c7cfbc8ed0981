import type { VNode } from "preact";
import type { Answer } from "../../src/http/api/contract.js";
import { ago, duration, number, plural, words } from "../format.js";
import { Table } from "../lists.js";
import { useLive, useSession } from "../live.js";
import { Badge, Card, Loaded, Notice, Prose, type Tone } from "../parts.js";

type Upstream = Answer<"GET /upstreams">["items"][number];

/** As the alert rule has it. */
const MUCH_LOG_BYTES = 5e9;

const TABLE_TONES: Readonly<Record<Upstream["tables"][number]["state"], Tone>> = {
  waiting: "plain",
  reading: "plain",
  streaming: "good",
  stopped: "bad",
  absent: "warn",
};

export function Sources(): VNode {
  const { sources, now } = useSession().status;
  const upstreams = useLive("GET /upstreams", {});
  return (
    <Card title="Sources">
      <Table
        records={sources}
        keyOf={({ source }) => source}
        columns={[
          ["Source", ({ source }) => <strong>{source}</strong>],
          [
            "State",
            ({ condition }) => <Badge tone={condition === "routing" ? "good" : "bad"}>{words(condition)}</Badge>,
          ],
          ["Last poll", ({ polled_at }) => ago(polled_at, now)],
          ["Last event", ({ last_event_at }) => ago(last_event_at, now)],
          ["Routing lag", ({ lag_seconds }) => (lag_seconds === null ? "–" : duration(lag_seconds)), "number"],
          ["Received", ({ events }) => number(events.received), "number"],
        ]}
      />
      <Loaded live={upstreams}>{({ items }) => items.map((one) => <Database key={one.source} {...one} />)}</Loaded>
    </Card>
  );
}

function Database({ source, held_log_bytes: bytes, error, tables }: Upstream): VNode {
  const unread = tables.filter(({ state }) => state !== "streaming");
  const log =
    bytes === null
      ? "It keeps no log for this source."
      : `It keeps ${number(Math.ceil(bytes / 1e6))} MB of log for this source.`;
  return (
    <section class="upstream">
      <h3>The database of {source}</h3>
      <p>
        {tables.length > 0 &&
          `${number(tables.length - unread.length)} of its ${plural(tables.length, "table")} read. `}
        {error === null && log}
      </p>
      {error !== null && (
        <Notice tone="bad">
          <Prose text={`It does not say how much log it keeps. ${error}`} />
        </Notice>
      )}
      {(bytes ?? 0) > MUCH_LOG_BYTES && (
        <Notice tone="bad">
          <Prose
            text={`That log can fill the database's disk. Let a pipeline catch up, or give the slot up with "tenant-cdc sources release ${source}".`}
          />
        </Notice>
      )}
      {unread.length > 0 && (
        <Table
          records={unread}
          keyOf={({ table }) => table}
          columns={[
            ["Table", ({ table }) => table],
            ["State", ({ state }) => <Badge tone={TABLE_TONES[state]}>{state}</Badge>],
            ["Rows read", ({ rows }) => (rows === null ? "–" : number(rows)), "number"],
            ["Of about", ({ estimated_rows }) => (estimated_rows ? number(estimated_rows) : "–"), "number"],
            ["Problem", ({ problem }) => problem && <Prose text={problem} />, "wide"],
          ]}
        />
      )}
    </section>
  );
}
