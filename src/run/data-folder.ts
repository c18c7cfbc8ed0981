import { randomUUID } from "node:crypto";
import { existsSync, linkSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf, FatalError, UsageError } from "../base/errors.js";
import { isBusy, lockFile } from "../base/sqlite-driver.js";
import type { Config } from "../config/config.js";
import { claimDataFolder } from "../state/meta.js";
import { makeDataFolder } from "../state/open.js";
import type { Sql } from "../state/sql.js";

export class AlreadyRunning extends FatalError {}

/** Keeps a second run off an embedded data folder. */
export async function lockDataFolder(folder: string): Promise<() => void> {
  makeDataFolder(folder);
  try {
    const lock = lockFile(join(folder, "run.lock"), 500);
    return (): void => lock.close();
  } catch (error) {
    if (!isBusy(error)) throw error;
    throw new AlreadyRunning(
      `Another "tenant-cdc run" is already using ${folder}. Stop it, or share a PostgreSQL state between processes.`,
    );
  }
}

/** Of processes that start together one wins, and none finds the file empty. */
function writeFolderId(file: string): void {
  const id = randomUUID();
  const draft = `${file}.${id}`;
  try {
    writeFileSync(draft, id, { flush: true });
    linkSync(draft, file);
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}

/** Whether the lake or a warehouse is on this machine's disk. */
export function storesLocally({ lake, warehouses }: Config): boolean {
  return !lake.url.startsWith("s3://") || [...warehouses.values()].some(({ type }) => type === "duckdb");
}

export function folderIdFile({ data_dir }: Config): string {
  return join(data_dir, "folder-id");
}

/** Processes that share a state must see the same lake and warehouses. */
export async function checkSharedFolder(sql: Sql, config: Config): Promise<void> {
  if (!storesLocally(config)) return;
  makeDataFolder(config.data_dir);
  const file = folderIdFile(config);
  if (!existsSync(file)) writeFolderId(file);
  const id = readFileSync(file, "utf8").trim();
  const recorded = await claimDataFolder(sql, id);
  if (recorded === id) return;
  throw new UsageError(
    `This state's lake or warehouses are in another data folder than ${config.data_dir}. Use that folder, or an S3 ` +
      `lake and server warehouses. If that folder is lost, write ${recorded} into ${file} and rebuild each tenant.`,
  );
}
