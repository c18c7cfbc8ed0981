import { isObject, type Json, type JsonObject } from "../values/json.js";
import { type Coordinates, coordinatesOf, markerOf, POSITION_FIELDS } from "./position.js";
import { isOp, type Op, postgresVersion } from "./version.js";

/** What follows the two images in the layout that Debezium writes. */
export interface Tail {
  readonly op: Op;
  /** Has at least the names, and the field that was asked for. */
  readonly source: JsonObject;
  readonly coordinates: Coordinates;
}

/** Undefined for anything unusual, which is then parsed whole. `field` of the source keeps every digit. */
export function readTail(text: string, from: number, field: string): Tail | undefined {
  return (NAMES.has(field) ? matchPostgres(text, from) : undefined) ?? parseTail(text, from, field);
}

const NAMES: ReadonlySet<string> = new Set(["name", "db", "schema", "table"]);
const TEXT = String.raw`[^"\\\0-\x1f]*`;
const SAFE = String.raw`[1-9]\d{0,14}`;
const SCALAR = String.raw`(?:null|[1-9]\d*|"${TEXT}")`;
const others = (...names: string[]): string => `(?:,"(?:${names.join("|")})":${SCALAR})*`;
const POSTGRES = new RegExp(
  `,"source":\\{"version":"${TEXT}","connector":"postgresql","name":"(${TEXT})","ts_ms":(${SAFE}),` +
    `"snapshot":(?:null|"([a-z_]+)"),"db":"(${TEXT})",` +
    String.raw`"sequence":("\[(?:null|\\"(${SAFE})\\"),\\"\d{1,20}\\"\]")${others("ts_us", "ts_ns")},` +
    `"schema":"(${TEXT})","table":"(${TEXT})","txId":(null|${SAFE}),"lsn":(${SAFE})` +
    `${others("xmin", "origin", "origin_lsn")}\\}${others("transaction")},"op":"([crudt])"` +
    `${others("ts_ms", "ts_us", "ts_ns", "transaction")}\\}$`,
  "y",
);

/** Most of a message is this part, and one match takes a third of the time that parsing it does. */
function matchPostgres(text: string, from: number): Tail | undefined {
  POSTGRES.lastIndex = from;
  const found = POSTGRES.exec(text);
  if (found === null) return undefined;
  const [op, time, lsn] = [found[11], found[2], found[10] ?? ""];
  if (!isOp(op)) return undefined;
  const source = { name: found[1] ?? "", db: found[4] ?? "", schema: found[7] ?? "", table: found[8] ?? "" };
  const version = postgresVersion(op, lsn, found[6], found[3] === "incremental", Number(time));
  const position = `{"lsn":${lsn},"sequence":${found[5]},"txId":${found[9]},"ts_ms":${time}}`;
  return { op, source, coordinates: { version, position, logRecord: lsn, ordinal: null, marker: markerOf(found[3]) } };
}

function parseTail(text: string, from: number, field: string): Tail | undefined {
  if (text[from] !== "," || mayNestDeeply(text, from)) return undefined;
  const { op, source, before, after, __op: flattened } = parseMembers(text.slice(from + 1));
  if (!isOp(op) || !isObject(source) || before !== undefined || after !== undefined || flattened) return undefined;
  if (mayBeRounded(source[field]) || POSITION_FIELDS.some((name) => mayBeRounded(source[name]))) return undefined;
  return { op, source, coordinates: coordinatesOf(source, op) };
}

function parseMembers(text: string): JsonObject {
  try {
    return JSON.parse(`{${text}`);
  } catch {
    // More may follow the payload. Parsing the whole message decides whether it is JSON.
    return {};
  }
}

function mayBeRounded(value: Json | undefined): boolean {
  return typeof value === "number" && !Number.isSafeInteger(value);
}

function mayNestDeeply(text: string, from: number): boolean {
  let opened = 0;
  for (let at = text.indexOf("{", from); at !== -1 && opened < 16; at = text.indexOf("{", at + 1)) opened++;
  for (let at = text.indexOf("[", from); at !== -1 && opened < 16; at = text.indexOf("[", at + 1)) opened++;
  return opened >= 16;
}
