import { type Cell, type Misfit, REACH, type TemporalType } from "./column-type.js";
import type { Unit } from "./encoding.js";
import { isObject, type Json, type JsonObject } from "./json.js";
import { wholeNumber } from "./numbers.js";

type Kind = TemporalType["kind"];

const DAY_S = 86_400;
const DAY_MS = 86_400_000;
/** The calendar repeats every 400 years, which lets `Date` work on years beyond its range. */
const ERA_DAYS = 146_097;
const PER_SECOND: Readonly<Record<Unit, number>> = { ms: 1e3, us: 1e6, ns: 1e9 };
const MAX_INTERVAL_HOURS = 99_999_999;

const CLOCK = String.raw`(\d\d):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,9}))?)?`;
const ZONE = String.raw`(Z|[+-]\d\d(?::?[0-5]\d(?::[0-5]\d)?)?)?`;
const ISO_TIME = new RegExp(`^${CLOCK}${ZONE}$`);
const ISO_DATE_TIME = new RegExp(String.raw`^([+-]?\d{4,9})-(\d\d)-(\d\d)(?:[T ]${CLOCK})?${ZONE}$`);

const INT64_LIMITS = [2n ** 63n - 1n, -(2n ** 63n)] as const;

/** What Debezium's releases write for PostgreSQL's infinity and -infinity. */
const INFINITIES: Readonly<Record<Unit | "days", readonly (readonly [bigint, bigint])[]>> = {
  days: [
    // In changes, before and after the year of infinity lost its minus sign.
    [-2147472692n, -2147472691n],
    [2146033979n, -2147472691n],
    // In snapshots and arrays.
    [-622191234n, -625821272n],
    // How PostgreSQL itself keeps them. No database has a date that far out.
    [2n ** 31n - 1n, -(2n ** 31n)],
  ],
  ms: [[9223372036825200n, -9223372036832400n], [9223372036825200000n, -9223372036832400000n], INT64_LIMITS],
  us: [[9223372036825200000n, -9223372036832400000n], INT64_LIMITS],
  ns: [INT64_LIMITS],
};

/** The same moments as ISO text. The day can vary with the connector's time zone, and a year BC can lose its sign. */
const ISO_INFINITY = /^(infinity$|[+-]5877611-06-21|\+292278994-08-1|\+294247-01-10T04:00:25\.20*Z)/;
const ISO_MINUS_INFINITY = /^(-infinity$|-5877611-06-22|\+292269055-12-0|-292275055-05-1|-290308-12-21T19:59:27\.60*Z)/;

const TYPES = new Map<Kind, TemporalType[]>();

export function temporalType(kind: Kind, nanos: boolean, edge: boolean, reach: number): TemporalType {
  const types = TYPES.get(kind) ?? [];
  if (types.length === 0) TYPES.set(kind, types);
  const id = reach * 4 + (nanos ? 2 : 0) + (edge ? 1 : 0);
  types[id] ??= { kind, nanos, edge, reach };
  return types[id];
}

function two(value: number): string {
  return value < 10 ? `0${value}` : String(value);
}

function clock(seconds: number, nanos: number): string {
  const whole = `${two(Math.floor(seconds / 3600))}:${two(Math.floor(seconds / 60) % 60)}:${two(seconds % 60)}`;
  if (nanos === 0) return whole;
  let [fraction, digits] = [nanos, 9];
  for (; fraction % 10 === 0; digits--) fraction /= 10;
  return `${whole}.${String(fraction).padStart(digits, "0")}`;
}

function moment(kind: Kind, days: number, seconds: number, nanos: number): Cell {
  const eras = Math.floor(days / ERA_DAYS);
  const date = new Date((days - eras * ERA_DAYS) * DAY_MS);
  const year = date.getUTCFullYear() + eras * 400;
  let text = `${String(year > 0 ? year : 1 - year).padStart(4, "0")}-${two(date.getUTCMonth() + 1)}-${two(date.getUTCDate())}`;
  if (year <= 0) text += " (BC)";
  if (kind !== "date") text += ` ${clock(seconds, nanos)}${kind === "timestamptz" ? "+00" : ""}`;
  return { type: temporalType(kind, nanos % 1000 !== 0, false, reachOf(year)), text };
}

function reachOf(year: number): number {
  if (year > 1677 && year < 2262) return REACH.nanosecondRange;
  if (year > 0 && year < 10_000) return REACH.fourDigitYears;
  return year > -4713 && year < 294_247 ? REACH.postgresRange : REACH.beyond;
}

/** Splits a count of units into whole periods, seconds and nanoseconds, rounding down. */
function split(count: number | bigint, unit: Unit, periodSeconds: number): [number, number, number] {
  const perSecond = PER_SECOND[unit];
  const size = perSecond * periodSeconds;
  let rest = typeof count === "number" ? count % size : Number(count % BigInt(size));
  let periods = typeof count === "number" ? (count - rest) / size : Number(count / BigInt(size));
  if (rest < 0) [periods, rest] = [periods - 1, rest + size];
  return [periods, Math.floor(rest / perSecond), (rest % perSecond) * (1e9 / perSecond)];
}

function infinity(kind: Kind, value: Json | bigint, unit: Unit | "days"): Cell | undefined {
  let text: string | undefined;
  if (typeof value === "string") {
    if (ISO_INFINITY.test(value)) text = "infinity";
    else if (ISO_MINUS_INFINITY.test(value)) text = "-infinity";
  } else if (typeof value === "bigint" || (unit === "days" && typeof value === "number")) {
    for (const [plus, minus] of INFINITIES[unit]) {
      if (BigInt(value) === plus) text = "infinity";
      if (BigInt(value) === minus) text = "-infinity";
    }
  }
  return text === undefined ? undefined : { type: temporalType(kind, false, true, REACH.nanosecondRange), text };
}

