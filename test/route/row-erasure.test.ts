import { expect, test } from "vitest";
import {
  planRowErasure,
  type RowSelection,
  readRowErasure,
  startRowErasure,
} from "../../src/operations/row-erasure.js";
import { switchTenant } from "../../src/operations/tenants.js";
import { binlog, create, remove, TOAST, update } from "../support/events.js";
import type { Scenario } from "./rules-change.js";
import { scenario, startScenario } from "./scenario.js";

const settings = {
  tables: {
    people: { key: "id", store: "store", history: true },
    notes: { key: "id", parent: { table: "people", via: "person_id" }, history: true },
    members: { key: "id", store: "store" },
    users: { key: "id", claimed_by: { table: "members", via: "user_id" } },
  },
};
const person = (name: string, store = "north", id = 1) => ({ id, store, name });
const note = (text: string, id = 5) => ({ id, person_id: 1, text });
const TOO_DEEP = JSON.parse(`${"[".repeat(70)}${"]".repeat(70)}`);

const plan = (p: Scenario, selection: Partial<RowSelection> = {}) =>
  planRowErasure(p.control, { table: "people", keys: ["1"], descendants: false, ...selection });

async function erase(p: Scenario, selection?: Partial<RowSelection>) {
  const erasure = await startRowErasure(p.control, await plan(p, selection));
  await p.play();
  const found = await readRowErasure(p.control, erasure);
  return "receipt" in found ? found.receipt : found;
}

/** All that the lake, the warehouses and the state hold. */
async function everything(p: Scenario) {
  const tables = (await p.state.tuples<[string]>("select name from sqlite_master where type = 'table'")).flat();
  const state = await Promise.all(tables.map((table) => p.state.all(`select * from ${table}`)));
  const warehouses = ["t1", "t2"].flatMap((tenant) =>
    Object.keys(settings.tables).map((table) => [p.rows(tenant, table), p.history(tenant, table)]),
  );
  return p.lakeText() + JSON.stringify([state, warehouses]);
}

scenario(
  "an anonymised row keeps only its present values, in each tenant that had it",
  async (p) => {
    const events = [
      create("people", person("Ada Secret")),
      update("people", person("Ada Secret", "south")),
      update("people", person("gone", "south")),
    ];
    await p.play(...events, create("people", person("Bob", "north", 2)));
    expect(await erase(p)).toMatchObject({
      tables: [{ table: "people", rows: 1, deleted: 0 }],
      tenants: ["t1", "t2"],
      erased_by: "test",
    });
    await p.play(...events);
    expect(await everything(p)).not.toContain("Secret");
    expect(p.history("t2", "people")).toMatchObject([{ op: "upsert", name: "gone" }]);
    expect(p.history("t1", "people")).toMatchObject([{ name: "Bob" }]);
    expect(p.rows("t2", "people")).toEqual([person("gone", "south")]);
  },
  settings,
);

scenario(
  "descendants go only if that is asked for, deleted ones too",
  async (p) => {
    await p.play(
      create("people", person("Ada Secret")),
      create("notes", note("her address")),
      remove("notes", { id: 5 }),
      remove("people", { id: 1 }),
    );
    expect(await erase(p)).toMatchObject({ tenants: ["t1"] });
    expect(await everything(p)).not.toContain("Secret");
    expect(await everything(p)).toContain("her address");
    expect(await erase(p, { descendants: true })).toMatchObject({
      tables: [{ table: "people" }, { table: "notes", deleted: 1 }],
    });
    expect(await everything(p)).not.toContain("her address");
  },
  settings,
);

scenario(
  "held events lose them too, and the newest is still delivered",
  async (p) => {
    const invalid = create("people", { ...person("Ada Secret", "west"), deep: TOO_DEEP });
    const valid = update("people", person("Ada Secret", "west"));
    const anonymised = { ...update("people", person("gone", "west")), before: person("Ada Secret", "west") };
    await p.play(invalid, valid, anonymised);
    await erase(p);
    await p.play(invalid, anonymised);
    expect(await everything(p)).not.toContain("Secret");
    await p.map(["acme", "west", "co", "t1"]);
    expect(await p.play()).toEqual({ routed: 1, discarded: 2, duplicate: 2 });
    expect(p.history("t1", "people")).toMatchObject([{ name: "gone" }]);
  },
  settings,
);

