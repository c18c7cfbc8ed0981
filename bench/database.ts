import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import { from as copyFrom } from "pg-copy-streams";
import { addToTotals, COLUMNS, groupsOf, type Shape, type Table, type Totals } from "./workload.js";

const TABLES = `
  create table orders (order_guid uuid primary key, store_guid uuid not null, status text not null, total numeric(12,2) not null);
  create table items (item_guid uuid primary key, order_guid uuid not null, name text not null, quantity int not null, status text not null);
  create table item_bumps (bump_guid uuid primary key, item_guid uuid not null, station text not null, prep_seconds int not null);`;

/** Each group is one transaction: an order, its items, their bumps, and an update of each item. */
const REPLAY = (groups: number): string => `
  do $$ begin for n in 0..${groups - 1} loop
    insert into orders select ${COLUMNS.orders} from staged.orders where number = n;
    insert into items select ${COLUMNS.items.slice(0, -1)}, 'queued' from staged.items where number = n;
    insert into item_bumps select ${COLUMNS.item_bumps} from staged.item_bumps where number = n;
    update items set status = 'ready' where item_guid = any(array(select item_guid from staged.items where number = n));
    commit;
  end loop; end $$`;

/** The workload as a database of its own, for the sources that read one. */
export class Database {
  private constructor(private readonly client: pg.Client) {}

  static async create(url: string): Promise<Database> {
    const client = new pg.Client({ connectionString: url, options: "-c synchronous_commit=off" });
    await client.connect();
    await client.query(TABLES);
    return new Database(client);
  }

  /** Puts the workload's final rows in the tables. */
  async fill(shape: Shape): Promise<Totals> {
    const totals = await this.#copy(shape, "public");
    await this.#settle();
    return totals;
  }

  /** Makes the workload's changes, so that the log has them. */
  async replay(shape: Shape): Promise<Totals> {
    await this.client.query("create schema staged");
    for (const table of Object.keys(COLUMNS)) {
      await this.client.query(
        `create unlogged table staged.${table} (like ${table}, number int); create index on staged.${table} (number)`,
      );
    }
    const totals = await this.#copy(shape, "staged");
    await this.client.query("analyze staged.orders, staged.items, staged.item_bumps");
    await this.client.query("set enable_seqscan = off");
    await this.client.query(REPLAY(shape.events / 10));
    await this.client.query("drop schema staged cascade");
    await this.#settle();
    return totals;
  }

  close(): Promise<void> {
    return this.client.end();
  }

  /** So that neither side of a ratio pays for the server's own catching up. */
  async #settle(): Promise<void> {
    await this.client.query("vacuum analyze");
    await this.client.query("checkpoint");
  }

  async #copy(shape: Shape, schema: "public" | "staged"): Promise<Totals> {
    const totals: Totals = {};
    const lines: Record<Table, string[]> = { orders: [], items: [], item_bumps: [] };
    let number = 0;
    for (const { tenant, changes } of groupsOf(shape)) {
      for (const change of changes.filter(({ final }) => final)) {
        addToTotals(totals, tenant, change);
        lines[change.table].push(`${[...change.values, ...(schema === "staged" ? [number] : [])].join("\t")}\n`);
      }
      number++;
    }
    for (const [table, rows] of Object.entries(lines)) {
      await pipeline(Readable.from(rows.join("")), this.client.query(copyFrom(`copy ${schema}.${table} from stdin`)));
    }
    return totals;
  }
}
