import { closeSync, lstatSync, openSync, readdirSync, type Stats, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { codeOf, FatalError } from "../../base/errors.js";
import { replacedError, type StoredBytes, stampOf } from "./bytes.js";
import type { FileCursor, Finished } from "./cursor.js";
import { Fingerprint } from "./fingerprint.js";

/** Hidden files, and what editors, downloads and file managers leave about. */
const SKIPPED = /^(\.|~\$|#.*#$|(thumbs\.db|desktop\.ini)$)|(~|\.(tmp|temp|part|partial|filepart|crdownload|swp))$/i;
/** A large folder is scanned less often, which keeps scanning to a small share of the time. */
const SCAN_PAUSE_MS_PER_FILE = 0.1;
const SMALL_FOLDER = 200;

interface Seen {
  stamp: string;
  readonly size: number;
  readonly digest: bigint;
}

/**
 * The event files in name order, and the guard over those that are behind the reader.
 *
 * While it runs it knows each finished file. A cursor has room only for their combined digest, which differs after
 * any deletion, and the newest change time at their last check. So after a restart a different digest is harmless
 * if it is the same folder, files are fewer, and none has changed since.
 */
export class Folder {
  readonly #folder: string;
  /** Set if the source is one file. */
  readonly #only: string | undefined;
  readonly #finished = new Map<string, Seen>();
  #digest = 0n;
  #checkedMs = 0;
  #inode = 0;
  /** The name being read. Every name before it is finished. */
  #current = "";
  /** Names still to be read, the next one last. */
  #waiting: string[] = [];
  #nextScanMs = 0;
  subfolders = 0;

  constructor(path: string, isFolder: boolean, cursor: FileCursor | undefined) {
    this.#folder = isFolder ? path : dirname(path);
    this.#only = isFolder ? undefined : basename(path);
    const files = this.#list();
    if (cursor && isFolder) this.#resume(cursor, files);
    this.#accept(files);
  }

  get finished(): Finished {
    const digest = this.#digest.toString(16);
    return { count: this.#finished.size, digest, checkedMs: this.#checkedMs, inode: this.#inode };
  }

  pathOf(name: string): string {
    return join(this.#folder, name);
  }

  /** The first name after `name`, or the first that is unread. */
  next(name?: string): string | undefined {
    return this.#waiting.findLast((waiting) => waiting !== name);
  }

  /** Looks for new files, and checks the finished ones. `reading` is the open file, if it has reached its end. */
  scan(reading?: StoredBytes): void {
    // A file must not be finished with a change time that the cursor does not cover.
    const uncovered = reading && reading.stats.ctimeMs > this.#checkedMs && this.#waiting.length > 1;
    if (performance.now() < this.#nextScanMs && !uncovered) return;
    const files = this.#list();
    for (const [name, seen] of this.#finished) {
      if (files.has(name)) continue;
      this.#finished.delete(name);
      this.#digest ^= seen.digest;
    }
    for (const [name, stats] of files) if (name < this.#current) this.#check(name, stats);
    this.#accept(files);
  }

  start(name: string): void {
    this.#current = name;
  }

  finish(name: string, { fingerprint, stats }: StoredBytes): void {
    this.#remember(name, stats, fingerprint);
    if (this.#waiting.at(-1) === name) this.#waiting.pop();
    // The least name after it, so that a scan does not offer it again.
    this.#current = `${name}\0`;
  }

  #resume(cursor: FileCursor, files: ReadonlyMap<string, Stats>): void {
    this.#current = cursor.file;
    const changed: string[] = [];
    for (const [name, stats] of files) {
      const fingerprint = name < cursor.file ? this.#fingerprint(name, stats) : undefined;
      if (!fingerprint) continue;
      this.#remember(name, stats, fingerprint);
      if (stats.ctimeMs > cursor.finished.checkedMs || this.#inode !== cursor.finished.inode) changed.push(name);
    }
    if (this.finished.digest === cursor.finished.digest) return;
    if (changed.length === 0 && this.#finished.size < cursor.finished.count) return;
    const others = changed.length > 1 ? ` (and ${changed.length - 1} more)` : "";
    const path = changed[0] === undefined ? `A file in ${this.#folder}` : this.pathOf(changed.sort()[0] as string);
    throw this.#behind(`${path}${others} is new or has changed`);
  }

  #check(name: string, stats: Stats): void {
    const seen = this.#finished.get(name);
    if (!seen) throw this.#behind(`${this.pathOf(name)} is new`);
    if (seen.stamp === stampOf(stats)) return;
    if (stats.size > seen.size) throw this.#behind(`${this.pathOf(name)} has grown`);
    const fingerprint = this.#fingerprint(name, stats);
    if (fingerprint && digestOf(name, fingerprint) !== seen.digest) throw replacedError(this.pathOf(name));
    seen.stamp = stampOf(stats);
  }

  #behind(what: string): FatalError {
    return new FatalError(
      `${what}, but comes before ${this.#current.replace("\0", "")} in name order, which has already been read from. ` +
        "Rename it so that it comes last: it is then read from its start, and repeated events count as duplicates. " +
        "If all of it has been read, move it out of the folder.",
    );
  }

  #remember(name: string, stats: Stats, fingerprint: Fingerprint): void {
    const digest = digestOf(name, fingerprint);
    this.#finished.set(name, { stamp: stampOf(stats), size: fingerprint.length, digest });
    this.#digest ^= digest;
  }

  #accept(files: ReadonlyMap<string, Stats>): void {
    for (const { ctimeMs } of files.values()) this.#checkedMs = Math.max(this.#checkedMs, ctimeMs);
    const unread = [...files.keys()].filter((name) => name >= this.#current);
    this.#waiting = unread.sort().reverse();
    this.#nextScanMs = files.size > SMALL_FOLDER ? performance.now() + files.size * SCAN_PAUSE_MS_PER_FILE : 0;
  }

  /** Undefined if the file has just been deleted. */
  #fingerprint(name: string, { size }: Stats): Fingerprint | undefined {
    let descriptor: number | undefined;
    try {
      descriptor = openSync(this.pathOf(name), "r");
      return Fingerprint.of(descriptor, size);
    } catch (error) {
      if (codeOf(error) === "ENOENT") return undefined;
      throw error;
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }

  #list(): Map<string, Stats> {
    const names = this.#only ? [this.#only] : readdirSync(this.#folder).filter((name) => !SKIPPED.test(name));
    const files = new Map<string, Stats>();
    this.subfolders = 0;
    this.#inode = statSync(this.#folder, { throwIfNoEntry: false })?.ino ?? 0;
    for (const name of names) {
      const stats = statsOf(this.pathOf(name));
      if (stats?.isFile()) files.set(name, stats);
      else if (stats?.isDirectory()) this.subfolders++;
      else if (name.includes("\uFFFD"))
        throw new FatalError(`The name of ${this.pathOf(name)} is not UTF-8. Rename it.`);
    }
    return files;
  }
}

/** A new link to an old file has changed when the link was made. */
function statsOf(path: string): Stats | undefined {
  const own = lstatSync(path, { throwIfNoEntry: false });
  if (!own?.isSymbolicLink()) return own;
  const target = statSync(path, { throwIfNoEntry: false });
  return target && Object.assign(target, { ctimeMs: Math.max(target.ctimeMs, own.ctimeMs) });
}

function digestOf(name: string, fingerprint: Fingerprint): bigint {
  return BigInt(`0x${fingerprint.digest(name)}`);
}