scenario(
  "a tenant loses a row whose anonymising event is held",
  async (p) => {
    await p.play(create("people", person("Ada Secret")));
    await p.map(["acme", "north", "co", "t1", false]);
    await p.play(update("people", person("gone")));
    await erase(p);
    expect(await everything(p)).not.toContain("Secret");
    await p.map(["acme", "north", "co", "t1"]);
    await p.play();
    expect(p.rows("t1", "people")).toEqual([person("gone")]);
  },
  settings,
);

scenario(
  "a claimed row is erased where its claim has long ended",
  async (p) => {
    const member = create("members", { id: 1, store: "south", user_id: 9 });
    await p.play(
      create("users", { id: 9, name: "Ada Secret" }),
      member,
      remove("members", { id: 1 }),
      remove("users", { id: 9 }),
    );
    expect(await erase(p, { table: "users", keys: ["9"] })).toMatchObject({ tenants: ["t2"] });
    expect(await everything(p)).not.toContain("Secret");
  },
  settings,
);

scenario(
  "a row whose record and objects have expired still leaves the history",
  async (p) => {
    await p.play(
      create("people", person("Ada Secret")),
      remove("people", { id: 1 }),
      create("people", person("Bob", "north", 2)),
    );
    p.wait(100 * 86_400_000);
    await p.play();
    expect(await erase(p)).toMatchObject({ not_found: 1, tenants: ["t1", "t2"] });
    expect(p.history("t1", "people")).toMatchObject([{ name: "Bob" }]);
  },
  { ...settings, retain: "1d" },
);

scenario(
  "there is no receipt until a paused tenant has followed",
  async (p) => {
    await p.play(create("people", person("Ada Secret")));
    await switchTenant(p.control, "t1", "pause");
    await p.play(remove("people", { id: 1 }));
    expect(await erase(p)).toEqual({ obstacle: expect.stringMatching(/t1 is blocked. It is paused/) });
    await erase(p);
    expect((await p.status()).row_erasures).toHaveLength(1);
    await switchTenant(p.control, "t1", "resume");
    await p.play();
    expect((await p.status()).row_erasures).toEqual([]);
    expect(await everything(p)).not.toContain("Secret");
  },
  settings,
);

test("many keys read each object no more often than one does", async () => {
  const readsFor = async (count: number) => {
    const p = await startScenario(settings);
    const ids = Array.from({ length: 50 }, (_, id) => id);
    await p.play(
      ...ids.map((id) => create("people", person("Secret", "north", id))),
      ...ids.map((id) => remove("people", { id })),
    );
    let reads = 0;
    const { get } = p.lake;
    p.lake.get = (path) => {
      reads++;
      return get.call(p.lake, path);
    };
    await erase(p, { keys: ids.slice(0, count).map(String) });
    return reads;
  };
  expect(await readsFor(50)).toBe(await readsFor(1));
});

test("a key that two accounts have needs the account", async () => {
  const p = await startScenario(settings);
  await p.play(create("people", person("Ada")), create("people", person("Eve"), { name: "zest" }));
  await expect(plan(p)).rejects.toThrow(/more than one source or account/);
  await expect(plan(p, { keys: ["8"] })).rejects.toThrow(/no row of people with the key 8/);
  await expect(plan(p, { keys: ["1", "1.0"], account: "acme" })).rejects.toThrow(/with the key 1.0\. Correct/);
  expect((await plan(p, { account: "acme" })).rows).toMatchObject([{ account: "acme", key: "1" }]);
});

scenario(
  "an earlier version goes from the table even if the newest cannot be loaded",
  async (p) => {
    await p.play(create("people", person("Ada Secret")), update("people", { ...person("gone"), bio: TOAST }));
    expect(p.column("t1", "people", "name")).toEqual(["Ada Secret"]);
    await erase(p);
    expect(await everything(p)).not.toContain("Secret");
  },
  settings,
);

scenario(
  "descendants include those of the key's earlier life",
  async (p) => {
    await p.play(
      create("people", person("Ada")),
      create("notes", note("her address")),
      remove("notes", { id: 5 }),
      remove("people", { id: 1 }),
      create("people", person("gone")),
    );
    expect(await erase(p, { descendants: true })).toMatchObject({ tables: [{ table: "people" }, { table: "notes" }] });
    expect(await everything(p)).not.toContain("her address");
  },
  settings,
);

