import { groupBy } from "../base/group-by.js";
import type { Deletion } from "../model/history.js";
import type { Message } from "../model/message.js";
import type { Problem, Reason } from "../model/problem.js";
import type { Changes } from "../ownership/changes.js";
import { type HeldEvent, outcomeOf, type Why } from "../ownership/held-event.js";
import { idsWithin } from "./inbox.js";
import { idRange } from "./sources.js";
import type { Write } from "./sql.js";
import { type BulkTable, encodedLater, forAny, one, type Parameter, type Sql, type Value } from "./sql.js";

const WHY = ["parked", "reason", "store", "why"];
const HELD: BulkTable = {
  name: "held_events",
  columns: [...WHY, "id", "row_id", "cause_id", "account", "table_name", "commit_time", "received_at", "about", "body"],
};
const SMALL_CAUSE = 10_000;
const MAX_PAGE_BYTES = 16 * 1024 * 1024;

type About = [
  key: string | null,
  snapshotFloor: string | null,
  inherited: string | null,
  message: Omit<Message, "body"> & { readonly body?: string },
  arrival: number,
  follows?: Deletion,
];

interface HeldRecord {
  readonly id: number;
  readonly row_id: number | null;
  readonly cause_id: number | null;
  readonly reason: Reason;
  readonly store: string | null;
  readonly why: string;
  readonly account: string | null;
  readonly table_name: string | null;
  readonly commit_time: number | null;
  readonly received_at: number;
  readonly about: string;
  readonly body: string;
}

type StoredWhy = [Problem, parentTable?: string, parentKey?: string];

function whyValues(why: Why): Value[] {
  const { reason, store, problem, waitingFor } = why;
  const stored: StoredWhy = waitingFor === null ? [problem] : [problem, waitingFor.table, waitingFor.key];
  return [outcomeOf(why) === "parked" ? 1 : 0, reason, store, JSON.stringify(stored)];
}

function toValues(event: HeldEvent): Value[] {
  const { body, transport, key, attributes, unreadable, outline } = event.message;
  // Neither database keeps a NUL or half a surrogate pair in text, but both keep their JSON escapes.
  const escaped = body.includes("\0") || !body.isWellFormed();
  const message = { transport, key, attributes, unreadable, outline, body: escaped ? body : undefined };
  const about: About = [event.key, event.snapshotFloor, event.inherited, message, event.arrival];
  if (event.follows !== undefined) about.push(event.follows);
  const { id, rowId, causeId, account, table, commitTime, receivedAt } = event;
  const values = whyValues(event.why);
  values.push(id, rowId, causeId, account, table, commitTime, receivedAt, JSON.stringify(about), escaped ? "" : body);
  return values;
}

function toEvent(record: HeldRecord): HeldEvent {
  const [problem, table, parentKey = ""]: StoredWhy = JSON.parse(record.why);
  const waitingFor = table === undefined ? null : { table, key: parentKey };
  const [key, snapshotFloor, inherited, message, arrival, follows]: About = JSON.parse(record.about);
  return {
    id: record.id,
    arrival,
    rowId: record.row_id,
    causeId: record.cause_id,
    why: { reason: record.reason, problem, store: record.store, waitingFor },
    account: record.account,
    table: record.table_name,
    key,
    commitTime: record.commit_time,
    snapshotFloor,
    inherited,
    follows,
    receivedAt: record.received_at,
    message: { body: record.body, ...message },
  };
}

export function heldWrites({ removedHeld, releasedRows, rows, newUnfolded }: Changes): Write[] {
  const folded = "row_id in (?*) and cause_id is null";
  const concerned = rows.filter(({ newWhy, newHeld }) => newWhy !== null || newHeld !== null);
  const retried = concerned.flatMap(({ id, newWhy, hasStoredHeld }) =>
    newWhy && hasStoredHeld ? { id, values: whyValues(newWhy) } : [],
  );
  const assignments = WHY.map((column) => `${column} = ?`).join(", ");
  const added = [...newUnfolded, ...concerned.flatMap((row) => row.newHeld ?? [])].sort((a, b) => a.id - b.id);
  return [
    ...forAny("delete from held_events where id in (?*)", removedHeld),
    ...forAny(`delete from held_events where ${folded}`, releasedRows),
    ...[...groupBy(retried, ({ values }) => values.join()).values()].flatMap((some) =>
      forAny(
        `update held_events set ${assignments} where ${folded}`,
        ...(some[0]?.values ?? []),
        some.map(({ id }) => id),
      ),
    ),
    { table: HELD, rows: encodedLater(added, toValues) },
  ];
}

export interface HeldFilter {
  readonly parked?: boolean;
  readonly ids?: readonly number[];
  readonly sourceId?: number;
  readonly reasons?: readonly Reason[];
  readonly table?: string;
  readonly account?: string;
  readonly store?: string;
  readonly rowId?: number;
  readonly rowIds?: readonly number[];
  /** The root cause. */
  readonly causeId?: number;
  readonly unfolded?: true;
  readonly discarding?: true;
}

/** An event that is folded into its row has the row's cause. */
const ROOT_CAUSE = "coalesce(cause_id, (select r.cause_id from source_rows r where r.id = held_events.row_id))";

export async function readRootCauseId(sql: Sql, eventId: number): Promise<number | null> {
  return (
    (await sql.tuples<[number | null]>(`select ${ROOT_CAUSE} from held_events where id = ?`, [eventId]))[0]?.[0] ?? null
  );
}

