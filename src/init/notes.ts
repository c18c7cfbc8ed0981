import { idOf } from "./catalog.js";
import { describe, type Link } from "./links.js";
import { listOf } from "./names.js";
import type { Plans, TablePlan } from "./rule.js";

/** What the user should know about a table that is configured. */
export function notesOf(plans: Plans, plan: TablePlan): string[] {
  const { table, choices } = plan;
  const notes: string[] = [];
  if (table.columns.some(({ name, type }) => name === choices[0]?.store && /^byte/.test(type ?? ""))) {
    notes.push("Its store is binary. In mappings.csv, give 16 bytes as their UUID, and any other length in base64.");
  }
  notes.push(...unloggedChanges(plans, plan));
  const generated = table.columns.filter(({ streamed }) => !streamed).map(({ name }) => name);
  if (generated.length > 0) notes.push(`Events leave out its generated columns: ${listOf(generated)}.`);
  return notes;
}

function unloggedChanges(plans: Plans, plan: TablePlan): string[] {
  const parent = parentOf(plan);
  const notes: string[] = [];
  const followed = new Set<string>();
  for (let up = parent; up?.silentDelete === "cascade"; up = parentOf(plans.get(idOf(up.target)))) {
    followed.add(idOf(up.target));
  }
  for (const key of plan.table.foreignKeys) {
    const toParent = parent !== undefined && idOf(parent.target) === idOf(key.target);
    const covered = followed.has(idOf(key.target)) && (!toParent || key.columns.every((c) => parent.via.includes(c)));
    if (key.silentUpdate !== undefined && toParent) {
      const rule = `${describe(key)} is ON UPDATE ${key.silentUpdate.toUpperCase()}`;
      notes.push(`${rule}, which MySQL does not log, so after a key change its rows stay with the old key.`);
    }
    if (key.silentDelete === undefined || (key.silentDelete === "cascade" && covered)) continue;
    const rule = `${describe(key)} is ON DELETE ${key.silentDelete.toUpperCase()}`;
    notes.push(`${rule}, which MySQL does not log, so warehouses will miss it. Make that change in the application.`);
  }
  return notes;
}

function parentOf(plan: TablePlan | undefined): Link | undefined {
  return plan?.choices[0]?.parents?.[0];
}
