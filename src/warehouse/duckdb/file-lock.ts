import { closeSync, fstatSync, mkdirSync, openSync, rmSync } from "node:fs";
import { basename, dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, FatalError, messageOf } from "../../base/errors.js";
import { type Database, isBusy, lockFile } from "../../base/sqlite-driver.js";
import { scratchPath } from "../scratch.js";

export const WRITER_LOCK = ".lock";
const POLL_MS = 10;
/** Long enough for a large load, which is what a thread of this process would be waiting for. */
const THREAD_WAIT_MS = 60_000;

class LockedError extends Error {
  constructor(file: string, holder: string) {
    super(`${file} is open in ${holder}. Close it there, or work on a copy or an export`);
  }
}

/**
 * Keeps this process's other threads off a file. DuckDB's own lock is per process, and two instances on one file in
 * one process lose commits.
 */
export function withThreadLock<T>(file: string, use: () => Promise<T>): Promise<T> {
  return holdingThreadLock(file, use).catch((error: unknown): never => {
    if (codeOf(error) !== "EACCES" && codeOf(error) !== "EROFS") throw error;
    throw new FatalError(`${messageOf(error)}. Let this user write ${dirname(file)} and the files in it`);
  });
}

async function holdingThreadLock<T>(file: string, use: () => Promise<T>): Promise<T> {
  const lock = scratchPath(dirname(file), `${basename(file)}.lock`);
  for (const deadline = Date.now() + THREAD_WAIT_MS; ; await sleep(POLL_MS)) {
    try {
      mkdirSync(lock);
      break;
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw error;
      if (Date.now() > deadline) throw new LockedError(file, "a query or load of this process");
    }
  }
  try {
    return await use();
  } finally {
    rmSync(lock, { recursive: true, force: true });
  }
}

/** Keeps other tenant-cdc processes from writing a file, even one that DuckDB cannot open. Needs the thread lock. */
export async function withWriterLock<T>(file: string, waitMs: number, use: () => Promise<T>): Promise<T> {
  for (const deadline = Date.now() + waitMs; ; await sleep(POLL_MS)) {
    const unlock = tryLock(file + WRITER_LOCK);
    if (unlock !== undefined) return use().finally(unlock);
    if (Date.now() > deadline) throw new LockedError(file, "another tenant-cdc process");
  }
}

function tryLock(path: string): (() => void) | undefined {
  const descriptor = openSync(path, "a");
  let lock: Database | undefined;
  const close = (): void => {
    lock?.close();
    closeSync(descriptor);
  };
  // A holder removes the file before it lets go, and a lock on a removed file keeps nobody out.
  const isRemoved = (): boolean => fstatSync(descriptor).nlink === 0;
  try {
    lock = lockFile(path, 0);
    if (!isRemoved()) {
      return () => {
        rmSync(path, { force: true });
        close();
      };
    }
  } catch (error) {
    if (!isBusy(error) && !isRemoved()) {
      close();
      throw error;
    }
  }
  close();
  return undefined;
}

/** Tries to open a file until another process lets go of it. */
export async function whenUnlocked<T>(file: string, waitMs: number, open: () => Promise<T>): Promise<T> {
  for (const deadline = Date.now() + waitMs; ; await sleep(POLL_MS)) {
    try {
      return await open();
    } catch (error) {
      const message = messageOf(error);
      if (!/Could not set lock|used by another process/.test(message)) throw error;
      if (Date.now() > deadline)
        throw new LockedError(file, `another program${/ \(PID \d+\)/.exec(message)?.[0] ?? ""}`);
    }
  }
}
