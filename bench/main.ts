import { writeFileSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { Argument, Command, InvalidArgumentError, Option } from "commander";
import { CASES, EXTRA_CASES, RUN_ONCE, TRIALS } from "./cases.js";
import { Context, progress } from "./context.js";
import { isolateFromAws } from "./process.js";
import { chart, count } from "./report.js";
import { type Results, readResults, report, saveResults } from "./results.js";

interface Flags {
  readonly runs: number;
  readonly events: number;
  readonly json?: string;
  readonly from?: readonly string[];
  readonly chart?: string;
  readonly keep?: boolean;
}

function multipleOf(step: number): (text: string) => number {
  return (text) => {
    if (/^[1-9]\d*$/.test(text) && Number(text) % step === 0) return Number(text);
    throw new InvalidArgumentError(step === 1 ? "Expected a whole number." : `Expected a multiple of ${step}.`);
  };
}

async function measure(names: readonly string[], flags: Flags): Promise<Results> {
  isolateFromAws();
  const cases = names.length > 0 ? [...names] : Object.keys(CASES).filter((name) => !EXTRA_CASES.includes(name));
  const trials = new Set(cases.flatMap((name) => CASES[name]?.trials ?? []));
  const machine = `${availableParallelism()} ${process.arch} cores, ${count(totalmem() / 2 ** 30)} GiB, Node ${process.version}`;
  const results: Results = { machine, events: flags.events, cases, samples: {} };
  const context = new Context(flags.events, flags.keep ?? false);
  try {
    // Round by round, so that a slow spell of the machine falls on both sides of a ratio.
    for (let round = 1; round <= flags.runs; round++) {
      for (const trial of trials) {
        if (round > 1 && names.length === 0 && RUN_ONCE.includes(trial)) continue;
        const began = performance.now();
        const sample = await TRIALS[trial](context).finally(() => context.clean());
        results.samples[trial] = [...(results.samples[trial] ?? []), sample];
        // Saved as it goes, so that a later trial's failure loses nothing.
        if (flags.json !== undefined) saveResults(flags.json, results);
        const figures = Object.entries(sample).map(([name, n]) => `${name} ${n < 100 ? n.toFixed(2) : count(n)}`);
        progress(
          `${round}/${flags.runs} ${trial}, in ${count((performance.now() - began) / 1000)} s: ${figures.join(", ")}`,
        );
      }
    }
  } finally {
    await context.close();
  }
  return results;
}

async function main(names: string[], flags: Flags): Promise<void> {
  const { text, rows } = report(flags.from?.map(readResults) ?? [await measure(names, flags)], names);
  console.log(text);
  if (flags.chart !== undefined) writeFileSync(flags.chart, chart(rows));
}

// Exiting, unlike dying of the signal, runs the handlers that stop child processes.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

await new Command("npm run bench --")
  .description("Measures the built command beside its baselines, and checks the tables of every run. Linux only.")
  .addArgument(
    new Argument("[cases...]", `the default is all but ${EXTRA_CASES.join(", ")}`).choices(Object.keys(CASES)),
  )
  .option("--runs <n>", "runs for each median; the slowest cases get one, unless they are named", multipleOf(1), 3)
  .option("--events <n>", "the workload's size; large has ten times as many", multipleOf(1000), 1_000_000)
  .option("--json <file>", "also save the samples")
  .addOption(
    new Option(
      "--from <files...>",
      "measure nothing, and report saved samples; for each case, the last file that has it counts",
    ).conflicts(["json", "runs", "events", "keep"]),
  )
  .option("--chart <file>", "also write an SVG chart")
  .option("--keep", "keep each run's folder under .cache/bench/runs")
  .action(main)
  .parseAsync();
