import { beforeEach, describe, expect, test } from "vitest";
import { removal, type TestTenant, upsert, withhold } from "./tenant.js";

/** Runs SQL in a tenant's database as its owner could, and gives the rows as text. */
export type RunAsOwner = (tenant: TestTenant, sql: string) => Promise<string[][]>;

const leave = (table: string, key: string) => ({ ...removal(table, key), leaves: true });
const row = (key: string, values: object) => upsert("declared", key, { id: key, ...values });

export function rebuildContract(newTenant: () => TestTenant) {
  describe("a rebuild", () => {
    let t: TestTenant;
    beforeEach(async () => {
      t = newTenant();
      await t.load([
        row("1", { gone: "x", n: "one" }),
        row("2", { n: "two" }),
        row("3", {}),
        upsert("unlisted", "1", {}),
      ]);
    });

    test("leaves readers the old tables until the swap, but not a row that has left", async () => {
      const before = await t.rows("declared");
      await t.rebuild([row("1", { n: 1, added: true }), upsert("fresh", "1", { a: 1 })], async () => {
        await t.load([leave("declared", "2"), removal("declared", "3"), row("4", { n: 4 })]);
        expect(await t.rows("declared")).toEqual([before[0], before[2]]);
        expect((await t.catalog()).map(({ name }) => name)).toEqual(["declared", "unlisted"]);
      });
      const catalog = await t.catalog();
      expect(catalog.map(({ name }) => name)).toEqual(["declared", "fresh"]);
      expect(catalog[0].columns.map(({ name, sqlType }) => `${name} ${sqlType}`).slice(1)).toEqual([
        "n bigint",
        "added boolean",
      ]);
      await t.load([row("1", { n: 5 })]);
      expect(await t.differences()).toEqual([]);
    });

    test("keeps the type of a column in which it finds only nulls", async () => {
      await t.load([row("1", { count: 1 })]);
      await t.rebuild([row("1", { count: null })]);
      expect((await t.catalog())[0].columns.at(-1)).toMatchObject({ name: "count", sqlType: "bigint" });
      expect(await t.differences()).toEqual([]);
    });

    test("that starts again forgets what it had filled, and keeps a table that ends up empty", async () => {
      await t.warehouse.clear(t.target);
      await t.load([row("9", {})]);
      await t.rebuild([]);
      expect((await t.catalog()).map(({ name, columns }) => [name, columns.length])).toEqual([["declared", 3]]);
      expect(await t.rows("declared")).toEqual([]);
    });
  });

  test("an outline makes a missing table, and its columns take the types of their first values", async () => {
    const t = newTenant();
    const outlines = ["declared", "other"].map((table) => ({ table, image: '{"id":null,"total":null}', shape: null }));
    await t.send({ outlines, changes: [upsert("other", "1", { a: 1 })] });
    const typesOf = async () =>
      (await t.catalog()).map(({ name, columns }) => [name, ...columns.map(({ sqlType }) => sqlType).slice(-1)]);
    expect(await typesOf()).toEqual([
      ["other", "bigint"],
      ["declared", "decimal(12,2)"],
    ]);
    await t.send({ outlines, changes: [upsert("declared", "1", { id: 1 })] });
    expect((await t.catalog())[1].columns[0].sqlType).toBe("bigint");
  });
}

