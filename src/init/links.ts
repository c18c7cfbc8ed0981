import { groupBy } from "../base/group-by.js";
import { type Catalog, type CatalogTable, columnId, type ForeignKey, idOf, isNullable } from "./catalog.js";
import { canPointAt, classNameOf, type Pair, pairsOf, TableNames, undeclaredIds, wordsOf } from "./conventions.js";
import { columnsOf, fullName, quoted } from "./names.js";

/** A way in which the rows of one table point at those of another. */
export interface Link extends ForeignKey {
  readonly from: CatalogTable;
  /** What tells of it: a foreign key, a column's name, a value in a type column, or only that the table exists. */
  readonly basis: "declared" | "name" | "value" | "guess";
  /** The columns in the order of the target's key. Empty if it points at something else, which no rule can follow. */
  readonly via: readonly string[];
  readonly required: boolean;
  /** The type column of a pair, and its values for this target. */
  readonly when?: { readonly column: string; readonly values: readonly string[] };
}

const MAX_GUESSES: number = 20;

/** Only a value that is shaped like the name of a class or table is copied into the configuration. */
const TYPE_NAME: RegExp = /^[\w:.\\-]+$/;

export function linksOf(catalog: Catalog, storeOf: (table: CatalogTable) => string | undefined): Link[] {
  const { tables, typeValues } = catalog;
  const byId = new Map(tables.map((table) => [idOf(table), table]));
  const names = new TableNames(tables);
  const links: Link[] = [];
  const unread: [CatalogTable, Pair][] = [];
  for (const table of tables) {
    links.push(...declaredLinks(table, byId));
    const pairs = pairsOf(table);
    for (const id of undeclaredIds(table).filter((column) => column !== storeOf(table))) {
      const pair = pairs.find((one) => one.id === id);
      const target = names.targetOf(table, id);
      if (pair === undefined) {
        if (target) links.push(inferred(table, id, target, "name"));
        continue;
      }
      const values = typeValues.get(columnId(table, pair.type)) ?? [];
      const seen = seenLinks(names, table, pair, values);
      // If no value names a table, `ticket_type` is an ordinary column beside `ticket_id`. But the values could also
      // be codes for tables, so a pair that every row has is still put to the user.
      if (seen.length > 0) links.push(...seen);
      else if (target) links.push(values.length > 0 ? inferred(table, id, target, "name") : guess(table, pair, target));
      else if (values.length === 0 || !isNullable(table, [id])) unread.push([table, pair]);
    }
  }

  // The tables that most others point at are the likeliest targets of a pair.
  const storeLists = tables.flatMap((table) => names.targetOf(table, storeOf(table) ?? "") ?? []);
  const pointers = groupBy([...links.map(({ target }) => target), ...storeLists], idOf);
  const count = (table: CatalogTable): number => pointers.get(idOf(table))?.length ?? 0;
  const likely = tables
    .filter((table) => !table.obstacle && (storeOf(table) !== undefined || pairsOf(table).length === 0))
    .sort((a, b) => count(b) - count(a));
  const guesses = unread.flatMap(([table, pair]) =>
    likely
      .filter((target) => target.schema === table.schema && canPointAt(table, pair.id, target))
      .slice(0, MAX_GUESSES)
      .map((target) => guess(table, pair, target)),
  );
  // No rule can follow a link from a table to itself.
  return [...links, ...guesses].filter(({ from, target }) => idOf(from) !== idOf(target));
}

function declaredLinks(from: CatalogTable, tables: ReadonlyMap<string, CatalogTable>): Link[] {
  // The same relation is sometimes declared twice.
  const relationOf = (key: ForeignKey): string => JSON.stringify([key.columns, key.target, key.targetColumns]);
  return [...new Map(from.foreignKeys.map((key) => [relationOf(key), key])).values()].map((key): Link => {
    const targetKey = tables.get(idOf(key.target))?.key ?? [];
    const via = targetKey.flatMap((column) => key.columns[key.targetColumns.indexOf(column)] ?? []);
    const isKey = via.length === targetKey.length && via.length === key.columns.length;
    return { ...key, from, basis: "declared", via: isKey ? via : [], required: !isNullable(from, key.columns) };
  });
}

function seenLinks(names: TableNames, from: CatalogTable, pair: Pair, values: readonly string[]): Link[] {
  const found = new Map<CatalogTable, string[]>();
  for (const value of values.filter((one) => TYPE_NAME.test(one))) {
    const target = names.find(from, wordsOf(value));
    // A pair often keeps its ids as text, so that it can hold any table's key.
    const isText = from.columns.some(({ name, type }) => name === pair.id && type === "text");
    const fits = target?.key.length === 1 && (isText || canPointAt(from, pair.id, target));
    if (fits) found.set(target, [...(found.get(target) ?? []), value]);
  }
  return [...found].map(([target, values]) => ({
    ...inferred(from, pair.id, target, "value"),
    when: { column: pair.type, values },
  }));
}

function guess(from: CatalogTable, { id, type }: Pair, target: CatalogTable): Link {
  return { ...inferred(from, id, target, "guess"), when: { column: type, values: [classNameOf(target)] } };
}

function inferred(from: CatalogTable, column: string, target: CatalogTable, basis: Link["basis"]): Link {
  const columns = [column];
  return {
    from,
    basis,
    columns,
    via: columns,
    target,
    targetColumns: target.key,
    required: !isNullable(from, columns),
  };
}

export function describe({ columns, target, when }: ForeignKey & Pick<Link, "when">): string {
  return `${columnsOf(columns)} -> ${when ? `the table that ${quoted(when.column)} names` : fullName(target)}`;
}

export function describeAll(links: readonly Link[]): string {
  return [...new Set(links.map(describe))].join("; ");
}
