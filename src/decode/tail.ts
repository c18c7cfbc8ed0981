import { type JsonObject, parseExact } from "../values/json.js";
import { type Coordinates, coordinatesOf, markerOf } from "./position.js";
import { binlogRank, isOp, type Op, postgresVersion } from "./version.js";

/** What follows the two images in the layout that Debezium writes. */
export interface Tail {
  readonly op: Op;
  /** Has at least the names, and the field that was asked for. */
  readonly source: JsonObject;
  readonly coordinates: Coordinates;
}

const TEXT = String.raw`[^"\\\0-\x1f]*`;
const SAFE = String.raw`[1-9]\d{0,14}`;
const SCALAR = String.raw`(?:null|0|[1-9]\d*|"${TEXT}")`;
const members = (names: string, value: string = SCALAR): string => `(?:,"(?:${names})":${value}){0,40}`;
const ANY_MEMBERS = members(String.raw`(?!connector")[a-z]\w*`);
const AROUND_OP = members("ts_ms|ts_us|ts_ns|transaction", String.raw`(?:${SCALAR}|\{"id":${SCALAR}${ANY_MEMBERS}\})`);

/** Every connector begins `source` alike, up to `table`, and then gives its position in members of its own. */
const TAIL = new RegExp(
  `,"source":\\{"version":"${TEXT}","connector":"(?!mongodb")${TEXT}","name":"(${TEXT})","ts_ms":(0|${SAFE}),` +
    `"snapshot":(?:null|"([a-z_]+)"),"db":"(${TEXT})",` +
    String.raw`"sequence":(?:null|("\[(?:null|\\"(${SAFE})\\"),\\"\d{1,20}\\"\]"))${members("ts_us|ts_ns")}` +
    `(?:,"schema":"(${TEXT})")?,"table":"(${TEXT})"` +
    `(?:,"txId":(null|${SAFE}),"lsn":(${SAFE})${members("xmin|origin|origin_lsn")}|(${ANY_MEMBERS}))\\}` +
    `${AROUND_OP},"op":"([crudt])"${AROUND_OP}\\}$`,
  "y",
);

/** MySQL's own members. Their texts need no escape, so they are copied to the position as they stand. */
const BINLOG = new RegExp(
  String.raw`^,"server_id":(0|${SAFE}),"gtid":(null|"[\w:-]*"),"file":"([\w.-]+)","pos":(0|${SAFE}),"row":(0|${SAFE})` +
    `${members("thread|query")}$`,
);

function binlogCoordinates(own: string, op: Op, time: number, snapshot: string | undefined): Coordinates | undefined {
  const found = BINLOG.exec(own);
  if (found === null) return undefined;
  const [server, gtid, file, pos, row] = [found[1], found[2], found[3] ?? "", found[4] ?? "", found[5]];
  return {
    version: { rank: binlogRank(file, pos, op === "r" ? 0 : 1), time, snapshot: null },
    position: `{"sequence":null,"file":"${file}","pos":${pos},"row":${row},"gtid":${gtid},"server_id":${server},"ts_ms":${time}}`,
    logRecord: `${file}:${pos}:${row}`,
    ordinal: Number(row),
    marker: markerOf(snapshot),
  };
}

/**
 * Most of a message is this part, and one match takes a third of the time that parsing it does.
 * Undefined for anything unusual, or if the match does not give `field` of the source. The message is then parsed whole.
 */
export function readTail(text: string, from: number, field: string): Tail | undefined {
  TAIL.lastIndex = from;
  const found = TAIL.exec(text);
  if (found === null) return undefined;
  // biome-ignore format: in the order of the pattern's groups
  const {
    1: name = "", 2: time, 3: snapshot, 4: db = "", 5: sequence, 6: previousCommit, 7: schema, 8: table = "",
    9: txId, 10: lsn, 11: own, 12: op,
  } = found;
  if (!isOp(op)) return undefined;
  const source: JsonObject = schema === undefined ? { name, db, table } : { name, db, schema, table };
  if (sequence === undefined && own !== undefined) {
    const coordinates = field in source ? binlogCoordinates(own, op, Number(time), snapshot) : undefined;
    if (coordinates !== undefined) return { op, source, coordinates };
    Object.assign(source, { ts_ms: Number(time), snapshot: snapshot ?? null, sequence: null });
    Object.assign(source, parseExact(`{${own.slice(1)}}`));
    return field in source ? { op, source, coordinates: coordinatesOf(source, op) } : undefined;
  }
  // Only PostgreSQL has a sequence. The match has all of its position, so nothing is parsed.
  if (sequence === undefined || lsn === undefined || !(field in source)) return undefined;
  const version = postgresVersion(op, lsn, previousCommit, snapshot === "incremental", Number(time));
  const position = `{"lsn":${lsn},"sequence":${sequence},"txId":${txId},"ts_ms":${time}}`;
  return { op, source, coordinates: { version, position, logRecord: lsn, ordinal: null, marker: markerOf(snapshot) } };
}
