import { readFileSync, statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { expect, it } from "vitest";
import { MAIN, until, workspace } from "../../support/workspace.js";
import { select, withPostgres } from "./support.js";

const postgres = withPostgres();

const SCHOOLS = `
  create table accounts (id bigint primary key, name text not null);
  create table courses (id serial primary key, account_id bigint not null references accounts, title text,
    slug text generated always as (lower(title)) stored, api_token text);
  create table lessons (id uuid primary key default gen_random_uuid(), course_id int not null references courses, fee numeric(8,2));
  create table schema_migrations (version text);
  insert into accounts values (1, 'North'), (2, 'South');
  insert into courses (account_id, title, api_token) values (1, 'Oboe', 'hush'), (2, 'Harp', 'hush');
  insert into lessons (course_id, fee) values (1, 10.5), (1, 20), (2, 7)`;

async function initialised(database: string, schema: string, store: string, env = {}) {
  const url = await postgres.server.createDatabase(database);
  await select(url, schema);
  const user = workspace();
  await rm(user.path("tenant-cdc.yaml"));
  const init = [MAIN, "init", "--from", url, "--store-column", store, "--direct", "--tenant-per-store"];
  expect(await user.spawn(process.execPath, init, env).ended).toMatchObject({ code: 0, stderr: "" });
  return { url, user, config: readFileSync(user.path("tenant-cdc.yaml"), "utf8") };
}

it("goes from a URL to a warehouse for each account, and for each that comes later", async () => {
  const { url, user, config } = await initialised("schools", SCHOOLS, "account_id");
  expect(config).not.toContain("test-password");
  expect(statSync(user.path("tenant-cdc.env")).mode & 0o777).toBe(0o600);
  user.write("tenant-cdc.yaml", config.replace("every: 30s", "every: 1s"));
  const run = user.start("run");
  const query = async (tenant: string, sql: string) =>
    JSON.parse((await user.cli("query", tenant, sql, "--json")).stdout || "[]");
  const fees = "select slug, sum(fee)::text as fees from lessons join courses on courses.id = course_id group by 1";
  await expect.poll(() => query("t1", fees), { timeout: 30_000 }).toEqual([{ slug: "oboe", fees: "30.50" }]);
  expect(await query("t2", "select * exclude (_cdc_key) from courses")).not.toHaveProperty("0.api_token");

  await select(
    url,
    "insert into accounts values (3, 'West'); insert into courses (account_id, title) values (3, 'Lute')",
  );
  await until("the new account is loaded", async () => (await query("t3", "select slug from courses")).length === 1);
  const status = await user.json("status");
  expect(status.events).toMatchObject({ parked: 0, quarantined: 0 });
  expect(status.upstreams[0]).toEqual({
    source: "schools",
    held_log_bytes: expect.any(Number),
    error: null,
    tables: [
      { table: "accounts", state: "streaming", problem: null, rows: 2, estimated_rows: null },
      { table: "courses", state: "streaming", problem: null, rows: 2, estimated_rows: null },
      { table: "lessons", state: "streaming", problem: null, rows: 3, estimated_rows: null },
    ],
  });
  const { code, stderr } = await run.stop();
  expect(code).toBe(0);
  expect(stderr.match(/"read the table"/g)).toHaveLength(3);
  expect(stderr).not.toContain("test-password");
});

it("names the variable that has the URL, and keeps stores apart that are no valid ids", async () => {
  const schema = `create table notes (id int primary key, team text not null);
    insert into notes values (1, 'red'), (2, 'Red'), (3, 'r e/d'), (4, 'r_e_d')`;
  const env = { DATABASE_URL: postgres.server.url("teams") };
  const { user, config } = await initialised("teams", schema, "team", env);
  expect(config).toMatch(/url: "\$\{DATABASE_URL\}"/);
  expect(() => statSync(user.path("tenant-cdc.env"))).toThrow();
  const { stdout } = await user.spawn(process.execPath, [MAIN, "run", "--once", "--json"], env).ended;
  const { events, tenants } = JSON.parse(stdout);
  expect(events).toMatchObject({ routed: 4, quarantined: 0 });
  expect(tenants).toHaveLength(4);
});
