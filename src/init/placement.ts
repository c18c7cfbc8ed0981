import { type CatalogTable, idOf } from "./catalog.js";
import { rankClaims } from "./claims.js";
import { Dependencies } from "./dependencies.js";
import type { Graph } from "./graph.js";
import type { Link } from "./links.js";

/** The kind of rule that suits a table, with a link that shows that one can be written. */
export type Placement =
  | { readonly kind: "store" | "dead end"; readonly severalOwners: false }
  | { readonly kind: "parent" | "claimed"; readonly severalOwners: boolean; readonly link: Link };

type Placements = ReadonlyMap<string, Placement>;

export interface Layout {
  /** A table that nothing connects with a store has no entry. */
  readonly placements: Placements;
  readonly dependencies: Dependencies;
}

type Step = (graph: Graph, placed: Placements, table: CatalogTable) => Placement | undefined;

/** From the strongest evidence to the weakest. */
const STEPS: readonly Step[] = [byStore, byRequiredLink, byNullableLink, byClaim, byLinkToOtherColumns];

/**
 * Works outwards from the tables that have a store. A link can be read both ways, as a parent of the table that has it
 * or as a claim on its target, and this settles the direction: the table that is reached first gives the owners.
 */
export function placeTables(graph: Graph, tables: readonly CatalogTable[]): Layout {
  const placements = new Map<string, Placement>();
  const dependencies = new Dependencies();
  const take = (step: Step): boolean => {
    const found = tables.flatMap((table) => {
      const placement = placements.has(idOf(table)) ? undefined : step(graph, placements, table);
      return placement ? [{ table, placement }] : [];
    });
    for (const { table, placement } of found) {
      placements.set(idOf(table), placement);
      if (placement.kind === "parent") dependencies.add(table, placement.link.target);
      if (placement.kind === "claimed") dependencies.add(table, placement.link.from);
    }
    return found.length > 0;
  };
  // Whenever a step places a table, the stronger steps get another turn.
  while (STEPS.some(take));
  return { placements, dependencies };
}

function byStore(graph: Graph, _placed: Placements, table: CatalogTable): Placement | undefined {
  const hasStore = graph.storeColumns(table).length > 0 || graph.seemsToListStores(table);
  return hasStore ? { kind: "store", severalOwners: false } : undefined;
}

function byRequiredLink(graph: Graph, placed: Placements, table: CatalogTable): Placement | undefined {
  return throughOneOf(
    placed,
    graph.linksFrom(table).filter(({ required }) => required),
  );
}

/** A team must have settings, and settings may name an email address. They belong to the team, not to the address. */
function byNullableLink(graph: Graph, placed: Placements, table: CatalogTable): Placement | undefined {
  const isNeeded = claimsFrom(graph, placed, table).some(({ required }) => required);
  return isNeeded ? undefined : throughOneOf(placed, graph.linksFrom(table));
}

function byClaim(graph: Graph, placed: Placements, table: CatalogTable): Placement | undefined {
  const [link] = claimsFrom(graph, placed, table);
  return link && { kind: "claimed", severalOwners: true, link };
}

/** Such a table gets no rule, but its children can still be given it as their parent. */
function byLinkToOtherColumns(graph: Graph, placed: Placements, table: CatalogTable): Placement | undefined {
  const leadsOn = ({ via, target }: Link): boolean =>
    via.length === 0 && (placed.has(idOf(target)) || graph.table(target) === undefined);
  return graph.linksFrom(table).some(leadsOn) ? { kind: "dead end", severalOwners: false } : undefined;
}

function throughOneOf(placed: Placements, links: readonly Link[]): Placement | undefined {
  const usable = links.filter(({ via, target }) => via.length > 0 && placed.has(idOf(target)));
  const single = usable.find(({ target }) => !placed.get(idOf(target))?.severalOwners);
  const link = single ?? usable[0];
  return link && { kind: "parent", severalOwners: single === undefined, link };
}

function claimsFrom(graph: Graph, placed: Placements, table: CatalogTable): Link[] {
  return rankClaims(graph, table).filter(({ from }) => placed.has(idOf(from)));
}
