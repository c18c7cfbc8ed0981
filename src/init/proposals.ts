import { groupBy } from "../base/group-by.js";
import { type Catalog, type CatalogTable, columnId, idOf } from "./catalog.js";
import { rankClaims } from "./claims.js";
import { undeclaredIds } from "./conventions.js";
import type { Graph } from "./graph.js";
import { describe, describeAll, type Link } from "./links.js";
import { columnsOf, fullName, listOf, quoted } from "./names.js";
import type { Layout } from "./placement.js";
import type { Rule } from "./rule.js";

interface Proposal {
  readonly choices: readonly Rule[];
  /** Why the user must confirm it. Undefined if the schema leaves only this answer. */
  readonly doubt?: string;
}

type TypeValues = Catalog["typeValues"];

/** The rules that would fit a table. Adds the tables that they name to the layout's dependencies. */
export function propose(graph: Graph, layout: Layout, table: CatalogTable, values: TypeValues): Proposal {
  switch (layout.placements.get(idOf(table))?.kind) {
    case "store":
      return ownStore(graph, table);
    case "parent":
      return throughParent(graph, layout, table, values);
    case "claimed":
      return throughClaim(graph, layout, table);
    case "dead end":
      return deadEnd(graph, table);
    case undefined:
      return unconnected(table);
  }
}

function ownStore(graph: Graph, table: CatalogTable): Proposal {
  const named = graph.storeColumns(table);
  const columns = [...new Set([...(graph.seemsToListStores(table) ? table.key : []), ...named])];
  if (named.length === 0) {
    const doubt = "The store column is named after it, but no foreign key says so. Check that its key is the store.";
    return { choices: [{ store: table.key[0] }], doubt };
  }
  const choices = columns.map((store) => ({ store }));
  if (columns.length > 1) return { choices, doubt: `Each of ${listOf(columns)} could be its store. Choose one.` };
  const isList = graph.storeLists.some((list) => idOf(list.table) === idOf(table));
  if (graph.storeLists.length > 1 && (isList || graph.storeListsOf(table).length > 0)) {
    const lists = graph.storeLists.map((list) => `${fullName(list.table)}.${quoted(list.column)}`).join(" and ");
    return { choices, doubt: `Store columns refer to ${lists}. Keep only the tables where the value is a store.` };
  }
  return { choices };
}

function throughParent(graph: Graph, layout: Layout, table: CatalogTable, values: TypeValues): Proposal {
  const lists = parentLists(graph, layout, table);
  const offered = lists.flat();
  for (const { target } of offered) layout.dependencies.add(table, target);
  // A path that is not offered, such as one to a table that this user cannot see, may still be the right one.
  const rivals = graph.paths(table).filter((link) => (link.required || link.when) && !offered.includes(link));
  const all = [...offered, ...rivals];
  const several = lists.length > 1 || rivals.some((link) => !offered.some((one) => describe(one) === describe(link)));
  const next = lists.length > 1 ? "Choose one." : "Check that the proposed one says who owns a row.";
  const byName = offered.filter(({ basis }) => basis === "name");
  const doubts = [
    several && `It has several paths to a store (${describeAll(all)}). ${next}`,
    byName.length > 0 && `No foreign key confirms ${describeAll(byName)}, which goes by the name alone.`,
    ...lists.map((list) => pairDoubt(list, values) ?? nullableDoubt(list)),
    offered.some(({ when }) => when) && "Add any types that are missing, since a row of another type is quarantined.",
  ];
  return { choices: lists.map((parents) => ({ parents })), doubt: doubts.filter(Boolean).join(" ") || undefined };
}

