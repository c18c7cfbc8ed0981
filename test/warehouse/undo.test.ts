import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { DuckDbWarehouse } from "../../src/warehouse/duckdb/warehouse.js";
import { scratchFolder } from "../support/folders.js";
import { TABLES, TestTenant, upsert } from "./tenant.js";

const PAGE = 4096;
const HEADERS = 3 * PAGE;
const BLOCK = 4 * PAGE;

const rows = (count: number, v: string) => Array.from({ length: count }, (_, key) => upsert("t", `${key}`, { v }));

async function loaded() {
  const folder = scratchFolder();
  const warehouse = new DuckDbWarehouse(folder, TABLES);
  onTestFinished(() => warehouse.close());
  const t = new TestTenant(warehouse);
  await t.load(rows(100, "old"));
  return { folder, warehouse, t, file: join(folder, `${t.target.database}.duckdb`) };
}

/** The files as a power cut leaves them during a load's checkpoint, if only each block's first page was written. */
async function interrupted() {
  const place = await loaded();
  const { t, file } = place;
  const [before, live] = [readFileSync(file), new Map(t.live)];
  await t.load(rows(100, "new"), () => cpSync(`${file}.undo`, `${file}.kept`));
  const [after, torn] = [readFileSync(file), Buffer.from(before)];
  for (let at = HEADERS; at < Math.min(before.length, after.length); at += BLOCK) after.copy(torn, at, at, at + PAGE);
  writeFileSync(file, torn);
  cpSync(`${file}.kept`, `${file}.undo`);
  rmSync(`${file}.kept`);
  return { ...place, after, old: [...live.values()] };
}

test("without its undo file, an interrupted checkpoint is damage", async () => {
  const { t, file } = await interrupted();
  rmSync(`${file}.undo`);
  await expect(t.load([])).rejects.toThrow("is damaged");
});

test("a load mends an interrupted checkpoint, and leaves only the database", async () => {
  const { folder, warehouse, t } = await interrupted();
  await t.load(rows(100, "new"), (ledger) => expect(ledger).toMatchObject({ sequence: 1 }));
  expect(await t.differences()).toEqual([]);
  await warehouse.close();
  expect(readdirSync(folder)).toEqual([`${t.target.database}.duckdb`]);
});

test("a query and a snapshot mend it too", async () => {
  expect(await (await interrupted()).t.query("select v, count(*) from t group by v")).toEqual([["old", 100]]);
  const { t, old } = await interrupted();
  expect(await t.differences(old)).toEqual([]);
});

test("an undo file from before the last checkpoint hides no damage", async () => {
  const { t, file, after } = await interrupted();
  const damaged = after.fill(7, HEADERS + PAGE, HEADERS + 2 * PAGE);
  writeFileSync(file, damaged);
  await expect(t.load([])).rejects.toThrow("is damaged");
  expect(readFileSync(file).equals(damaged)).toBe(true);
});

test.each([0, 100, HEADERS + PAGE])("an undo file cut to %i bytes is harmless", async (length) => {
  const { t, file } = await loaded();
  await t.load([], () => cpSync(`${file}.undo`, `${file}.kept`));
  truncateSync(`${file}.kept`, length);
  cpSync(`${file}.kept`, `${file}.undo`);
  expect(await t.differences()).toEqual([]);
});

test("the undo file of a living writer is left alone until it dies", async () => {
  const { t, file } = await interrupted();
  const script = `const { lockFile } = await import("${new URL("../../dist/base/sqlite-driver.js", import.meta.url)}");
    const lock = lockFile(process.argv[1], 0);
    console.log("locked");
    setInterval(() => lock, 1000);`;
  const writer = spawn(process.execPath, ["--input-type=module", "-e", script, `${file}.lock`]);
  onTestFinished(() => void writer.kill("SIGKILL"));
  await once(writer.stdout, "data");
  const torn = readFileSync(file);
  await expect(t.load([])).rejects.toThrow("is open in another tenant-cdc process");
  expect(readFileSync(file).equals(torn)).toBe(true);
  writer.kill("SIGKILL");
  expect(await t.query("select count(*) from t")).toEqual([[100]]);
});

test("a load checkpoints once, however large, as an undo file covers no second time", async () => {
  const { t, file } = await loaded();
  const checkpoints = () => Math.max(...[1, 2].map((page) => readFileSync(file).readUInt32LE(page * PAGE + 8)));
  for (const changes of [rows(10, "small"), rows(5000, "x".repeat(4000)), rows(20_000, "x".repeat(1000))]) {
    const before = checkpoints();
    await t.load(changes);
    expect(checkpoints()).toBe(before + 1);
  }
});
