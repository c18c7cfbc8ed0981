import { cpSync, existsSync, readFileSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { readStatus } from "../../../src/operations/status.js";
import { openState } from "../../../src/state/open.js";
import { filesIn } from "../../cli/support.js";
import { Random } from "../../simulation/random.js";
import { until, type Workspace, workspace } from "../../support/workspace.js";
import { expectExact } from "./exact.js";
import { Stream, TENANT_BY_STORE } from "./stream.js";

const KILLS = Number(process.env.CRASH_KILLS ?? 200);
const SEED = Number(process.env.CRASH_SEED ?? 1);

/** Reads a copy, so that recovering from the kill is left to the next run. */
async function statusAfterKill(space: Workspace) {
  rmSync(space.path("copy"), { recursive: true, force: true });
  for (const name of ["state.db", "state.db-wal"]) {
    if (existsSync(space.path("data", name))) cpSync(space.path("data", name), space.path("copy", name));
  }
  const state = await openState({ data_dir: space.path("copy") });
  return readStatus({ state }).finally(() => state.close());
}

test(`${KILLS} kills of a working process end with exact tables and counts (seed ${SEED})`, {
  timeout: 1_800_000,
}, async () => {
  const moments = new Random(SEED);
  const stream = new Stream(moments.fork());
  const space = await workspace({ window: { events: 50 }, export_every: "5s" }).map(TENANT_BY_STORE);
  const landed = { withInputLeft: 0, afterRouting: 0, afterLoading: 0, withBatchesWaiting: 0 };
  let [received, backlog] = [0, 5000];

  for (let kills = 0; landed.withInputLeft < KILLS; kills++) {
    expect(kills).toBeLessThan(KILLS + 20);
    space.append(stream.take(received + backlog - stream.counts.received));
    const run = space.start("run", "--log-level", "debug");
    // Timed from a sign of work, so that no kill is spent on starting up, however slow the machine.
    // Three loads may be of what the last run left, so the fourth shows that this one routes too.
    const [sign, times] = moments.chance(0.2) ? ["routing", 1] : ["loaded", 4];
    const working = () => run.output.stderr.split(`"msg":"${sign}"`).length > times;
    await until(`the log has "${sign}"`, () => working() || !run.isRunning(), { everyMs: 2 });
    await sleep(moments.between(0, 250));
    const { code, stderr } = await run.stop("SIGKILL");
    expect(stderr).not.toMatch(/"level":"(warn|error)"/);
    expect(code, stderr).toBeNull();

    const { events, tenants } = await statusAfterKill(space);
    const { received: now, ...outcomes } = events;
    expect(Object.values(outcomes).reduce((sum, count) => sum + count)).toBe(now);
    expect(now).toBeGreaterThanOrEqual(received);
    landed.withInputLeft += Number(now < stream.counts.received);
    landed.afterRouting += Number(now > received);
    landed.afterLoading += Number(stderr.includes('"msg":"loaded"'));
    landed.withBatchesWaiting += Number(tenants.some(({ pending_batches }) => pending_batches > 0));
    backlog = Math.max(backlog, 2 * (now - received));
    received = now;
    for (const file of filesIn(space.path("data/lake/curated")).filter((name) => name.endsWith(".parquet"))) {
      expect(readFileSync(file).subarray(-4).toString()).toBe("PAR1");
    }
  }
  console.log(landed, stream.counts);
  expect(landed.afterRouting).toBeGreaterThan(0.6 * KILLS);
  expect(landed.afterLoading).toBeGreaterThan(0.6 * KILLS);
  expect(landed.withBatchesWaiting).toBeGreaterThan(0.6 * KILLS);

  await space.ok("run", "--once");
  await expectExact(space, stream);
});
