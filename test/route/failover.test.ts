import { describe, expect, test } from "vitest";
import { startGeneration } from "../../src/operations/generations.js";
import { replayHeld } from "../../src/operations/held.js";
import { Random } from "../simulation/random.js";
import {
  binlog,
  CASCADING_TABLES,
  create,
  item,
  keyChange,
  lsn,
  order,
  read,
  remove,
  TOAST,
  truncate,
  update,
} from "../support/events.js";
import { scenario, startScenario } from "./scenario.js";

for (const [database, position] of Object.entries({
  PostgreSQL: (at: number) => lsn(at),
  MySQL: (at: number) => binlog(at),
})) {
  const at = (place: number, ts_ms: number) => ({ ...position(place), ts_ms });
  const set = (qty: number, source: object, store = "north") => update("orders", order("o1", store, { qty }), source);

  describe(`a failover of ${database}`, () => {
    scenario("holds changes as position_regressed, and a new generation applies them in order", async (p) => {
      await p.play(set(1, at(9000, 100)), set(2, at(10, 200)), set(3, at(20, 300)));
      expect(await p.reasons()).toEqual(["o1 position_regressed", "o1 position_regressed"]);
      expect(p.column("t1", "orders", "qty")).toEqual([1]);
      const since = new Date(200).toISOString();
      expect(await startGeneration(p.control, "kds")).toEqual([{ account: "acme", since, events: 2 }]);
      expect(await p.play()).toEqual({ routed: 2, superseded: 1 });
      expect(p.column("t1", "orders", "qty")).toEqual([3]);
    });

    scenario("gives an event its generation by its commit time, not its arrival", async (p) => {
      const other = (qty: number, source: object) => update("orders", order("o2", "north", { qty }), source);
      await p.play(set(1, at(9000, 100)), other(1, at(9100, 110)), set(2, at(10, 200)));
      await startGeneration(p.control, "kds");
      await p.play();
      expect(await p.play(set(0, at(9500, 150)), other(2, at(20, 210)))).toEqual({ routed: 4, duplicate: 1 });
      expect(p.column("t1", "orders", "qty")).toEqual([2, 2]);
    });

    scenario("can happen twice", async (p) => {
      const events = [set(1, at(9000, 100)), set(2, at(500, 200)), set(3, at(10, 300))];
      for (const event of events) {
        await p.play(event);
        await startGeneration(p.control, "kds");
      }
      expect(await p.play(...events)).toEqual({ routed: 3, duplicate: 3 });
      expect(p.column("t1", "orders", "qty")).toEqual([3]);
    });

    scenario("holds a delete too", async (p) => {
      await p.play(set(1, at(9000, 100)), remove("orders", { order_guid: "o1" }, at(10, 200)));
      expect(p.owners()).toEqual({ o1: "t1" });
      await startGeneration(p.control, "kds");
      expect(await p.play()).toEqual({ routed: 2 });
      expect(p.owners()).toEqual({});
    });

    scenario("sends no child to the tenant that a held move has left", async (p) => {
      await p.play(set(1, at(9000, 100)), set(2, at(10, 200), "south"), create("items", item("i1", "o1"), at(20, 210)));
      expect(p.owners()).toEqual({ o1: "t1" });
      await startGeneration(p.control, "kds");
      await p.play();
      expect(p.owners()).toEqual({ o1: "t2", i1: "t2" });
      expect(p.lakeText("t1")).not.toContain("i1");
    });

    scenario("holds a new row that falls below an earlier truncate", async (p) => {
      await p.play(truncate("orders", at(9000, 100)), set(1, at(10, 200)));
      expect(await p.reasons()).toEqual(["o1 position_regressed"]);
      await startGeneration(p.control, "kds");
      await p.play();
      expect(p.owners()).toEqual({ o1: "t1" });
    });

    scenario("lets a truncate of the new generation delete the old one's rows", async (p) => {
      await p.play(set(1, at(9000, 100)), create("orders", order("o2", "north"), at(9100, 110)), set(2, at(10, 200)));
      await startGeneration(p.control, "kds");
      await p.play(truncate("orders", at(20, 300)));
      expect(p.owners()).toEqual({});
    });

    scenario("holds a truncate that comes before any other change", async (p) => {
      const after = create("orders", order("o2", "north"), at(30, 300));
      await p.play(set(1, at(9000, 100)), truncate("orders", at(20, 200)), after);
      expect(await p.reasons()).toEqual(["position_regressed"]);
      await startGeneration(p.control, "kds");
      expect(await p.play()).toEqual({ routed: 3 });
      expect(p.owners()).toEqual({ o2: "t1" });
    });

    scenario("holds the rows of a restored database's snapshot that differ, and parks their children", async (p) => {
      const other = (make, source: object) => make("orders", order("o2", "north"), source);
      await p.play(set(1, at(9000, 100)), other(create, at(9100, 110)));
      await p.play(
        read("orders", order("o1", "south"), at(10, 200)),
        other(read, at(10, 200)),
        create("items", item("i1", "o1"), at(20, 210)),
      );
      expect(await p.reasons()).toEqual(["o1 position_regressed", "i1 missing_parent"]);
      await startGeneration(p.control, "kds");
      await p.play();
      expect(p.owners()).toEqual({ o1: "t2", o2: "t1", i1: "t2" });
    });

    scenario("is seen although the clock went back too, and old events stay old after it", async (p) => {
      const old = [set(1, at(9000, 100)), set(2, at(9100, 400)), set(3, at(9200, 500))];
      await p.play(
        ...old,
        set(4, at(10, 300), "south"),
        create("items", item("i1", "o1"), at(15, 305)),
        set(5, at(20, 310), "south"),
      );
      expect(p.owners()).toEqual({ o1: "t1" });
      await startGeneration(p.control, "kds");
      await p.play(set(6, at(30, 320), "south"));
      expect(await p.play(...old)).toEqual({ routed: 6, superseded: 1, duplicate: 3 });
      expect([p.owners(), p.column("t2", "orders", "qty")]).toEqual([{ o1: "t2", i1: "t2" }, [6]]);
    });

    const put = (key: string, source: object, store = "north") => update("orders", order(key, store), source);

    scenario("with a clock step, is accepted for rows that changed later than the one that showed it", async (p) => {
      await p.play(put("o0", at(1000, 100)), put("o1", at(2000, 500)), put("o2", at(3000, 600)), set(1, at(10, 400)));
      await startGeneration(p.control, "kds");
      await p.play();
      await p.play(put("o2", at(20, 410), "south"), create("items", item("i1", "o2"), at(30, 420)));
      expect(p.owners()).toMatchObject({ o2: "t2", i1: "t2" });
    });

    scenario("with a clock step, is not hidden by a new row at the same position", async (p) => {
      const fresh = put("new", at(10, 400));
      await p.play(put("o0", at(1000, 100)), put("o1", at(2000, 500)), fresh, put("o1", at(10, 400), "south"));
      expect(await p.reasons()).toEqual(["o1 position_regressed"]);
    });

    scenario("is not what an overtaken event shows when it comes again", async (p) => {
      const overtaken = set(1, at(100, 500));
      await p.play(put("o2", at(200, 400)), overtaken, set(2, at(300, 600)));
      expect(await p.play(overtaken)).toEqual({ routed: 3, duplicate: 1 });
    });

    scenario("is not what a snapshot at a row's own position shows, however often it comes", async (p) => {
      const tail = [read("orders", order("o1", "north", { qty: 2 }), at(100, 900)), set(2, at(200, 600))];
      await p.play(set(1, at(100, 500)), ...tail, set(3, at(300, 700), "south"));
      await p.play(...tail, set(4, at(400, 1000), "south"));
      expect(await p.play(...tail)).toEqual({ routed: 4, duplicate: 5 });
    });

    scenario("has no clock step just because a held event comes again after a later one", async (p) => {
      const held = set(2, at(150, 200));
      await p.play(set(0, at(160, 50)), set(1, at(200, 100)), held, set(3, at(300, 300)), held);
      await replayHeld(p.control, {});
      await p.play();
      await startGeneration(p.control, "kds");
      await p.play();
      expect(p.column("t1", "orders", "qty")).toEqual([3]);
    });

    scenario("is seen after a clock step that came before it", async (p) => {
      await p.play(set(1, at(9000, 100)), set(2, at(9100, 500)), set(3, at(9200, 200)), set(4, at(10, 300)));
      await startGeneration(p.control, "kds");
      expect(await p.play()).toEqual({ routed: 4 });
      expect(p.column("t1", "orders", "qty")).toEqual([4]);
    });

    test("is never what a long history shows when it comes again, whatever its clock did", async () => {
      const p = await startScenario();
      p.limits = { ...p.limits, events: 100 };
      const random = new Random(1);
      const history = Array.from({ length: 1000 }, (_, qty) =>
        set(qty, at(1000 + qty * 10, 10_000 + qty * 5 + random.between(-300, 300))),
      );
      expect(await p.play(...history, ...history)).toEqual({ routed: 1000, duplicate: 1000 });
      expect(await p.play(set(-1, at(10, 14_000)))).toMatchObject({ quarantined: 1 });
    });

    scenario("is not accepted by a replay, and a redelivery is held only once", async (p) => {
      const regressed = set(2, at(10, 200));
      await p.play(set(1, at(9000, 100)), regressed, regressed);
      await replayHeld(p.control, {});
      expect(await p.play()).toEqual({ routed: 1, quarantined: 1, duplicate: 1 });
    });

    scenario("loses nothing when the new positions overtake the old before it is accepted", async (p) => {
      const note = (text: string, source: object) =>
        update("orders", order("o1", "north", { note: text, at: source.ts_ms }), source);
      await p.play(note("old", at(9000, 100)), note("new", at(10, 200)), note(TOAST, at(9500, 300)));
      await startGeneration(p.control, "kds");
      await p.play();
      expect(p.rows("t1", "orders")).toEqual([order("o1", "north", { note: "new", at: 300 })]);
    });

    scenario("is not what an unchanged snapshot row, a late event or a clock step shows", async (p) => {
      await p.play(set(1, at(100, 500)), set(2, at(200, 400)));
      const late = [
        set(1, at(100, 500)),
        set(0, at(50, 450)),
        read("orders", order("o1", "north", { qty: 2 }), at(60, 900)),
      ];
      expect(await p.play(...late)).toEqual({ routed: 2, duplicate: 3 });
      expect(await startGeneration(p.control, "kds")).toEqual([]);
    });
  });
}

