import { expect } from "vitest";
import { planErasure, startErasure } from "../../src/operations/erase.js";
import { create, TOAST, update } from "../support/events.js";
import type { Scenario } from "./rules-change.js";
import { scenario } from "./scenario.js";

async function eraseTenant(p: Scenario, tenant: string) {
  await startErasure(p.control, await planErasure(p.control, p.lake, tenant));
  await p.play();
}

scenario(
  "an erased row keeps its link when an event that leaves out the deciding value comes again",
  async (p) => {
    await p.play(create("orders", { id: 1, store: "north" }), create("tags", { id: 2, kind: "order", target: null }));
    await eraseTenant(p, "t1");
    const linked = update("tags", { id: 2, kind: TOAST, target: 1 });
    await p.play(linked, linked, create("notes", { id: 3, tag_id: 2 }));
    expect(await p.reasons()).toEqual([]);
  },
  {
    tables: {
      orders: { key: "id", store: "store" },
      tags: { key: "id", parent: [{ table: "orders", via: "target", when: { kind: "order" } }] },
      notes: { key: "id", parent: { table: "tags", via: "tag_id" } },
    },
  },
);
