import { codeOf, messageOf, UsageError } from "../base/errors.js";
import { decode } from "../decode/decode.js";
import type { Decoded, Upsert } from "../decode/event.js";
import type { Row } from "../ownership/row.js";
import { fetchFor } from "../router/feed.js";
import { currentValues, differingColumns } from "../rows/toast.js";
import type { Inspection, Upstream } from "../source/upstream.js";
import { readRegistries } from "../state/registries.js";
import { rowsOfScope } from "../state/rows.js";
import { readSource } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import { hashKey } from "../values/key-value.js";
import type { Control } from "./control.js";
import { findUpstream } from "./upstreams.js";
import { SourceReader } from "./view.js";

// The source and the state are read a page at a time, each at its own moment, while both change. So whatever differs is only a
// suspect. Afterwards the source's log is read from where the state stood at the start, and each row that it names is
// let off. A row that is left has not changed on either side in all that time.

const PAGE_SIZE = 5000;
const MAX_SUSPECTS = 500_000;
const LOCKED = "55P03";
const MAX_LISTED = 100_000;

export interface SourceDifference {
  /** `missing` is in the source alone, and `extra` in the state alone. */
  readonly kind: "missing" | "extra" | "different";
  readonly table: string;
  readonly key: string;
  readonly columns: readonly string[];
}

export interface SourceVerification {
  readonly source: string;
  /** The rows that the source has. */
  readonly rows: number;
  /** Rows that differed, and have changed in the source since the state's position. */
  readonly in_flight: number;
  readonly missing: number;
  readonly extra: number;
  readonly different: number;
  /** At most `MAX_LISTED`. */
  readonly differences: readonly SourceDifference[];
  /** Tables that are being read, are due to be, or have stopped. */
  readonly skipped_tables: readonly string[];
  readonly error: string | null;
}

/** Compares the state's images with the rows of each source that is read directly, value for value. */
export async function verifySources({ config, state }: Control): Promise<SourceVerification[]> {
  const results: SourceVerification[] = [];
  for (const source of config.sources.keys()) {
    const upstream = findUpstream(config, source);
    if (upstream !== undefined) results.push(await verifySource(state, source, upstream));
  }
  if (results.length > 0) return results;
  throw new UsageError("--against-source needs a source of type postgres. A stream has no tables to compare with.");
}

async function verifySource(state: Sql, source: string, upstream: Upstream): Promise<SourceVerification> {
  const nothing = {
    source,
    rows: 0,
    in_flight: 0,
    missing: 0,
    extra: 0,
    different: 0,
    differences: [],
    skipped_tables: [],
  };
  let inspection: Inspection | undefined;
  try {
    inspection = await upstream.inspect(async () => (await readSource(state, source))?.progress.cursor ?? null);
    return { ...nothing, ...(await new Comparison(state, source, inspection).run()), error: null };
  } catch (error) {
    return {
      ...nothing,
      error: `${messageOf(error)}${codeOf(error) === LOCKED ? ". A table is being altered, so try again" : ""}`,
    };
  } finally {
    await inspection?.close();
  }
}

/** The ids of the rows that the source has shown. A bit each, as a table may have a billion. */
class IdSet {
  readonly #words = new Map<number, number>();

  add(id: number): void {
    const word = Math.floor(id / 30);
    this.#words.set(word, (this.#words.get(word) ?? 0) | (1 << (id % 30)));
  }

