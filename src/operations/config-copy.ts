import { downstreamOf, type Rules, tableOf } from "../ownership/rules.js";
import type { SetupChange } from "../router/setup-changes.js";
import { readIntents } from "../state/intents.js";
import { readMeta } from "../state/meta.js";
import type { RowRecord } from "../state/row-record.js";
import { ROW_COLUMNS, storedValuesOf } from "../state/row-record.js";
import { readLargeImages, rowsById, rowsOfScope } from "../state/rows.js";
import { rulesOf } from "../state/setup.js";
import { idRange, readSources, type SourceRecord } from "../state/sources.js";
import type { BulkTable, Parameter, Sql, Value } from "../state/sql.js";

// Copies into a scratch state what a router needs to carry out a change of rules, and no other table's rows.

const PAGE_ROWS = 2000;
const PAGE_BYTES = 16 * 1024 * 1024;
const ROWS: BulkTable = { name: "source_rows", columns: ROW_COLUMNS };
const CLAIMS: BulkTable = { name: "claims", columns: ["target_id", "row_id"] };

/** Some records of one table of the state. */
interface Part {
  readonly table: string;
  /** Unique among the records chosen, and indexed. */
  readonly order: readonly string[];
  readonly where?: readonly [condition: string, ...Parameter[]];
  /** A column that can be large. */
  readonly large?: string;
}

const COMMON: readonly Part[] = [
  { table: "mappings", order: ["source", "source_account_id", "store_guid", "revision"] },
  { table: "tenants", order: ["tenant_id", "revision"] },
  { table: "tenant_loads", order: ["tenant_id"] },
  ...["sources", "intents", "names", "accounts", "scopes", "causes"].map((table) => ({ table, order: ["id"] })),
];

/** `from` must be a snapshot. Gives, by source, the tables whose rows may change their owners. */
export async function copyForChanges(
  from: Sql,
  to: Sql,
  changes: readonly SetupChange[],
): Promise<Map<string, string[]>> {
  await to.run("update meta set revision = ?", [(await readMeta(from)).revision]);
  // A router passes over an intent whose id it has seen, so the copy must not count from 1 again.
  const lastIntent = Math.max(0, ...(await readSources(from)).map(({ progress }) => progress.lastIntent));
  await to.run("insert into sqlite_sequence (name, seq) values ('intents', ?)", [lastIntent]);
  for (const part of COMMON) await copyPart(from, to, part);
  const affected = new Map<string, string[]>();
  for (const change of changes) {
    const { source } = change;
    if (source === undefined) continue;
    const rules = [rulesOf(source.setup), rulesOf(JSON.stringify(change.setup))];
    const touched = await touchedTables(from, source, change);
    const downstream = [...new Set(rules.flatMap((one) => downstreamOf(one, touched)))];
    affected.set(source.name, downstream);
    await copyTables(from, to, source, withUpstream(rules, downstream));
  }
  return affected;
}

/** An apply also replays the quarantine, and an earlier change of rules may be half done. */
async function touchedTables(sql: Sql, source: SourceRecord, { tables, reset }: SetupChange): Promise<string[]> {
  const earlier = (await readIntents(sql, source.id)).flatMap(({ intent }) =>
    intent.kind === "change_rules" ? intent : [],
  );
  const replayed = await sql.tuples<[string]>(
    `select table_name from held_events where cause_id is not null and id > ? and id < ? and table_name is not null
     union select table_name from scopes where id in (?*)`,
    [...idRange(source.id), reset],
  );
  const named = [tables, ...earlier].flatMap(({ links, claims, removed }) => [...links, ...claims, ...removed]);
  return [...named, ...replayed.flat()];
}

/** Adds the tables that give these their owners, under any of the rules. */
function withUpstream(rules: readonly Rules[], tables: readonly string[]): string[] {
  const found = new Set(tables);
  for (const name of found) {
    for (const one of rules) {
      for (const { table } of tableOf(one, name)?.parents ?? []) found.add(table);
      for (const other of one.inOrder)
        if (tableOf(one, other)?.claims.some(({ table }) => table === name)) found.add(other);
    }
  }
  return [...found];
}

