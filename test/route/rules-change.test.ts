import { describe, expect, test } from "vitest";
import { applyConfig } from "../../src/operations/config-apply.js";
import { copyForChanges } from "../../src/operations/config-copy.js";
import { planConfig } from "../../src/operations/config-plan.js";
import { moveStore } from "../../src/operations/stores.js";
import { readChanges } from "../../src/router/setup-changes.js";
import { readAudit } from "../../src/state/audit.js";
import { openScratchState } from "../../src/state/open.js";
import { create, remove, update } from "../support/events.js";
import { changeRules, loaded, type Scenario } from "./rules-change.js";
import { scenario, startScenario } from "./scenario.js";

const own = { key: "id", store: "store" };
const under = (table: string, via: string, more = {}) => ({ key: "id", parent: { table, via, ...more } });
const claimed = (table: string, via: string) => ({ key: "id", claimed_by: { table, via } });

const DESK = { tickets: own, contacts: own, notes: under("tickets", "on"), files: under("notes", "note") };
const BY_CONTACT = { ...DESK, notes: under("contacts", "on") };
const desk = () => [
  create("tickets", { id: 1, store: "north", shop: "south" }),
  create("contacts", { id: 1, store: "south" }),
  create("notes", { id: 1, on: 1, private: true, text: "the-note" }),
  create("files", { id: 1, note: 1, text: "the-file" }),
];
const MOVED = ["t1 tickets 1", "t2 contacts 1", "t2 files 1", "t2 notes 1"];

const TEAM = { members: own, users: claimed("members", "user"), avatars: under("users", "user", { all_owners: true }) };
const team = () => [
  ...[1, 2].flatMap((id) => [create("users", { id, name: `user-${id}` }), create("avatars", { id, user: id })]),
  create("members", { id: 1, store: "north", user: 1, boss: 2 }),
  create("members", { id: 2, store: "south", user: 2, boss: 2 }),
];
const of = (p: Scenario, table: string) => loaded(p).filter((row) => row.includes(` ${table} `));

const onDesk = (name: string, body: (p: Scenario) => Promise<void>) =>
  scenario(name, (p) => p.play(...desk()).then(() => body(p)), { tables: DESK });
const onTeam = (name: string, body: (p: Scenario) => Promise<void>) =>
  scenario(name, (p) => p.play(...team()).then(() => body(p)), { tables: TEAM });

