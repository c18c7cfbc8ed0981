import type { VNode } from "preact";
import { linkTo } from "./address.js";
import type { Status } from "./api.js";
import { duration, secondsSince, utc } from "./format.js";
import { Badge, Prose } from "./parts.js";

type Concern = Status["concerns"][number];

export function isReading({ sources }: Status): boolean {
  return sources.some(({ condition }) => condition === "routing");
}

export function Condition({ status }: { readonly status: Status }): VNode {
  if (!isReading(status)) return <Badge tone="bad">Pipeline stopped</Badge>;
  const [gravest] = status.concerns;
  if (gravest === undefined) return <Badge tone="good">Pipeline running</Badge>;
  return <Badge tone={gravest.severity === "critical" ? "bad" : "warn"}>Needs attention</Badge>;
}

interface BannerProps extends Pick<Concern, "severity" | "what" | "since" | "fix"> {
  readonly now: string;
  readonly tenant_id?: string | null;
}

export function Banner({ severity, what, since, fix, now, tenant_id }: BannerProps): VNode {
  return (
    <div class={`concern ${severity === "critical" ? "bad" : "warn"}`}>
      <p>
        <strong>{what}</strong>{" "}
        {since !== null && (
          // It changes with each refresh, which a screen reader would read out.
          <span class="since" aria-live="off">
            Since {utc(since)}, {duration(Math.max(1, secondsSince(since, now)))} ago.
          </span>
        )}
      </p>
      <p>
        <Prose text={fix} />{" "}
        {tenant_id && (
          <a class="open" href={linkTo("tenants", { id: tenant_id })}>
            Open {tenant_id} →
          </a>
        )}
      </p>
    </div>
  );
}
