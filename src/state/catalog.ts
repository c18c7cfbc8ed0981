import { type Cause, copyOutOfChunk, SourceCatalog } from "../rows/catalog.js";
import type { Listener, Scope } from "../rows/scope.js";
import { type Drift, noFacts, type TableFacts } from "../rows/table-facts.js";
import { thinTimeline } from "../rows/timeline.js";
import { idRange, type SourceRecord } from "./sources.js";
import type { Parameter, Write } from "./sql.js";
import { type BulkTable, replacing, type Sql, type Value } from "./sql.js";

const NAMES: BulkTable = { name: "names", columns: ["id", "text"] };
const ACCOUNTS: BulkTable = {
  name: "accounts",
  columns: [
    "id",
    "name",
    "pinned_schema",
    "sample",
    "snapshot_floor",
    "generations",
    "clock_overlap",
    "newest",
    "audience",
  ],
};
const NEWEST: BulkTable = { name: "accounts", columns: ["id", "name", "generations", "newest"] };
const SCOPES: BulkTable = {
  name: "scopes",
  columns: ["id", "account_id", "table_name", "schemas", "floor", "last_deletes", "facts", "drift", "timeline"],
};
const TIMELINES: BulkTable = { name: "scopes", columns: ["id", "account_id", "table_name", "timeline"] };
const CAUSES: BulkTable = {
  name: "causes",
  columns: ["id", "reason", "account", "store", "table_name", "problem", "events", "since"],
};
const CAUSE_COLUMNS = 'id, reason, account, store, table_name as "table", problem, events, since';

async function selectCauses(sql: Sql, rest: string, parameters: readonly Parameter[]): Promise<Cause[]> {
  const records = await sql.all<Omit<Cause, "problem"> & { problem: string }>(
    `select ${CAUSE_COLUMNS} from causes ${rest}`,
    parameters,
  );
  return records.map((record) => ({ ...record, problem: JSON.parse(record.problem) }));
}

export async function readCatalog(sql: Sql, source: SourceRecord): Promise<SourceCatalog> {
  const catalog = new SourceCatalog(source.name, source.id, source.progress);
  const own = "where id > ? and id < ? order by id";
  const range = idRange(source.id);
  const read = <T extends Value[]>({ name, columns }: BulkTable): Promise<T[]> =>
    sql.tuples<T>(`select ${columns.join(", ")} from ${name} ${own}`, range);

  // Each is read before what it refers to, so that a running router cannot get in between.
  const scopes = await read<[number, number, string, ...(string | null)[]]>(SCOPES);
  const accounts =
    await read<[number, string, string, string | null, string | null, string, string, string, string]>(ACCOUNTS);
  for (const [id, name, pinned, sample, snapshotFloor, generations, overlap, newest, audience] of accounts) {
    const listeners: [string, Listener][] | null = JSON.parse(audience);
    catalog.accounts.set(name, {
      id,
      name,
      schema: JSON.parse(pinned),
      sample,
      snapshotFloor,
      generations: JSON.parse(generations),
      clockOverlap: JSON.parse(overlap),
      newest: JSON.parse(newest),
      audience: listeners && new Map(listeners),
    });
  }
  const accountsById = new Map([...catalog.accounts.values()].map((account) => [account.id, account]));
  for (const [id, accountId, table, ...texts] of scopes) {
    const account = accountsById.get(accountId);
    if (account === undefined) continue;
    const [schemas, floor, lastDeletes, facts, drift, points] = texts.map((text) => JSON.parse(text ?? "null"));
    catalog.addScope({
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
  for (const [id, text] of await read<[number, string]>(NAMES)) catalog.addName({ id, text });
  for (const cause of await selectCauses(sql, own, range)) catalog.addCause(cause);
  return catalog;
}

/** What stores all that has changed since the last call. */
export function catalogWrites({ changed }: SourceCatalog): Write[] {
  const save = <T>(table: BulkTable, records: Set<T>, toRow: (record: T) => Value[]): Write => {
    const rows = [...records].map(toRow);
    records.clear();
    return { table, rows, onConflict: replacing("id", table.columns.slice(1)) };
  };
  const json = JSON.stringify;
  for (const scope of changed.scopes) scope.lastDeletes = copyOutOfChunk(scope.lastDeletes);
  const timelineOf = (scope: Scope): string => json(thinTimeline(scope).map(({ rank, time }) => [rank, time]));
  for (const scope of changed.scopes) changed.timelines.delete(scope);
  for (const account of changed.accounts) changed.newest.delete(account);
  return [
    save(NAMES, changed.names, ({ id, text }) => [id, text]),
    save(ACCOUNTS, changed.accounts, (a) => [
      a.id,
      a.name,
      json(a.schema),
      a.sample,
      a.snapshotFloor,
      json(a.generations),
      json(a.clockOverlap),
      json(a.newest),
      json(a.audience && [...a.audience]),
    ]),
    save(NEWEST, changed.newest, (a) => [a.id, a.name, json(a.generations), json(a.newest)]),
    save(SCOPES, changed.scopes, (s) => [
      s.id,
      s.account.id,
      s.table,
      json(s.schemas),
      json(s.floor),
      json(s.lastDeletes),
      json(s.facts),
      s.drift.length > 0 ? json(s.drift) : null,
      timelineOf(s),
    ]),
    save(TIMELINES, changed.timelines, (s) => [s.id, s.account.id, s.table, timelineOf(s)]),
    save(CAUSES, changed.causes, (c) => [
      c.id,
      c.reason,
      c.account,
      c.store,
      c.table,
      json(c.problem),
      c.events,
      c.since,
    ]),
  ];
}

/** For scopes that are to take another schema's events, which a truncate of the old one must not delete. */
export async function resetScopes(sql: Sql, ids: readonly number[]): Promise<void> {
  await sql.run(
    `update scopes set schemas = '[]', floor = 'null', last_deletes = '[]', facts = null, drift = null, timeline = null
     where id in (?*)`,
    [ids],
  );
}

export async function readTableFacts(sql: Sql): Promise<[scopeId: number, table: string, TableFacts][]> {
  const records = await sql.tuples<[number, string, string]>(
    "select id, table_name, facts from scopes where facts is not null",
  );
  return records.map(([id, table, facts]) => [id, table, { ...noFacts(), ...JSON.parse(facts) }]);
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
  return selectCauses(sql, "where events > 0 order by events desc, id limit ?", [limit]);
}

/** The tables that a source has had events of, or that those events have named. */
export async function readKnownTables(sql: Sql, sourceId: number): Promise<Set<string>> {
  const found = await sql.tuples<[string]>(
    "select distinct table_name from scopes where id > ? and id < ?",
    idRange(sourceId),
  );
  return new Set(found.map(([table]) => table));
}
