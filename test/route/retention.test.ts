import { expect, test } from "vitest";
import { switchTenant } from "../../src/operations/tenants.js";
import { binlog, create, item, keyChange, order, read, remove, TOAST } from "../support/events.js";
import type { Scenario } from "./rules-change.js";
import { scenario, startScenario } from "./scenario.js";

const DAY = 86_400_000;
const settings = { retain: "30d" };
const records = async (p: Scenario) =>
  (await p.state.tuples<[string]>("select row_key from source_rows order by 1")).flat();
/** The last delete of a table is kept until its next event. */
const tail = () => [create("orders", order("kept", "north")), create("items", item("kept_item", "kept"))];

async function afterDays(p: Scenario, days: number) {
  p.wait(days * DAY);
  return p.play();
}

scenario("by default nothing expires", async (p) => {
  await p.play(create("orders", order("o1", "north")), remove("orders", { order_guid: "o1" }), ...tail());
  await afterDays(p, 1000);
  expect(await records(p)).toContain("o1");
  expect(p.lakeText()).toContain("o1");
});

scenario(
  "deleted rows and loaded objects go at that age, and an old event is then held",
  async (p) => {
    const events = [create("orders", order("o1", "north")), create("items", item("i1", "o1"))];
    await p.play(...events, remove("items", { item_guid: "i1" }), remove("orders", { order_guid: "o1" }), ...tail());
    await afterDays(p, 29);
    expect(await records(p)).toHaveLength(4);
    expect(p.lakeText()).toContain("o1");
    await afterDays(p, 30);
    expect(await records(p)).toEqual(["kept", "kept_item"]);
    expect(p.lakeText()).toBe("");

    await p.play(...events, create("orders", order("o2", "north")));
    expect(await p.reasons()).toEqual(["o1 before_retention", "i1 before_retention"]);
    expect(p.owners()).toEqual({ kept: "t1", kept_item: "t1", o2: "t1" });
    await p.play(read("orders", order("o1", "south")));
    expect(p.owners().o1).toBe("t2");
  },
  settings,
);

scenario(
  "a deleted row stays for as long as another names it",
  async (p) => {
    await p.play(
      create("orders", order("o1", "north")),
      create("items", item("i1", "o1")),
      remove("orders", { order_guid: "o1" }),
      ...tail(),
    );
    await afterDays(p, 100);
    await p.play(create("orders", order("o1", "south")));
    expect(p.rows("t1", "items")).toContainEqual(item("i1", "o1"));
    expect(p.rows("t2", "items")).toEqual([]);
  },
  settings,
);

scenario(
  "a late child of an expired row does not go to the row that has its key now",
  async (p) => {
    const [first, late, deleted] = [
      create("orders", order("o1", "north")),
      create("items", item("i1", "o1")),
      remove("orders", { order_guid: "o1" }),
    ];
    await p.play(first, deleted, ...tail());
    await afterDays(p, 100);
    await p.play(create("orders", order("o1", "south")), late);
    expect(await p.reasons()).toEqual(["i1 before_retention"]);
    expect(p.lakeText("t2")).not.toContain("i1");
  },
  settings,
);

scenario(
  "an object stays until it has loaded",
  async (p) => {
    await switchTenant(p.control, "t1", "pause");
    await p.play(create("orders", order("o1", "north")));
    await afterDays(p, 100);
    await switchTenant(p.control, "t1", "resume");
    await p.play();
    expect(p.owners()).toEqual({ o1: "t1" });
    expect(p.lakeText()).toBe("");
  },
  settings,
);

test("under steady churn the state and the lake stop growing", async () => {
  const p = await startScenario({ retain: "3d" });
  const sizes = [];
  for (let day = 0; day < 12; day++) {
    const source = { ts_ms: p.now() };
    const keys = [1, 2, 3, 4, 5].map((n) => `${day}-${n}`);
    await p.play(
      ...keys.flatMap((key) => [
        create("orders", order(key, "north"), source),
        create("items", item(key, key), source),
      ]),
      ...keys.flatMap((key) => [
        remove("items", { item_guid: key }, source),
        remove("orders", { order_guid: key }, source),
      ]),
    );
    sizes.push([(await records(p)).length, p.lake.objects.size]);
    p.wait(DAY);
  }
  expect(sizes[2][0]).toBeGreaterThan(sizes[0][0]);
  expect(sizes.slice(5)).toEqual(Array(7).fill(sizes[5]));
});

scenario(
  "a later position in the same second as the horizon is new",
  async (p) => {
    const at = (position: number) => ({ ...binlog(position), ts_ms: 1_800_000_000_000 });
    const old = create("orders", order("o1", "north"), at(10));
    await p.play(old, remove("orders", { order_guid: "o1" }, at(20)), create("orders", order("kept", "north"), at(30)));
    await afterDays(p, 100);
    await p.play(old, create("orders", order("o2", "north"), at(40)));
    expect(await p.reasons()).toEqual(["o1 before_retention"]);
    expect(p.owners()).toEqual({ kept: "t1", o2: "t1" });
  },
  settings,
);

scenario(
  "a record does not expire between the two halves of a key change",
  async (p) => {
    const [deleted, ...rest] = keyChange("orders", { order_guid: "o1" }, order("o2", "north"), binlog(20));
    await p.play(create("orders", order("o1", "north"), binlog(10)), deleted);
    await afterDays(p, 100);
    await p.play(...rest);
    expect(p.owners()).toEqual({ o2: "t1" });
  },
  settings,
);

scenario(
  "a key change that comes again after its old key has expired keeps the values that it leaves out",
  async (p) => {
    const first = create("orders", order("o1", "north", { note: "long" }));
    const change = keyChange("orders", { order_guid: "o1" }, order("o2", "north", { note: TOAST }));
    await p.play(first, ...change, ...tail());
    await afterDays(p, 100);
    expect(await records(p)).not.toContain("o1");
    expect(await p.play(...change)).toMatchObject({ duplicate: 2 });
    expect(await p.failedRows()).toEqual([]);
  },
  settings,
);
