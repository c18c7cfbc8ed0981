import { EVERYONE } from "../model/link.js";
import type { QuarantineReason } from "../model/problem.js";
import { sameProblem } from "../model/problem.js";
import type { Intent, Task } from "../model/task.js";
import { changedListeners } from "../ownership/audience.js";
import { tableOf } from "../ownership/rules.js";
import type { Window } from "../ownership/window.js";
import type { Mapping } from "../registry/directory.js";
import { lookUp } from "../registry/look-up.js";
import type { Cause } from "../rows/catalog.js";
import { UNSETTLED } from "../rows/catalog.js";
import type { Account, LastDelete } from "../rows/scope.js";
import { startGeneration } from "../rows/timeline.js";
import { tasksOfChange } from "./relink.js";

/** Turns what a command asked for into tasks. */
export function scheduleIntent(window: Window, intent: Intent): void {
  const { catalog } = window;
  const { agenda } = catalog.progress;
  switch (intent.kind) {
    case "discard":
      // First, so that no repair routes an event that was to go.
      agenda.unshift({ kind: "discard", after: 0 });
      agenda.push(settleAfterwards(window));
      break;
    case "replay":
      // After a change of configuration, the held events show anew which schemas are rivals.
      for (const scope of intent.reasons ? [] : catalog.scopes.values()) {
        if (scope.facts.rivals.length > 0) catalog.learn(scope, { rivals: [] });
      }
      agenda.push({ kind: "replay", reasons: intent.reasons, after: 0 }, settleAfterwards(window));
      break;
    case "new_generation":
      startGeneration(catalog, catalog.account(intent.account), intent.since);
      scheduleIntent(window, { kind: "replay", reasons: ["position_regressed"] });
      scheduleLives(window, intent.account);
      break;
    case "sweep":
      agenda.push({ ...intent, after: [0, 0] });
      break;
    case "start_history":
      for (const { id, table } of catalog.scopes.values()) {
        if (table === intent.table) agenda.push({ kind: "start_history", scope: id, after: [0, 0] });
      }
      break;
    case "dismiss_drift":
      for (const scope of catalog.scopes.values()) {
        if (scope.table !== intent.table) continue;
        scope.drift = [];
        catalog.changed.scopes.add(scope);
      }
      break;
    case "rebuild":
      for (const mapping of ownMappings(window)) {
        if (mapping.tenant_id === intent.tenant) scheduleStore(window, mapping, intent.tenant, intent.table);
      }
      for (const account of catalog.accounts.values()) {
        if (account.audience?.has(intent.tenant)) scheduleShared(window, account, intent.tenant, intent.table);
      }
      break;
    case "resend_failed":
      agenda.push({ kind: "resend_failed", tenant: intent.tenant, after: "" });
      break;
    case "erase":
      for (const scope of catalog.scopes.values()) {
        const erased = ({ store }: LastDelete): boolean =>
          store !== null && window.directory.isErased(catalog.source, scope.account.name, store);
        scope.lastDeletes = scope.lastDeletes.map((last) => (erased(last) ? { ...last, image: null } : last));
        catalog.changed.scopes.add(scope);
      }
      agenda.push({ kind: "erase", after: 0 }, settleAfterwards(window));
      break;
    case "reconfirm":
      agenda.push(intent);
      break;
    case "erase_rows": {
      // One pass over the held events serves for all the rows that are still to be marked.
      const scan = agenda.findIndex((task) => task.kind === "erase_held" && task.after === 0);
      const task = { ...intent, through: catalog.progress.lastOrder };
      if (scan >= 0) agenda.splice(scan, 0, task);
      else agenda.push(task, { kind: "erase_held", after: 0 }, settleAfterwards(window));
      break;
    }
    case "change_rules":
      // First, so that nothing that was under way delivers by the old links and the new rules at once.
      agenda.unshift(...tasksOfChange(window, intent));
      break;
    case "follow_mappings":
      break;
  }
}

