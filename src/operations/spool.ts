import { EventEmitter, once } from "node:events";
import { mkdtemp, open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse } from "lossless-json";
import { FatalError } from "../base/errors.js";
import { type Json, stringifyExact } from "../values/json.js";
import { jsonNumber } from "../warehouse/query.js";

type Row = readonly Json[];

const PIECE_LENGTH = 256 * 1024;
const MAX_UNREAD_BYTES = 4 * 1024 ** 3;

/**
 * Rows on their way from a writer that must not wait to a reader that may be slow. They wait in a temporary file that
 * has no name, so not even a kill leaves it behind.
 */
export class Spool {
  readonly #events = new EventEmitter();
  /** The size of each piece that is written and not read. */
  readonly #pieces: number[] = [];
  #written = 0;
  #read = 0;
  #end: { readonly error?: unknown } | undefined;

  private constructor(private readonly file: Awaited<ReturnType<typeof open>>) {}

  static async open(): Promise<Spool> {
    const folder = await mkdtemp(join(tmpdir(), "tenant-cdc-"));
    return new Spool(await open(join(folder, "rows"), "w+", 0o600).finally(() => rm(folder, { recursive: true })));
  }

  /** Takes all of the rows, however far the reader has got. A failure reaches the reader after the rows before it. */
  async fill(rows: AsyncIterable<Row>): Promise<void> {
    let text = "";
    try {
      for await (const row of rows) {
        text += `${stringifyExact([...row])}\n`;
        if (text.length < PIECE_LENGTH) continue;
        await this.#write(text);
        text = "";
      }
      await this.#write(text);
      this.#end = {};
    } catch (error) {
      this.#end = { error };
    }
    this.#events.emit("change");
  }

  async *rows(): AsyncGenerator<Row> {
    for (;;) {
      const size = this.#pieces.shift();
      if (size !== undefined) {
        const { buffer } = await this.file.read(Buffer.allocUnsafe(size), 0, size, this.#read);
        this.#read += size;
        for (const line of buffer.toString().split("\n").slice(0, -1)) yield parse(line, null, jsonNumber) as Row;
      } else if (this.#end === undefined) await once(this.#events, "change");
      else if ("error" in this.#end) throw this.#end.error;
      else return;
    }
  }

  close(): Promise<void> {
    return this.file.close();
  }

  async #write(text: string): Promise<void> {
    const bytes = Buffer.from(text);
    if (this.#written - this.#read > MAX_UNREAD_BYTES) {
      throw new FatalError('4 GiB of the result wait to be read. Add a LIMIT, or use "tenant-cdc export".');
    }
    await this.file.appendFile(bytes);
    this.#written += bytes.length;
    this.#pieces.push(bytes.length);
    this.#events.emit("change");
  }
}
