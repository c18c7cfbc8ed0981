import { writeSync } from "node:fs";
import { availableParallelism } from "node:os";
import { setFlagsFromString } from "node:v8";
import { Worker } from "node:worker_threads";
import type { Duty, FromThread, RunPlan, ToThread } from "./plan.js";

/** After a stop, a thread gets this long to end, and then this long to be terminated. */
const END_MS = 15_000;
const TERMINATE_MS = 10_000;

/** These hold for the whole process, and must be set before a thread starts. */
const HEAP_FLAGS: readonly string[] = [
  // Left alone, V8 lets a heap grow to four times what is live before it collects again. A limit on the heap's size would curb that
  // too, but would end a thread that meets a very large row.
  "--heap-growing-percent=50",
  // Little is live between two windows or loads, so by that rule alone a heap would be collected several times during each.
  "--initial-old-space-size=128",
  // The router and the loader leave no core for a collection's helpers, which would only take turns with them.
  ...(availableParallelism() <= 2 ? ["--no-parallel-scavenge"] : []),
];

/** Does not keep the process alive. */
export function elapse(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms).unref());
}

/** The supervisor's side of a worker thread. */
export class Thread {
  readonly ended: Promise<void>;
  readonly #worker: Worker;
  #closedAll = false;

  constructor(plan: RunPlan, duty: Duty, hear: (message: FromThread) => void) {
    for (const flag of HEAP_FLAGS) setFlagsFromString(flag);
    // A window's objects outlive a smaller young generation, and would then be copied again and again.
    const resourceLimits = { maxYoungGenerationSizeMb: duty.kind === "route" ? 96 : 48 };
    this.#worker = new Worker(new URL("./thread.js", import.meta.url), { workerData: { plan, duty }, resourceLimits });
    this.ended = new Promise((resolve) => {
      this.#worker.on("message", (message: FromThread) => {
        if (message.kind !== "ended") return hear(message);
        this.#closedAll = true;
        resolve();
      });
      this.#worker.on("error", ({ name, message }) => hear({ kind: "fault", name, message, stopsRun: true }));
      this.#worker.on("exit", () => resolve());
    });
  }

  tell(message: ToThread): void {
    this.#worker.postMessage(message);
  }

  /** Whatever a thread leaves undone is done again by the next run, so one that hangs is cut off. */
  async stop(): Promise<"ended" | "cut off"> {
    this.tell({ kind: "stop" });
    await Promise.race([this.ended, elapse(END_MS)]);
    const outcome = this.#closedAll ? "ended" : "cut off";
    if ((await Promise.race([this.#worker.terminate(), elapse(TERMINATE_MS).then(() => "stuck")])) === "stuck") {
      // Even process.exit would wait for a thread that is inside a system call or a driver.
      writeSync(2, "error: A thread is stuck, so the process kills itself. The next run repeats its work.\n");
      process.kill(process.pid, "SIGKILL");
    }
    return outcome;
  }
}
