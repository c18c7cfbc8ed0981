import { createRequire } from "node:module";
import type * as Driver from "@photostructure/sqlite";
import { messageOf } from "./errors.js";

export type Database = Driver.DatabaseSyncInstance;
export type Statement = Driver.StatementSyncInstance;

/** Loads the driver late, as a process with a server state and server warehouses may never need it. */
export function openDatabase(file: string, options: Driver.DatabaseSyncOptions = {}): Database {
  const { DatabaseSync }: typeof Driver = createRequire(import.meta.url)("@photostructure/sqlite");
  return new DatabaseSync(file, options);
}

/** Goes by the message, because the driver leaves SQLite's code off the errors of `prepare` and `all`. */
export function isBusy(error: unknown): boolean {
  return messageOf(error) === "database is locked";
}

/**
 * Locks an empty file until the result is closed or collected, or the process dies. Node cannot lock a file, so SQLite
 * does. If another holder keeps it for `waitMs`, the error is one that `isBusy` knows.
 */
export function lockFile(file: string, waitMs: number): Database {
  // In its defensive mode SQLite ignores journal_mode = off, and a kill would leave a journal beside the file.
  const lock = openDatabase(file, { timeout: waitMs, defensive: false });
  try {
    lock.exec("pragma journal_mode = off; begin exclusive");
    return lock;
  } catch (error) {
    lock.close();
    throw error;
  }
}
