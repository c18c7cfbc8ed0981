import { parse as parseArray } from "postgres-array";
import type { FieldSchema } from "../../values/shape.js";
import type { TypedColumn } from "./pgoutput.js";
import type { Session } from "./session.js";
import * as values from "./values.js";

/** How a column's values go into an event: its field in the schema wrapper, and each value as JSON. */
export interface Codec {
  readonly schema: FieldSchema;
  readonly write: (text: string) => string;
}

interface TypeRecord {
  readonly oid: number;
  /** Null for a type of the user's own, which may have any name. */
  readonly name: string | null;
  /** A domain's base type and its modifier, or an array's items. */
  readonly base: number | null;
  readonly modifier: number;
  readonly items: number | null;
}

/** The types of `$1`, and those that they are made of. An array whose items are not parted by commas counts as text. */
const TYPES = `
  with recursive wanted(oid) as (
    select unnest($1::oid[])
    union select greatest(t.typbasetype, t.typelem) from wanted join pg_type t using (oid))
  select t.oid, nullif(t.typbasetype, 0) as base, t.typtypmod as modifier,
    case when t.typnamespace = 'pg_catalog'::regnamespace or t.typoutput::text ~ 'hstore_out$' then t.typname end as name,
    case when t.typinput = 'array_in'::regproc and t.typdelim = ',' then t.typelem end as items
  from wanted join pg_type t using (oid)`;

/** A modifier counts the four bytes of a value's header. */
const HEADER = 4;

const asWritten = (text: string): string => text;
const quoted = (text: string): string => JSON.stringify(text);

function codec(type: string, write: Codec["write"], name?: string, parameters?: FieldSchema["parameters"]): Codec {
  return { schema: { type, name: name && `io.debezium.${name}`, parameters }, write };
}

const TEXT = codec("string", quoted);

const PLAIN: ReadonlyMap<string | null, Codec> = new Map([
  ["bool", codec("boolean", (text) => String(text === "t"))],
  ["int2", codec("int16", asWritten)],
  ["int4", codec("int32", asWritten)],
  ["int8", codec("int64", asWritten)],
  ["oid", codec("int64", asWritten)],
  ["float4", codec("float", values.float)],
  ["float8", codec("double", values.float)],
  // Its padding is no part of a key or store, and only this parameter says so.
  ["bpchar", codec("string", quoted, undefined, { "__debezium.source.column.type": "BPCHAR" })],
  ["uuid", codec("string", (text) => `"${text}"`, "data.Uuid")],
  ["json", codec("string", quoted, "data.Json")],
  ["jsonb", codec("string", quoted, "data.Json")],
  ["hstore", codec("string", values.hstore, "data.Json")],
  ["bytea", codec("bytes", values.bytes)],
  ["date", codec("int32", values.date, "time.Date")],
  ["timetz", codec("string", values.zonedTime, "time.ZonedTime")],
  ["timestamptz", codec("string", values.zonedTimestamp, "time.ZonedTimestamp")],
  ["interval", codec("string", values.interval, "time.Interval")],
]);

function decimal(precision: number, scale: number, write: Codec["write"]): Codec {
  const parameters = { scale: String(scale), "connect.decimal.precision": String(precision) };
  return { schema: { type: "bytes", name: "org.apache.kafka.connect.data.Decimal", parameters }, write };
}

function numeric(modifier: number): Codec {
  const scale = (modifier - HEADER) & 0xffff;
  // A negative scale is stored as a number past the highest positive one.
  if (modifier < 0 || scale > 1000) return codec("struct", values.variableDecimal, "data.VariableScaleDecimal");
  return decimal((modifier - HEADER) >> 16, scale, values.fixedDecimal);
}

function bit(length: number): Codec {
  if (length === 1) return codec("boolean", (text) => String(text === "1"));
  return length < 0 ? TEXT : codec("bytes", values.bits, "data.Bits", { length: String(length) });
}

/** Debezium counts milliseconds where those hold the column's precision. */
function clock(kind: "Time" | "Timestamp", precision: number): Codec {
  const places = precision >= 0 && precision <= 3 ? 3 : 6;
  const write = kind === "Time" ? values.time : values.timestamp;
  const type = kind === "Time" && places === 3 ? "int32" : "int64";
  return codec(type, (text) => write(text, places), `time.${places === 3 ? "" : "Micro"}${kind}`);
}

function array({ schema, write }: Codec): Codec {
  return {
    schema: { type: "array", items: schema },
    // One of several dimensions, or one that does not count from 1, is no list. It stays as the server prints it.
    write: (text) =>
      /^(\[|\{\{)/.test(text)
        ? `{"literal":${quoted(text)}}`
        : `[${parseArray(text, write).map((item: string | null) => item ?? "null")}]`,
  };
}

/** Finds the codecs of columns, and remembers what it has looked up. */
export class Types {
  readonly #records = new Map<number, TypeRecord>();
  #moneyScale: number | undefined;

  constructor(private readonly session: Session) {}

  async codecsOf(columns: readonly TypedColumn[]): Promise<Codec[]> {
    const unknown = columns.flatMap(({ type }) => (this.#records.has(type) ? [] : type));
    if (unknown.length > 0) {
      for (const record of await this.session.rows<TypeRecord>(TYPES, [unknown])) this.#records.set(record.oid, record);
    }
    this.#moneyScale ??= (await this.session.row<{ scale: number }>("select scale(0::money::numeric)")).scale;
    return columns.map(({ type, modifier }) => this.#codecOf(type, modifier));
  }

  /** Any other type is the text that the server prints, and so is one that has been dropped since its change was logged. */
  #codecOf(oid: number, modifier: number): Codec {
    const record = this.#records.get(oid);
    if (record?.base) return this.#codecOf(record.base, record.modifier);
    if (record?.items) return array(this.#codecOf(record.items, modifier));
    switch (record?.name) {
      case "numeric":
        return numeric(modifier);
      case "money":
        return decimal(19, this.#moneyScale ?? 2, values.money);
      case "bit":
        return bit(modifier);
      case "time":
        return clock("Time", modifier);
      case "timestamp":
        return clock("Timestamp", modifier);
      default:
        return PLAIN.get(record?.name ?? null) ?? TEXT;
    }
  }
}
