import { readdirSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { expect, test } from "vitest";
import { openDatabase } from "../../src/base/sqlite-driver.js";
import { workspace } from "../support/workspace.js";
import { carryOn, unpack } from "./carry-on.js";
import { EMBEDDED_SETTINGS, fixtureOf, linesOf } from "./installation.js";

async function tablesIn(file: string) {
  const instance = await DuckDBInstance.create(file, {
    access_mode: "read_only",
    autoinstall_known_extensions: "false",
  });
  const connection = await instance.connect();
  const select = async (sql: string) => (await connection.runAndReadAll(sql)).getRowObjectsJS();
  try {
    const tables = {};
    for (const { name } of await select("select table_name as name from duckdb_tables() where name !~ '_cdc_.*'")) {
      tables[name] = await select(`from "${name}"`);
    }
    return tables;
  } finally {
    connection.closeSync();
    instance.closeSync();
  }
}

test("what release 0.1.0 stored in SQLite, DuckDB and files carries on to exact tables", async () => {
  const space = workspace(EMBEDDED_SETTINGS);
  unpack(fixtureOf("embedded"), space);
  await carryOn({
    space,
    settings: EMBEDDED_SETTINGS,
    send: async (source, events) => space.write(`events/${source}/3.jsonl`, linesOf(events)),
    databases: async () => readdirSync(space.path("data/warehouses")).map((name) => basename(name, ".duckdb")),
    tablesOf: (database) => tablesIn(space.path("data/warehouses", `${database}.duckdb`)),
  });
});

test("a credential that release 0.1.0 has delivered is a change of rules, unless the file allows it", async () => {
  const space = workspace(EMBEDDED_SETTINGS);
  unpack(fixtureOf("embedded"), space);
  const state = openDatabase(space.path("data/state.db"));
  state.exec(`update source_rows set image = json_set(image, '$.api_token', 'abc', '$.max_tokens', 5)
    where live = 1 and tenant_id > 0 and scope_id in (select id from scopes where table_name = 'drafts')`);
  state.close();

  expect(await space.cli("run", "--once")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("tables.drafts.allow does not list api_token, which tenants have been given"),
  });
  const { columns } = await space.json("config", "plan");
  expect(columns).toEqual([{ table: "drafts", column: "api_token", change: "goes" }]);
  const { tables } = EMBEDDED_SETTINGS;
  space.configure({ ...EMBEDDED_SETTINGS, tables: { ...tables, drafts: { ...tables.drafts, allow: ["api_token"] } } });
  expect((await space.json("config", "plan")).differences).toEqual([]);
});

test("the changelog's commands upgrade what release 0.1.0 stored, and check asks for the first of them", async () => {
  const space = workspace(EMBEDDED_SETTINGS);
  unpack(fixtureOf("embedded"), space);
  expect(await space.cli("check")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("an earlier release's format"),
  });
  const commands = readFileSync("CHANGELOG.md", "utf8").match(/(?<=^tenant-cdc )[^#\n]+/gm);
  expect(commands).toHaveLength(5);
  // The last would run for good.
  for (const command of commands.slice(0, -1)) await space.ok(...command.trim().split(" "));
});
