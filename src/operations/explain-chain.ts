import { wordsFor } from "../model/problem.js";
import { whyOf } from "../ownership/holding.js";
import type { Row } from "../ownership/row.js";
import { isPlacement, locate, tenantsOf } from "../ownership/settle.js";
import { trace } from "../ownership/trace.js";
import type { View } from "../ownership/window.js";
import { lookUp } from "../registry/look-up.js";
import { isErasedKey } from "../rows/keys.js";
import type { ChainLink, RowOutcome, Unplaced } from "./explanation.js";

// What a row and its parents tell, with no further reading of the state.

/** Nearest first. A parent that may be another row than its child means is the last, since its own parents prove nothing. */
export function parentsOf(row: Row): Row[] {
  const parents: Row[] = [];
  for (let child = row; child.ownStore === null && child.parent !== null; child = child.parent) {
    parents.push(child.parent);
    if (child.detachment !== undefined) break;
  }
  return parents;
}

export function linkOf(view: View, row: Row): ChainLink {
  return {
    table: row.table,
    key: isErasedKey(row.key) ? "(erased)" : row.key,
    outcome: outcomeOf(view, row),
    own_store: row.ownStore,
    filtered: row.filtered,
    earlier_life: row.content.state === "former",
  };
}

export function isInQuarantine({ doubts, isUnseen }: Row): boolean {
  return Boolean(doubts?.regressed || doubts?.invalid || (isUnseen && doubts?.outdated?.causeId));
}

/** The row, or its ancestor, that leaves it with no owners. */
export function ownerlessBy(row: Row): { readonly reason: "filtered" | "unclaimed"; readonly by: Row } | null {
  if (row.live === null || row.held !== null) return null;
  const found = trace(row);
  if (found.kind === "filtered") return { reason: "filtered", by: found.by };
  return found.kind === "claimed" && !found.anchor.tallies?.size ? { reason: "unclaimed", by: found.anchor } : null;
}

function outcomeOf({ directory, catalog }: View, row: Row): RowOutcome {
  if (isInQuarantine(row)) return "quarantined";
  if (row.isUnseen) return "not_received";
  if (row.held !== null) return trace(row).kind === "waiting" ? "parked" : "quarantined";
  if (isErasedKey(row.key)) return "ignored";
  if (row.store !== null && lookUp(directory, catalog.source, row.scope.account.name, row.store).kind === "ignored")
    return "ignored";
  if (row.live === null) return row.exists ? "discarded" : "deleted";
  if (tenantsOf(row).length > 0) return "routed";
  const hasOwner = row.store !== null || (row.copies?.size ?? 0) > 0;
  return hasOwner && ownerlessBy(row) === null ? "unmapped" : "ignored";
}

const PLAN = 'run "tenant-cdc config plan"';

/** Such a row is in no list of held events, so this is the only place that tells of it. */
export function unplacedOf(view: View, row: Row): Unplaced | null {
  if (row.live === null || row.held !== null || isInQuarantine(row)) return null;
  if (row.doubts?.relinked !== undefined) {
    const fix = 'The running pipeline, or the next "tenant-cdc run", finishes it.';
    return { reason: "rules_changing", detail: "a change of rules is under way", fix };
  }
  const result = locate(view, row);
  if (isPlacement(result)) return null;
  const { problem } = whyOf(row, result);
  const detail = wordsFor(problem);
  if (result.kind === "unmapped")
    return { reason: "missing_mapping", detail, fix: 'Correct the mapping with "tenant-cdc mappings import FILE".' };
  if (result.kind === "no_link") {
    const fix = `Give the row an owner in the source database, or correct the rules of ${row.table} and ${PLAN}.`;
    return { reason: "missing_store", detail, fix };
  }
  const { table, key, outcome } = linkOf(view, result.waitingFor);
  if (problem.code === "key_used_again")
    return { reason: problem.code, detail, fix: `If the source still has this row, snapshot ${row.table}.` };
  if (problem.code === "other_spelling") {
    const fix = `If the key of ${table} disregards case, give it ignore_case: true, and ${PLAN}.`;
    return { reason: problem.code, detail, fix };
  }
  const state =
    outcome === "not_received"
      ? "has not been received"
      : outcome === "parked" || outcome === "quarantined"
        ? `is ${outcome}`
        : "has no known owner";
  return {
    reason: "missing_parent",
    detail: `${table} ${key} ${state}`,
    fix: "Explain that row to see what it needs.",
  };
}