describe("a change of", () => {
  onDesk("parent moves the rows and their descendants, and keeps their history", async (p) => {
    const plan = await changeRules(p, BY_CONTACT);
    expect(plan.differences).toEqual([{ source: "kds", table: "notes", part: "parent" }]);
    expect(loaded(p)).toEqual(MOVED);
    expect(p.lakeText("t1")).toContain("the-note");
    await p.play(update("contacts", { id: 1, store: "north" }), update("tickets", { id: 1, store: "south" }));
    expect(of(p, "files")).toEqual(["t1 files 1"]);
  });

  onDesk("parent purges only what a tenant loses", async (p) => {
    await changeRules(p, BY_CONTACT, "purge");
    expect(p.lakeText("t1")).not.toMatch(/the-note|the-file/);
    expect(p.rawChanges("t1").map(({ table }) => table)).toEqual(["tickets"]);
    expect(p.lakeText("t2")).toMatch(/the-note.*the-file/s);
  });

  onDesk("store moves the whole family", async (p) => {
    await changeRules(p, { ...DESK, tickets: { key: "id", store: "shop" } });
    expect(loaded(p).filter((row) => row.startsWith("t1"))).toEqual([]);
    expect(loaded(p)).toHaveLength(4);
  });

  onDesk("where takes rows away, and its removal gives them back", async (p) => {
    const plan = await changeRules(p, { ...DESK, notes: { ...DESK.notes, where: { private: false } } }, "purge");
    expect([plan.unowned, loaded(p)]).toEqual([[], ["t1 tickets 1", "t2 contacts 1"]]);
    expect(p.lakeText()).not.toMatch(/the-note|the-file/);
    await changeRules(p, DESK);
    expect(p.column("t1", "files", "text")).toEqual(["the-file"]);
  });

  onDesk("shared gives a table to everyone, and takes it back", async (p) => {
    await changeRules(p, { ...DESK, contacts: { key: "id", shared: true } });
    expect(of(p, "contacts")).toEqual(["t1 contacts 1", "t2 contacts 1"]);
    await changeRules(p, DESK, "purge");
    expect(of(p, "contacts")).toEqual(["t2 contacts 1"]);
    expect(p.lakeText("t1")).not.toContain("contacts");
  });

  onTeam("claimed_by follows the new claims, and purges the old", async (p) => {
    await changeRules(p, { ...TEAM, users: claimed("members", "boss") }, "purge");
    expect([of(p, "users"), of(p, "avatars")]).toEqual([
      ["t1 users 2", "t2 users 2"],
      ["t1 avatars 2", "t2 avatars 2"],
    ]);
    expect(p.lakeText()).not.toContain("user-1");
  });

  onTeam("claimed_by leaves a row with a tenant that has it under both rules", async (p) => {
    await p.play(create("members", { id: 3, store: "north", user: 2, boss: 1 }));
    const { tenants } = await changeRules(p, { ...TEAM, users: claimed("members", "boss") });
    expect(tenants).toEqual([]);
  });

  onTeam("claimed_by that goes with its claiming table purges what that had claimed", async (p) => {
    const { members, ...rest } = TEAM;
    await changeRules(p, { ...rest, seats: own, users: claimed("seats", "user") }, "purge");
    expect(loaded(p)).toEqual([]);
    expect(p.lakeText()).not.toContain("user-");
  });

  scenario(
    "ignore_case joins children to a parent that is spelt otherwise, and parts them again",
    async (p) => {
      await p.play(create("tickets", { id: "abc", store: "north" }), create("notes", { id: 1, on: "ABC" }));
      await changeRules(p, { ...DESK, tickets: { ...own, ignore_case: true } });
      expect(of(p, "notes")).toEqual(["t1 notes 1"]);
      const { unowned } = await changeRules(p, DESK);
      expect(unowned).toEqual([{ source: "kds", table: "notes", reason: "missing_parent", rows: 1 }]);
      expect(of(p, "notes")).toEqual([]);
    },
    { tables: DESK },
  );

  onDesk("direction makes a parent its child's child", async (p) => {
    await p.play(
      update("notes", { id: 1, on: 1, store: "south" }),
      update("tickets", { id: 1, store: "north", note: 1 }),
    );
    await p.play(create("notes", { id: 2, on: 1 }), remove("notes", { id: 2 }));
    await changeRules(p, { ...DESK, notes: own, tickets: under("notes", "note") });
    expect(loaded(p)).toEqual(["t2 contacts 1", "t2 files 1", "t2 notes 1", "t2 tickets 1"]);
  });

  onDesk("key is refused by plan and apply as by run", async (p) => {
    p.reconfigure({ tables: { ...DESK, files: { ...DESK.files, key: "text" } } });
    const refusal = await p.play().catch((error) => error);
    expect(refusal.message).toContain("tables.files.key");
    await expect(planConfig(p.control)).rejects.toThrow(refusal);
    await expect(applyConfig(p.control, "keep")).rejects.toThrow(refusal);
  });
});

describe("a table", () => {
  scenario(
    "that is claimed can be added by a run, while its claiming table has rows",
    async (p) => {
      await p.play(...team());
      p.reconfigure({ tables: TEAM });
      const { tenants } = await planConfig(p.control);
      expect(tenants.map(({ gains }) => gains)).toEqual([1, 1, 1, 1]);
      expect(await p.play()).not.toHaveProperty("quarantined");
      expect(of(p, "avatars")).toEqual(["t1 avatars 1", "t2 avatars 2"]);
    },
    { tables: { members: own } },
  );

  onDesk("that is removed can come back with another key", async (p) => {
    const { files, ...rest } = DESK;
    await p.play(create("files", { id: 2, note: 9 }));
    const plan = await changeRules(p, rest);
    expect(plan.removed_tables).toEqual([{ source: "kds", table: "files" }]);
    expect([of(p, "files"), await p.reasons()]).toEqual([[], []]);
    p.reconfigure({ tables: { ...rest, files: { ...files, key: "text" } } });
    await p.play(create("files", { id: 7, note: 1, text: "1" }), create("files", { id: 8, note: 1, text: "b" }));
    expect(of(p, "files")).toEqual(["t1 files 1", "t1 files b"]);
  });

  onDesk("that is removed is not moved first, and a purge takes its deleted rows too", async (p) => {
    await p.play(create("files", { id: 2, note: 1, text: "the-deleted" }), remove("files", { id: 2 }));
    const { files, ...rest } = BY_CONTACT;
    await changeRules(p, rest, "purge");
    expect(p.lakeText()).not.toMatch(/"files"|the-deleted/);
  });
});

