import { UsageError } from "../base/errors.js";
import { describeStore } from "../registry/rules.js";
import { readCauses } from "../state/catalog.js";
import { readSources, sourceIdOf } from "../state/sources.js";
import { unquoted } from "../values/key.js";
import type { Control } from "./control.js";
import { importMappings, listMappings, type MappingsImported } from "./mappings.js";
import type { HeldGroup } from "./status.js";

/** Whether one new mapping mends a root cause. */
export function lacksMapping({ reason, store_guid }: Pick<HeldGroup, "reason" | "store_guid">): boolean {
  return store_guid !== null && (reason === "missing_store_mapping" || reason === "missing_account_mapping");
}

/** Maps the store that a root cause names, as an import of one line would. */
export async function mapCause(
  control: Control,
  causeId: string,
  owner: { readonly company_id: string; readonly tenant_id: string },
  options: { readonly dryRun: boolean },
): Promise<MappingsImported> {
  const cause = (await readCauses(control.state)).find(({ id }) => String(id) === causeId);
  const source = cause && (await readSources(control.state))[sourceIdOf(cause.id)]?.name;
  if (cause === undefined || source === undefined) {
    throw new UsageError("No event is held for this cause. They may have been released: list them again.");
  }
  if (!lacksMapping({ reason: cause.reason, store_guid: cause.store })) {
    throw new UsageError(`These events are held as ${cause.reason} and name no store to map. See their fix.`);
  }
  const [account, store] = [cause.account ?? "", cause.store ?? ""];
  // Somebody else may have mapped it since the cause was listed, and an import would replace that.
  const taken = (await listMappings(control, { source, account, store })).find(({ active }) => active);
  if (taken !== undefined) {
    throw new UsageError(
      `The ${describeStore(taken)} is already mapped to ${taken.tenant_id}. The next run or window releases its events.`,
    );
  }
  const line = {
    line: 1,
    source,
    source_account_id: unquoted(account),
    store_guid: unquoted(store),
    ...owner,
    active: true,
  };
  try {
    return await importMappings(control, "console", [line], options);
  } catch (error) {
    // There is no file for a refusal to point into.
    if (error instanceof UsageError) throw new UsageError(error.message.replace(/^console:1: /, "Refused: "));
    throw error;
  }
}
