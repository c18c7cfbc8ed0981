import { groupBy } from "../base/group-by.js";
import type { Table } from "../config/tables.js";
import type { Outline } from "../model/change.js";
import { filterOf } from "../policy/filter.js";
import type { Layout } from "../rows/table-facts.js";
import { readTableFacts } from "../state/catalog.js";
import { readName, readOutlinesRevision } from "../state/outlines.js";
import { readTablesInForce } from "../state/setup.js";
import type { Sql } from "../state/sql.js";

export interface KnownTables {
  readonly revision: number;
  readonly outlines: readonly Outline[];
}

/** The tables whose columns are known, so that every warehouse can have them before its tenant has a row. */
export class Outlines {
  #last: KnownTables | undefined;

  async read(sql: Sql): Promise<KnownTables> {
    const revision = await readOutlinesRevision(sql);
    if (this.#last?.revision === revision) return this.#last;
    const facts = groupBy(await readTableFacts(sql), ([, table]) => table);
    const outlines: Outline[] = [];
    for (const [name, table] of await readTablesInForce(sql)) {
      const layouts = (facts.get(name) ?? []).flatMap(([, , { layout }]) => layout ?? []);
      const columns = columnsOf(table, layouts);
      if (columns === undefined) continue;
      const image = `{${columns.map((column) => `${JSON.stringify(column)}:null`).join(",")}}`;
      const delivered = filterOf(table).apply({ image, shape: await readName(sql, layouts[0]?.shape ?? 0) }, "");
      outlines.push({ table: name, image: delivered.image, shape: JSON.parse(delivered.shape ?? "null") });
    }
    this.#last = { revision, outlines };
    return this.#last;
  }
}

/** From events if there have been any, and otherwise from the file, if that lists more than a few columns' types. */
function columnsOf(
  { key, columns, policy }: Table,
  [first, ...others]: readonly Layout[],
): readonly string[] | undefined {
  // A column that only some accounts have may be one customer's own, and its name is nothing to the others.
  if (first !== undefined) return first.columns.filter((column) => others.every((one) => one.columns.includes(column)));
  if (policy.include !== undefined) return [...new Set([...key, ...policy.include, ...(policy.hash ?? [])])];
  return key.every((column) => columns.has(column)) ? [...columns.keys()] : undefined;
}
