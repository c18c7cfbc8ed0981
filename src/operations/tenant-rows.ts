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
import { rowsOwnedBy } from "../state/rows.js";
import { readSources } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import { SourceReader } from "./view.js";

const PAGE_SIZE = 5000;

interface Part {
  readonly reader: SourceReader;
  /** Every store that the tenant has had, since rows follow a move only when the router gets to them. */
  readonly stores: readonly string[];
}

/** Opens the rows of one tenant after another. What they all need is read again only when the state has changed. */
export class TenantRowsOpener {
  #registries:
    | { readonly revision: number; readonly directory: Directory; readonly byTenant: Map<string, Mapping[]> }
    | undefined;
  readonly #readers = new Map<number, readonly [version: string, SourceReader]>();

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
      const [known, cached] = this.#readers.get(source.id) ?? [];
      const reader = (known === version && cached) || (await SourceReader.open(sql, source, directory));
      this.#readers.set(source.id, [version, reader]);
      const own = (byTenant.get(tenantId) ?? []).flatMap((one) => (one.source === source.name ? one.store_guid : []));
      parts.push({ reader, stores: [...new Set([...own, EVERYONE])] });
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
    this.tables = [
      ...new Set(parts.flatMap(({ reader }) => [...reader.catalog.scopes.values()].map(({ table }) => table))),
    ];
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
    for (const { reader, stores } of this.parts) {
      const { catalog } = reader;
      for (const scope of [...catalog.scopes.values()].filter((one) => one.table === table)) {
        for (const store of stores) {
          const storeId = catalog.findNameId(store);
          if (storeId === undefined || (store === EVERYONE && !scope.account.audience?.has(this.tenantId))) continue;
          const isWanted = (row: Row): boolean =>
            row.copies === null ? wanted(row, catalog.source) : this.#hasThrough(row, store);
          for await (const rows of reader.pages((last) =>
            rowsOwnedBy(this.sql, scope.id, storeId, last?.id ?? 0, PAGE_SIZE),
          )) {
            yield rows.filter((row) => row.live !== null && isWanted(row)).map((row) => [catalog.source, row]);
          }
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
