import { isObject, type Json, type JsonObject, parseExact, stringifyExact } from "../values/json.js";
import { digitsOf, type EventVersion, type Op, versionOf } from "./version.js";

/** Where an event stands in its source's log. */
export interface Coordinates {
  readonly version: EventVersion;
  /** Debezium's own fields, as JSON. */
  readonly position: string;
  /** The delete and the create of a key change share one. */
  readonly logRecord: string | null;
  /** MySQL's number for a row among those of one statement, which share a position. */
  readonly ordinal: number | null;
  /** Where a snapshot's row stands among those of its table. */
  readonly marker: SnapshotMarker | null;
}

/** `last` ends its table, and `very_last` the whole snapshot. An incremental snapshot shows neither its start nor its end. */
export type SnapshotMarker = "first" | "middle" | "last" | "very_last";

const MARKERS: ReadonlyMap<Json | undefined, SnapshotMarker> = new Map<Json, SnapshotMarker>([
  ["first", "first"],
  ["first_in_data_collection", "first"],
  ["true", "middle"],
  [true, "middle"],
  ["last_in_data_collection", "last"],
  ["last", "very_last"],
]);

export function markerOf(snapshot: Json | undefined): SnapshotMarker | null {
  return snapshot === "false" ? null : (MARKERS.get(snapshot) ?? null);
}

const POSITION_FIELDS: readonly string[] = [
  ...["lsn", "sequence", "txId"],
  ...["file", "pos", "row", "gtid", "server_id"],
  ...["commit_lsn", "change_lsn", "event_serial_no"],
  ...["scn", "commit_scn", "commit_ts"],
  "ts_ms",
];

export function coordinatesOf(source: JsonObject, op: Op): Coordinates {
  return {
    version: versionOf(source, op),
    position: positionOf(source),
    logRecord: logRecordOf(source),
    ordinal: typeof source.row === "number" ? source.row : null,
    marker: markerOf(source.snapshot),
  };
}

function logRecordOf(source: JsonObject): string | null {
  const { file, change_lsn, commit_lsn } = source;
  const lsn = digitsOf(source.lsn);
  if (lsn !== undefined) return lsn;
  if (typeof file === "string" && file !== "") return `${file}:${digitsOf(source.pos)}:${digitsOf(source.row)}`;
  return typeof change_lsn === "string" && typeof commit_lsn === "string" ? `${commit_lsn}:${change_lsn}` : null;
}

function positionOf(source: JsonObject): string {
  let members = "";
  for (const name of POSITION_FIELDS) {
    const value = name === "ts_ms" ? (source[name] ?? null) : source[name];
    if (value === undefined) continue;
    members += `,"${name}":${Number.isSafeInteger(value) ? value : stringifyExact(value)}`;
  }
  return `{${members.slice(1)}}`;
}

/** What names the transaction in a `position`, if the database tells that. */
export function transactionOf(position: string): string | undefined {
  const fields = parseExact(position);
  if (!isObject(fields)) return undefined;
  const name = fields.txId || fields.gtid || fields.commit_lsn || fields.commit_scn || fields.commit_ts;
  return name ? stringifyExact(name) : undefined;
}
