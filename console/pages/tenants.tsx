import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Answer } from "../../src/http/api/contract.js";
import { linkTo, type Query, setFilter } from "../address.js";
import { asApiError, call } from "../api.js";
import { ago, duration, number, plural, utc, words } from "../format.js";
import { Pager, pagingOf, Search, Table } from "../lists.js";
import { refresh, useLive, useSession } from "../live.js";
import { Action, Badge, Card, Code, Empty, Facts, Loaded, Notice, Prose, type Tone } from "../parts.js";
import { CONDITION_TONES, TenantBadge, TenantTable } from "./tenant-table.js";

const CONDITIONS = Object.keys(CONDITION_TONES) as (keyof typeof CONDITION_TONES)[];

export function TenantsPage({ query }: { readonly query: Query }): VNode {
  return query.id === undefined ? <AllTenants query={query} /> : <OneTenant id={query.id} query={query} />;
}

function AllTenants({ query }: { readonly query: Query }): VNode {
  const { now, tenants: totals } = useSession().status;
  const condition = CONDITIONS.find((one) => one === query.condition);
  const tenants = useLive("GET /tenants", { search: query.search, condition, order: "worst", ...pagingOf(query) });
  const tools = (
    <div class="tools">
      <select
        aria-label="State"
        value={condition ?? ""}
        onChange={({ currentTarget }) => setFilter({ condition: currentTarget.value })}
      >
        <option value="">Any state</option>
        {CONDITIONS.map((one) => (
          <option key={one} value={one}>
            {one} ({number(totals.by_condition[one] ?? 0)})
          </option>
        ))}
      </select>
      <Search label="Search tenants" query={query} />
    </div>
  );
  return (
    <Card title="Tenants, worst first" aside={tools}>
      <Loaded live={tenants}>
        {({ items, total }) => (
          <>
            {items.length === 0 && totals.total > 0 ? (
              <Empty title="No tenant matches" />
            ) : (
              <TenantTable
                tenants={items}
                more={[
                  ["Company", ({ company_id }) => company_id ?? "–"],
                  ["Last load", ({ loaded_at }) => ago(loaded_at, now)],
                  [
                    "Problem",
                    ({ error, lake_error }) => (error ?? lake_error) && <Prose text={error ?? lake_error ?? ""} />,
                    "wide",
                  ],
                ]}
              />
            )}
            <Pager query={query} total={total} />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function OneTenant({ id, query }: { readonly id: string; readonly query: Query }): VNode {
  const tenant = useLive("GET /tenants/{tenant}", { tenant: id });
  return (
    <div class="stack">
      <a href={linkTo("tenants")}>← All tenants</a>
      <Loaded live={tenant}>
        {(found) => (
          <div class="stack">
            <Summary tenant={found} />
            {found.condition !== "erased" && <Batches id={id} query={query} />}
          </div>
        )}
      </Loaded>
    </div>
  );
}

function Summary({ tenant }: { readonly tenant: Answer<"GET /tenants/{tenant}"> }): VNode {
  const { status, setup } = useSession();
  const { tenant_id: id, company_id, condition, error, lake_error, paused, pending_batches } = tenant;
  const [retried, setRetried] = useState<readonly [Tone, string]>();
  const retry = (): Promise<void> =>
    call("POST /tenants/{tenant}/retry", { tenant: id })
      .then(
        () => setRetried(["good", "The retry is recorded. This page shows how it goes."]),
        (failure: unknown) => setRetried(["bad", asApiError(failure).message]),
      )
      .then(refresh);
  const hasFailed = condition === "failing" || tenant.failed_rows > 0 || lake_error !== null;
  const actions = condition !== "erased" && (
    <div class="tools">
      {condition === "unregistered" && (
        <Action primary opens={{ kind: "register", tenant: id }}>
          Give it a database
        </Action>
      )}
      {hasFailed && setup.token.access === "read-write" && (
        <button type="button" class="primary" onClick={retry}>
          Retry now
        </button>
      )}
      {company_id !== null && (
        <>
          <Action primary={paused} opens={{ kind: paused ? "resume" : "pause", tenant: id }}>
            {paused ? "Resume" : "Pause"}
          </Action>
          <Action opens={{ kind: "rebuild", tenant: id }}>Rebuild</Action>
        </>
      )}
    </div>
  );
  return (
    <Card title={id} aside={actions}>
      <div role="status">
        {retried && (
          <Notice tone={retried[0]}>
            <Prose text={retried[1]} />
          </Notice>
        )}
      </div>
      {error && (
        <Notice tone={condition === "paused" || condition === "inactive" ? "warn" : "bad"}>
          <Prose text={error} />
        </Notice>
      )}
      {lake_error && (
        <Notice tone="bad">
          <Prose text={`Its batches are not reaching the lake. ${lake_error}`} />
        </Notice>
      )}
      {[...new Set(tenant.unfinished.map(({ kind }) => kind))].map((kind) => (
        <Notice key={kind} tone="plain">
          Its {kind} is not finished.
        </Notice>
      ))}
      <Facts
        of={{
          State: <TenantBadge tenant={tenant} />,
          Company: company_id,
          Database: tenant.tenant_database && `${tenant.tenant_database}, on warehouse ${tenant.warehouse}`,
          "Waiting batches":
            pending_batches > 0 ? `${number(pending_batches)}, the oldest for ${duration(tenant.lag_seconds)}` : "none",
          "Last load": ago(tenant.loaded_at, status.now),
          Stores: <a href={linkTo("mappings", { tenant: id })}>See its mappings</a>,
        }}
      />
    </Card>
  );
}

function Batches({ id, query }: { readonly id: string; readonly query: Query }): VNode {
  const batches = useLive("GET /tenants/{tenant}/batches", { tenant: id, ...pagingOf(query) });
  return (
    <Card title="Waiting batches and failed rows">
      <Loaded live={batches}>
        {({ items, total }) => (
          <>
            {total === 0 ? (
              <Empty title="Everything that was routed is loaded" />
            ) : (
              <Table
                records={items}
                keyOf={(one) => JSON.stringify([one.batch, one.source, one.source_account_id, one.table, one.key])}
                columns={[
                  ["State", ({ state }) => <Badge tone={state === "pending" ? "plain" : "bad"}>{words(state)}</Badge>],
                  [
                    "Holds",
                    ({ changes, table, key }) =>
                      changes === undefined ? (
                        <a href={linkTo("rows", { table, key })}>
                          {table} <Code text={key} />
                        </a>
                      ) : (
                        plural(changes, "change")
                      ),
                  ],
                  ["Since", ({ created_at }) => utc(created_at)],
                  ["Batch", ({ batch }) => <Code text={batch} />],
                  ["Error", ({ error }) => error && <Prose text={error} />, "wide"],
                ]}
              />
            )}
            <Pager query={query} total={total} />
          </>
        )}
      </Loaded>
    </Card>
  );
}
