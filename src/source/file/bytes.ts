import { closeSync, fstatSync, openSync, read, readSync, type Stats, statSync } from "node:fs";
import { promisify } from "node:util";
import { createGunzip, type Gunzip } from "node:zlib";
import { codeOf, FatalError, messageOf } from "../../base/errors.js";
import { Fingerprint } from "./fingerprint.js";

const BLOCK_BYTES = 1_000_000;
/** Deflate expands at most 1,032 times, so this bounds what one step can produce. */
const COMPRESSED_BLOCK_BYTES = 64 * 1024;
const readAt = promisify(read);

/** A file's content in blocks, as far as it is written. */
export interface Bytes {
  /** Undefined when there is no more for now. */
  next(): Promise<Buffer | undefined>;
  /** Goes past the first `length` bytes. */
  skip(length: number): Promise<Fingerprint>;
  /** The file will not grow any more. */
  end(): Promise<void>;
  /** Whether more is known to follow the first `length` bytes. */
  goesOnAfter(length: number): boolean;
}

export function stampOf({ ino, size, ctimeMs }: Stats): string {
  return `${ino}/${size}/${ctimeMs}`;
}

export function replacedError(path: string): FatalError {
  return new FatalError(
    `${path} was replaced, shortened or edited after it was read. Restore it, or rename it so that it comes last ` +
      "in name order: it is then read from its start, and repeated events count as duplicates.",
  );
}

/** The bytes on disk. Before each block it checks that those already read are still there. */
export class StoredBytes implements Bytes {
  fingerprint: Fingerprint = Fingerprint.EMPTY;
  /** As of the last read. */
  stats: Stats;
  #descriptor: number;

  constructor(readonly path: string) {
    this.#descriptor = openSync(path, "r");
    this.stats = fstatSync(this.#descriptor);
  }

  isEmpty(): boolean {
    this.#check();
    return this.stats.size === 0;
  }

  /** By gzip's two magic bytes, or by as many of them as are written. */
  isGzip(): boolean {
    const magic = Buffer.alloc(2);
    const count = readSync(this.#descriptor, magic, 0, 2, 0);
    return magic[0] === 0x1f && (count === 1 || magic[1] === 0x8b);
  }

  async next(limit: number = BLOCK_BYTES): Promise<Buffer | undefined> {
    this.#check();
    const offset = this.fingerprint.length;
    if (this.stats.size <= offset) return undefined;
    const buffer = Buffer.allocUnsafe(Math.min(limit, this.stats.size - offset));
    const { bytesRead } = await readAt(this.#descriptor, buffer, 0, buffer.length, offset);
    if (bytesRead === 0) return undefined;
    const block = buffer.subarray(0, bytesRead);
    this.fingerprint = this.fingerprint.plus(block);
    return block;
  }

  async skip(length: number): Promise<Fingerprint> {
    this.fingerprint = Fingerprint.of(this.#descriptor, length);
    return this.fingerprint;
  }

  async end(): Promise<void> {}

  goesOnAfter(length: number): boolean {
    return this.stats.size > length;
  }

  close(): void {
    closeSync(this.#descriptor);
  }

  #check(): void {
    // A file that was deleted while open is read to its end.
    const stats = statSync(this.path, { throwIfNoEntry: false }) ?? fstatSync(this.#descriptor);
    if (stampOf(stats) === stampOf(this.stats)) return;
    if (stats.ino !== this.stats.ino) {
      // Tools such as rsync add to a file by putting a longer copy in its place.
      const descriptor = openSync(this.path, "r");
      this.close();
      this.#descriptor = descriptor;
    }
    const now = Fingerprint.of(this.#descriptor, this.fingerprint.length);
    if (now.digest() !== this.fingerprint.digest()) throw replacedError(this.path);
    this.stats = stats;
  }
}

/** Decompresses a file that may still be growing. */
export class GzipBytes implements Bytes {
  readonly #gunzip: Gunzip = createGunzip({ chunkSize: 512 * 1024 });
  readonly #blocks: Buffer[] = [];
  #length = 0;
  #ended = false;

  constructor(private readonly stored: StoredBytes) {
    this.#gunzip.on("data", (block: Buffer): void => {
      this.#blocks.push(block);
      this.#length += block.length;
    });
  }

  async next(): Promise<Buffer | undefined> {
    while (this.#blocks.length === 0) {
      const input = await this.stored.next(COMPRESSED_BLOCK_BYTES);
      if (!input) return undefined;
      if (this.#ended) throw replacedError(this.stored.path);
      await this.#step((done) => this.#gunzip.write(input, done));
      // zlib stops without a word at a zero byte after a member.
      if (this.#gunzip.bytesWritten < this.stored.fingerprint.length) throw this.#damaged("bytes follow its end");
    }
    return this.#blocks.shift();
  }

  async skip(length: number): Promise<Fingerprint> {
    let skipped = Fingerprint.EMPTY;
    while (skipped.length < length) {
      const block = await this.next();
      if (!block) break;
      const wanted = length - skipped.length;
      if (block.length > wanted) this.#blocks.unshift(block.subarray(wanted));
      skipped = skipped.plus(block.subarray(0, wanted));
    }
    return skipped;
  }

  async end(): Promise<void> {
    if (this.#ended) return;
    this.#ended = true;
    await this.#step((done) => this.#gunzip.once("end", done).end());
  }

  goesOnAfter(length: number): boolean {
    return this.#length > length || this.stored.goesOnAfter(this.stored.fingerprint.length);
  }

  async #step(start: (done: () => void) => void): Promise<void> {
    try {
      await new Promise<void>((resolve, reject) => {
        this.#gunzip.removeAllListeners("error").on("error", reject);
        start(() => (this.#gunzip.errored ? reject(this.#gunzip.errored) : resolve()));
      });
    } catch (error) {
      throw this.#damaged(
        codeOf(error) === "Z_BUF_ERROR" ? "it is cut short, and a later file exists" : messageOf(error),
      );
    }
  }

  #damaged(cause: string): FatalError {
    return new FatalError(
      `${this.stored.path} is not a whole gzip file: ${cause}. Put a complete copy in its place and run again.`,
    );
  }
}
