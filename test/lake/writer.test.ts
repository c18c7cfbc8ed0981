import { gunzipSync } from "node:zlib";
import { expect, test, vi } from "vitest";
import { forEachChange } from "../../src/delivery/changes.js";
import { Destinations } from "../../src/delivery/destinations.js";
import { Batch } from "../../src/lake/batch.js";
import { editLines } from "../../src/lake/edit.js";
import { planErasure, readErasure, startErasure } from "../../src/operations/erase.js";
import { moveStore } from "../../src/operations/stores.js";
import { switchTenant } from "../../src/operations/tenants.js";
import { hasRoomForBatches, MAX_UNWRITTEN_BYTES } from "../../src/run/backpressure.js";
import { dueForLake, LakeSchedule } from "../../src/run/lake-schedule.js";
import { addBatches, readBatches } from "../../src/state/batches.js";
import { readLakeBacklog } from "../../src/state/lake-writes.js";
import { readLoad } from "../../src/state/tenant-loads.js";
import { startScenario } from "../route/scenario.js";
import { create, order } from "../support/events.js";
import { silent } from "../support/pipeline.js";

const sale = (key, store = "north") => create("orders", order(key, store, { note: `of-${store}.` }));
const rawObjects = (p) => [...p.lake.objects].filter(([path]) => path.startsWith("raw/")).sort();
const keysInLake = (p, tenant = "t1") => p.rawChanges(tenant).map(({ key }) => key);
const bodies = async (p) => (await p.state.all("select 1 from batch_bodies")).length;
const purge = (p) => moveStore(p.control, { source: "kds", store: "north2", tenant: "t2", history: "purge" });

/** Commits a window for each event, or one for the tasks alone. */
async function route(p, ...events) {
  do {
    p.send(...events.splice(0, 1));
    while (!(await p.routeWindow()));
  } while (events.length > 0);
}

/** Commits a batch of t1 with a row of each table. A table's shape names it. */
async function commit(p, { source = "kds", at = p.now(), tables = ["orders"], key = "k", image = "{}" }) {
  const batch = new Batch((await readLoad(p.state, "t1")).tenant, source);
  const row = { account: "", key, store: "north", image, revision: 1, path: [], position: null };
  for (const table of tables) batch.upsert({ ...row, table, shape: JSON.stringify([{ name: table }]) });
  const sealed = structuredClone(await batch.seal());
  await p.state.transaction((sql) => addBatches(sql, [sealed], at));
}

async function changesOf(p, after = 0) {
  const changes = [];
  const { tenant } = await readLoad(p.state, "t1");
  await forEachChange(p, tenant, await readBatches(p.state, "t1", after, 100), (change) => changes.push(change));
  return changes;
}

/** The end of a run: the schedule writes all that is left. */
function finishRun(p) {
  const schedule = new LakeSchedule({ state: p.state, destinations: new Destinations(p.lake, new Map()), log: silent });
  return schedule.run(AbortSignal.abort(), new AbortController().signal);
}

function failPuts(p, where: RegExp) {
  const put = p.lake.put.bind(p.lake);
  return vi
    .spyOn(p.lake, "put")
    .mockImplementation((path, bytes) => (where.test(path) ? Promise.reject(new Error("denied")) : put(path, bytes)));
}

/** Writes t1's batches, and does something between their being read and their landing. */
async function writeSlowly(p, meanwhile) {
  const put = p.lake.put.bind(p.lake);
  vi.spyOn(p.lake, "put").mockImplementationOnce(async (...late) => {
    await meanwhile();
    return put(...late);
  });
  await p.writeTenant("t1");
}

test("batches load from the state, and then go to the lake as one object", async () => {
  const p = await startScenario();
  await route(p, sale("a"), sale("b"), sale("c"));
  await p.drain("t1");
  expect([p.keys("t1", "orders"), rawObjects(p)]).toEqual([["a", "b", "c"], []]);
  expect((await p.batches()).map(({ raw_object }) => raw_object)).toEqual([null, null, null]);

  await p.writeLake();
  const [[path, object], ...others] = rawObjects(p);
  const header = JSON.parse(gunzipSync(object).toString().split("\n")[0]);
  const batches = await p.batches();
  expect(header).toMatchObject({ source: "kds", batches: batches.map(({ batch }) => ({ id: batch, changes: 1 })) });
  expect(batches.map(({ raw_object }) => raw_object)).toEqual([path, path, path]);
  expect([others, keysInLake(p), await bodies(p)]).toEqual([[], ["a", "b", "c"], 0]);
  expect(await p.tenant("t1")).toMatchObject({ unwritten_bytes: 0, lake_error: null });
});

