// The real adapter, against PostgreSQL. Only COPY and what else is Redshift's alone are translated, on the way out.
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import pg from "pg";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { createLog } from "../../src/base/log.js";
import { probeWarehouse } from "../../src/check/warehouse.js";
import { ownedServerConfig } from "../../src/config/owned.js";
import { warehouse as schema } from "../../src/config/warehouses.js";
import { loadPath } from "../../src/lake/paths.js";
import { applyConfig } from "../../src/operations/config-apply.js";
import { planRowErasure, startRowErasure } from "../../src/operations/row-erasure.js";
import { openScratchState } from "../../src/state/open.js";
import { shortHash } from "../../src/warehouse/catalog.js";
import { openWarehouse } from "../../src/warehouse/open.js";
import { urlFor } from "../../src/warehouse/server/connection.js";
import { startPostgres } from "../servers/postgres.js";
import { create, update } from "../support/events.js";
import { scratchFolder } from "../support/folders.js";
import { MemoryLake } from "../support/memory-lake.js";
import { configWith, Pipeline } from "../support/pipeline.js";
import { warehouseContract } from "../warehouse/contract.js";
import { entry, removal, single, TABLES, TestTenant, upsert, withhold } from "../warehouse/tenant.js";
import { decimal, plain, time, VALUES } from "../warehouse/values.js";

const BUCKET = "s3://lake/";
const lake = Object.assign(new MemoryLake(), { locate: (path: string) => BUCKET + path });
let server: Awaited<ReturnType<typeof startPostgres>>;
let sent: string[] = [];
/** All that COPY has read under `load/`. */
let copied = "";
/** Statements to send in place of the next COPYs. */
let faults: string[] = [];
/** The columns that Redshift has made keys of by itself. */
let autoKeys: { dist?: string; sort?: string } = {};

const object = (url: string) => lake.objects.get(url.slice(BUCKET.length)) as Buffer;

function translateCopy(table: string, manifest: string) {
  const lines = JSON.parse(object(manifest).toString()).entries.flatMap(({ url, mandatory }) => {
    expect(mandatory).toBe(true);
    return gunzipSync(object(url)).toString().trimEnd().split("\n");
  });
  copied += lines.join();
  for (const line of lines) {
    expect(Buffer.byteLength(line)).toBeLessThan(4_000_000);
    expect(
      Object.values(JSON.parse(line)).filter((text) => typeof text !== "string" || Buffer.byteLength(text) > 65_535),
    ).toEqual([]);
  }
  return `insert into ${table} select * from json_populate_recordset(null::${table}, ${pg.escapeLiteral(`[${lines}]`)})`;
}

/** PostgreSQL's names stop at 63 bytes, and Redshift's at 127. */
const shorten = (text: string) => text.replace(/(?<!\\\\)"é[^"]*"/g, (name) => `"${shortHash(name, 20)}"`);

const TRANSACTIONS = `select usename as txn_owner, datname as txn_db, pid, xact_start as txn_start, mode as lock_mode,
  relation, granted from pg_locks join pg_stat_activity using (pid)`;

/** Redshift takes a VACUUM only by itself, outside a transaction. So does PostgreSQL. */
const LONE_VACUUM = /^vacuum delete only ("[^"]*"\."[^"]*") to 100 percent$/;

function translate(text: string) {
  if (LONE_VACUUM.test(text)) return text.replace(LONE_VACUUM, "vacuum $1");
  const copy = /^copy (\w+) from '([^']+)' iam_role /.exec(text);
  if (copy) return faults.shift() ?? translateCopy(copy[1], copy[2]);
  const moved = /^alter table \S+ alter (dist|sort)/.exec(text);
  if (moved) {
    delete autoKeys[moved[1]];
    // This too fails inside a transaction.
    return "vacuum pg_am";
  }
  if (Object.values(autoKeys).some((name) => text.includes(`drop column "${name}"`))) return raise("cannot drop a key");
  return shorten(text)
    .replaceAll(" distkey (_cdc_key) sortkey (_cdc_key)", "")
    .replace("a.attisdistkey, a.attsortkeyord", `a.attname = '${autoKeys.dist}', (a.attname = '${autoKeys.sort}')::int`)
    .replace("from svv_transactions", `from (${TRANSACTIONS})`)
    .replace("getdate()", "now()")
    .replace("(procpid)", "(pid)")
    .replace("set analyze_threshold_percent", "set redshift.analyze_threshold_percent")
    .replace(/ password disable\b/, " password null")
    .replace(/ varbyte\(\d+\)/g, " bytea")
    .replace(/from_hex\((substring\(\w+, 3\))\)/g, "decode($1, 'hex')")
    .replace(/to_hex\(("\w+")\)/g, "encode($1, 'hex')");
}

