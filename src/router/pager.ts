import type { RowRef } from "../model/link.js";
import type { Row } from "../ownership/row.js";
import type { Window } from "../ownership/window.js";
import type { Fetcher } from "../state/fetcher.js";
import type { RowRecord } from "../state/row-record.js";
import type { Sql } from "../state/sql.js";

export interface Named extends RowRef {
  readonly account: string;
}

/** Brings a page of rows into a window, and visits as many of them as the window has room for. */
export class Pager {
  constructor(
    readonly sql: Sql,
    readonly window: Window,
    readonly fetcher: Fetcher,
    readonly pageSize: number,
  ) {}

  /** Does the leading items, until the window is full, and gives how many. That is at least one. */
  each<T>(items: readonly T[], work: (item: T) => void): number {
    let done = 0;
    for (const item of items) {
      work(item);
      done++;
      if (this.window.outbox.isFull) break;
    }
    return done;
  }

  /** Visits a page, and gives the last record visited. */
  async visit(
    records: readonly RowRecord[],
    visit: (window: Window, row: Row) => void,
  ): Promise<RowRecord | undefined> {
    return records[this.each(await this.fetcher.page(records), (row) => visit(this.window, row)) - 1];
  }

  /** Fetches the rows that the leading groups name, and gives for how many groups. */
  fetchNamed(groups: readonly (readonly Named[])[]): Promise<number> {
    const { catalog } = this.window;
    return this.fetcher.leading(groups.length, (size) =>
      this.fetcher.byKey((want) => {
        for (const { account, table, key } of groups.slice(0, size).flat())
          want(catalog.findScope(account, table), key);
      }),
    );
  }

  async visitNamed(groups: readonly (readonly Named[])[], visit: (row: Row) => void): Promise<number> {
    const { catalog, rows } = this.window;
    return this.each(groups.slice(0, await this.fetchNamed(groups)), (group) => {
      for (const { account, table, key } of group) {
        const scope = catalog.findScope(account, table);
        const row = scope && rows.find(scope, key);
        if (row !== undefined) visit(row);
      }
    });
  }
}