test("a write whose answer was lost is repeated byte for byte, although more batches have come", async () => {
  const p = await startScenario();
  await route(p, sale("a"), sale("b"));
  const put = p.lake.put.bind(p.lake);
  vi.spyOn(p.lake, "put").mockImplementationOnce((...first) => put(...first).then(() => Promise.reject("lost")));
  await expect(p.writeTenant("t1")).rejects.toBe("lost");
  const [first] = rawObjects(p);
  await route(p, sale("c"));
  await p.writeTenant("t1");
  expect(rawObjects(p)).toEqual([first, expect.anything()]);
  expect(keysInLake(p)).toEqual(["a", "b", "c"]);
});

test("names sort in the order of their lines when the clock goes back", async () => {
  const p = await startScenario();
  for (const [key, day] of Object.entries({ a: 3, b: 3, c: 1, d: 2 })) {
    await commit(p, { key, at: Date.UTC(2027, 0, day) });
    await p.writeLake();
  }
  const lastLines = rawObjects(p).map(([, object]) => gunzipSync(object).toString().trimEnd().split("\n").at(-1));
  expect(lastLines.map((line) => JSON.parse(line).key)).toEqual(["a", "b", "c", "d"]);
});

test("each source has its own objects, and a batch reads the same from the lake as from the state", async () => {
  const p = await startScenario();
  const image = '{"n":9007199254740993.10,"image":{"key":"\\",\\"image\\":\u2028"},"store":1}';
  await commit(p, { tables: ["orders", "items"], image });
  await commit(p, { source: "pos", key: '","store":"\\' });
  await commit(p, { tables: ["bumps", "items", "orders"], image });
  await commit(p, { source: "pos", tables: ["items"] });
  const meaning = async (after) => (await changesOf(p, after)).map(({ line, ...change }) => change);
  const [all, later] = [await meaning(0), await meaning(2)];
  expect(all.map(({ shape }) => shape[0].name)).toEqual(all.map(({ table }) => table));
  expect([all.length, all[0].image, all[2].key]).toEqual([7, image, '","store":"\\']);
  await p.writeLake();
  expect([rawObjects(p).length, await bodies(p)]).toEqual([2, 0]);
  expect([await meaning(0), await meaning(2)]).toEqual([all, later]);
});

test("a batch that goes to the lake after its record was read is found there", async () => {
  const p = await startScenario();
  await route(p, sale("a"));
  const [{ tenant }, batches] = [await readLoad(p.state, "t1"), await readBatches(p.state, "t1", 0, 10)];
  await p.writeLake();
  const keys = [];
  await forEachChange(p, tenant, batches, ({ key }) => keys.push(key));
  expect(keys).toEqual(["a"]);
});

test("an edit can change a line, and its batch keeps count", async () => {
  const p = await startScenario();
  await route(p, sale("a"), sale("b"));
  await p.writeLake();
  const [[, object]] = rawObjects(p);
  const { text } = await editLines(object, ({ key }, line) => (key === "a" ? null : line.replace("of-north", "x")));
  const [header, ...lines] = text
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(header.batches).toMatchObject([{ changes: 0 }, { changes: 1 }]);
  expect(lines).toMatchObject([{ key: "b", image: { note: "x." } }]);
});

test("a paused tenant loads from an object that a purge has rewritten, from the batch at which it stopped", async () => {
  const p = await startScenario();
  await route(p, sale("s1", "north2"), sale("a"));
  await p.drain("t1");
  await switchTenant(p.control, "t1", "pause");
  await route(p, sale("s2", "north2"), sale("b"));
  await purge(p);
  await p.play();
  expect([p.lakeText("t1").includes("of-north2."), await bodies(p)]).toEqual([false, 0]);
  expect((await changesOf(p, 2)).map(({ key }) => key)).toEqual(["b", "s1", "s2"]);
  await switchTenant(p.control, "t1", "resume");
  await p.play();
  expect([p.owners(), keysInLake(p)]).toEqual([{ a: "t1", b: "t1", s1: "t2", s2: "t2" }, ["a", "b"]]);
});

test("a purge waits for a slow writer", async () => {
  const p = await startScenario();
  await route(p, sale("s", "north2"), sale("a"));
  await writeSlowly(p, async () => {
    await purge(p);
    await route(p);
    await p.drain("t1");
    expect((await p.status()).unfinished).toMatchObject([{ kind: "purge", error: null }]);
  });
  await p.play();
  expect([keysInLake(p), (await p.status()).unfinished]).toEqual([["a"], []]);
});

test("an erasure gives no receipt before a slow writer has landed", async () => {
  const p = await startScenario();
  await route(p, sale("a"));
  await writeSlowly(p, async () => {
    await startErasure(p.control, await planErasure(p.control, p.lake, "t1"));
    await route(p);
    await p.drain("t1");
    expect([await readErasure(p.control, "t1"), await bodies(p)]).toEqual([{ stage: "under_way", error: null }, 0]);
  });
  await p.play();
  expect([p.lakeText("t1"), (await readErasure(p.control, "t1")).stage]).toEqual(["", "done"]);
});

