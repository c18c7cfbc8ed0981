import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { filesIn } from "../../cli/support.js";
import { bump, create, item, KDS_TABLES, order, remove, update } from "../../support/events.js";
import { until } from "../../support/workspace.js";
import { KINDS, placesOf, useWarehouse } from "./warehouses.js";

const SECRET = /ZqGone[\w-]*/;
const tables = {
  ...KDS_TABLES,
  orders: { ...KDS_TABLES.orders, history: true },
  items: { ...KDS_TABLES.items, history: true },
};

describe.each(KINDS)("on %s", (kind) => {
  const warehouse = useWarehouse(kind);

  test("a row that moved goes from both tenants, with its descendants, and a redelivery brings nothing back", async () => {
    const space = await warehouse.workspace({ tables }, { north: "t1", south: "t2" });
    const events = [
      create("orders", order("o1", "north", { guest: "ZqGone-guest" })),
      create("items", item("i1", "o1", { wish: "ZqGone-wish" })),
      create("item_bumps", bump("b1", "i1", { note: "ZqGone-note" })),
      create("orders", order("o2", "north", { guest: "stays-first" })),
      update("orders", order("o2", "north", { guest: "stays-second" })),
      update("orders", order("o1", "south", { guest: "ZqGone-moved" })),
    ];
    space.append(events);
    await space.ok("run", "--once");
    await space.ok("export");
    const forgetting = [
      remove("item_bumps", bump("b1", null)),
      update("items", item("i1", "o1", { wish: "none" })),
      update("orders", order("o1", "south", { guest: "anonymous" })),
    ];
    space.append(forgetting);
    await space.ok("run", "--once");

    const summary = {
      table: "orders",
      keys: 1,
      not_found: 0,
      tables: [
        { table: "orders", rows: 1, deleted: 0 },
        { table: "items", rows: 1, deleted: 0 },
        { table: "item_bumps", rows: 1, deleted: 1 },
      ],
      tenants: ["t1", "t2"],
      former_databases: [],
      undecided_events: 0,
    };
    expect(await space.json("rows", "erase", "orders", "o1", "--descendants")).toEqual({ ...summary, erased: false });
    expect(placesOf(await warehouse.filesWith(space, SECRET))).toEqual(
      expect.arrayContaining(["lake/curated", "lake/raw", "warehouses"]),
    );

    const receipt = await space.json("rows", "erase", "orders", "o1", "--descendants", "--yes");
    expect(receipt).toMatchObject({ ...summary, erased: true });
    expect(await warehouse.filesWith(space, SECRET)).toEqual([]);
    const audit = await space.json("audit");
    expect(audit.at(-1)).toMatchObject({ id: receipt.receipt, action: "rows erased", detail: summary });
    expect(JSON.stringify(audit)).not.toContain('"o1"');

    space.append([...events, ...forgetting]);
    await space.ok("run", "--once");
    expect(await warehouse.filesWith(space, SECRET)).toEqual([]);
    const history = "select order_guid, guest from orders_history where _cdc_op = 'upsert' order by _cdc_order";
    expect(await warehouse.select(space, "t1", history)).toEqual([
      ["o2", "stays-first"],
      ["o2", "stays-second"],
    ]);
    expect(await warehouse.select(space, "t2", history)).toEqual([["o1", "anonymous"]]);
    await space.ok("verify");
  });

  test("keys from a file go from the held events too", async () => {
    const space = await warehouse.workspace({ tables }, { north: "t1" });
    const events = [
      create("orders", order("ZqGone-key", "north", { guest: "ZqGone-deleted" })),
      create("orders", order("held", "unmapped", { guest: "ZqGone-held" })),
      create("orders", order("other", "unmapped", { guest: "stays" })),
      remove("orders", order("ZqGone-key", null)),
      {
        ...update("orders", order("held", "unmapped", { guest: "anonymous" })),
        before: order("held", "unmapped", { guest: "ZqGone-before" }),
      },
    ];
    space.append(events);
    await space.ok("run", "--once");
    expect(await warehouse.filesWith(space, /ZqGone-held/)).toContain("state.db");

    space.write("keys.csv", "order_guid\nZqGone-key\nheld\n");
    expect(await space.ok("rows", "erase", "orders", "--keys", "keys.csv", "--yes")).toMatch(
      /^Receipt \d+: .*\n +2 rows of orders, 1 of them deleted\n.*: t1\nNOT erased: the present values of 1 row /,
    );
    expect(await warehouse.filesWith(space, SECRET)).toEqual([]);

    space.append(events);
    await space.map({ unmapped: "t1" });
    await space.ok("run", "--once");
    expect(await warehouse.filesWith(space, SECRET)).toEqual([]);
    expect(await warehouse.select(space, "t1", "select order_guid, guest from orders order by 1")).toEqual([
      ["held", "anonymous"],
      ["other", "stays"],
    ]);
  });

  test("a run finishes an erasure that was killed halfway", async () => {
    const space = await warehouse.workspace({ tables }, { north: "t1" });
    space.append([
      create("orders", order("o1", "north", { guest: "ZqGone-guest" })),
      create("orders", order("o2", "north", { guest: "stays" })),
      remove("orders", order("o1", null)),
    ]);
    await space.ok("run", "--once");
    const [object] = filesIn(space.path("data/lake/raw"));

    const unblock = await warehouse.block(space, "t1", "orders_history");
    const erasing = space.start("rows", "erase", "orders", "o1", "--yes");
    await until("the lake is rewritten", () => !SECRET.test(gunzipSync(readFileSync(object)).toString()), {
      timeoutMs: 30_000,
    });
    expect((await erasing.stop("SIGKILL")).code).toBeNull();
    await unblock();
    expect((await space.json("status")).row_erasures).toEqual([{ id: 1, table: "orders", keys: 1 }]);
    expect(placesOf(await warehouse.filesWith(space, SECRET))).toContain("warehouses");

    expect((await space.json("run", "--once")).row_erasures).toEqual([]);
    expect(await warehouse.filesWith(space, SECRET)).toEqual([]);
    expect((await space.json("audit")).at(-1).action).toBe("rows erased");
    expect(await warehouse.select(space, "t1", "select guest from orders_history")).toEqual([["stays"]]);
  });
});
