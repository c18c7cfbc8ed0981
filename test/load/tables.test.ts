import { expect, onTestFinished, test } from "vitest";
import { MappedTenant } from "../../src/model/mapped-tenant.js";
import { retryBatches } from "../../src/operations/batches.js";
import { moveStore } from "../../src/operations/stores.js";
import { openScratchState } from "../../src/state/open.js";
import { DuckDbWarehouse } from "../../src/warehouse/duckdb/warehouse.js";
import { create, KDS_TABLES, order, remove, TOAST, update, withDigits, wrapped } from "../support/events.js";
import { scratchFolder } from "../support/folders.js";
import { MemoryLake } from "../support/memory-lake.js";
import { configWith, Pipeline } from "../support/pipeline.js";
import { decimal, plain, time } from "../warehouse/values.js";

/** Events in, and SQL on a real DuckDB out. The store north is t1's, and south is t2's. */
async function start() {
  const [config, state] = [configWith(), await openScratchState()];
  const tables = new Map(config.tables);
  const warehouse = new DuckDbWarehouse(scratchFolder(), tables);
  onTestFinished(() => warehouse.close().then(() => state.close()));
  const p = new Pipeline(config, state, new MemoryLake(), warehouse);
  await p.register(["t1", "t2"]);
  await p.map(["acme", "north", "co", "t1"], ["acme", "south", "co", "t2"]);
  const query = (sql: string, tenant_id = "t1") => {
    const target = { tenant: MappedTenant.fromMapping({ company_id: "co", tenant_id }), database: tenant_id };
    return warehouse.query(target, sql, async ({ rows }) => {
      const all = [];
      for await (const row of rows) all.push(row);
      return all;
    });
  };
  const select = (columns: string, tenant?: string) =>
    query(`select columns(*)::text from (select ${columns} from orders order by order_guid)`, tenant);
  return { p, tables, query, select };
}

const typed = (key: string, values: object, columns: object, store = "north") =>
  withDigits(wrapped(update("orders", order(key, store, values)), columns));

test("a table has the source's name and columns, live rows only, and bookkeeping under _cdc_", async () => {
  const { p, query, select } = await start();
  await p.run(
    create("orders", order("o1", "north", { qty: 1 })),
    create("orders", order("o2", "north")),
    remove("orders", { order_guid: "o2" }),
  );
  const names = await query("select column_name from (describe orders)");
  expect(names.flat().filter((name) => !name.startsWith("_cdc_"))).toEqual(["order_guid", "store_guid", "qty"]);
  expect(await select("order_guid, qty")).toEqual([["o1", "1"]]);
});

test.each(["one batch", "several batches in one load", "several loads"])(
  "columns are added, widened, retyped and dropped in %s",
  async (how) => {
    const { p, select } = await start();
    const events = [
      typed(
        "o1",
        { n: 7, total: "BNI=", at: 1, gone: "here", code: 5, later: null },
        { n: plain("int16"), total: decimal(4, 2), at: time("Date", "int32"), code: plain("int32") },
      ),
      typed(
        "o2",
        { n: "#9007199254740993", total: "BNI=", at: 1001, code: "007", later: true },
        { n: plain("int64"), total: decimal(12, 4), at: time("Timestamp") },
      ),
      typed("o3", { n: 0.5, at: 1001, added: "new" }, { at: time("MicroTimestamp") }),
    ];
    if (how === "several batches in one load") p.limits = { ...p.limits, events: 1 };
    for (const run of how === "several loads" ? events.map((event) => [event]) : [events]) await p.run(...run);
    expect(await select('n, total, "at", gone, code, not later, added')).toEqual([
      ["7.0", "12.3400", "1970-01-02 00:00:00", "here", "5", null, null],
      ["9007199254740993.0", "0.1234", "1970-01-01 00:00:01.001", null, "007", "false", null],
      ["0.5", null, "1970-01-01 00:00:00.001001", null, null, null, "new"],
    ]);
  },
);

test("a row keeps its types while it is held, and when it moves after a schema change", async () => {
  const { p, select } = await start();
  await p.run(
    typed("o1", { total: "BNI=" }, { total: decimal(6, 2) }, "west"),
    typed("o2", { total: "BNI=" }, { total: decimal(6, 3) }),
  );
  await p.map(["acme", "west", "co", "t1"]);
  await p.run();
  await moveStore(p.control, { source: "kds", store: "west", tenant: "t2", history: "keep" });
  await p.run();
  expect([await select("total"), await select("total", "t2")]).toEqual([[["1.234"]], [["12.34"]]]);
});

test("awkward names keep their values, through a placeholder and beside a long number", async () => {
  const { p, select } = await start();
  const names = ["__proto__", "constructor", "select", 'a"b'];
  const row = (value) =>
    order("o1", "north", {
      ...Object.fromEntries(names.map((name) => [name, value(name)])),
      long: "#9007199254740993",
    });
  await p.run(
    withDigits(create("orders", row(String))),
    withDigits(
      update(
        "orders",
        row(() => TOAST),
      ),
    ),
  );
  expect(await select('__proto__, constructor, "select", "a""b", long')).toEqual([[...names, "9007199254740993"]]);
});

test("a retry sends a failed row's current image, under the corrected type", async () => {
  const { p, tables, select } = await start();
  const declare = (total: string) => {
    p.config = configWith({ tables: { ...KDS_TABLES, orders: { ...KDS_TABLES.orders, columns: { total } } } });
    tables.set("orders", p.config.tables.get("orders"));
  };
  declare("decimal(6,2)");
  await p.run(
    create("orders", order("o1", "north", { total: 1.005 })),
    create("orders", order("o2", "north", { total: 2 })),
  );
  await p.run(update("orders", order("o1", "north", { total: 1.006 })));
  expect(await select("order_guid")).toEqual([["o2"]]);
  declare("decimal(6,3)");
  expect(await retryBatches(p.control)).toMatchObject({ failed_rows: 1 });
  await p.run();
  expect(await select("total")).toEqual([["1.006"], ["2.000"]]);
  expect((await p.status()).tenants[0]).toMatchObject({ failed_rows: 0 });
});
