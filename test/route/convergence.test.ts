import fc from "fast-check";
import { expect, test } from "vitest";
import { change, KDS_TABLES } from "../support/events.js";
import { startScenario } from "./scenario.js";

const TENANT_OF = { north: "t1", north2: "t1", south: "t2", late1: "t1", late2: "t2" };
const TABLES = Object.keys(KDS_TABLES);

const write = fc.record({
  table: fc.constantFrom(...TABLES),
  id: fc.nat(2),
  store: fc.constantFrom(...Object.keys(TENANT_OF)),
  inherits: fc.boolean(),
  parentId: fc.nat(2),
  deletes: fc.nat(4).map((draw) => draw === 0),
});

/**
 * A source database in which a key never changes its store or parent, so that every value has one rightful tenant
 * however the tables interleave.
 */
function model(writes) {
  const places = new Map();
  const live = new Map();
  const streams = TABLES.map(() => []);
  for (const [at, { table, id, store, inherits, parentId, deletes }] of writes.entries()) {
    const { key, parent } = KDS_TABLES[table];
    const name = `${table}-${id}`;
    if (!places.has(name)) {
      const parentName = `${parent?.table}-${parentId}`;
      const above = inherits ? places.get(parentName) : undefined;
      const columns = { [key]: name, store_guid: above ? null : store, ...(parent && { [parent.via]: parentName }) };
      places.set(name, { tenant: above?.tenant ?? TENANT_OF[store], columns });
    }
    const { tenant, columns } = places.get(name);
    const row = { ...columns, mark: `for-${tenant}-${at}` };
    const op = live.has(name) ? (deletes ? "d" : "u") : "c";
    streams[TABLES.indexOf(table)].push(change(op, table, op === "d" ? { [key]: name, store_guid: "south" } : row));
    if (op === "d") live.delete(name);
    else live.set(name, { tenant, table, row });
  }
  return { streams, live };
}

/** Keeps each table's order. A rewind sends its last few events again. */
function interleave(streams, turns) {
  const next = streams.map(() => 0);
  const events = [];
  for (const { stream, rewind } of turns) {
    next[stream] = Math.max(0, next[stream] - rewind);
    if (next[stream] < streams[stream].length) events.push(streams[stream][next[stream]++]);
  }
  return [
    ...events,
    ...streams
      .map((stream, at) => stream.slice(next[at]))
      .reverse()
      .flat(),
  ];
}

test("any order across tables, with redeliveries and late mappings, converges with no value in a wrong tenant", async () => {
  const turn = fc.record({ stream: fc.nat(TABLES.length - 1), rewind: fc.constantFrom(0, 0, 0, 0, 1, 3) });
  const property = fc.asyncProperty(
    fc.array(write, { minLength: 10, maxLength: 40, size: "max" }),
    fc.array(turn, { maxLength: 60, size: "max" }),
    fc.tuple(fc.nat(30), fc.nat(30)),
    fc.constantFrom(2, 7, 1000),
    async (writes, turns, mapAfter, windowSize) => {
      const { streams, live } = model(writes);
      const events = interleave(streams, turns);
      const p = await startScenario();
      p.limits = { ...p.limits, events: windowSize, pageSize: windowSize };
      for (const [at, store] of ["late1", "late2"].entries()) {
        await p.play(...events.splice(0, mapAfter[at]));
        await p.map(["acme", store, "co", TENANT_OF[store]]);
      }
      const { duplicate = 0, parked, quarantined } = await p.play(...events);
      expect([duplicate, parked, quarantined]).toEqual([p.messages.length - writes.length, undefined, undefined]);
      for (const [tenant, other] of [
        ["t1", "t2"],
        ["t2", "t1"],
      ]) {
        expect(p.lakeText(tenant)).not.toContain(`for-${other}`);
        for (const table of TABLES) {
          const rows = [...live.keys()].sort().map((name) => live.get(name));
          expect(p.rows(tenant, table)).toEqual(
            rows.filter((one) => one.tenant === tenant && one.table === table).map(({ row }) => row),
          );
        }
      }
    },
  );
  await fc.assert(property, { seed: 15, numRuns: 80 });
});