function offsetSeconds(zone: string): number {
  const [hours = 0, minutes = 0, seconds = 0] = (zone.match(/\d\d/g) ?? []).map(Number);
  return (zone[0] === "-" ? -1 : 1) * (hours * 3600 + minutes * 60 + seconds);
}

function zoneText(seconds: number): string {
  return (seconds < 0 ? "-" : "+") + clock(Math.abs(seconds), 0).replace(/(:00){1,2}$/, "");
}

function parseClock([hours = "0", minutes = "0", seconds = "0", fraction = ""]: string[]): [number, number] {
  return [Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds), Number(fraction.padEnd(9, "0"))];
}

function parseMoment(kind: Kind, text: string): Cell | undefined {
  const match = ISO_DATE_TIME.exec(text);
  if (!match) return undefined;
  const zone = match[8];
  const offset = offsetSeconds(zone ?? "Z");
  if (kind === "timestamptz" ? zone === undefined || match[4] === undefined : offset !== 0) return undefined;
  const [year, month, day] = [Number(match[1]), Number(match[2]) - 1, Number(match[3])];
  const eras = Math.floor((year - 2000) / 400);
  const date = new Date(Date.UTC(year - eras * 400, month, day));
  const [seconds, nanos] = parseClock(match.slice(4, 8));
  if (date.getUTCMonth() !== month || seconds >= DAY_S || (kind === "date" && seconds + nanos > 0)) return undefined;
  const carry = Math.floor((seconds - offset) / DAY_S);
  return moment(kind, date.getTime() / DAY_MS + eras * ERA_DAYS + carry, seconds - offset - carry * DAY_S, nanos);
}

function parseTime(kind: Kind, text: string): Cell | undefined {
  const match = ISO_TIME.exec(text);
  if (!match) return undefined;
  const offset = offsetSeconds(match[5] ?? "Z");
  if (kind === "timetz" ? match[5] === undefined || Math.abs(offset) >= 16 * 3600 : offset !== 0) return undefined;
  const [seconds, nanos] = parseClock(match.slice(1, 5));
  if (seconds + Math.sign(nanos) > DAY_S) return undefined;
  const type = temporalType(kind, nanos % 1000 !== 0, seconds === DAY_S, REACH.nanosecondRange);
  return { type, text: clock(seconds, nanos) + (kind === "timetz" ? zoneText(offset) : "") };
}

/** MySQL's TIME may be negative or longer than a day, and is then an interval. */
function duration(kind: Kind, count: number | bigint, unit: Unit): Cell {
  const [hours, seconds, nanos] = split(count < 0 ? -count : count, unit, 3600);
  const midnight = hours === 24 && seconds + nanos === 0;
  const isTime = kind === "time" && count >= 0 && (hours < 24 || midnight);
  const reach = hours > MAX_INTERVAL_HOURS ? REACH.beyond : REACH.nanosecondRange;
  return {
    type: temporalType(isTime ? "time" : "interval", nanos % 1000 !== 0, isTime && midnight, reach),
    text: `${count < 0 ? "-" : ""}${two(hours)}${clock(seconds, nanos).slice(2)}`,
  };
}

const PARTS = ["year", "month", "day", "hour", "minute", "second", "nanos", "offsetSeconds", "specialValue"];

export function isStructured(value: Json): value is JsonObject {
  return isObject(value) && PARTS.some((name) => Object.hasOwn(value, name));
}

/** Debezium's structured form as ISO text, unless it has a part that the text would drop. */
function structuredText(value: JsonObject): string | undefined {
  const { year, month, day, hour, minute, second, nanos, offsetSeconds: offset, specialValue } = value;
  if (specialValue === "POSITIVE_INFINITY") return "infinity";
  if (specialValue === "NEGATIVE_INFINITY") return "-infinity";
  if (
    Object.entries(value).some(([name, part]) => part !== null && !(PARTS.includes(name) && Number.isInteger(part)))
  ) {
    return undefined;
  }
  const pad = (part: Json | undefined, length: number): string => String(part ?? 0).padStart(length, "0");
  const parts: string[] = [];
  if (typeof year === "number")
    parts.push(`${year < 0 ? "-" : ""}${pad(Math.abs(year), 4)}-${pad(month, 2)}-${pad(day, 2)}`);
  if (typeof hour === "number") parts.push(`${pad(hour, 2)}:${pad(minute, 2)}:${pad(second, 2)}.${pad(nanos, 9)}`);
  return parts.join("T") + (typeof offset === "number" ? zoneText(offset) : "");
}

export function readTemporal(value: Json, kind: Kind, unit: Unit): Cell | Misfit {
  const dated = kind === "date" || kind === "timestamp" || kind === "timestamptz";
  const zoned = kind === "timestamptz" || kind === "timetz";
  const text = isStructured(value) ? structuredText(value) : value;
  const count = zoned ? undefined : wholeNumber(value);
  let cell: Cell | undefined;
  if (typeof text === "string" && kind !== "interval") {
    cell = dated ? (infinity(kind, text, unit) ?? parseMoment(kind, text)) : parseTime(kind, text);
  } else if (count !== undefined && kind === "date") {
    cell =
      infinity(kind, count, "days") ??
      (Math.abs(Number(count)) <= 2 ** 31 ? moment(kind, Number(count), 0, 0) : undefined);
  } else if (count !== undefined) {
    cell = dated
      ? (infinity(kind, count, unit) ?? moment(kind, ...split(count, unit, DAY_S)))
      : duration(kind, count, unit);
  }
  return cell ?? `is not a valid ${kind}${zoned ? " with an offset" : ""}`;
}
