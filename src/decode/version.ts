import { flat } from "../base/flat.js";
import type { Version } from "../model/version.js";
import { Digits, type Json, type JsonObject } from "../values/json.js";

export type Op = "c" | "r" | "u" | "d" | "t";

export function isOp(op: Json | undefined): op is Op {
  return op === "c" || op === "u" || op === "d" || op === "r" || op === "t";
}

export interface EventVersion extends Version {
  /**
   * In PostgreSQL a transaction that was open during the initial snapshot has lower positions than the snapshot's
   * rows, though it is newer. So those rows set a floor, to which the first streamed transaction is lifted.
   */
  readonly snapshot: "sets_floor" | "is_lifted" | null;
}

const SEQUENCE = /^\[\s*(?:null|"?(\d{1,20})"?)\s*,\s*(?:null|"?(\d{1,20})"?)\s*\]$/;
const SQL_SERVER_LSN = /^[0-9a-f]{8}:[0-9a-f]{8}:[0-9a-f]{4}$/;

export function versionOf(source: JsonObject, op: Op): EventVersion {
  const time = Number.isSafeInteger(source.ts_ms) ? Number(source.ts_ms) : null;
  const streamed = op === "r" ? 0 : 1;
  const sequence = typeof source.sequence === "string" ? SEQUENCE.exec(source.sequence) : null;
  const lsn = sequence && (digitsOf(source.lsn) ?? sequence[2]);
  if (sequence && lsn) return postgresVersion(op, lsn, sequence[1], source.snapshot === "incremental", time);
  // TiCDC also writes MySQL's fields, with the same empty values in every event.
  const rank =
    tiCdcRank(source, streamed) ??
    mysqlRank(source, streamed) ??
    sqlServerRank(source, streamed) ??
    oracleRank(source, streamed);
  // Some connectors give a snapshot's rows the time 0, which must not make a new snapshot older than everything.
  return { rank, time: rank === null && time === 0 ? null : time, snapshot: null };
}

function tiCdcRank(source: JsonObject, streamed: number): string | null {
  const commit = digitsOf(source.commit_ts);
  return commit === undefined ? null : `t${sortable(commit)}${streamed}`;
}

function mysqlRank(source: JsonObject, streamed: number): string | null {
  const pos = digitsOf(source.pos);
  return typeof source.file !== "string" || pos === undefined ? null : binlogRank(source.file, pos, streamed);
}

/** `row` is left out. It starts again in each statement of a compressed transaction, which all share one `pos`. */
export function binlogRank(file: string, pos: string, streamed: number): string {
  const number = /\.0*(\d{1,20})$/.exec(file)?.[1] ?? "0";
  return flat(`m${sortable(number)}${sortable(pos)}${streamed}`);
}

function sqlServerRank(source: JsonObject, streamed: number): string | null {
  const { commit_lsn: commit, change_lsn: change, event_serial_no: serial } = source;
  if (typeof commit !== "string" || !SQL_SERVER_LSN.test(commit)) return null;
  if (typeof change !== "string" || !SQL_SERVER_LSN.test(change)) return `s${commit}${streamed}`;
  return `s${commit}${streamed}${change}${sortable(digitsOf(serial) ?? "0")}`;
}

/** A snapshot's rows have only the `scn` at which they were read. */
function oracleRank(source: JsonObject, streamed: number): string | null {
  const change = digitsOf(source.scn);
  if (change === undefined) return null;
  return `o${sortable(digitsOf(source.commit_scn) ?? change)}${streamed}${sortable(change)}`;
}

export function postgresVersion(
  op: Op,
  lsn: string,
  previousCommit: string | undefined,
  incremental: boolean,
  time: number | null,
): EventVersion {
  // An lsn says where a change was written. It committed after the previous commit, which may be higher.
  const written = sortable(lsn);
  const floor = previousCommit === undefined ? "" : sortable(previousCommit);
  let committed = written;
  if (floor > written) committed = floor;
  const rank = flat(`p${committed}${op === "r" ? "0" : "1"}${written}${op === "d" ? "0" : "1"}`);
  if (floor !== "" || incremental) return { rank, time, snapshot: null };
  return { rank, time, snapshot: op === "r" ? "sets_floor" : "is_lifted" };
}

export function digitsOf(value: Json | undefined): string | undefined {
  if (typeof value === "number") return Number.isSafeInteger(value) && value >= 0 ? String(value) : undefined;
  const text = value instanceof Digits ? value.text : value;
  return typeof text === "string" && /^(0|[1-9]\d{0,19})$/.test(text) ? text : undefined;
}

/** A letter for the length comes first, so that longer numbers sort later. */
export function sortable(digits: string): string {
  return String.fromCharCode(64 + digits.length) + digits;
}
