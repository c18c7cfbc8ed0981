import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { addRow, type Totals } from "./event-files.js";
import { eventOf } from "./workload.js";

export interface Row {
  readonly tenant: string;
  readonly table: string;
  /** The first is the key. */
  readonly values: Readonly<Record<string, string | number>>;
}

/** A file of changes to any rows, which remembers what the warehouses should then hold. */
export class RowLog {
  readonly source: { readonly type: "file"; readonly path: string };
  readonly columns: Record<string, string[]> = {};
  readonly #rows = new Map<string, Row>();
  #events = 0;

  constructor(folder: string) {
    this.source = { type: "file", path: join(folder, "events.jsonl") };
    writeFileSync(this.source.path, "");
  }

  get events(): number {
    return this.#events;
  }

  /** Creates or updates each row. */
  write(rows: readonly Row[]): void {
    const lines = rows.map((row) => {
      const name = `${row.table} ${Object.values(row.values)[0]}`;
      const op = this.#rows.has(name) ? "u" : "c";
      this.#rows.set(name, row);
      this.columns[row.table] = Object.keys(row.values);
      return `${eventOf(row.table, op, JSON.stringify(row.values), this.#events++)}\n`;
    });
    appendFileSync(this.source.path, lines.join(""));
  }

  totals(): Totals {
    const totals: Totals = {};
    for (const { tenant, table, values } of this.#rows.values()) addRow(totals, tenant, table, Object.values(values));
    return totals;
  }
}
