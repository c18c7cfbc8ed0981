import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { filesIn } from "../../cli/support.js";
import { create, KDS_TABLES, order, remove, update } from "../../support/events.js";
import { KINDS, useWarehouse } from "./warehouses.js";

const [FIRST, SECOND] = ["1c9e6679-7425-40de-944b-e07fc1f90ae7", "2b1f0d52-9a0e-4c57-8d3a-5f6e7a8b9c0d"];
const at = (time: string) => ({ ts_ms: Date.parse(`2026-01-05T${time}Z`) });

describe.each(KINDS)("on %s", (kind) => {
  const warehouse = useWarehouse(kind);

  test("the queries in the docs answer on the KDS tables, and the history outlasts a rebuild and a loss", async () => {
    const { tables } = parse(readFileSync("examples/kds/tenant-cdc.yaml", "utf8"));
    tables.orders.history = true;
    const space = await warehouse.workspace({ tables }, { north: "t1" });
    const version = (key: string, status: string, total: string) => order(key, "north", { status, total });
    space.append([
      create("orders", version(FIRST, "open", "8.00"), at("12:00:00")),
      create("orders", version(SECOND, "open", "3.00"), at("12:01:00")),
      update("orders", version(SECOND, "served", "3.00"), at("12:02:30")),
      update("orders", version(FIRST, "open", "12.50"), at("12:03:00")),
      remove("orders", order(SECOND, null), at("12:04:30")),
      update("orders", version(FIRST, "served", "12.50"), at("12:10:00")),
    ]);
    await space.ok("run", "--once");

    const page = readFileSync("docs/history.md", "utf8");
    const [asItWas, timeInStatus] = [...page.matchAll(/```sql\n(.*?)```/gs)].map(([, sql]) => sql);
    const select = (sql: string) => warehouse.select(space, "t1", sql);
    expect(await select(asItWas)).toEqual([["open", "12.50"]]);
    expect(await select(asItWas.replace(FIRST, SECOND))).toEqual([]);
    const spans = await space.json("query", "t1", timeInStatus);
    expect(spans.map(({ order_guid, status, seconds }) => [order_guid, status, Number(seconds)])).toEqual([
      [FIRST, "open", 600],
      [SECOND, "open", 90],
      [SECOND, "served", 120],
    ]);

    const history = () => select("select _cdc_order, _cdc_op, _cdc_at, status, total from orders_history order by 1");
    const before = await history();
    expect(before.map(([, op]) => op).join()).toBe("upsert,upsert,upsert,upsert,delete,upsert");
    for (const isLost of [false, true]) {
      if (isLost) await warehouse.lose(space, "t1", "orders_history");
      await space.ok("rebuild", "t1");
      await space.ok("run", "--once");
      expect(await history()).toEqual(before);
    }
    await space.ok("verify");
  });

  test("retain expires objects and records but no history, and an event from before them is held", async () => {
    const tables = { orders: { ...KDS_TABLES.orders, history: true, columns: { total: "decimal(6,2)" } } };
    const space = await warehouse.workspace({ tables }, { north: "t1" });
    const ago = (seconds: number) => ({ ts_ms: Date.now() - seconds * 1000 });
    const old = create("orders", order("deleted", "north"), ago(90));
    space.append([
      old,
      create("orders", order("failing", "north", { total: "no number" }), ago(80)),
      remove("orders", order("deleted", null), ago(70)),
      remove("orders", order("failing", null), ago(65)),
      create("orders", order("failing-still", "north", { total: "no number" }), ago(62)),
      create("orders", order("live", "north"), ago(60)),
    ]);
    await space.ok("run", "--once");
    const objects = () => ["raw", "failed"].map((area) => filesIn(space.path("data/lake", area)).length);
    expect(objects()).toEqual([1, 1]);
    expect(await space.json("rows", "erase", "orders", "deleted")).toMatchObject({ not_found: 0 });

    space.configure(warehouse.settings({ tables, retain: "1s" }));
    await sleep(1000);
    await space.ok("run", "--once");
    expect(objects()).toEqual([0, 0]);
    expect(await space.json("rows", "erase", "orders", "deleted")).toMatchObject({ not_found: 1 });

    space.append([old, create("orders", order("new", "north"), ago(0))]);
    expect((await space.json("run", "--once")).held).toMatchObject([{ reason: "before_retention", events: 1 }]);
    expect(await warehouse.select(space, "t1", "select order_guid from orders order by 1")).toEqual([
      ["live"],
      ["new"],
    ]);
    const history = "select _cdc_op from orders_history where order_guid = 'deleted' order by _cdc_order";
    expect(await warehouse.select(space, "t1", history)).toEqual([["upsert"], ["delete"]]);
  });
});
