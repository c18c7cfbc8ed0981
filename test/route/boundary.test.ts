import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test, vi } from "vitest";
import { curatedPath, Directory, failedPath, loadPath, rawPath, resolve } from "../../src/index.js";
import { Batch } from "../../src/lake/batch.js";
import { retryBatches } from "../../src/operations/batches.js";
import { replayHeld, showHeld } from "../../src/operations/held.js";
import { binlog, create, item, KDS_TABLES, lsn, order, remove, update } from "../support/events.js";
import { scenario, startScenario } from "./scenario.js";

/** One event for each way of not getting a tenant. */
const unroutable = () => [
  create("items", item("i1", "o9")),
  create("orders", order("o7", null)),
  create("orders", order("o8", "west")),
  create("orders", order("o9", "north"), { name: "bravo" }),
  create("refunds", { id: 1, store_guid: "north" }),
  create("orders", { store_guid: "north" }),
  "{not json",
];

describe("a held record", () => {
  scenario("a quarantine record has every field, and can be replayed from its body", async (p) => {
    const body = JSON.stringify(create("orders", order("o1", "west", { note: "é\n" }), lsn(500)), null, "\t");
    await p.play("null", body);
    const [record] = await p.held();
    expect(record).toEqual({
      id: expect.any(String),
      reason: "missing_store_mapping",
      detail: expect.stringContaining("west"),
      source: "kds",
      source_account_id: "acme",
      store_guid: "west",
      table: "orders",
      key: "o1",
      position: expect.objectContaining(lsn(500)),
      transport: { file: "events.jsonl", line: 2 },
      received_at: expect.stringMatching(/^2027-01-01T00:00:00\.\d+Z$/),
      body,
    });
    expect(await showHeld(p.control, record.id)).toEqual(record);

    const elsewhere = await startScenario({ mappings: [["acme", "west", "co", "t2"]] });
    await elsewhere.play(record.body);
    expect(elsewhere.rows("t2", "orders")).toEqual([order("o1", "west", { note: "é\n" })]);
  });

  scenario(
    "a parked record has the same fields, and says what it waits for",
    async (p) => {
      await p.play(create("orders", order("o1", "west")), create("items", item("i1", "o1"), binlog(40, 2)));
      const [quarantined, parked] = await p.held();
      expect(Object.keys(parked).sort()).toEqual([...Object.keys(quarantined), "retryable", "waiting_for"].sort());
      expect(parked).toMatchObject({ position: binlog(40, 2), body: p.messages[1].body });
    },
    { tables: { ...KDS_TABLES, items: { ...KDS_TABLES.items, schema: "kds" } } },
  );

  scenario("a replay with nothing repaired changes no record and no count", async (p) => {
    const counts = await p.play(...unroutable());
    const records = await p.held();
    expect(await replayHeld(p.control, {})).toBe(6);
    expect(await p.play()).toEqual(counts);
    expect(await p.held()).toEqual(records);
  });
});

scenario("good and bad records in one window split correctly, and the good ones reach the warehouse", async (p) => {
  const mixed = unroutable().flatMap((bad, at) => [
    bad,
    create("orders", order(`good${at}`, at % 2 ? "south" : "north")),
  ]);
  expect(await p.play(...mixed)).toEqual({ routed: 7, parked: 1, quarantined: 6 });
  expect(p.keys("t1", "orders")).toEqual(["good0", "good2", "good4", "good6"]);
  expect(p.keys("t2", "orders")).toEqual(["good1", "good3", "good5"]);
  expect((await p.held()).map(({ reason }) => reason)).toEqual([
    "missing_parent",
    "missing_store",
    "missing_store_mapping",
    "missing_account_mapping",
    "unknown_table",
    "invalid_message",
    "invalid_message",
  ]);
});

describe("an unresolved record", () => {
  scenario("yields no raw, load or curated path, no batch and no warehouse write", async (p) => {
    await p.play(...unroutable());
    expect([...p.lake.objects.keys()]).toEqual([]);
    expect(await p.batches()).toEqual([]);
    expect(p.warehouse.databases.size).toBe(0);
  });

  test("is refused at run time by all that needs a tenant, and so is a look-alike", () => {
    const row = { table: "orders", key: "o1", ownStore: "west", parent: null, standing: "known" } as const;
    const result = resolve(new Directory([], []), "kds", "acme", row);
    for (const tenant of [result, result.tenant, { companyId: "co", tenantId: "t1" }]) {
      for (const path of [rawPath, loadPath, curatedPath, failedPath]) {
        expect(() => path(tenant, "20270101", "file")).toThrow(/mapped tenant/);
      }
      expect(() => new Batch(tenant, "kds")).toThrow(/mapped tenant/);
    }
  });

  test("cannot be given a path, batch or warehouse in code that compiles, while a mapped one can", () => {
    const cwd = fileURLToPath(new URL("fixtures", import.meta.url));
    const tsc = fileURLToPath(new URL("../../node_modules/typescript/bin/tsc", import.meta.url));
    const { stdout } = spawnSync(process.execPath, [tsc, "--pretty", "false"], { cwd, encoding: "utf8" });
    const expected = readFileSync(`${cwd}/unmapped.ts`, "utf8")
      .split("\n")
      .flatMap((line, at) => {
        const error = line.split("; // ")[1];
        return error ? [expect.stringMatching(new RegExp(`^unmapped\\.ts\\(${at + 1},.*${error}`))] : [];
      });
    expect(expected).toHaveLength(10);
    expect(stdout.split("\n").filter((line) => /error TS/.test(line))).toEqual(expected);
  });
});

