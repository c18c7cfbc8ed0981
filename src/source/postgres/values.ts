// Each function turns a value as PostgreSQL prints it, under the settings of `session.ts`, into JSON in Debezium's encoding.
// Where that encoding cannot hold a value, it gives a form that `values/` also reads, and that loses nothing.

const NOT_FINITE = /^(NaN|-?Infinity)$/;
const MOMENT = /^(\d+)-(\d\d)-(\d\d)(?: (\d\d):(\d\d):(\d\d)(?:\.(\d+))?(?:\+00)?)?( BC)?$/;
const DURATION = /^P(?:(-?\d+)Y)?(?:(-?\d+)M)?(?:(-?\d+)D)?(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?[\d.]+)S)?)?$/;
const HSTORE_PAIR = /"((?:[^"\\]|\\.)*)"=>(?:NULL|"((?:[^"\\]|\\.)*)")/gs;

const DAY_MS = 86_400_000;
/** The calendar repeats every 400 years, which lets `Date` work on years beyond its range. */
const ERA_DAYS = 146_097;

export function float(text: string): string {
  return NOT_FINITE.test(text) ? `"${text}"` : text;
}

/** Base64 of a big-endian two's complement integer, in as few bytes as hold it. */
function unscaled(digits: string): string {
  const number = BigInt(digits);
  const bytes = ((number < 0n ? ~number : number).toString(2).length >> 3) + 1;
  const hex = BigInt.asUintN(bytes * 8, number).toString(16);
  return `"${Buffer.from(hex.padStart(bytes * 2, "0"), "hex").toString("base64")}"`;
}

/** The server prints as many decimal places as the column has. */
export function fixedDecimal(text: string): string {
  return NOT_FINITE.test(text) ? `"${text}"` : unscaled(text.replace(".", ""));
}

export function variableDecimal(text: string): string {
  if (NOT_FINITE.test(text)) return `"${text}"`;
  const [whole, fraction = ""] = text.split(".");
  return `{"scale":${fraction.length},"value":${unscaled(whole + fraction)}}`;
}

/** Whatever the locale, an amount has all of its decimal places, and a negative one has a minus or brackets. */
export function money(text: string): string {
  return unscaled((/[-(]/.test(text) ? "-" : "") + text.replace(/\D/g, ""));
}

export function bytes(text: string): string {
  return `"${Buffer.from(text.slice(2), "hex").toString("base64")}"`;
}

/** Little-endian. */
export function bits(text: string): string {
  const hex = BigInt(`0b${text}`).toString(16);
  const bigEndian = Buffer.from(hex.padStart(2 * Math.ceil(text.length / 8), "0"), "hex");
  return `"${bigEndian.reverse().toString("base64")}"`;
}

export function hstore(text: string): string {
  const quote = (inner: string | undefined): string => JSON.stringify(inner?.replace(/\\(.)/gs, "$1") ?? null);
  return JSON.stringify(
    `{${[...text.matchAll(HSTORE_PAIR)].map(([, key, value]) => `${quote(key)}:${quote(value)}`)}}`,
  );
}

/** The year before 1 is 0. */
function yearOf(parts: RegExpExecArray): number {
  return parts[8] === undefined ? Number(parts[1]) : 1 - Number(parts[1]);
}

function daysOf(parts: RegExpExecArray): number {
  const eras = Math.floor((yearOf(parts) - 2000) / 400);
  return Date.UTC(yearOf(parts) - eras * 400, Number(parts[2]) - 1, Number(parts[3])) / DAY_MS + eras * ERA_DAYS;
}

function secondsOf(hours: string | undefined, minutes: string | undefined, seconds: string | undefined): number {
  return Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds);
}

/** A count of the unit that has this many decimal places. It can be past 2^53. */
function countOf(seconds: number, fraction: string, places: number): string {
  const digits = fraction.padEnd(places, "0");
  return seconds > 0 ? `${seconds}${digits}` : String(BigInt(seconds) * 10n ** BigInt(places) + BigInt(digits));
}

export function date(text: string): string {
  const parts = MOMENT.exec(text);
  return parts === null ? `"${text}"` : String(daysOf(parts));
}

export function time(text: string, places: number): string {
  return countOf(secondsOf(text.slice(0, 2), text.slice(3, 5), text.slice(6, 8)), text.slice(9), places);
}

export function timestamp(text: string, places: number): string {
  const parts = MOMENT.exec(text);
  if (parts === null) return `"${text}"`;
  return countOf(daysOf(parts) * 86_400 + secondsOf(parts[4], parts[5], parts[6]), parts[7] ?? "", places);
}

export function zonedTimestamp(text: string): string {
  const parts = MOMENT.exec(text);
  if (parts === null) return `"${text}"`;
  const [, , month, day, hours, minutes, seconds, fraction = ""] = parts;
  const year = yearOf(parts);
  const signed = (year < 0 ? "-" : year > 9999 ? "+" : "") + String(Math.abs(year)).padStart(4, "0");
  return `"${signed}-${month}-${day}T${hours}:${minutes}:${seconds}.${fraction.padEnd(6, "0")}Z"`;
}

export function zonedTime(text: string): string {
  return `"${text.replace(/[+-]\d\d$/, (hours) => (hours === "+00" ? "Z" : `${hours}:00`))}"`;
}

/** With every part spelt out, as Debezium does. */
export function interval(text: string): string {
  const parts = DURATION.exec(text);
  if (parts === null) return `"${text}"`;
  const [, years = 0, months = 0, days = 0, hours = 0, minutes = 0, seconds = 0] = parts;
  return `"P${years}Y${months}M${days}DT${hours}H${minutes}M${seconds}S"`;
}
