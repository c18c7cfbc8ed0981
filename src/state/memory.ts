import { type Cause, kept, Memory, type Name, type Scope } from "../rows/catalog.js";
import { type Drift, noFacts } from "../rows/table-facts.js";
import { thinTimeline } from "../rows/timeline.js";
import { idRange, type SourceRecord } from "./sources.js";
import { type BulkTable, replacing, type Sql, type Value } from "./sql.js";

const NAMES: BulkTable = { name: "names", columns: ["id", "text"] };
const ACCOUNTS: BulkTable = {
  name: "accounts",
  columns: ["id", "name", "pinned_schema", "sample", "snapshot_floor", "generations", "clock_overlap"],
};
const SCOPES: BulkTable = {
  name: "scopes",
  columns: ["id", "account_id", "table_name", "schemas", "floor", "last_deletes", "facts", "drift", "timeline"],
};
const TIMELINES: BulkTable = { name: "scopes", columns: ["id", "account_id", "table_name", "timeline"] };
const CAUSES: BulkTable = {
  name: "causes",
  columns: ["id", "reason", "account", "store", "table_name", "detail", "events", "since"],
};
const CAUSE_COLUMNS = 'id, reason, account, store, table_name as "table", detail, events, since';

export async function readMemory(sql: Sql, source: SourceRecord): Promise<Memory> {
  const memory = new Memory(source.name, source.id, source.progress);
  const own = "where id > ? and id < ? order by id";
  const range = idRange(source.id);
  const read = <T extends Value[]>({ name, columns }: BulkTable): Promise<T[]> =>
    sql.tuples<T>(`select ${columns.join(", ")} from ${name} ${own}`, range);

  // Each is read before what it refers to, so that a running router cannot get in between.
  const scopes = await read<[number, number, string, ...(string | null)[]]>(SCOPES);
  const accounts = await read<[number, string, string, string | null, string | null, string, string]>(ACCOUNTS);
  for (const [id, name, pinned, sample, snapshotFloor, generations, overlap] of accounts) {
    memory.accounts.set(name, {
      id,
      name,
      schema: JSON.parse(pinned),
      sample,
      snapshotFloor,
      generations: JSON.parse(generations),
      clockOverlap: JSON.parse(overlap),
    });
  }
  const accountsById = new Map([...memory.accounts.values()].map((account) => [account.id, account]));
  for (const [id, accountId, table, ...texts] of scopes) {
    const account = accountsById.get(accountId);
    if (account === undefined) continue;
    const [schemas, floor, lastDeletes, facts, drift, points] = texts.map((text) => JSON.parse(text ?? "null"));
    memory.addScope({
      id,
      account,
      table,
      schemas,
      floor,
      lastDeletes,
      facts: { ...noFacts(), ...facts },
      drift: drift ?? [],
      timeline: (points ?? []).map(([rank, time]: [string | null, number]) => ({ rank, time })),
    });
  }
  for (const name of await sql.all<Name>(`select id, text from names ${own}`, range)) memory.addName(name);
  for (const cause of await sql.all<Cause>(`select ${CAUSE_COLUMNS} from causes ${own}`, range)) memory.addCause(cause);
  return memory;
}

/** Call it after the rows are written, as writing them may add names. */
export async function writeMemory(sql: Sql, { changed }: Memory): Promise<void> {
  const save = async <T>(table: BulkTable, records: Set<T>, toRow: (record: T) => Value[]): Promise<void> => {
    await sql.insert(table, [...records].map(toRow), replacing("id", table.columns.slice(1)));
    records.clear();
  };
  const json = JSON.stringify;
  for (const scope of changed.scopes) scope.lastDeletes = kept(scope.lastDeletes);
  const timelineOf = (scope: Scope): string => json(thinTimeline(scope).map(({ rank, time }) => [rank, time]));
  for (const scope of changed.scopes) changed.timelines.delete(scope);
  await save(NAMES, changed.names, ({ id, text }) => [id, text]);
  await save(ACCOUNTS, changed.accounts, (a) => [
    a.id,
    a.name,
    json(a.schema),
    a.sample,
    a.snapshotFloor,
    json(a.generations),
    json(a.clockOverlap),
  ]);
  await save(SCOPES, changed.scopes, (s) => [
    s.id,
    s.account.id,
    s.table,
    json(s.schemas),
    json(s.floor),
    json(s.lastDeletes),
    json(s.facts),
    s.drift.length > 0 ? json(s.drift) : null,
    timelineOf(s),
  ]);
  await save(TIMELINES, changed.timelines, (s) => [s.id, s.account.id, s.table, timelineOf(s)]);
  await save(CAUSES, changed.causes, (c) => [c.id, c.reason, c.account, c.store, c.table, c.detail, c.events, c.since]);
}

/** For scopes that are to take another schema's events, which a truncate of the old one must not delete. */
export async function resetScopes(sql: Sql, ids: readonly number[]): Promise<void> {
  await sql.run(
    `update scopes set schemas = '[]', floor = 'null', last_deletes = '[]', facts = null, drift = null, timeline = null
     where id in (?*)`,
    [ids],
  );
}

export interface ScopeDrift {
  readonly scopeId: number;
  readonly table: string;
  readonly drift: readonly Drift[];
}

export async function readDrift(sql: Sql): Promise<ScopeDrift[]> {
  const text = "select id, table_name, drift from scopes where drift is not null order by id";
  const records = await sql.tuples<[number, string, string]>(text);
  return records.map(([scopeId, table, drift]) => ({ scopeId, table, drift: JSON.parse(drift) }));
}

/** The causes that hold events now, those that hold most first. */
export function readCauses(sql: Sql, limit: number = Number.MAX_SAFE_INTEGER): Promise<Cause[]> {
  return sql.all<Cause>(`select ${CAUSE_COLUMNS} from causes where events > 0 order by events desc, id limit ?`, [
    limit,
  ]);
}
