import { describe, expect } from "vitest";
import { discardHeld } from "../../src/operations/held.js";
import { binlog, CASCADING_TABLES, create, item, order, remove, update } from "../support/events.js";
import { scenario } from "./scenario.js";

const NO_POSITION = { lsn: undefined, sequence: undefined };
const NOTHING = { ...NO_POSITION, ts_ms: undefined };
const TIE = { ...binlog(500), ts_ms: 5 };
const child = (source: object = binlog(900)) => create("items", item("i1", "o1", { note: "for south" }), source);

describe("events of one row that share a position", () => {
  const at = (store: string, more = {}, source: object = TIE) => update("orders", order("o1", store, more), source);
  const sameTime = { ...TIE, pos: undefined };

  for (const [name, events] of Object.entries({
    "two updates": [at("north"), at("south")],
    "a create and an update": [create("orders", order("o1", "north"), TIE), at("south")],
    "two rows of one statement": [at("north"), at("south", {}, { ...TIE, row: 1 })],
    "two statements, the second with a lower row number": [
      at("north", {}, { ...TIE, row: 2 }),
      at("south", {}, { ...TIE, row: 1 }),
    ],
    "there and back": [at("south"), at("north"), at("south", { qty: 1 })],
    "a key used again": [
      at("north"),
      remove("orders", { order_guid: "o1" }, TIE),
      create("orders", order("o1", "south"), TIE),
    ],
    "two updates in one millisecond": [at("north", {}, sameTime), at("south", {}, sameTime)],
  })) {
    scenario(`pass it through no former tenant when they come again: ${name}`, async (p) => {
      await p.play(...events, child());
      const lake = p.lakeText();
      const counts = await p.play(...events, ...events);
      expect(counts).toMatchObject({ duplicate: 2 * events.length });
      expect(counts).not.toHaveProperty("quarantined");
      expect(p.lakeText()).toBe(lake);
      await p.play(create("items", item("i2", "o1"), binlog(950)));
      expect(p.owners()).toEqual({ o1: "t2", i1: "t2", i2: "t2" });
    });
  }

  scenario("are told from a return to earlier values by before", async (p) => {
    const first = { ...at("north"), before: order("o1", "north2") };
    expect(await p.play(first, at("south"), first)).toEqual({ routed: 2, duplicate: 1 });
  });

  scenario("or by the row's number in its statement", async (p) => {
    await p.play(...["north", "south", "north"].map((store, row) => at(store, {}, { ...TIE, row })));
    expect(p.owners()).toEqual({ o1: "t1" });
  });

  scenario("are held if nothing tells which, until the source says that it repeats nothing", async (p) => {
    await p.play(at("south"), at("north"), at("south"), child());
    expect(await p.reasons()).toEqual(["o1 unknown_order", "i1 missing_parent"]);
    p.reconfigure({ order: "arrival" });
    expect(await p.play()).toEqual({ routed: 4 });
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2" });
  });

  scenario("bring no deleted row to the tenant that its parent has since moved to", async (p) => {
    const gone = [
      create("items", item("i1", "o1", { note: "for north" }), TIE),
      remove("items", item("i1", "o1"), TIE),
    ];
    await p.play(at("north", {}, { ...binlog(100), ts_ms: 1 }), ...gone, at("south"));
    expect(await p.play(...gone, at("south"))).toEqual({ routed: 4, duplicate: 3 });
    expect(p.lakeText("t2")).not.toContain("for north");
  });

  scenario("do not bring back a key that one of them replaced", async (p) => {
    const rename = { ...update("orders", order("o2", "north"), TIE), before: order("o1", "north") };
    const events = [create("orders", order("o1", "north"), TIE), rename];
    await p.play(...events, ...events);
    expect(p.owners()).toEqual({ o2: "t1" });
  });

  scenario("include all of a SQL Server commit, for a row that knows only that", async (p) => {
    const commit = { ...NO_POSITION, commit_lsn: "00000001:00000010:0009", ts_ms: 5 };
    const change = (n: number) => ({ ...commit, change_lsn: `00000001:00000010:000${n}` });
    await p.play(at("south", {}, commit), child(change(3)));
    expect(await p.play(at("north", {}, change(1)), at("south", {}, change(2)))).toEqual({ routed: 2, duplicate: 2 });
    expect(p.lakeText("t1")).toBe("");
  });

  scenario("may return to earlier values if they keep the row in place", async (p) => {
    expect(await p.play(...[1, 2, 1].map((qty) => at("north", { qty })))).toEqual({ routed: 3 });
    expect(p.column("t1", "orders", "qty")).toEqual([1]);
  });
});

describe("with no position", () => {
  scenario("a redelivery is known by its commit time", async (p) => {
    const first = create("orders", order("o1", "north"), NO_POSITION);
    expect(await p.play(first, update("orders", order("o1", "south"), NO_POSITION), child(NO_POSITION), first)).toEqual(
      { routed: 3, duplicate: 1 },
    );
    expect(p.lakeText("t1")).not.toContain("for south");
  });

  scenario(
    "order: arrival disregards the time",
    async (p) => {
      await p.play(
        ...[9, 1].map((ts_ms) => update("orders", order("o1", "north", { ts_ms }), { ...NO_POSITION, ts_ms })),
      );
      expect(p.column("t1", "orders", "ts_ms")).toEqual([1]);
    },
    { order: "arrival" },
  );

  const move = () => [create("orders", order("o1", "north"), NOTHING), update("orders", order("o1", "south"), NOTHING)];

  scenario("and no time, a move is held with all that follows it, until the source says order: arrival", async (p) => {
    const [first, moved] = move();
    await p.play(first, moved, child(NOTHING));
    expect((await p.status()).held).toMatchObject([
      { reason: "unknown_order", events: 2, fix: expect.stringContaining("order: arrival") },
    ]);
    await p.play(update("orders", order("o1", "south", { qty: 2 }), NOTHING));
    p.reconfigure({ order: "arrival" });
    expect(await p.play()).toEqual({ routed: 3, superseded: 1 });
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2" });
    expect(p.lakeText("t1")).not.toContain("for south");
  });

  scenario("and no time, the row's first event coming again does not end the doubt", async (p) => {
    const [first, moved] = move();
    await p.play(first, moved, first, child(NOTHING));
    expect(p.lakeText()).not.toContain("for south");
  });

  scenario("and no time, a snapshot that has them mends the row", async (p) => {
    await p.play(...move(), child(NOTHING), update("orders", order("o1", "south")));
    await discardHeld(p.control, { kind: "quarantined" });
    expect(await p.play()).toEqual({ routed: 3, discarded: 1 });
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2" });
  });
});

scenario(
  "a delete and an insert of one compressed transaction are no key change if Kafka's headers say so",
  async (p) => {
    const context = { "__debezium.context.connectorName": "mysql" };
    await p.play(
      ...["o1", "o2"].flatMap((key) => [
        create("orders", order(key, "north"), binlog(1)),
        create("items", item(`of ${key}`, key), binlog(2)),
      ]),
    );
    for (const [key, attributes] of [
      ["o1", context],
      ["o2", { ...context, "__debezium.newkey": "{}" }],
    ] as const) {
      p.send(remove("orders", order(key, "north"), TIE), create("orders", order(`new ${key}`, "north"), TIE));
      Object.assign(p.messages.at(-2), { attributes });
    }
    await p.play();
    expect(p.keys("t1", "items")).toEqual(["of o2"]);
  },
  { tables: CASCADING_TABLES },
);