/** One list for each NOT NULL link and each pair. Only if none is NOT NULL, also one of all the nullable links. */
function parentLists(graph: Graph, { placements, dependencies }: Layout, table: CatalogTable): Link[][] {
  const usable = graph
    .linksFrom(table)
    .filter(({ via, target }) => via.length > 0 && placements.has(idOf(target)) && dependencies.allows(table, target));
  // A comment belongs to its ticket. Through its author it would reach every customer that the author works for.
  const single = usable.filter(({ target }) => !placements.get(idOf(target))?.severalOwners);
  const isTypeOfSingle = ({ basis, when }: Link): boolean =>
    basis === "value" && single.some((link) => link.when?.column === when?.column);
  // A pair that is empty in rows where another is filled, as a tagger beside a taggable, is not the table's owner.
  const hasSeenPair = single.some(({ basis }) => basis === "value");
  const links = usable
    .filter((link) => single.length === 0 || single.includes(link) || isTypeOfSingle(link))
    .filter(({ basis, required }) => basis !== "guess" || required || !hasSeenPair);
  const plain = links.filter(({ when }) => when === undefined);
  const pairs = groupBy(
    links.filter(({ when }) => when !== undefined),
    describe,
  );
  const nullable = plain.length > 0 && !links.some(({ required }) => required) ? [plain] : [];
  return [...plain.filter(({ required }) => required).map((link) => [link]), ...pairs.values(), ...nullable];
}

function pairDoubt(list: readonly Link[], typeValues: TypeValues): string | undefined {
  const [first] = list;
  if (first?.when === undefined) return undefined;
  const type = quoted(first.when.column);
  const fact = `${type} seems to say which table ${columnsOf(first.via)} points at.`;
  if (first.basis === "guess") return `${fact} Its values are guessed from table names, so check them.`;
  const seen = typeValues.get(columnId(first.from, first.when.column))?.length ?? 0;
  const others = seen - list.flatMap(({ when }) => when?.values ?? []).length;
  const rest = others > 0 ? `, less ${others} for which no parent was found` : "";
  return `${fact} Its values are those that were seen in the database${rest}.`;
}

function nullableDoubt(list: readonly Link[]): string | undefined {
  if (list.some(({ required }) => required)) return undefined;
  const columns = listOf(list.flatMap(({ via }) => via));
  const order =
    list.length > 1 ? " The first that has a value gives the owner, and a row with none" : " A row without it";
  return `${columns} may be null, so may not say who owns a row.${order} is quarantined.`;
}

function throughClaim(graph: Graph, { placements, dependencies }: Layout, table: CatalogTable): Proposal {
  const links = rankClaims(graph, table).filter(
    ({ from }) => placements.has(idOf(from)) && dependencies.allows(table, from),
  );
  for (const { from } of links) dependencies.add(table, from);
  const paths = graph.paths(table);
  const doubts = [
    "Rows that have an owner point at it, and can claim it.",
    "A claim is only as trustworthy as its column: a customer who can write any id there can read any row.",
    links.length > 1 && "Add only those of the other claims that the application checks.",
    "If every customer may see every row, use shared: true instead. If none may, leave it out.",
    paths.length > 0 && `It also has a path of its own (${describeAll(paths)}), which may not say who owns a row.`,
  ];
  // Each claim widens who gets a row, so only the likeliest is proposed.
  const rule = { claims: links.slice(0, 1), spareClaims: links.slice(1) };
  return { choices: [rule], doubt: doubts.filter(Boolean).join(" ") };
}

function deadEnd(graph: Graph, table: CatalogTable): Proposal {
  const choices: Rule[] = [];
  const doubts = graph.linksFrom(table).flatMap((link): string[] => {
    const target = graph.table(link.target);
    if (target === undefined) return [`This user cannot see the target of ${describe(link)}. Grant SELECT on it.`];
    if (link.via.length > 0) return [];
    const fact = `${describe(link)} points at ${columnsOf(link.targetColumns)}, which is not that table's primary key`;
    const store = link.columns.find((_, at) => graph.storeColumns(target).includes(link.targetColumns[at] ?? ""));
    if (store === undefined) return [`${fact}. If it never changes, make it the key of ${quoted(target.name)} here.`];
    choices.push({ store });
    return [`${fact}, but holds its store.`];
  });
  return { choices, doubt: doubts.join(" ") };
}

function unconnected(table: CatalogTable): Proposal {
  const ids = undeclaredIds(table);
  const doubts = [
    "It has no path to a store. Share it only if every customer may see every row.",
    "Otherwise name its store or parent, or leave it out.",
    ids.length > 0 && `Check first where ${listOf(ids)} may lead.`,
  ];
  return { choices: [{ shared: true }], doubt: doubts.filter(Boolean).join(" ") };
}
