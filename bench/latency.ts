import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { readConfig } from "../src/config/config.js";
import { assertTotals, duckDbTotals } from "./check.js";
import type { Context, Sample } from "./context.js";
import { PacedStream, percentile } from "./paced.js";
import { whileRunning } from "./running.js";
import { groupsOf, type Shape, workload } from "./workload.js";
import { setupOf, Workspace } from "./workspace.js";

export const PACED_RATE: number = 2000;
/** The first fifth, while the warehouses are being created, is not counted. */
const WARM_UP_SHARE: number = 0.2;

interface Options {
  readonly storage?: object;
  /** How many tenants' delays are measured. Each of their loads leaves a copy of a file. */
  readonly watched?: number;
  /** Told when the last event was due, by `performance.now`. */
  readonly onEnd?: (atMs: number) => void;
}

export async function latency(context: Context, shape: Shape, options: Options = {}): Promise<Sample> {
  const { expected } = workload(shape);
  const folder = context.folder("latency");
  const file = join(folder, "events.jsonl");
  writeFileSync(file, "");
  const workspace = await Workspace.create(folder, setupOf(file, shape.tenants, options.storage));
  const tenants = Array.from({ length: options.watched ?? shape.tenants }, (_, index) => `tenant_${index}`);
  const watch = { warehouses: workspace.warehouses, tenants, copies: context.folder("copies") };
  const stream = new PacedStream(file, groupsOf(shape), watch);
  const { startMs, peakBytes } = await whileRunning(workspace, async (running) => {
    stream.send(0);
    await running.loaded(stream.sent);
    const startMs = performance.now();
    await stream.play(running, PACED_RATE);
    return { startMs };
  });
  assertTotals(await duckDbTotals(workspace.warehouses), expected);

  const lengthMs = (1000 * shape.events) / PACED_RATE;
  options.onEnd?.(startMs + lengthMs);
  const delays = await stream.delays();
  const [p50 = 0, p99 = 0] = [0.5, 0.99].map((share) => percentile(delays, share, startMs + lengthMs * WARM_UP_SHARE));
  return { p50, p99, interval: readConfig(workspace.config).window.interval / 1000, peakBytes };
}