async function copyTables(from: Sql, to: Sql, source: SourceRecord, tables: readonly string[]): Promise<void> {
  const own = [...idRange(source.id), tables];
  const text = "select id from scopes where id > ? and id < ? and table_name in (?*)";
  const scopes = new Set((await from.tuples<[number]>(text, own)).flat());
  for (const scope of scopes) {
    for (let after: [number, number] = [0, 0]; ; ) {
      const records = await rowsOfScope(from, scope, after, PAGE_ROWS);
      const last = records.at(-1);
      if (last === undefined) break;
      after = [last.storeId, last.id];
      await copyRows(from, to, records);
    }
    await copyPart(from, to, { table: "row_owners", order: ["store_id", "row_id"], where: ["scope_id = ?", scope] });
  }
  await copyPart(from, to, {
    table: "held_events",
    order: ["id"],
    where: ["id > ? and id < ? and (table_name in (?*) or table_name is null)", ...own],
    large: "body",
  });
  await copyUnseenRows(from, to, source, scopes);
}

/** No scan finds a row that has had no event, so those are taken from what points at them. */
async function copyUnseenRows(from: Sql, to: Sql, source: SourceRecord, scopes: ReadonlySet<number>): Promise<void> {
  const [first, end] = idRange(source.id);
  for (const [table, column] of [
    ["source_rows", "parent_id"],
    ["claims", "target_id"],
    ["held_events", "row_id"],
  ]) {
    const text = `select distinct ${column} from ${table} as pointing where ${column} > ? and ${column} < ?
      and not exists (select 1 from source_rows where id = pointing.${column}) order by ${column} limit ?`;
    for (let after: number | undefined = first; after !== undefined; ) {
      const ids: number[] = (await to.tuples<[number]>(text, [after, end, PAGE_ROWS])).flat();
      const records = (await rowsById(from, ids)).filter(({ scopeId }) => scopes.has(scopeId));
      await copyRows(from, to, records);
      after = ids.at(-1);
    }
  }
}

async function copyRows(from: Sql, to: Sql, records: RowRecord[]): Promise<void> {
  while (records.length > 0) {
    const some = records.splice(0, countThatFit(records.map(({ size }) => size)));
    await readLargeImages(from, some);
    await to.insert(ROWS, some.map(storedValuesOf));
    await to.insert(
      CLAIMS,
      some.flatMap(({ id, extra }) => extra?.claims?.map(([target]) => [target, id]) ?? []),
    );
  }
}

async function copyPart(from: Sql, to: Sql, { table, order, where, large }: Part): Promise<void> {
  const [condition, ...values] = where ?? ["true"];
  for (let after: Value[] = []; ; ) {
    const past = after.length === 0 ? "" : `and (${order}) > (${order.map(() => "?")})`;
    const page = (what: string): string =>
      `select ${what} from ${table} where ${condition} ${past} order by ${order} limit ?`;
    const bounds = [...values, ...after];
    const sizes = large && (await from.tuples<[number]>(page(`octet_length(${large})`), [...bounds, PAGE_ROWS]));
    const count = sizes ? countThatFit(sizes.flat()) : PAGE_ROWS;
    const records = await from.all<Record<string, Value>>(page("*"), [...bounds, count]);
    const last = records.at(-1);
    if (last === undefined) return;
    await to.insert({ name: table, columns: Object.keys(last) }, records.map(Object.values));
    after = order.map((column) => last[column] ?? null);
  }
}

/** How many of the leading sizes make a page. That is at least one. */
function countThatFit(sizes: readonly number[]): number {
  let bytes = 0;
  const tooMany = sizes.findIndex((size) => {
    bytes += size;
    return bytes > PAGE_BYTES;
  });
  return Math.max(1, tooMany === -1 ? sizes.length : tooMany);
}
