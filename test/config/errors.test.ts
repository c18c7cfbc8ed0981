import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { UsageError } from "../../src/base/errors.js";
import { parseConfig } from "../../src/config/config.js";
import { workspace } from "../support/workspace.js";

const SOURCES = "sources:\n  kds: { type: file, path: events }\n";
const TABLES = "tables:\n  orders: { key: id, store: shop }\n";
/** Four lines, so that what is added starts at line 5. */
const VALID = SOURCES + TABLES;
const variable = (name) => `\${${name}}`;
const kafka = (more) => `${TABLES}sources:\n  k: { type: kafka, brokers: "127.0.0.1:9092", topics: [a], ${more} }\n`;
const parse = (text, env = {}) => parseConfig(text, "/app/cdc.yaml", env);

function refusal(text, env = {}) {
  try {
    parse(text, env);
  } catch (error) {
    expect(error).toBeInstanceOf(UsageError);
    return error.message;
  }
  throw new Error("the configuration was accepted");
}

describe("a refusal names the file, the line and the cause", () => {
  test.each([
    [`${VALID}loader: 2`, 5, "loader: unknown key"],
    [`${VALID}  items:\n    key: id\n    store: shop\n    stor: x`, 8, "tables.items.stor: unknown key"],
    [`${VALID}  items:\n    store: shop`, 5, "tables.items.key: is missing"],
    [`${VALID}  items: { key: id }`, 5, "tables.items: has no way to a store"],
    [`${VALID}  items: { key: id, parent: { table: order, via: o } }`, 5, '"order" is not under tables'],
    [`${VALID}  items: { key: id, parent: { table: orders, via: [a, b] } }`, 5, "needs one column for each"],
    [`${VALID}  a: { key: id, parent: { table: a, via: p } }`, 5, "makes a cycle (a -> a)"],
    [
      `${VALID}  a: { key: id, parent: { table: b, via: p } }\n  b: { key: id, parent: { table: a, via: p } }`,
      5,
      "makes a cycle (a -> b -> a)",
    ],
    [`${VALID}  orders: { key: id, store: other }`, 5, "given twice"],
    [`${VALID}  a: { key: id, store: s, columns: { total: money } }`, 5, "tables.a.columns.total: expected one of"],
    [`${VALID}  a: { key: id, store: s, columns: { total: decimal(12,2) } }`, 5, "in quotes"],
    [`${VALID}ignore_tables: [orders]`, 5, '"orders" is also under tables'],
    [`${VALID}ignore_tables:`, 5, "ignore_tables: has no value"],
    [`${VALID}state: ${variable("STATE_URL")}`, 5, "the environment has no STATE_URL"],
    [`${VALID}http: { port: ${variable("PORT")} }`, 5, "Put quotes around"],
    [`${VALID}state: mysql://host/db`, 5, "expected a postgres:// URL"],
    [`${VALID}data_dir: ./events/`, 2, "sources.kds.path: is also data_dir"],
    [`${VALID}data_dir: ~/cdc`, 5, "data_dir: only a shell expands"],
    [`${VALID}lake: $HOME/lake`, 5, "lake: only a shell expands"],
    [`${VALID}data_dir: ${variable("DATA:-./data")}`, 5, "with no default"],
    [`${VALID}http: { port: 80, token:a-secret-token }`, 5, "http.token:... (no space after the colon): unknown key"],
    [`${VALID}loaders: 0`, 5, "loaders: expected a whole number from 1 to 64"],
    [`${VALID}export_every: 60`, 5, "expected a time such as"],
    [`${VALID}warehouses: {}`, 5, "at least one warehouse"],
    [`${VALID}warehouses:\n  a b: { type: duckdb }`, 6, "expected a name of"],
    [`${VALID}---\nloaders: 2`, 5, "a second document"],
    [`${VALID}loaders:\u00a02\ndata_dir: d`, 5, "no-break space"],
    [`${VALID}data_dir: "C:\\data"`, 5, "Use single quotes"],
    [`${TABLES}sources:\n  kds:\n    type: File`, 5, "sources.kds.type: expected 'file' | 'sqs' | 'kafka'"],
    [`${TABLES}sources:\n\tkds: {}`, 4, "Tabs"],
    [`${TABLES}sources: {}`, 3, "at least one source"],
    [kafka("tls: { ca: ca.pem }"), 4, "expected PEM text"],
    [kafka("tls: { authority: x }"), 4, "unknown key"],
    [kafka("account: { field: after.account }"), 4, "a field under source."],
    [TABLES, 1, "sources: is missing"],
    ["# Nothing yet\n", 1, "has no settings"],
    [`\`\`\`yaml\n${VALID}\`\`\``, 1, "Markdown"],
  ])("%j", (text, line, cause) => {
    const [first] = refusal(text).split("\n");
    expect(first).toContain(`/app/cdc.yaml:${line}: `);
    expect(first).toContain(cause);
  });

  test("for every mistake at once", () => {
    expect(refusal(`${VALID}loaders: 0\nlak: x`).split("\n")).toHaveLength(2);
  });

  test.each([
    "state: postgres://app:12/xyzzy@127.0.0.1/db",
    "state: postgres://app:100%xyzzy@127.0.0.1/db",
    "state: app:xyzzy@127.0.0.1/db",
    "http:\n  port: 1\n  token: xyzzy",
    ...["*xyzzy", "!xyzzy", "!a xyzzy", "|xyzzy", ">xyzzy", '"xyzzy', "@xyzzy", "a: xyzzy", "'a'xyzzy", "]xyzzy"].map(
      (token) => `http:\n  port: 1\n  token: ${token}`,
    ),
  ])("but never the secret in %j", (text) => {
    expect(refusal(VALID + text)).not.toContain("xyzzy");
  });
});

