import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import pg from "pg";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { startPostgres } from "../../servers/postgres.js";
import { Workspace } from "../../support/workspace.js";

export type Postgres = Awaited<ReturnType<typeof startPostgres>>;

export const SHOP = `
  create table orders (id int primary key, shop text not null, note text);
  create table items (id int primary key, order_id int not null, note text);
  insert into orders values (1, 'a', 'first'), (2, 'b', 'second'), (3, 'a', 'third');
  insert into items values (10, 1, 'tea'), (20, 2, 'pie'), (30, 3, 'jam');`;

export const SHOP_TABLES = {
  items: { key: "id", parent: { table: "orders", via: "order_id" } },
  orders: { key: "id", store: "shop" },
};

/** SQL for a text of 6,400 characters that does not compress, and so is stored out of line. */
export const LARGE = "(select string_agg(md5(random()::text || n), '') from generate_series(1, 200) n)";

/** One server for a file's tests. */
export function withPostgres(settings: Record<string, string | number> = {}) {
  const held = {} as { server: Postgres };
  beforeAll(async () => {
    held.server = await startPostgres({ fsync: "off", max_replication_slots: 50, ...settings });
  });
  afterAll(() => held.server?.stop());
  return held;
}

export async function connect(url: string) {
  const client = new pg.Client({ connectionString: url, options: "-c TimeZone=UTC" });
  client.on("error", () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

export async function select(url: string, text: string): Promise<unknown[][]> {
  const client = new pg.Client({ connectionString: url, options: "-c TimeZone=UTC" });
  await client.connect();
  const results = await client.query({ text, rowMode: "array" }).finally(() => client.end());
  return [results].flat().at(-1).rows;
}

let made = 0;

/** The built command with the source `app` on a new database, whose stores a and b are the tenants ta and tb. */
export class App extends Workspace {
  readonly name = `app_${++made}`;
  readonly url: string;
  /** Each tenant's warehouse is a schema here. */
  readonly warehouses: string;

  constructor(readonly server: Postgres) {
    super();
    this.url = server.url(this.name);
    this.warehouses = server.url(`${this.name}_warehouses`);
    onTestFinished(() => this.remove());
  }

  static async create(server: Postgres, schema = SHOP, tables: object = SHOP_TABLES, settings = {}) {
    const app = new App(server);
    await Promise.all([server.createDatabase(app.name), server.createDatabase(`${app.name}_warehouses`)]);
    await app.sql(schema);
    app.setTables(tables, settings);
    return app.map({ a: "ta", b: "tb" }, { source: "app", account: "" });
  }

  setTables(tables: object, settings = {}, source = {}) {
    this.configure({
      sources: { app: { type: "postgres", url: this.url, slot: this.name, ...source } },
      warehouses: { default: { type: "postgres", url: this.warehouses, isolation: "schema" } },
      window: { interval: "100ms" },
      tables,
      ...settings,
    });
  }

  sql(text: string) {
    return select(this.url, text);
  }

  /** Runs a query on a tenant's warehouse. */
  read(tenant: string, text: string) {
    return select(this.warehouses, `set search_path = db_${tenant}; ${text}`);
  }

  /** Whether each tenant has just the rows that the source gives for its store, which is `$store` in `owned`. */
  async rows(table: string, columns: string, owned = "shop = $store") {
    const ask = `select ${columns} from ${table}`;
    const both = async (store: string) => ({
      source: await this.sql(`${ask} where ${owned.replaceAll("$store", `'${store}'`)} order by 1`),
      warehouse: await this.read(`t${store}`, `${ask} order by 1`).catch((error) => error.message),
    });
    const [a, b] = await Promise.all([both("a"), both("b")]);
    return { source: [a.source, b.source], warehouse: [a.warehouse, b.warehouse] };
  }

  async expectLoaded(table: string, columns: string, owned?: string) {
    const { source, warehouse } = await this.rows(table, columns, owned);
    expect(source.flat().length, `rows of ${table} to compare`).toBeGreaterThan(0);
    expect(warehouse).toEqual(source);
  }

  /** The same, for a pipeline that is running. */
  async expectSoon(table: string, columns: string, owned?: string) {
    await expect
      .poll(() => this.expectLoaded(table, columns, owned).then(() => true), { timeout: 60_000, interval: 100 })
      .toBe(true);
  }

  async expectShop() {
    await this.expectLoaded("orders", "id, note");
    await this.expectLoaded("items", "id, note", "order_id in (select id from orders where shop = $store)");
  }

  /** Nothing is held or failed, and the state equals both the source and the warehouses. */
  async expectClean() {
    const { events, tenants } = await this.json("status");
    expect(events).toMatchObject({ parked: 0, quarantined: 0 });
    for (const tenant of tenants) expect(tenant).toMatchObject({ state: "ok", failed_rows: 0 });
    const { sources } = await this.json("verify", "--against-source");
    expect(sources).toMatchObject([{ in_flight: 0, skipped_tables: [], error: null }]);
  }

  /** The text of all of a tenant's raw objects. */
  raw(tenant: string) {
    const folder = this.path("data/lake/raw/company_id=co", `tenant_id=${tenant}`);
    const names = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".gz"));
    return names.map((name) => gunzipSync(readFileSync(join(folder, name))).toString()).join("");
  }
}
