import type { Config } from "../config/config.js";
import type { Row } from "../ownership/row.js";
import type { Registries } from "../ownership/window.js";
import { type Rules, Window } from "../ownership/window.js";
import { Fetcher } from "../router/fetch.js";
import { rulesOf } from "../router/setup.js";
import type { Memory } from "../rows/catalog.js";
import { readMemory } from "../state/memory.js";
import { readMappingHistory, readRegistries } from "../state/registries.js";
import { idOf, rowsOfStore } from "../state/rows.js";
import { readSources } from "../state/sources.js";
import type { Sql } from "../state/sql.js";

const PAGE_SIZE = 5000;

interface Part {
  readonly memory: Memory;
  readonly rules: Rules;
  /** Every store that the tenant has had, since rows follow a move only when the router gets to them. */
  readonly stores: readonly number[];
}

/** Reads the live rows that the state says a tenant holds. */
export class TenantRows {
  readonly tables: readonly string[];

  private constructor(
    private readonly sql: Sql,
    private readonly tenantId: string,
    private readonly registries: Registries,
    private readonly parts: readonly Part[],
  ) {
    this.tables = [...new Set(parts.flatMap(({ memory }) => [...memory.scopes.values()].map(({ table }) => table)))];
  }

  static async open(sql: Sql, config: Config, tenantId: string): Promise<TenantRows> {
    const history = (await readMappingHistory(sql)).filter(({ tenant_id }) => tenant_id === tenantId);
    const parts: Part[] = [];
    for (const source of await readSources(sql)) {
      const memory = await readMemory(sql, source);
      const own = history.filter((mapping) => mapping.source === source.name);
      const stores = new Set(own.flatMap(({ store_guid }) => memory.findNameId(store_guid) ?? []));
      parts.push({ memory, rules: rulesOf(config, source), stores: [...stores] });
    }
    return new TenantRows(sql, tenantId, await readRegistries(sql), parts);
  }

  /** `wanted` may pick other rows of the stores that the tenant has had. */
  async *pages(
    table: string,
    wanted = (row: Row, _source: string): boolean => row.tenant === this.tenantId,
  ): AsyncGenerator<(readonly [source: string, row: Row])[]> {
    for (const { memory, rules, stores } of this.parts) {
      for (const scope of [...memory.scopes.values()].filter((one) => one.table === table)) {
        for (const store of stores) {
          for (let after: number | undefined = 0; after !== undefined; ) {
            const records = await rowsOfStore(this.sql, scope.id, store, after, PAGE_SIZE);
            const rows = await new Fetcher(this.sql, new Window(memory, this.registries, rules, 0)).page(records);
            const last = records[rows.length - 1];
            after = last && idOf(last);
            yield rows.filter((row) => row.live && wanted(row, memory.source)).map((row) => [memory.source, row]);
          }
        }
      }
    }
  }
}
