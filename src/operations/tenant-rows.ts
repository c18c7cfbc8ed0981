import { groupBy } from "../base/group-by.js";
import { EVERYONE } from "../model/link.js";
import { stateOf } from "../ownership/copies.js";
import type { Row } from "../ownership/row.js";
import { tableOf } from "../ownership/rules.js";
import { filterOf } from "../policy/filter.js";
import type { Directory, Mapping } from "../registry/directory.js";
import type { Values } from "../rows/content.js";
import { readMeta } from "../state/meta.js";
import { readMappingHistory, readRegistries } from "../state/registries.js";
import { STANDING } from "../state/row-record.js";
import { rowsOwnedBy } from "../state/rows.js";
import { readSources } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import { SourceReader } from "./view.js";

const PAGE_SIZE = 5000;

/** One source's reader, with its scopes arranged so that a tenant's are found without going through all the others'. */
class SourceScopes {
  readonly tables: readonly string[];
  /** By tenant, the accounts whose shared rows it gets. */
  readonly #listeners: ReadonlyMap<string, readonly { readonly account: string }[]>;

  constructor(readonly reader: SourceReader) {
    const { scopes, accounts } = reader.catalog;
    this.tables = [...new Set([...scopes.values()].map(({ table }) => table))];
    this.#listeners = groupBy(
      [...accounts.values()].flatMap(({ name, audience }) =>
        [...(audience?.keys() ?? [])].map((tenant) => ({ tenant, account: name })),
      ),
      ({ tenant }) => tenant,
    );
  }

  /** `mappings` are all that the tenant has had, since rows follow a move only when the router gets to them. */
  ownersOf(tenantId: string, mappings: readonly Mapping[]): Owner[] {
    const owners = [
      // A source that declares no account keeps its rows under the empty one, whatever account a mapping names.
      ...mappings.flatMap(({ source_account_id, store_guid: store }) =>
        [source_account_id, ""].map((account) => ({ account, store })),
      ),
      ...(this.#listeners.get(tenantId) ?? []).map(({ account }) => ({ account, store: EVERYONE })),
    ];
    return [...new Map(owners.map((one) => [JSON.stringify(one), one])).values()];
  }
}

interface Owner {
  readonly account: string;
  readonly store: string;
}

interface Part {
  readonly reader: SourceReader;
  readonly tables: readonly string[];
  readonly owners: readonly Owner[];
}

/** Opens the rows of one tenant after another. What they all need is read again only when the state has changed. */
export class TenantRowsOpener {
  #registries:
    | { readonly revision: number; readonly directory: Directory; readonly byTenant: Map<string, Mapping[]> }
    | undefined;
  readonly #sources = new Map<number, readonly [version: string, SourceScopes]>();

  constructor(private readonly sql: Sql) {}

  async open(tenantId: string): Promise<TenantRows> {
    const { sql } = this;
    const { revision } = await readMeta(sql);
    if (this.#registries?.revision !== revision) {
      const byTenant = groupBy(await readMappingHistory(sql), ({ tenant_id }) => tenant_id);
      this.#registries = { revision, byTenant, directory: (await readRegistries(sql)).directory };
    }
    const { directory, byTenant } = this.#registries;
    const parts: Part[] = [];
    for (const source of await readSources(sql)) {
      const version = `${revision} ${source.turn}`;
      const [known, cached] = this.#sources.get(source.id) ?? [];
      const scopes = (known === version && cached) || new SourceScopes(await SourceReader.open(sql, source, directory));
      this.#sources.set(source.id, [version, scopes]);
      const own = (byTenant.get(tenantId) ?? []).filter((one) => one.source === source.name);
      parts.push({ reader: scopes.reader, tables: scopes.tables, owners: scopes.ownersOf(tenantId, own) });
    }
    return new TenantRows(sql, tenantId, parts);
  }
}

/** Reads the live rows that the state says a tenant has. */
export class TenantRows {
  readonly tables: readonly string[];

  constructor(
    private readonly sql: Sql,
    private readonly tenantId: string,
    private readonly parts: readonly Part[],
  ) {
    this.tables = [...new Set(parts.flatMap(({ tables }) => tables))];
  }

  /** What the column policy in force gives the tenant of a row. */
  deliveredOf(source: string, { live, table }: Row): Values | null {
    const rules = this.parts.find(({ reader }) => reader.catalog.source === source)?.reader.rules;
    const own = rules && tableOf(rules, table);
    return live && own ? filterOf(own).apply(live, this.tenantId) : null;
  }

  /** Whether the tenant has only an older version of a row, as the claim that brought it is suspended. The state has no image of that. */
  isBehind(row: Row): boolean {
    return row.copies !== null && stateOf(row, this.tenantId) === "behind";
  }

  /** Each row once. `wanted` may pick other sole rows of the stores that the tenant has had. */
  async *pages(
    table: string,
    wanted = (row: Row, _source: string): boolean => row.tenant === this.tenantId,
  ): AsyncGenerator<(readonly [source: string, row: Row])[]> {
    for (const { reader, owners } of this.parts) {
      const { catalog } = reader;
      for (const { account, store } of owners) {
        const [scope, storeId] = [catalog.findScope(account, table), catalog.findNameId(store)];
        if (scope === undefined || storeId === undefined) continue;
        const isWanted = (row: Row): boolean =>
          row.copies === null ? wanted(row, catalog.source) : this.#hasThrough(row, store);
        for await (const rows of reader.pages((last) =>
          rowsOwnedBy(this.sql, scope.id, storeId, last?.id ?? 0, PAGE_SIZE, [STANDING.live]),
        )) {
          yield rows.filter((row) => row.live !== null && isWanted(row)).map((row) => [catalog.source, row]);
        }
      }
    }
  }

  /** A joint row is found under each of its owners, and counts under the tenant's first. */
  #hasThrough(row: Row, store: string): boolean {
    const [first = EVERYONE] = (row.copies?.of(this.tenantId) ?? []).map((copy) => copy.store).sort();
    return first === store && stateOf(row, this.tenantId) !== "unsent";
  }
}
