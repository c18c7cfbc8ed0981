import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { UsageError } from "../../../src/base/errors.js";
import { readDatabase } from "../../../src/check/database.js";
import { probeKeys } from "../../../src/check/keys.js";
import { probePolicies } from "../../../src/check/policies.js";
import { startMariadb } from "../../servers/mariadb.js";
import { initialised } from "./support.js";

let server: Awaited<ReturnType<typeof startMariadb>>;
beforeAll(async () => {
  server = await startMariadb();
  await server.query("create user reader@'127.0.0.1' identified by 'xyzzy'");
});
afterAll(() => server.stop());

const BOARDS = `
  create table workspaces (id int primary key, owner_id int);
  create table boards (id int primary key, Workspace_Id int not null,
    foreign key (Workspace_Id) references workspaces (id) on delete cascade);
  create table cards (board_id int, number int, primary key (number, board_id),
    foreign key (board_id) references boards (id) on delete cascade);`;

let databases = 0;
/** Connects as a user who may only SELECT, as Debezium's does. */
async function run(sql) {
  const name = `boards_${++databases}`;
  await server.query(`create database ${name}; grant select on ${name}.* to reader@'127.0.0.1'`);
  await server.query(BOARDS + sql, name);
  return { name, ...(await initialised(`mysql://reader:xyzzy@127.0.0.1:${server.port}/${name}`, "workspace_id")) };
}

