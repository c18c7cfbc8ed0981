import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { Random } from "../../src/example/random.js";
import { migrate } from "../../src/state/migrations.js";
import { openSqlite } from "../../src/state/sqlite.js";
import { scratchFolder } from "../support/folders.js";

async function open(file = join(scratchFolder(), "state.db")) {
  const state = await openSqlite(file);
  onTestFinished(() => state.close());
  return { state, file };
}

/** Two trees of rows and an index, whose values are each a mark, repeated. Some spill onto further pages. */
class Churn {
  readonly live = new Map<string, string>();
  readonly #random = new Random("churn");
  #marks = 0;

  constructor(
    readonly state,
    readonly file: string,
  ) {}

  async create() {
    await this.state.run("create table a (id integer primary key, mark, value)");
    await this.state.run("create index by_mark on a (mark)");
    await this.state.run("create table b (id primary key, mark, value) without rowid");
    return this;
  }

  go(steps: number) {
    const random = this.#random;
    return this.state.transaction(async (sql) => {
      for (let step = 0; step < steps; step++) {
        const [table, id] = [random.pick(["a", "b"]), random.between(1, 3000)];
        if (random.between(1, 4) === 1) {
          await sql.run(`delete from ${table} where id = ?`, [id]);
          this.live.delete(`${table} ${id}`);
          continue;
        }
        const mark = `<${++this.#marks}>`;
        const value = mark.repeat(random.between(1, step % 300 === 0 ? 4000 : 40));
        await sql.run(`replace into ${table} values (?, ?, ?)`, [id, mark, value]);
        this.live.set(`${table} ${id}`, mark);
      }
    });
  }

  /** The marks of deleted and overwritten values that any file still has. */
  remains() {
    // Another process reads, since closing the file here would drop SQLite's locks.
    const text = execFileSync("cat", [this.file, `${this.file}-wal`], { encoding: "latin1", maxBuffer: 1e9 });
    const live = new Set(this.live.values());
    return [...new Set(text.match(/<\d+>/g))].filter((mark) => !live.has(mark));
  }

  async expectSound() {
    expect(await this.state.tuples("pragma integrity_check")).toEqual([["ok"]]);
    const rows = await this.state.tuples(
      `select 'a ' || id, mark from a where replace(value, mark, '') = ''
       union all select 'b ' || id, mark from b where replace(value, mark, '') = ''`,
    );
    expect(new Map(rows)).toEqual(this.live);
  }
}

const freePages = async (state) => (await state.tuples("pragma freelist_count"))[0][0];

/** Leaves free pages, which a rewrite of the file would not. */
async function freeSomePages(state) {
  await state.run("create table spare as select zeroblob(5000000)");
  await state.run("drop table spare");
}

test("a compaction removes the copies that secure deletion leaves, and does not rewrite the file", async () => {
  const { state, file } = await open();
  await migrate(state);
  const churn = await new Churn(state, file).create();
  await churn.go(30_000);
  await freeSomePages(state);
  await state.all("pragma wal_checkpoint(truncate)");
  expect(churn.remains()).not.toEqual([]);
  await churn.expectSound();
  const free = await freePages(state);
  await state.compact();
  expect(churn.remains()).toEqual([]);
  expect(await freePages(state)).toBe(free);
  await churn.expectSound();
  // The connection had the old pages in its cache, and must not write their copies back.
  await state.run("update a set value = replace(value, '<', '[')");
  await state.run("update b set value = replace(value, '<', '[')");
  expect(churn.remains()).toEqual([]);
});

test("commits that go on beside compactions are all kept", async () => {
  const { state, file } = await open();
  await migrate(state);
  const churn = await new Churn(state, file).create();
  let isCompacting = true;
  const compacting = Promise.all([state.compact(), state.compact()]).finally(() => {
    isCompacting = false;
  });
  while (isCompacting) await churn.go(100).then(() => sleep(5));
  await compacting;
  await churn.expectSound();
});

test("a file that was written without secure deletion is rewritten, once", async () => {
  const { state, file } = await open();
  await state.all("pragma secure_delete = off");
  const churn = await new Churn(state, file).create();
  await churn.go(5000);
  await freeSomePages(state);
  await state.all("pragma secure_delete = on");
  await state.compact();
  expect(churn.remains()).toEqual([]);
  expect(await freePages(state)).toBe(0);
  await freeSomePages(state);
  await state.compact();
  expect(await freePages(state)).toBeGreaterThan(0);
  await churn.expectSound();
});