scenario(
  "under retain, a redelivery is not even held, whether the row expired before or was due to after",
  async (p) => {
    const events = [1, 2].map((id) => create("people", person("Ada Secret", "north", id)));
    await p.play(
      ...events,
      remove("people", { id: 1 }),
      remove("people", { id: 2 }),
      create("people", person("Bob", "north", 3)),
    );
    await erase(p, { keys: ["1"] });
    p.wait(100 * 86_400_000);
    await p.play();
    expect(await erase(p, { keys: ["2"] })).toMatchObject({ not_found: 1 });
    await p.play(...events);
    expect(await everything(p)).not.toContain("Secret");
  },
  { ...settings, retain: "1d" },
);

scenario(
  "the values of a key's expired row go from its tenant's lake, although the key is now another tenant's",
  async (p) => {
    // The stream is read long after its commits, so the record is due to expire well before the raw object.
    p.wait(100 * 86_400_000);
    await p.play(
      create("members", person("Ada Secret")),
      remove("members", { id: 1 }),
      create("members", person("Bob", "north", 2)),
    );
    await p.play();
    await p.play(create("members", person("gone", "south")));
    expect(p.lakeText("t1")).toContain("Secret");
    expect(await erase(p, { table: "members" })).toMatchObject({ tenants: ["t1", "t2"] });
    expect(await everything(p)).not.toContain("Secret");
  },
  { ...settings, retain: "1d" },
);

scenario(
  "a child that may mean another spelling of a deleted key stays parked when that key is erased",
  async (p) => {
    await p.play(
      create("people", { id: "ada", store: "north" }, binlog(10)),
      remove("people", { id: "ada" }, binlog(20)),
      create("people", { id: "ADA", store: "south" }, binlog(30)),
      create("notes", { id: 5, person_id: "ada" }, binlog(40)),
    );
    await erase(p, { keys: ["ada"] });
    await p.play(create("notes", { id: 6, person_id: "ada" }, binlog(50)));
    expect(await p.reasons()).toEqual(["5 missing_parent", "6 missing_parent"]);
    expect(p.rows("t1", "notes")).toEqual([]);
  },
  settings,
);

scenario(
  "with ignore_case, the values of an expired row go although its key is now spelt otherwise",
  async (p) => {
    const named = (id: string, name: string) => create("people", { id, store: "north", name });
    await p.play(named("ada", "Secret in the history"));
    p.wait(100 * 86_400_000);
    await p.play(
      update("people", { id: "ada", store: "north", name: "Secret in the lake" }),
      remove("people", { id: "ada" }),
      named("bob", "Bob"),
    );
    await p.play();
    await p.play(named("ADA", "gone"));
    expect(p.keys("t1", "people")).toEqual(["ADA", "bob"]);
    await erase(p, { keys: ["ada"] });
    expect(await everything(p)).not.toContain("Secret");
    expect(p.history("t1", "people").map(({ name }) => name)).toEqual(["Bob", "gone"]);
  },
  { tables: { ...settings.tables, people: { ...settings.tables.people, ignore_case: true } }, retain: "1d" },
);

scenario(
  "a parked event goes if a later one of its row is invalid",
  async (p) => {
    await p.play(create("notes", note("Secret")), update("notes", { ...note("gone"), deep: TOO_DEEP }));
    await erase(p, { table: "notes", keys: ["5"] });
    expect(await p.reasons()).toEqual(["5 invalid_message"]);
    expect(await everything(p)).not.toContain("Secret");
  },
  settings,
);

scenario(
  "a row that was deleted while it was held leaves neither its held versions nor its key",
  async (p) => {
    const ann = (name: string) => ({ id: "ann@mail", store: "north", name });
    await p.play(create("people", ann("first")));
    await p.map(["acme", "north", "co", "t1", false]);
    await p.play(update("people", ann("second")), remove("people", { id: "ann@mail" }));
    await erase(p, { keys: ["ann@mail"] });
    await p.map(["acme", "north", "co", "t1"]);
    await p.play();
    expect([p.history("t1", "people"), await p.held(), p.lakeText().includes("ann@mail")]).toEqual([[], [], false]);
  },
  settings,
);
