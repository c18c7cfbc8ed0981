import type { VNode } from "preact";
import { linkTo, linkWith, type Query } from "../address.js";
import { number, utc } from "../format.js";
import { PAGE_SIZE, Pager, pagingOf, Search, Table } from "../lists.js";
import { useLive, useSession } from "../live.js";
import { Action, Card, Code, Empty, Facts, Loaded } from "../parts.js";
import { CauseList, ReasonBadge } from "./causes.js";

export function HeldPage({ query }: { readonly query: Query }): VNode {
  if (query.event !== undefined) return <OneEvent id={query.event} />;
  return query.cause === undefined ? <AllCauses query={query} /> : <OneCause id={query.cause} after={query.after} />;
}

function AllCauses({ query }: { readonly query: Query }): VNode {
  const { parked, quarantined } = useSession().status.events;
  const causes = useLive("GET /causes", { search: query.search, ...pagingOf(query) });
  const tools = (
    <div class="tools">
      <span class="faint">
        {number(quarantined)} quarantined, {number(parked)} parked
      </span>
      <Search label="Search causes" query={query} />
    </div>
  );
  return (
    <Card title="Held events, by root cause" aside={tools}>
      <Loaded live={causes}>
        {({ items, total }) => (
          <>
            {items.length === 0 && parked + quarantined > 0 ? (
              <Empty title="No cause matches" />
            ) : (
              <CauseList causes={items} />
            )}
            <Pager query={query} total={total} />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function OneCause({ id, after }: { readonly id: string; readonly after?: string }): VNode {
  const cause = useLive("GET /causes/{cause}", { cause: id });
  return (
    <div class="stack">
      <a href={linkTo("held")}>← All causes</a>
      <Card title="Root cause">
        <Loaded live={cause}>{(found) => <CauseList causes={[found]} />}</Loaded>
      </Card>
      {cause.data && <Events cause={id} after={after} />}
    </div>
  );
}

function Events({ cause, after }: { readonly cause: string; readonly after?: string }): VNode {
  const events = useLive("GET /held-events", { cause, after, limit: PAGE_SIZE });
  return (
    <Card title="Events, oldest first">
      <Loaded live={events}>
        {({ items, next }) => (
          <>
            <Table
              records={items}
              keyOf={({ id }) => id}
              columns={[
                ["Event", ({ id }) => <a href={linkTo("held", { event: id })}>{id}</a>],
                ["Reason", ({ reason }) => <ReasonBadge reason={reason} />],
                ["Table", ({ table }) => table ?? "–"],
                ["Key", ({ key }) => <Code text={key} />, "wide"],
                ["Received", ({ received_at }) => utc(received_at)],
              ]}
            />
            {(after ?? next) !== null && (
              <p class="foot pager">
                <span />
                {after && <a href={linkWith({ after: undefined })}>← Oldest events</a>}
                {next && <a href={linkWith({ after: next })}>Later events →</a>}
              </p>
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}

function RowLink({ table, rowKey }: { readonly table: string; readonly rowKey: string }): VNode {
  return (
    <a href={linkTo("rows", { table, key: rowKey })}>
      {table} <Code text={rowKey} />
    </a>
  );
}

function OneEvent({ id }: { readonly id: string }): VNode {
  const live = useLive("GET /held-events/{event}", { event: id });
  return (
    <div class="stack">
      <a href={linkTo("held")}>← All causes</a>
      <Loaded live={live}>
        {({ reason, detail, table, key, waiting_for, root_cause, ...event }) => (
          <div class="stack">
            {root_cause && (
              <Card title="Its root cause, and the cure">
                <CauseList causes={[root_cause]} />
              </Card>
            )}
            <Card
              title={`Event ${id}`}
              aside={
                <Action
                  opens={{
                    kind: "discard",
                    detail,
                    events: { kind: reason === "missing_parent" ? "parked" : "quarantined", ids: [id] },
                  }}
                >
                  Discard this event
                </Action>
              }
            >
              <Facts
                of={{
                  Reason: <ReasonBadge reason={reason} />,
                  Detail: detail,
                  Row: table !== null && key !== null ? <RowLink table={table} rowKey={key} /> : table,
                  "Waiting for": waiting_for && <RowLink table={waiting_for.table} rowKey={waiting_for.key} />,
                  Source: event.source,
                  Account: event.source_account_id,
                  Store: event.store_guid && <Code text={event.store_guid} />,
                  Received: utc(event.received_at),
                  Position: event.position && <Code text={event.position} />,
                  Transport: <Code text={JSON.stringify(event.transport)} />,
                }}
              />
              <h3>The message, untouched</h3>
              <pre>{event.body}</pre>
            </Card>
          </div>
        )}
      </Loaded>
    </div>
  );
}
