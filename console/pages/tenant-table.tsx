import type { VNode } from "preact";
import { linkTo } from "../address.js";
import type { Tenant } from "../api.js";
import { isReading } from "../concerns.js";
import { duration, number, plural } from "../format.js";
import { type Column, Table } from "../lists.js";
import { useSession } from "../live.js";
import { Badge, Empty, type Tone } from "../parts.js";

export const CONDITION_TONES: Readonly<Record<Exclude<Tenant["condition"], "erased">, Tone>> = {
  ok: "good",
  behind: "bad",
  failing: "bad",
  unregistered: "bad",
  paused: "warn",
  inactive: "plain",
};

export function TenantBadge({ tenant: { condition, failed_rows, lake_error } }: { readonly tenant: Tenant }): VNode {
  const { status } = useSession();
  if (condition !== "ok")
    return <Badge tone={condition === "erased" ? "plain" : CONDITION_TONES[condition]}>{condition}</Badge>;
  if (failed_rows > 0) return <Badge tone="warn">{plural(failed_rows, "failed row")}</Badge>;
  if (lake_error !== null) return <Badge tone="warn">lake failing</Badge>;
  return isReading(status) ? <Badge tone="good">ok</Badge> : <Badge tone="warn">not updating</Badge>;
}

export function TenantTable({
  tenants,
  more = [],
}: {
  readonly tenants: readonly Tenant[];
  readonly more?: readonly Column<Tenant>[];
}): VNode {
  if (tenants.length === 0) return <Empty title="No tenants" hint='Add them with "tenant-cdc tenants import FILE".' />;
  return (
    <Table
      records={tenants}
      keyOf={({ tenant_id }) => tenant_id}
      columns={[
        ["Tenant", ({ tenant_id }) => <a href={linkTo("tenants", { id: tenant_id })}>{tenant_id}</a>],
        ["State", (tenant) => <TenantBadge tenant={tenant} />],
        ["Batches", ({ pending_batches }) => number(pending_batches), "number"],
        ["Oldest", ({ pending_batches, lag_seconds }) => (pending_batches > 0 ? duration(lag_seconds) : "–"), "number"],
        ...more,
      ]}
    />
  );
}
