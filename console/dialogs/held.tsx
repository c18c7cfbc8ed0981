import type { VNode } from "preact";
import type { DialogRequest, Store } from "../address.js";
import { call } from "../api.js";
import { plural } from "../format.js";
import { Facts, Notice } from "../parts.js";
import { Dialog, Previewed, Recorded, StoreFacts } from "./dialog.js";

export function IgnoreDialog({ store }: { readonly store: Store }): VNode {
  return (
    <Dialog title="Ignore a store">
      <StoreFacts {...store} />
      <Previewed
        send={(dry_run) => call("POST /mappings/ignore", { ...store, dry_run })}
        preview={({ from, held_events }) => (
          <>
            <p class="figure">
              {from === null ? `Ignores ${plural(held_events, "held event")}` : `Takes its rows from ${from}`}
            </p>
            <p>
              The store becomes nobody's, and its events are counted as ignored. If you map it later, its rows are
              loaded.
            </p>
            {from !== null && (
              <Notice tone="warn">
                Its rows leave the warehouse of {from}, whose lake keeps their history. Take the store out of your
                mappings CSV too, or the next import maps it again.
              </Notice>
            )}
          </>
        )}
        confirm="Confirm ignoring"
        danger
        done={() => <Recorded text="The store is ignored." />}
      />
    </Dialog>
  );
}

export function DiscardDialog({ detail, events: selection }: Extract<DialogRequest, { kind: "discard" }>): VNode {
  const { kind, cause, ids } = selection;
  return (
    <Dialog title="Discard held events">
      <Facts of={{ Event: ids?.join(", "), "Held because": detail }} />
      <Previewed
        send={(dry_run) => call("POST /held-events/discard", { ...selection, dry_run })}
        preview={({ events }) => (
          <>
            <p class="figure">Discards {plural(events, `${kind} event`)}</p>
            {cause !== undefined && (
              <p>
                Any that are held for this cause before you confirm go too.
                {kind === "quarantined" && " Events that are parked beneath them stay."}
              </p>
            )}
            <Notice tone="warn">
              This cannot be undone. No tenant gets these changes, unless the source sends the rows again.
            </Notice>
          </>
        )}
        confirm="Discard for good"
        danger
        done={({ events }) => <Recorded text={`The discard of ${plural(events, "event")} is recorded.`} />}
      />
    </Dialog>
  );
}
