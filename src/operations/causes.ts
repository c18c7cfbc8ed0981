import { readCauses } from "../state/catalog.js";
import { readRootCauseId } from "../state/held.js";
import { readSources, sourceIdOf } from "../state/sources.js";
import { canonical, storable, unquoted } from "../values/key.js";
import { sameStore } from "../values/key-value.js";
import type { Control } from "./control.js";
import { groupOf, type HeldGroup } from "./status.js";

export interface CauseView extends HeldGroup {
  readonly lacks_mapping: boolean;
}

/** Whether one new mapping mends a root cause. */
export function lacksMapping({ reason, store_guid }: Pick<HeldGroup, "reason" | "store_guid">): boolean {
  return store_guid !== null && (reason === "missing_store_mapping" || reason === "missing_account_mapping");
}

export function causeView(group: HeldGroup): CauseView {
  return { ...group, lacks_mapping: lacksMapping(group) };
}

/** Every root cause that holds events, the largest first. */
export async function listCauses({ state }: Pick<Control, "state">): Promise<CauseView[]> {
  const causes = await readCauses(state);
  const sources = await readSources(state);
  return causes.map((cause) => causeView(groupOf(cause, sources[sourceIdOf(cause.id)]?.name ?? "")));
}

/** What is left out of the store's name matches any. A cause on a source that declares no account matches any account. */
export function causesOfStore(
  causes: readonly CauseView[],
  { source, account, store }: Readonly<Partial<Record<"source" | "account" | "store", string>>>,
): CauseView[] {
  const [ofAccount, ofStore] = [account && storable(unquoted(account)), store && canonical(unquoted(store))];
  return causes.filter(
    (one) =>
      (source === undefined || one.source === source) &&
      (!ofAccount || (one.source_account_id ?? ofAccount) === ofAccount) &&
      (!ofStore || sameStore(one.store_guid, ofStore)),
  );
}

/** Null if the event has just been released. */
export async function rootCauseOf(control: Pick<Control, "state">, eventId: string): Promise<CauseView | null> {
  const id = String(await readRootCauseId(control.state, Number(eventId)));
  return (await listCauses(control)).find(({ cause }) => cause === id) ?? null;
}
