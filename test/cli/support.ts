import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { gunzipSync } from "node:zlib";
import { DuckDBInstance } from "@duckdb/node-api";
import { afterAll, expect } from "vitest";
import { withDestinations, withState } from "../../src/cli/context.js";
import { readConfig } from "../../src/config/config.js";
import type { Control } from "../../src/operations/control.js";
import { readStatus } from "../../src/operations/status.js";
import { verifyTenant } from "../../src/operations/verify.js";
import { type Result, until, Workspace } from "../support/workspace.js";

/** One workspace for a suite whose tests build on each other. */
export function sharedWorkspace(settings: object = {}) {
  const shared = new Workspace(settings);
  afterAll(() => shared.remove());
  return shared;
}

/** Calls src/operations in this process, which is far quicker than a command. */
export function control<T>(space: Workspace, work: (control: Control) => Promise<T>) {
  return withState(readConfig(space.path("tenant-cdc.yaml")), work).finally(releaseState);
}

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

/**
 * SQLite keeps a closed database open until its statements are finalized, which the driver leaves to the garbage
 * collector. Reading the file here would meanwhile give up this process's lock on it, and the commands would then take
 * its log away.
 */
async function releaseState() {
  for (let round = 0; round < 2; round++) {
    await setImmediate();
    collectGarbage();
  }
  await setImmediate();
}

export const statusOf = (space: Workspace) => control(space, readStatus);

export const verify = (space: Workspace, tenant: string) =>
  control(space, (one) => withDestinations(one, (destinations) => verifyTenant(one, destinations, tenant)));

/** Waits until a running pipeline has received this many events, and has nothing left to do. */
export function settled(space: Workspace, received: number) {
  return until(`${received} events are routed and loaded`, async () => {
    const status = await statusOf(space);
    const idle =
      status.sources.every((source) => !source.has_tasks) &&
      status.tenants.every((tenant) => tenant.pending_batches === 0) &&
      status.unfinished.length === 0;
    return idle && status.events.received === received && status;
  });
}

export const warehouseOf = (space: Workspace, tenant: string) => space.path("data/warehouses", `db_${tenant}.duckdb`);

/** Runs SQL on a DuckDB file without the product's help. */
export async function duckdb(file: string, sql: string, access_mode = "automatic") {
  const instance = await DuckDBInstance.create(file, { access_mode, autoinstall_known_extensions: "false" });
  const connection = await instance.connect();
  try {
    return (await connection.runAndReadAll(sql)).getRowsJson();
  } finally {
    connection.closeSync();
    instance.closeSync();
  }
}

export const select = (space: Workspace, tenant: string, sql: string) =>
  duckdb(warehouseOf(space, tenant), sql, "read_only");

export const keys = async (space: Workspace, tenant: string, table: string) =>
  (await select(space, tenant, `select _cdc_key from ${table} order by 1`)).flat();

export function filesIn(folder: string) {
  if (!existsSync(folder)) return [];
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
}

async function decoded(file: string, bytes: Buffer) {
  if (file.endsWith(".gz")) return gunzipSync(bytes).toString();
  // A killed export leaves half a file, in the temporary folder.
  if (file.includes("/.tenant-cdc-")) return "";
  if (file.endsWith(".parquet")) return JSON.stringify(await duckdb(":memory:", `from read_parquet('${file}')`));
  if (!file.endsWith(".duckdb")) return "";
  const tables = await duckdb(file, "select table_name from duckdb_tables()", "read_only");
  let text = "";
  for (const [table] of tables) text += JSON.stringify(await duckdb(file, `from "${table}"`, "read_only"));
  return text;
}

/** The files of the data and temporary folders that have a match in their name, their bytes or what those decode to. */
export async function filesWith(space: Workspace, pattern: RegExp) {
  const found: Record<string, string[]> = {};
  for (const file of [...filesIn(space.path("data")), ...filesIn(space.path("tmp"))]) {
    const bytes = readFileSync(file);
    const name = relative(space.path("data"), file);
    const matches = `${name}\n${bytes.toString("latin1")}\n${await decoded(file, bytes)}`.match(
      new RegExp(pattern, "g"),
    );
    if (matches !== null) found[name] = [...new Set(matches)].slice(0, 20);
  }
  return found;
}

/** Checks that a command ended with this code and message, and with no stack trace. */
export function expectRefusal({ code, stderr }: Result, exitCode: number, message: RegExp) {
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(code).toBe(exitCode);
}