describe("a refusal of an ownership rule names its line and a next step", () => {
  /** The table a, whose own lines start at line 7. */
  const table = (...lines) => `${VALID}  a:\n    key: id\n${lines.map((line) => `    ${line}\n`).join("")}`;
  /** Its second parent is at line 9. */
  const secondParent = (entry) => table("parent:", "  - { table: orders, via: o }", `  - ${entry}`);
  const secondClaim = (entry) => table("claimed_by:", "  - { table: orders, via: o }", `  - ${entry}`);
  const CLAIM = "claimed_by: { table: orders, via: o }";
  const CHILD = "  b: { key: id, parent: { table: a, via: p } }\n";
  const ALL_OWNERS = "If each of them may see the row's b, add all_owners: true. Otherwise give b a store";

  function expectFirstRefusal(text, line, cause) {
    expect(refusal(text).split("\n")[0]).toContain(`/app/cdc.yaml:${line}: tables.${cause}`);
  }

  test.each([
    [table("shared: false"), 5, "a: has no way to a store. Give it a store, a parent, claimed_by or shared"],
    [table("where: { shown: true }"), 5, "a: has no way to a store. Give it"],
    [table("store: s", CLAIM), 8, "a.claimed_by: stands alone. Remove the table's store, parent and shared"],
    [table("parent: { table: orders, via: o }", CLAIM), 8, "a.claimed_by: stands alone. Remove"],
    [table("shared: true", CLAIM), 8, "a.claimed_by: stands alone. Remove"],
    [table("store: s", "shared: true"), 8, "a.shared: would share every row that lacks an owner. Say which with"],
    [secondParent("{ table: order, via: p }"), 9, 'a.parent.1.table: "order" is not under tables. Add it there'],
    [
      secondParent("{ table: orders, via: [p, q] }"),
      9,
      "a.parent.1.via: needs one column for each of the key of orders (id)",
    ],
    [
      secondParent("{ table: orders, via: p, on_delete: cascade }"),
      9,
      "a.parent.1: differs in on_delete from an earlier entry for orders. Give both the same",
    ],
    [secondClaim("{ table: order, via: p }"), 9, 'a.claimed_by.1.table: "order" is not under tables. Add it there'],
    [
      secondClaim("{ table: orders, via: [p, q] }"),
      9,
      "a.claimed_by.1.via: needs one column for each of the key of a (id)",
    ],
    [table("claimed_by:", "  via: o", "  table: order"), 9, 'a.claimed_by.table: "order" is not under tables. Add it'],
    [table(CLAIM) + CHILD, 8, `b.parent: a row of a can have several owners. ${ALL_OWNERS}`],
    [table("shared: true") + CHILD, 8, `b.parent: a row of a can have several owners. ${ALL_OWNERS}`],
    [
      table("store: s", "shared: { when: { s: null } }") + CHILD,
      9,
      `b.parent: a row of a can have several owners. ${ALL_OWNERS}`,
    ],
    [
      `${table(CLAIM)}  mid: { key: id, parent: { table: a, via: p, all_owners: true } }\n${CHILD.replace("table: a", "table: mid")}`,
      9,
      `b.parent: a row of mid can have several owners. ${ALL_OWNERS}`,
    ],
    [secondParent("{ table: a, via: p }"), 7, "a.parent: makes a cycle (a -> a). Remove one parent"],
    [
      table("claimed_by: { table: b, via: o }") + CHILD,
      7,
      "a.claimed_by: makes a cycle (a -> b -> a). Remove one parent or claim",
    ],
  ])("between tables: %j", expectFirstRefusal);

  test.each([
    [table("store: s", "where: {}"), 8, "a.where: names no column. Name one, or remove it"],
    [table("store: s", "where:"), 8, "a.where: has no value. Give it one, or remove it"],
    [table("store: s", "where: private"), 8, "a.where: expected columns and their values, such as {"],
    [table("store: s", "where:", "  n: { not: 1 }"), 9, "a.where.n: expected a value, a list of values or null"],
    [table("store: s", "where:", "  n: []"), 9, "a.where.n: is an empty list. Add an entry, or remove it"],
    [table("store: s", "ignore_case: maybe"), 8, "a.ignore_case: expected true or false"],
    [table("shared: everyone"), 7, "a.shared: expected true or false"],
    [table("shared: {}"), 7, "a.shared.when: is missing. Add it"],
    [table("shared:", "  when: {}"), 8, "a.shared.when: names no column. Name one, or remove it"],
    [table("parent: []"), 7, "a.parent: is an empty list. Add an entry, or remove it"],
    [secondParent("{ table: orders }"), 9, "a.parent.1.via: is missing. Add it"],
    [secondParent("{ table: orders, via: p, wen: { n: 1 } }"), 9, "a.parent.1.wen: unknown key. Correct or remove it"],
    [secondParent("{ table: orders, via: p, when: {} }"), 9, "a.parent.1.when: names no column. Name one"],
    [secondParent("{ table: orders, via: p, all_owners: maybe }"), 9, "a.parent.1.all_owners: expected true or false"],
    [table("claimed_by: orders"), 7, "a.claimed_by: expected { table: TABLE, via: COLUMN }"],
    [table("claimed_by: { table: orders }"), 7, "a.claimed_by.via: is missing. Add it"],
    [
      secondClaim("{ table: orders, via: p, on_delete: cascade }"),
      9,
      "a.claimed_by.1.on_delete: unknown key. Correct or remove it",
    ],
  ])("inside a key: %j", expectFirstRefusal);
});

