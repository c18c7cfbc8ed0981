import { mapStore } from "../ownership/resolve.js";
import type { Intent } from "../ownership/task.js";
import type { Window } from "../ownership/window.js";
import type { Mapping } from "../registry/directory.js";
import type { Cause, LastDelete } from "../rows/catalog.js";
import { startGeneration } from "../rows/timeline.js";

/** Turns what a command asked for into tasks. */
export function scheduleIntent(window: Window, intent: Intent): void {
  const { memory } = window;
  const { agenda } = memory.progress;
  switch (intent.kind) {
    case "discard":
      // First, so that no repair routes an event that was to go.
      agenda.unshift({ kind: "discard", after: 0 });
      agenda.push(window.settleAfterwards());
      break;
    case "replay":
      // After a change of configuration, the held events show anew which schemas are rivals.
      for (const scope of intent.reasons ? [] : memory.scopes.values()) {
        if (scope.facts.rivals.length > 0) memory.learn(scope, { rivals: [] });
      }
      agenda.push({ kind: "replay", reasons: intent.reasons, after: 0 }, window.settleAfterwards());
      break;
    case "new_generation":
      startGeneration(memory, memory.account(intent.account), intent.since);
      scheduleIntent(window, { kind: "replay", reasons: ["position_regressed"] });
      break;
    case "sweep":
      agenda.push({ ...intent, after: [0, 0] });
      break;
    case "dismiss_drift":
      for (const scope of memory.scopes.values()) {
        if (scope.table !== intent.table) continue;
        scope.drift = [];
        memory.changed.scopes.add(scope);
      }
      break;
    case "rebuild":
      for (const mapping of ownMappings(window)) {
        if (mapping.tenant_id === intent.tenant) scheduleStore(window, mapping, intent.tenant, intent.table);
      }
      break;
    case "resend_failed":
      agenda.push({ kind: "resend_failed", tenant: intent.tenant, after: "" });
      break;
    case "erase":
      for (const scope of memory.scopes.values()) {
        const erased = ({ store }: LastDelete): boolean =>
          store !== null && window.directory.isErased(memory.source, scope.account.name, store);
        scope.lastDeletes = scope.lastDeletes.map((last) => (erased(last) ? { ...last, image: null } : last));
        memory.changed.scopes.add(scope);
      }
      agenda.push({ kind: "erase", after: 0 }, window.settleAfterwards());
      break;
    case "follow_mappings":
      break;
  }
}

/** Schedules the rows of each store whose mapping has changed, and the held rows that may now fare otherwise. */
export function scheduleRepairs(window: Window): void {
  const { progress, causes } = window.memory;
  if (progress.revision === window.registries.revision) return;
  for (const mapping of ownMappings(window)) if (mapping.revision > progress.revision) scheduleStore(window, mapping);
  for (const cause of causes.values()) {
    if (cause.events > 0 && isOutdated(window, cause))
      progress.agenda.push({ kind: "cause", cause: cause.id, after: 0 });
  }
  progress.revision = window.registries.revision;
}

function ownMappings({ directory, memory }: Window): Mapping[] {
  return directory.mappings.filter(({ source }) => source === memory.source);
}

function scheduleStore({ memory }: Window, mapping: Mapping, resendTo?: string, table?: string): void {
  const scopes = [mapping.source_account_id, ""]
    .flatMap((account) => memory.scopesOf(account))
    .filter((scope) => table === undefined || scope.table === table);
  for (const store of memory.findStoreIds(mapping.store_guid)) {
    memory.progress.agenda.push({
      kind: "store",
      store,
      resendTo,
      scopes: [...new Set(scopes.map(({ id }) => id))],
      after: 0,
    });
  }
}

function isOutdated({ directory, memory }: Window, { account, store, detail }: Cause): boolean {
  if (account === null || store === null) return false;
  const result = mapStore(directory, memory.source, account, store);
  return !("detail" in result) || result.detail !== detail;
}
