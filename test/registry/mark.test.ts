import { expect, test, vi } from "vitest";
import { Destinations } from "../../src/delivery/destinations.js";
import { drainTenant } from "../../src/delivery/loader.js";
import { setCompany } from "../../src/operations/company.js";
import { planErasure } from "../../src/operations/erase.js";
import { moveStore } from "../../src/operations/stores.js";
import { BehindMark, Comparison, MarkWatch, requireMark } from "../../src/restore/mark.js";
import { TurnMoved } from "../../src/router/router.js";
import { readMeta } from "../../src/state/meta.js";
import { startScenario } from "../route/scenario.js";
import { create, order } from "../support/events.js";
import { silent } from "../support/pipeline.js";

const move = (p, tenant, history: "keep" | "purge" = "keep") =>
  moveStore(p.control, { source: "kds", store: "north", tenant, history });
const mark = (p) => requireMark(p.state, p.lake);
const marks = (p) => [...p.lake.objects.keys()].filter((path) => path.startsWith("control/"));

/** Copies the state, and gives the way to put the copy back. */
async function backUp({ state }) {
  const tables = (await state.tuples("select name from sqlite_master where type = 'table'")).flat();
  const copies = await Promise.all(tables.map((name) => state.all(`select * from ${name}`)));
  return async () => {
    for (const [at, name] of tables.entries()) {
      await state.run(`delete from ${name}`);
      const [first] = copies[at];
      if (first) await state.insert({ name, columns: Object.keys(first) }, copies[at].map(Object.values));
    }
  };
}

async function restoredAfter(change) {
  const p = await startScenario();
  await mark(p);
  const restore = await backUp(p);
  await change(p);
  await mark(p);
  await restore();
  return p;
}

test.each([
  ["a move", (p) => move(p, "t2")],
  ["a move there and back", async (p) => [await move(p, "t2"), await move(p, "t1")]],
  ["a mapping switched off", (p) => p.map(["acme", "north", "co", "t1", false])],
  ["a tenant switched off", (p) => p.register(["t1"], false)],
  ["a corrected company", (p) => setCompany(p.control, ["t1", "t2"], "other")],
])("a state that has lost %s is refused until that is repeated", async (_, change) => {
  const p = await restoredAfter(change);
  await expect(mark(p)).rejects.toThrow(BehindMark);
  // These take it to the mark's revision, and past it.
  for (const store of ["east", "west"]) {
    await p.map(["another", store, "third", "t3"]);
    await (await Comparison.read(p.state, p.lake)).record();
    await expect(mark(p)).rejects.toThrow(BehindMark);
  }
  await change(p);
  await mark(p);
  expect(marks(p)).toHaveLength(1);
});

test("a purge is missed even if its move is repeated", async () => {
  const p = await restoredAfter((p) => move(p, "t2", "purge"));
  await move(p, "t2");
  await expect(mark(p)).rejects.toThrow(/lost: purge .*store=north from=t1/);
  await move(p, "t2", "purge");
  await mark(p);
});

test("neither tenant of a lost move is erased until that is repeated", async () => {
  const p = await restoredAfter((p) => move(p, "t2"));
  for (const tenant of ["t1", "t2"]) await expect(planErasure(p.control, p.lake, tenant)).rejects.toThrow(BehindMark);
  await move(p, "t2");
  expect(await planErasure(p.control, p.lake, "t1")).toMatchObject({ stores: ["north2"] });
});

test("a file that another program has left among the marks is none", async () => {
  const p = await startScenario();
  await mark(p);
  p.lake.objects.set(marks(p)[0].replace(/[^/]+$/, "Thumbs.db"), Buffer.of(0));
  expect(await Comparison.read(p.state, p.lake)).toMatchObject({ lost: [], damaged: [] });
});

test("a slow writer does not lower the mark", async () => {
  const p = await startScenario();
  const restore = await backUp(p);
  const slow = await Comparison.read(p.state, p.lake);
  await move(p, "t2");
  await mark(p);
  await slow.record();
  expect((await Comparison.read(p.state, p.lake)).lost).toEqual([]);
  await restore();
  await expect(mark(p)).rejects.toThrow(/store=north tenant=t2/);
});

test("a mark that is replaced while it is read is not missed", async () => {
  const p = await restoredAfter((p) => move(p, "t2"));
  vi.spyOn(p.lake, "get").mockResolvedValueOnce(undefined);
  await expect(mark(p)).rejects.toThrow(BehindMark);
});

test("a damaged mark is written again if its name matches the state, and otherwise has to be overruled", async () => {
  const p = await startScenario();
  await mark(p);
  const [path] = marks(p);
  p.lake.objects.set(path, Buffer.from("{"));
  await mark(p);
  expect(JSON.parse(String(p.lake.objects.get(path)))).toMatchObject({ format: 1, revision: 2 });

  p.lake.objects.set(path, Buffer.from("{"));
  await move(p, "t2");
  await expect(mark(p)).rejects.toThrow(`${path} is damaged`);
  await (await Comparison.read(p.state, p.lake)).overrule();
  await mark(p);
});

test("a new state on an old lake has a mark of its own, and leaves the old one", async () => {
  const [old, fresh] = [await startScenario(), await startScenario()];
  await move(old, "t2");
  await mark(old);
  await requireMark(fresh.state, old.lake);
  expect(marks(old)).toHaveLength(2);
  expect(marks(old).at(-1)).toContain((await readMeta(fresh.state)).state_id);
});

test("a loader asks the lake when the revision changes, and not at each load", async () => {
  const p = await startScenario();
  const restore = await backUp(p);
  await move(p, "t2");
  const [watch, list] = [new MarkWatch(p.lake), vi.spyOn(p.lake, "list")];
  for (let load = 0; load < 3; load++) await watch.require(p.state);
  expect(list).toHaveBeenCalledOnce();
  await restore();
  await expect(watch.require(p.state)).rejects.toThrow(BehindMark);
});

test("a router whose state is restored under it starts again from the restored cursor", async () => {
  const p = await startScenario();
  await p.play(create("orders", order("o1", "north")));
  const restore = await backUp(p);
  p.send(create("orders", order("o2", "north")));
  await p.routeWindow();
  await restore();
  await expect(p.routeWindow()).rejects.toThrow(TurnMoved);
  expect(await p.play()).toEqual({ routed: 2 });
});

test("a restored state's waiting batch is not loaded into the former owner's warehouse", async () => {
  const p = await startScenario();
  p.send(create("orders", order("o1", "north")));
  await p.routeWindow();
  const restore = await backUp(p);
  await move(p, "t2");
  await mark(p);
  await restore();
  const destinations = new Destinations(p.lake, new Map([["default", async () => p.warehouse]]), new MarkWatch(p.lake));
  const { state, now } = p;
  const stateId = (await readMeta(state)).state_id;
  const failure = await drainTenant({ state, stateId, destinations, exportEveryMs: undefined, log: silent, now }, "t1");
  expect(failure?.error).toBeInstanceOf(BehindMark);
  expect(p.owners()).toEqual({});
});
