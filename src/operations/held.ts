import { UsageError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import { changeOf } from "../decode/envelope.js";
import type { RowRef } from "../model/link.js";
import type { Transport } from "../model/message.js";
import type { QuarantineReason, Reason } from "../model/problem.js";
import { wordsFor } from "../model/problem.js";
import { type HeldEvent, outcomeOf } from "../ownership/held-event.js";
import { audit } from "../state/audit.js";
import { findSplitTables, groupHeld, type HeldFilter, markForDiscard, readHeld } from "../state/held.js";
import { addIntent } from "../state/intents.js";
import { interruptRouters } from "../state/meta.js";
import { readSources, sourceIdOf } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import { type Json, parseExact } from "../values/json.js";
import { canonical, storable, unquoted } from "../values/key.js";
import { type Control, isoTime, selectSources, shellWord } from "./control.js";

export type HeldKind = "parked" | "quarantined";

const COMMANDS: Readonly<Record<HeldKind, string>> = { parked: "parked", quarantined: "quarantine" };

/** A parked or quarantined event, as users see it. */
export interface HeldRecord {
  readonly id: string;
  readonly reason: Reason;
  readonly detail: string;
  readonly retryable?: true;
  readonly waiting_for?: RowRef;
  readonly source: string;
  readonly source_account_id: string | null;
  readonly store_guid: string | null;
  readonly table: string | null;
  readonly key: string | null;
  /** May hold `Digits`, so write it with `stringifyExact`. */
  readonly position: Json;
  readonly transport: Transport;
  readonly received_at: string | null;
  readonly body: string;
}

export interface Selection {
  /** Left out, both. */
  readonly kind?: HeldKind;
  readonly ids?: readonly string[];
  readonly source?: string;
  readonly reason?: Reason;
  readonly table?: string;
  readonly account?: string;
  readonly store?: string;
  /** The id of a root cause, from `status`. */
  readonly cause?: string;
}

export function recordOf(event: HeldEvent, source: string): HeldRecord {
  const { reason, problem, store, waitingFor } = event.why;
  const change = changeOf(event.message);
  return {
    id: String(event.id),
    reason,
    detail: wordsFor(problem),
    ...(waitingFor && { retryable: true, waiting_for: waitingFor }),
    source,
    source_account_id: event.account || null,
    store_guid: store,
    table: event.table,
    key: event.key,
    position: change ? parseExact(change.coordinates.position) : null,
    transport: event.message.transport,
    received_at: isoTime(event.receivedAt),
    body: event.message.body,
  };
}

function parseId(id: string): number {
  if (!/^\d{1,15}$/.test(id)) throw new UsageError(`"${id}" is not an id. Take one from the list.`);
  return Number(id);
}

function filterOf({ kind, ids, reason, table, account, store, cause }: Selection): HeldFilter {
  return {
    parked: kind && kind === "parked",
    ids: ids?.map(parseId),
    reasons: reason && [reason],
    table: table && storable(unquoted(table)),
    account: account && storable(unquoted(account)),
    store: store && canonical(unquoted(store)),
    causeId: cause === undefined ? undefined : parseId(cause),
  };
}

/** Streams held events in the order they arrived, starting after the id `after`. */
export async function* listHeld(
  { config, state }: Control,
  selection: Selection,
  { after = "0", limit = Infinity }: { readonly after?: string; readonly limit?: number } = {},
): AsyncGenerator<HeldRecord> {
  let left = limit;
  for (const source of await selectSources(state, config, selection.source)) {
    const filter = { ...filterOf(selection), sourceId: source.id };
    for (let last: number | undefined = parseId(after); last !== undefined && left > 0; ) {
      const page = await readHeld(state, filter, last, Math.min(left, 500));
      for (const event of page) yield recordOf(event, source.name);
      left -= page.length;
      last = page.at(-1)?.id;
    }
  }
}

export async function showHeld({ state }: Control, id: string, kind?: HeldKind): Promise<HeldRecord> {
  const event = await requireHeld(state, id, kind);
  return recordOf(event, (await readSources(state))[sourceIdOf(event.id)]?.name ?? "");
}

async function requireHeld(sql: Sql, id: string, kind: HeldKind | undefined): Promise<HeldEvent> {
  const [event] = await readHeld(sql, { ids: [parseId(id)] }, 0, 1);
  if (event === undefined) {
    throw new UsageError(`No ${kind ?? "held"} event has the id ${id}. It may have been released: list them again.`);
  }
  const found = outcomeOf(event.why);
  if (kind === undefined || kind === found) return event;
  throw new UsageError(`Event ${id} is ${found}, not ${kind}. See "tenant-cdc ${COMMANDS[found]} show ${id}".`);
}

async function requireIds(sql: Sql, { kind, ids = [] }: Selection): Promise<void> {
  for (const id of ids) await requireHeld(sql, id, kind);
}

/**
 * Until a table is configured, its events have no known rows. If a discard took the event that moves a row and left the
 * one that creates it, the row would later be routed to the store that it has left.
 */
async function refuseSplitTable(sql: Sql, { tables }: Config, sourceId: number): Promise<void> {
  const split = await findSplitTables(sql, sourceId);
  const table = split.find((one) => one.reason === "unknown_table" || !tables.has(one.table))?.table;
  if (table === undefined) return;
  throw new UsageError(
    `Earlier events of the unknown table ${table} would stay, and those to discard may replace them. Configure the ` +
      `table first, or discard them all with "tenant-cdc quarantine discard --table ${shellWord(table)}".`,
  );
}

/** Marks the events that are selected now, and gives their number. The router removes them. */
export function discardHeld({ config, state, actor }: Control, selection: Selection): Promise<number> {
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    await requireIds(sql, selection);
    let events = 0;
    for (const { id: sourceId } of await selectSources(sql, config, selection.source)) {
      const marked = await markForDiscard(sql, { ...filterOf(selection), sourceId });
      if (marked > 0) await refuseSplitTable(sql, config, sourceId);
      if (marked > 0) await addIntent(sql, sourceId, { kind: "discard" });
      events += marked;
    }
    const command = COMMANDS[selection.kind ?? "quarantined"];
    if (events > 0) await audit(sql, actor, `${command} discard`, { ...selection, kind: undefined, events });
    return events;
  });
}

/**
 * Has quarantined events decoded and resolved again, and gives the number selected. All that share a reason with them
 * go along, since replaying some of a row's events without the others could route one that is not its newest.
 */
export function replayHeld({ config, state }: Control, selection: Omit<Selection, "kind">): Promise<number> {
  const quarantined: Selection = { ...selection, kind: "quarantined" };
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    await requireIds(sql, quarantined);
    let events = 0;
    for (const { id: sourceId } of await selectSources(sql, config, selection.source)) {
      const groups = await groupHeld(sql, { ...filterOf(quarantined), sourceId });
      const reasons = groups.flatMap(({ reason }): QuarantineReason[] => (reason === "missing_parent" ? [] : [reason]));
      if (reasons.length > 0) await addIntent(sql, sourceId, { kind: "replay", reasons: [...new Set(reasons)] });
      for (const group of groups) events += group.events;
    }
    return events;
  });
}
