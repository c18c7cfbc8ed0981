import { describe, expect } from "vitest";
import { planErasure, startErasure } from "../../src/operations/erase.js";
import { discardHeld } from "../../src/operations/held.js";
import { create, item, lsn, order, TOAST, update } from "../support/events.js";
import { scenario } from "./scenario.js";

const at = (place: number, ts_ms: number) => ({ ...lsn(place), ts_ms });
const WIDE = Object.fromEntries(Array.from({ length: 1601 }, (_, index) => [`c${index}`, 0]));

for (const [reason, event] of Object.entries({
  position_regressed: (store: string | null) => update("orders", order("o1", store), at(10, 200)),
  invalid_message: (store: string | null) => update("orders", order("o1", store, WIDE), at(9500, 200)),
})) {
  const discardAfter = async (p, store: string | null) => {
    await p.play(create("orders", order("o1", "north"), at(9000, 100)), event(store));
    await p.play(create("items", item("i1", "o1", { note: "after the event" }), at(9600, 300)));
    await discardHeld(p.control, { kind: "quarantined" });
    return p.play(create("items", item("i2", "o1", { note: "after the event" }), at(9700, 400)));
  };

  scenario(`a move to an erased store that would be ${reason} takes its row from the old tenant`, async (p) => {
    await startErasure(p.control, await planErasure(p.control, p.lake, "t2"));
    await p.play(
      create("orders", order("o1", "north"), at(9000, 100)),
      create("items", item("i0", "o1"), at(9100, 110)),
    );
    const late = create("items", item("i1", "o1", { note: "after the event" }), at(9600, 300));
    expect(await p.play(event("south"), late)).toEqual({ routed: 2, ignored: 2 });
    expect(p.owners()).toEqual({});
    expect(p.lakeText()).not.toContain("after the event");
  });

  describe(`discarding an event that is quarantined as ${reason}`, () => {
    scenario("takes its row from the old tenant, and the children go to the store that it named", async (p) => {
      await discardAfter(p, "south");
      expect([p.keys("t1", "orders"), p.keys("t2", "orders")]).toEqual([[], []]);
      expect(p.keys("t2", "items")).toEqual(["i1", "i2"]);
      expect(p.lakeText("t1")).not.toContain("after the event");
    });

    scenario("leaves the children parked if it named no store", async (p) => {
      expect(await discardAfter(p, null)).toMatchObject({ parked: 2, discarded: 1 });
      expect(p.lakeText()).not.toContain("after the event");
    });

    scenario("lets no later event take a value from before it", async (p) => {
      await p.play(create("orders", order("o1", "north", { note: "overwritten" }), at(9000, 100)), event("north"));
      await discardHeld(p.control, { kind: "quarantined" });
      await p.play(update("orders", order("o1", "south", { note: TOAST }), at(9700, 400)));
      expect(p.lakeText("t2")).not.toContain("overwritten");
      expect(await p.failedRows()).toHaveLength(1);
    });

    scenario("changes nothing if it left the row in its store", async (p) => {
      await discardAfter(p, "north");
      expect([p.keys("t1", "orders"), p.keys("t1", "items")]).toEqual([["o1"], ["i1", "i2"]]);
    });
  });
}

describe("an erasure keeps no value", () => {
  const erase = async (p) => startErasure(p.control, await planErasure(p.control, p.lake, "t1"));
  const kept = async (p) =>
    JSON.stringify([await p.state.all("select * from source_rows"), await p.state.all("select * from held_events")]);

  scenario("of a row whose move away was discarded", async (p) => {
    await p.play(create("orders", order("o1", "north", { note: "secret" })));
    await p.play(update("orders", order("o1", "west", { note: "other" })));
    expect(await kept(p)).toContain("secret");
    await discardHeld(p.control, {});
    await p.play();
    await erase(p);
    await p.play();
    expect(await kept(p)).not.toContain("secret");
  });

  scenario("of a child's invalid event, before or after", async (p) => {
    const invalid = () => create("items", item(null, "o1", { note: "secret" }));
    await p.play(create("orders", order("o1", "north")), invalid());
    expect(await kept(p)).toContain("secret");
    await erase(p);
    expect(await p.play(invalid())).toEqual({ routed: 1, discarded: 1, ignored: 1 });
    expect(await kept(p)).not.toContain("secret");
  });
});
