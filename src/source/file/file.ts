import { type Stats, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, FatalError, messageOf, UsageError } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import type { FileSourceConfig } from "../../config/file-source.js";
import type { Chunk, Source, SourceContext } from "../source.js";
import { type FileCursor, parseCursor } from "./cursor.js";
import { EventFile } from "./event-file.js";
import { Folder } from "./folder.js";
import type { Split } from "./splitter.js";

const POLL_MS = 50;

export async function openFileSource({ path }: FileSourceConfig, context: SourceContext): Promise<Source> {
  const { name, log } = context;
  const cursor = context.cursor === null ? undefined : parseCursor(context.cursor, name);
  let stats: Stats;
  try {
    stats = statSync(path);
  } catch (error) {
    const cause = codeOf(error) === "ENOENT" ? "there is no such file or folder" : messageOf(error);
    throw new UsageError(`${path}: ${cause}. Create it, or correct sources.${name}.path.`);
  }
  if (!stats.isFile() && !stats.isDirectory()) {
    throw new UsageError(`${path}: a pipe or device cannot be read again after a crash. Write the events to a file.`);
  }
  try {
    const folder = new Folder(path, stats.isDirectory(), cursor);
    if (folder.subfolders > 0) log.warn({ path }, "sub-folders are not read; put event files in the folder itself");
    if (cursor?.unfinished && folder.next() !== cursor.file) {
      log.warn({ file: cursor.file, line: cursor.line }, "a file was removed before this line was read; add it again");
    }
    return new FileSource(folder, cursor, log);
  } catch (error) {
    throw explained(error);
  }
}

class FileSource implements Source {
  #file: EventFile | undefined;
  /** The first read to find nothing says so at once, so that `run --once` does not wait. */
  #drained = false;
  #warnedOf: string | undefined;

  constructor(
    private readonly folder: Folder,
    private readonly opened: FileCursor | undefined,
    private readonly log: Log,
  ) {}

  async read(waitMs: number): Promise<Chunk> {
    const deadline = performance.now() + (this.#drained ? waitMs : 0);
    for (;;) {
      const chunk = await this.#next().catch((error: unknown): never => {
        throw explained(error);
      });
      this.#drained = !chunk;
      if (chunk) return chunk;
      const left = deadline - performance.now();
      if (left <= 0) return { messages: [], drained: true, cursorAfter: () => null };
      await sleep(Math.min(left, POLL_MS));
    }
  }

  async committed(): Promise<void> {}

  async close(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    await file?.close();
  }

  async #next(): Promise<Chunk | undefined> {
    for (;;) {
      const file = this.#file ?? (await this.#openNext());
      if (!file) return undefined;
      let split = await file.next();
      if (split) return this.#chunk(file, split);

      this.folder.scan(file.stored);
      if (this.folder.next(file.name) === undefined) {
        split = file.splitter.next("possibly");
        if (!split) this.#warnOfTail(file);
        return split && this.#chunk(file, split);
      }
      // Read once more: the writer may have added events just before it began the later file.
      split = await file.rest();
      if (split) return this.#chunk(file, split);
      this.folder.finish(file.name, file.stored);
      await this.close();
    }
  }

  async #openNext(): Promise<EventFile | undefined> {
    if (this.folder.next() === undefined) this.folder.scan();
    const name = this.folder.next();
    if (name === undefined) return undefined;
    const cursor = name === this.opened?.file ? this.opened : undefined;
    this.#file = await EventFile.open(name, this.folder.pathOf(name), cursor);
    this.folder.start(name);
    return this.#file;
  }

  #chunk({ name, bytes }: EventFile, { messages, bookmarkAfter }: Split): Chunk {
    const { finished } = this.folder;
    const cursorAfter = (count: number): string => {
      const { consumed, line, skipping, context } = bookmarkAfter(count);
      const cursor: FileCursor = {
        version: 1,
        file: name,
        offset: consumed.length,
        line,
        fingerprint: consumed.digest(),
        skipping,
        ...context,
        unfinished: bytes.goesOnAfter(consumed.length),
        finished,
      };
      return JSON.stringify(cursor);
    };
    return { messages, drained: false, cursorAfter };
  }

  #warnOfTail({ name, splitter }: EventFile): void {
    const line = this.#warnedOf === name ? undefined : splitter.unfinishedLine;
    if (line === undefined) return;
    this.#warnedOf = name;
    this.log.warn({ file: name, line }, "the last message is unfinished; it waits for its end, or for a later file");
  }
}

function explained(error: unknown): unknown {
  if (codeOf(error) !== "EACCES") return error;
  return new FatalError(`${messageOf(error)}. Let this user read the event files.`);
}
