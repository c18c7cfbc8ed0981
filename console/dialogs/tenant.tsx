import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { call, type Tenant } from "../api.js";
import { batches, plural } from "../format.js";
import { useLive, useSession } from "../live.js";
import { Notice, Prose, SelectField, submitting, TextField } from "../parts.js";
import { Dialog, Leave, Previewed, Recorded } from "./dialog.js";

interface Props {
  readonly tenant: string;
}

export function StillBlocked({ tenant: { error } }: { readonly tenant: Tenant }): VNode | null {
  if (error === null) return null;
  return (
    <Notice tone="warn">
      <Prose text={`Nothing is loaded while the tenant is blocked. ${error}`} />
    </Notice>
  );
}

export function SwitchDialog({ tenant, action }: Props & { readonly action: "pause" | "resume" }): VNode {
  const pauses = action === "pause";
  return (
    <Dialog title={`${pauses ? "Pause" : "Resume"} ${tenant}`}>
      <Previewed
        send={(dry_run) => call(`POST /tenants/{tenant}/${action}`, { tenant, dry_run })}
        preview={({ tenant: after }) =>
          pauses ? (
            <>
              <p class="figure">Stops its loads</p>
              <p>
                Its warehouse gets no changes until you resume it, and none is lost. It has{" "}
                {batches(after.pending_batches)} waiting now. A load that is under way still finishes.
              </p>
            </>
          ) : (
            <>
              <p class="figure">Loads {batches(after.pending_batches)}</p>
              <p>Its warehouse gets what has waited, and then each change as it comes.</p>
              <StillBlocked tenant={after} />
            </>
          )
        }
        confirm={pauses ? "Confirm pause" : "Confirm resume"}
        done={() => <Notice tone="good">{`Tenant ${tenant} is ${pauses ? "paused" : "resumed"}.`}</Notice>}
      />
    </Dialog>
  );
}

export function RebuildDialog({ tenant }: Props): VNode {
  const stores = useLive("GET /mappings", { tenant, limit: 1 }).data?.total;
  return (
    <Dialog title={`Rebuild ${tenant}`}>
      <Previewed
        send={(dry_run) => call("POST /tenants/{tenant}/rebuild", { tenant, dry_run })}
        preview={({ tenant: after }) => (
          <>
            <p class="figure">Refills {after.tenant_database ?? "its database"}</p>
            <p>
              Each of the pipeline's tables{after.warehouse !== null && ` there, on warehouse ${after.warehouse},`} is
              replaced with the current rows of the tenant's {stores === undefined ? "stores" : plural(stores, "store")}
              . The source is not read again.
            </p>
            <StillBlocked tenant={after} />
          </>
        )}
        confirm="Confirm rebuild"
        danger
        done={() => <Recorded text="The rebuild is recorded. The tenant's page shows it until it is finished." />}
      />
    </Dialog>
  );
}

export interface Place {
  readonly tenant_database: string;
  readonly warehouse: string;
}

export function usePlace(): [Place, (place: Place) => void] {
  const { warehouses } = useSession().setup;
  return useState({
    tenant_database: "",
    warehouse: warehouses.includes("default") ? "default" : (warehouses[0] ?? ""),
  });
}

interface PlaceProps extends Props {
  readonly place: Place;
  readonly onChange: (place: Place) => void;
}

export function PlaceFields({ tenant, place, onChange }: PlaceProps): VNode {
  const owned = useLive("GET /warehouses", { tenant }).data?.items.map(({ name }) => name) ?? [];
  // The chosen one stays listed while another tenant's id is typed, so that the field shows what would be sent.
  const warehouses = [...new Set([...useSession().setup.warehouses, ...owned, place.warehouse])];
  return (
    <div class="fields">
      <TextField
        label="Database"
        value={place.tenant_database}
        onChange={(typed) => onChange({ ...place, tenant_database: typed.trim() })}
      />
      <SelectField
        label="Warehouse"
        value={place.warehouse}
        options={warehouses}
        onChange={(warehouse) => onChange({ ...place, warehouse })}
      />
    </div>
  );
}

export function FormActions(): VNode {
  return (
    <div class="actions">
      <Leave label="Cancel" />
      <button type="submit" class="primary">
        Preview
      </button>
    </div>
  );
}

export function RegisterDialog({ tenant }: Props): VNode {
  const [place, setPlace] = usePlace();
  const [isFilled, setFilled] = useState(false);
  return (
    <Dialog title={`Give ${tenant} a database`}>
      {isFilled ? (
        <Previewed
          send={(dry_run) => call("POST /tenants", { tenants: [{ tenant_id: tenant, ...place }], dry_run })}
          preview={({ updated }) => (
            <>
              <p>
                Its rows are loaded into <strong>{place.tenant_database}</strong>, on warehouse {place.warehouse}.
              </p>
              {updated > 0 && (
                <Notice tone="warn">It has been given another database meanwhile, which this replaces.</Notice>
              )}
            </>
          )}
          confirm="Confirm database"
          onBack={() => setFilled(false)}
          done={() => <Recorded text={`Tenant ${tenant} is registered.`} />}
        />
      ) : (
        <form onSubmit={submitting(() => setFilled(true))}>
          <PlaceFields tenant={tenant} place={place} onChange={setPlace} />
          <FormActions />
        </form>
      )}
    </Dialog>
  );
}
