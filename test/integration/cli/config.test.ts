import { existsSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { openSqlite } from "../../../src/state/sqlite.js";
import { expectRefusal, filesIn, filesWith, keys, select, settled, statusOf } from "../../cli/support.js";
import { startPostgres } from "../../servers/postgres.js";
import { create, update } from "../../support/events.js";
import { until, workspace } from "../../support/workspace.js";

const own = { key: "id", store: "store" };
const WRONG = { tickets: own, contacts: own, notes: { key: "id", parent: { table: "tickets", via: "on_id" } } };
const RIGHT = { ...WRONG, notes: { key: "id", parent: { table: "contacts", via: "on_id" } } };
const note = (id: number, more = {}) => ({ id, on_id: 1, text: `for-t2-${id}`, ...more });
const MOVES = [
  { tenant_id: "t1", table: "notes", gains: 0, loses: 1 },
  { tenant_id: "t2", table: "notes", gains: 1, loses: 0 },
];

async function desk(settings = {}) {
  const space = await workspace({ ...settings, tables: WRONG }).map({ north: "t1", south: "t2" });
  space.append([
    create("tickets", { id: 1, store: "north" }),
    create("contacts", { id: 1, store: "south" }),
    create("notes", note(1)),
  ]);
  return space;
}

test("plan writes nothing and leaves nothing, and apply wants one choice of history", async () => {
  const empty = workspace();
  expect((await empty.json("config", "plan")).tenants).toEqual([]);
  expect(existsSync(empty.path("data"))).toBe(false);

  const space = await desk();
  await space.ok("run", "--once");
  expect(await space.ok("config", "plan")).toContain("are the ones in force");
  space.configure({ tables: RIGHT });
  const files = () => filesIn(space.path("data")).map((file) => [file, readFileSync(file, "base64")]);
  const before = files();
  expect(await space.ok("config", "plan")).toMatch(/tables.notes.parent changes.*t1 +notes +0 +1\nt2 +notes +1 +0/s);
  expect([files(), filesIn(space.path("tmp"))]).toEqual([before, []]);

  expectRefusal(await space.cli("config", "apply"), 2, /--keep-history.*--purge-history/);
  expectRefusal(await space.cli("config", "apply", "--keep-history", "--purge-history"), 2, /cannot be used with/);
  await space.ok("config", "apply", "--keep-history");
  expect(await space.ok("status")).toContain("has a change of rules to carry out");
  expectRefusal(await space.cli("config", "apply", "--keep-history"), 2, /still being carried out/);
});

test("plan does not migrate a state of an earlier format", async () => {
  const space = workspace();
  space.write("data/state.db", "");
  const state = await openSqlite(space.path("data/state.db"));
  await state.run("create table meta as select 1 as format");
  expectRefusal(await space.cli("config", "plan"), 1, /earlier release's format/);
  expect(await state.tuples("select format from meta")).toEqual([[1]]);
  await state.close();
});

test("a source that has left the configuration leaves the warehouses", async () => {
  const space = await desk();
  await space.ok("run", "--once");
  space.write("other/001.jsonl", "");
  space.configure({ sources: { other: { type: "file", path: "./other" } }, tables: WRONG });
  expect((await space.json("config", "apply", "--purge-history")).removed_sources).toEqual(["kds"]);
  await space.ok("run", "--once");
  expect([await keys(space, "t1", "notes"), await keys(space, "t2", "contacts")]).toEqual([[], []]);
  expect(Object.keys(await filesWith(space, /for-t2/)).filter((name) => !name.startsWith("state.db"))).toEqual([]);
});

describe.each(["SQLite", "PostgreSQL"])("beside a running pipeline, with a %s state", (kind) => {
  let server: Awaited<ReturnType<typeof startPostgres>> | undefined;
  beforeAll(async () => {
    if (kind === "PostgreSQL") server = await startPostgres();
  });
  afterAll(() => server?.stop());

  test("apply moves and purges the rows, and later loads have the new columns", async () => {
    const settings = { state: await server?.createDatabase("state"), window: { interval: "200ms" } };
    const space = await desk(settings);
    const pipeline = space.start("run");
    await settled(space, 3);
    space.configure({ ...settings, tables: { ...RIGHT, notes: { ...RIGHT.notes, columns: { due: "date" } } } });
    expect((await space.json("config", "plan")).tenants).toEqual(MOVES);
    await space.ok("config", "apply", "--purge-history");
    space.append([update("notes", note(1, { due: 1 })), create("notes", note(2))]);
    await until("the old lines are retracted", async () => (await statusOf(space)).retracted === 1);
    await settled(space, 5);
    expect((await pipeline.stop()).code).toBe(0);

    expect(await keys(space, "t1", "notes")).toEqual([]);
    expect(await select(space, "t2", "select due::text from notes order by id")).toEqual([["1970-01-02"], [null]]);
    expect(Object.keys(await filesWith(space, /for-t2/)).filter((name) => name.includes("t1"))).toEqual([]);
    await space.ok("verify");
  });
});
