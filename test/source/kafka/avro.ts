import avsc from "avsc";

export const record = (name: string, fields: Record<string, unknown>) => ({
  type: "record",
  name,
  fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
});

export const KEY = record("Key", { id: "int" });

const SOURCE = { version: "string", connector: "string", name: "string", ts_ms: "long", snapshot: ["null", "string"] };
const POSITION = {
  db: "string",
  sequence: ["null", "string"],
  table: "string",
  file: "string",
  pos: "long",
  row: "int",
};

export const ENVELOPE = record("Envelope", {
  before: [
    "null",
    record("Value", { id: "int", store: "string", note: "string", list: { type: "array", items: "string" } }),
  ],
  after: ["null", "Value"],
  source: record("Source", { ...SOURCE, ...POSITION }),
  op: "string",
});

/** A MySQL insert of the order `pos`, at that position. */
export function envelope(pos: number, row = {}) {
  const source = { version: "3", connector: "mysql", name: "kds", ts_ms: 1_700_000_000_000, snapshot: null };
  return {
    before: null,
    after: { id: pos, store: "store-a", note: "", list: [], ...row },
    source: { ...source, db: "kds", sequence: null, table: "orders", file: "log.1", pos: pos + 4, row: 0 },
    op: "c",
  };
}

export function frame(id: number, bytes: Uint8Array | number[]) {
  const head = Buffer.alloc(5);
  head.writeInt32BE(id, 1);
  return Buffer.concat([head, Buffer.from(bytes)]);
}

const types = new Map<unknown, avsc.Type>();

/** A value in Confluent's wire format, as `avsc` encodes it. */
export function framed(id: number, schema, value: unknown) {
  if (!types.has(schema)) types.set(schema, avsc.Type.forSchema(schema));
  return frame(id, types.get(schema).toBuffer(value));
}
