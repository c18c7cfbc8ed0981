import pg from "pg";
import { expect, it } from "vitest";
import { App, LARGE, withPostgres } from "./support.js";

const postgres = withPostgres();

const PLACEHOLDER = "__debezium_unavailable_value";

/** Each type, with the values at its edges. Debezium alters or drops many of them. */
const VALUES: Record<string, string[]> = {
  boolean: ["t", "f"],
  smallint: ["-32768", "32767"],
  bigint: ["9223372036854775807", "-9223372036854775808", "9007199254740993"],
  oid: ["4294967295"],
  "numeric(12,2)": ["0", "-0.01", "1.27", "1.28", "-1.28", "-1.29", "9999999999.99", "NaN"],
  "numeric(5,-2)": ["1234500", "-100"],
  numeric: ["1e-40", "-123456789012345678901234567890123456789012345.6789", "NaN", "Infinity", "-Infinity"],
  money: ["-1234567.89", "0.05", "92233720368547758.07"],
  real: ["3.1415927", "1e-30", "NaN", "-Infinity"],
  "double precision": ["0.30000000000000004", "1.7976931348623157e308", "5e-324", "-0", "Infinity"],
  text: ["", "\ufeffmark", "a\tb\nc\r\\N \\ \b\f\v", "é 漢 🍔", PLACEHOLDER],
  "char(4)": ["a", "abcd"],
  bytea: ["\\x", "\\x00ff5c22", PLACEHOLDER],
  date: ["0044-03-15 BC", "0001-01-01 BC", "0001-01-01", "1969-12-31", "200000-02-29", "infinity", "-infinity"],
  time: ["00:00:00", "00:00:00.000001", "23:59:59.999999", "24:00:00"],
  "time(3)": ["10:00:00.123"],
  timetz: ["10:00:00.5+05", "12:30:00-03:30", "01:00:00+00", "01:00:00+05:30:15"],
  timestamp: [
    "1969-12-31 23:59:59.999999",
    "1970-01-01",
    "0044-03-15 10:00:00.25 BC",
    "290000-01-01 00:00:00.000001",
    "infinity",
  ],
  "timestamp(0)": ["1500-01-01 00:00:01", "-infinity"],
  timestamptz: ["2024-03-31 02:30:00.123456+05:45", "0044-03-15 10:00:00+00 BC", "12345-06-07 08:09:10+00", "infinity"],
  interval: ["1 year 2 mons 3 days 04:05:06.789", "-1 year -2 mons 3 days -00:00:00.000001", "0", "1000 hours"],
  uuid: ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
  json: ['{"b": 1,  "a": 12345678901234567890.10, "b": 2}', "null"],
  jsonb: ['{"n": 1e-30, "list": [null, "\\n"]}'],
  hstore: ['"a"=>"b \\"c\\" \\\\", "k"=>NULL', ""],
  xml: ["<a>b</a>"],
  "bit(1)": ["1"],
  "bit(10)": ["0000000110", "1000000001"],
  varbit: ["0001", ""],
  mood: ["glad"],
  price: ["12.50"],
  inet: ["192.0.2.1", "2001:db8::/32"],
  point: ["(1.5,-2)"],
  int4range: ["[1,5)", "empty"],
  tsvector: ["'a':1 'b':2"],
  pair: ['(1,"a b")'],
  "text[]": ["{}", '{a,NULL,"NULL","b,\\"c","{",""}', `{${PLACEHOLDER}}`],
  "smallint[]": ["{1,NULL}"],
  "boolean[]": ["{t,f,NULL}"],
  "numeric[]": ["{1.10,NaN}"],
  "timestamptz[]": ['{"2024-01-01 00:00:00+00",infinity}'],
  "bytea[]": ['{"\\\\x00ff"}'],
  "mood[]": ["{glad,sad}"],
  "price[]": ["{1.10}"],
  "box[]": ["{(1,1),(0,0);(2,2),(1,1)}"],
  "integer[]": ["{{1,2},{3,4}}", "[0:1]={5,6}"],
};

const TYPES = `create extension hstore; create type mood as enum ('glad', 'sad');
  create domain price as numeric(8,2); create type pair as (n int, s text);`;
const columns = Object.keys(VALUES).map((type, at) => ({ type, name: `c${at}`, values: VALUES[type] }));
const HEIGHT = Math.max(...columns.map(({ values }) => values.length));

const insert = (firstId: number) =>
  Array.from({ length: HEIGHT }, (_, row) => {
    const literals = columns.map(({ values }) => (row < values.length ? pg.escapeLiteral(values[row]) : "null"));
    return `insert into things values (${firstId + row}, '${"ab"[firstId % 2]}', ${literals});`;
  }).join("");