  has(id: number): boolean {
    return ((this.#words.get(Math.floor(id / 30)) ?? 0) & (1 << (id % 30))) !== 0;
  }
}

class Comparison {
  /** By table, and then by the hash of the key, which all its spellings share. */
  readonly #suspects = new Map<string, Map<number, SourceDifference[]>>();
  #suspectCount = 0;
  #rows = 0;

  constructor(
    private readonly sql: Sql,
    private readonly source: string,
    private readonly inspection: Inspection,
  ) {}

  async run(): Promise<Omit<SourceVerification, "source" | "error">> {
    const { inspection } = this;
    for (const table of inspection.tables) if (await inspection.isSettled(table)) await this.#compare(table);
    const { rules } = await this.#reader();
    for await (const messages of inspection.changes()) for (const one of messages) this.#letOff(decode(one, rules));
    const skipped: string[] = [];
    for (const table of inspection.tables) if (!(await inspection.isSettled(table))) skipped.push(table);
    for (const table of skipped) this.#suspects.delete(table);
    const differences = [...this.#suspects.values()].flatMap((byHash) => [...byHash.values()].flat());
    const count = (kind: SourceDifference["kind"]): number => differences.filter((one) => one.kind === kind).length;
    return {
      rows: this.#rows,
      in_flight: this.#suspectCount - differences.length,
      missing: count("missing"),
      extra: count("extra"),
      different: count("different"),
      differences: differences.slice(0, MAX_LISTED),
      skipped_tables: skipped,
    };
  }

  async #reader(): Promise<SourceReader> {
    const record = await readSource(this.sql, this.source);
    if (record === undefined) throw new TypeError("a source that has a cursor has no record");
    return SourceReader.open(this.sql, record, (await readRegistries(this.sql)).directory);
  }

  async #compare(table: string): Promise<void> {
    const reader = await this.#reader();
    const shown = new IdSet();
    for await (const messages of this.inspection.rows(table)) {
      this.#rows += messages.length;
      // A row that cannot be decoded is in quarantine, which `status` shows.
      let events = messages.map((message) => decode(message, reader.rules));
      while (events.length > 0) {
        const [view, fetcher] = reader.view();
        const count = await fetchFor(fetcher, view, events);
        for (const event of events.slice(0, count)) {
          if (event.kind !== "upsert" && event.kind !== "rejected") continue;
          const scope = reader.catalog.findScope(event.account ?? "", table);
          const row = scope && event.key ? view.rows.find(scope, event.key) : undefined;
          if (row !== undefined) shown.add(row.id);
          if (event.kind === "upsert") this.#compareRow(event, row);
        }
        events = events.slice(count);
      }
    }
    for (const scope of reader.catalog.scopes.values()) {
      if (scope.table !== table) continue;
      const pages = reader.pages((last) =>
        rowsOfScope(this.sql, scope.id, [last?.storeId ?? 0, last?.id ?? 0], PAGE_SIZE),
      );
      for await (const rows of pages) {
        for (const row of rows)
          if (currentValues(row) !== null && !shown.has(row.id)) this.#suspect("extra", table, row.key);
      }
    }
  }

  #compareRow({ table, key, image }: Upsert, row: Row | undefined): void {
    const known = row === undefined ? null : currentValues(row);
    // An erasure or a discard has taken the row's values out of the state on purpose.
    if (known === image || row?.content.state === "set_aside") return;
    if (known === null) {
      this.#suspect("missing", table, key);
      return;
    }
    const columns = [...new Set([...differingColumns(image, known), ...differingColumns(known, image)])];
    if (columns.length > 0) this.#suspect("different", table, key, columns);
  }

  #suspect(kind: SourceDifference["kind"], table: string, key: string, columns: readonly string[] = []): void {
    if (++this.#suspectCount > MAX_SUSPECTS) {
      throw new Error(
        `More than ${MAX_SUSPECTS.toLocaleString("en-US")} rows differ. Let "tenant-cdc run" catch up and try again, or take a snapshot.`,
      );
    }
    const byHash = this.#suspects.get(table) ?? new Map<number, SourceDifference[]>();
    const difference = structuredClone({ kind, table, key, columns });
    this.#suspects.set(table, byHash.set(hashKey(key), [...(byHash.get(hashKey(key)) ?? []), difference]));
  }

  #letOff(event: Decoded): void {
    if (event.kind === "truncate") this.#suspects.delete(event.table);
    else if (event.kind !== "ignored" && event.key) this.#suspects.get(event.table ?? "")?.delete(hashKey(event.key));
  }
}
