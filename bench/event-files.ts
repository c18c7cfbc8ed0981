import { hash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CACHE, progress } from "./context.js";

/** By "tenant table": the count of final rows, and the sum of their hashes. */
export type Totals = Record<string, [rows: number, checksum: number]>;

export interface EventFiles {
  readonly folder: string;
  readonly bytes: number;
  readonly expected: Totals;
}

const FILE_EVENTS: number = 50_000;

/** Nulls are left out of a row's hash, as SQL's `concat_ws` leaves them out. */
export function addRow(totals: Totals, tenant: string, table: string, values: readonly unknown[]): void {
  const [rows, checksum] = totals[`${tenant} ${table}`] ?? [0, 0];
  const digest = hash("md5", values.filter((value) => value !== null).join("|"));
  totals[`${tenant} ${table}`] = [rows + 1, checksum + Number.parseInt(digest.slice(0, 8), 16)];
}

/** Writes the lines the first time. They are kept until one of the modules that make them changes. */
export function eventFiles(
  name: string,
  modules: readonly string[],
  lines: (expected: Totals) => Iterable<string>,
): EventFiles {
  const code = [import.meta.filename, ...modules].map((file) => readFileSync(file, "utf8"));
  const home = join(CACHE, "workloads", `${name}-${hash("sha256", code.join("")).slice(0, 8)}`);
  if (!existsSync(home)) {
    progress(`writing ${home}`);
    const draft = `${home}.partial`;
    rmSync(draft, { recursive: true, force: true });
    mkdirSync(join(draft, "events"), { recursive: true });
    const expected: Totals = {};
    const bytes = write(lines(expected), join(draft, "events"));
    writeFileSync(join(draft, "facts.json"), JSON.stringify({ bytes, expected }));
    renameSync(draft, home);
  }
  return { folder: join(home, "events"), ...JSON.parse(readFileSync(join(home, "facts.json"), "utf8")) };
}

function write(lines: Iterable<string>, folder: string): number {
  const pending: string[] = [];
  let [bytes, events] = [0, 0];
  const flush = (): void => {
    const text = `${pending.splice(0).join("\n")}\n`;
    // Flushed now, so that a timed run does not pay for it.
    writeFileSync(join(folder, `${String(events).padStart(10, "0")}.jsonl`), text, { flush: true });
    bytes += text.length;
  };
  for (const line of lines) {
    pending.push(line);
    if (++events % FILE_EVENTS === 0) flush();
  }
  if (pending.length > 0) flush();
  return bytes;
}

/** Reads the files once, so that both sides of a ratio find them in the page cache. */
export function warmed<Files extends EventFiles>(files: Files): Files {
  for (const name of readdirSync(files.folder)) readFileSync(join(files.folder, name));
  return files;
}
