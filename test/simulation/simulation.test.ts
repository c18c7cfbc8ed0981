import { expect, test } from "vitest";
import { configWith } from "../support/pipeline.js";
import { configFor } from "./configure.js";
import { drawGraph, writtenRules } from "./graph.js";
import { Random } from "./random.js";
import { simulate } from "./simulate.js";
import { Tally } from "./tally.js";
import { drawTraits, type Limits, TRAITS } from "./traits.js";
import { memoryWorld, realWorld } from "./world.js";

test("any graph of tables, in any order and with crashes, converges with no value in a wrong tenant", async () => {
  const tally = new Tally();
  for (let seed = 1; seed <= 150; seed++) tally.addAll(await simulate(seed, await memoryWorld()));
  // Few seeds draw these together.
  const rare: Limits = { with: ["invalid", "failover", "erasures", "late_tables"], without: ["by_key"] };
  for (let seed = 1; seed <= 25; seed++) tally.addAll(await simulate(seed, await memoryWorld(), rare));
  const { counts } = tally;
  const checks = [
    "rows compared",
    "values checked after a purge",
    "values checked in source order",
    "seeds that retracted",
    "whole histories compared",
    "deleted histories compared",
  ];
  expect([...TRAITS, ...checks].filter((name) => !(counts[name] > 0))).toEqual([]);

  const tolerated = Object.keys(counts).filter((name) => name.startsWith("tolerated"));
  expect(tolerated.reduce((sum, name) => sum + counts[name], 0)).toBeLessThan(counts["exact rows"] / 8);
});

test("so it does on SQLite, the file lake and DuckDB", async () => {
  let rows = 0;
  for (let seed = 1; seed <= 3; seed++) {
    const world = await realWorld();
    rows += (await simulate(seed, world).finally(() => world.close()))["rows compared"] ?? 0;
  }
  expect(rows).toBeGreaterThan(0);
});

test("a seed gives the same run each time", async () => {
  const stepsOf = async (seed: number) => {
    const steps: string[] = [];
    await simulate(seed, await memoryWorld(), { trace: (step) => steps.push(step) });
    return steps;
  };
  for (let seed = 1; seed <= 15; seed++) expect(await stepsOf(seed)).toEqual(await stepsOf(seed));
});

test("a configuration file may hold each graph, and means the same by it", () => {
  for (let seed = 1; seed <= 50; seed++) {
    const random = new Random(seed);
    const tables = drawGraph(random, drawTraits(random, {}));
    expect(configFor(tables)).toEqual(configWith({ tables: writtenRules(tables) }));
  }
});
