import { parentPort, workerData } from "node:worker_threads";
import { isDiskFull, messageOf } from "../base/errors.js";
import { createLog, type Log } from "../base/log.js";
import { openLake } from "../lake/open.js";
import { openState } from "../state/open.js";
import type { State } from "../state/sql.js";
import { pause } from "./backoff.js";
import type { Duty, FromThread, RunPlan, ToThread } from "./plan.js";
import { SOLE_ROUTER } from "./source-grants.js";

// A worker thread's entry point. Routing and delivery each have their own, and share only the state and the lake.

const { plan, duty }: { plan: RunPlan; duty: Duty } = workerData;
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
  const url = plan.config.state;
  const grants =
    url === undefined
      ? SOLE_ROUTER
      : await (await import("./router-jobs.js")).RouterJobs.open(url, state, plan, sources, log);
  const keepers = sources.map(async (source) => {
    try {
      await new SourceKeeper(
        { plan, state, lake, grants, log, signal, report: (pulse) => tell({ kind: "source", ...pulse }) },
        source,
      ).run();
    } catch (error) {
      if (plan.mode === "follow") log.error({ source }, `the source has stopped: ${messageOf(error)}`);
      tellFault(error, isDiskFull(error));
    }
  });
  await Promise.all(keepers);
  await grants.close();
  await lake.close();
}

async function deliver(loads: boolean, state: State, log: Log): Promise<void> {
  const [{ Dispatcher }, { LakeSchedule }, { Housekeeping }, { Destinations }] = await Promise.all([
    import("./dispatch.js"),
    import("./lake-schedule.js"),
    import("./housekeeping.js"),
    import("../delivery/destinations.js"),
  ]);
  const destinations = await Destinations.open(plan.config, state, log);
  const loaded = new AbortController();
  const load = async (): Promise<void> => {
    const report = (error: string | null): void => tell({ kind: "loader", error });
    if (loads) await new Dispatcher({ plan, state, destinations, log, signal, told, report }).run();
    else while (!told.finishing && !signal.aborted) await pause(20, signal);
  };
  // A tenant's last write comes after its last load, which so still finds its batches in the state.
  const writing = new LakeSchedule({ state, destinations, log }, told).run(
    AbortSignal.any([loaded.signal, signal]),
    signal,
  );
  const housekeeping = new Housekeeping({ state, destinations, log }, plan.config.retain);
  const follows = plan.mode === "follow";
  const stopRun = (error: unknown): void => tellFault(error, true);
  await Promise.all([
    load()
      .catch(stopRun)
      .finally(() => loaded.abort()),
    writing.catch(stopRun),
    loads && follows && housekeeping.repeat(AbortSignal.any([loaded.signal, signal])),
  ]);
  if (loads && !follows && !signal.aborted) await housekeeping.once(signal).catch(stopRun);
  await destinations.close();
}

parentPort?.on("message", (message: ToThread) => {
  if (message.kind === "stop") stopping.abort();
  else if (message.kind === "finish") told.finishing = true;
  else told.routersBehind = message.behind;
});

try {
  const log = createLog(plan.logLevel);
  const state = await openState(plan.config);
  await (duty.kind === "route" ? route(duty.sources, state, log) : deliver(duty.loads, state, log)).finally(() =>
    state.close(),
  );
} catch (error) {
  tellFault(error, true);
}
tell({ kind: "ended" });
