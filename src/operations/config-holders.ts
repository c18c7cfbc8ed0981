import type { Row } from "../ownership/row.js";
import { tenantsOf } from "../ownership/settle.js";
import { digest } from "../rows/keys.js";
import { type BulkTable, replacing, type Sql, type Value } from "../state/sql.js";

/** The rows of one table that a tenant would get, and those that it would no longer have. */
export interface TenantChange {
  readonly tenant_id: string;
  readonly table: string;
  readonly gains: number;
  readonly loses: number;
}

export type Moment = "before" | "after";

/** Each list of tenants is stored once, as a million shared rows may all have the same thousand. */
const LISTS: BulkTable = { name: "tenant_lists", columns: ["id", "tenants"] };
const ROW = "scope_id, row_key";
const PAGE_ROWS = 200;

/**
 * Keeps in a scratch state which tenants have each row at two moments, and counts the differences. The lines in between would
 * not tell: a tenant may be sent a row that it has, or lose one and get it back.
 */
export class Holders {
  private constructor(private readonly sql: Sql) {}

  static async create(sql: Sql): Promise<Holders> {
    await sql.run("create table tenant_lists (id text primary key, tenants text)");
    await sql.run(`create table holders (${ROW}, list_before, list_after, primary key (${ROW})) without rowid`);
    return new Holders(sql);
  }

  async note(moment: Moment, rows: readonly Row[]): Promise<void> {
    const ids = new Map<string, string>();
    const records: Value[][] = [];
    for (const row of rows) {
      const tenants = tenantsOf(row);
      if (tenants.length === 0) continue;
      const list = JSON.stringify(tenants.sort());
      const id = ids.get(list) ?? digest(list);
      ids.set(list, id);
      records.push([row.scope.id, row.key, id]);
    }
    const column = `list_${moment}`;
    await this.sql.insert(
      LISTS,
      [...ids].map(([list, id]) => [id, list]),
      "do nothing",
    );
    await this.sql.insert(
      { name: "holders", columns: ["scope_id", "row_key", column] },
      records,
      replacing(ROW, [column]),
    );
  }

  /** In order of tenant, then table. */
  async count(): Promise<TenantChange[]> {
    const { sql } = this;
    // A "group by" would sort all the rows in memory.
    await sql.run(
      `create table moves (scope_id, list_before, list_after, count, unique (scope_id, list_before, list_after))`,
    );
    await sql.run(
      `insert into moves select scope_id, coalesce(list_before, ''), coalesce(list_after, ''), 1 from holders
       where list_before is not list_after on conflict do update set count = count + 1`,
    );
    const listOf = (moment: Moment): string =>
      `coalesce((select tenants from tenant_lists where id = list_${moment}), '[]')`;
    const text = `select moves.rowid, table_name, ${listOf("before")}, ${listOf("after")}, count
      from moves join scopes on scopes.id = scope_id where moves.rowid > ? order by moves.rowid limit ?`;
    const changes = new Map<string, TenantChange>();
    const add = (tenant_id: string, table: string, what: "gains" | "loses", count: number): void => {
      const name = `${tenant_id} ${table}`;
      const change = changes.get(name) ?? { tenant_id, table, gains: 0, loses: 0 };
      changes.set(name, { ...change, [what]: change[what] + count });
    };
    for (let last: number | undefined = 0; last !== undefined; ) {
      const page: [number, string, string, string, number][] = await sql.tuples(text, [last, PAGE_ROWS]);
      for (const [, table, listBefore, listAfter, count] of page) {
        const [before, after] = [new Set<string>(JSON.parse(listBefore)), new Set<string>(JSON.parse(listAfter))];
        for (const tenant of after) if (!before.has(tenant)) add(tenant, table, "gains", count);
        for (const tenant of before) if (!after.has(tenant)) add(tenant, table, "loses", count);
      }
      last = page.at(-1)?.[0];
    }
    return [...changes].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, change]) => change);
  }
}
