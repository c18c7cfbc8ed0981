import { createHash } from "node:crypto";
import type { ColumnType } from "../values/column-type.js";
import type { Dialect } from "./dialect.js";

/** Every loaded table starts with these. */
export const BOOKKEEPING: readonly string[] = ["_cdc_source", "_cdc_account", "_cdc_key"];

export interface CatalogColumn {
  /** The name at the source, and in the warehouse. */
  readonly source: string;
  readonly name: string;
  readonly type: ColumnType;
  readonly sqlType: string;
  /** Whether it has ever held a value. */
  readonly filled: boolean;
}

/** The large rows that a table has ever had, in characters of their images. Reading it needs room for them. */
export interface LargeRows {
  readonly largest: number;
  readonly total: number;
}

export interface CatalogTable {
  readonly source: string;
  readonly name: string;
  readonly columns: readonly CatalogColumn[];
  readonly large?: LargeRows | undefined;
  /**
   * The ledger's sequence when a column with values last became text. The warehouse wrote those out from the type that
   * they had, in which 7 may have been 7.000, so the table must then be refilled from the images.
   */
  readonly becameTextAt?: number | undefined;
  /** During a rebuild, readers keep the `retired` table, and loads fill a `staged` one of the same `source`. */
  readonly role?: "retired" | "staged" | undefined;
  /** For `_cdc_status`, in milliseconds since 1970. */
  readonly changedAt?: number | undefined;
  readonly loadedAt?: number | undefined;
  /** Set on a history table, whose `source` is then `TABLE_history`. `through` is the last order that each source has loaded. */
  readonly history?: { readonly of: string; readonly through: readonly (readonly [source: string, order: number])[] };
}

/** A history table's `columns` start with these. Find them by `name`, as a delivered column can have such a `source`. */
export const HISTORY_COLUMNS = ["_cdc_op", "_cdc_at", "_cdc_order", "_cdc_owners"] as const;

/** The columns that came from the source. */
export function deliveredColumns({ columns, history }: CatalogTable): readonly CatalogColumn[] {
  return history ? columns.slice(HISTORY_COLUMNS.length) : columns;
}

/** The source table whose rows, or whose history, a table holds. */
export function sourceTableOf({ source, history }: CatalogTable): string {
  return history?.of ?? source;
}

/** Whether a column of this SQL type keeps each cell's text, or its items' texts, as they are. */
export function keepsText(sqlType: string): boolean {
  return /^(text|varchar)\b/.test(sqlType);
}

/** Whether a column became text in a load that the state has not recorded. */
export function needsRefill({ becameTextAt }: CatalogTable, loadedSequence: number): boolean {
  return becameTextAt !== undefined && becameTextAt > loadedSequence;
}

const LARGE_ROW = 2048;
const PAGE_ROWS = 1000;
const PAGE_LENGTH = 16 * 1024 * 1024;

export function withRow(large: LargeRows | undefined, length: number): LargeRows | undefined {
  if (length < LARGE_ROW) return large;
  return { largest: Math.max(length, large?.largest ?? 0), total: length + (large?.total ?? 0) };
}

/** How many of a table's rows to read at once. */
export function pageRows({ large }: CatalogTable): number {
  if (large === undefined || large.total <= 4 * PAGE_LENGTH) return PAGE_ROWS;
  return Math.min(PAGE_ROWS, Math.ceil(PAGE_LENGTH / large.largest));
}

/** What has been loaded into one database. It is stored with the ledger, and changes in the same transaction. */
export type Catalog = readonly CatalogTable[];

/** The catalog with these tables in place of those of the same names, and then the new ones. */
export function withTables(catalog: Catalog, tables: readonly CatalogTable[]): Catalog {
  return [...new Map([...catalog, ...tables].map((table) => [table.name, table])).values()];
}

export function withoutStaged(catalog: Catalog): Catalog {
  return catalog.filter(({ role }) => role !== "staged");
}

/** The catalog at the start of a rebuild. */
export function retired(catalog: Catalog): Catalog {
  return withoutStaged(catalog).map((table) =>
    table.history ? table : { ...table, role: "retired", becameTextAt: undefined },
  );
}

export function shortHash(text: string, length: number): string {
  return createHash("sha256").update(text, "utf16le").digest("hex").slice(0, length);
}

/** Gives out the names within one table or database. A source name is kept unless the warehouse cannot take it. */
export class Names {
  readonly #taken: Set<string>;

  constructor(
    private readonly dialect: Dialect,
    taken: Iterable<string>,
  ) {
    this.#taken = new Set([...taken].map(dialect.fold));
  }

  take(source: string): string {
    const { spell, fold, maxNameBytes } = this.dialect;
    const base = spell(source.toWellFormed().replace(/\p{Cc}/gu, "_")).replace(/^(?=_cdc_|$)/i, "src");
    let name = base;
    let usable = base === spell(source) && Buffer.byteLength(base) <= maxNameBytes;
    for (let attempt = 0; !usable || this.#taken.has(fold(name)); attempt++) {
      const suffix = `_${shortHash(`${source}/${attempt}`, 6)}`;
      const { read } = new TextEncoder().encodeInto(base, new Uint8Array(maxNameBytes - suffix.length));
      name = base.slice(0, read) + suffix;
      usable = true;
    }
    this.#taken.add(fold(name));
    return name;
  }
}