describe("init on MariaDB", () => {
  test("follows cascades, since they are not logged", async () => {
    const { name, routes, notes, tables, connector, everything } = await run(`
      create table \`to.do\`\`s\` (id int primary key, b int not null, n int not null,
        constraint \`ON DELETE CASCADE\` foreign key (n, b) references cards (number, board_id));
      create table labels (id int primary key, workspace_id int not null, board_id int not null,
        foreign key (workspace_id) references workspaces (id) on delete cascade,
        foreign key (board_id) references boards (id) on delete cascade);
      alter table workspaces add foreign key (owner_id) references boards (id);`);
    const cascade = (table, via) => ({ table, via: [via], on_delete: "cascade" });
    expect(routes).toEqual({
      workspaces: { key: ["id"], store: "id" },
      boards: { key: ["id"], store: "Workspace_Id", parent: cascade("workspaces", "Workspace_Id") },
      cards: { key: ["number", "board_id"], parent: cascade("boards", "board_id") },
      labels: { key: ["id"], store: "workspace_id", parent: cascade("boards", "board_id") },
      "to.do`s": { key: ["id"], parent: { table: "cards", via: ["n", "b"] } },
    });
    expect(notes).toEqual({});
    expect(tables.get("cards")?.schema).toEqual([name]);
    expect(connector["connector.class"]).toMatch(/MariaDbConnector$/);
    expect(connector).toMatchObject({
      "enable.time.adjuster": "false",
      "event.converting.failure.handling.mode": "fail",
    });
    expect(everything).not.toContain("xyzzy");
  });

  test("warns of a parent key that is changed unlogged", async () => {
    const { name, notes } = await run(`
      create table lanes (code int primary key, workspace_id int not null);
      create table slots (id int primary key, lane int not null,
        foreign key (lane) references lanes (code) on delete cascade on update cascade);`);
    expect(notes).toEqual({ [`${name}.slots`]: expect.stringMatching(/ON UPDATE CASCADE/) });
  });

  test("sets ignore_case from the collation, and notes where the two still differ", async () => {
    const keyed = (name, type) => `create table ${name} (code ${type} primary key, workspace_id int not null);
      create table ${name}_uses (id int primary key, code ${type} not null, foreign key (code) references ${name} (code));`;
    const { name, tables, notes } = await run(`
      ${keyed("general", "varchar(9) collate utf8mb4_general_ci")}
      ${keyed("unpadded", "varchar(9) collate utf8mb4_general_nopad_ci")}
      ${keyed("padded", "varchar(9) collate utf8mb4_bin")}
      ${keyed("exact", "varchar(9) collate utf8mb4_nopad_bin")}
      ${keyed("guids", "char(36) collate utf8mb4_general_ci")}
      create table mixed (a varchar(9) collate utf8mb4_general_ci, b varchar(9) collate utf8mb4_bin,
        workspace_id int not null, primary key (a, b));`);
    const ignoring = [...tables].filter(([, { ignoreCase }]) => ignoreCase).map(([table]) => table);
    expect(ignoring.sort()).toEqual(["general", "guids", "unpadded"]);
    expect(notes).toEqual({
      [`${name}.general`]: expect.stringMatching(/^The database may match code .* accents/),
      [`${name}.unpadded`]: expect.stringMatching(/trailing spaces.*\n.*accents/),
      [`${name}.padded`]: expect.stringMatching(/end spaces/),
    });
  });

  test("proposes parents for a pair from its rows or its enum, and a unique key for a table that has no other", async () => {
    const { accepted, routes } = await run(`
      create table \`st.a\`\`rs\` (id int primary key, item_type varchar(40) not null, item_id int not null);
      insert into \`st.a\`\`rs\` values (1, 'App\\\\Models\\\\Board', 1);
      create table flags (id int primary key, item_type enum('board', 'it''s', 'workspace'), item_id int);
      create table watchers (board_id int not null, person int not null, unique (board_id, person));
      create table moves (id int primary key, a int, b int,
        foreign key (a) references boards (id) on delete cascade, foreign key (b) references boards (id));`);
    expect(Object.keys(routes).sort()).toEqual(["boards", "cards", "workspaces"]);
    const tables = accepted();
    const types = (table) => tables.get(table)?.parents.map(({ table, when }) => [table, when?.[0][1]]);
    expect(types("st.a`rs")).toEqual([["boards", ["App\\Models\\Board"]]]);
    expect(types("flags")).toEqual([
      ["boards", ["board"]],
      ["workspaces", ["workspace"]],
    ]);
    expect(tables.get("watchers")).toMatchObject({ key: ["board_id", "person"], parents: [{ table: "boards" }] });
    expect(tables.get("moves")?.parents).toEqual([
      { table: "boards", via: ["a"] },
      { table: "boards", via: ["b"] },
    ]);
  });

  test("lets check refuse a key that a minimal row image lacks", async () => {
    const { name } = await run("");
    const tables = (key) => new Map([["boards", { key }]]);
    const probe = async (key) => probeKeys(await readDatabase(tables(key), server.url(name)));
    expect(await probe(["Workspace_Id"])).toMatch(/carry the key in 1 table/);
    await server.query("set global binlog_row_image = 'MINIMAL'");
    onTestFinished(async () => void (await server.query("set global binlog_row_image = 'FULL'")));
    expect(await probe(["id"])).toMatch(/carry the key in 1 table/);
    await expect(probe(["Workspace_Id"])).rejects.toThrow("SET GLOBAL binlog_row_image = 'FULL';");
  });

  test("leaves out secret columns and tables, and keeps the cascade in a table's proposal", async () => {
    const { name, tables, report, undecided, accepted } = await run(`
      create table mailers (id int primary key, workspace_id int not null, smtp_password varchar(99), config json,
        otp tinyint(1), auth enum('plain', 'login'), signing_key varbinary(32));
      create table personal_access_tokens (id int primary key, workspace_id int not null, token char(64), name text,
        foreign key (workspace_id) references workspaces (id) on delete cascade);`);
    expect(tables.get("mailers")?.policy.include).toEqual(["auth", "id", "otp", "workspace_id"]);
    expect(report.withheld.map(({ column }) => column)).toEqual(["smtp_password", "config", "signing_key"]);
    expect(Object.keys(undecided)).toEqual([`${name}.personal_access_tokens`]);
    expect(accepted().get("personal_access_tokens")).toMatchObject({
      store: "workspace_id",
      parents: [{ table: "workspaces", on_delete: "cascade" }],
      policy: { include: ["id", "name", "workspace_id"] },
    });
  });

  test("lets check match a policy's names as events spell them", async () => {
    const { name, tables } = await run("");
    const probe = async (tables) => probePolicies(await readDatabase(tables, server.url(name)));
    const boards = (policy) => new Map([["boards", { policy }]]);
    expect(await probe(tables)).toBe("every name is a column, in 3 table(s)");
    expect(await probe(boards({ exclude: ["workspace_id"] }))).toMatch(/^every name/);
    expect(await probe(boards({ include: ["workspace_id"] }))).toMatch(/under include. Did you mean Workspace_Id\?/);
    await expect(probe(boards({ hash: ["workspace"] }))).rejects.toThrow(/no column workspace, which is under hash/);
  });

  test("warns of the cascades that it cannot follow", async () => {
    const { name, notes, routes } = await run(`
      create table colours (id int primary key);
      create table pins (id int primary key, board_id int not null, colour int, shade int,
        foreign key (board_id) references boards (id),
        foreign key (colour) references colours (id) on delete cascade,
        foreign key (shade) references colours (id) on delete set null);`);
    expect(routes.pins.parent).toEqual({ table: "boards", via: ["board_id"] });
    expect(notes[`${name}.pins`]).toMatch(/colour -> .* ON DELETE CASCADE.*\nshade -> .* ON DELETE SET NULL/);
  });

  test("leaves doubtful tables to the user, and skips views", async () => {
    const { name, undecided, report } = await run(`
      create table no_key (id int not null unique, workspace_id int);
      create table by_prefix (id int primary key, n int, foreign key (n) references cards (number));
      create database hidden; create table hidden.teams (id int primary key);
      create table outside (id int primary key, team int, foreign key (team) references hidden.teams (id));
      create table versions (id int primary key, workspace_id int) with system versioning;
      create view all_boards as select * from boards;`);
    expect(undecided).toEqual({
      [`${name}.no_key`]: expect.stringMatching(/no primary key/),
      [`${name}.by_prefix`]: expect.stringMatching(/not that table's primary key/),
      [`${name}.outside`]: expect.stringMatching(/cannot see the target of team -> hidden.teams/),
      [`${name}.versions`]: expect.stringMatching(/system-versioned/),
    });
    expect(report.skipped).toEqual([{ table: `${name}.all_boards`, kind: "view" }]);
  });

  test("skips and ignores the helpers of online schema changes, but no table of the application", async () => {
    const { name, routes, report, ignored } = await run(`
      create table _boards_gho like boards;
      create table _boards_20270101120000_del like boards;
      create table _whats_new like boards;`);
    expect(Object.keys(routes).sort()).toEqual(["_whats_new", "boards", "cards", "workspaces"]);
    expect(report.skipped.map(({ table }) => table)).toEqual([
      `${name}._boards_20270101120000_del`,
      `${name}._boards_gho`,
    ]);
    expect(ignored).toEqual(["debezium.tenant_cdc_signal", "_*_gho", "_*_ghc", "_*_ghk", "_*_del", "_*_old"]);
  });

  test("advises an account for each shard", async () => {
    const shards = [(await run("")).name, (await run("")).name].sort();
    const { undecided } = await initialised(server.url(), "workspace_id", shards);
    expect(undecided[`${shards[0]}.boards`]).toContain(`schema: [${shards.join(", ")}]`);
    expect(undecided[`${shards[0]}.boards`]).toContain("account: { field: source.db }");
  });

  test("declares each column's type as Debezium encodes it", async () => {
    const types = {
      "decimal(10,4) unsigned": "decimal(10,4) base64",
      "bigint unsigned": "bigint unsigned",
      "int zerofill": "int unsigned",
      "tinyint(1)": "tinyint",
      datetime: "timestamp(ms)",
      "datetime(6)": "timestamp(us)",
      "timestamp(3) null": "timestamptz",
      "time(2)": "time(us)",
      year: "integer",
      "float(7,2)": "double",
      "binary(16)": "bytes",
      "bit(9)": "bit(9)",
      point: "geometry",
      "enum('int')": undefined,
    };
    const columns = Object.keys(types).map((type) => `\`${type}\` ${type}`);
    const { tables } = await run(`create table kinds (workspace_id int primary key, ${columns});`);
    expect(Object.fromEntries(tables.get("kinds")?.columns ?? [])).toEqual({ workspace_id: "int", ...types });
  });

  test("names the cause of a missing database, a wrong password and TLS that the server lacks", async () => {
    await expect(initialised(server.url(), "workspace_id")).rejects.toThrow(/names no database/);
    await expect(initialised(server.url("absent"), "workspace_id")).rejects.toThrow(/Unknown database 'absent'/);
    await expect(initialised(server.url("a").replace("test-password", "x"), "id")).rejects.toThrow(UsageError);
    await expect(initialised(`${server.url("a")}?ssl-mode=VERIFY_CA`, "id")).rejects.toThrow(/secure|certificate/);
  });
});
