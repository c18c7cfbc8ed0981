import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { duckdb, expectRefusal, keys, settled, sharedWorkspace, statusOf, verify } from "../../cli/support.js";
import { create, item, order, update } from "../../support/events.js";
import { type Started, until, workspace } from "../../support/workspace.js";

describe("a running pipeline", () => {
  const space = sharedWorkspace({ export_every: "100ms", window: { interval: "50ms" } });
  const exported = space.path("data/lake/curated/company_id=co/tenant_id=a/entity=orders/current.parquet");
  const exportedRows = async () => (await duckdb(":memory:", `select count(*)::int from '${exported}'`))[0][0];
  let run: Started;

  beforeAll(async () => {
    await space.map({ s1: "a" });
    run = space.start("run");
  });
  afterAll(() => run.stop());

  test("follows a growing file and a new one, and waits for the rest of a line", async () => {
    const [first, second, third] = ["o1", "o2", "o3"].map((key) => JSON.stringify(create("orders", order(key, "s1"))));
    appendFileSync(space.path("events/001.jsonl"), `${first}\n${second.slice(0, 40)}`);
    await settled(space, 1);
    space.append([second.slice(40)]);
    await settled(space, 2);
    space.append([third], "events/002.jsonl");
    expect((await settled(space, 3)).events.routed).toBe(3);
  });

  test("exports on its timer", async () => {
    await until("the export has the three orders", async () => existsSync(exported) && (await exportedRows()) === 3);
  });

  test("keeps a second run off its data folder", async () => {
    expectRefusal(await space.cli("run", "--once"), 1, /Another "tenant-cdc run" is already using/);
  });

  test("is reached by an import, which releases what was held", async () => {
    space.append([create("items", item("i4", "o4")), create("orders", order("o4", "s2"))], "events/002.jsonl");
    expect((await settled(space, 5)).events).toMatchObject({ parked: 1, quarantined: 1 });
    await space.map({ s2: "b", s3: "a" });
    expect((await settled(space, 5)).events.routed).toBe(5);
    expect(await space.json("query", "b", "select item_guid from items")).toEqual([{ item_guid: "i4" }]);
  });

  test("gives verify no false alarm, and a reader no half export, while rows change and move", async () => {
    let tick = 0;
    const feed = setInterval(() => {
      const changes = Array.from({ length: 10 }, () => {
        const key = `busy${++tick % 97}`;
        return [update("orders", order(key, `s${1 + (tick % 3)}`, { tick })), update("items", item(`of-${key}`, key))];
      });
      space.append(changes.flat(), "events/002.jsonl");
    }, 30);
    try {
      let raced = 0;
      await until("eight comparisons have raced the pipeline", async () => {
        const result = await verify(space, raced % 2 ? "a" : "b");
        expect(result).toMatchObject({ differences: [], error: null });
        expect(await exportedRows()).toBeGreaterThanOrEqual(3);
        return result.in_flight > 0 && ++raced === 8;
      });
    } finally {
      clearInterval(feed);
    }
    await settled(space, 5 + 2 * tick);
    expect(await verify(space, "a")).toMatchObject({ differences: [], in_flight: 0, error: null });
  });
});

test("SIGTERM finishes the open window and loads it", async () => {
  const space = await workspace({ window: { interval: "1h", events: 2 } }).map({ s1: "a" });
  // One read takes all three, so the third is in the window that opens when the first has been committed.
  space.append(["o1", "o2", "o3"].map((key) => create("orders", order(key, "s1"))));
  const run = space.start("run");
  await settled(space, 2);
  expect((await run.stop("SIGTERM")).code).toBe(0);
  expect(await keys(space, "a", "orders")).toEqual(["o1", "o2", "o3"]);
  expect((await statusOf(space)).sources).toMatchObject([{ router: null, events: { received: 3 } }]);
});

test("the demo runs twice in one folder, and leaves a folder that is not its own alone", async () => {
  const space = workspace();
  const counts = (text: string) => text.match(/^.*events received in all.*$/gm);
  const first = await space.ok("demo");
  expect(counts(first)).toEqual([expect.stringContaining("parked"), expect.not.stringContaining("parked")]);
  expect(counts(await space.ok("demo"))).toEqual(counts(first));

  space.write("mine/data/notes.txt", "mine");
  expectRefusal(await space.cli("demo", "mine"), 2, /files that the demo did not make/);
  expect(readFileSync(space.path("mine/data/notes.txt"), "utf8")).toBe("mine");
});
