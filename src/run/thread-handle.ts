import { writeSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { Worker } from "node:worker_threads";
import type { Duty, FromThread, RunPlan, ToThread } from "./plan.js";

/** After a stop, a thread gets this long to end, and then this long to be terminated. */
const END_MS = 15_000;
const TERMINATE_MS = 10_000;

/**
 * Left alone, V8 lets a heap grow to four times what is live before it collects again. A limit on the heap's size would curb that
 * too, but would end a thread that meets a very large row.
 */
const HEAP_GROWTH_PERCENT = 40;

/**
 * A window's objects outlive a smaller `youngMb`, and would then be copied again and again. An old generation is not collected below
 * `floorMb`. Little is live between two windows or loads, so by its growth alone it would be collected several times during each.
 */
const HEAPS: Readonly<Record<Duty["kind"], { readonly youngMb: number; readonly floorMb: number }>> = {
  route: { youngMb: 96, floorMb: 128 },
  deliver: { youngMb: 48, floorMb: 80 },
};

/** Does not keep the process alive. */
export function elapse(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms).unref());
}

/** The supervisor's side of a worker thread. */
export class Thread {
  readonly ended: Promise<void>;
  readonly #worker: Worker;
  #closedAll = false;

  /** Start one at a time. V8's flags are the whole process's, and a thread reads them only as it starts. */
  static async start(plan: RunPlan, duty: Duty, hear: (message: FromThread) => void): Promise<Thread> {
    const { youngMb, floorMb } = HEAPS[duty.kind];
    setFlagsFromString(`--heap-growing-percent=${HEAP_GROWTH_PERCENT}`);
    setFlagsFromString(`--initial-old-space-size=${floorMb}`);
    const options = { workerData: { plan, duty }, resourceLimits: { maxYoungGenerationSizeMb: youngMb } };
    const thread = new Thread(new Worker(new URL("./thread.js", import.meta.url), options), hear);
    await Promise.race([new Promise((resolve) => thread.#worker.once("online", resolve)), thread.ended]);
    return thread;
  }

  private constructor(worker: Worker, hear: (message: FromThread) => void) {
    this.#worker = worker;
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
