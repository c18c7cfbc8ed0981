import { UsageError } from "../base/errors.js";
import { groupBy } from "../base/group-by.js";
import { type Catalog, type CatalogTable, idOf } from "./catalog.js";
import { caseRuleOf } from "./collation.js";
import { Graph } from "./graph.js";
import { columnProblem, withUsableKey } from "./keys.js";
import { fullName, listOf, quoted } from "./names.js";
import { notesOf } from "./notes.js";
import { withRowsDecided } from "./own-store.js";
import { placeTables } from "./placement.js";
import { propose } from "./proposals.js";
import { columnsUsed, isConfigured, type Plans, type TablePlan, tablesNamed } from "./rule.js";
import { secrecyProblem } from "./secret-tables.js";
import { withOwnerWarnings } from "./several-owners.js";

/** Decides how each table finds its owners wherever the schema leaves only one answer, and proposes a rule elsewhere. */
export function planTables(read: Catalog, storeColumn: string): TablePlan[] {
  const catalog = { ...read, tables: read.tables.map((table) => withUsableKey(read.server, table)) };
  const graph = new Graph(catalog, storeColumn);
  if (!catalog.tables.some((table) => graph.storeColumns(table).length > 0)) throw noSuchColumn(catalog, storeColumn);
  const chosen = catalog.tables.filter(({ schema }) => catalog.schemas.includes(schema));
  const namesakes = groupBy(chosen, ({ name }) => name);
  const layout = placeTables(graph, catalog.tables);
  const plans = new Map<string, TablePlan>();
  const onlySecret = new Set<string>();
  for (const table of chosen) {
    const { choices, doubt } = propose(graph, layout, table, catalog.typeValues);
    const obstacle =
      nameProblem(catalog, namesakes.get(table.name) ?? []) ??
      table.obstacle ??
      columnProblem(table, choices.flatMap(columnsUsed));
    const secrecy = secrecyProblem(table, graph.storeColumns(table));
    if (secrecy && !obstacle && !doubt) onlySecret.add(idOf(table));
    const problem = [secrecy, obstacle, doubt].filter(Boolean).join(" ") || undefined;
    plans.set(idOf(table), { table, choices, problem, ...caseRuleOf(table, graph.linksTo(table).length > 0) });
  }
  holdBackOrphans(plans);
  for (const [id, plan] of plans) {
    if (!plan.problem) plans.set(id, withRowsDecided(graph, layout.dependencies, plans, plan));
  }
  // A table that is left out only for what it holds is offered the rule that it would have had, with its cascade.
  for (const [id, plan] of plans) {
    if (!onlySecret.has(id)) continue;
    plans.set(id, { ...plan, choices: withRowsDecided(graph, layout.dependencies, plans, plan).choices });
  }
  return withOwnerWarnings(
    [...plans.values()].map((plan) =>
      plan.problem ? withNeeds(plans, plan) : { ...plan, notes: [...plan.notes, ...notesOf(plans, plan)] },
    ),
  );
}

function nameProblem({ server }: Catalog, namesakes: readonly CatalogTable[]): string | undefined {
  if (namesakes.length < 2) return undefined;
  const problem = `${namesakes.map(fullName).join(" and ")} share a name, and only one can have it. Choose one, or use --schema.`;
  if (server.connector === "postgresql") return problem;
  const schemas = listOf(namesakes.map(({ schema }) => schema));
  return (
    `${problem} If they are shards, keep one entry with schema: [${schemas}], include each one's pattern, and give ` +
    "the source account: { field: source.db }, since two databases never share rows."
  );
}

/** A table whose parent is left out would park every row, so it is left out too. */
function holdBackOrphans(plans: Map<string, TablePlan>): void {
  for (let changed = true; changed; ) {
    changed = false;
    for (const [id, plan] of plans) {
      const parent = plan.choices[0]?.parents?.[0]?.target;
      if (plan.problem || !parent || isConfigured(plans, parent)) continue;
      plans.set(id, { ...plan, problem: `Its parent ${fullName(parent)} is left out.` });
      changed = true;
    }
  }
}

/** Says which other tables a proposal needs, since a configuration may not name one that it lacks. */
function withNeeds(plans: Plans, plan: TablePlan): TablePlan {
  const missing = plan.choices.flatMap(tablesNamed).filter((table) => !isConfigured(plans, table));
  const undecided = new Set(missing.filter((table) => plans.has(idOf(table))).map(fullName));
  const schemas = new Set(missing.filter((table) => !plans.has(idOf(table))).map(({ schema }) => quoted(schema)));
  const steps = [
    ...(undecided.size > 0 ? [`Decide ${[...undecided].join(", ")} first.`] : []),
    ...[...schemas].map((schema) => `Add --schema ${schema}.`),
  ];
  return { ...plan, problem: [plan.problem, ...steps].join(" ") };
}

function noSuchColumn({ tables }: Catalog, storeColumn: string): UsageError {
  if (tables.length === 0) return new UsageError("this user sees no tables. Check the database's name in --from.");
  const names = tables.flatMap(({ columns }) => columns.map(({ name }) => name));
  const common = [...groupBy(names, (name) => name)].sort((a, b) => b[1].length - a[1].length).map(([name]) => name);
  const otherCase = common.filter((name) => name.toLowerCase() === storeColumn.toLowerCase());
  const hint =
    otherCase.length > 0 ? `Did you mean ${listOf(otherCase)}?` : `The most common are ${listOf(common.slice(0, 8))}.`;
  return new UsageError(`no table has a column ${quoted(storeColumn)}. Check --store-column. ${hint}`);
}
