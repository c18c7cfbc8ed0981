import { groupBy } from "../base/group-by.js";
import { type Catalog, type CatalogTable, type ForeignKey, idOf, type TableName } from "./catalog.js";

/** A column that other tables' store columns refer to, such as `shops.id`. */
interface StoreList {
  readonly table: TableName;
  readonly column: string;
}

/** The foreign keys of a database, seen as paths to the store column. */
export class Graph {
  readonly #tables: ReadonlyMap<string, CatalogTable>;
  readonly #children: ReadonlyMap<string, readonly { child: string }[]>;
  readonly #named: (table: CatalogTable) => string | undefined;
  /** The tables that paths end at. One that this user cannot see might be such a table, so it counts. */
  readonly #ends: readonly string[];
  /** More than one means that the store column's name stands for different things. */
  readonly storeLists: readonly StoreList[];

  constructor({ tables, server }: Catalog, storeColumn: string) {
    // MySQL's column names have no case, but events spell them as they were defined.
    const fold = (name: string): string => (server.connector === "postgresql" ? name : name.toLowerCase());
    this.#named = (table) => table.columns.find(({ name }) => fold(name) === fold(storeColumn))?.name;
    this.#tables = new Map(tables.map((table) => [idOf(table), table]));
    const links = tables.flatMap((table) => table.foreignKeys.map(({ target }) => ({ child: idOf(table), target })));
    this.#children = groupBy(links, ({ target }) => idOf(target));
    const lists = tables.flatMap((table) => this.storeListsOf(table));
    this.storeLists = [...new Map(lists.map((list) => [idOf(list.table) + list.column, list])).values()];
    const unseen = [...this.#children.keys()].filter((id) => !this.#tables.has(id));
    this.#ends = [...tables.filter((table) => this.storeColumns(table).length > 0).map(idOf), ...unseen];
  }

  table(name: TableName): CatalogTable | undefined {
    return this.#tables.get(idOf(name));
  }

  /** The columns of a table that hold a store: the named one, and any that the named ones refer to. */
  storeColumns(table: CatalogTable): string[] {
    const referred = this.storeLists.filter((list) => idOf(list.table) === idOf(table)).map(({ column }) => column);
    const named = this.#named(table);
    return [...new Set(named === undefined ? referred : [...referred, named])];
  }

  /** Where the foreign keys on a table's store column end. */
  storeListsOf(table: CatalogTable): StoreList[] {
    const start = this.#named(table);
    const ends: StoreList[] = [];
    const seen = new Set<string>();
    const follow = (from: TableName, column: string): void => {
      if (seen.has(idOf(from) + column)) return;
      seen.add(idOf(from) + column);
      const onward = this.table(from)?.foreignKeys.filter(({ columns }) => columns.join() === column) ?? [];
      for (const { target, targetColumns } of onward) follow(target, targetColumns[0] ?? "");
      if (onward.length === 0 && seen.size > 1) ends.push({ table: from, column });
    };
    if (start !== undefined) follow(table, start);
    return ends;
  }

  /** A table's foreign keys that lead to a store without coming back through the table. */
  paths(table: CatalogTable): ForeignKey[] {
    const reaching = this.#descendants(this.#ends, idOf(table));
    const paths = table.foreignKeys.filter(({ target }) => reaching.has(idOf(target)));
    // The same relation is sometimes declared twice.
    const relationOf = (key: ForeignKey): string => JSON.stringify([key.columns, key.target, key.targetColumns]);
    return [...new Map(paths.map((key) => [relationOf(key), key])).values()];
  }

  /** A table's foreign keys that lead back to it. */
  cycles(table: CatalogTable): ForeignKey[] {
    const below = this.#descendants([idOf(table)]);
    return table.foreignKeys.filter(({ target }) => below.has(idOf(target)));
  }

  #descendants(starts: readonly string[], without?: string): Set<string> {
    const found = new Set(starts.filter((id) => id !== without));
    for (const id of found) {
      for (const { child } of this.#children.get(id) ?? []) if (child !== without) found.add(child);
    }
    return found;
  }
}