/** Schedules the rows of each store whose mapping has changed, and the held rows that may now fare otherwise. */
export function scheduleRepairs(window: Window): void {
  const { progress, causes } = window.catalog;
  if (progress.revision === window.registries.revision) return;
  for (const account of window.catalog.accounts.values()) {
    const tenants = changedListeners(window, account);
    if (tenants.length > 0) progress.agenda.push({ kind: "audience", account: account.name, tenants });
  }
  for (const cause of causes.values()) {
    if (cause.events > 0 && isOutdated(window, cause))
      progress.agenda.push({ kind: "cause", cause: cause.id, after: 0 });
  }
  // These come last, as input goes on once nothing else is left.
  const unfinished = new Set(progress.agenda.flatMap((task) => (task.kind === "store" ? task.store : [])));
  for (const mapping of ownMappings(window)) {
    if (mapping.revision <= progress.revision) continue;
    if (isBackEarly(window, mapping, unfinished)) scheduleStore(window, mapping, mapping.tenant_id);
    scheduleStore(window, mapping);
  }
  progress.revision = window.registries.revision;
}

/**
 * Whether a store has returned to a tenant before all of its rows had left. Those that had not still count as delivered, although a
 * rebuild in between has left them out, as the store was not the tenant's then.
 */
function isBackEarly({ catalog, registries }: Window, mapping: Mapping, unfinished: ReadonlySet<number>): boolean {
  const { source, source_account_id, store_guid, tenant_id } = mapping;
  if (!catalog.findStoreIds(store_guid).some((store) => unfinished.has(store))) return false;
  return registries.replaced
    .mappingsOf(source, source_account_id, store_guid)
    .some((one) => one.tenant_id === tenant_id);
}

/** Has held events tried again once the present one is done, as what it showed may release them. */
export function replayLater(window: Window, reason: QuarantineReason): void {
  const { agenda } = window.catalog.progress;
  if (agenda.some((task) => task.kind === "replay" && task.after === 0 && task.reasons?.includes(reason))) return;
  agenda.push({ kind: "replay", reasons: [reason], after: 0 }, settleAfterwards(window));
}

/** The task that ends a replay or a discard. */
function settleAfterwards({ catalog }: Window): Task {
  return { kind: "cause", cause: catalog.cause(UNSETTLED).id, after: 0 };
}

/** Until now, a child or a claim of the new generation could pass for one that is older than the delete of the row it names. */
function scheduleLives({ catalog, rules }: Window, account: string): void {
  const { agenda } = catalog.progress;
  for (const { id, events, problem } of catalog.causes.values()) {
    if (events > 0 && problem.code === "key_used_again") agenda.push({ kind: "cause", cause: id, after: 0 });
  }
  for (const { id, table } of catalog.scopesOf(account)) {
    if (tableOf(rules, table)?.claims.length) agenda.push({ kind: "settle", scope: id, after: [0, 0] });
  }
}

function ownMappings({ directory, catalog }: Window): Mapping[] {
  return directory.mappings.filter(({ source }) => source === catalog.source);
}

function scheduleStore({ catalog }: Window, mapping: Mapping, resendTo?: string, table?: string): void {
  const scopes = [mapping.source_account_id, ""]
    .flatMap((account) => catalog.scopesOf(account))
    .filter((scope) => table === undefined || scope.table === table);
  for (const store of catalog.findStoreIds(mapping.store_guid)) {
    catalog.progress.agenda.push({
      kind: "store",
      store,
      resendTo,
      scopes: [...new Set(scopes.map(({ id }) => id))],
      after: 0,
    });
  }
}

function scheduleShared({ catalog }: Window, account: Account, resendTo: string, table: string | undefined): void {
  const store = catalog.findNameId(EVERYONE);
  const scopes = catalog
    .scopesOf(account.name)
    .flatMap((scope) => ((table ?? scope.table) === scope.table ? scope.id : []));
  if (store !== undefined) catalog.progress.agenda.push({ kind: "store", store, resendTo, scopes, after: 0 });
}

function isOutdated({ directory, catalog }: Window, { account, store, problem }: Cause): boolean {
  if (account === null || store === null) return false;
  const result = lookUp(directory, catalog.source, account, store);
  return result.kind !== "unmapped" || !sameProblem(result.problem, problem);
}
