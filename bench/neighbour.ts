import { readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { readChores } from "../src/state/chores.js";
import { readOpenIntents } from "../src/state/intents.js";
import { readSources } from "../src/state/sources.js";
import { readLoads } from "../src/state/tenant-loads.js";
import { assertTotals, duckDbTotals } from "./check.js";
import type { Context, Sample } from "./context.js";
import { PacedStream, percentile } from "./paced.js";
import { type Running, whileRunning } from "./running.js";
import { addToTotals, groupsOf, type Shape, type Store, storesOf, type Totals, workload } from "./workload.js";
import { Workspace } from "./workspace.js";

const RATE: number = 200;
const USUAL_MS: number = 10_000;

/** Whether the router has no tasks left, and the tenant has loaded all of them, which took it past a sequence. */
async function hasSettled({ state }: Running, tenantId: string, after: number, busyId: string): Promise<boolean> {
  const [source] = await readSources(state);
  const work = [...(await readOpenIntents(state)), ...(source?.progress.agenda ?? []), ...(await readChores(state))];
  const loads = (await readLoads(state)).filter(({ tenant }) => tenant.tenantId !== busyId);
  return (
    work.length === 0 &&
    loads.every((one) => one.loaded_sequence === one.last_sequence) &&
    loads.some((one) => one.tenant.tenantId === tenantId && one.last_sequence > after)
  );
}

/** One tenant gets a steady stream, while another with one large store is rebuilt, and then that store moves to a third. */
export async function neighbour(context: Context, shape: Shape): Promise<Sample> {
  const [large, steady, buyer] = storesOf(3) as [Store, Store, Store];
  // Ten events leave seven rows.
  const bulk = workload({ ...shape, tenants: 1, events: 10 * Math.ceil(shape.events / 7) }, [large]);
  const path = context.folder("events");
  for (const name of readdirSync(bulk.folder)) symlinkSync(join(bulk.folder, name), join(path, name));
  const setup = { source: { type: "file", path }, stores: [large, steady, buyer] };
  const workspace = await Workspace.create(context.folder("neighbour"), setup);
  await workspace.run("run", "--once");

  const file = join(path, "steady.jsonl");
  writeFileSync(file, "");
  const steadyGroups = (events: number): ReturnType<typeof groupsOf> =>
    groupsOf({ ...shape, events }, [steady], bulk.events);
  const watch = { warehouses: workspace.warehouses, tenants: [steady.tenant], copies: context.folder("copies") };
  const stream = new PacedStream(file, steadyGroups(Infinity), watch);
  const { spans, peakBytes } = await whileRunning(workspace, async (running) => {
    const spans: Record<string, [fromMs: number, toMs: number]> = {};
    const during = async (name: string, act: () => Promise<unknown>): Promise<void> => {
      const fromMs = performance.now();
      await act();
      spans[name] = [fromMs, performance.now()];
    };
    const carryOut = async (tenantId: string, ...command: string[]): Promise<void> => {
      const load = (await readLoads(running.state)).find(({ tenant }) => tenant.tenantId === tenantId);
      await workspace.run(...command);
      await running.until(command.join(" "), () =>
        hasSettled(running, tenantId, load?.last_sequence ?? 0, steady.tenant),
      );
    };
    let isOver = false;
    const operate = async (): Promise<void> => {
      await during("usual", () => sleep(USUAL_MS));
      await during("rebuild", () => carryOut(large.tenant, "rebuild", large.tenant));
      const move = ["mappings", "move", "kds", large.store, buyer.tenant, "--keep-history"];
      await during("move", () => carryOut(buyer.tenant, ...move));
    };
    stream.send(0);
    await running.loaded(bulk.events + stream.sent);
    const operating = operate().finally(() => {
      isOver = true;
    });
    await Promise.all([operating, stream.play(running, RATE, bulk.events, () => isOver)]);
    return { spans };
  });

  const expected: Totals = {};
  for (const [table, totals] of Object.entries(bulk.expected))
    expected[table.replace(large.tenant, buyer.tenant)] = totals;
  for (const { tenant, changes } of steadyGroups(stream.sent)) {
    for (const change of changes) if (change.final) addToTotals(expected, tenant, change);
  }
  assertTotals(await duckDbTotals(workspace.warehouses), expected);
  const delays = await stream.delays();
  const figures = Object.entries(spans).flatMap(([name, [fromMs, toMs]]) => [
    [name, percentile(delays, 0.99, fromMs, toMs)],
    [`${name} seconds`, (toMs - fromMs) / 1000],
  ]);
  return { ...Object.fromEntries(figures), peakBytes };
}
