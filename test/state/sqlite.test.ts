import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { describe, expect, onTestFinished, test } from "vitest";
import { isDiskFull } from "../../src/base/errors.js";
import { openDatabase } from "../../src/base/sqlite-driver.js";
import { AlreadyRunning, lockDataFolder } from "../../src/run/data-folder.js";
import { openSqlite } from "../../src/state/sqlite.js";
import { scratchFolder } from "../support/folders.js";
import { until, workspace } from "../support/workspace.js";
import { stateContract } from "./contract.js";

stateContract("SQLite", () => ({ data_dir: scratchFolder(), state: undefined }));

const TABLE = { name: "t", columns: ["value"] };
const built = (module: string) => new URL(`../../dist/${module}`, import.meta.url);

/** Its column has no type, so SQLite converts nothing that is put there. */
async function withTable() {
  const file = join(scratchFolder(), "state.db");
  const state = await openSqlite(file);
  onTestFinished(() => state.close());
  await state.run("create table t (value)");
  return { state, file };
}

describe("the driver", () => {
  test("has SQLite 3.51.3 or later, in which a checkpoint that races a write loses no commit", async () => {
    const { state } = await withTable();
    const [[version]] = await state.tuples("select sqlite_version()");
    expect(version.localeCompare("3.51.3", "en", { numeric: true }), version).toBeGreaterThanOrEqual(0);
  });

  test("syncs the log at each commit, which is not its default", async () => {
    const { state } = await withTable();
    expect(await state.tuples("select * from pragma_journal_mode, pragma_synchronous")).toEqual([["wal", 2]]);
  });

  test("stores each whole number as an integer", async () => {
    const { state } = await withTable();
    const whole = [0, -1, 2 ** 31, -(2 ** 31) - 1, 2 ** 40 + 1, Number.MAX_SAFE_INTEGER];
    await state.insert(
      TABLE,
      [...whole, 2.5].map((value) => [value]),
    );
    await state.run("insert into t values (?)", [2 ** 41]);
    expect(await state.tuples("select value, typeof(value) from t order by rowid")).toEqual([
      ...whole.map((value) => [value, "integer"]),
      [2.5, "real"],
      [2 ** 41, "integer"],
    ]);
  });

  test("refuses text with a NUL, and does not take it for the text before that", async () => {
    const { state } = await withTable();
    await state.insert(TABLE, [["acme"]]);
    await expect(state.insert(TABLE, [["acme\0other"]])).rejects.toThrow("NUL");
    await expect(state.all("select 1 from t where value = ?", ["acme\0other"])).rejects.toThrow("NUL");
    expect(await state.tuples("select value from t")).toEqual([["acme"]]);
  });

  test("tells a full disk from other faults, and goes on once there is room", async () => {
    const { state } = await withTable();
    const large = "x".repeat(100_000);
    await state.tuples("pragma max_page_count = 4");
    await expect(state.insert(TABLE, [["small"], [large]])).rejects.toSatisfy(isDiskFull);
    await expect(state.all("insert into t values (?) returning 1", [large])).rejects.toSatisfy(isDiskFull);
    await state.tuples("pragma max_page_count = 1000");
    await state.insert(TABLE, [[large]]);
    expect(await state.tuples("select length(value) from t")).toEqual([[large.length]]);
  });

  test.each([
    ["a transaction", (state) => state.insert(TABLE, [[1]])],
    ["a statement that gives rows", (state) => state.all("insert into t values (1) returning value")],
  ])("lets %s wait for another writer without blocking the thread", async (_, write) => {
    const { state, file } = await withTable();
    const other = openDatabase(file);
    other.exec("begin immediate; insert into t values (0)");
    const written = write(state);
    await sleep(20);
    other.exec("commit");
    other.close();
    await written;
    expect(await state.tuples("select value from t order by rowid")).toEqual([[0], [1]]);
  });

  test("rolls back and lets go when a thread is terminated inside a transaction", async () => {
    const { state, file } = await withTable();
    const script = `const { parentPort, workerData } = require("node:worker_threads");
      import("${built("state/sqlite.js")}").then(async ({ openSqlite }) => {
        await (await openSqlite(workerData)).transaction(async (sql) => {
          await sql.run("insert into t values (0)");
          parentPort.postMessage("written");
          await new Promise((resolve) => parentPort.on("message", resolve));
        });
      });`;
    const worker = new Worker(script, { eval: true, workerData: file });
    await once(worker, "message");
    await worker.terminate();
    await state.insert(TABLE, [[1]]);
    expect(await state.tuples("select value from t")).toEqual([[1]]);
  });

  test("refuses work once it is closed, and can be closed again", async () => {
    const { state } = await withTable();
    await state.all("select value from t");
    await state.close();
    await expect(state.all("select value from t")).rejects.toThrow("closed");
    await state.close();
  });
});

describe("a data folder's lock", () => {
  test("is let go when it is closed", async () => {
    const folder = scratchFolder();
    const unlock = await lockDataFolder(folder);
    await expect(lockDataFolder(folder)).rejects.toThrow(AlreadyRunning);
    unlock();
    (await lockDataFolder(folder))();
  });

  test("is let go when its process is killed, and leaves no journal", async () => {
    const folder = scratchFolder();
    const script = `const unlock = await (await import("${built("run/data-folder.js")}")).lockDataFolder(process.argv[1]);
      console.log("locked");
      setInterval(() => unlock, 1000);`;
    const holder = workspace().spawn(process.execPath, ["--input-type=module", "-e", script, folder]);
    await until("the folder is locked", () => holder.output.stdout);
    await expect(lockDataFolder(folder)).rejects.toThrow(AlreadyRunning);
    await holder.stop("SIGKILL");
    expect(readdirSync(folder)).toEqual(["run.lock"]);
    (await lockDataFolder(folder))();
  });
});