beforeAll(async () => {
  // As on Redshift, a backslash in a literal is an escape.
  server = await startPostgres({ standard_conforming_strings: "off", escape_string_warning: "off", fsync: "off" });
  await server.createDatabase("dev");
  // And anyone may create a table in a new database.
  await server.query("grant create on schema public to public", "template1");
  const query = pg.Client.prototype.query;
  vi.spyOn(pg.Client.prototype, "query").mockImplementation(function (config) {
    sent.push(config.text);

    return query.call(this, { ...config, text: translate(config.text), values: config.values?.map(shorten) });
  });
});
afterAll(() => server.stop());

const DENIED = [
  /\bon (conflict|commit)\b/,
  /\b(returning|distinct on|is (not )?distinct from|truncate|savepoint|vacuum|merge into|for update)\b/,
  /\b(create (unique )?index|primary key|alter column|add column if not exists|set local)\b/,
  /\b(text|jsonb?|bytea|uuid|serial)\b(?! '')|\bvarchar\b(?!\()|\[\]/,
  /\b(now|string_agg|array_agg|generate_series|unnest|any|pg_advisory\w*)\(/,
  /\block table .* in .* mode\b|\bfrom stdin\b|\bwith \(force\)|\be''|\(values\b|add column .*, add\b/,
];

const withoutQuoted = (sql: string) =>
  sql.replace(/"[^"]*"|'(?:[^'\\]|\\.)*'/gs, (text) => text[0] + text[0]).toLowerCase();
/** All but users' own queries, which the cursor takes whole. */
const own = () => sent.filter((text) => !/^declare _cdc_rows cursor for (?!select "_cdc_source")/.test(text));

afterEach(() => {
  const checked = own().filter((text) => !LONE_VACUUM.test(text));
  for (const sql of checked.map(withoutQuoted)) for (const pattern of DENIED) expect(sql).not.toMatch(pattern);
  expect([...lake.objects.keys()]).toEqual([]);
  [sent, copied, faults, autoKeys] = [[], "", [], {}];
});

const redshiftUrl = (query = "?sslmode=disable") => server.url("dev").replace("postgres:", "redshift:") + query;

async function connect(database: string) {
  const client = new pg.Client(server.url(database)).on("error", () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return (text: string) => client.query({ text });
}

function open(settings: object = {}, on = lake) {
  const url = redshiftUrl();
  const config = schema.parse({ type: "redshift", url, iam_role: "arn:aws:iam::123456789012:role/load", ...settings });
  return openWarehouse(config, { tables: TABLES, lake: on, log: createLog("silent") });
}

async function tenant(settings: object = {}, on = lake) {
  const warehouse = await open(settings, on);
  onTestFinished(() => warehouse.close());
  return new TestTenant(warehouse);
}

// A PostgreSQL page cannot hold the widest rows that Redshift can.
describe.each(["database", "schema"])("contract, isolation: %s", (isolation) =>
  warehouseContract(() => open({ isolation }), { wideRows: false }),
);

test("a customer's own cluster gets a policy, a history, a purge, an erasure and retention", async () => {
  const settings = (exclude: string[]) => ({
    retain: "1d",
    tables: { people: { key: "id", store: "store", history: true, exclude } },
  });
  const config = configWith(settings(["margin"]));
  const owned = { type: "redshift", secret: "env:THEIRS", iam_role: "arn:aws:iam::210987654321:role/load" } as const;
  const theirs = ownedServerConfig(owned, redshiftUrl().replace(/\/\/(\w+)@/, "//$1:password@"));
  const warehouse = await openWarehouse(theirs, { tables: config.tables, lake, log: createLog("silent") });
  const p = new Pipeline(config, await openScratchState(), lake, warehouse);
  onTestFinished(() => Promise.all([warehouse.close(), p.state.close()]).then(() => {}));
  await p.register(["theirs"]);
  await p.map(["acme", "north", "co", "theirs"]);
  const query = await connect("dev");
  const select = async (sql: string) => (await query(sql)).rows.map(Object.values);
  const person = (id: number, name: string) => ({
    id,
    store: "north",
    name,
    note: "n",
    margin: "Zq1",
    api_token: "Zq2",
  });

  await p.run(
    create("people", person(1, "Ann")),
    update("people", person(1, "Anon")),
    create("people", person(2, "Bo")),
  );
  expect(await select("select name from theirs.people_history order by _cdc_order")).toEqual([
    ["Ann"],
    ["Anon"],
    ["Bo"],
  ]);
  expect([copied.includes("Ann"), copied.includes("Zq"), sent.join().includes("Zq")]).toEqual([true, false, false]);

  p.config = configWith(settings(["margin", "note"]));
  await applyConfig(p.control, "purge");
  await p.run();
  expect(
    await select("select from information_schema.columns where table_schema = 'theirs' and column_name = 'note'"),
  ).toEqual([]);

  await startRowErasure(
    p.control,
    await planRowErasure(p.control, { table: "people", keys: ["1"], descendants: false }),
  );
  await p.run();
  p.wait(100 * 86_400_000);
  await p.run();
  expect(await select("select name from theirs.people_history order by _cdc_order")).toEqual([["Bo"], ["Anon"]]);
  expect([(await p.status()).row_erasures, [...lake.objects.keys()]]).toEqual([[], []]);
});

/** Starts a load that stops in its upload, with the ledger locked. Gives a way to wake it, and see how it ends. */
async function freeze(t: TestTenant) {
  let wake: () => void;
  let outcome: Promise<string>;
  await new Promise<void>((frozen) => {
    vi.spyOn(lake, "put").mockImplementationOnce((path, bytes) => {
      frozen();
      return new Promise<void>((resolve) => {
        wake = resolve;
      }).then(() => lake.put(path, bytes));
    });
    outcome = t.load([upsert("t", "frozen", {})]).then(
      () => "loaded",
      () => "failed",
    );
  });
  return () => {
    wake();
    return outcome;
  };
}

test("sqlfluff parses every kind of statement as Redshift's", async () => {
  for (const isolation of ["database", "schema"]) {
    const t = await tenant({ isolation, region: "eu-west-1" });
    await t.load([single("t", "1", plain("boolean"), "true"), single("b", "1", plain("bytes"), '"AA=="')]);
    autoKeys = { dist: "v", sort: "v" };
    await t.load([single("t", "2", time("Date"), "1"), upsert("b", "2", { v: 1, w: 1.5 }), removal("t", "1")]);
    if (isolation === "schema") {
      const kinds = VALUES.filter(([one], at) => one && VALUES.findIndex(([other]) => other?.name === one.name) === at);
      const shape = kinds.map(([one], at) => ({ ...one, field: `c${at}` }));
      await t.load([upsert("all", "1", `{${kinds.map(([, json], at) => `"c${at}":${json}`)}}`, shape)]);
    }
    await t.load([upsert("flags", "1", { a: true, b: 1 })]);
    await t.load([upsert("flags", "2", { a: 2, b: true })]);
    await t.differences();
    for (const order of [1, 2]) {
      await t.send({
        history: ["flags", "b"].map((table) => entry(order, upsert(table, "1", { a: 1, b: 1 }), { restates: true })),
      });
    }
    const account = { source: "kds", account: "acme" };
    await t.amend(
      { kind: "entries", source: "kds", table: "flags", orders: [7, 8] },
      { kind: "rows", ...account, table: "flags", keys: ["7", "8"], through: 9 },
      { kind: "rows", ...account, table: "flags", keys: "all", through: 0 },
      { kind: "owner", ...account, owner: { store: "south" } },
      { kind: "columns", table: "flags", isWithheld: (name) => name === "a", changed: ["b"], purgesThrough: 9 },
      { kind: "history", table: "b" },
    );
    await t.warehouse.scrub(t.target);
    await t.query("select 1");
    await t.query("select 1");
    await t.warehouse.otherIsolation(t.target);
    await t.warehouse.clear(t.target);
    await t.warehouse.drop(t.target);
  }
  const lockedOut = await tenant({ timeout: "1s" });
  await lockedOut.load([]);
  const thaw = await freeze(lockedOut);
  await vi.waitFor(() => lockedOut.load([]), { timeout: 60_000 });
  await thaw();
  const statements = own().flatMap((text) => text.split(";\n"));
  // Bind parameters are the protocol's, not the grammar's.
  const kinds = new Map(statements.map((sql) => [withoutQuoted(sql), sql.replace(/\$\d/g, "'parameter'")]));
  const parse = (sql: string) => {
    const file = join(scratchFolder(), "statements.sql");
    writeFileSync(file, sql);
    const options = { encoding: "utf8", maxBuffer: 2 ** 28 } as const;
    const { status, stdout, error } = spawnSync(
      "sqlfluff",
      ["parse", "--dialect", "redshift", "--templater", "raw", file],
      options,
    );
    if (error) throw error;
    return {
      status,
      problems: stdout.split("\n").filter((line) => /PRS|LXR|skip/.test(line)),
      parsed: stdout.match(/^.{0,40} statement:$/gm)?.length,
    };
  };
  const all = [...kinds.values()];
  for (let at = 0; at < all.length; at += 20) {
    const some = all.slice(at, at + 20);
    expect(parse(`${some.join(";\n")};\n`)).toEqual({ status: 0, problems: [], parsed: some.length });
  }
  expect(parse("insert into t values (1) on conflict do nothing;\n").status).toBe(1);
});

test("a load locks the ledger before it reads, and commits once", async () => {
  const t = await tenant();
  await t.load([upsert("t", "1", {})]);
  sent = [];
  await t.load([upsert("t", "1", {})]);
  const verbs = sent.flatMap((text) => text.split(";\n")).map((sql) => sql.split(" ")[0]);
  expect(verbs.filter((verb) => verb !== "set").join(" ")).toBe(
    "begin lock select create copy select delete insert drop select delete insert commit",
  );
});

const raise = (message: string) => `do $$ begin raise exception '${message}'; end $$`;

test("error 1023 runs the whole load again, a bounded number of times", async () => {
  const t = await tenant();
  faults = [raise("1023"), raise("1023")];
  await t.load([upsert("t", "1", { a: 1 })]);
  expect([faults, await t.rows("t")]).toEqual([[], [["1", "1"]]]);
  faults = Array(20).fill(raise("1023"));
  await expect(t.load([upsert("t", "2", {})])).rejects.toThrow("1023");
});

test("a COPY that fails or reads too few rows fails the load, and leaves no file", async () => {
  const t = await tenant();
  await lake.put(loadPath(t.target.tenant, "killed", "0.json.gz"), Buffer.of());
  faults = [raise("access denied"), "select 1"];
  await expect(t.load([upsert("t", "1", {})])).rejects.toThrow(/access denied.*kms:Decrypt/);
  await expect(t.load([upsert("t", "1", {})])).rejects.toThrow("read 0 of 1 rows");
  expect(await t.warehouse.ledger(t.target)).toBeNull();
});

test("limits are checked in bytes, before staging", async () => {
  const t = await tenant();
  const full = "x".repeat(65_535);
  const failed = await t.load([
    upsert("t", "fits", { v: full }),
    upsert("t", "bytes", { v: "é".repeat(32_768) }),
    upsert("t", "row", Object.fromEntries(Array.from({ length: 70 }, (_, at) => [`c${at}`, full]))),
    upsert("t", `${full}k`, {}),
    upsert("t", "pipes", Object.fromEntries(Array.from({ length: 40 }, (_, at) => [`c${at}`, "|".repeat(65_535)]))),
  ]);
  expect(failed.map(({ cause }) => cause.slice(0, 24))).toEqual([
    'column "v" is longer tha',
    "the row is larger than R",
    "the key is longer than R",
    "the row is larger than R",
  ]);
  await t.load([removal("t", `${full}k`)]);
  expect(await t.rows("t")).toEqual([["fits", full]]);
});

test("a schema is not dropped from under a view in another", async () => {
  const t = await tenant({ isolation: "schema" });
  await t.load([upsert("t", "1", {})]);
  const schema = `"${t.target.database}"`;
  const run = await connect("dev");
  await run(`create view ${schema}.own as select * from ${schema}.t`);
  await run(`create view public.uses as select * from ${schema}.own`);
  await expect(t.warehouse.drop(t.target)).rejects.toThrow("by public.uses. Drop each");
  await run("drop view public.uses");
  await t.warehouse.drop(t.target);
  expect(await t.warehouse.ledger(t.target)).toBeNull();
});

test("a decimal of 19 digits gets a precision of 20", async () => {
  const t = await tenant();
  const shape = [18, 19, 20].map((precision) => ({ ...decimal(precision, 4), field: `p${precision}` }));
  await t.load([upsert("t", "1", '{"p18":1,"p19":999999999999999.9999,"p20":1}', shape)]);
  const [{ columns }] = await t.catalog();
  expect(columns.map(({ sqlType }) => sqlType)).toEqual(["decimal(18,4)", "decimal(20,4)", "decimal(20,4)"]);
  expect(await t.differences()).toEqual([]);
});

test.each([
  ["redshift://u:p@127.0.0.1/dev", "5439"],
  ["redshift://u:p@127.0.0.1:5440/dev", "5440"],
  ["postgres://u:p@127.0.0.1/dev", ""],
])("%s has the port '%s'", (url, port) => {
  expect(new URL(urlFor(url, "other")).port).toBe(port);
});

test("a lake that is not on S3 is refused", async () => {
  const t = await tenant({}, new MemoryLake());
  await expect(t.load([upsert("t", "1", {})])).rejects.toThrow("Set lake to an s3:// URL");
});

const statements = () => sent.flatMap((text) => text.split(";\n"));

test("a table is keyed on _cdc_key, and its staging table is only as wide as its values", async () => {
  await (await tenant()).load([upsert("t", "12", { a: "éé", b: null })]);
  expect(statements().filter((sql) => /^create (temporary )?table (?!if)/.test(sql))).toEqual([
    expect.stringMatching(/"t" \(.*\) distkey \(_cdc_key\) sortkey \(_cdc_key\)$/),
    expect.stringMatching(/ c2 varchar\(2\), c3 varchar\(4\), c4 varchar\(1\)\)$/),
  ]);
});

test("a column that Redshift has made a key can widen, and a key on another column stays", async () => {
  const t = await tenant();
  await t.load([upsert("t", "1", { a: 5, b: 5 })]);
  autoKeys = { dist: "a", sort: "b" };
  await t.load([upsert("t", "2", { a: 0.5 })]);
  expect(autoKeys).toEqual({ sort: "b" });
  await t.load([upsert("t", "3", { b: 0.5 })]);
  expect([autoKeys, await t.differences()]).toEqual([{}, []]);
});

test("a withheld column is dropped although Redshift has made it a key, and emptied if a view uses it", async () => {
  const t = await tenant();
  await t.load([upsert("t", "1", { a: 5, b: 5, c: 5 })]);
  await (await connect(t.target.database))("create view own as select b from t");
  autoKeys = { dist: "a" };
  await t.amend(withhold("t", ["a", "b"]));
  expect([autoKeys, await t.rows("t")]).toEqual([{}, [["1", null, "5"]]]);
});

test("a loader that freezes in its upload loses its session, and loads nothing", async () => {
  const t = await tenant({ timeout: "1s" });
  await t.load([upsert("t", "1", {})]);
  const thaw = await freeze(t);
  await vi.waitFor(() => t.load([upsert("t", "2", {})]), { timeout: 60_000 });
  expect([await thaw(), await t.rows("t")]).toEqual(["failed", [["1"], ["2"]]]);
});

test("a frozen loader does not hold up a rebuild either", async () => {
  const t = await tenant({ timeout: "1s" });
  await t.load([upsert("t", "1", {})]);
  const thaw = await freeze(t);
  await vi.waitFor(() => t.warehouse.clear(t.target), { timeout: 60_000 });
  expect([await thaw(), await t.warehouse.ledger(t.target)]).toMatchObject(["failed", { batchId: "" }]);
});

test("a load that is only slow keeps its session", async () => {
  const t = await tenant({ timeout: "1h" });
  await t.load([upsert("t", "1", {})]);
  const thaw = await freeze(t);
  const rival = t.load([upsert("t", "2", {})]).catch((error) => error.code);
  const run = await connect("dev");
  const cancel = "select pg_cancel_backend(pid) from pg_locks where not granted";
  await vi.waitFor(async () => expect((await run(cancel)).rowCount).toBe(1), { timeout: 60_000 });
  expect([await rival, await thaw()]).toEqual(["57014", "loaded"]);
});

test("each session gets its timeout first, by itself", async () => {
  const t = await tenant({ timeout: "90s" });
  await t.warehouse.ledger(t.target);
  await t.load([]);
  expect(new Set(sent.filter((text) => text.includes("statement_timeout"))).size).toBe(1);
  expect(sent[0]).toBe("set statement_timeout to 90000");
});

test("a database is dropped while a customer is connected to it", async () => {
  const t = await tenant();
  await t.load([upsert("t", "1", {})]);
  await connect(t.target.database);
  await t.warehouse.drop(t.target);
  expect(await t.warehouse.ledger(t.target)).toBeNull();
});

test("a purge vacuums a table and samples it again, however little of it has changed", async () => {
  const t = await tenant();
  await t.load([upsert("t", "1", {})]);
  await t.warehouse.scrub(t.target);
  expect(sent).toContain('vacuum delete only "public"."t" to 100 percent');
  expect(statements().slice(-3)).toEqual(["set analyze_threshold_percent to 0", 'analyze "public"."t"', "commit"]);
});

test("other users cannot create tables in a tenant's database", async () => {
  const t = await tenant();
  await t.load([upsert("t", "1", {})]);
  const text = "select has_schema_privilege('public', 'public', 'create') as may";
  const mayCreate = async (database: string) => (await server.query({ text }, database)).rows[0].may;
  expect([await mayCreate("template1"), await mayCreate(t.target.database)]).toEqual([true, false]);
});

test.each([
  ["redshift://h/dev", "verify-full"],
  ["redshift://h/dev?sslrootcert=ca.pem", "verify-full"],
  ["redshift://h/dev?sslmode=disable", "disable"],
  ["postgres://h/dev", null],
])("%s has the sslmode %s", (url, mode) => {
  expect(new URL(urlFor(url, "other")).searchParams.get("sslmode")).toBe(mode);
});

const check = (url: string, tenants: number) =>
  probeWarehouse(
    configWith({ lake: { url: "s3://lake", encryption: "kms" }, tables: { t: { key: "id", store: "store" } } }),
    "rs",
    schema.parse({ type: "redshift", url, iam_role: "default", isolation: "schema" }),
    Array.from({ length: tenants }, (_, at) => `t${at}`),
  );

test("a redshift:// URL refuses a server without TLS", async () => {
  await expect(check(redshiftUrl(""), 1)).rejects.toThrow("Turn TLS on at the server, or set sslmode=disable");
});

test("check names the role's need of the KMS key, and the cap on tables", async () => {
  expect(await check(redshiftUrl(), 2474)).toMatch(/kms:Decrypt on the lake's key$/);
  expect(await check(redshiftUrl(), 2500)).toContain("10000 tables may be over the cap of 9900");
});
