import { type CatalogTable, idOf, isNullable } from "./catalog.js";
import type { Dependencies } from "./dependencies.js";
import type { Graph } from "./graph.js";
import { columnProblem } from "./keys.js";
import type { Link } from "./links.js";
import { quoted } from "./names.js";
import { isConfigured, type Plans, type TablePlan } from "./rule.js";

/** A table with its own store needs more only for rows where that is null, or to follow a silent cascade. */
export function withRowsDecided(graph: Graph, dependencies: Dependencies, plans: Plans, plan: TablePlan): TablePlan {
  const { table } = plan;
  const store = plan.choices[0]?.store;
  if (store === undefined) return plan;
  const isUsable = ({ via, target }: Link): boolean =>
    via.length > 0 && isConfigured(plans, target) && !columnProblem(table, via) && dependencies.allows(table, target);
  const nullable = isNullable(table, [store]);
  const paths = graph.paths(table).filter(({ columns }) => !nullable || !columns.includes(store));
  const [only, ...rivals] = nullable
    ? paths.filter(({ required, when }) => required || when)
    : nearestCascades(graph, table, paths);
  if (only?.basis === "declared" && rivals.length === 0 && isUsable(only)) {
    dependencies.add(table, only.target);
    return { ...plan, choices: [{ store, parents: [only] }] };
  }
  if (!nullable) return plan;

  // An entry whose columns are never null hides those after it, so it comes last.
  const parents = paths
    .filter((link) => link.basis !== "guess" && isUsable(link))
    .sort((a, b) => Number(a.required && !a.when) - Number(b.required && !b.when));
  for (const { target } of parents) dependencies.add(table, target);
  // A row that points at a customer's row is not everybody's, whether or not the user accepts that parent.
  const links = paths.flatMap(({ columns }) => columns.filter((column) => isNullable(table, [column])));
  const whenNull = [...new Set([store, ...links])];
  const canShare = !paths.some(({ required }) => required) && !columnProblem(table, whenNull);
  const sentences = [
    `${quoted(store)} may be null, and a row with no store is quarantined.`,
    parents.length > 0 && "Uncomment parent if such a row belongs to what it points at.",
    canShare && "Uncomment shared only if every customer may see such rows.",
  ];
  const rule = { parents, shared: canShare ? { whenNull } : undefined };
  return { ...plan, option: { rule, message: sentences.filter(Boolean).join(" ") } };
}

/** A table's cascades, less those that also reach it through another: a shop's, beside its order's. */
function nearestCascades(graph: Graph, table: CatalogTable, paths: readonly Link[]): Link[] {
  const cascades = paths.filter((key) => key.silentDelete === "cascade");
  const implies = (near: Link, far: Link): boolean =>
    !isNullable(table, near.columns) &&
    graph.linksFrom(near.target).some((key) => key.silentDelete === "cascade" && idOf(key.target) === idOf(far.target));
  return cascades.filter(
    (far) => !cascades.some((near) => idOf(near.target) !== idOf(far.target) && implies(near, far)),
  );
}
