import { FatalError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import { stopSignal } from "./context.js";

const WAITS_BEFORE_NOTICE = 20;
const WAITING =
  'Waiting for the running pipeline. If it has only routers, start "tenant-cdc run --role loader". ' +
  "The erasure goes on if you stop this command.\n";

/** Carries an erasure out, or waits for the pipeline that does. `look` gives its receipt, or else what holds it up, if anything. */
export async function untilErased<Receipt>(
  config: Config,
  look: () => Promise<{ readonly receipt: Receipt } | { readonly obstacle: string | null }>,
): Promise<Receipt> {
  const [{ carryOutTasks }, { pause }] = await Promise.all([
    import("../run/supervisor.js"),
    import("../run/backoff.js"),
  ]);
  const signal = stopSignal();
  for (let waits = 1; ; waits++) {
    await carryOutTasks(config, signal);
    const found = await look();
    if ("receipt" in found) return found.receipt;
    if (found.obstacle !== null || signal.aborted) {
      throw new FatalError(
        `${found.obstacle ?? "Stopped."}\nThe erasure is not finished. The pipeline, or this command, resumes it.`,
      );
    }
    if (waits === WAITS_BEFORE_NOTICE) process.stderr.write(WAITING);
    await pause(500, signal);
  }
}
