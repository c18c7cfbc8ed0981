import type { VNode } from "preact";
import { linkTo, type Store } from "../address.js";
import type { Cause } from "../api.js";
import { ago, plural } from "../format.js";
import { useSession } from "../live.js";
import { Action, Badge, Empty, Prose } from "../parts.js";

export function ReasonBadge({ reason }: Pick<Cause, "reason">): VNode {
  return <Badge tone={reason === "missing_parent" || reason === "unsettled" ? "plain" : "warn"}>{reason}</Badge>;
}

/** A dialog names the store and not the cause, which gets another id when another store of its account is mapped. */
export function storeOf({ source, source_account_id, store_guid }: Cause): Store {
  return { source, account: source_account_id ?? "", store: store_guid ?? "" };
}

export function CauseList({
  causes,
  brief = false,
}: {
  readonly causes: readonly Cause[];
  readonly brief?: boolean;
}): VNode {
  if (causes.length === 0)
    return <Empty title="Nothing is held" hint="No event waits for a mapping, a parent or a repair." />;
  return (
    <ul class="groups">
      {causes.map((cause) => (
        <CauseItem key={cause.cause} cause={cause} brief={brief} />
      ))}
    </ul>
  );
}

function CauseItem({ cause, brief }: { readonly cause: Cause; readonly brief: boolean }): VNode {
  const { now } = useSession().status;
  const { cause: id, reason, detail, events, source, source_account_id, since, fix, lacks_mapping } = cause;
  const kind = reason === "missing_parent" ? "parked" : "quarantined";
  return (
    <li>
      <div>
        <p class="title">
          <a href={linkTo("held", { cause: id })}>{plural(events, "event")}</a>
          <ReasonBadge reason={reason} />
        </p>
        <p class={brief ? "one-line" : undefined}>{detail}</p>
        <p class="faint">{[source, source_account_id, `first held ${ago(since, now)}`].filter(Boolean).join(" · ")}</p>
        {!brief && (
          <p class="fix">
            <Prose text={fix} />
          </p>
        )}
      </div>
      <div class="tools">
        {lacks_mapping && (
          <Action primary opens={{ kind: "map", store: storeOf(cause) }}>
            Map store
          </Action>
        )}
        {lacks_mapping && !brief && <Action opens={{ kind: "ignore", store: storeOf(cause) }}>Ignore store</Action>}
        {reason !== "unsettled" && !brief && (
          <Action opens={{ kind: "discard", detail, events: { kind, cause: id } }}>Discard</Action>
        )}
      </div>
    </li>
  );
}
