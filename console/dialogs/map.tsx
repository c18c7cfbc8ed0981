import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Sent } from "../../src/http/api/contract.js";
import type { Store } from "../address.js";
import { call, type Status, type Tenant } from "../api.js";
import { batches, number, plural } from "../format.js";
import { useLive, useSession } from "../live.js";
import { Notice, Prose, submitting, TextField, type Tone } from "../parts.js";
import { Dialog, obstacleTo, Previewed, StoreFacts } from "./dialog.js";
import { FormActions, PlaceFields, StillBlocked, usePlace } from "./tenant.js";

const SUGGESTIONS = 10;

/** Asks for the tenant, shows what the mapping would release, and after the confirmation shows it drain. */
export function MapDialog({ store }: { readonly store: Store }): VNode {
  // Nothing is filled in at first: the tenant is never guessed.
  const [tenant_id, setTenant] = useState("");
  const [typedCompany, setCompany] = useState("");
  const [place, setPlace] = usePlace();
  const [request, setRequest] = useState<Sent<"POST /mappings">>();
  const suggested = useLive("GET /tenants", { search: tenant_id, limit: SUGGESTIONS });
  // An empty id would name the list, so until one is typed we ask for another.
  const named = useLive("GET /tenants/{tenant}", { tenant: tenant_id || "-" });
  // On the way to the new cust_301 the field reads cust_30, and that customer's company must not stay behind.
  const known = named.data?.tenant_id === tenant_id ? named.data : undefined;
  const company_id = known?.company_id ?? typedCompany;
  const lacksDatabase = tenant_id !== "" && (named.error?.status === 404 || named.data?.tenant_database === null);
  const preview = (): void =>
    setRequest({
      mappings: [
        { source: store.source, source_account_id: store.account, store_guid: store.store, company_id, tenant_id },
      ],
      tenants: lacksDatabase ? [{ tenant_id, ...place }] : [],
    });
  return (
    <Dialog title="Map a store to its tenant">
      <StoreFacts {...store} />
      {request ? (
        <Previewed
          send={(dry_run) => call("POST /mappings", { ...request, dry_run })}
          preview={({ releases, tenants, needs_snapshot }) => (
            <>
              <p class="figure">Releases {plural(releases, "held event")}</p>
              <p>
                This store's rows, now and from now on, go to tenant <strong>{tenant_id}</strong> of company{" "}
                {request.mappings[0]?.company_id}.
                {tenants.added > 0 &&
                  ` It is registered with the database ${place.tenant_database}, on warehouse ${place.warehouse}.`}
              </p>
              {known?.tenant_database && <StillBlocked tenant={known} />}
              {lacksDatabase && tenants.added === 0 && (
                <Notice tone="warn">It has no database, so its batches will wait. Go back to give it one.</Notice>
              )}
              {needs_snapshot.length > 0 && (
                <Notice tone="warn">The store was erased, so its earlier rows need a snapshot.</Notice>
              )}
            </>
          )}
          confirm="Confirm mapping"
          onBack={() => setRequest(undefined)}
          done={({ releases }) => <Drain store={store} tenant={tenant_id} total={releases} />}
        />
      ) : (
        <form onSubmit={submitting(preview)}>
          <div class="fields">
            <TextField
              label="Tenant"
              value={tenant_id}
              list="tenant-ids"
              onChange={(typed) => setTenant(typed.trim())}
            />
            <TextField label="Company" value={company_id} onChange={(typed) => setCompany(typed.trim())} />
          </div>
          <datalist id="tenant-ids">
            {suggested.data?.items.map((one) => (
              <option key={one.tenant_id} value={one.tenant_id} />
            ))}
          </datalist>
          {lacksDatabase && (
            <>
              <p class="faint">This tenant has no database yet. Give it one of its own.</p>
              <PlaceFields tenant={tenant_id} place={place} onChange={setPlace} />
            </>
          )}
          <FormActions />
        </form>
      )}
    </Dialog>
  );
}

function Drain({
  store,
  tenant: id,
  total,
}: {
  readonly store: Store;
  readonly tenant: string;
  readonly total: number;
}): VNode {
  const { status } = useSession();
  const left = useLive("GET /causes", store).data?.items.reduce((sum, { events }) => sum + events, 0);
  const tenant = useLive("GET /tenants/{tenant}", { tenant: id }).data;
  // Each answer has its own moment. The tenant is judged by one that is newer than the news of the release.
  const release = useRef<{ readonly at: string; readonly tenant: Tenant | undefined } | undefined>(undefined);
  const hasTasks = status.sources.some(({ source, has_tasks }) => source === store.source && has_tasks);
  const before = useRef(status);
  if (left === 0 && !hasTasks && status !== before.current) release.current ??= { at: status.now, tenant };
  const released = Math.max(0, total - (left ?? total));
  const obstacle = obstacleTo(status);
  const [tone, text]: [Tone, string] =
    release.current && tenant && tenant !== release.current.tenant
      ? loadingOf(tenant, total, release.current.at, status)
      : obstacle
        ? ["warn", `The mapping is recorded. ${obstacle}`]
        : ["plain", `Releasing: ${number(released)} of ${plural(total, "event")}…`];
  return (
    <>
      <progress max={Math.max(1, total)} value={left === 0 ? Math.max(1, total) : released} aria-label="Released" />
      <Notice tone={tone}>
        <Prose text={text} />
      </Notice>
    </>
  );
}

function loadingOf(tenant: Tenant, total: number, releasedAt: string, { now, concerns }: Status): [Tone, string] {
  const { tenant_id: id, error, condition, pending_batches, lag_seconds, failed_rows } = tenant;
  if (error !== null) return ["warn", `Released, but ${id} is blocked. ${error}`];
  if (condition === "behind") {
    const concern = concerns.find(({ code }) => code === "nothing_loads" || code === "tenants_behind");
    return ["warn", `Released, but ${id} is not being loaded. ${concern?.fix ?? ""}`];
  }
  // A busy tenant always has batches. Ours are loaded when none is as old as the release.
  const isLoaded = pending_batches === 0 || Date.parse(now) - lag_seconds * 1000 > Date.parse(releasedAt);
  if (!isLoaded) return ["plain", `Released. Loading ${batches(pending_batches)}…`];
  if (failed_rows > 0) return ["warn", `Released. ${id} has ${plural(failed_rows, "failed row")}.`];
  return ["good", `Released ${plural(total, "event")}, and ${id} is loaded.`];
}
