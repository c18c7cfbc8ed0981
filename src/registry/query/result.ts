/** A value as the database prints it, or its bytes if it is binary. */
export type Cell = string | Buffer | null;

export interface Column {
  readonly name: string;
  /** A `CHAR(n)`, whose values may end in padding. */
  readonly padded: boolean;
}

const MAX_ROWS: number = 100_000;
const MAX_BYTES = 64 * 1024 * 1024;

/** A mistake in a query. The message gives the next step. */
export class QueryMistake extends Error {}

/** What one query gives, up to the limits. */
export class Result {
  columns: readonly Column[] = [];
  readonly rows: (readonly Cell[])[] = [];
  #bytes = 0;

  add(row: readonly Cell[]): void {
    for (const cell of row) this.#bytes += cell?.length ?? 0;
    if (this.rows.push(row) <= MAX_ROWS && this.#bytes <= MAX_BYTES) return;
    throw new QueryMistake(
      `it gives more than ${MAX_ROWS.toLocaleString("en-US")} rows or 64 MB. Select fewer, such as only the recent ` +
        "accounts: a row that is left out stays in force.",
    );
  }
}

/** A connection whose queries all see one moment, and can write nothing. */
export interface Snapshot {
  begin(): Promise<void>;
  select(sql: string): Promise<Result>;
  /** Takes leave, so that the server logs no broken connection. */
  end(): Promise<void>;
  /** Never fails or waits, and may be called at any time. */
  destroy(): void;
}
