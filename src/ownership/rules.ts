import { groupBy } from "../base/group-by.js";
import type { Moved } from "../config/fields.js";
import type { Table } from "../config/tables.js";
import type { DecodeRules } from "../decode/decode.js";
import { withholdsStores } from "../policy/masks.js";

/** A source's rules, with what follows from them for each table. Tables that have left the configuration still count. */
export interface Rules extends DecodeRules {
  /** The tables that are another's parent. */
  readonly parents: ReadonlySet<string>;
  /** Those whose deletes cascade. */
  readonly cascading: ReadonlySet<string>;
  /** Those whose rows, or whose rows' descendants, can claim a row. */
  readonly bearingOnClaims: ReadonlySet<string>;
  /** For each table, all that a chain of parents and claims connects it to, itself included. */
  readonly related: ReadonlyMap<string, readonly string[]>;
  /** Every table, after those that give it its owners. */
  readonly inOrder: readonly string[];
  /** Whether lines name their stores by masks. */
  readonly masksStores: boolean;
  readonly moves: readonly Moved[];
  /** Whether the source says `order: arrival`. */
  readonly trustsArrival: boolean;
}

export function tableOf({ tables, formerTables }: DecodeRules, name: string): Table | undefined {
  return tables.get(name) ?? formerTables.get(name);
}

/** Whether the delete of a row of `parent` takes its children in `child` along. */
export function cascades(rules: Rules, child: string, parent: string): boolean {
  return (
    tableOf(rules, child)?.parents.some(({ table, on_delete }) => table === parent && on_delete === "cascade") ?? false
  );
}

/** `from` gives `to` its owners. */
interface Edge {
  readonly from: string;
  readonly to: string;
}

function edgesOf({ tables, formerTables }: DecodeRules): Edge[] {
  return [...tables, ...formerTables].flatMap(([name, { parents, claims }]) => [
    ...parents.map(({ table }) => ({ from: table, to: name })),
    ...claims.map(({ table }) => ({ from: name, to: table })),
  ]);
}

function reach(start: Iterable<string>, edges: ReadonlyMap<string, readonly Edge[]>): Set<string> {
  const found = new Set(start);
  for (const name of found) for (const { to } of edges.get(name) ?? []) found.add(to);
  return found;
}

const byFrom = (edges: readonly Edge[]): Map<string, Edge[]> => groupBy(edges, ({ from }) => from);
const reversed = ({ from, to }: Edge): Edge => ({ from: to, to: from });

/** These tables and all whose owners depend on theirs, in order. */
export function downstreamOf(rules: Rules, tables: readonly string[]): string[] {
  const found = reach(tables, byFrom(edgesOf(rules)));
  return rules.inOrder.filter((name) => found.has(name));
}

export function deriveRules(stated: DecodeRules & Pick<Rules, "moves" | "trustsArrival">): Rules {
  const all = [...stated.tables, ...stated.formerTables];
  const edges = edgesOf(stated);
  const upward = byFrom(edges.map(reversed));
  const bothWays = byFrom([...edges, ...edges.map(reversed)]);
  const related = new Map<string, string[]>();
  const inOrder = new Set<string>();
  const entered = new Set<string>();
  const add = (name: string): void => {
    if (entered.has(name)) return;
    entered.add(name);
    for (const { to } of upward.get(name) ?? []) add(to);
    inOrder.add(name);
  };
  for (const [name] of all) {
    add(name);
    const group = related.has(name) ? [] : [...reach([name], bothWays)];
    for (const member of group) related.set(member, group);
  }
  const entries = all.flatMap(([, { parents }]) => parents);
  return {
    ...stated,
    parents: new Set(entries.map(({ table }) => table)),
    cascading: new Set(entries.flatMap(({ table, on_delete }) => (on_delete === "cascade" ? table : []))),
    bearingOnClaims: reach(
      all.flatMap(([name, { claims }]) => (claims.length > 0 ? name : [])),
      upward,
    ),
    related,
    inOrder: [...inOrder],
    masksStores: withholdsStores(all.map(([, table]) => table)),
  };
}
