import { describe, expect } from "vitest";
import { dismissDrift } from "../../src/operations/drift.js";
import { rebuildTenant } from "../../src/operations/tenants.js";
import { binlog, create, KDS_TABLES, lsn, order, read, update, wrapped } from "../support/events.js";
import { scenario } from "./scenario.js";

const STRING = { type: "string" };
/** An order with exactly these further columns, in the wrapper too. */
function row(key: string, values: object = {}, make = create, source?: object, store = "north") {
  const image = order(key, store, values);
  return wrapped(
    make("orders", image, source),
    Object.fromEntries(
      Object.keys(image).map((name) => [name, name === "lane" ? { ...STRING, default: "a" } : STRING]),
    ),
  );
}
const drift = async (p) => (await p.status()).drift.map(({ kind, column }) => `${kind} ${column}`);

scenario("a column that is added is reported if it has a default, until a snapshot has sent every row", async (p) => {
  await p.play(row("o1"), row("o2", { note: "x" }));
  expect(await drift(p)).toEqual([]);
  await p.play(row("o3", { note: "x", lane: "b" }));
  expect((await p.status()).drift).toMatchObject([
    { table: "orders", kind: "added", column: "lane", fix: expect.stringContaining("Snapshot orders") },
  ]);
  await p.play(row("o1", { note: null, lane: "a" }, read, { snapshot: "first" }));
  expect(await drift(p)).toEqual(["added lane"]);
  await p.play(row("o2", { note: "x", lane: "a" }, read, { snapshot: "last" }));
  expect(await drift(p)).toEqual([]);
});

scenario("a rename is reported until it is dismissed, and old events that come again are none", async (p) => {
  const old = row("o1", { note: "x" });
  await p.play(old, row("o2", { remark: "y" }));
  expect(await drift(p)).toEqual(["renamed remark"]);
  await dismissDrift(p.control, "kds", "orders");
  await p.play(old, row("o3", { remark: "z" }));
  expect(await drift(p)).toEqual([]);
  await expect(dismissDrift(p.control, "kds", "orders")).rejects.toThrow("No drift");
});

describe("a column that is dropped and added again", () => {
  const notes = (p) => p.rows("t1", "orders").map(({ note }) => note ?? null);

  scenario("has none of its old values: not in loaded, held or late rows, nor after a rebuild", async (p) => {
    const [loaded, held, late] = [
      row("o1", { note: "old" }),
      row("o2", { note: "old" }, create, {}, "west"),
      row("o3", { note: "old" }),
    ];
    await p.play(loaded, held, row("o4"));
    expect(notes(p)).toEqual(["old", null]);
    await p.play(row("o5", { note: "new" }), late, loaded);
    expect(await drift(p)).toEqual(["added_again note"]);
    await p.map(["acme", "west", "co", "t1"]);
    await p.play();
    expect(notes(p)).toEqual([null, null, null, null, "new"]);
    await rebuildTenant(p.control, "t1");
    expect(await p.play()).toEqual({ routed: 5, duplicate: 1 });
    expect(notes(p)).toEqual([null, null, null, null, "new"]);
  });

  scenario("with no event between shows by its new place in PostgreSQL, which cannot reorder columns", async (p) => {
    await p.play(row("o1", { note: "old", qty: "1" }), row("o2", { qty: "1", note: "new" }));
    expect([notes(p), await drift(p)]).toEqual([["old", "new"], ["added_again note"]]);
  });

  scenario("is not what a rename and its undoing are", async (p) => {
    await p.play(row("o1", { note: "kept" }), row("o2", { remark: "b" }), row("o3", { note: "c" }));
    expect([notes(p), await drift(p)]).toEqual([
      ["kept", null, "c"],
      ["renamed remark", "renamed note"],
    ]);
  });

  scenario("keeps its values if it is a row's store", async (p) => {
    const without = wrapped(create("items", { item_guid: "i2", order_guid: "o1" }), { item_guid: STRING });
    const withStore = (item_guid: string) =>
      wrapped(create("items", { item_guid, store_guid: "north" }), { item_guid: STRING });
    await p.play(withStore("i1"), without, withStore("i3"));
    expect(p.column("t1", "items", "store_guid")).toEqual(["north", "north"]);
  });

  scenario("is not what a new order of columns is in MySQL", async (p) => {
    await p.play(
      row("o1", { note: "old", qty: "1" }, create, binlog(1)),
      row("o2", { qty: "1", note: "new" }, create, binlog(2)),
    );
    expect([notes(p), await drift(p)]).toEqual([["old", "new"], []]);
  });

  scenario("is not what a generated column is, which only snapshots have", async (p) => {
    await p.play(
      row("o1", { note: "1" }, read),
      row("o2", {}, update),
      row("o3", { note: "3" }, read),
      row("o2", {}, update),
      row("o4", { note: "4" }, read),
    );
    expect([notes(p), await drift(p)]).toEqual([["1", null, "3", "4"], []]);
  });

  scenario("is only reported without the wrapper, as a producer may leave nulls out", async (p) => {
    await p.play(
      ...[{ note: "old" }, {}, { note: "new" }].map((values, at) => create("orders", order(`o${at}`, "north", values))),
    );
    expect([notes(p), await drift(p)]).toEqual([
      ["old", null, "new"],
      ["untyped null", "added_again note"],
    ]);
  });
});

scenario("a table with neither wrapper nor columns is reported until it has one", async (p) => {
  await p.play(
    create("orders", order("o1", "north")),
    create("customers", { customer_guid: "c1", store_guid: "north" }),
  );
  expect((await p.status()).drift).toMatchObject([{ table: "orders", kind: "untyped" }, { table: "customers" }]);
  p.reconfigure({ tables: { ...KDS_TABLES, customers: { ...KDS_TABLES.customers, columns: { store_guid: "text" } } } });
  await p.play(row("o2"));
  expect(await drift(p)).toEqual([]);
});

scenario("a column that was added again keeps its values in events that follow a restore", async (p) => {
  const at = (place: number, ts_ms: number) => ({ ...lsn(place), ts_ms });
  await p.play(
    row("o1", { note: "old" }, create, at(1000, 1)),
    row("o2", {}, create, at(2000, 2)),
    row("o3", { note: "new" }, create, at(3000, 3)),
  );
  await p.play(row("o4", { note: "restored" }, create, at(10, 9000)));
  expect(p.column("t1", "orders", "note")).toEqual([undefined, undefined, "new", "restored"]);
});

scenario("a change that waited for a snapshot does not drop the column that the snapshot first showed", async (p) => {
  const at = (place: number, ts_ms: number) => ({ ...lsn(place), ts_ms });
  await p.play(row("o1", {}, create, at(100, 1)), row("o1", { lane: "a" }, read, at(200, 5000)));
  await p.play(row("o2", {}, create, at(300, 4000)), row("o3", { lane: "a" }, create, at(400, 6000)));
  expect(p.column("t1", "orders", "lane")).toEqual(["a", undefined, "a"]);
});
