import { createHash } from "node:crypto";
import { appendFileSync, createReadStream, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";

const FILES = 64;
const BUFFER_LENGTH = 4 * 1024 * 1024;
const GROUP_LENGTH = 16 * 1024 * 1024;
/** Lines that share one id cannot be split further. */
const MAX_DEPTH = 4;

/** Groups lines by id, in bounded memory, by spreading them over files. Neither may hold a tab or a line feed. */
export class Partitions {
  readonly #buffers: string[] = new Array(FILES).fill("");
  readonly #lengths: number[] = new Array(FILES).fill(0);
  #buffered = 0;

  /** The caller removes `folder`, which is made only if the lines outgrow the buffer. */
  constructor(
    private readonly folder: string,
    private readonly depth: number = 0,
  ) {}

  add(id: string, line: string): void {
    const at = (createHash("sha1").update(id).digest()[this.depth] ?? 0) % FILES;
    this.#buffers[at] += `${id}\t${line}\n`;
    this.#buffered += id.length + line.length;
    if (this.#buffered >= BUFFER_LENGTH) this.flush();
  }

  flush(): void {
    mkdirSync(this.folder, { recursive: true });
    for (const [at, buffer] of this.#buffers.entries()) {
      if (buffer !== "") appendFileSync(join(this.folder, String(at)), buffer);
      this.#lengths[at] = (this.#lengths[at] ?? 0) + buffer.length;
    }
    this.#buffers.fill("");
    this.#buffered = 0;
  }

  /** Each id with its lines, in the order they were added. */
  async *groups(): AsyncGenerator<ReadonlyMap<string, string[]>> {
    for (const [at, length] of this.#lengths.entries()) {
      const smaller = length > GROUP_LENGTH && this.depth < MAX_DEPTH;
      const inner = smaller ? new Partitions(join(this.folder, `${at}.split`), this.depth + 1) : undefined;
      const groups = new Map<string, string[]>();
      for await (const entries of this.#read(at)) {
        for (const entry of entries) {
          const [id = "", line = ""] = entry.split("\t");
          if (inner) inner.add(id, line);
          else if (groups.get(id)?.push(line) === undefined) groups.set(id, [line]);
        }
      }
      if (inner) yield* inner.groups();
      else yield groups;
    }
  }

  async *#read(at: number): AsyncGenerator<string[]> {
    const file = join(this.folder, String(at));
    let rest = "";
    for await (const chunk of this.#lengths[at]
      ? createReadStream(file, { encoding: "utf8", highWaterMark: 1 << 20 })
      : []) {
      const entries = (rest + chunk).split("\n");
      rest = entries.pop() ?? "";
      yield entries;
    }
    rmSync(file, { force: true });
    yield (this.#buffers[at] ?? "").split("\n").slice(0, -1);
  }
}
