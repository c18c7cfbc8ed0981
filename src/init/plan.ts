import { UsageError } from "../base/errors.js";
import { groupBy } from "../base/group-by.js";
import { type Catalog, type CatalogTable, type ForeignKey, idOf, type TableName } from "./catalog.js";
import { Graph } from "./graph.js";
import { columnsOf, fullName, listOf, quoted, readsEnvironment } from "./names.js";

interface Parent {
  readonly table: TableName;
  /** In the order of the parent's key. */
  readonly via: readonly string[];
  readonly cascade: boolean;
}

export interface Route {
  readonly store?: string;
  readonly parent?: Parent;
}

export interface TablePlan {
  readonly table: CatalogTable;
  /** The ways to a store that were found. A table with no problem has exactly one. */
  readonly routes: readonly Route[];
  /** What the user has to decide. Until then the table is left out. */
  readonly problem?: string;
  /** What the user should know about a table that is configured. */
  readonly notes: readonly string[];
}

type Finding = Pick<TablePlan, "routes" | "problem">;

/** Decides how each table finds its store, wherever the schema leaves only one answer. */
export function planTables(catalog: Catalog, storeColumn: string): TablePlan[] {
  const graph = new Graph(catalog, storeColumn);
  if (!catalog.tables.some((table) => graph.storeColumns(table).length > 0)) throw noSuchColumn(catalog, storeColumn);
  const chosen = catalog.tables.filter(({ schema }) => catalog.schemas.includes(schema));
  const namesakes = groupBy(chosen, ({ name }) => name);
  const plans = new Map<string, TablePlan>();
  for (const table of chosen) {
    const found = graph.storeColumns(table).length > 0 ? ownStore(graph, table) : throughParent(graph, table);
    const problem =
      nameProblem(catalog, namesakes.get(table.name) ?? []) ?? tableProblem(table, found.routes) ?? found.problem;
    plans.set(idOf(table), { table, routes: found.routes, problem, notes: [] });
  }
  holdBackOrphans(plans);
  for (const [id, plan] of plans) if (!plan.problem) plans.set(id, withParent(graph, plans, plan));
  dropCircularParents(plans);
  return [...plans.values()].map((plan) => (plan.problem ? plan : { ...plan, notes: notesOf(graph, plans, plan) }));
}

function ownStore(graph: Graph, table: CatalogTable): Finding {
  const columns = graph.storeColumns(table);
  const routes = columns.map((store) => ({ store }));
  if (columns.length > 1) return { routes, problem: `Each of ${listOf(columns)} could be its store. Choose one.` };
  const isList = graph.storeLists.some((list) => idOf(list.table) === idOf(table));
  if (graph.storeLists.length > 1 && (isList || graph.storeListsOf(table).length > 0)) {
    const lists = graph.storeLists.map((list) => `${fullName(list.table)}.${quoted(list.column)}`).join(" and ");
    return { routes, problem: `Store columns refer to ${lists}. Keep only the tables where the value is a store.` };
  }
  return { routes };
}

function throughParent(graph: Graph, table: CatalogTable): Finding {
  const paths = graph.paths(table);
  const routes = paths.flatMap((key) => routesOf(graph, key));
  const cycles = graph.cycles(table);
  const cycle = `a cycle of foreign keys (${cycles.map(describe).join("; ")})`;
  const [path] = paths;
  if (path === undefined) {
    const fact = cycles.length > 0 ? `It is in ${cycle}, and has no path to a store` : "It has no path to a store";
    return { routes, problem: `${fact}. Name its store or parent, or add it to ignore_tables.` };
  }
  if (paths.length > 1) {
    return { routes, problem: `It has several paths to a store (${paths.map(describe).join("; ")}). Choose one.` };
  }
  if (graph.table(path.target) === undefined) {
    return { routes, problem: `This user cannot see the target of ${describe(path)}. Grant SELECT on it.` };
  }
  if (parentOf(graph, path) === undefined) {
    const fact = `${describe(path)} points at ${columnsOf(path.targetColumns)}, which is not that table's primary key`;
    return { routes, problem: `${fact}. If it never changes, make it the key of ${quoted(path.target.name)} here.` };
  }
  if (cycles.length > 0 && isNullable(table, path.columns)) {
    const fact = `It is in ${cycle}, and ${columnsOf(path.columns)} may be null`;
    return { routes, problem: `${fact}. A cycle is never followed, so use this parent only if every row has one.` };
  }
  return { routes };
}

