import { randomBytes } from "node:crypto";
import { describe, expect, it } from "vitest";
import { moveStore } from "../../src/operations/stores.js";
import { TurnMoved } from "../../src/router/router.js";
import { applySetup } from "../../src/router/setup.js";
import type { State } from "../../src/state/sql.js";
import { bump, create, item, order, remove, TOAST, truncate, update } from "../support/events.js";
import { MemoryLake } from "../support/memory-lake.js";
import { MemoryWarehouse } from "../support/memory-warehouse.js";
import { configWith, MemoryPipeline } from "../support/pipeline.js";

/** Too long for an index entry, and it does not compress. */
const LONG = randomBytes(6000).toString("hex");

/** The router and the loader on a state. Each `run` starts a new router, which knows only what the state kept. */
export function routingContract(fresh: () => Promise<State>, awkward: readonly string[]) {
  async function start() {
    const [state, config] = [await fresh(), configWith()];
    // With a source before it, the ids of kds start past 2^40.
    await applySetup(state, { ...config, sources: new Map([["earlier", {}]]) });
    const pipeline = new MemoryPipeline(config, state, new MemoryLake(), new MemoryWarehouse(config.tables));
    await pipeline.register(["t1", "t2"]);
    await pipeline.map(["acme", "north", "co", "t1"], ["acme", "south", "co", "t2"]);
    return pipeline;
  }
  const keysOf = (pipeline: MemoryPipeline, table: string) => ["t1", "t2"].map((one) => pipeline.keys(one, table));
  const failedRows = async (pipeline: MemoryPipeline) =>
    (await pipeline.status()).tenants.map((one) => one.failed_rows);

  describe("routing", () => {
    it("parks, quarantines, repairs, moves, deletes and truncates", async () => {
      const pipeline = await start();
      const first = create("orders", order("o1", "north", { note: LONG }));
      const early = [create("item_bumps", bump("b1", "i1")), create("items", item("i1", "o1"))];
      const unmapped = [create("orders", order("o2", "west")), create("items", item("i2", "o2"))];
      expect(await pipeline.run(...early, ...unmapped, "{")).toMatchObject({ parked: 3, quarantined: 2, routed: 0 });
      const held = await pipeline.held();
      expect(held.map(({ body }) => body)).toEqual(pipeline.messages.map(({ body }) => body));
      expect(Number(held[0].id)).toBeGreaterThan(2 ** 40);
      expect(await pipeline.held({ ids: [held[1].id] })).toMatchObject([{ key: "i1" }]);

      expect(await pipeline.run(first, first)).toMatchObject({ routed: 3, duplicate: 1, parked: 1 });
      await pipeline.map(["acme", "west", "co", "t2"]);
      expect(await pipeline.run()).toMatchObject({ routed: 5, parked: 0, quarantined: 1 });
      expect(keysOf(pipeline, "items")).toEqual([["i1"], ["i2"]]);

      await pipeline.run(update("orders", order("o1", "south", { note: TOAST })));
      expect(keysOf(pipeline, "item_bumps")).toEqual([[], ["b1"]]);
      expect(pipeline.rows("t2", "orders")[0]).toEqual(order("o1", "south", { note: LONG }));

      await moveStore(pipeline.control, { source: "kds", store: "west", tenant: "t1", history: "purge" });
      await pipeline.run();
      expect(keysOf(pipeline, "items")).toEqual([["i2"], ["i1"]]);

      const counts = await pipeline.run(remove("item_bumps", { bump_guid: "b1" }), truncate("items"), first);
      expect(counts).toMatchObject({ received: 11, routed: 8, duplicate: 2, quarantined: 1 });
      expect([keysOf(pipeline, "items"), keysOf(pipeline, "item_bumps")].flat(2)).toEqual([]);
      expect(keysOf(pipeline, "orders")).toEqual([["o2"], ["o1"]]);
    });

    it("releases and moves a family that takes many pages and windows", async () => {
      const pipeline = await start();
      pipeline.limits = { ...pipeline.limits, events: 700, rows: 700, pageSize: 130 };
      const keys = Array.from({ length: 1100 }, (_, at) => `i${at}`).sort();
      await pipeline.run(...keys.map((key) => create("items", item(key, "o1"))));
      expect(await pipeline.run(create("orders", order("o1", "north")))).toMatchObject({ routed: 1101, parked: 0 });
      expect(keysOf(pipeline, "items")).toEqual([keys, []]);
      await pipeline.run(update("orders", order("o1", "south")));
      expect(keysOf(pipeline, "items")).toEqual([[], keys]);
    });

    it("commits nothing of a window that an import overtakes", async () => {
      const pipeline = await start();
      pipeline.send(create("orders", order("o1", "north")));
      const { state } = pipeline;
      const { transaction } = state;
      state.transaction = async (work) => {
        // Only a window's commit comes after the source has been read.
        if (pipeline.position > 0) {
          state.transaction = transaction;
          await pipeline.map(["acme", "north", "co", "t1", false]);
        }
        return transaction(work);
      };
      await expect(pipeline.routeWindow()).rejects.toThrow(TurnMoved);
      expect(await pipeline.run()).toMatchObject({ received: 1, quarantined: 1 });
      expect(keysOf(pipeline, "orders")).toEqual([[], []]);
    });

    const texts = [...awkward.filter(Boolean), LONG];

    it("finds rows again by awkward keys, and keeps awkward values", async () => {
      const pipeline = await start();
      const items = texts.map((text) => item(text, text, { note: text }));
      await pipeline.run(...items.map((row) => create("items", row)));
      await pipeline.run(...texts.map((text) => create("orders", order(text, "north"))));
      const counts = await pipeline.run(...texts.map((text) => update("orders", order(text, "south"))));
      expect(counts).toMatchObject({ received: 3 * texts.length, routed: 3 * texts.length });
      expect(pipeline.rows("t1", "items")).toEqual([]);
      // Half a surrogate pair reaches its tenant, but no warehouse can hold it.
      expect(new Set(pipeline.rows("t2", "items"))).toEqual(new Set(items.filter(({ note }) => note.isWellFormed())));
      expect(await failedRows(pipeline)).toEqual([0, 4]);
      await pipeline.run(...texts.map((text) => remove("items", { item_guid: text })));
      expect(pipeline.rows("t2", "items")).toEqual([]);
      expect(await failedRows(pipeline)).toEqual([0, 2]);
    });

    it("holds events whose store, account, schema, table, column or body is awkward, and goes on", async () => {
      const pipeline = await start();
      const events = () =>
        texts.flatMap((text, at) => [
          create("orders", order(`store${at}`, text)),
          create("orders", order(`account${at}`, "north"), { name: text }),
          create("orders", order(`schema${at}`, "north"), { name: `other${at}`, schema: text }),
          create("orders", order(`schema${at}`, "north"), { name: `other${at}`, schema: `${text}2` }),
          create("orders", order(`position${at}`, "west"), { txId: text, db: text, snapshot: text }),
          create("items", item(`column${at}`, "absent", { [text]: text })),
          create(text, order("table", "north")),
          { ...create("orders", order(`op${at}`, "north")), op: text },
          `{${text}`,
        ]);
      await pipeline.run(...events());
      await pipeline.run(...events());
      const held = await pipeline.held();
      expect(held.map(({ body }) => body)).toEqual(pipeline.messages.map(({ body }) => body));
      const groups = (await pipeline.status()).held;
      expect(groups.filter(({ reason }) => reason === "missing_store_mapping")).toHaveLength(texts.length + 1);
      expect(await pipeline.run(create("orders", order("o1", "north")))).toMatchObject({ routed: 1 });
    });
  });
}
