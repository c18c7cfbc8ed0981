import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";

export const ROOT: string = join(import.meta.dirname, "..");
export const CACHE: string = join(ROOT, ".cache", "bench");

/** The figures of one run of one trial. */
export type Sample = Readonly<Record<string, number>>;

interface Server {
  stop(): Promise<unknown>;
}

/** What every trial is given. Its folders last until `clean`, and its servers until `close`. */
export class Context {
  readonly #folders: string[] = [];
  readonly #servers = new Map<() => Promise<Server>, Server>();

  constructor(
    readonly events: number,
    private readonly keep: boolean,
  ) {}

  /** Beside the checkout, as the system's temporary folder may be in memory, where durability is free. */
  folder(name: string): string {
    mkdirSync(join(CACHE, "runs"), { recursive: true });
    const folder = mkdtempSync(join(CACHE, "runs", `${name}-`));
    this.#folders.push(folder);
    return folder;
  }

  /** A server that all trials and rounds share, as it is slow to start and to fill. */
  async server<T extends Server>(start: () => Promise<T>): Promise<T> {
    if (!this.#servers.has(start)) this.#servers.set(start, await start());
    return this.#servers.get(start) as T;
  }

  async close(): Promise<void> {
    for (const server of this.#servers.values()) await server.stop();
  }

  clean(): void {
    for (const folder of this.#folders.splice(0)) {
      if (this.keep) progress(`kept ${folder}`);
      else rmSync(folder, { recursive: true, force: true });
    }
  }
}

export function progress(message: string): void {
  process.stderr.write(`${message}\n`);
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}
