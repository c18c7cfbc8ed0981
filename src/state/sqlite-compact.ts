import { fsyncSync, openSync, readSync, statSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../base/errors.js";
import { MARK_SECURELY_DELETED, type Sql, type State } from "./sql.js";
import { openSqlite, WAIT_FOR_LOCK_MS } from "./sqlite.js";

// A program that takes the last copies of deleted values out of the SQLite file that it is given, without rewriting the file.
//
// With `secure_delete`, SQLite zeroes each record and page that it frees. That leaves copies in two places. One is the log,
// which a checkpoint empties. The other is the unallocated space in the middle of a page: when SQLite balances a tree it may pack
// a page's records towards the end, and it does not clear where they were. Deleting such a record later zeroes only its new
// place. No statement short of a vacuum clears that space, so it is zeroed here, in the file. SQLite never reads it, so a crash
// halfway does no harm. The layout is in https://www.sqlite.org/fileformat2.html#b_tree_pages.
//
// This must be a process of its own, as closing any descriptor of a file drops all the locks that the process has on it. It also
// holds the write lock itself, so that it cannot go on writing without one if its parent is killed.

/** The size of a tree page's header, by the page's first byte. */
const HEADER_BYTES: Readonly<Record<number, number>> = { 2: 12, 5: 12, 10: 8, 13: 8 };
/** Any other page starts with a page number or with zeros. Below this many pages, its first byte is so 0 or 1. */
const MAX_PAGES = 2 ** 25;
const PAGES_AT_ONCE = 128;

async function pragma(sql: Sql, name: string): Promise<number> {
  return (await sql.tuples<[number]>(`pragma ${name}`))[0]?.[0] ?? 0;
}

/** With `auto_vacuum`, which only a user can have turned on, a file has a further kind of page. */
async function showsTreePages(sql: Sql): Promise<boolean> {
  return (await pragma(sql, "page_count")) < MAX_PAGES && (await pragma(sql, "auto_vacuum")) === 0;
}

/** Call it with the write lock held and the log empty. Every page is then in the file, and stays as it is. */
function zeroUnallocated(descriptor: number, pageBytes: number): void {
  const pages = Buffer.allocUnsafe(PAGES_AT_ONCE * pageBytes);
  const zeros = Buffer.alloc(pageBytes);
  for (let position = 0, length = 1; length > 0; position += length) {
    length = readSync(descriptor, pages, 0, pages.length, position);
    if (length % pageBytes !== 0) throw new Error("the state's file ends inside a page. Restore it from a backup");
    for (let page = 0; page < length; page += pageBytes) {
      const header = HEADER_BYTES[pages.readUInt8(page)];
      if (header === undefined) continue;
      const [from, to] = [header + 2 * pages.readUInt16BE(page + 3), pages.readUInt16BE(page + 5) || 65_536];
      if (from > to || to > pageBytes) throw new Error("the state's file has a damaged page. Restore it from a backup");
      if (zeros.compare(pages, page + from, page + to, from, to) === 0) continue;
      for (let at = from; at < to; ) at += writeSync(descriptor, zeros, at, to - at, position + page + at);
    }
  }
  fsyncSync(descriptor);
}

async function compact(state: State, file: string): Promise<void> {
  const rewrites = (await pragma(state, "user_version")) === 0 || !(await showsTreePages(state));
  if (rewrites) {
    // The copy that a vacuum makes is as large as the state.
    await state.all("pragma temp_store = file");
    await state.all("vacuum");
  }
  // It stays open until the process ends.
  const descriptor = openSync(file, "r+");
  const finish = async (sql: Sql): Promise<boolean> => {
    if (statSync(`${file}-wal`).size > 0) return false;
    if (await showsTreePages(sql)) zeroUnallocated(descriptor, await pragma(sql, "page_size"));
    else if (!rewrites) throw new Error("the state grew while it was compacted. The next try rewrites it");
    // Any write also makes the other connections drop their cached pages, from which they would write the old bytes back.
    await sql.run(MARK_SECURELY_DELETED);
    return true;
  };
  const deadline = Date.now() + WAIT_FOR_LOCK_MS;
  while ((await pragma(state, "wal_checkpoint(truncate)")) !== 0 || !(await state.transaction(finish))) {
    if (Date.now() > deadline) throw new Error("another program keeps reading the state. Close it");
    await sleep(10);
  }
}

try {
  const [, , file = ""] = process.argv;
  const state = await openSqlite(file);
  await compact(state, file).finally(() => state.close());
} catch (error) {
  process.stdout.write(messageOf(error));
  process.exitCode = 1;
}
