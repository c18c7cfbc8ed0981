import type { DecimalEncoding, Encoding, Unit } from "./encoding.js";

export const DECLARED_TYPES: string =
  "boolean, smallint, integer, bigint, bigint unsigned, double, decimal, decimal(p,s), decimal(p,s) base64, " +
  "decimal(p,s) digits, text, uuid, json, struct, bytes, bytes hex, bits(n), date, time(ms|us|ns), " +
  "timestamp(ms|us|ns), timestamptz, timetz, interval(us|ns), or one of them followed by []";

const SPELLINGS: readonly (readonly [RegExp, Encoding])[] = [
  [/^(boolean|bool|bit|bit\(1\))$/, { kind: "boolean" }],
  [/^(smallint|int2|int16|smallserial|tinyint(\(\d+\))?( unsigned)?)$/, { kind: "integer", bits: 16 }],
  [/^(integer|int|int4|int32|serial|year|mediumint( unsigned)?|smallint unsigned)$/, { kind: "integer", bits: 32 }],
  [/^(bigint|int8|int64|bigserial|int(eger)? unsigned)$/, { kind: "integer", bits: 64 }],
  [/^bigint unsigned$/, { kind: "unsigned" }],
  [/^(double|double precision|real|float|float4|float8|float32|float64)$/, { kind: "float" }],
  [/^((tiny|medium|long|ci)?text|string|enum|set|xml|inet|cidr|ltree)$/, { kind: "text" }],
  [/^(n?varchar|n?char|character|character varying)(\(\d+\))?$/, { kind: "text" }],
  [/^uuid$/, { kind: "uuid" }],
  [/^(jsonb?|hstore)$/, { kind: "json" }],
  [/^(struct|map|geometry|geography|point)$/, { kind: "struct" }],
  [/^(bytes|bytea|(tiny|medium|long)?blob|(var)?binary(\(\d+\))?)( base64)?$/, { kind: "bytes", text: "base64" }],
  [/^(bytes|bytea|(tiny|medium|long)?blob|(var)?binary(\(\d+\))?) hex$/, { kind: "bytes", text: "hex" }],
  [/^(bits|varbit|bit varying)$/, { kind: "bits" }],
  [/^date$/, { kind: "date" }],
  [/^(timestamptz(\(\d\))?|timestamp(\(\d\))? with time zone)$/, { kind: "timestamptz" }],
  [/^(timetz(\(\d\))?|time(\(\d\))? with time zone)$/, { kind: "timetz" }],
];

/** Reads a type under `columns`, which says what the schema wrapper would have. Undefined if it is none. */
export function parseDeclaredType(text: string): Encoding | undefined {
  const name = text
    .toLowerCase()
    .replace(/\s+/g, " ")
    .replace(/ ?([(,[]) ?| ([)\]])/g, "$1$2")
    .trim();
  if (!name.endsWith("[]")) return parseScalar(name);
  const items = parseScalar(name.slice(0, -2));
  return items?.kind === "struct" ? items : items && { kind: "array", items };
}

function parseScalar(name: string): Encoding | undefined {
  const spelled = SPELLINGS.find(([pattern]) => pattern.test(name));
  if (spelled) return spelled[1];
  const length = /^bits?\(([1-9]\d{0,6})\)$/.exec(name)?.[1];
  return length ? { kind: "bits", length: Number(length) } : (parseDecimal(name) ?? parseTemporal(name));
}

function parseDecimal(name: string): DecimalEncoding | undefined {
  const match = /^(?:decimal|numeric)(?:\(([1-9]\d{0,3})(?:,(-?\d{1,4}))?\))?(?: (base64|digits))?$/.exec(name);
  if (!match) return undefined;
  const text = match[3] as DecimalEncoding["text"];
  if (match[1] === undefined) return text === "base64" ? undefined : { kind: "decimal", text };
  return { kind: "decimal", precision: Number(match[1]), scale: Number(match[2] ?? 0), text };
}

function parseTemporal(name: string): Encoding | undefined {
  const match = /^(time|timestamp|datetime|interval)(?:\((ms|us|ns|\d)\))?(?: without time zone)?$/.exec(name);
  if (!match) return undefined;
  const [, word, size = word === "datetime" ? "ms" : "us"] = match;
  const kind = word === "time" || word === "interval" ? word : "timestamp";
  if (!/\d/.test(size)) return { kind, unit: size as Unit };
  const digits = Number(size);
  // A time(3) is in milliseconds from PostgreSQL and in microseconds from MySQL.
  if (kind === "interval" || (kind === "time" && digits <= 3)) return undefined;
  return { kind, unit: digits <= 3 ? "ms" : digits <= 6 ? "us" : "ns" };
}
