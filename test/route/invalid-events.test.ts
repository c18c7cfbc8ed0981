import { describe, expect } from "vitest";
import { planErasure, startErasure } from "../../src/operations/erase.js";
import { startGeneration } from "../../src/operations/generations.js";
import { discardHeld, replayHeld } from "../../src/operations/held.js";
import {
  binlog,
  CASCADING_TABLES,
  create,
  family,
  item,
  keyChange,
  lsn,
  order,
  read,
  remove,
  update,
} from "../support/events.js";
import { scenario } from "./scenario.js";

const DEEP = { deep: JSON.parse(`${"[".repeat(70)}${"]".repeat(70)}`) };
const created = (source?: object) => create("orders", order("o1", "north"), source);
const invalidMove = (store: string, source?: object) => update("orders", order("o1", store, DEEP), source);
const child = (source?: object) => create("items", item("late", "o1"), source);
const discard = async (p) => {
  await discardHeld(p.control, { kind: "quarantined" });
  await p.play();
};

describe("a child that follows an invalid move", () => {
  scenario("goes to the new store when its parent is deleted", async (p) => {
    await p.play(created(), invalidMove("south"), child(), remove("orders", order("o1", null)));
    expect(p.owners()).toEqual({ late: "t2" });
  });

  scenario("stays parked through a replay, behind an invalid delete", async (p) => {
    await p.play(created(), invalidMove("south"), child(), remove("orders", order("o1", null, DEEP)));
    await replayHeld(p.control, {});
    expect(await p.play()).toMatchObject({ parked: 1 });
    await discard(p);
    expect(p.owners()).toEqual({ late: "t2" });
  });

  scenario("goes to the first store if another invalid event has undone it", async (p) => {
    await p.play(created(), invalidMove("south"), invalidMove("north"), child());
    await discard(p);
    expect(p.owners()).toEqual({ o1: "t1", late: "t1" });
  });

  scenario("goes to the first store if an event at its position has undone it, though both come again", async (p) => {
    const pair = [invalidMove("south", binlog(2)), update("orders", order("o1", "north"), binlog(2))];
    await p.play(created(binlog(1)), ...pair, ...pair, child(binlog(3)));
    await discard(p);
    expect(p.owners()).toEqual({ o1: "t1", late: "t1" });
  });

  scenario("parks after a failover", async (p) => {
    expect(await p.play(created(lsn(900)), invalidMove("south", lsn(10)), child(lsn(20)))).toMatchObject({ parked: 1 });
  });

  scenario("parks if the move's transaction was open during the snapshot", async (p) => {
    const events = [read("orders", order("o1", "north"), lsn(900, null)), invalidMove("south", lsn(10, null))];
    events[1].source.ts_ms = 1;
    expect(await p.play(...events, child(lsn(950)))).toMatchObject({ parked: 1 });
  });
});

scenario("discarding an invalid delete removes its row", async (p) => {
  await p.play(...family("north"), remove("orders", order("o1", null, DEEP)));
  await discard(p);
  expect(p.owners()).toEqual({ i1: "t1", b1: "t1" });
});

describe("a cascade spares", () => {
  const spares = (name, events) =>
    scenario(
      name,
      async (p) => {
        await p.play(...family("north", binlog(1)), ...events());
        expect(p.keys("t1", "item_bumps")).toEqual(["b1"]);
      },
      { tables: CASCADING_TABLES },
    );
  spares("a row that an invalid event gave another parent", () => [
    update("items", item("i1", "o2", DEEP), binlog(2)),
    remove("orders", order("o1", null), binlog(3)),
  ]);
  spares("the children of a key change whose create is invalid", () =>
    keyChange("orders", order("o1", null), order("o2", "north", DEEP), binlog(2)),
  );
});

describe("an erasure spares a row that a held event takes out of the store", () => {
  const erase = async (p) => {
    await startErasure(p.control, await planErasure(p.control, p.lake, "t2"));
    await p.play();
  };

  scenario("with its parent", async (p) => {
    await p.play(...family("south"), update("orders", order("o1", "west")));
    await erase(p);
    await p.map(["acme", "west", "co", "t1"]);
    await p.play();
    expect(p.owners()).toEqual({ o1: "t1", i1: "t1", b1: "t1" });
  });

  scenario("after a failover", async (p) => {
    await p.play(
      ...family("south"),
      create("orders", order("o2", "north")),
      update("items", item("i1", "o2"), lsn(10)),
    );
    await erase(p);
    await startGeneration(p.control, "kds");
    await p.play();
    expect(p.owners()).toEqual({ o2: "t1", i1: "t1", b1: "t1" });
  });
});
