import { filterOf } from "../policy/filter.js";
import type { Newest } from "./row-record.js";
import { type Definition, rulesOf, type Setup } from "./setup.js";
import { idRange, saveSetup } from "./sources.js";
import type { Sql } from "./sql.js";

const PAGE_SIZE = 2000;
/** Enough for a page to fit in memory. A larger image is read alone. */
const INLINE_BYTES = 16_384;

type Delivered = [id: number, table: string, newest: string, image: string | null];

/**
 * Format 1 delivered every column, and format 2 withholds credentials. The rules in force are made to allow those that
 * tenants have. A configuration that does not is then a change of rules, for the operator to apply with or without a purge.
 */
export async function allowDeliveredCredentials(sql: Sql): Promise<void> {
  const texts = new Map(await sql.tuples<[number, string]>("select id, text from names"));
  const text = `select r.id, s.table_name, r.newest, case when octet_length(r.image) <= ${INLINE_BYTES} then r.image end
    from source_rows r join scopes s on s.id = r.scope_id
    where r.id > ? and r.id < ? and r.live = 1 and r.tenant_id > 0 order by r.id limit ?`;
  const sources = await sql.tuples<[number, string]>("select id, setup from sources");
  // The file has one list for all sources, so each gets what any has delivered.
  const found = new Map<string, Set<string>>();
  for (const [sourceId, setupText] of sources) {
    const { tables, formerTables } = rulesOf(setupText);
    const [first, end] = idRange(sourceId);
    for (let after: number | undefined = first; after !== undefined; ) {
      const page: Delivered[] = await sql.tuples(text, [after, end, PAGE_SIZE]);
      for (const [id, table, newest, inline] of page) {
        const rules = tables.get(table) ?? formerTables.get(table);
        const image =
          inline ?? (await sql.tuples<[string]>("select image from source_rows where id = ?", [id]))[0]?.[0];
        if (rules === undefined || !image) continue;
        const [, , , , shape]: Newest = JSON.parse(newest);
        const { withheld = [] } = filterOf(rules).apply({ image, shape: texts.get(shape) ?? null }, "");
        for (const column of withheld) found.set(table, (found.get(table) ?? new Set<string>()).add(column));
      }
      after = page.at(-1)?.[0];
    }
  }
  const allowing = (table: Definition): Definition => {
    const columns = found.get(table.name);
    return columns ? { ...table, policy: { allow: [...columns].sort() } } : table;
  };
  for (const [sourceId, setupText] of sources) {
    const setup: Setup = JSON.parse(setupText);
    const allowed: Setup = { ...setup, tables: setup.tables.map(allowing), former: setup.former.map(allowing) };
    await saveSetup(sql, sourceId, JSON.stringify(allowed));
  }
}
