import type { AccountRule } from "../config/fields.js";
import { accountOf, decode } from "../decode/decode.js";
import { IgnoredTables } from "../decode/table-names.js";
import type { SourceCatalog } from "../rows/catalog.js";
import { readHeld } from "../state/held.js";
import type { Sql } from "../state/sql.js";
import { isObject, parseExact } from "../values/json.js";

const HELD_TRIED = 1000;

/** Whether a new rule is shown to give each event the account that the old one gave. Any other names other rows. */
export async function keepsAccounts(
  sql: Sql,
  catalog: SourceCatalog,
  before: AccountRule | null,
  after: AccountRule | null,
): Promise<boolean> {
  if (before === null || after === null) return false;
  const held = [...catalog.causes.values()].flatMap(({ account, events }) => (events > 0 && account) || []);
  const names = new Set([...catalog.accounts.keys(), ...held]);
  if ("value" in after) return [...names].every((name) => name === accountOf(after, {}));

  const tried = [...catalog.accounts.values()].flatMap(({ name, sample }) => {
    const source = parseExact(sample ?? "null");
    return isObject(source) ? { name, read: accountOf(after, source) } : [];
  });
  if (tried.some(({ name, read }) => read !== null && read !== name)) return false;
  if (tried.every(({ read }) => read !== null)) return true;

  // The producer may have moved the account to a place that earlier events lack.
  const filter = { sourceId: catalog.sourceId, reasons: ["missing_account_mapping"], unfolded: true } as const;
  const rules = { account: after, tables: new Map(), formerTables: new Map(), ignoreTables: new IgnoredTables([]) };
  return (await readHeld(sql, filter, 0, HELD_TRIED)).some(({ message }) => {
    const event = decode(message, rules);
    return event.kind !== "ignored" && event.account !== null && catalog.accounts.has(event.account);
  });
}
