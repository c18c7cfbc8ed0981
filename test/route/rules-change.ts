import { expect } from "vitest";
import { applyConfig } from "../../src/operations/config-apply.js";
import { planConfig } from "../../src/operations/config-plan.js";
import type { startScenario } from "./scenario.js";

export type Scenario = Awaited<ReturnType<typeof startScenario>>;

/** Every loaded row as "tenant table key", sorted. */
export function loaded(p: Scenario) {
  return [...p.warehouse.databases]
    .flatMap(([tenant, { tables }]) =>
      [...tables.keys()].flatMap((table) => p.keys(tenant, table).map((key) => `${tenant} ${table} ${key}`)),
    )
    .sort();
}

function countChanges(before: string[], after: string[]) {
  const only = (some: string[], others: string[], pair: string) =>
    some.filter((row) => row.startsWith(`${pair} `) && !others.includes(row)).length;
  const pairs = new Set([...before, ...after].map((row) => row.split(" ", 2).join(" ")));
  return [...pairs].sort().flatMap((pair) => {
    const [tenant_id, table] = pair.split(" ");
    const [gains, loses] = [only(after, before, pair), only(before, after, pair)];
    return gains + loses > 0 ? { tenant_id, table, gains, loses } : [];
  });
}

/**
 * Plans and applies other tables, and gives the plan. Checks that the plan foretold the result, and that no row went to a
 * tenant that neither set of rules gives it to, or left one that both do.
 */
export async function changeRules(p: Scenario, tables: object, history: "keep" | "purge" = "keep") {
  const before = loaded(p);
  const lineCounts = ["t1", "t2"].map((tenant) => [tenant, p.rawChanges(tenant).length] as const);
  const addsTable = Object.keys(tables).some((table) => !p.config.tables.has(table));
  p.reconfigure({ tables });
  const plan = await planConfig(p.control);
  await applyConfig(p.control, history);
  await p.play();
  const after = loaded(p);
  expect(plan.tenants).toEqual(countChanges(before, after));
  for (const [tenant, count] of history === "keep" ? lineCounts : []) {
    const lines = p.rawChanges(tenant).slice(count);
    const has = ({ table, key }: { table: string; key: string }) => after.includes(`${tenant} ${table} ${key}`);
    expect(lines.filter((line) => line.op === "upsert" && !has(line))).toEqual([]);
    // An added table's events are replayed after the change, so the rows that depend on them leave until then.
    if (!addsTable) expect(lines.filter((line) => line.op === "remove" && has(line))).toEqual([]);
  }
  return plan;
}
