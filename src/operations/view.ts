import type { Row } from "../ownership/row.js";
import { RowCache } from "../ownership/row-cache.js";
import type { Rules } from "../ownership/rules.js";
import type { View } from "../ownership/window.js";
import type { Directory } from "../registry/directory.js";
import type { SourceCatalog } from "../rows/catalog.js";
import { readCatalog } from "../state/catalog.js";
import { Fetcher } from "../state/fetcher.js";
import type { RowRecord } from "../state/row-record.js";
import { rulesOf } from "../state/setup.js";
import type { SourceRecord } from "../state/sources.js";
import type { Sql } from "../state/sql.js";

/** Reads a source's rows for a command. It changes nothing, and each page gets a cache of its own. */
export class SourceReader {
  private constructor(
    private readonly sql: Sql,
    readonly catalog: SourceCatalog,
    readonly rules: Rules,
    private readonly directory: Directory,
  ) {}

  static async open(sql: Sql, source: SourceRecord, directory: Directory): Promise<SourceReader> {
    return new SourceReader(sql, await readCatalog(sql, source), rulesOf(source.setup), directory);
  }

  /** An empty view, and the way to fill it. */
  view(): [View, Fetcher] {
    const { catalog, rules, directory } = this;
    const rows = new RowCache(catalog, directory);
    return [{ catalog, rules, directory, rows }, new Fetcher(this.sql, rows)];
  }

  /** `next` gives the records that follow the last one read. */
  async *pages(next: (last: RowRecord | undefined) => Promise<RowRecord[]>): AsyncGenerator<Row[]> {
    for (let records = await next(undefined); records.length > 0; ) {
      const rows = await this.view()[1].page(records);
      yield rows;
      records = await next(records[rows.length - 1]);
    }
  }
}
