import { readdirSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { exportTenant } from "../../src/delivery/export.js";
import { Partitions } from "../../src/delivery/partitions.js";
import { scratchFolder } from "../support/folders.js";
import { MemoryLake } from "../support/memory-lake.js";
import { MemoryWarehouse } from "../support/memory-warehouse.js";
import { TestTenant, upsert } from "../warehouse/tenant.js";

test("lines that outgrow memory are split again, and stay grouped in order", async () => {
  const lines = new Partitions(scratchFolder());
  const big = "é".repeat(3_000_000);
  for (let n = 0; n < 6; n++) lines.add("big", n + big);
  for (const side of ["a", "b"]) for (let n = 0; n < 1000; n++) lines.add(String(n), side);
  const found = new Map<string, string>();
  for await (const groups of lines.groups()) {
    for (const [id, group] of groups) found.set(id, group.map((line) => line.replace(big, "")).join(""));
  }
  expect(found).toEqual(new Map([["big", "012345"], ...Array.from({ length: 1000 }, (_, n) => [String(n), "ab"])]));
});

test("no copy of the values outlives a comparison or a failed export", async () => {
  const folder = scratchFolder();
  vi.stubEnv("TMPDIR", folder);
  const t = new TestTenant(new MemoryWarehouse());
  await t.load([upsert("t", "1", { v: "x" })]);
  expect(await t.differences([])).toHaveLength(1);
  const lake = new MemoryLake();
  lake.putFile = async (_, file) => {
    expect(file).toContain(folder);
    throw new Error("lake is down");
  };
  await expect(exportTenant(t.warehouse, t.target, lake)).rejects.toThrow("lake is down");
  vi.unstubAllEnvs();
  expect(readdirSync(folder)).toEqual([]);
});
