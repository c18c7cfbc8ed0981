import type { Problem } from "../model/problem.js";
import type { Explanation, NoOwner } from "./explanation.js";
import type { HeldGroup } from "./status.js";

export type Facts = Omit<Explanation, "summary">;

export const ERASED = "This row belongs to a store that was erased, and none of its values is kept.";

/** Puts an explanation into sentences. `problem` is that of its root cause. */
export function summarize(row: Facts, problem: Problem | undefined): string {
  const former = row.parents.find(({ earlier_life }) => earlier_life);
  if (former === undefined) return whereItIs(row, problem);
  const note = `It is beneath an earlier ${former.table} ${former.key}, which was deleted, and does not follow the row that has that key now.`;
  return `${whereItIs(row, problem)} ${note}`;
}

function whereItIs(row: Facts, problem: Problem | undefined): string {
  const { outcome, root_cause, no_owner, unplaced, store_guid, tenant_id, tenant_count } = row;
  if (root_cause !== null) return held(row, root_cause, problem);
  if (outcome === "not_received") return "No event of this row has been received, but a child or a claim names it.";
  if (outcome === "discarded") return "This row's newest event was discarded, and no tenant holds it.";
  if (no_owner !== null) return nobodys(row, no_owner);
  if (store_guid !== null && outcome === "ignored") {
    return `This row is in store ${store_guid}, which is ignored. To load it, map the store with "tenant-cdc mappings import FILE".`;
  }
  if (store_guid !== null && outcome === "unmapped" && (unplaced === null || unplaced.reason === "missing_mapping"))
    return `This row is in store ${store_guid}, and is loaded as soon as that is mapped.`;
  if (unplaced !== null) {
    const stays = tenant_count === 0 ? "No tenant has it." : `It stays in ${holders(row)}, and gets no new values.`;
    return `This row cannot be placed, because ${unplaced.detail}. ${stays} ${unplaced.fix}`;
  }
  if (outcome === "deleted") {
    if (tenant_id !== null) return `This row was deleted from tenant ${tenant_id}. ${loading(row)}`;
    const hadTenants = row.owners.some((owner) => owner.tenant_id !== null);
    return hadTenants
      ? `This row was deleted from its tenants. ${loading(row)}`
      : `This row is deleted, and no tenant ${row.rule === "store" ? "held" : "has"} it.`;
  }
  if (tenant_id !== null) return `This row belongs to tenant ${tenant_id}, by store ${store_guid}. ${loading(row)}`;
  return joint(row);
}

function holders({ tenant_id, tenant_count, owners }: Facts): string {
  const only = tenant_id ?? (tenant_count === 1 && owners.find(({ version }) => version !== "none")?.tenant_id);
  return only ? `tenant ${only}` : `${tenant_count} tenant${tenant_count === 1 ? "" : "s"}`;
}

function loading({ loaded, load_error, tenant_id, owners, more_owners }: Facts): string {
  if (tenant_id !== null) return load_error ?? (loaded ? "That is loaded." : "Its tenant has a backlog of batches.");
  const waiting = owners.find((owner) => owner.load_error !== null);
  if (waiting !== undefined) return `It is not loaded in tenant ${waiting.tenant_id}. ${waiting.load_error}`;
  if (owners.some((owner) => owner.loaded === null)) return "A tenant has a backlog of batches.";
  if (!owners.some((owner) => owner.loaded)) return "No tenant that is listed has it.";
  return more_owners > 0 ? "That is loaded, for those that are listed." : "That is loaded.";
}

function held(row: Facts, cause: HeldGroup, problem: Problem | undefined): string {
  const { outcome, parents, tenant_count } = row;
  if (outcome === "deleted")
    return `This row is deleted. Its earlier versions are held for its history, because ${cause.detail}. ${cause.fix}`;
  const isAbsent = problem?.code === "parent_not_received" || problem?.code === "recorded";
  const blockers = parents.slice(
    0,
    parents.findLastIndex((link) => /parked|quarantined|not_received/.test(link.outcome)) + 1,
  );
  const waits = outcome === "parked" ? blockers.map(({ table, key }) => `waits for ${table} ${key}, which `) : [];
  const end =
    cause.reason !== "missing_parent"
      ? `is quarantined because ${cause.detail}`
      : isAbsent
        ? "has not been received"
        : `is parked because ${cause.detail}`;
  const stays = tenant_count > 0 ? ` Its earlier version stays in ${holders(row)}.` : "";
  return `This row ${waits.join("")}${end}.${stays} ${cause.fix}`;
}

function nobodys(row: Facts, { reason, table, key, idle_claim }: NoOwner): string {
  const subject = table === row.table ? "it" : `its ancestor ${table} ${key}`;
  if (reason === "filtered") {
    return `This row is filtered: ${subject} fails the "where" of ${table}. No tenant has it. It is delivered if that changes.`;
  }
  const idle = idle_claim && ` ${idle_claim.table} ${idle_claim.key} points there, but is ${idle_claim.outcome}.`;
  return `This row is unclaimed: no row that a tenant has claims ${subject}.${idle ?? ""} It is delivered when one does.`;
}

function joint(row: Facts): string {
  const { rule, parents, owners, tenant_count } = row;
  const anchor = parents.at(-1);
  const subject = anchor ? `This row is beneath ${anchor.table} ${anchor.key}, which` : "This row";
  const how = `${subject} is ${rule === "shared" ? "shared with every store of its account" : "claimed"}.`;
  if (tenant_count === 0) return `${how} No tenant has it yet.`;
  const stale = owners.some(({ version }) => version !== "newest")
    ? " A tenant gets its newest values only while it has an active mapping and, for a claimed row, an open claim."
    : "";
  return `${how} It is in ${holders(row)}. ${loading(row)}${stale}`;
}
