import { groupBy } from "../base/group-by.js";
import { type Catalog, type CatalogTable, idOf, type TableName } from "./catalog.js";
import { TableNames } from "./conventions.js";
import { type Link, linksOf } from "./links.js";

/** A column that other tables' store columns refer to, such as `shops.id`. */
interface StoreList {
  readonly table: TableName;
  readonly column: string;
}

/** The links between a database's tables, seen as paths to the store column. */
export class Graph {
  readonly #tables: ReadonlyMap<string, CatalogTable>;
  readonly #linksFrom: ReadonlyMap<string, readonly Link[]>;
  readonly #linksTo: ReadonlyMap<string, readonly Link[]>;
  readonly #named: (table: CatalogTable) => string | undefined;
  /** The tables that paths end at. One that this user cannot see might be such a table, so it counts. */
  readonly #ends: readonly string[];
  /** More than one means that the store column's name stands for different things. */
  readonly storeLists: readonly StoreList[];
  /** The tables that the store column is named after, if no foreign key says what it refers to. */
  readonly #namedLists: ReadonlySet<CatalogTable>;

  constructor(catalog: Catalog, storeColumn: string) {
    const { tables, server } = catalog;
    // MySQL's column names have no case, but events spell them as they were defined.
    const fold = (name: string): string => (server.connector === "postgresql" ? name : name.toLowerCase());
    this.#named = (table) => table.columns.find(({ name }) => fold(name) === fold(storeColumn))?.name;
    this.#tables = new Map(tables.map((table) => [idOf(table), table]));
    const links = linksOf(catalog, this.#named);
    this.#linksFrom = groupBy(links, ({ from }) => idOf(from));
    this.#linksTo = groupBy(links, ({ target }) => idOf(target));
    const lists = tables.flatMap((table) => this.storeListsOf(table));
    this.storeLists = [...new Map(lists.map((list) => [idOf(list.table) + list.column, list])).values()];
    const names = new TableNames(tables);
    const namedLists = tables.flatMap((table) => names.targetOf(table, this.#named(table) ?? "") ?? []);
    this.#namedLists = new Set(this.storeLists.length === 0 ? namedLists : []);
    const unseen = [...this.#linksTo.keys()].filter((id) => !this.#tables.has(id));
    const withStore = tables.filter((table) => this.storeColumns(table).length > 0 || this.seemsToListStores(table));
    this.#ends = [...withStore.map(idOf), ...unseen];
  }

  table(name: TableName): CatalogTable | undefined {
    return this.#tables.get(idOf(name));
  }

  linksFrom(table: TableName): readonly Link[] {
    return this.#linksFrom.get(idOf(table)) ?? [];
  }

  linksTo(table: TableName): readonly Link[] {
    return this.#linksTo.get(idOf(table)) ?? [];
  }

  /** True of `accounts` when the store column is `account_id`, and nothing but the name connects them. */
  seemsToListStores(table: CatalogTable): boolean {
    return this.#namedLists.has(table);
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

  /** A table's links that lead to a store without coming back through the table. */
  paths(table: CatalogTable): Link[] {
    const reaching = new Set(this.#ends.filter((id) => id !== idOf(table)));
    for (const id of reaching) {
      for (const { from } of this.#linksTo.get(id) ?? []) if (from !== table) reaching.add(idOf(from));
    }
    return this.linksFrom(table).filter(({ target }) => reaching.has(idOf(target)));
  }
}
