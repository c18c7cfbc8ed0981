import { type Bytes, GzipBytes, replacedError, StoredBytes } from "./bytes.js";
import type { FileCursor } from "./cursor.js";
import { Fingerprint } from "./fingerprint.js";
import { type Split, Splitter } from "./splitter.js";

/** One file that is being read. */
export class EventFile {
  /** The next block, asked for while the router works on this one. */
  #ahead: Promise<Buffer | undefined> | undefined;
  #started: boolean;

  private constructor(
    readonly name: string,
    readonly stored: StoredBytes,
    public bytes: Bytes,
    readonly splitter: Splitter,
  ) {
    this.#started = stored.fingerprint.length > 0;
  }

  static async open(name: string, path: string, cursor: FileCursor | undefined): Promise<EventFile> {
    const stored = new StoredBytes(path);
    if (!cursor) {
      const start = { consumed: Fingerprint.EMPTY, line: 1, skipping: false, context: {} };
      return new EventFile(name, stored, stored, new Splitter(name, start));
    }
    try {
      const bytes = contentOf(stored);
      const consumed = await bytes.skip(cursor.offset);
      if (consumed.digest() !== cursor.fingerprint) throw replacedError(path);
      const { line, skipping, inArray, separator } = cursor;
      const bookmark = { consumed, line, skipping, context: { inArray, separator } };
      return new EventFile(name, stored, bytes, new Splitter(name, bookmark));
    } catch (error) {
      stored.close();
      throw error;
    }
  }

  /** The next messages, or undefined when there are no more for now. */
  async next(): Promise<Split | undefined> {
    for (;;) {
      const split = this.splitter.next("coming");
      if (split) return split;
      const ahead = this.#ahead;
      this.#ahead = undefined;
      // An end that was seen ahead of time may no longer be the end.
      const block = (await ahead) ?? (await this.#read());
      if (!block) return undefined;
      this.splitter.push(block);
      this.#ahead = this.#read();
      this.#ahead.catch((): void => {});
    }
  }

  /** As `next`, once a later file shows that this one is complete. */
  async rest(): Promise<Split | undefined> {
    const split = await this.next();
    if (split) return split;
    await this.bytes.end();
    return this.splitter.next("never");
  }

  async close(): Promise<void> {
    await this.#ahead?.catch((): void => {});
    this.stored.close();
  }

  async #read(): Promise<Buffer | undefined> {
    if (!this.#started) {
      // The first byte tells the format, and a new file may not have it yet.
      if (this.stored.isEmpty()) return undefined;
      this.bytes = contentOf(this.stored);
      this.#started = true;
    }
    return this.bytes.next();
  }
}

function contentOf(stored: StoredBytes): Bytes {
  return stored.isGzip() ? new GzipBytes(stored) : stored;
}
