import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { gunzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { control, filesIn, select, sharedWorkspace, statusOf } from "../../cli/support.js";
import { create, update } from "../../support/events.js";
import { MAIN, until, type Workspace } from "../../support/workspace.js";

const OWNERS = Number(process.env.WIDE_OWNERS ?? 5000);
const SHARED_ROWS = Number(process.env.WIDE_ROWS ?? 200_000);
const MAX_PEAK_BYTES = 1024 ** 3;

const range = (length: number, from = 0) => Array.from({ length }, (_, at) => from + at);

/** A `run --once` that must succeed within the bound on memory. */
async function runBounded(space: Workspace, ...flags: string[]) {
  const args = ["--require", resolve("bench/peak-memory.cjs"), MAIN, "run", "--once", ...flags];
  const { code, stderr } = await space.spawn(process.execPath, args, { BENCH_USAGE_FILE: space.path("peak") }).ended;
  expect(code, stderr.slice(-2000)).toBe(0);
  expect(JSON.parse(readFileSync(space.path("peak"), "utf8")).peakBytes).toBeLessThan(MAX_PEAK_BYTES);
}

/** The changes that have been committed for all tenants, loaded or not. One query, as a listing makes one for each tenant. */
const committed = (space: Workspace) =>
  control(space, async ({ state }) =>
    Number((await state.tuples("select coalesce(sum(changes), 0) from batches"))[0][0]),
  );

/** Kills a run once it has committed over half of its changes, and lets a second run finish. */
async function killHalfway(space: Workspace, total: number, ...flags: string[]) {
  const before = await committed(space);
  const done = async () => (await committed(space)) - before;
  const run = space.start("run", "--once", ...flags);
  await until("it is halfway", async () => !run.isRunning() || (await done()) > total / 2, { everyMs: 20 });
  expect((await run.stop("SIGKILL")).code).toBeNull();
  expect(await done()).toBeLessThan(total);
  await runBounded(space, ...flags);
  // Nothing was skipped, and nothing was sent twice.
  expect(await done()).toBe(total);
}

describe(`a row of 20 KB with ${OWNERS} owners`, () => {
  const space = sharedWorkspace({
    tables: {
      members: { key: "id", store: "store" },
      users: { key: "id", claimed_by: { table: "members", via: "user_id" } },
      avatars: { key: "id", parent: { table: "users", via: "user_id", all_owners: true } },
    },
  });
  // Random, so that compression does not hide what a window holds.
  const [first, second] = range(2).map(() => ({ id: "u", bio: randomBytes(10_000).toString("hex") }));
  const NAMES = new Map([first, second].map(({ bio }, at) => [bio, `user ${at + 1}`]));

  /** Each tenant's raw objects must have just these lines, and all of them its own store. */
  function expectInEveryLake(expected: string[]) {
    const wrong = range(OWNERS).filter((n) => {
      const lines = filesIn(space.path("data/lake/raw/company_id=co", `tenant_id=t${n}`))
        .filter((file) => file.endsWith(".jsonl.gz"))
        .sort()
        .flatMap((file) => gunzipSync(readFileSync(file)).toString().trimEnd().split("\n").slice(1))
        .map((line) => JSON.parse(line));
      const found = lines.map(({ table, image }) => NAMES.get(image.bio) ?? table);
      return found.join() !== expected.join() || lines.some(({ store }) => store !== `s${n}`);
    });
    expect(wrong).toEqual([]);
  }

  // One test, because each run that ends writes an object for every tenant, and that takes most of the time.
  test("goes once to each tenant that claims it, and so do its change and its child, through a kill", async () => {
    await space.map(Object.fromEntries(range(OWNERS).map((n) => [`s${n}`, `t${n}`])));
    const created = create("users", first);
    const members = range(OWNERS).map((id) => create("members", { id, store: `s${id}`, user_id: "u" }));
    space.append([created, ...members, update("users", second), create("avatars", { id: "a", user_id: "u" })]);
    // The claims make the first half of the changes, so the kill comes while the row's change is being sent.
    await killHalfway(space, 4 * OWNERS, "--role", "router");
    expectInEveryLake(["members", "user 1", "user 2", "avatars"]);
  });
});

// Each test works on what the one before has left.
describe(`a shared table of ${SHARED_ROWS} rows`, () => {
  const space = sharedWorkspace({ tables: { rates: { key: "id", shared: true } }, window: { interval: "100ms" } });

  async function expectRows(tenant: string, rows: number) {
    const [stored, wanted] = ["select id, name from rates", `select n, 'rate ' || n from range(${rows}) t(n)`];
    const sql = `select count(*)::int from ((${stored} except all ${wanted}) union all (${wanted} except all ${stored}))`;
    expect(await select(space, tenant, sql)).toEqual([[0]]);
  }

  test("reaches the first tenant", async () => {
    await space.map({ north: "first" });
    for (let from = 0; from < SHARED_ROWS; from += 10_000) {
      const ids = range(Math.min(10_000, SHARED_ROWS - from), from);
      space.append(ids.map((id) => create("rates", { id, name: `rate ${id}` })));
    }
    await runBounded(space);
    await expectRows("first", SHARED_ROWS);
  });

  test("reaches a new tenant through a kill", async () => {
    await space.map({ south: "second" });
    await killHalfway(space, SHARED_ROWS);
    await expectRows("second", SHARED_ROWS);
  });

  test("leaves that tenant with its last store through a kill, and stays with the other", async () => {
    await space.ok("mappings", "ignore", "kds", "south");
    await killHalfway(space, SHARED_ROWS);
    await expectRows("second", 0);
    await expectRows("first", SHARED_ROWS);
    expect((await statusOf(space)).events).toMatchObject({ received: SHARED_ROWS, routed: SHARED_ROWS });
  });
});
