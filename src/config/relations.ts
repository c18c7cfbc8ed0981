import type { WrittenTables } from "./tables.js";

export interface Mistake {
  readonly path: readonly PropertyKey[];
  readonly message: string;
}

/** What is wrong with the relations between tables. */
export function relationMistakes(tables: WrittenTables): Mistake[] {
  const mistakes: Mistake[] = [];
  const withSeveralOwners = tablesWithSeveralOwners(tables);
  for (const [name, { key, store, parent: parents = [], shared, claimed_by: claims = [] }] of tables) {
    const report = (message: string, ...rest: PropertyKey[]): void => {
      mistakes.push({ path: ["tables", name, ...rest], message });
    };
    const ways = [store !== undefined, parents.length > 0, Boolean(shared), claims.length > 0].filter(Boolean).length;
    if (ways === 0) report("has no way to a store. Give it a store, a parent, claimed_by or shared");
    if (ways > 1 && claims.length > 0)
      report("stands alone. Remove the table's store, parent and shared", "claimed_by");
    else if (ways > 1 && shared === true) {
      report("would share every row that lacks an owner. Say which with { when: ... }, or remove it", "shared");
    }

    for (const [at, { table, via, on_delete, all_owners }] of parents.entries()) {
      const path = parents.length > 1 ? ["parent", at] : ["parent"];
      const parentKey = tables.get(table)?.key;
      if (parentKey === undefined) report(`"${table}" is not under tables. Add it there`, ...path, "table");
      else if (parentKey.length !== via.length) report(needsKeyOf(table, parentKey), ...path, "via");
      if (withSeveralOwners.has(table) && !all_owners) {
        const next = `If each of them may see the row's ${name}, add all_owners: true. Otherwise give ${name} a store`;
        report(`a row of ${table} can have several owners. ${next}`, ...path);
      }
      if (on_delete !== parents.find((other) => other.table === table)?.on_delete) {
        report(`differs in on_delete from an earlier entry for ${table}. Give both the same`, ...path);
      }
    }
    for (const [at, { table, via }] of claims.entries()) {
      const path = claims.length > 1 ? ["claimed_by", at] : ["claimed_by"];
      if (!tables.has(table)) report(`"${table}" is not under tables. Add it there`, ...path, "table");
      if (key.length !== via.length) report(needsKeyOf(name, key), ...path, "via");
    }
    const cycle = cycleFrom(name, tables);
    if (cycle === undefined) continue;
    const next = `Remove one ${cycle.some((one) => tables.get(one)?.claimed_by) ? "parent or claim" : "parent"}`;
    report(`makes a cycle (${cycle.join(" -> ")}). ${next}`, claims.length > 0 ? "claimed_by" : "parent");
  }
  return mistakes;
}

function needsKeyOf(table: string, key: readonly string[]): string {
  return `needs one column for each of the key of ${table} (${key.join(", ")})`;
}

function tablesWithSeveralOwners(tables: WrittenTables): Set<string> {
  const found = new Set([...tables].flatMap(([name, { shared, claimed_by }]) => (shared || claimed_by ? name : [])));
  // Iterating a set also reaches what is added to it meanwhile.
  for (const above of found) {
    for (const [name, { parent = [] }] of tables) if (parent.some(({ table }) => table === above)) found.add(name);
  }
  return found;
}

/** The shortest way from a table back to itself, through the tables that give it its owners. */
function cycleFrom(start: string, tables: WrittenTables): string[] | undefined {
  const paths = new Map([[start, [start]]]);
  for (const [name, path] of paths) {
    const { parent = [], claimed_by = [] } = tables.get(name) ?? {};
    for (const { table } of [...parent, ...claimed_by]) {
      if (table === start) return [...path, start];
      if (!paths.has(table)) paths.set(table, [...path, table]);
    }
  }
  return undefined;
}
