import { simulate } from "./simulate.js";
import { Tally } from "./tally.js";
import type { Limits } from "./traits.js";
import { Violation } from "./violation.js";
import { memoryWorld, realWorld } from "./world.js";

/** The seeds `from`, `from + step` and so on, below `end`. */
export interface Job extends Limits {
  readonly from: number;
  readonly end: number;
  readonly step: number;
  readonly deadline: number;
  readonly real: boolean;
  readonly keepGoing: boolean;
}

export interface Failure {
  readonly seed: number;
  readonly kind: string;
  readonly message: string;
  /** Only for an error that is no check's. */
  readonly stack?: string;
}

/** What has happened since the last report. */
export interface Report {
  readonly counts: Record<string, number>;
  readonly failure?: Failure;
}

const SEEDS_IN_A_REPORT = 250;

export async function runSeeds(job: Job, report: (report: Report) => void, trace?: (step: string) => void) {
  let tally = new Tally();
  const flush = (failure?: Failure) => {
    report({ counts: tally.counts, failure });
    tally = new Tally();
  };
  for (let seed = job.from; seed < job.end && Date.now() < job.deadline; seed += job.step) {
    const world = await (job.real ? realWorld() : memoryWorld());
    try {
      tally.addAll(await simulate(seed, world, { ...job, trace }));
    } catch (error) {
      flush(failureOf(seed, error));
      if (!job.keepGoing) return;
    } finally {
      await world.close();
    }
    if (tally.counts.seeds !== SEEDS_IN_A_REPORT) continue;
    flush();
    // The memory world never waits, so without this no report would leave the process.
    await new Promise(setImmediate);
  }
  flush();
}

function failureOf(seed: number, error: Error): Failure {
  const [message] = error.message.split("\n");
  if (error instanceof Violation) return { seed, kind: error.kind, message };
  const kind = `${error.name}: ${message.replace(/^seed \d+: /, "").replace(/\d+/g, "N")}`;
  return { seed, kind, message, stack: error.stack };
}
