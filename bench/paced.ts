import { appendFileSync, copyFileSync, existsSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { queryFile, withDuckDb } from "./check.js";
import type { Running } from "./running.js";
import { type Group, lineOf } from "./workload.js";

const LOOK_MS: number = 20;

/** Each event adds a row or readies an item, and a tenant's events load in order. So this counts those loaded. */
const LOADED_EVENTS: string = `select (select count(*) from tenant.orders) + (select count(*) from tenant.item_bumps)
  + (select count(*) + count_if(status = 'ready') from tenant.items)`;

interface Copy {
  readonly tenant: string;
  readonly file: string;
  readonly atMs: number;
}

/**
 * Opening a DuckDB file would lock its writer out. So this takes no lock: it copies a file whenever that has changed and
 * the kernel shows it unlocked, which is when a reader could first have opened it. The copies are queried afterwards.
 */
class Observer {
  readonly copies: Copy[] = [];
  readonly #versions = new Map<string, string>();

  constructor(
    private readonly warehouses: string,
    private readonly tenants: readonly string[],
    private readonly folder: string,
  ) {}

  /** Says whether it now has every file as it is. */
  look(): boolean {
    return this.tenants.map((tenant) => this.#copyIfChanged(tenant)).every(Boolean);
  }

  #copyIfChanged(tenant: string): boolean {
    const original = join(this.warehouses, `${tenant}.duckdb`);
    const version = versionOf(original);
    if (version === undefined || version === this.#versions.get(tenant)) return true;
    if (isLocked(original)) return false;
    const file = join(this.folder, `${this.copies.length}.duckdb`);
    copyFileSync(original, file);
    if (isLocked(original) || versionOf(original) !== version) return false;
    this.#versions.set(tenant, version);
    this.copies.push({ tenant, file, atMs: performance.now() });
    return true;
  }
}

function versionOf(file: string): string | undefined {
  const stats = statSync(file, { bigint: true, throwIfNoEntry: false });
  return stats && `${stats.ino} ${stats.mtimeNs} ${stats.size}`;
}

function isLocked(file: string): boolean {
  return existsSync(`${file}.wal`) || readFileSync("/proc/locks", "utf8").includes(`:${statSync(file).ino} `);
}

/** An event's clock starts when it was due, even if this process was late. */
export interface Delay {
  readonly dueMs: number;
  readonly ms: number;
}

/** Appends groups to a file that `run` follows, and finds when those of the watched tenants could first be queried. */
export class PacedStream {
  readonly #dueMs: Map<string, number[]>;
  readonly #observer: Observer;
  #sent = 0;

  constructor(
    private readonly file: string,
    private readonly groups: Iterator<Group>,
    watch: { readonly warehouses: string; readonly tenants: readonly string[]; readonly copies: string },
  ) {
    this.#dueMs = new Map(watch.tenants.map((tenant) => [tenant, []]));
    this.#observer = new Observer(watch.warehouses, watch.tenants, watch.copies);
  }

  /** In events. */
  get sent(): number {
    return this.#sent;
  }

  /** Sends the next group. False if there is none. */
  send(dueMs: number): boolean {
    const next = this.groups.next();
    if (next.done) return false;
    const { tenant, changes } = next.value;
    appendFileSync(this.file, changes.map((change) => `${lineOf(change, false)}\n`).join(""));
    this.#dueMs.get(tenant)?.push(...changes.map(() => dueMs));
    this.#sent += changes.length;
    return true;
  }

  /**
   * Sends this many events a second, until there are no more or `isOver` says so. Then waits for their loads, which
   * follow those of `earlier` events that the source had before this stream.
   */
  async play(running: Running, rate: number, earlier: number = 0, isOver: () => boolean = () => false): Promise<void> {
    const [startMs, before] = [performance.now(), this.#sent];
    const nextDueMs = (): number => startMs + (1000 * (this.#sent - before)) / rate;
    const looking = setInterval(() => this.#observer.look(), LOOK_MS);
    try {
      await running.until("the end of the stream", () => {
        while (nextDueMs() <= performance.now()) if (!this.send(nextDueMs())) return true;
        return isOver();
      });
      await running.loaded(earlier + this.#sent);
      await running.until("the last files to be unlocked", () => this.#observer.look());
    } finally {
      clearInterval(looking);
    }
  }

  /** For each watched event, the time until the first copy that has it. */
  async delays(): Promise<Delay[]> {
    const delays: Delay[] = [];
    const seen = new Map<string, number>();
    await withDuckDb(async (connection) => {
      for (const { tenant, file, atMs } of this.#observer.copies) {
        const rows = await queryFile(connection, file, LOADED_EVENTS).catch((error) => {
          // A first load may bring only some of the tables.
          if (!/Catalog Error/.test(error.message)) throw error;
        });
        rmSync(file);
        if (rows === undefined) continue;
        const loaded = Number(rows[0]?.[0]);
        const fresh = this.#dueMs.get(tenant)?.slice(seen.get(tenant) ?? 0, loaded) ?? [];
        for (const dueMs of fresh) delays.push({ dueMs, ms: atMs - dueMs });
        seen.set(tenant, loaded);
      }
    });
    for (const [tenant, all] of this.#dueMs) {
      if ((seen.get(tenant) ?? 0) !== all.length)
        throw new Error(`some events of ${tenant} were never seen in its warehouse`);
    }
    return delays;
  }
}

/** In seconds, over the events that were due between two moments. */
export function percentile(delays: readonly Delay[], share: number, fromMs: number, toMs: number = Infinity): number {
  const sorted = delays.flatMap(({ dueMs, ms }) => (dueMs >= fromMs && dueMs <= toMs ? ms : [])).sort((a, b) => a - b);
  return (sorted[Math.ceil(sorted.length * share) - 1] ?? Number.NaN) / 1000;
}