describe("failed packages appear only for failures after resolution", () => {
  const typed = { tables: { ...KDS_TABLES, orders: { ...KDS_TABLES.orders, columns: { qty: "integer" } } } };
  const packages = (p) => [...p.lake.objects.keys()].filter((path) => path.startsWith("failed/"));

  scenario(
    "a bad value makes none while its row is held, and one in its tenant once it resolves",
    async (p) => {
      await p.play(...unroutable(), create("orders", order("o1", "east", { qty: "many" })));
      expect(packages(p)).toEqual([]);
      await p.map(["acme", "east", "co", "t2"]);
      await p.play(create("orders", order("o2", "east", { qty: 1 })));
      expect(packages(p)).toEqual([expect.stringMatching(/^failed\/company_id=co\/tenant_id=t2\//)]);
      expect(await p.failedRows()).toMatchObject([{ key: "o1", error: expect.stringContaining('"qty"') }]);
      expect(await p.held({ store: "east" })).toEqual([]);
      expect(await p.tenant("t2")).toMatchObject({ state: "ok", failed_rows: 1 });
      expect(p.owners()).toEqual({ o2: "t2" });
    },
    typed,
  );

  scenario(
    "a failed row stops failing when it is corrected, deleted or moved away",
    async (p) => {
      await p.play(...["o1", "o2", "o3", "o4"].map((key) => create("orders", order(key, "north", { qty: "many" }))));
      await p.play(
        update("orders", order("o1", "north", { qty: 1 })),
        remove("orders", { order_guid: "o2" }),
        update("orders", order("o3", "south", { qty: 3 })),
      );
      expect(await p.failedRows()).toMatchObject([{ tenant_id: "t1", key: "o4" }]);
      await retryBatches(p.control);
      expect(await p.play()).toEqual({ routed: 7 });
      expect(await p.tenant("t1")).toMatchObject({ failed_rows: 1 });
      expect(p.owners()).toEqual({ o1: "t1", o3: "t2" });
    },
    typed,
  );

  scenario("a batch that fails whole names its stage and error, and holds up only its tenant", async (p) => {
    const load = p.warehouse.load.bind(p.warehouse);
    const broken = vi.spyOn(p.warehouse, "load");
    broken.mockImplementation((target, work) =>
      target.database === "t1" ? Promise.reject(new Error("out of space")) : load(target, work),
    );
    expect(await p.play(create("orders", order("o1", "north")), create("orders", order("o2", "south")))).toEqual({
      routed: 2,
    });
    expect(p.owners()).toEqual({ o2: "t2" });
    expect(await p.tenant("t1")).toMatchObject({ blocked_reason: "failing", error: "out of space" });
    expect(packages(p).map((path) => JSON.parse(String(p.lake.objects.get(path))))).toMatchObject([
      { tenant_id: "t1", stage: "load", error: "out of space" },
    ]);
    broken.mockRestore();
    await p.play(update("orders", order("o1", "north", { qty: 2 })));
    expect(p.column("t1", "orders", "qty")).toEqual([2]);
    expect(await p.tenant("t1")).toMatchObject({ state: "ok", error: null, pending_batches: 0 });
  });
});

scenario("a message is acknowledged only once its outcome and batch are durable", async (p) => {
  const acknowledged = [];
  p.onAcknowledge = async (cursor) => {
    acknowledged.push([cursor, (await p.status()).events.received]);
  };
  await p.state.run("create trigger full before insert on batch_bodies begin select raise(fail, 'no room'); end");
  await expect(p.play(create("orders", order("o1", "north")))).rejects.toThrow("no room");
  expect([acknowledged, await p.batches(), (await p.status()).events.received]).toEqual([[], [], 0]);
  await p.state.run("drop trigger full");
  expect(await p.play()).toEqual({ routed: 1 });
  expect(acknowledged).toEqual([[1, 1]]);
});

describe("the lake", () => {
  test("has one raw object for each tenant after a short run", async () => {
    const p = await startScenario();
    await p.play(
      ...["north", "south", "north2"].map((store) => create("orders", order(store, store))),
      create("items", item("i1", "north")),
    );
    expect([...p.lake.objects.keys()].sort()).toEqual(
      ["t1", "t2"].map((id) =>
        expect.stringMatching(`^raw/company_id=co/tenant_id=${id}/date=2027-01-01/[^/]+\\.jsonl\\.gz$`),
      ),
    );
  });

  scenario("holds whole rows with their routing evidence, and never a before", async (p) => {
    const { revision } = await p.map(["acme", "west", "co", "t2"]);
    const before = order("o1", "north", { note: "theirs" });
    await p.play({ ...update("orders", order("o1", "west", { qty: 2 }), lsn(500)), before }, remove("orders", before));
    const row = { account: "acme", table: "orders", key: "o1", store: "west" };
    expect(p.rawChanges("t2")).toEqual([
      expect.objectContaining({
        op: "upsert",
        ...row,
        revision,
        position: expect.objectContaining(lsn(500)),
        image: order("o1", "west", { qty: 2 }),
      }),
      { op: "remove", ...row, reason: "delete", position: expect.objectContaining({ lsn: expect.any(Number) }) },
    ]);
    expect(p.lakeText()).not.toContain("theirs");
  });
});
