import type { VNode } from "preact";
import type { Answer } from "../../src/http/api/contract.js";
import { linkTo, linkWith, type Query, setFilter } from "../address.js";
import { utc } from "../format.js";
import { Pager, pagingOf, Search, Table } from "../lists.js";
import { useLive } from "../live.js";
import { Action, Badge, Card, Code, Empty, Loaded } from "../parts.js";

type Mapping = Answer<"GET /mappings">["items"][number];

export function MappingsPage({ query }: { readonly query: Query }): VNode {
  const { search, tenant, source, account, store } = query;
  const revisions = query.history === undefined ? "current" : "all";
  const mappings = useLive("GET /mappings", { search, tenant, source, account, store, revisions, ...pagingOf(query) });
  const only = Object.entries({ tenant, source, account, store }).flatMap(([name, value]) =>
    value ? `${name} ${value}` : [],
  );
  const tools = (
    <div class="tools">
      <label>
        <input
          type="checkbox"
          checked={revisions === "all"}
          onChange={({ currentTarget }) => setFilter({ history: currentTarget.checked ? "1" : undefined })}
        />
        Show history
      </label>
      <Search label="Search mappings" query={query} />
    </div>
  );
  const none =
    search || query.offset || only.length > 0 ? (
      <Empty title="No mapping matches" />
    ) : (
      <Empty title="No mappings" hint='Add them with "tenant-cdc mappings import FILE".' />
    );
  return (
    <Card title="Mappings" aside={tools}>
      {only.length > 0 && (
        <p class="filter">
          Only those of <strong>{only.join(", ")}</strong>.{" "}
          <a href={linkTo("mappings", { search, history: query.history })}>Show all</a>
        </p>
      )}
      <Loaded live={mappings}>
        {({ items, total }) => (
          <>
            {items.length === 0 ? none : <MappingTable mappings={items} withHistory={revisions === "all"} />}
            <Pager query={query} total={total} />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function StatusBadge({
  mapping: { status, current },
  withHistory,
}: {
  readonly mapping: Mapping;
  readonly withHistory: boolean;
}): VNode {
  if (!current) return <span class="faint">{status === "active" ? "earlier owner" : `was ${status}`}</span>;
  if (status === "active") return <Badge tone="good">{withHistory ? "current owner" : status}</Badge>;
  return <Badge tone="plain">{withHistory ? `now ${status}` : status}</Badge>;
}

function MappingTable({
  mappings,
  withHistory,
}: {
  readonly mappings: readonly Mapping[];
  readonly withHistory: boolean;
}): VNode {
  const storeOf = ({ source, source_account_id: account, store_guid: store }: Mapping) => ({ source, account, store });
  const historyOf = (one: Mapping): string =>
    linkWith({ ...storeOf(one), history: "1", tenant: undefined, search: undefined, offset: undefined });
  return (
    <Table
      records={mappings}
      keyOf={(one) => JSON.stringify([storeOf(one), one.current || one.revision])}
      columns={[
        [
          "Store",
          (one) => (
            <a href={historyOf(one)} title="Its history">
              <Code text={one.store_guid} />
            </a>
          ),
          "wide",
        ],
        ["Tenant", ({ tenant_id: id }) => (id === null ? "–" : <a href={linkTo("tenants", { id })}>{id}</a>)],
        ["Status", (one) => <StatusBadge mapping={one} withHistory={withHistory} />],
        ["Company", ({ company_id }) => company_id ?? "–"],
        [
          "Source and account",
          ({ source, source_account_id }) => [source, source_account_id].filter(Boolean).join(" · "),
        ],
        ["Revision", ({ revision }) => revision, "number"],
        ["Since", ({ updated_at }) => <span title={utc(updated_at)}>{updated_at?.slice(0, 10)}</span>],
        [
          "",
          (one) =>
            one.current &&
            one.status !== "erased" && (
              <Action opens={{ kind: one.status === "ignored" ? "map" : "ignore", store: storeOf(one) }}>
                {one.status === "ignored" ? "Map store" : "Ignore store"}
              </Action>
            ),
          "number",
        ],
      ]}
    />
  );
}
