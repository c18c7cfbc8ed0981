import { mkdirSync, readdirSync, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, UsageError } from "../base/errors.js";

const GROUP_LINES: number = 500;
const TICK_MS: number = 20;

/** Groups lines for writing. With a rate, each group comes when it is due, and its lines are made only then. */
export async function* paced(lines: Iterable<string>, perSecond?: number): AsyncGenerator<string[]> {
  const size = Math.min(GROUP_LINES, Math.ceil(((perSecond ?? Number.POSITIVE_INFINITY) * TICK_MS) / 1000));
  const start = performance.now();
  let count = 0;
  let group: string[] = [];
  for (const line of lines) {
    if (group.push(line) < size) continue;
    yield group;
    group = [];
    count += size;
    const waitMs = perSecond === undefined ? 0 : start + (count * 1000) / perSecond - performance.now();
    if (waitMs > 0) await sleep(waitMs);
  }
  if (group.length > 0) yield group;
}

/**
 * Adds lines to a file, or to a new file in a folder, and gives that file's path. Nothing is ever replaced, since the
 * file source stops when what it has read changes.
 */
export async function appendLines(out: string, groups: AsyncIterable<readonly string[]>): Promise<string> {
  const refuse = (error: unknown): never => {
    if (error instanceof UsageError) throw error;
    throw new UsageError(`cannot write to ${out}: ${messageOf(error)}. Pass another --out.`);
  };
  const path = await prepare(out).catch(refuse);
  const file = await open(path, "a").catch(refuse);
  try {
    for await (const group of groups) await file.appendFile(`${group.join("\n")}\n`);
  } finally {
    await file.close();
  }
  return path;
}

async function prepare(out: string): Promise<string> {
  const isFolder = /[\\/]$/.test(out) || statSync(out, { throwIfNoEntry: false })?.isDirectory();
  mkdirSync(isFolder ? out : dirname(out), { recursive: true });
  if (!isFolder) return out;
  const last = readdirSync(out).sort().at(-1) ?? "";
  const number = Number(/^simulated-(\d{6})\.jsonl$/.exec(last)?.[1] ?? 0) + 1;
  const name = `simulated-${String(number).padStart(6, "0")}.jsonl`;
  if (name > last) return join(out, name);
  throw new UsageError(`${out} is read in name order, and ${name} would come before ${last}. Give --out a file name.`);
}
