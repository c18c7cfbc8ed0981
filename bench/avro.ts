import avsc from "avsc";

/** A type as a schema wrapper describes it. */
export interface ConnectSchema {
  readonly type: string;
  readonly optional?: boolean;
  readonly name?: string;
  readonly version?: number;
  readonly parameters?: object;
  readonly field?: string;
  readonly fields?: readonly ConnectSchema[];
}

const AVRO_NAMES: Readonly<Record<string, string>> = { int32: "int", int64: "long" };

/** The Avro schema that Connect's converters register for a type. A record is written out once, and then named. */
export function avroSchemaOf(schema: ConnectSchema, named: Set<unknown> = new Set()): unknown {
  const { type, optional, name, version, parameters, fields } = schema;
  if (optional) return ["null", avroSchemaOf({ ...schema, optional: false }, named)];
  const notes = { "connect.name": name, "connect.version": version, "connect.parameters": parameters };
  if (fields === undefined) return { type: AVRO_NAMES[type] ?? type, ...notes };
  if (named.has(name)) return name;
  named.add(name);
  const members = fields.map((one) => ({ name: one.field, type: avroSchemaOf(one, named) }));
  return { type: "record", name, fields: members, ...notes };
}

/** avsc's own refuses nanoseconds, which are past a number's exact range. */
const LONG = avsc.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => Number(bytes.readBigInt64LE()),
  toBuffer(value: number) {
    const bytes = Buffer.allocUnsafe(8);
    bytes.writeBigInt64LE(BigInt(value));
    return bytes;
  },
  fromJSON: Number,
  toJSON: Number,
  isValid: Number.isInteger,
  compare: (a: number, b: number) => Math.sign(a - b),
});

export function encoderOf(schema: unknown): (value: unknown) => Buffer {
  const typeHook = (one: unknown): avsc.Type | undefined => ((one as ConnectSchema).type === "long" ? LONG : undefined);
  const type = avsc.Type.forSchema(schema as avsc.Schema, { typeHook });
  return (value) => type.toBuffer(value);
}