function whereOf(filter: HeldFilter, after: number): [where: string, parameters: Parameter[]] {
  const [first, last] = filter.sourceId === undefined ? [0, Number.MAX_SAFE_INTEGER] : idRange(filter.sourceId);
  const conditions: [string, Parameter | undefined][] = [
    ["id > ?", Math.max(first, after)],
    ["id < ?", last],
    ["parked = ?", filter.parked === undefined ? undefined : Number(filter.parked)],
    ["id in (?*)", filter.ids],
    ["reason in (?*)", filter.reasons],
    ["table_name = ?", filter.table],
    ["account = ?", filter.account],
    ["store = ?", filter.store],
    ["row_id = ?", filter.rowId],
    ["row_id in (?*)", filter.rowIds],
    [`${ROOT_CAUSE} = ?`, filter.causeId],
    ["cause_id + 0 > ?", filter.unfolded && 0],
    ["discarding = ?", filter.discarding && 1],
  ];
  const used = conditions.flatMap(([text, value]) => (value === undefined ? [] : [{ text, value }]));
  return [used.map(({ text }) => text).join(" and "), used.map(({ value }) => value)];
}

/** A scan soon meets the events of a large cause. Those of a small one are looked up. */
async function idsOfSmallCause(sql: Sql, { causeId }: HeldFilter): Promise<number[] | undefined> {
  if (causeId === undefined) return undefined;
  const ids = await sql.tuples<[number]>(
    `select id from held_events where cause_id = ? union all
     select h.id from source_rows r cross join held_events h where h.row_id = r.id and r.cause_id = ? limit ?`,
    [causeId, causeId, SMALL_CAUSE + 1],
  );
  return ids.length > SMALL_CAUSE ? undefined : ids.flat();
}

/** The next held events in transport order: up to `limit`, and fewer if their bodies are large. */
export async function readHeld(sql: Sql, filter: HeldFilter, after: number, limit: number): Promise<HeldEvent[]> {
  const [where, parameters] = whereOf({ ...filter, ids: filter.ids ?? (await idsOfSmallCause(sql, filter)) }, after);
  const sizes = await sql.tuples<[number, number]>(
    `select id, octet_length(body) + octet_length(about) from held_events where ${where} order by id limit ?`,
    [...parameters, limit],
  );
  if (sizes.length === 0) return [];
  const text = `select ${HELD.columns.join(", ")} from held_events where id in (?*) order by id`;
  return (await sql.all<HeldRecord>(text, [idsWithin(sizes, MAX_PAGE_BYTES)])).map(toEvent);
}

export interface HeldGroup {
  /** One of the group's ids, which tells its source. */
  readonly id: number;
  readonly account: string | null;
  readonly reason: Reason;
  readonly events: number;
  readonly earliest_commit: number | null;
}

/** Counts one source's held events, by account and reason. */
export function groupHeld(sql: Sql, filter: HeldFilter & { readonly sourceId: number }): Promise<HeldGroup[]> {
  const [where, parameters] = whereOf(filter, 0);
  return sql.all<HeldGroup>(
    `select min(id) as id, account, reason, count(*) as events, min(commit_time) as earliest_commit
     from held_events where ${where} group by account, reason`,
    parameters,
  );
}

/** Fixes which events a discard takes, so that none that is held later goes with them. */
export function markForDiscard(sql: Sql, filter: HeldFilter): Promise<number> {
  const [where, parameters] = whereOf(filter, 0);
  return sql.run(`update held_events set discarding = 1 where ${where}`, parameters);
}

/** Marks for a discard the folded events of these scopes that a delete has come after. Gives how many. */
export function markDeletedVersions(sql: Sql, scopes: readonly number[]): Promise<number> {
  const rows = "select id from source_rows where scope_id in (?*) and store_id >= 0";
  // `follows` is the last item of `about`, and no other that can be last is an object.
  const lastCreates = `select row_id, max(id) as id from held_events
    where row_id in (${rows}) and about like '%}]' group by row_id`;
  return sql.run(
    `update held_events set discarding = 1 where cause_id is null and (row_id in (${rows} and held_image is null) or id in (
       select earlier.id from (${lastCreates}) as created
       join held_events earlier on earlier.row_id = created.row_id and earlier.id < created.id))`,
    [scopes, scopes],
  );
}

/** The tables of which a discard takes an event whose row is unknown, and leaves an earlier `unknown_table` event. */
export function findSplitTables(sql: Sql, sourceId: number): Promise<{ table: string; reason: Reason }[]> {
  return sql.all(
    `select table_name as "table", max(case when discarding = 1 then reason end) as reason from held_events
     where id > ? and id < ? and parked = 0 and row_id is null and table_name is not null group by account, table_name
     having max(case when discarding = 1 then id end) > min(case when discarding = 0 and reason = 'unknown_table' then id end)`,
    idRange(sourceId),
  );
}

export async function oldestHeldAt(sql: Sql, sourceId: number): Promise<number | null> {
  const text = "select received_at from held_events where id > ? and id < ? order by id limit 1";
  return (await one<{ received_at: number }>(sql, text, idRange(sourceId)))?.received_at ?? null;
}

/** The held events of these tables, or of none that is known, from which no key could be read. */
export async function countUnattributed(sql: Sql, tables: readonly string[]): Promise<number> {
  // The key is the first item of `about`.
  const text = `select count(*) from held_events where cause_id is not null and row_id is null
    and (table_name is null or table_name in (?*)) and about like '[null,%'`;
  return (await sql.tuples<[number]>(text, [tables]))[0]?.[0] ?? 0;
}