it("gives every value exactly, from a snapshot and from the log, whatever the database's own settings", async () => {
  const table = `create table things (id int primary key, shop text, ${columns.map(({ name, type }) => `${name} ${type}`)});`;
  const app = await App.create(postgres.server, TYPES + table + insert(100), { things: { key: "id", store: "shop" } });
  const odd = [
    "datestyle = 'German'",
    "timezone = 'Asia/Kathmandu'",
    "bytea_output = 'escape'",
    "extra_float_digits = -5",
  ];
  await app.sql(odd.map((setting) => `alter database ${app.name} set ${setting};`).join(""));
  await app.ok("run", "--once");
  await app.sql(insert(201));
  await app.ok("run", "--once");
  await app.expectClean();

  await app.sql(`alter database ${app.name} reset all`);
  await app.read("ta", `set search_path = public; ${TYPES}`);
  const inSource = ({ name, type }) => {
    if (type === "hstore") return `hstore_to_jsonb(${name})::text`;
    return /^(numeric|price)/.test(type) && !type.endsWith("]") ? `trim_scale(${name})::text` : `${name}::text`;
  };
  const inWarehouse = ({ name, type }) => {
    if (type === "hstore") return `${name}::jsonb::text`;
    if (type === "bit(1)") return `${name}::int::text`;
    if (type === "numeric[]") return `${name}::numeric[]::text`;
    if (/^(numeric|price)/.test(type) && !type.endsWith("]")) return `trim_scale(${name}::numeric)::text`;
    return `${name}::${/mood|price|pair/.test(type) ? "public." : ""}${type}::text`;
  };
  for (const store of "ab") {
    const source = await app.sql(`select ${columns.map(inSource)} from things where shop = '${store}' order by id`);
    const loaded = await app.read(`t${store}`, `select ${columns.map(inWarehouse)} from things order by id`);
    const byType = (rows) => Object.fromEntries(columns.map(({ type }, at) => [type, rows.map((row) => row[at])]));
    expect(source).toHaveLength(HEIGHT);
    expect(byType(loaded)).toEqual(byType(source));
  }
});

it("keeps a large value of any type that an update leaves alone, also through a change of key", async () => {
  const schema = `create table things (id int primary key, shop text, n int, body text, flags boolean[], huge numeric);
    alter table things alter flags set storage external, alter huge set storage external;
    insert into things select n, substr('ab', n, 1), 0, ${LARGE}, array_fill(true, array[9000]), repeat('7', 9000)::numeric
    from generate_series(1, 2) n`;
  const app = await App.create(postgres.server, schema, { things: { key: "id", store: "shop" } });
  await app.ok("run", "--once");
  await app.sql("update things set n = 1; update things set id = id + 10");
  await app.ok("run", "--once");
  await app.expectLoaded("things", "id, n, body, flags::text, huge::text");
  await app.expectClean();
});

it("works generated columns out, even from a large value that the log leaves out", async () => {
  const schema = `create table things (id int primary key, shop text, n int, body text,
      twice numeric(9,1) generated always as (n * 2.5) stored, digest text generated always as (md5(body)) stored,
      mixed text generated always as (md5(n::text || body)) stored, fixed int generated always as (7) stored);
    insert into things values (1, 'a', 1, ${LARGE}), (2, 'b', 2, 'small')`;
  const app = await App.create(postgres.server, schema, { things: { key: "id", store: "shop" } });
  await app.ok("run", "--once");
  await app.sql("insert into things values (3, 'a', null, 'new'); update things set n = n + 5");
  await app.ok("run", "--once");
  await app.expectLoaded("things", "id, twice, digest, mixed, fixed");
  await app.expectClean();
});

it("quarantines a row past the size limit, and goes on", async () => {
  const app = await App.create(postgres.server);
  await app.sql("insert into items values (11, 1, repeat('x', 17000000)), (12, 1, 'after')");
  await app.ok("run", "--once");
  await app.sql("insert into items values (21, 2, repeat('y', 17000000)), (22, 2, 'after')");
  await app.ok("run", "--once");
  const held = await app.json("quarantine", "list");
  expect(held.map(({ reason, table, key }) => [reason, table, key]).sort()).toEqual([
    ["invalid_message", "items", "11"],
    ["invalid_message", "items", "21"],
  ]);
  await app.expectLoaded("items", "id", "id % 10 <> 1 and order_id in (select id from orders where shop = $store)");
});
