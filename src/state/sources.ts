import { IDS_PER_SOURCE, noCounts, type Progress } from "../rows/catalog.js";
import { clock, one, type Sql, type Value } from "./sql.js";

export function idRange(sourceId: number): [after: number, before: number] {
  return [sourceId * IDS_PER_SOURCE, (sourceId + 1) * IDS_PER_SOURCE];
}

export function sourceIdOf(id: number): number {
  return Math.floor(id / IDS_PER_SOURCE);
}

export interface SourceRecord {
  readonly id: number;
  readonly name: string;
  readonly turn: number;
  /** The part of the configuration that the source last ran with, as JSON. */
  readonly setup: string;
  /** The process that routes the source, or null if none has been heard from of late. */
  readonly router: string | null;
  readonly polled_at: number | null;
  readonly error: string | null;
  readonly progress: Progress;
}

/** A process that is silent for longer is taken to have gone. */
export const HEARD_WITHIN_MS = 12_000;

export async function readSources(sql: Sql): Promise<SourceRecord[]> {
  const records = await sql.all<Omit<SourceRecord, "progress"> & { progress: string }>(
    `select id, name, turn, setup, case when seen_at > ${clock(sql)} - ${HEARD_WITHIN_MS} then router end as router,
       polled_at, error, progress from sources order by id`,
  );
  return records.map((record) => ({ ...record, progress: JSON.parse(record.progress) }));
}

export async function readSource(sql: Sql, name: string): Promise<SourceRecord | undefined> {
  return (await readSources(sql)).find((source) => source.name === name);
}

/** Call it after `interruptRouters`, which keeps others from taking the same id. */
export async function addSource(sql: Sql, name: string, setup: string): Promise<void> {
  const id = (await readSources(sql)).length;
  const progress: Progress = {
    cursor: null,
    nextId: idRange(id)[0] + 1,
    // A row stores its arrival as the distance from its id, which is short if the two start together.
    nextArrival: idRange(id)[0] + 1,
    counts: noCounts(),
    agenda: [],
    revision: 0,
    lastIntent: 0,
    lastEventAt: null,
    routedAt: 0,
    clockLead: 0,
    lastRetraction: 0,
    retractFrom: [],
    lastOrder: 0,
    holdersKnownFrom: 0,
    expiry: null,
  };
  await sql.run("insert into sources (id, name, setup, progress) values (?, ?, ?, ?)", [
    id,
    name,
    setup,
    JSON.stringify(progress),
  ]);
}

export async function saveSetup(sql: Sql, sourceId: number, setup: string): Promise<void> {
  await sql.run("update sources set setup = ?, outlines = outlines + 1 where id = ?", [setup, sourceId]);
}

/** Makes a process the source's router, and fences the one before it. */
export async function takeSource(sql: Sql, name: string, router: string): Promise<void> {
  const text = `update sources set router = ?, turn = turn + 1, seen_at = ${clock(sql)} where name = ?`;
  await sql.run(text, [router, name]);
}

export interface Pulse {
  readonly polledAt: number | null;
  readonly error: string | null;
}

function pulseValues({ polledAt, error }: Pulse): Value[] {
  // PostgreSQL refuses a NUL, and an error may quote any text.
  return [polledAt, error?.replaceAll("\0", "\\0") ?? null];
}

export async function savePulse(sql: Sql, name: string, router: string, pulse: Pulse): Promise<void> {
  // A commit counts as a pulse. One that waited behind a frozen commit would show a frozen router as alive.
  const lock = sql.dialect === "postgres" ? "for update skip locked" : "";
  await sql.run(
    `update sources set seen_at = ${clock(sql)}, polled_at = coalesce(?, polled_at), error = ?
     where id = (select id from sources where name = ? and router = ? ${lock})`,
    [...pulseValues(pulse), name, router],
  );
}

export async function releaseSource(sql: Sql, name: string, router: string, pulse: Pulse): Promise<void> {
  await sql.run(
    `update sources set router = null, polled_at = coalesce(?, polled_at), error = ?
     where name = ? and router = ?`,
    [...pulseValues(pulse), name, router],
  );
}

/** Undefined if the source has another router by now. */
export async function readTurn(sql: Sql, sourceId: number, router: string): Promise<number | undefined> {
  const text = "select turn from sources where id = ? and router = ?";
  return (await one<{ turn: number }>(sql, text, [sourceId, router]))?.turn;
}

/** The fence: the first write of a window's commit. False if the turn has moved since the window began. */
export async function raiseTurn(sql: Sql, sourceId: number, turn: number): Promise<boolean> {
  return (await sql.run("update sources set turn = turn + 1 where id = ? and turn = ?", [sourceId, turn])) === 1;
}

/** For a source that is being opened, before its router has a window. False if it has another router by now. */
export async function saveCursor(sql: Sql, record: SourceRecord, router: string, cursor: string): Promise<boolean> {
  record.progress.cursor = cursor;
  const text = "update sources set progress = ? where id = ? and router = ?";
  return (await sql.run(text, [JSON.stringify(record.progress), record.id, router])) === 1;
}

export async function saveProgress(sql: Sql, sourceId: number, progress: string): Promise<void> {
  const text = `update sources set progress = ?, seen_at = ${clock(sql)} where id = ?`;
  await sql.run(text, [progress, sourceId]);
}
