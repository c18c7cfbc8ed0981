import { randomUUID } from "node:crypto";
import { type Dirent, existsSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, readdir, readFile, rename, rmdir, unlink, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { codeOf, FatalError, messageOf } from "../base/errors.js";
import { sync } from "../base/sync.js";
import type { Lake } from "./lake.js";
import type { LakePath } from "./paths.js";

/** No object's name starts with a dot, so these never collide with one. */
const UNFINISHED = /(^|\/)\.[^/]*\.tmp$/;
const MAX_KNOWN_FOLDERS = 20_000;
const MAX_ATTEMPTS = 8;

/** A lake in a local folder. */
export class FileLake implements Lake {
  readonly #root: string;
  /** Folders that are durable once their promise settles, so that most puts touch no folder but their own. */
  readonly #folders = new Map<string, Promise<void>>();

  constructor(root: string) {
    this.#root = resolve(root);
  }

  put(path: LakePath, bytes: Uint8Array): Promise<void> {
    return this.#write(path, (temporary) => writeFile(temporary, bytes, { flag: "wx", flush: true }));
  }

  putFile(path: LakePath, file: string): Promise<void> {
    return this.#write(path, async (temporary) => {
      await copyFile(file, temporary);
      await sync(temporary, "r+");
    });
  }

  get(path: LakePath): Promise<Buffer | undefined> {
    return readFile(this.locate(path)).catch(unlessMissing);
  }

  async *list(prefix: LakePath): AsyncIterable<LakePath> {
    for await (const path of this.#walk(prefix)) if (!/\/\.[^/]*$/.test(path)) yield path;
  }

  async remove(paths: readonly LakePath[]): Promise<void> {
    const folders = new Set<string>();
    for (const path of paths) {
      await unlink(this.locate(path)).catch(unlessMissing);
      folders.add(dirname(this.locate(path)));
    }
    for (const folder of folders) await this.#prune(folder);
  }

  async removeUnfinished(prefix: LakePath): Promise<void> {
    const unfinished: LakePath[] = [];
    for await (const path of this.#walk(prefix)) if (UNFINISHED.test(path)) unfinished.push(path);
    await this.remove(unfinished);
  }

  locate(path: LakePath): string {
    return join(this.#root, path);
  }

  async close(): Promise<void> {}

  async #write(path: LakePath, fill: (temporary: string) => Promise<void>): Promise<void> {
    const file = this.locate(path);
    const folder = dirname(file);
    for (let attempt = 1; ; attempt++) {
      const temporary = join(folder, `.${randomUUID()}.tmp`);
      try {
        await this.#make(folder);
        await fill(temporary);
        await rename(temporary, file);
        return await syncFolder(folder);
      } catch (error) {
        await unlink(temporary).catch((): void => {});
        this.#folders.clear();
        // A removal, here or in another process, may have pruned the folder.
        if (codeOf(error) !== "ENOENT" || attempt === MAX_ATTEMPTS) throw error;
      }
    }
  }

  /** Syncs the parent even of a folder that exists, as whoever made it may have died before doing so. */
  #make(folder: string): Promise<void> {
    let made = this.#folders.get(folder);
    if (made) return made;
    if (this.#folders.size >= MAX_KNOWN_FOLDERS) this.#folders.clear();
    made = folder === this.#root ? makeRoot(folder) : this.#make(dirname(folder)).then(() => makeFolder(folder));
    this.#folders.set(folder, made);
    return made;
  }

  /** Removes a folder and its parents while they are empty, and makes the removals durable. */
  async #prune(start: string): Promise<void> {
    let folder = start;
    for (; folder.length > this.#root.length; folder = dirname(folder)) {
      try {
        await rmdir(folder);
      } catch (error) {
        if (codeOf(error) !== "ENOENT") break;
      }
      this.#folders.delete(folder);
    }
    await syncFolder(folder).catch(unlessMissing);
  }

  async *#walk(prefix: string): AsyncIterable<LakePath> {
    const entries = (await readdir(join(this.#root, prefix), { withFileTypes: true }).catch(unlessMissing)) ?? [];
    const names = entries.map((entry: Dirent): string => (entry.isDirectory() ? `${entry.name}/` : entry.name));
    for (const name of names.sort()) {
      if (name.endsWith("/")) yield* this.#walk(prefix + name);
      else yield (prefix + name) as LakePath;
    }
  }
}

/** Checks that the folder can be written, or made. */
export async function probeFolder(root: string): Promise<string> {
  let existing = resolve(root);
  while (!existsSync(existing) && existing !== dirname(existing)) existing = dirname(existing);
  try {
    await rmdir(await mkdtemp(join(existing, ".check-")));
  } catch (error) {
    throw new FatalError(`${root}: ${messageOf(error)}. Set lake to a folder that this user may write.`);
  }
  return `${root} can be written`;
}

async function makeRoot(root: string): Promise<void> {
  const first = await mkdir(root, { recursive: true });
  if (first === undefined) return;
  for (let folder = root; folder.length >= first.length; folder = dirname(folder)) await syncFolder(dirname(folder));
}

async function makeFolder(folder: string): Promise<void> {
  await mkdir(folder).catch((error: unknown): void => {
    if (codeOf(error) !== "EEXIST") throw error;
  });
  await syncFolder(dirname(folder));
}

async function syncFolder(folder: string): Promise<void> {
  // Windows cannot sync a folder.
  if (process.platform !== "win32") await sync(folder, "r");
}

function unlessMissing(error: unknown): undefined {
  if (codeOf(error) !== "ENOENT") throw error;
  return undefined;
}
