import { groupBy } from "../base/group-by.js";
import type { HistoryEntry } from "../model/history.js";
import type { Catalog } from "./catalog.js";
import { historyOf, instantOf, type LastEntries, type LastEntry, rowId } from "./history.js";
import { amongChunks, groupKeys, inAccount } from "./statements.js";
import type { Transaction } from "./transaction.js";

/** Reads the last stored entry of each row that one of these entries restates. If none does, it runs no statement. */
export async function readLastEntries(
  transaction: Transaction,
  catalog: Catalog,
  entries: readonly HistoryEntry[],
): Promise<LastEntries> {
  const { dialect } = transaction;
  const last = new Map<string, LastEntry>();
  const restating = entries.filter(({ restates }) => restates);
  // The dot keeps Redshift from taking keys that differ in trailing spaces for one.
  const recency = "row_number() over (partition by _cdc_key || '.' order by _cdc_order desc)";
  for (const [table, rows] of groupBy(restating, ({ table }) => table)) {
    const history = historyOf(catalog, table);
    if (!history) continue;
    for (const { source, account, keys } of groupKeys(rows)) {
      for (const hasKey of amongChunks(dialect, "_cdc_key", keys)) {
        const found = await transaction.rows(
          `select _cdc_key, _cdc_op, ${dialect.render("_cdc_at", "timestamptz")} from (
             select _cdc_key, _cdc_op, _cdc_at, ${recency} as recency from ${transaction.qualify(history.name)}
             where ${inAccount(dialect, { source, account })} and ${hasKey}
           ) as entries where recency = 1`,
        );
        for (const [key, op, at] of found) {
          last.set(rowId({ table, source, account, key: key ?? "" }), { op: op ?? "", at: instantOf(at) });
        }
      }
    }
  }
  return last;
}