export function reportsContract(newTenant: () => TestTenant) {
  const at = (day: number) => Date.UTC(2025, 0, day);

  test("_cdc_status has each table's last change and load, and keeps them through a rebuild", async () => {
    const t = newTenant();
    const status = () =>
      t.query(
        "select table_name, extract(day from last_change_at)::int, extract(day from loaded_at)::int from _cdc_status order by 1",
      );
    const times = (day: number, changed: number) => ({ now: at(day), changedAt: new Map([["declared", at(changed)]]) });
    await t.send({ changes: [row("1", {}), upsert("other", "1", {})], times: times(3, 2) });
    await t.send({ changes: [row("2", {})], times: times(5, 1) });
    expect(await status()).toEqual([
      ["declared", 2, 5],
      ["other", null, 3],
    ]);
    await t.warehouse.clear(t.target);
    await t.send({ changes: [row("1", {})], times: { now: at(7), changedAt: new Map() } });
    expect(await status()).toEqual([
      ["declared", 2, 5],
      ["other", null, 3],
    ]);
    await t.send({ swaps: true });
    expect(await status()).toEqual([["declared", 2, 7]]);
  });

  test("_cdc_failed_rows lists a row until a later change of it loads", async () => {
    const t = newTenant();
    const failed = () => t.query("select table_name, _cdc_key, _cdc_account from _cdc_failed_rows order by 2, 3");
    const bad = (key: string) => row(key, { total: "it's a secret" });
    const changes = [bad("1"), bad("o'2"), { ...bad("1"), account: "other" }];
    await t.load(changes);
    await t.load(changes);
    expect(await failed()).toEqual([
      ["declared", "1", "acme"],
      ["declared", "1", "other"],
      ["declared", "o'2", "acme"],
    ]);
    expect(await t.query("select distinct cause from _cdc_failed_rows")).toEqual([
      [expect.stringMatching(/^column "total" is not a decimal/)],
    ]);
    await t.load([row("1", { total: 1 }), removal("declared", "o'2")]);
    expect(await failed()).toEqual([["declared", "1", "other"]]);
    await t.rebuild();
    expect(await failed()).toEqual([]);
  });
}

export function customerObjectsContract(newTenant: () => TestTenant, run: RunAsOwner) {
  test("a customer's index and views work on through a wider column and a rebuild", async () => {
    const t = newTenant();
    await t.load([row("1", { n: 1, name: "a" })]);
    await run(
      t,
      `create unique index by_name on declared (name, n); create view inner_view as select id, n from declared;
      create view outer_view as select sum(n) as n from inner_view`,
    );
    await t.load([row("2", { n: 1.25, name: "b" })]);
    expect(await run(t, "select n::float8::text from outer_view")).toEqual([["2.25"]]);
    await t.rebuild([row("1", { n: 3, name: "a" })], async () => {
      expect(await run(t, "select n::float8::text from outer_view")).toEqual([["2.25"]]);
    });
    expect(await run(t, "select n::int::text from outer_view")).toEqual([["3"]]);
    const twin = row("2", { n: 3, name: "a" });
    const refusal = "by_name, which was added to table declared, refuses the load";
    await expect(t.load([twin])).rejects.toThrow(refusal);
    await expect(t.rebuild([row("1", { n: 3, name: "a" }), twin])).rejects.toThrow(refusal);
  });

  test("a view that names a column which no row has any more works on after a rebuild", async () => {
    const t = newTenant();
    await t.load([row("1", { n: 1, gone: "x", unused: "y" })]);
    await run(t, "create view theirs as select id, gone from declared");
    await t.rebuild([row("1", { n: 1 })]);
    expect(await run(t, "select id, gone from theirs")).toEqual([["1", null]]);
    expect((await t.catalog())[0].columns.map(({ name }) => name)).toEqual(["id", "n", "gone"]);
  });

  test("a foreign key stops a load, but not the removal of a row that has left", async () => {
    const t = newTenant();
    await t.load([row("1", {}), row("2", {})]);
    await run(t, "alter table declared add primary key (id)");
    await run(
      t,
      "create table notes (about text primary key references declared (id)); insert into notes values ('1')",
    );
    await run(t, "create table replies (about text references notes (about)); insert into replies values ('1')");
    await expect(t.load([removal("declared", "1")])).rejects.toThrow(/refuses the load/);
    await t.load([leave("declared", "1")]);
    await t.warehouse.scrub(t.target);
    expect([await run(t, "select id from declared"), await run(t, "select about from notes")]).toEqual([
      [["2"]],
      [["1"]],
    ]);
  });

  test("a key and a view on a column do not keep its values once it is withheld", async () => {
    const t = newTenant();
    await t.load([row("1", { email: "a" }), row("2", { email: "b" })]);
    await run(t, "alter table declared add primary key (email); create view theirs as select email from declared");
    await t.amend(withhold("declared", ["email"]));
    expect(await run(t, "select email from theirs")).toEqual([[null], [null]]);
  });
}
