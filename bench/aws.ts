import { join } from "node:path";
import { sendToQueue } from "../src/source/sqs/send.js";
import { startS3 } from "../test/servers/s3.js";
import { startSqs } from "../test/servers/sqs.js";
import { assertTotals, duckDbTotals } from "./check.js";
import { type Context, ROOT, type Sample } from "./context.js";
import { latency, PACED_RATE } from "./latency.js";
import { start } from "./process.js";
import { drain } from "./throughput.js";
import { groupsOf, lineOf, type Shape, storesOf, workload } from "./workload.js";
import { setupOf, Workspace } from "./workspace.js";

/** ElasticMQ gives out ten messages of a group at a time, as SQS does. All are in one group, as Debezium sends them. */
export async function sqs(context: Context, shape: Shape): Promise<Sample> {
  const bodies = [...groupsOf(shape)].flatMap(({ changes }) => changes.map((change) => lineOf(change, false)));
  const server = await startSqs("elasticmq");
  type Queue = Awaited<ReturnType<typeof server.createQueue>>;
  const emptying = async <T>(consume: (queue: Queue) => Promise<T>, count = shape.events): Promise<T> => {
    const queue = await server.createQueue();
    await sendToQueue(queue, bodies.slice(0, count));
    const result = await consume(queue);
    if ((await server.depth(queue)) !== 0) throw new Error("messages were left on the queue");
    return result;
  };
  const loop = async ({ endpoint, queue_url }: Queue, count = shape.events): Promise<number> => {
    const script = join(ROOT, "bench", "baselines", "receive-loop.mjs");
    return (await start(process.execPath, [script, endpoint, queue_url, String(count)]).finished).seconds;
  };
  try {
    // The first pass warms the server's JVM, which would otherwise slow whichever side went first.
    const warmUp = shape.events / 4;
    await emptying((queue) => loop(queue, warmUp), warmUp);
    const loopRate = shape.events / (await emptying(loop));
    return await emptying(async (queue) => {
      const setup = { source: { type: "sqs", ...queue }, stores: storesOf(shape.tenants) };
      const workspace = await Workspace.create(context.folder("sqs"), setup);
      const sample = await drain(workspace, shape.events);
      assertTotals(await duckDbTotals(workspace.warehouses), workload(shape).expected);
      return { ...sample, loopRate };
    });
  } finally {
    await server.stop();
  }
}

/** As AWS prices a request. */
function kindOf({ method, url }: { method: string; url: string }): "reads" | "writes" {
  return /^(GET|HEAD)$/.test(method) && !url.includes("list-type=") ? "reads" : "writes";
}

/** Counts requests at a proxy in front of a local S3. Draining a backlog fills every window. */
export async function s3(context: Context, shape: Shape): Promise<Sample> {
  const { folder, expected } = workload(shape);
  const server = await startS3();
  try {
    const setup = setupOf(folder, shape.tenants, { lake: await server.createLake() });
    const workspace = await Workspace.create(context.folder("s3"), setup);
    const requests = { writes: 0, reads: 0 };
    server.proxy.intercept = (request, forward) => {
      requests[kindOf(request)]++;
      return forward();
    };
    const { peakBytes = 0 } = await drain(workspace, shape.events);
    assertTotals(await duckDbTotals(workspace.warehouses), expected);
    const millions = shape.events / 1e6;
    return { writes: requests.writes / millions, reads: requests.reads / millions, peakBytes };
  } finally {
    await server.stop();
  }
}

/** The lake is written once a minute, so writes are counted over whole minutes: the last two of a slightly longer stream. */
export const COUNTED_SECONDS: number = 120;
export const STEADY_EVENTS: number = (COUNTED_SECONDS + 10) * PACED_RATE;

export async function s3Steady(context: Context, shape: Shape): Promise<Sample> {
  const server = await startS3();
  try {
    const storage = { lake: await server.createLake() };
    const writtenAtMs: number[] = [];
    server.proxy.intercept = (request, forward) => {
      if (kindOf(request) === "writes") writtenAtMs.push(performance.now());
      return forward();
    };
    const seconds = Math.min(COUNTED_SECONDS, shape.events / PACED_RATE);
    let writes = 0;
    const onEnd = (endMs: number): void => {
      writes = writtenAtMs.filter((atMs) => atMs > endMs - 1000 * seconds && atMs <= endMs).length;
    };
    const sample = await latency(context, shape, { storage, watched: 5, onEnd });
    return { ...sample, seconds, writeRate: writes / seconds };
  } finally {
    await server.stop();
  }
}
