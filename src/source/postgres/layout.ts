import type { Op } from "../../decode/version.js";
import type { Message, Transport } from "../../model/message.js";
import { LITERAL, mayPassForPlaceholder, TEXT_PLACEHOLDER } from "../../values/placeholder.js";
import { type Column, type Definition, pageKeyOf } from "./catalog.js";
import { OVERSIZED, type TypedColumn, UNCHANGED, type Value } from "./pgoutput.js";
import type { Codec, Types } from "./types.js";

/** What every event of a source says of where it is from. */
export interface Origin {
  readonly source: string;
  readonly database: string;
}

/** Debezium's fields that place an event. */
export interface Coordinates {
  /** Orders the event among transactions, and `lsn` within its own. */
  readonly order: bigint;
  readonly lsn: bigint;
  readonly xid: number | null;
  readonly time: number;
  readonly snapshot: string;
}

const PLACEHOLDER = JSON.stringify(TEXT_PLACEHOLDER);

/** A table's columns at one time, and the way to write its rows as the messages that Debezium would send. */
export class Layout {
  readonly table: string;
  /** Differs between two layouts unless their values line up. */
  readonly signature: string;
  /** The places of the configured key's columns, and of the page key's. */
  readonly rowKey: readonly number[];
  readonly pageKey: readonly number[];
  readonly #members: readonly string[];
  readonly #all: readonly number[];
  readonly #wrapper: string;
  /** The parts of `source` that do not change. */
  readonly #origin: readonly [string, string, string];
  #last: readonly [Coordinates, string] | undefined;

  private constructor(
    private readonly origin: Origin,
    readonly definition: Definition,
    readonly columns: readonly TypedColumn[],
    /** The last of `columns`. */
    readonly generated: readonly Column[],
    private readonly codecs: readonly Codec[],
  ) {
    const { name, schema, rowKey } = definition;
    const placeOf = (column: string): number => columns.findIndex((one) => one.name === column);
    this.table = name;
    this.signature = signatureOf(columns);
    this.rowKey = rowKey.map(placeOf).filter((place) => place >= 0);
    this.pageKey = (pageKeyOf(definition) ?? []).map(placeOf);
    this.#members = columns.map((column) => `${JSON.stringify(column.name)}:`);
    this.#all = columns.map((_, place) => place);
    this.#wrapper = this.#wrapperWith([]);
    this.#origin = [
      `,"source":{"version":"tenant-cdc","connector":"postgresql","name":"${origin.source}","ts_ms":`,
      `","db":${JSON.stringify(origin.database)},"sequence":`,
      `,"schema":${JSON.stringify(schema)},"table":${JSON.stringify(name)},"txId":`,
    ];
  }

  /** `logged` are the columns that the log has at some position. The default is the table as it is now. */
  static async of(
    origin: Origin,
    types: Types,
    definition: Definition,
    logged: readonly TypedColumn[] = loggedColumnsOf(definition),
  ): Promise<Layout> {
    const isLogged = (name: string): boolean => logged.some((one) => one.name === name);
    const generated = definition.columns.filter(
      ({ name, expression, inputs }) => expression !== null && !isLogged(name) && (inputs ?? []).every(isLogged),
    );
    const columns = [...logged, ...generated];
    return new Layout(origin, definition, columns, generated, await types.codecsOf(columns));
  }

  /** The same text for the same row. */
  keyOf(values: readonly Value[]): string {
    return this.rowKey.map((place) => String(values[place])).join("\0");
  }

  /** A delete has only its key in `values`, and a truncate has none. */
  message(op: Op, values: readonly Value[], at: Coordinates, transport: Transport): Message {
    const literals: number[] = [];
    const image = op === "t" ? "null" : this.#image(values, op === "d" ? this.rowKey : this.#all, literals);
    const wrapper = literals.length === 0 ? this.#wrapper : this.#wrapperWith(literals);
    const images = op === "d" ? `{"before":${image},"after":null` : `{"before":null,"after":${image}`;
    const payload = `${images}${this.#sourceAt(at)},"op":"${op}"}`;
    const body = `${wrapper}${payload}}`;
    if (op === "d" || !values.includes(OVERSIZED)) return { body, transport, parts: { wrapper, payload } };
    return { body: "", transport, unreadable: { code: "too_large" }, outline: body };
  }

  /** The rows of a page share their coordinates. */
  #sourceAt(at: Coordinates): string {
    if (this.#last?.[0] !== at) {
      const [beforeTime, beforeSequence, beforeXid] = this.#origin;
      const lsn = String(at.lsn);
      const sequence = `"[\\"${at.order}\\",\\"${lsn}\\"]"`;
      this.#last = [
        at,
        `${beforeTime}${at.time},"snapshot":"${at.snapshot}${beforeSequence}${sequence}${beforeXid}${at.xid},"lsn":${lsn}}`,
      ];
    }
    return this.#last[1];
  }

  /** Adds to `literals` the places of real values that look like Debezium's placeholder. */
  #image(values: readonly Value[], places: readonly number[], literals: number[]): string {
    let image = "";
    for (const place of places) {
      const value = values[place];
      // An outline has an empty list in place of a value that it leaves out.
      let json = value === UNCHANGED ? PLACEHOLDER : value === OVERSIZED ? "[]" : "null";
      if (typeof value === "string") {
        json = (this.codecs[place] as Codec).write(value);
        if (mayPassForPlaceholder(json)) literals.push(place);
      }
      image += (image === "" ? "{" : ",") + this.#members[place] + json;
    }
    return image === "" ? "{}" : `${image}}`;
  }

  /** The text up to the payload. It describes the row once, as `before` has the same columns. */
  #wrapperWith(literals: readonly number[]): string {
    const fields = this.codecs.map(({ schema }, place) => ({
      ...schema,
      ...(literals.includes(place) && { parameters: { ...schema.parameters, [LITERAL]: "true" } }),
      optional: true,
      field: this.columns[place]?.name,
    }));
    const name = `${this.origin.source}.${this.definition.schema}.${this.table}.Envelope`;
    const schema = { type: "struct", fields: [{ type: "struct", fields, optional: true, field: "after" }], name };
    return `{"schema":${JSON.stringify(schema)},"payload":`;
  }
}

export function loggedColumnsOf({ columns }: Definition): Column[] {
  return columns.filter(({ expression }) => expression === null);
}

export function signatureOf(columns: readonly TypedColumn[]): string {
  return JSON.stringify(columns.map(({ name, type, modifier }) => [name, type, modifier]));
}