scenario(
  "a key that is used again after a held truncate is not taken for one that a cascade deleted",
  async (p) => {
    const at = (place: number, ts_ms: number) => ({ ...binlog(place), ts_ms });
    await p.play(create("orders", order("o1", "north"), at(900, 1)), create("items", item("i1", "o1"), at(910, 2)));
    await p.play(update("orders", order("o1", "north", { qty: 1 }), at(10, 3)), truncate("orders", at(20, 4)));
    await p.play(create("orders", order("o1", "north"), at(950, 5)));
    await startGeneration(p.control, "kds");
    await p.play();
    expect(p.owners()).toEqual({ o1: "t1", i1: "t1" });
  },
  { tables: CASCADING_TABLES },
);

scenario(
  "a truncate that is held, and applied when it comes again, reaches the rows from before the failover",
  async (p) => {
    const [emptied, later] = [
      truncate("orders", { ...lsn(470, 460), ts_ms: 6 }),
      create("orders", order("o2", "north"), { ...lsn(100, 560), ts_ms: 7 }),
    ];
    await p.play(create("orders", order("o1", "north"), { ...lsn(490), ts_ms: 5 }), emptied, later, emptied);
    await startGeneration(p.control, "kds");
    await p.play();
    expect(p.owners()).toEqual({ o2: "t1" });
  },
);

