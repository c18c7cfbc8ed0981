import { join } from "node:path";
import { expect, test } from "vitest";
import { readResults, report, saveResults } from "../../bench/results.js";
import { scratchFolder } from "../support/folders.js";

const resultsOf = (cases, rates) => ({
  machine: "a machine",
  events: 1000,
  cases,
  samples: Object.fromEntries(
    Object.entries(rates).map(([trial, all]) => [trial, all.map((rate) => ({ rate, peakBytes: rate * 1e6 }))]),
  ),
});

test("saved samples report each case beside the baseline of its own run, and the last whole run counts", () => {
  const folder = scratchFolder();
  const saved = [
    resultsOf(["throughput", "kafka"], { "parse loop": [400], embedded: [100], "Kafka, JSON": [10] }),
    resultsOf(["kafka"], { embedded: [50, 40, 90], "Kafka, JSON": [45, 40, 20] }),
    resultsOf(["kafka"], { embedded: [1] }),
  ].map((results, index) => {
    saveResults(join(folder, `${index}.json`), results);
    return readResults(join(folder, `${index}.json`));
  });
  expect(report(saved, []).rows).toMatchObject([
    { ratio: 0.25, runs: 1 },
    { ratio: 0.8, runs: 3, peakBytes: 45e6 },
    { result: "100 MB", beside: "768 MB" },
  ]);
});
