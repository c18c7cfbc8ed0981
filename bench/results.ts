import { readFileSync, writeFileSync } from "node:fs";
import { z } from "zod";
import { CASES, type Figure } from "./cases.js";
import { median } from "./context.js";
import { count, markdown, type Row, withMemory } from "./report.js";

const saved = z.object({
  machine: z.string(),
  events: z.number(),
  cases: z.array(z.string()),
  /** By trial, a sample for each run. JSON has null for a figure that could not be taken. */
  samples: z.record(z.string(), z.array(z.record(z.string(), z.number().nullable()))),
});

/** What one run of the benchmark has measured. */
export type Results = z.output<typeof saved>;

export function saveResults(file: string, results: Results): void {
  writeFileSync(file, `${JSON.stringify(results, null, 2)}\n`);
}

export function readResults(file: string): Results {
  try {
    return saved.parse(JSON.parse(readFileSync(file, "utf8")));
  } catch (cause) {
    throw new Error(`${file} cannot be read as samples. Name a file that --json has written.`, { cause });
  }
}

/** Each case is taken from the last results that have all its trials, so both sides of a ratio come from one run. */
export function report(all: readonly Results[], names: readonly string[]): { text: string; rows: Row[] } {
  const used = new Set<string>();
  const rows = Object.entries(CASES).flatMap(([name, one]) => {
    const runsIn = ({ samples }: Results): number =>
      Math.min(...one.trials.map((trial) => samples[trial]?.length ?? 0));
    const results = all.findLast((some) => some.cases.includes(name) && runsIn(some) > 0);
    if (results === undefined || (names.length > 0 && !names.includes(name))) return [];
    used.add(`${count(results.events)} events. ${results.machine}.`);
    const figure: Figure = (trial, figureName) => {
      const values = results.samples[trial]?.map((sample) => sample[figureName] ?? Number.NaN) ?? [];
      return figureName === "peakBytes" ? Math.max(...values) : median(values);
    };
    return one.rows(figure, results.events).map((row) => ({ ...row, runs: runsIn(results) }));
  });
  const table = withMemory(rows);
  return { text: `${[...used].join("\n")}\n\n${markdown(table)}`, rows: table };
}