test("a writer that froze for longer than a purge waits takes its object away again", async () => {
  const p = await startScenario();
  await route(p, sale("s", "north2"));
  await writeSlowly(p, async () => {
    await p.state.run("update lake_writes set expires_at = 0");
    await purge(p);
    await route(p);
    await p.drain("t1");
    expect((await p.status()).unfinished).toEqual([]);
  });
  expect(p.lakeText("t1")).not.toContain("of-north2.");
});

test("a tenant whose folder fails is still loaded, shows why, and holds up no other", async () => {
  const p = await startScenario();
  const broken = failPuts(p, /tenant_id=t1\//);
  await route(p, sale("a"), sale("b", "south"));
  await finishRun(p);
  await p.drain("t1");
  expect(await p.tenant("t1")).toMatchObject({ state: "ok", pending_batches: 0, lake_error: "denied" });
  expect([rawObjects(p).length, keysInLake(p, "t2")]).toEqual([1, ["b"]]);
  await p.state.run("update tenant_loads set unwritten_bytes = ? where tenant_id = 't1'", [MAX_UNWRITTEN_BYTES]);
  expect(await hasRoomForBatches(p.state)).toBe(true);
  broken.mockRestore();
  await finishRun(p);
  expect([keysInLake(p), (await p.tenant("t1")).lake_error]).toEqual([["a"], null]);
});

test("a run does not end well if it can neither write a batch nor record why", async () => {
  const p = await startScenario();
  await route(p, sale("a"));
  failPuts(p, /./);
  await p.state.run("create trigger broken before update on tenant_loads begin select raise(fail, 'I/O error'); end");
  await expect(finishRun(p)).rejects.toThrow("I/O error");
});

test("routers wait while the state is full, and say why if the whole lake is down", async () => {
  const p = await startScenario();
  await route(p, sale("a"));
  await p.state.run("update tenant_loads set unwritten_bytes = ? where tenant_id = 't1'", [MAX_UNWRITTEN_BYTES]);
  expect(await hasRoomForBatches(p.state)).toBe(false);
  const down = failPuts(p, /./);
  await finishRun(p);
  await expect(hasRoomForBatches(p.state)).rejects.toThrow(/routing waits. denied/);
  down.mockRestore();
  await finishRun(p);
  expect(await hasRoomForBatches(p.state)).toBe(true);
});

test("a tenant is due after a minute, at some megabytes, or when the state is filling", async () => {
  const p = await startScenario();
  await route(p, sale("a"));
  const [one] = await readLakeBacklog(p.state);
  const countDue = (after, ...changes) =>
    dueForLake(
      changes.map((change) => ({ ...one, ...change })),
      one.unwritten_since + after,
    ).length;
  expect([countDue(59_000, {}), countDue(60_000, {}), countDue(60_000, { open_writes: 1 })]).toEqual([0, 1, 0]);
  expect(countDue(0, {}, { unwritten_bytes: 2 ** 24 })).toBe(1);
  expect(countDue(0, {}, { unwritten_bytes: MAX_UNWRITTEN_BYTES })).toBe(2);
  expect(countDue(0, {}, { unwritten_bytes: MAX_UNWRITTEN_BYTES, lake_fault: "tenant", lake_retry_at: 9e15 })).toBe(0);
});

test("at the end of a run, a tenant is due as soon as its batches have loaded", async () => {
  const p = await startScenario();
  await route(p, sale("a"));
  const countDue = async (finishing) => {
    const backlog = await readLakeBacklog(p.state);
    return dueForLake(backlog, backlog[0].unwritten_since, finishing).length;
  };
  expect(await countDue(true)).toBe(0);
  await p.drain("t1");
  expect([await countDue(false), await countDue(true)]).toEqual([0, 1]);
});

test("large batches of several tenants keep their own lines, though their buffers are used again", async () => {
  const p = await startScenario();
  const tenants = await Promise.all(["t1", "t2"].map(async (id) => (await readLoad(p.state, id)).tenant));
  const keysOf = (window, { tenantId }) => Array.from({ length: 1500 }, (_, at) => `${tenantId}-${window}-${at}`);
  const row = { account: "", table: "orders", store: "north", shape: null, revision: 1, path: [], position: null };
  const image = JSON.stringify({ note: "é".repeat(300) });
  for (const window of [1, 2, 3]) {
    const batches = tenants.map((tenant) => ({ batch: new Batch(tenant, "kds"), keys: keysOf(window, tenant) }));
    for (let at = 0; at < 1500; at++)
      for (const { batch, keys } of batches) batch.upsert({ ...row, key: keys[at], image });
    for (const { batch, keys } of batches) {
      const lines = gunzipSync((await batch.seal()).lines)
        .toString()
        .trimEnd()
        .split("\n");
      expect(lines.map((line) => JSON.parse(line).key)).toEqual(keys);
    }
  }
});
