import { parentPort, workerData } from "node:worker_threads";
import { isDiskFull, messageOf } from "../base/errors.js";
import { createLog, type Log } from "../base/log.js";
import { openLake } from "../lake/open.js";
import { openState } from "../state/open.js";
import type { State } from "../state/sql.js";
import type { FromThread, Job, RunPlan, ToThread } from "./plan.js";

// A worker thread's entry point. Routing and loading each have their own, and share only the state and the lake.

const { plan, job }: { plan: RunPlan; job: Job } = workerData;
const stopping = new AbortController();
const { signal } = stopping;
const told = { finishing: false, routersBehind: plan.mode === "once" };

function tell(message: FromThread): void {
  parentPort?.postMessage(message);
}

function tellFault(error: unknown, stopsRun: boolean): void {
  tell({ kind: "fault", name: error instanceof Error ? error.name : "Error", message: messageOf(error), stopsRun });
}

async function route(sources: readonly string[], state: State, log: Log): Promise<void> {
  const { SourceKeeper } = await import("./route-source.js");
  const lake = await openLake(plan.config.lake);
  const keepers = sources.map(async (source) => {
    try {
      await new SourceKeeper(
        { plan, state, lake, log, signal, report: (pulse) => tell({ kind: "source", ...pulse }) },
        source,
      ).run();
    } catch (error) {
      if (plan.mode === "follow") log.error({ source }, `the source has stopped: ${messageOf(error)}`);
      tellFault(error, isDiskFull(error));
    }
  });
  await Promise.all(keepers);
  await lake.close();
}

async function load(state: State, log: Log): Promise<void> {
  const [{ Dispatcher }, { Destinations }] = await Promise.all([
    import("./dispatch.js"),
    import("../delivery/destinations.js"),
  ]);
  const destinations = await Destinations.open(plan.config, log);
  try {
    await new Dispatcher({
      plan,
      state,
      destinations,
      log,
      signal,
      told,
      report: (error) => tell({ kind: "loader", error }),
    }).run();
  } finally {
    await destinations.close();
  }
}

parentPort?.on("message", (message: ToThread) => {
  if (message.kind === "stop") stopping.abort();
  else if (message.kind === "finish") told.finishing = true;
  else told.routersBehind = message.behind;
});

try {
  const log = createLog(plan.logLevel);
  const state = await openState(plan.config);
  await (job.role === "router" ? route(job.sources, state, log) : load(state, log)).finally(() => state.close());
} catch (error) {
  tellFault(error, true);
}
tell({ kind: "ended" });