describe("under new rules", () => {
  onDesk("held rows are released, and rows with no owner leave and come back with their parent", async (p) => {
    await p.play(create("contacts", { id: 2, store: "south" }), create("notes", { id: 2, on: 2 }));
    await p.play(create("tickets", { id: 3, store: "north" }), create("notes", { id: 3, on: 3 }));
    const { unowned } = await changeRules(p, BY_CONTACT);
    expect(unowned).toEqual([{ source: "kds", table: "notes", reason: "missing_parent", rows: 1 }]);
    expect([of(p, "notes"), await p.reasons()]).toEqual([["t2 notes 1", "t2 notes 2"], []]);
    await p.play(create("contacts", { id: 3, store: "south" }));
    expect(of(p, "notes")).toContain("t2 notes 3");
  });

  onDesk("a held row leaves the tenant that had its earlier version", async (p) => {
    await p.play(update("notes", { id: 1, on: 9 }));
    await changeRules(p, BY_CONTACT, "purge");
    expect([of(p, "notes"), of(p, "files"), await p.reasons()]).toEqual([[], [], ["1 missing_parent"]]);
    expect(p.lakeText()).not.toMatch(/the-note|the-file/);
  });

  onDesk("a deleted row keeps its last owner, and so do its children", async (p) => {
    await p.play(remove("notes", { id: 1 }));
    await changeRules(p, BY_CONTACT);
    expect([of(p, "notes"), of(p, "files")]).toEqual([[], ["t1 files 1"]]);
  });

  onDesk("two changes that cancel out deliver nothing", async (p) => {
    const lake = p.lakeText("t2");
    const notes = { ...DESK.notes, where: { private: false } };
    await changeRules(p, { ...DESK, tickets: { key: "id", store: "shop" }, notes });
    expect(p.lakeText("t2").slice(lake.length)).not.toMatch(/the-note|the-file/);
  });
});

describe("config apply", () => {
  onDesk("is audited, shows in the status, and is refused until it is carried out", async (p) => {
    const isChanging = async () => (await p.status()).sources[0].changing_rules;
    p.reconfigure({ tables: BY_CONTACT });
    const applied = await applyConfig(p.control, "purge");
    expect(await isChanging()).toBe(true);
    await expect(applyConfig(p.control, "keep")).rejects.toThrow("still being carried out");
    await p.play();
    expect(await isChanging()).toBe(false);
    expect((await applyConfig(p.control, "keep")).sources).toEqual([]);
    const entries = [];
    for await (const { detail } of readAudit(p.state, ["config apply"])) entries.push(detail);
    expect(entries).toEqual([applied]);
  });

  test.each([0, 1, 2, 3, 4, 5, 6])("still purges if a run adds a claimed table after %i steps", async (steps) => {
    const p = await startScenario({ tables: DESK });
    p.goStepwise();
    await p.play(...desk(), create("users", { id: 1 }));
    p.reconfigure({ tables: BY_CONTACT });
    await applyConfig(p.control, "purge");
    for (let step = 0; step < steps; step++) await p.routeWindow();
    p.reconfigure({ tables: { ...BY_CONTACT, users: claimed("notes", "on") } });
    await p.play();
    expect(loaded(p)).toEqual([...MOVED, "t2 users 1"]);
    expect(p.lakeText("t1")).not.toMatch(/the-note|the-file|users/);
  });

  onDesk("removes a source that has left the configuration", async (p) => {
    const config = { ...p.config, sources: new Map() };
    const plan = await planConfig({ ...p.control, config });
    expect([plan.removed_sources, plan.tenants.map(({ loses }) => loses)]).toEqual([["kds"], [1, 1, 1, 1]]);
    await applyConfig({ ...p.control, config }, "purge");
    p.config = config;
    await p.play();
    expect([loaded(p), p.rawChanges("t1")]).toEqual([[], []]);
  });
});

describe("config plan", () => {
  onDesk("does not count what an earlier command has left to do, and changes nothing", async (p) => {
    await moveStore(p.control, { source: "kds", store: "north", tenant: "t2", history: "keep" });
    p.reconfigure({ tables: { ...DESK, files: { ...DESK.files, where: { text: "other" } } } });
    const changes = () => p.state.tuples("select total_changes()");
    const before = await changes();
    expect((await planConfig(p.control)).tenants).toEqual([{ tenant_id: "t2", table: "files", gains: 0, loses: 1 }]);
    expect(await changes()).toEqual(before);
  });

  test("copies the tables concerned and no others, in pages, large images included", async () => {
    const p = await startScenario({ tables: DESK });
    const files = Array.from({ length: 2500 }, (_, at) => create("files", { id: at + 2, note: 1 }));
    await p.play(...desk(), ...files, update("notes", { id: 1, on: 1, private: true, text: "x".repeat(10_000) }));
    const tables = { ...DESK, notes: { ...DESK.notes, where: { private: false } } };
    p.reconfigure({ tables });
    const copy = await openScratchState();
    await copyForChanges(p.state, copy, await readChanges(p.state, p.config, true));
    const text = "select table_name, count(*) from source_rows join scopes on scopes.id = scope_id group by 1";
    expect(Object.fromEntries(await copy.tuples(text))).toEqual({ files: 2501, notes: 1, tickets: 1 });
    await copy.close();
    expect((await changeRules(p, tables)).tenants.map(({ loses }) => loses)).toEqual([2501, 1]);
  });
});