scenario("a restarted connector that has forgotten the previous commit is no failover", async (p) => {
  const first = (previous: number | null) =>
    create("orders", order("o1", "north"), { ...lsn(100, previous), ts_ms: 200 });
  const move = update("orders", order("o1", "south"), { ...lsn(500, 400), ts_ms: 300 });
  await p.play(create("orders", order("o2", "north"), { ...lsn(200, 50), ts_ms: 100 }), first(300), move);
  expect(await p.play(first(null), move)).toEqual({ routed: 3, duplicate: 2 });
});

scenario("a key change in a failover keeps its unchanged values, though the old key is used again", async (p) => {
  const at = (place: number, ts_ms: number) => ({ ...lsn(place), ts_ms });
  const rename = (from: string, to: string, source: object) =>
    keyChange("orders", order(from, "north"), order(to, "north", { note: TOAST }), source);
  await p.play(create("orders", order("o1", "north", { note: "long" }), at(9000, 100)));
  await p.play(...rename("o1", "o2", at(10, 200)), ...rename("o2", "o3", at(20, 300)));
  await p.play(create("orders", order("o2", "north", { note: "new" }), at(30, 400)));
  await startGeneration(p.control, "kds");
  await p.play();
  expect([p.keys("t1", "orders"), p.column("t1", "orders", "note")]).toEqual([
    ["o2", "o3"],
    ["new", "long"],
  ]);
});

scenario(
  "an update waits behind a held create, so that the children of the key's earlier row do not follow it",
  async (p) => {
    await p.play(
      create("orders", order("o1", "north"), lsn(5000)),
      create("items", item("i1", "o1"), lsn(5010)),
      create("orders", order("o1", "south"), lsn(100)),
      update("orders", order("o1", "south", { qty: 2 }), lsn(6000)),
    );
    expect(p.owners()).toEqual({ o1: "t1", i1: "t1" });
    await startGeneration(p.control, "kds");
    await p.play();
    expect(p.owners()).toEqual({ o1: "t2", i1: "t1" });
    expect(p.lakeText("t2")).not.toContain("i1");
  },
);

scenario(
  "a held key change does not cascade to a table that is configured while it waits",
  async (p) => {
    await p.play(
      create("orders", order("o1", "north"), binlog(5000)),
      create("items", item("i1", "o1"), binlog(5010)),
      ...keyChange("orders", { order_guid: "o1" }, order("o2", "north"), binlog(100)),
    );
    p.reconfigure({ tables: CASCADING_TABLES });
    await p.play();
    await startGeneration(p.control, "kds");
    await p.play();
    expect(p.owners()).toEqual({ o2: "t1", i1: "t1" });
  },
  { tables: { orders: CASCADING_TABLES.orders } },
);
