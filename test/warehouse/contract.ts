import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import fc from "fast-check";
import { afterEach, beforeEach, expect, test } from "vitest";
import { UsageError } from "../../src/base/errors.js";
import { exportTenant } from "../../src/delivery/export.js";
import { FileLake } from "../../src/lake/file.js";
import { curatedPath } from "../../src/lake/paths.js";
import type { Change } from "../../src/model/change.js";
import { Digits } from "../../src/values/json.js";
import type { Warehouse } from "../../src/warehouse/warehouse.js";
import { scratchFolder } from "../support/folders.js";
import { MemoryLake } from "../support/memory-lake.js";
import { rebuildContract, reportsContract } from "./customer-contract.js";
import { historyContract } from "./history-contract.js";
import { removal, single, TestTenant, targetOf, upsert } from "./tenant.js";
import { anyValue, arrayOf, decimal, plain, time, VALUES } from "./values.js";

/** A flat object, or one with one member, without its spaces and the order of its members. */
const sorted = (json: string) => json.slice(1, -1).replaceAll(" ", "").split(",").sort().join();

/** The warehouses print these few things in their own ways. */
const spelling = (text: unknown) =>
  String(text)
    .replace(/^\{".*\}$/, sorted)
    .replace(/(-\d\d)([ \d:+]*) BC/, "$1 (BC)$2")
    .replace(/^\./, "0.")
    .replace(/^nan$/, "NaN")
    .replace(/^-inf$/, "-Infinity")
    .replace(/^10{300}$/, "1e+300");

/** What every warehouse must do. `open` is given `TABLES`. */
export function warehouseContract(open: () => Promise<Warehouse> | Warehouse, { sql = true, wideRows = true } = {}) {
  let warehouse: Warehouse;
  let made: TestTenant[];
  let t: TestTenant;
  const newTenant = () => made[made.push(new TestTenant(warehouse)) - 1];

  beforeEach(async () => {
    warehouse = await open();
    made = [];
    t = newTenant();
  });
  afterEach(async () => {
    for (const { target } of made) await warehouse.drop(target);
    await warehouse.close();
  });

  test("upserts whole rows and removes keys, and a repeat changes nothing", async () => {
    await t.load([upsert("orders", "1", { a: 1, b: "x" }), upsert("orders", "2", { a: 2 }), removal("never", "1")]);
    const changes = [upsert("orders", "1", { a: 5 }), removal("orders", "2"), removal("orders", "9")];
    await t.load(changes);
    await t.load(changes);
    expect(await t.rows("orders")).toEqual([["1", "5", null]]);
    expect((await t.catalog()).map(({ name }) => name)).toEqual(["orders"]);
  });

  test("a row is named by its source, account and exact key", async () => {
    const keys = ["a", "a ", "A", "", "NULL", `'"\\,\n{}`, "k".repeat(20_000)];
    const others = [{ account: "" }, { source: "pos" }].map((name) => ({ ...upsert("t", "a", { n: 1 }), ...name }));
    await t.load([...keys.map((key) => upsert("t", key, { n: 1 })), ...others]);
    for (const [at, key] of keys.entries()) {
      await t.load([removal("t", key)]);
      expect(await t.rows("t")).toHaveLength(keys.length - at + 1);
    }
    expect(await t.differences()).toEqual([]);
  });

  test("the ledger is checked first, and a refusal changes nothing", async () => {
    const refuse = () => {
      throw new Error("refused");
    };
    await expect(t.load([upsert("t", "1", {})], refuse)).rejects.toThrow("refused");
    expect(await warehouse.ledger(t.target)).toBeNull();
    await t.load([], (found) => expect(found).toBeNull());
    const ledger = { stateId: "state", tenantId: t.target.tenant.tenantId, epoch: 1, sequence: 2, batchId: "b2" };
    await expect(t.load([upsert("t", "1", {})], refuse)).rejects.toThrow("refused");
    expect(await warehouse.ledger(t.target)).toEqual(ledger);
    expect(await t.rows("t")).toEqual([]);
    await t.load([upsert("t", "1", {})], (found) => expect(found).toEqual(ledger));
    expect(await t.rows("t")).toEqual([["1"]]);
  });

  test("of several loaders that race for one tenant, one wins each turn", async () => {
    for (const turn of [0, 1]) {
      const loads = [1, 2, 3].map((n) =>
        warehouse.load(t.target, {
          changes: [upsert("t", `${turn}-${n}`, { n })],
          checkLedger: (found) => {
            if ((found?.sequence ?? 0) !== turn) throw new Error("too late");
          },
          ledger: { stateId: "s", tenantId: t.target.tenant.tenantId, epoch: 1, sequence: turn + 1, batchId: "b" },
        }),
      );
      const outcomes = await Promise.all(
        loads.map((load) =>
          load.then(
            () => "won",
            (error) => error.message,
          ),
        ),
      );
      expect(outcomes.sort()).toEqual(["too late", "too late", "won"]);
    }
    expect(await t.rows("t")).toHaveLength(2);
  });

  const everyValue = () =>
    upsert(
      "t",
      "1",
      `{${VALUES.map(([, json], at) => `"c${at}":${json}`)}}`,
      VALUES.flatMap(([schema], at) => (schema ? [{ ...schema, field: `c${at}` }] : [])),
    );

  test("every type arrives exactly, and survives becoming text", async () => {
    expect(await t.load([everyValue()])).toEqual([]);
    const expected = ["1", ...VALUES.map(([, , text]) => spelling(text))];
    expect((await t.rows("t"))[0].map(spelling)).toEqual(expected);
    await t.load([upsert("t", "2", Object.fromEntries(VALUES.map((_, at) => [`c${at}`, "words"])))]);
    expect((await t.rows("t"))[0].map(spelling)).toEqual(expected);
    expect(await t.differences()).toEqual([]);
  });

  test("so does each alone, in a load of one short row", async () => {
    const failed = await t.load(VALUES.map(([schema, json], at) => single(`t${at}`, "1", schema, json)));
    expect([failed, await t.differences()]).toEqual([[], []]);
  });

  test("any values round-trip through one column, in one load or several", async () => {
    const histories = fc.sample(fc.array(anyValue, { minLength: 1, maxLength: 3 }), { seed: 7, numRuns: 150 });
    for (const turn of [0, 1, 2]) {
      const changes = histories.flatMap((values, column) => {
        const now = column % 3 === 0 ? values.slice(0, turn === 0 ? 3 : 0) : values.slice(turn, turn + 1);
        return now.map(({ schema, json }, at) =>
          upsert(
            `t${column % 5}`,
            `${column}-${turn}-${at}`,
            `{"c${column}":${json}}`,
            schema && [{ ...schema, field: `c${column}` }],
          ),
        );
      });
      expect(await t.load(changes)).toEqual([]);
      expect(await t.differences()).toEqual([]);
    }
    await t.refill();
    expect(await t.differences(undefined, t.sequence)).toEqual([]);
  });

  test("a column that is a number in snapshots and a boolean in changes is a boolean, until it holds a 2", async () => {
    const orders = [
      [1, 0, true, false],
      [true, false, 1, 0],
      [2, 1, true, false],
      [true, false, 1, 2],
      [1, true, 2, false],
    ];
    const cases = orders.flatMap((values, n) =>
      [true, false].flatMap((wrapped) =>
        [true, false].map((atOnce) => ({ column: `c${n}${wrapped}${atOnce}`, values, wrapped, atOnce })),
      ),
    );
    for (const turn of [0, 1, 2, 3]) {
      const changes = cases.flatMap(({ column, values, wrapped, atOnce }) =>
        values.flatMap((value, at) => {
          const shape = [{ field: column, type: typeof value === "boolean" ? "boolean" : "int16" }];
          return turn === (atOnce ? 0 : at)
            ? upsert("t", `${column}-${at}`, { [column]: value }, wrapped ? shape : null)
            : [];
        }),
      );
      expect(await t.load(changes)).toEqual([]);
    }
    const [[{ columns }], rows] = [await t.catalog(), await t.rows("t")];
    for (const [at, { column, values, wrapped }] of cases.entries()) {
      expect(columns[at].sqlType, column).toBe(values.includes(2) ? (wrapped ? "smallint" : "bigint") : "boolean");
      if (!sql) continue;
      const expected = values.map((value) => String(values.includes(2) ? Number(value) : Boolean(value)));
      expect(
        rows.flatMap((row) => row[at + 1] ?? []),
        column,
      ).toEqual(expected);
    }
    expect(await t.differences(undefined, t.sequence)).toEqual([]);
  });

  test("columns widen without loss", async () => {
    const pairs = {
      fraction: [null, "9007199254740993", null, "0.5"],
      float: [plain("int64"), "9007199254740993", plain("double"), "0.1"],
      double: [decimal(38, 17), "0.30000000000000004", plain("double"), "1.5"],
      scale: [decimal(4, 2), "99.99", decimal(6, 5), "1.00001"],
      day: [time("Date"), "1", time("NanoTimestamp"), "1"],
      clock: [time("MicroTime"), "1", time("MicroTime"), "90000000000"],
      list: [arrayOf(plain("int16")), "[1,null]", arrayOf(plain("string")), '["x"]'],
    } as const;
    await t.load(Object.entries(pairs).map(([table, [schema, json]]) => single(table, "1", schema, json)));
    await t.load(Object.entries(pairs).map(([table, [, , schema, json]]) => single(table, "2", schema, json)));
    expect((await t.rows("fraction")).map(([, v]) => v?.replace(/\.0$/, ""))).toEqual(["9007199254740993", "0.5"]);
    expect((await t.rows("float")).map(([, v]) => v)).toEqual(["9007199254740993", "0.1"]);
    const types = Object.fromEntries((await t.catalog()).map(({ name, columns }) => [name, columns[0].sqlType]));
    expect(types).toMatchObject({
      fraction: expect.stringMatching(/^(decimal\(38,1\)|numeric)$/),
      double: "double precision",
      scale: "decimal(7,5)",
    });
    expect(await t.differences()).toEqual([]);
  });

  test("a column of nulls takes the type of its first value, and a dropped column stays", async () => {
    await t.load([upsert("t", "1", { later: null, v: null, gone: "here" }, [{ field: "v", type: "int32" }])]);
    await t.load([upsert("t", "2", { later: 7, v: true })]);
    expect((await t.catalog())[0].columns.map(({ sqlType }) => sqlType).slice(0, 2)).toEqual(["bigint", "boolean"]);
    expect(await t.rows("t")).toEqual([
      ["1", null, null, "here"],
      ["2", "7", "true", null],
    ]);
  });

  test("a bad value fails its row alone, changes no column, and leaves the earlier version", async () => {
    await t.load([upsert("declared", "1", { total: "BNI=", n: 3 })]);
    const before = await t.catalog();
    const bad = [
      upsert("declared", "1", { n: "secret", extra: 1, total: "secret!" }),
      upsert("declared", "2", { n: "__debezium_unavailable_value" }),
      upsert("declared", "3", { n: "secret\ud800" }),
      upsert("other", "1", '{"secret'),
    ];
    const failed = await t.load([...bad, upsert("declared", "4", { total: "0.50", n: 2 })]);
    expect(failed.map(({ change }) => change)).toEqual(bad);
    expect(failed[0].cause).toContain('column "total"');
    expect(failed.map(({ cause }) => cause).join()).not.toContain("secret");
    expect(await t.catalog()).toEqual(before);
    expect(await t.rows("declared")).toEqual([
      ["1", "12.34", "3"],
      ["4", "0.50", "2"],
    ]);
  });

  test("a row that fails leaves what the same load did to it before, be that a delete", async () => {
    const version = (key: string, total: string, earlier?: Change) => ({
      ...upsert("declared", key, { total }),
      earlier,
    });
    await t.load([version("deleted", "1.00")]);
    const failed = await t.load([
      version("deleted", "bad!", removal("declared", "deleted")),
      version("updated", "bad!", version("updated", "worse!", version("updated", "2.00"))),
    ]);
    expect(failed.map(({ change }) => change.key)).toEqual(["deleted", "updated"]);
    expect(await t.rows("declared")).toEqual([["updated", "2.00"]]);
  });

  test("a table whose name is too long for a folder is exported", async () => {
    await t.load([upsert("表".repeat(40), "1", { v: 1 }), upsert("表".repeat(18).padEnd(40, "格"), "1", { v: 2 })]);
    const exported = await exportTenant(t.warehouse, t.target, new FileLake(scratchFolder()));
    expect(new Set(exported.map(({ path }) => path)).size).toBe(2);
  });

  test("text and keys keep a leading byte-order mark", async () => {
    await t.load([upsert("t", "k", { v: "plain" }), upsert("t", "\uFEFFk", { v: "\uFEFFmarked" })]);
    expect(await t.rows("t")).toEqual([
      ["k", "plain"],
      ["\uFEFFk", "\uFEFFmarked"],
    ]);
  });

  test("a value at a warehouse's limits loads or fails alone", async () => {
    const wide = (count: number) => Object.fromEntries(Array.from({ length: count }, (_, at) => [`c${at}`, 2 ** 40]));
    const failed = await t.load([
      upsert("t", "nul", { v: "a\0b" }),
      single("list", "nul", arrayOf(plain("string")), '["a\\u0000"]'),
      upsert("t", "long", { v: 'é"\n'.repeat(500_000) }),
      upsert("wide", "1", wide(wideRows ? 1200 : 300)),
      upsert("wider", "1", wide(1600)),
      upsert("t", "fine", { v: "x" }),
    ]);
    expect(failed.map(({ change }) => change.key)).not.toContain("fine");
    expect(await t.differences()).toEqual([]);
  });

  test("any name works for a table or a column, and stays the same", async () => {
    const long = "é".repeat(200);
    const names = [
      "Name",
      "name",
      "select",
      'a"b',
      "it's",
      "a.b;\n--",
      "$1",
      "",
      "a\0b",
      "\ud800",
      `${long}1`,
      `${long}2`,
    ];
    names.push("_cdc_key", "_CDC_ledger", "constructor", "__proto__", "xmin", "oid", "rowid", "a\\b", "main");
    const row = (order: string[]) => `{${order.map((name) => `${JSON.stringify(name)}:${names.indexOf(name)}`)}}`;
    expect(await t.load(names.map((name) => upsert(name, "1", row(names))))).toEqual([]);
    const first = await t.catalog();
    await t.load(names.toReversed().map((name) => upsert(name, "2", row(names.toReversed()))));
    expect(await t.catalog()).toEqual(first);
    expect(first[0].columns.map(({ name }) => name)).toEqual(expect.arrayContaining(["select", 'a"b', "__proto__"]));
    expect((await t.rows("name"))[1]).toEqual(["2", ...names.map((_, at) => String(at))]);
    expect(await t.differences()).toEqual([]);
  });

  test("clear and drop take one tenant's tables, and refuse another's", async () => {
    const other = newTenant();
    await other.load([upsert("t", "1", {})]);
    const intruder = targetOf("intruder", other.target.database);
    await expect(warehouse.snapshot(intruder, async () => {})).rejects.toThrow("belongs to tenant");
    for (const remove of ["clear", "drop"] as const) {
      await warehouse[remove](t.target);
      await expect(warehouse[remove](intruder)).rejects.toThrow("belongs to tenant");
    }
    await t.load([upsert("t", "1", {})], (found) => expect(found).toBeNull());
    await warehouse.clear(t.target);
    expect(await warehouse.ledger(t.target)).toMatchObject({ batchId: "" });
    await warehouse.drop(t.target);
    expect(await warehouse.ledger(t.target)).toBeNull();
    expect(await other.rows("t")).toEqual([["1"]]);
  });

  test("a comparison finds missing, extra and different rows", async () => {
    await t.load([upsert("t", "1", { a: 1, b: 2, c: 3 }), upsert("t", "2", { a: 1 }), upsert("unlisted", "1", {})]);
    const found = await t.differences([
      upsert("t", "1", { a: 1.5, c: 3, d: 4 }),
      upsert("t", "3", {}),
      upsert("new", "1", {}),
    ]);
    expect(found.map(({ table, key, kind, columns }) => `${table} ${key} ${kind} ${columns}`).sort()).toEqual([
      "new 1 missing ",
      "t 1 different a,d,b",
      "t 2 extra ",
      "t 3 missing ",
      "unlisted 1 extra ",
    ]);
  });

  test("an export is one Parquet object a table, with every value and its type", async () => {
    const lake = new MemoryLake();
    await lake.put(curatedPath(t.target.tenant, "gone", "old.parquet"), Buffer.of());
    await t.load([everyValue(), upsert("emptied", "1", { a: 1, A: 2 })]);
    await t.load([removal("emptied", "1")]);
    const exported = await exportTenant(warehouse, t.target, lake);
    expect(exported.map(({ table, rows }) => [table, rows])).toEqual([
      ["t", 1],
      ["emptied", 0],
    ]);
    expect([...lake.objects.keys()]).toEqual(exported.map(({ path }) => path));

    const file = join(scratchFolder(), "t.parquet");
    writeFileSync(file, lake.objects.get(exported[0].path) ?? "");
    const instance = await DuckDBInstance.create();
    const connection = await instance.connect();
    await connection.run("set TimeZone = 'UTC'");
    const scalars = VALUES.flatMap(([schema, , text], at) =>
      /^(array|bytes)$/.test(schema?.type ?? "") && !schema?.name ? [] : [{ at, text }],
    );
    const [row] = (
      await connection.runAndReadAll(`select ${scalars.map(({ at }) => `c${at}::varchar`)} from '${file}'`)
    ).getRows();
    const types = (await connection.runAndReadAll(`from '${file}'`)).columnTypes().map(String);
    connection.closeSync();
    instance.closeSync();
    expect(row.map(spelling)).toEqual(scalars.map(({ text }) => spelling(text)));
    expect(types).toEqual(
      expect.arrayContaining(["DECIMAL(12,2)", "DATE", "TIMESTAMP_NS", "BIGINT[]", "BLOB", "UUID"]),
    );
  });

  historyContract(() => t, { sql });
  rebuildContract(newTenant);

  if (!sql) return;
  reportsContract(newTenant);

  test("a column that becomes text is marked, and its stale spellings differ until it is refilled", async () => {
    const day = [{ ...time("Date"), field: "d" }];
    await t.load([
      upsert("t", "1", { n: 7, d: 0, b: 1 }, day),
      upsert("t", "2", { n: 1.125, d: 1, b: true }, [{ ...time("Timestamp"), field: "d" }]),
      upsert("widened", "1", { n: 7, later: null }),
    ]);
    await t.load([
      upsert("t", "3", { n: "n/a", d: "never", b: "yes" }),
      upsert("widened", "2", { n: 0.5, later: "x" }),
    ]);
    await t.load([upsert("t", "3", {})]);
    expect((await t.catalog()).map(({ becameTextAt }) => becameTextAt)).toEqual([2, undefined]);
    expect(await t.differences(undefined, 1)).toEqual([]);
    expect(await t.differences(undefined, 2)).toMatchObject([
      { key: "1", columns: expect.arrayContaining(["d", "b"]) },
    ]);
    await t.refill();
    expect((await t.rows("t"))[0]).toEqual(["1", "7", "1970-01-01", "1"]);
    expect(await t.differences(undefined, t.sequence)).toEqual([]);
  });

  test("a query gives exact values, and any number of rows", async () => {
    const shape = [
      { ...time("MicroTimestamp"), field: "at" },
      { ...decimal(12, 2), field: "total" },
    ];
    await t.load([
      upsert("t", "1", '{"big":9007199254740993,"n":2,"ok":true,"total":1.5,"at":1000001,"no":null}', shape),
    ]);
    const columns = await warehouse.query(t.target, "select n, n as again from t;", async (result) => result.columns);
    expect(columns).toEqual(["n", "again"]);
    expect(await t.query('select big, n, ok, total, "at", "no" from t -- a comment')).toEqual([
      [new Digits("9007199254740993"), 2, true, new Digits("1.50"), "1970-01-01 00:00:01.000001", null],
    ]);
    await t.load(Array.from({ length: 5000 }, (_, n) => upsert("many", String(n), { n })));
    const results = await Promise.all([1, 2, 3].map(() => t.query("select n from many")));
    expect(results.map((rows) => new Set(rows.flat()).size)).toEqual([5000, 5000, 5000]);
  });

  test("a query cannot write, and a mistake in it is the user's", async () => {
    await expect(t.query("select 1")).rejects.toThrow(/nothing has been loaded/);
    await t.load([upsert("t", "1", { v: "x" })]);
    const refused = [
      "delete from t",
      "drop table t",
      "create table u (a int)",
      "select 1; select 2",
      "select 1; commit; delete from t",
    ];
    for (const text of [
      ...refused,
      "set timezone = 'CET'",
      "",
      "selec 1",
      "select * from absent",
      "select cast(v as int) from t",
    ]) {
      await expect(t.query(text), text).rejects.toThrow(UsageError);
    }
    expect(await t.query("select v from t")).toEqual([["x"]]);
    const intruder = targetOf("intruder", t.target.database);
    await expect(warehouse.query(intruder, "select 1", async () => {})).rejects.toThrow("belongs to tenant");
  });
}
