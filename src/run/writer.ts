import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { Config } from "../config/config.js";
import { type PackedRows, pack } from "../state/packed-rows.js";
import type { Commit } from "../state/write-set.js";

export type ToWriter = Commit<PackedRows> | "close";
export type FromWriter = { readonly isOurs: boolean } | { readonly message: string; readonly code: unknown };

/** One router's side of the thread that commits its windows. The thread starts with the first, so a trickle never needs it. */
export class WriterThread {
  #worker: Worker | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(private readonly config: Config) {}

  commit({ set, batches, turn }: Commit): Promise<boolean> {
    const { data_dir, state } = this.config;
    this.#worker ??= new Worker(new URL("./writer-thread.js", import.meta.url), {
      workerData: { data_dir, state },
      resourceLimits: { maxYoungGenerationSizeMb: 12 },
    });
    const writes = set.writes.map((write) => ("rows" in write ? { ...write, rows: pack(write.rows) } : write));
    const buffers = writes.flatMap((write) =>
      "rows" in write ? [write.rows.kinds.buffer, write.rows.numbers.buffer] : [],
    );
    this.#worker.postMessage({ set: { ...set, writes }, batches, turn } satisfies ToWriter, buffers);
    const answered = answerOf(this.#worker);
    this.#last = answered.catch(() => {});
    return answered;
  }

  /** Waits for the commit under way. */
  async close(): Promise<void> {
    await this.#last;
    const worker = this.#worker;
    // A thread that has failed has no id.
    if (worker === undefined || worker.threadId === -1) return;
    worker.postMessage("close" satisfies ToWriter);
    await once(worker, "exit").catch(() => {});
  }
}

async function answerOf(worker: Worker): Promise<boolean> {
  const [answer]: FromWriter[] = await once(worker, "message");
  if (answer === undefined || "isOurs" in answer) return answer?.isOurs === true;
  throw Object.assign(new Error(answer.message), { code: answer.code });
}
