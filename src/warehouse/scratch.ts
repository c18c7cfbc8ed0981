import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { codeOf } from "../base/errors.js";
import { type Database, lockFile, openDatabase } from "../base/sqlite-driver.js";

// A process id means nothing in another container. So a thread that stages files in a folder keeps an empty file there
// locked, its claim. The system lets go of it when the process dies.

/** The same in every thread. The start time tells apart containers, whose processes have the same ids. */
const PROCESS = `${process.pid}-${Math.round(performance.timeOrigin * 1000)}`;
const PREFIX = ".tenant-cdc-";
const CLAIM = ".claim";

/** This thread's, by folder. */
const claims = new Map<string, { readonly file: string; readonly lock: Database }>();

function processOf(name: string): string | undefined {
  return /^\.tenant-cdc-(\d+-\d+)\./.exec(name)?.[1];
}

function ownPath(folder: string, name: string): string {
  return join(folder, `${PREFIX}${PROCESS}.${name}`);
}

function claim(folder: string): void {
  // A sweep can take a claim just before it is locked, and a user can empty the folder.
  while (!existsSync(claims.get(folder)?.file ?? "") && existsSync(folder)) {
    unclaim(folder);
    const file = ownPath(folder, `${randomUUID()}${CLAIM}`);
    // Node's error names the cause, such as a full disk or missing rights, and SQLite's does not.
    writeFileSync(file, "");
    try {
      claims.set(folder, { file, lock: lockFile(file, 5000) });
    } catch (error) {
      const swept = !existsSync(file);
      rmSync(file, { force: true });
      if (!swept) throw error;
    }
  }
}

function unclaim(folder: string): void {
  const held = claims.get(folder);
  if (held === undefined) return;
  claims.delete(folder);
  rmSync(held.file, { force: true });
  held.lock.close();
}

/** Removes a claim that nobody holds, and gives false if it stays. */
function removeIfAbandoned(file: string): boolean {
  let probe: Database | undefined;
  try {
    probe = openDatabase(file);
    // A read lock needs no right to write, and keeps the owner of a new claim waiting until the file is gone.
    probe.exec("begin; select count(*) from sqlite_master");
    rmSync(file, { force: true });
    return true;
  } catch {
    // It is held, or is another user's.
    return false;
  } finally {
    probe?.close();
  }
}

/** Removes what killed processes left in a folder, as it can hold row values. */
export function sweepScratch(folder: string): void {
  if (!existsSync(folder)) return;
  const staged = readdirSync(folder).filter((name) => processOf(name) !== undefined && !name.endsWith(CLAIM));
  const living = new Set<string | undefined>([PROCESS]);
  // Listed second, so that it has the claim of each file above.
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    const owner = processOf(entry.name);
    if (owner === undefined || owner === PROCESS || !entry.name.endsWith(CLAIM) || !entry.isFile()) continue;
    if (!removeIfAbandoned(join(folder, entry.name))) living.add(owner);
  }
  for (const name of staged) {
    if (living.has(processOf(name))) continue;
    try {
      rmSync(join(folder, name), { recursive: true, force: true });
    } catch (error) {
      // Another user's, in a shared temporary folder.
      if (codeOf(error) !== "EACCES" && codeOf(error) !== "EPERM") throw error;
    }
  }
}

/** A path that is this process's own, and that `sweepScratch` removes once the process is gone. */
export function scratchPath(folder: string, name: string = randomUUID()): string {
  claim(folder);
  return ownPath(folder, name);
}

/** Gives up this thread's claim on a folder, unless the process still has files there. */
export function releaseScratch(folder: string): void {
  if (!claims.has(folder)) return;
  const names = existsSync(folder) ? readdirSync(folder) : [];
  if (!names.some((name) => processOf(name) === PROCESS && !name.endsWith(CLAIM))) unclaim(folder);
}

/** A private folder in the system's temporary one, for `removeTemporaryFolder` to remove. */
export function makeTemporaryFolder(): string {
  sweepScratch(tmpdir());
  const folder = scratchPath(tmpdir());
  mkdirSync(folder, { mode: 0o700 });
  return folder;
}

export function removeTemporaryFolder(folder: string): void {
  rmSync(folder, { recursive: true, force: true });
  releaseScratch(tmpdir());
}