describe("values", () => {
  test("come from the environment as text, which is never read as YAML", () => {
    const text = `${VALID}data_dir: ${variable("DIR")}/x\nloaders: ${variable("N")}\n# ${variable("UNSET")}`;
    expect(parse(text, { DIR: `a: #${variable("N")}`, N: "8" })).toMatchObject({
      data_dir: `/app/a: #${variable("N")}/x`,
      loaders: 8,
    });
    const tls = (TLS) => parse(kafka(`tls: "${variable("TLS")}"`), { TLS }).sources.get("k").tls;
    expect([tls("true"), tls("false")]).toEqual([{}, undefined]);
  });

  test.each(["7", "007", "0x1F", "1e3", "1.0", "12345678901234567890"])(
    "keep the store %s as it is written",
    (store) => {
      const { tables } = parse(`${SOURCES}tables:\n  menu: { key: id, store: { value: ${store} } }`);
      expect(tables.get("menu").store).toEqual({ value: store });
    },
  );

  test.each(["\r\n", "\r"])("are the same with lines that end in %j", (end) => {
    expect(parse(`\uFEFF# A comment\n${VALID}`.replaceAll("\n", end))).toEqual(parse(VALID));
  });
});

test("a command exits with 2 on a bad or missing configuration, and creates nothing", async () => {
  const work = workspace();
  work.write("tenant-cdc.yaml", `${VALID}loader: 2`);
  work.write("wide.yaml", Buffer.from(`\uFEFF${VALID}`, "utf16le"));
  const cases = [
    [["run", "--once"], "error: tenant-cdc.yaml:5: loader: unknown key. Correct or remove it\n"],
    [["check", "--config", "wide.yaml"], "error: wide.yaml:1: not UTF-8. Save it as UTF-8.\n"],
    [["status", "--config", "none.yaml"], expect.stringMatching(/^error: none.yaml: there is no such file.*init.*\n$/)],
  ];
  for (const [args, stderr] of cases) expect(await work.cli(...args)).toEqual({ code: 2, stdout: "", stderr });
  expect(existsSync(work.path("data"))).toBe(false);
});
