import { setTimeout } from "node:timers/promises";
import { codeOf } from "../../base/errors.js";
import type { Cursor } from "./cursor.js";
import { lsnNumber, lsnText } from "./positions.js";
import { readSlot, type Server, type Slot } from "./server.js";
import type { Session } from "./session.js";

const CREATE_TIMEOUT_MS = 30_000;

/** Whose log a server has, and where that ends. */
export interface History {
  readonly system: string;
  readonly timeline: number;
  readonly end: bigint;
}

/** Takes a replication session. */
export async function readHistory(session: Session): Promise<History> {
  const found = await session.row<{ systemid: string; timeline: number | string; xlogpos: string }>("IDENTIFY_SYSTEM");
  const [high = "", low = ""] = found.xlogpos.split("/");
  return { system: found.systemid, timeline: Number(found.timeline), end: BigInt(`0x${high}${low.padStart(8, "0")}`) };
}

/** Why a source may not make a slot of this name, or replace it. */
export function refusalOf(source: string, cursor: Cursor | undefined, { name, slot }: Server): string | undefined {
  if (slot === null) return undefined;
  const rename = `give sources.${source} another name under slot`;
  if (!slot.isHere) return `Another database of the server has a slot named ${name}, so ${rename}.`;
  if (cursor?.plan.slot === name) return undefined;
  return (
    `The slot ${name} exists, and this state did not make it. If Debezium or another installation reads it, ${rename}. ` +
    `If nothing needs it any more, run "tenant-cdc sources release ${source}".`
  );
}

function causeOfLoss({ lsn, plan }: Cursor, { name, slot, publication }: Server, log: History): string | undefined {
  if (plan.history === null) return undefined;
  if (plan.slot !== name)
    return `The source has read the slot ${plan.slot}, which still holds log until it is dropped, and now names ${name}`;
  if (plan.history.system !== log.system) return "The source has read another server";
  if (plan.history.timeline !== log.timeline || log.end < lsn) return "The server has failed over, or been restored";
  if (slot === null) return `The slot ${name} is gone`;
  if (slot.isInvalid) return `The server has given up the slot ${name}, as it does past max_slot_wal_keep_size`;
  if (plan.history.publication !== publication?.oid) return `The publication ${name} was dropped`;
  const confirmed = BigInt(slot.confirmed ?? 0);
  if (confirmed <= lsn) return undefined;
  return `The slot ${name} is at ${lsnText(confirmed)}, ahead of the state at ${lsnText(lsn)}, as when the state is restored from a backup`;
}

/** If the stream cannot go on from a cursor, says why and what to do. */
export function lossOf(source: string, cursor: Cursor, server: Server, log: History): string | undefined {
  const cause = causeOfLoss(cursor, server, log);
  return (
    cause &&
    `${cause}, so changes may be lost. Run "tenant-cdc snapshot ${source}" to read every table again, and then "tenant-cdc run".`
  );
}

/** A connection that has just ended keeps its slot for a moment, and one of a frozen process until the server times it out. */
export async function waitUntilFree(session: Session, name: string, waitMs: number): Promise<Slot | null> {
  for (const deadline = Date.now() + waitMs; ; await setTimeout(50)) {
    const slot = await readSlot(session, name);
    if (!slot?.isActive || Date.now() > deadline) return slot;
  }
}

export async function dropSlot(session: Session, name: string): Promise<void> {
  await session.rows("select pg_drop_replication_slot($1)", [name]);
}

/** Gives the position from which the slot has every commit. */
export async function createSlot(session: Session, name: string, signal: AbortSignal): Promise<bigint> {
  const giveUp = (): Promise<void> => session.close();
  signal.addEventListener("abort", giveUp);
  try {
    // The server waits for the transactions that are open, and does so as for a lock.
    await session.run(`begin; set local lock_timeout = 0; set local statement_timeout = ${CREATE_TIMEOUT_MS}`);
    const create = `select ${lsnNumber("lsn")} as lsn from pg_create_logical_replication_slot($1, 'pgoutput')`;
    const { lsn } = await session.row<{ lsn: string }>(create, [name]);
    await session.run("commit");
    return BigInt(lsn);
  } catch (error) {
    if (codeOf(error) !== "57014") throw error;
    throw new Error(
      `The slot ${name} cannot be made while a transaction that has written stays open. Wait for it, or find it with: ` +
        "SELECT pid, xact_start FROM pg_stat_activity WHERE backend_xid IS NOT NULL;",
    );
  } finally {
    signal.removeEventListener("abort", giveUp);
  }
}