function routesOf(graph: Graph, key: ForeignKey): Route[] {
  const target = graph.table(key.target);
  const parent = parentOf(graph, key);
  if (parent || !target) return parent ? [{ parent }] : [];
  const store = key.columns.find((_, index) => graph.storeColumns(target).includes(key.targetColumns[index] ?? ""));
  return [store === undefined ? { parent: { table: key.target, via: key.columns, cascade: false } } : { store }];
}

/** Undefined unless the foreign key points at its target's primary key. */
function parentOf(graph: Graph, key: ForeignKey): Parent | undefined {
  const targetKey = graph.table(key.target)?.key ?? [];
  const via = targetKey.flatMap((column) => key.columns[key.targetColumns.indexOf(column)] ?? []);
  if (via.length !== targetKey.length || via.length !== key.columns.length) return undefined;
  return { table: key.target, via, cascade: key.silentDelete === "cascade" };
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

function tableProblem(table: CatalogTable, routes: readonly Route[]): string | undefined {
  if (table.key.length === 0) return "It has no primary key. Add one to the table.";
  return table.obstacle ?? columnProblem(table, [...table.key, ...routes.flatMap(columnsUsed)]);
}

function columnsUsed({ store, parent }: Route): string[] {
  return [...(store === undefined ? [] : [store]), ...(parent?.via ?? [])];
}

function columnProblem(table: CatalogTable, used: readonly string[]): string | undefined {
  const missing = table.columns.find(({ name, streamed }) => !streamed && used.includes(name));
  if (missing) return `${quoted(missing.name)} is generated, and events leave it out. Make it an ordinary column.`;
  const odd = [table.schema, table.name, ...used].find(readsEnvironment);
  return odd && `The name ${quoted(odd)} would be read as an environment variable. Rename it.`;
}

/** A table whose parent is left out would park every row, so it is left out too. */
function holdBackOrphans(plans: Map<string, TablePlan>): void {
  for (let changed = true; changed; ) {
    changed = false;
    for (const [id, plan] of plans) {
      const parent = plan.routes[0]?.parent?.table;
      if (plan.problem || !parent || isConfigured(plans, parent)) continue;
      const next = plans.has(idOf(parent)) ? "Decide that table first" : `Add --schema ${quoted(parent.schema)}`;
      plans.set(id, { ...plan, problem: `Its parent ${fullName(parent)} is left out. ${next}.` });
      changed = true;
    }
  }
}

/** A table with its own store needs a parent only for rows where that is null, or to follow a silent cascade. */
function withParent(graph: Graph, plans: ReadonlyMap<string, TablePlan>, plan: TablePlan): TablePlan {
  const { table } = plan;
  const store = plan.routes[0]?.store;
  if (store === undefined) return plan;
  const [key, ...others] = isNullable(table, [store]) ? fallbacks(graph, table, store) : nearestCascades(graph, table);
  const parent = key && others.length === 0 ? parentOf(graph, key) : undefined;
  if (!parent || !isConfigured(plans, parent.table) || columnProblem(table, parent.via)) return plan;
  return { ...plan, routes: [{ store, parent }] };
}

/** Tables with their own store can name each other as parents. Neither has the better claim, so both do without. */
function dropCircularParents(plans: Map<string, TablePlan>): void {
  const circular = [...plans].filter(([id, plan]) => {
    if (plan.problem || plan.routes[0]?.store === undefined) return false;
    const above = new Set<string>();
    for (let up = plan.routes[0].parent; up && !above.has(idOf(up.table)); up = parentIn(plans, up.table)) {
      above.add(idOf(up.table));
    }
    return above.has(id);
  });
  for (const [id, plan] of circular) plans.set(id, { ...plan, routes: [{ store: plan.routes[0]?.store }] });
}

function parentIn(plans: ReadonlyMap<string, TablePlan>, table: TableName): Parent | undefined {
  return plans.get(idOf(table))?.routes[0]?.parent;
}

/** The paths that can still be followed when the store column is null. */
function fallbacks(graph: Graph, table: CatalogTable, store: string): ForeignKey[] {
  return graph.paths(table).filter(({ columns }) => !columns.includes(store));
}

/** A table's cascades, less those that also reach it through another: a shop's, beside its order's. */
function nearestCascades(graph: Graph, table: CatalogTable): ForeignKey[] {
  const cascades = graph.paths(table).filter((key) => key.silentDelete === "cascade");
  const implies = (near: ForeignKey, far: ForeignKey): boolean =>
    !isNullable(table, near.columns) &&
    (graph.table(near.target)?.foreignKeys ?? []).some(
      (key) => key.silentDelete === "cascade" && idOf(key.target) === idOf(far.target),
    );
  return cascades.filter(
    (far) => !cascades.some((near) => idOf(near.target) !== idOf(far.target) && implies(near, far)),
  );
}

function notesOf(graph: Graph, plans: ReadonlyMap<string, TablePlan>, { table, routes: [route] }: TablePlan): string[] {
  const { store, parent } = route ?? {};
  const notes: string[] = [];
  const last = parent?.via ?? [store ?? ""];
  if (isNullable(table, last) && (store === undefined || isNullable(table, [store]))) {
    const options = store === undefined || parent ? [] : fallbacks(graph, table, store).map(describe);
    const offer = options.length > 0 ? ` Before the first run, you can choose a parent: ${options.join("; ")}.` : "";
    notes.push(`${columnsOf(last)} may be null, and a row with no store is quarantined.${offer}`);
  }
  if (table.columns.some(({ name, type }) => name === store && /^byte/.test(type ?? ""))) {
    notes.push("Its store is binary. In mappings.csv, give 16 bytes as their UUID, and any other length in base64.");
  }
  const above = parent && graph.table(parent.table);
  if (parent && above?.columns.some(({ name, loose }) => loose && above.key.includes(name))) {
    notes.push(
      `The database may match ${columnsOf(parent.via)} to a key that differs in case, accents or end spaces. ` +
        "Here it must be spelt exactly as its parent's key is, or the row parks or follows a deleted parent.",
    );
  }
  const followed = new Set<string>();
  for (let up = parent; up?.cascade; up = parentIn(plans, up.table)) followed.add(idOf(up.table));
  for (const key of table.foreignKeys) {
    const toParent = parent !== undefined && idOf(parent.table) === idOf(key.target);
    const covered = followed.has(idOf(key.target)) && (!toParent || key.columns.every((c) => parent.via.includes(c)));
    if (key.silentUpdate !== undefined && toParent) {
      const rule = `${describe(key)} is ON UPDATE ${key.silentUpdate.toUpperCase()}`;
      notes.push(`${rule}, which MySQL does not log, so after a key change its rows stay with the old key.`);
    }
    if (key.silentDelete === undefined || (key.silentDelete === "cascade" && covered)) continue;
    const rule = `${describe(key)} is ON DELETE ${key.silentDelete.toUpperCase()}`;
    notes.push(`${rule}, which MySQL does not log, so warehouses will miss it. Make that change in the application.`);
  }
  const generated = table.columns.filter(({ streamed }) => !streamed).map(({ name }) => name);
  if (generated.length > 0) notes.push(`Events leave out its generated columns: ${listOf(generated)}.`);
  return notes;
}

function isConfigured(plans: ReadonlyMap<string, TablePlan>, table: TableName): boolean {
  const plan = plans.get(idOf(table));
  return plan !== undefined && plan.problem === undefined;
}

function isNullable(table: CatalogTable, columns: readonly string[]): boolean {
  return table.columns.some(({ name, nullable }) => nullable && columns.includes(name));
}

function describe({ columns, target }: ForeignKey): string {
  return `${columnsOf(columns)} -> ${fullName(target)}`;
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
