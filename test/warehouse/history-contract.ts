import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { describe, expect, test } from "vitest";
import { exportTenant } from "../../src/delivery/export.js";
import type { Amendment, HistoryEntry } from "../../src/model/history.js";
import { deliveredColumns } from "../../src/warehouse/catalog.js";
import { NO_BATCH } from "../../src/warehouse/warehouse.js";
import { scratchFolder } from "../support/folders.js";
import { MemoryLake } from "../support/memory-lake.js";
import { entry, removal, type TestTenant, upsert, withhold } from "./tenant.js";
import { time, VALUES } from "./values.js";

const ACCOUNT = { source: "kds", account: "acme" };
const AWKWARD_KEYS = ["a", "a ", "A", "", `'"\\,\n{}%`, "k".repeat(20_000)];

const version = (order: number, key: string, rest: Partial<HistoryEntry> = {}) =>
  entry(order, upsert("t", key, { n: order }), rest);

function everyType() {
  const shape = VALUES.flatMap(([schema], at) => (schema ? [{ ...schema, field: `c${at}` }] : []));
  return upsert("t", "1", `{${VALUES.map(([, json], at) => `"c${at}":${json}`)},"n":1}`, shape);
}

/** The part of the warehouse contract that is about history tables and amendments. */
export function historyContract(tenant: () => TestTenant, { sql }: { sql: boolean }) {
  const columnsOf = async (name: string) =>
    deliveredColumns((await tenant().catalog()).find((table) => table.name === name)).map(({ source }) => source);

  describe("history", () => {
    test("has a row for each entry, typed as its table is declared", async () => {
      const t = tenant();
      const row = upsert("declared", "1", { id: 1, total: "BNI=" });
      const key = upsert("declared", "1", { id: 1 });
      await t.send({
        changes: [row],
        history: [entry(1, row, { at: 1_700_000_000_120, through: ["north", "south"] })],
      });
      await t.send({
        history: [
          entry(2, key, { op: "leave", at: null, through: "shared" }),
          entry(3, key, { op: "delete", at: 10_000 }),
          entry(Number.MAX_SAFE_INTEGER, row, { at: 1.7e18 }),
        ],
      });
      const history = await t.history("declared");
      expect(history[0]).toEqual({
        _cdc_source: "kds",
        _cdc_account: "acme",
        _cdc_key: "1",
        _cdc_op: "upsert",
        _cdc_at: "2023-11-14 22:13:20.12+00",
        _cdc_order: "1",
        _cdc_owners: expect.stringMatching(/^([0-9a-f]{12},){2}$/),
        id: "1",
        total: "12.34",
      });
      expect(history.slice(1)).toMatchObject([
        { _cdc_op: "leave", _cdc_at: null, _cdc_owners: "shared", id: "1", total: null },
        { _cdc_op: "delete", _cdc_at: "1970-01-01 00:00:10+00", id: "1", total: null },
        { _cdc_op: "upsert", _cdc_at: null, _cdc_order: "9007199254740991" },
      ]);
      const [, { name, source, columns }] = await t.catalog();
      expect([name, source]).toEqual(["declared_history", "declared_history"]);
      expect(columns.slice(1, 3).map(({ sqlType }) => sqlType)).toEqual(["timestamptz", "bigint"]);
      expect(await t.rows("declared")).toEqual([["1", "1", "12.34"]]);
    });

    test("skips the orders that each source has had, also once their entries are removed", async () => {
      const t = tenant();
      const history = [version(5, "1"), version(2, "1", { source: "pos" }), version(6, "1")];
      await t.send({ history });
      await t.send({ history: [...history, version(3, "1", { source: "pos" }), version(4, "1")] });
      expect(await t.orders("t")).toEqual([2, 3, 5, 6]);
      await t.amend({ kind: "rows", ...ACCOUNT, table: "t", keys: "all", through: 6 });
      const { catalog } = await t.send({ history });
      expect(await t.orders("t")).toEqual([2, 3]);
      expect(Object.fromEntries(catalog[0].history.through)).toEqual({ kds: 6, pos: 3 });
    });

    test.each([
      ["in one load", true],
      ["in several", false],
    ])("takes a restated version only if it is new, %s", async (_, atOnce) => {
      const t = tenant();
      const cases: [last: Partial<HistoryEntry>, at: number | null, isTaken: boolean][] = [
        [{ at: 5001 }, 5001, false],
        [{ at: 5001 }, 5000, false],
        [{ at: 5001 }, 5002, true],
        [{ at: 5001 }, null, false],
        [{ at: null }, 5001, false],
        [{ op: "delete", at: 5001 }, 1, true],
        [{ op: "leave", at: null }, null, true],
        [{ account: "other" }, 0, true],
        [{ source: "pos" }, 0, true],
        [{ table: "u" }, 0, true],
      ];
      const loads = [
        cases.slice(0, 7).map((_, n) => version(n + 1, `k${n}`, { at: 9000 })),
        cases.map(([last], n) => version(100 + n, `k${n}`, last)),
        cases.map(([, at], n) => version(200 + n, `k${n}`, { at, restates: true })),
        cases.map(([, at], n) => version(300 + n, `k${n}`, { at, restates: true })),
      ];
      for (const history of atOnce ? [loads.flat()] : loads) await t.send({ history });
      const taken = cases.flatMap(([, , isTaken], n) => (isTaken ? 200 + n : []));
      expect((await t.orders("t")).filter((order) => order >= 200)).toEqual(taken);
    });

    test("restates and removes rows by their exact keys", async () => {
      const t = tenant();
      await t.send({ history: AWKWARD_KEYS.map((key, at) => version(at, key, at === 1 ? { op: "delete" } : {})) });
      await t.send({ history: AWKWARD_KEYS.map((key, at) => version(10 + at, key, { at: null, restates: true })) });
      expect(await t.orders("t")).toEqual([0, 1, 2, 3, 4, 5, 11]);
      for (const [at, key] of AWKWARD_KEYS.entries()) {
        await t.amend({ kind: "rows", ...ACCOUNT, table: "t", keys: [key], through: 10 });
        expect(await t.orders("t")).toEqual([0, 1, 2, 3, 4, 5, 11].slice(at + 1));
      }
    });

    test("takes many versions of one row, however long its key", async () => {
      const t = tenant();
      const long = randomBytes(10_000).toString("hex");
      const keyOf = (n: number) => (n % 100 === 0 ? long + (n % 3) : "busy");
      await t.send({ history: [version(0, "first")] });
      await t.send({ history: Array.from({ length: 30_000 }, (_, n) => version(n + 1, keyOf(n))) });
      await t.amend({ kind: "rows", ...ACCOUNT, table: "t", keys: ["busy", `${long}0`, `${long}1`], through: 30_000 });
      expect(await t.orders("t")).toHaveLength(101);
    });

    test("leaves out and counts an entry that does not fit, and widens without asking for a refill", async () => {
      const t = tenant();
      const bad = entry(2, upsert("t", "2", { n: "__debezium_unavailable_value", extra: 1 }));
      const history = [version(1, "1"), bad, version(3, "2", { at: 0, restates: true })];
      expect(await t.send({ history })).toMatchObject({ failed: [], failedEntries: 1 });
      const { catalog, failedEntries } = await t.send({
        history: [...history, entry(4, upsert("t", "1", { n: "many" }))],
      });
      expect([failedEntries, catalog[0].becameTextAt, await columnsOf("t_history")]).toEqual([0, undefined, ["n"]]);
      expect((await t.history("t")).map(({ n }) => n)).toEqual(["1", "3", "many"]);
    });

    test("does not collide with a source's table or column of its own names, and is exported with them", async () => {
      const t = tenant();
      await t.load([upsert("t_history", "1", { real: 1 })]);
      await t.send({ history: [entry(1, upsert("t", "1", { _cdc_op: "mine", _cdc_order: "first" }))] });
      await t.load([upsert("t_history", "2", { real: 2 })]);
      expect(await t.rows("t_history")).toEqual([
        ["1", "1"],
        ["2", "2"],
      ]);
      const [, { name, columns }] = await t.catalog();
      expect(name).toMatch(/^t_history_\w{6}$/);
      expect(await t.history("t")).toMatchObject([{ _cdc_op: "upsert", [columns[4].name]: "mine" }]);

      const lake = new MemoryLake();
      const [, { path }] = await exportTenant(t.warehouse, t.target, lake);
      const file = join(scratchFolder(), "history.parquet");
      writeFileSync(file, lake.objects.get(path));
      const instance = await DuckDBInstance.create();
      const connection = await instance.connect();
      const result = await connection.runAndReadAll(`select _cdc_op, epoch_ms(_cdc_at), _cdc_order from '${file}'`);
      connection.closeSync();
      instance.closeSync();
      expect(result.getRows()).toEqual([["upsert", 1000n, 1n]]);

      await t.amend({ kind: "columns", table: "t", isWithheld: () => true, changed: ["_cdc_at"], purgesThrough: 9 });
      expect(await t.history("t")).toMatchObject([{ _cdc_op: "upsert", _cdc_at: "1970-01-01 00:00:01+00" }]);
      expect([await columnsOf(name), await columnsOf("t_history")]).toEqual([[], ["real"]]);
    });

    test("outlasts a clear whatever its types, under a cleared ledger", async () => {
      const t = tenant();
      const row = everyType();
      await t.send({ changes: [row], history: [entry(1, row)] });
      await t.send({ history: [entry(2, upsert("t", "1", { n: 0.5 }))], amendments: [withhold("t", ["c0"], 2)] });
      const [before, ledger] = [await t.history("t"), await t.warehouse.ledger(t.target)];
      await t.warehouse.clear(t.target);
      await t.warehouse.clear(t.target);
      expect((await t.catalog()).map(({ name }) => name)).toEqual(["t", "t_history"]);
      const found = [];
      const changes = [upsert("t", "2", { n: "new" })];
      await t.send({ changes, history: [entry(2, row)], checkLedger: (one) => void found.push(one) });
      expect(found).toEqual([{ ...ledger, batchId: NO_BATCH }]);
      await t.send({ swaps: true });
      expect([await t.history("t"), await t.rows("t")]).toEqual([before, [["2", "new"]]]);
    });
  });

  describe("amendments", () => {
    test("remove entries by their source and order, and rows up to an order", async () => {
      const t = tenant();
      const history = [
        ...[1, 2, 3, 4, 5].map((order) => version(order, order % 2 ? "odd" : "even")),
        version(2, "odd", { source: "pos" }),
        version(6, "odd", { account: "other" }),
        version(7, "odd", { table: "u" }),
      ];
      const orders = [...Array.from({ length: 60_000 }, (_, n) => 100 + n), 2, 7];
      await t.send({ history, amendments: [{ kind: "entries", source: "kds", table: "t", orders }] });
      expect(await t.orders("t")).toEqual([1, 2, 3, 4, 5, 6]);
      await t.amend({ kind: "rows", ...ACCOUNT, table: "t", keys: [...orders.map(String), "odd"], through: 3 });
      expect(await t.orders("t")).toEqual([2, 4, 5, 6]);
      await t.amend({ kind: "rows", ...ACCOUNT, table: "t", keys: "all", through: Number.MAX_SAFE_INTEGER });
      expect([await t.orders("t"), await t.orders("u")]).toEqual([[2, 6], [7]]);
    });

    test("remove what came only through one store, in either of its spellings, or as shared", async () => {
      const t = tenant();
      const [uuid, bytes] = ["00000000-0000-0000-0000-000000000000", "AAAAAAAAAAAAAAAAAAAAAA=="];
      const lose = (owner: { store: string } | "shared") => t.amend({ kind: "owner", ...ACCOUNT, owner });
      await t.send({
        history: [
          version(1, "1", { through: [uuid, bytes] }),
          version(2, "2", { through: ["shared", uuid] }),
          version(3, "3", { through: "shared" }),
          version(4, "4", { through: [uuid], account: "other" }),
          version(5, "5", { through: [uuid], source: "pos" }),
          version(6, "6", { through: [uuid], table: "u" }),
          version(7, "7", { through: "shared", account: "other" }),
        ],
      });
      await lose({ store: bytes });
      expect([await t.orders("t"), await t.orders("u")]).toEqual([[2, 3, 4, 5, 7], []]);
      await lose("shared");
      expect(await t.orders("t")).toEqual([2, 4, 5, 7]);
      await lose({ store: "shared" });
      expect(await t.orders("t")).toEqual([4, 5, 7]);
    });

    test("keep a store's removal for as long as the version that it ends", async () => {
      const t = tenant();
      const lose = (store: string) => t.amend({ kind: "owner", ...ACCOUNT, owner: { store } });
      await t.send({
        history: [
          version(1, "1", { through: ["north"] }),
          version(2, "2", { through: ["south"] }),
          version(3, "1", { through: ["south"] }),
          version(4, "1", { through: ["south"], op: "delete" }),
          version(5, "2", { through: ["south"], op: "delete" }),
          version(6, "1", { through: ["south"] }),
          version(7, "1", { through: ["south"], op: "leave" }),
        ],
      });
      await lose("south");
      expect(await t.orders("t")).toEqual([1, 4]);
      expect((await t.history("t")).map(({ _cdc_op }) => _cdc_op)).toEqual(["upsert", "leave"]);
      await lose("north");
      expect(await t.orders("t")).toEqual([]);
    });

    test("drop withheld and changed columns, which can come back with other types", async () => {
      const t = tenant();
      const values = { token: "s", pin: 1, flag: true, day: 1, email: "e", kept: "k" };
      const row = upsert("t", "1", values, [{ ...time("Date"), field: "day" }]);
      await t.send({ changes: [row], history: [entry(1, row), entry(2, row)] });
      const amendment: Amendment = {
        kind: "columns",
        table: "t",
        isWithheld: (column, canHoldSecret) => canHoldSecret && column !== "email" && column !== "kept",
        changed: ["email", "absent"],
      };
      await t.amend(amendment);
      expect(await t.rows("t")).toEqual([["1", "1", "true", "1970-01-02", "k"]]);
      expect(await t.history("t")).toMatchObject(Array(2).fill({ token: "s", email: "e" }));
      for (const _ of [1, 2]) await t.amend({ ...amendment, purgesThrough: 1 });
      expect(await columnsOf("t_history")).toEqual(["pin", "flag", "day", "email", "kept"]);
      expect((await t.history("t")).map(({ email }) => email)).toEqual([null, "e"]);

      const again = upsert("t", "2", { token: 7, kept: "l" });
      const { catalog } = await t.send({ changes: [again], history: [entry(3, again)] });
      expect(catalog.map(({ columns }) => columns.at(-1))).toMatchObject(
        Array(2).fill({ name: "token", sqlType: "bigint" }),
      );
      expect((await t.rows("t"))[1]).toEqual(["2", null, null, null, "l", "7"]);
      expect((await t.history("t")).map(({ token }) => token)).toEqual([null, null, "7"]);
    });

    test("apply to the rows, columns and tables that their own load brings", async () => {
      const t = tenant();
      const first = [upsert("t", "1", { a: 1, b: 1, c: 1 }), upsert("t", "2", { a: 2 })];
      await t.send({ changes: first, history: [entry(1, first[0]), entry(2, upsert("old", "1", {}))] });
      const row = upsert("t", "3", { a: "wider", b: "wider", c: 3, fresh: "x", last: 3 });
      await t.send({
        changes: [removal("t", "2"), row, upsert("new", "1", { a: 1, b: 2 })],
        history: [entry(3, row), entry(4, row), entry(5, upsert("old", "1", {})), entry(6, upsert("new", "1", {}))],
        amendments: [
          { kind: "entries", source: "kds", table: "t", orders: [4] },
          { kind: "columns", table: "t", isWithheld: () => false, changed: ["c", "a"], purgesThrough: 3 },
          withhold("t", ["a", "fresh"], 4),
          withhold("new", ["a"]),
          { kind: "history", table: "old" },
          { kind: "history", table: "new" },
        ],
      });
      expect((await t.catalog()).map(({ name }) => name)).toEqual(["t", "t_history", "new"]);
      expect([await t.rows("t"), await t.rows("new")]).toEqual([
        [
          ["1", "1", null],
          ["3", "wider", "3"],
        ],
        [["1", "2"]],
      ]);
      expect(await t.history("t")).toMatchObject([
        { b: "1", c: null, last: null },
        { b: "wider", c: null, last: "3" },
      ]);
      await t.send({ history: [entry(1, upsert("old", "1", {}))] });
      expect(await t.orders("old")).toEqual([1]);
    });

    test("make nulls in a column of any type", async () => {
      const t = tenant();
      await t.send({ history: [entry(1, everyType())] });
      const changed = VALUES.map((_, at) => `c${at}`);
      await t.send({
        history: [entry(2, everyType()), entry(3, everyType())],
        amendments: [{ kind: "columns", table: "t", isWithheld: () => false, changed, purgesThrough: 2 }],
      });
      const isEmpty = (await t.history("t")).map((row) => changed.every((name) => row[name] === null));
      expect(isEmpty).toEqual([true, true, false]);
    });

    test("do nothing to what does not exist, and a refused load makes none", async () => {
      const t = tenant();
      const all = (table: string): Amendment[] => [
        { kind: "entries", source: "kds", table, orders: [1] },
        { kind: "rows", ...ACCOUNT, table, keys: "all", through: 9 },
        withhold(table, ["n"], 9),
        { kind: "history", table },
      ];
      expect((await t.amend(...all("t"), { kind: "owner", ...ACCOUNT, owner: "shared" })).catalog).toEqual([]);
      const { catalog } = await t.send({ changes: [upsert("plain", "1", { a: 1 })], history: [version(1, "1")] });
      const ledger = await t.warehouse.ledger(t.target);
      const empty: Amendment[] = [
        { kind: "entries", source: "kds", table: "t", orders: [] },
        { kind: "rows", ...ACCOUNT, table: "t", keys: [], through: 9 },
      ];
      await t.send({ amendments: [...all("plain"), ...all("t_history"), ...empty], ledger });
      const checkLedger = () => {
        throw new Error("refused");
      };
      await expect(t.send({ amendments: all("t"), checkLedger })).rejects.toThrow("refused");
      expect([await t.catalog(), await t.warehouse.ledger(t.target)]).toEqual([catalog, ledger]);
      expect([await t.orders("t"), await t.rows("plain")]).toEqual([[1], [["1", "1"]]]);
    });
  });

  if (!sql) return;

  test("a history can be queried after a scrub, which keeps every live row", async () => {
    const t = tenant();
    await t.send({ changes: [upsert("t", "", { n: 2 })], history: [version(1, ""), version(2, "")] });
    await t.warehouse.scrub(t.target, ["t", "absent"]);
    expect(await t.rows("t")).toEqual([["", "2"]]);
    expect(
      await t.query("select _cdc_op, _cdc_order, n from t_history where _cdc_at > '1970-01-01 00:00:01+00'"),
    ).toEqual([["upsert", 2, 2]]);
  });
}
