import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { FatalError, UsageError } from "../../../src/base/errors.js";
import { addInitCommand } from "../../../src/cli/init.js";
import { parseConfig } from "../../../src/config/config.js";
import { init } from "../../../src/init/init.js";
import { startPostgres } from "../../servers/postgres.js";
import { freePort } from "../../servers/process.js";
import { scratchFolder } from "../../support/folders.js";
import { initialised } from "./support.js";

let server: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  server = await startPostgres();
});
afterAll(() => server.stop());

const CLINICS = `
  create table clinics (id int primary key, name text);
  create table patients (id int primary key, clinic_id int not null references clinics, email text not null unique);
  create table visits (id int primary key, patient_id int not null references patients on delete cascade);`;

async function database(sql) {
  const url = await server.createDatabase();
  await server.query(CLINICS + sql, new URL(url).pathname.slice(1));
  return url;
}
const run = async (sql, schemas = []) => initialised(await database(sql), "clinic_id", schemas);
const matching = (pattern) => expect.stringMatching(pattern);

describe("init on PostgreSQL", () => {
  test("configures the stores table, direct tables and chains of parents, with composite keys in order", async () => {
    const { routes, undecided, connector } = await run(`
      create table drugs (code text primary key);
      create table scripts (visit_id int not null references visits, line int, drug text references drugs, primary key (line, visit_id));
      create table refills (id int primary key, v int not null, l int not null, foreign key (v, l) references scripts (visit_id, line));
      alter table visits add foreign key (patient_id) references patients;`);
    expect(routes).toEqual({
      clinics: { key: ["id"], store: "id" },
      patients: { key: ["id"], store: "clinic_id" },
      visits: { key: ["id"], parent: { table: "patients", via: ["patient_id"] } },
      scripts: { key: ["line", "visit_id"], parent: { table: "visits", via: ["visit_id"] } },
      refills: { key: ["id"], parent: { table: "scripts", via: ["l", "v"] } },
    });
    expect(undecided).toEqual({ "public.drugs": matching(/can claim it/) });
    expect(connector["table.include.list"].split(",")).toEqual([
      ...Object.keys(routes).map((name) => `public[.]${name}`),
      "debezium[.]tenant_cdc_signal",
    ]);
  });

  test("leaves every doubtful table to the user, with its descendants", async () => {
    const { routes, undecided, text } = await run(`
      create table referrals (id int primary key, sender int not null references clinics, receiver int not null references clinics);
      create table letters (id int primary key, referral_id int not null references referrals);
      create table seen_twice (id int primary key, visit_id int references visits, referral_id int references referrals);
      create table audit (clinic_id int, what text);
      create table bounces (id int primary key, email text references patients (email));
      create table hens (id int primary key, egg_id int);
      create table eggs (id int primary key, hen_id int references hens);
      alter table hens add foreign key (egg_id) references eggs;
      create table replies (id int primary key, visit_id int references visits, reply_to int references replies);
      create table swaps (id int primary key deferrable, clinic_id int);
      create table silent (id int primary key, clinic_id int);
      alter table silent replica identity nothing;
      create table derived (id int primary key, clinic_id int generated always as (id / 100) stored);`);
    expect(Object.keys(routes)).toEqual(["clinics", "patients", "visits"]);
    expect(undecided).toEqual({
      "public.referrals": matching(/several paths.*receiver.*sender/),
      "public.letters": matching(/parent public.referrals is left out/),
      "public.seen_twice": matching(/referral_id, visit_id may be null/),
      "public.audit": matching(/no primary key/),
      "public.bounces": matching(/points at email, which is not that table's primary key/),
      "public.hens": matching(/no path to a store/),
      "public.eggs": matching(/no path to a store/),
      "public.replies": matching(/visit_id may be null/),
      "public.swaps": matching(/deferrable/),
      "public.silent": matching(/REPLICA IDENTITY/),
      "public.derived": matching(/clinic_id is generated/),
    });
    for (const table of Object.keys(undecided)) expect(text("tenant-cdc.yaml")).toContain(`# DECIDE ${table}:`);
  });

  test("writes an undecided table so that uncommenting it and one choice is enough", async () => {
    const { text, file } = await run(
      "create table referrals (id int primary key, sender int not null references clinics, receiver int not null references clinics);",
    );
    const uncommented = text("tenant-cdc.yaml").replace(/^ {2}# (referrals:| {2}.*)$/gm, "  $1");
    expect(() => parseConfig(uncommented, file)).toThrow(/has no way to a store/);
    const chosen = uncommented.replace(/# (parent.*sender)/, "$1");
    expect(parseConfig(chosen, file).tables.get("referrals")?.parents).toEqual([{ table: "clinics", via: ["sender"] }]);
  });

  test("follows a required parent although the table also refers to itself", async () => {
    const { routes } = await run(
      "create table replies (id int primary key, visit_id int not null references visits, reply_to int references replies);",
    );
    expect(routes.replies.parent).toEqual({ table: "visits", via: ["visit_id"] });
  });

  test("gives a nullable store a parent only if one key is never null", async () => {
    const { routes, optional, accepted } = await run(`
      create table scans (id int primary key, clinic_id int references clinics, visit_id int not null references visits);
      create table bills (id int primary key, clinic_id int, visit_id int references visits, payer int references patients);
      create table beds (id int primary key, clinic_id int, stay_id int);
      create table stays (id int primary key, clinic_id int, bed_id int references beds);
      alter table beds add foreign key (stay_id) references stays;`);
    expect(routes.scans).toMatchObject({ store: "clinic_id", parent: { table: "visits" } });
    for (const name of ["bills", "beds", "stays"]) expect(routes[name]).toEqual({ key: ["id"], store: "clinic_id" });
    expect(Object.keys(optional)).toEqual(["public.beds", "public.bills", "public.stays"]);
    const tables = accepted({ everything: true });
    expect(tables.get("bills")?.parents.map(({ via }) => via)).toEqual([["payer"], ["visit_id"]]);
    expect(["beds", "stays"].flatMap((name) => tables.get(name)?.parents)).toHaveLength(1);
  });

  test("does not take a column for a store when its name stands for two things", async () => {
    const { routes, undecided, connector } = await run(`
      create table partner_clinics (id int primary key);
      create table contracts (id int primary key, clinic_id int references partner_clinics);`);
    expect(routes).toEqual({});
    expect(undecided["public.contracts"]).toMatch(/public.partner_clinics.id and public.clinics.id/);
    expect(connector["table.include.list"]).not.toBe("");
  });

  test("asks which column is the store when the stores table refers to itself by that name", async () => {
    const { undecided } = await run("alter table clinics add clinic_id int references clinics;");
    expect(undecided).toEqual({ "public.clinics": matching(/Each of id, clinic_id/) });
  });

  test("configures a partitioned table once, and skips what has no events", async () => {
    const { routes, report, connector } = await run(`
      create table readings (id int, day date, visit_id int not null references visits, primary key (id, day)) partition by range (day);
      create table readings_old partition of readings for values from (minvalue) to ('2025-01-01');
      create table readings_new partition of readings default;
      create table alarms (id int primary key, r int not null, d date not null, foreign key (r, d) references readings);
      create view names as select * from patients;
      create materialized view totals as select clinic_id from patients;
      create unlogged table scratch (id int primary key, clinic_id int);`);
    expect(Object.keys(routes)).toEqual(["alarms", "clinics", "patients", "readings", "visits"]);
    expect(routes.alarms.parent).toEqual({ table: "readings", via: ["r", "d"] });
    expect(report.skipped.map(({ kind }) => kind)).toEqual(["view", "unlogged table", "materialized view"]);
    expect(connector["publish.via.partition.root"]).toBe("true");
    expect(connector["event.converting.failure.handling.mode"]).toBe("fail");
  });

  test("reads several schemas, and takes neither of two tables with one name", async () => {
    const url = await database(`
      create schema billing; create schema archive;
      create table billing.invoices (id int primary key, patient_id int not null references patients);
      create table archive.visits (id int primary key, clinic_id int);`);
    const all = await initialised(url, "clinic_id");
    expect(all.tables.get("invoices")?.schema).toEqual(["billing"]);
    expect(Object.keys(all.undecided)).toEqual(["archive.visits", "public.visits"]);
    const two = await initialised(url, "clinic_id", ["public", "billing"]);
    expect([two.tables.get("visits")?.schema, two.undecided]).toEqual([["public"], {}]);
    const one = await initialised(url, "clinic_id", ["billing"]);
    expect(one.undecided).toEqual({ "billing.invoices": matching(/Add --schema public/) });
    await expect(initialised(url, "clinic_id", ["biling"])).rejects.toThrow(/no table in biling/);
  });

  test("keeps odd names as they are", async () => {
    const odd = ["__proto__", "null", "<<", "1e3", "a, b.c", 'x"\ny: #z', "Größe 🩺", "back\\slash", "end\u2028line"];
    const id = (name) => `"${name.replaceAll('"', '""')}"`;
    const { tables, undecided, connector, text } = await run(
      odd.map((n) => `create table ${id(n)} (${id(n)} int primary key references visits);`).join("") +
        odd.map((n) => `create table ${id(`${n}!`)} (${id(n)} int);`).join("") +
        `create table "\${HOME}" (id int primary key, clinic_id int);`,
    );
    for (const name of odd) {
      expect(tables.get(name)).toMatchObject({ key: [name], parents: [{ table: "visits", via: [name] }] });
      expect(tables.get(name)?.columns).toEqual(new Map([[name, "integer"]]));
      expect(tables.get(name)?.policy.include).toEqual([name]);
    }
    expect(Object.keys(undecided)).toHaveLength(odd.length + 1);
    const patterns = connector["table.include.list"].split(",").map((one) => one.replaceAll("\\x{", "\\u{"));
    expect(patterns).toHaveLength(tables.size + 1);
    for (const [index, name] of [...tables.keys()].entries()) {
      expect(`public.${name}`).toMatch(new RegExp(`^${patterns[index]}$`, "u"));
    }
    const property = /table.include.list=(.*)/.exec(text("debezium-server.properties"))?.[1];
    expect(JSON.parse(`"${property}"`)).toBe(connector["table.include.list"]);
  });

  test("includes every column but those that may hold a secret, and reports those", async () => {
    const { tables, report, text } = await run(`
      create table mailers (id int primary key, clinic_id int not null, "smtpPassword" text, provider_config jsonb,
        otp_backup_codes text[], token_count int, twice int generated always as (id * 2) stored);`);
    expect(tables.get("mailers")?.policy).toEqual({ include: ["clinic_id", "id", "token_count"] });
    expect(tables.get("patients")?.policy).toEqual({ include: ["clinic_id", "email", "id"] });
    expect(report.withheld).toEqual([
      { table: "public.mailers", column: "smtpPassword", reason: "looks like a credential" },
      { table: "public.mailers", column: "provider_config", reason: "settings, which may hold credentials" },
      { table: "public.mailers", column: "otp_backup_codes", reason: "looks like a credential" },
    ]);
    expect(text("tenant-cdc.yaml")).toContain("      - clinic_id\n      # - smtpPassword # looks like a credential\n");
  });

  test("leaves tables of sessions, tokens and keys to the user, with the tables that depend on them", async () => {
    const { routes, undecided, connector, text, accepted } = await run(`
      create table api_keys (id int primary key, clinic_id int not null references clinics, name text, value text);
      create table scopes (id int primary key, api_key_id int not null references api_keys);
      create table calls (id int primary key, clinic_id int not null, api_key_id int not null references api_keys);
      create table portal_sessions (id int primary key, patient_id int not null references patients, user_agent text);
      create table therapy_sessions (id int primary key, patient_id int not null references patients, notes text);
      create table invitations (token text primary key, clinic_id int not null);`);
    expect(Object.keys(routes)).toEqual(["calls", "clinics", "patients", "therapy_sessions", "visits"]);
    expect(undecided).toEqual({
      "public.api_keys": matching(/Going by its name, it holds sessions, tokens or keys/),
      "public.scopes": matching(/parent public.api_keys is left out/),
      "public.portal_sessions": matching(/Going by its name and user_agent/),
      "public.invitations": matching(/Its key has token/),
    });
    for (const list of [
      connector["table.include.list"],
      text("debezium-server.properties"),
      text("debezium-signal.sql"),
    ]) {
      expect(list).toContain("therapy_sessions");
      expect(list).not.toMatch(/api_keys|\]scopes|portal_sessions|invitations/);
    }
    const tables = accepted();
    expect(tables.get("api_keys")).toMatchObject({
      store: "clinic_id",
      policy: { include: ["clinic_id", "id", "name"] },
    });
    expect(tables.get("scopes")?.parents).toEqual([{ table: "api_keys", via: ["api_key_id"] }]);
    expect(tables.get("invitations")?.policy.include).toEqual(["clinic_id", "token"]);
  });

  test("proposes a claim from a table of sessions last", async () => {
    const { accepted } = await run(`
      create table users (id int primary key);
      create table sessions (id int primary key, clinic_id int not null, user_id int not null references users);
      alter table visits add user_id int references users;`);
    expect(accepted({ only: ["users"] }).get("visits")?.claims).toEqual([{ table: "users", via: ["user_id"] }]);
  });

  test("declares each column's type as Debezium encodes it", async () => {
    const types = {
      "numeric(12,2)": "decimal(12,2) base64",
      numeric: "decimal",
      "price[]": "decimal(8,3) base64[]",
      price: "decimal(8,3) base64",
      money: "decimal(19,2) base64",
      timestamp: "timestamp(us)",
      "timestamp(3)": "timestamp(ms)",
      "timestamptz(0)": "timestamptz",
      "time(0)": "time(ms)",
      time: "time(us)",
      timetz: "timetz",
      date: "date",
      int8: "bigint",
      bytea: "bytea",
      jsonb: "jsonb",
      "bit(12)": "bit(12)",
      "varbit(9)": "bits",
      "varchar(5)[]": "text[]",
      "char(5)": "char(5)",
      "mood[]": "text[]",
      mood: undefined,
      interval: undefined,
      tsvector: undefined,
    };
    const { tables } = await run(`
      create domain price as numeric(8,3); create type mood as enum ('ok');
      create table kinds (clinic_id int primary key, ${Object.keys(types).map((type) => `"${type}" ${type}`)});`);
    expect(Object.fromEntries(tables.get("kinds")?.columns ?? [])).toEqual({ clinic_id: "integer", ...types });
  });

  test("works for a user with no grants, and writes its password nowhere", async () => {
    const url = new URL(await database("create user reader password 'p@ss/w#rd-xyzzy';"));
    url.username = "reader";
    url.password = encodeURIComponent("p@ss/w#rd-xyzzy");
    const { everything, routes, connector } = await initialised(url.href, "clinic_id");
    expect(Object.keys(routes)).toHaveLength(3);
    expect(connector).toMatchObject({ "database.user": "reader", "database.port": String(server.port) });
    expect(everything).not.toContain("xyzzy");
  });

  test("writes SQL for the signal table that can be run twice, and then skips that table", async () => {
    const url = new URL(await database(`create user "it's $$ ""me""" password 'xyzzy';`));
    url.username = encodeURIComponent(`it's $$ "me"`);
    url.password = "xyzzy";
    const sql = (await initialised(url.href, "clinic_id")).text("debezium-signal.sql");
    await server.query(sql + sql, url.pathname.slice(1));
    const owners = "select tableowner from pg_tables where schemaname = 'debezium'";
    expect((await server.query(owners, url.pathname.slice(1))).rows).toEqual([{ tableowner: `it's $$ "me"` }]);
    const { report, undecided } = await initialised(url.href, "clinic_id");
    expect(undecided).toEqual({});
    expect(report.skipped).toEqual([{ table: "debezium.tenant_cdc_signal", kind: "Debezium's signal table" }]);
  });

  test("replaces no file, and then writes none", async () => {
    const folder = scratchFolder();
    writeFileSync(join(folder, "tenants.csv"), "mine");
    const options = { from: await database(""), storeColumn: "clinic_id", config: join(folder, "tenant-cdc.yaml") };
    await expect(init(options)).rejects.toThrow(/never replaces a file, and found .*tenants.csv/);
    expect(readdirSync(folder)).toEqual(["tenants.csv"]);
    expect(readFileSync(join(folder, "tenants.csv"), "utf8")).toBe("mine");
  });

  test("names the cause of a wrong column, password or port", async () => {
    const url = await database("");
    await expect(initialised(url, "Clinic_ID")).rejects.toThrow(/Did you mean clinic_id\?/);
    const refused = await initialised(url.replace("test-password", "xyzzy"), "clinic_id").catch((error) => error);
    expect(refused).toBeInstanceOf(UsageError);
    expect(refused.message).toMatch(/password authentication failed/);
    expect(refused.message).not.toContain("xyzzy");
    const closed = url.replace(`:${server.port}`, `:${await freePort()}`);
    await expect(initialised(closed, "clinic_id")).rejects.toThrow(FatalError);
  });

  test("lists on the terminal what is left to decide", async () => {
    const from = await database("create table drugs (code text primary key); alter table clinics add api_key text;");
    const program = new Command().option("--config <file>");
    addInitCommand(program);
    const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
    const config = join(scratchFolder(), "new", "cdc.yaml");
    await program.parseAsync(["init", "--from", from, "--store-column", "clinic_id", "--config", config], {
      from: "user",
    });
    const output = write.mock.calls.join("");
    write.mockRestore();
    expect(output).toMatch(/public.visits +parent public.patients/);
    expect(output).toMatch(/Columns left out.*\n {2}public.clinics.api_key: looks like a credential\n/);
    expect(output).toMatch(/For you to decide.*cdc.yaml.*\n {2}public.drugs: It has no path/);
  });
});
