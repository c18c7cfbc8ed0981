import avsc from "avsc";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { MAX_MESSAGE_BYTES } from "../../../src/base/limits.js";
import { changeOf } from "../../../src/decode/envelope.js";
import { readTail } from "../../../src/decode/tail.js";
import { splitWrapper } from "../../../src/decode/wrapper.js";
import { columnNames } from "../../../src/source/kafka/avro/column-names.js";
import { Converter } from "../../../src/source/kafka/avro/converter.js";
import { ENVELOPE, envelope, frame, framed, record } from "./avro.js";

const converterOf = (...schemas) => new Converter(schemas.map((schema) => JSON.stringify(schema)));
const payloadOf = (converted) => splitWrapper(converted.text).payload;
const convert = (schema, value) => converterOf(schema).convert(framed(1, schema, value));
const wrapperOf = (converted) => JSON.parse(converted.text).schema;
const array = (items) => ({ type: "array", items });

describe("an Avro value as JSON", () => {
  it("is in the layout that the fast path reads", () => {
    const payload = payloadOf(convert(ENVELOPE, envelope(7)));
    expect(payload).toBe(JSON.stringify(envelope(7)));
    expect(readTail(payload, payload.indexOf(',"source":'), "name").op).toBe("c");
  });

  it("has every digit of a long and an int", () => {
    const toBuffer = (value) => Buffer.from(BigInt64Array.of(value).buffer);
    const unused = { fromBuffer: Number, fromJSON: Number, toJSON: Number, compare: Number };
    const long = avsc.types.LongType.__with({ toBuffer, isValid: () => true, ...unused });
    const [longs, ints] = [converterOf("long"), converterOf("int")];
    const edges = Array.from({ length: 19 }, (_, power) => 10n ** BigInt(power)).flatMap((n) => [
      n,
      n - 1n,
      -n,
      1n - n,
    ]);
    const values = fc.sample(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), 300).map((n, at) => n >> BigInt(at % 64));
    for (const value of [...edges, ...values, 2n ** 63n - 1n, -(2n ** 63n), 2n ** 53n + 1n]) {
      expect(payloadOf(longs.convert(frame(1, long.toBuffer(value))))).toBe(String(value));
    }
    for (const value of [0, -1, 2 ** 27, 2 ** 31 - 1, -(2 ** 31)]) {
      expect(payloadOf(ints.convert(framed(1, "int", value)))).toBe(String(value));
    }
  });

  it.each([
    ["float", 3.14, "3.14"],
    ["float", 16777216, "1.6777216E7"],
    ["float", 1e-45, "1.4E-45"],
    ["float", 3.4028235e38, "3.4028235E38"],
    ["float", -0, "-0.0"],
    ["float", Number.NaN, '"NaN"'],
    ["double", 95, "95.0"],
    ["double", 0.1 + 0.2, "0.30000000000000004"],
    ["double", 0.0001, "1.0E-4"],
    ["double", -Infinity, '"-Infinity"'],
  ])("has the %s %d as %s", (type, value, text) => {
    expect(payloadOf(convert(type, value))).toBe(text);
  });

  it("has any text, however long", () => {
    const converter = converterOf("string");
    const texts = fc.sample(fc.oneof(fc.string({ unit: "binary" }), fc.string({ unit: "binary-ascii" })), 200);
    for (const text of [...texts, 'é"\n\0'.repeat(60_000)]) {
      expect(payloadOf(converter.convert(framed(1, "string", text)))).toBe(JSON.stringify(text));
    }
  });

  const entry = (key) => array(record("io.confluent.connect.avro.MapEntry", { key, value: "int" }));
  it.each([
    ["bytes", "bytes", Buffer.from([0, 255]), "AP8=", "bytes"],
    ["a fixed", { type: "fixed", name: "F", size: 2 }, Buffer.from([0, 255]), "AP8=", "bytes"],
    ["an enum", { type: "enum", name: "E", symbols: ["a", "b"] }, "b", "b", "string"],
    ["a short", { type: "int", "connect.type": "int16" }, 7, 7, "int16"],
    ["a null that comes second", ["boolean", "null"], null, null, "boolean"],
    ["a map", { type: "map", values: ["null", "int"] }, { a: 1, b: null }, { a: 1, b: null }, "map"],
    ["a map with other keys", entry("int"), [{ key: 1, value: 2 }], [[1, 2]], "map"],
    ["a map with optional keys", entry(["null", "string"]), [{ key: "a", value: 2 }], { a: 2 }, "map"],
    ["a union", ["int", "null", "string"], "a", { int: null, string: "a" }, "struct"],
    ["nested arrays", array(array("int")), [[], [1, 2]], [[], [1, 2]], "array"],
  ])("has %s", (_, schema, value, payload, type) => {
    expect(JSON.parse(convert(schema, value).text)).toMatchObject({ schema: { type }, payload });
  });

  it("has an array that came in blocks, with and without their sizes", () => {
    expect(payloadOf(converterOf(array("int")).convert(frame(1, [3, 4, 2, 4, 2, 6, 0])))).toBe("[1,2,3]");
  });

  it("has a type from Avro's own annotations where Connect's are missing", () => {
    const schema = { type: "bytes", logicalType: "decimal", precision: 9, scale: 2 };
    expect(wrapperOf(convert(schema, Buffer.of(1)))).toMatchObject({
      name: "org.apache.kafka.connect.data.Decimal",
      parameters: { scale: "2", "connect.decimal.precision": "9" },
    });
  });

  it("may refer to other schemas, in a namespace that Avro does not strictly allow", () => {
    const value = { ...record("Value", { id: "int" }), namespace: "my-db.2024" };
    const converter = converterOf(value, record("Envelope", { after: "my-db.2024.Value" }));
    expect(payloadOf(converter.convert(frame(1, [2])))).toBe('{"after":{"id":1}}');
  });
});

describe("a column's name", () => {
  const namesOf = (...names) => columnNames(names.map((name) => ({ name, original: undefined })));

  it("is unescaped only if all of its table's are escaped", () => {
    expect(namesOf("id", "api_u005fkey", "_u0031st", "__op")).toEqual(["id", "api_key", "1st", "__op"]);
    expect(namesOf("store_id", "sales_u2024")).toEqual(["store_id", "sales_u2024"]);
  });

  it("is the propagated one where Avro made it change, but not where a transform did", () => {
    const column = (name) => ["null", { type: "int", "connect.parameters": { "__debezium.source.column.name": name } }];
    const converter = converterOf(record("Value", { e_mail: column("e-mail"), renamed: column("old") }));
    expect(payloadOf(converter.convert(frame(1, [0, 0])))).toBe('{"e-mail":null,"renamed":null}');
  });
});

describe("bad Avro", () => {
  it.each([
    ["ends too soon", "string", [8, 97]],
    ["ends too soon", "double", [0]],
    ["left over", "int", [2, 2]],
    ["negative length", "bytes", [1]],
    ["not UTF-8", "string", [2, 0xff]],
    ["branch", ["null", "int"], [4]],
    ["neither 0 nor 1", "boolean", [2]],
    ["over 32 bits", "int", [0x80, 0x80, 0x80, 0x80, 0x10]],
    ["over 64 bits", "long", [...Array(9).fill(0xff), 2]],
    ["more items than it has bytes", array(record("Empty", {})), [0xfe, 0xff, 0xff, 0xff, 0x0f, 0]],
  ])("is a mismatch: %s", (how, schema, bytes) => {
    expect(converterOf(schema).convert(frame(1, bytes))).toEqual({
      kind: "mismatch",
      how: expect.stringContaining(how),
    });
  });

  it("gives JSON or a mismatch, whichever byte is damaged", () => {
    const [converter, good] = [converterOf(ENVELOPE), framed(1, ENVELOPE, envelope(7, { list: ["a", "é"] }))];
    for (let at = 5; at < good.length; at++) {
      expect(converter.convert(good.subarray(0, at)).kind).toBe("mismatch");
      for (const byte of [0, 1, 0x22, 0x5c, 0x7f, 0xc3, 0xff]) {
        const converted = converter.convert(Buffer.from(good).fill(byte, at, at + 1));
        if (converted.kind !== "mismatch") expect(JSON.parse(converted.text)).toHaveProperty("payload.op");
      }
    }
  });

  it("that is too large still tells which row went where", () => {
    const row = { store: "store-b", note: "x".repeat(MAX_MESSAGE_BYTES), list: Array(2000).fill("abc") };
    const { kind, outline } = convert(ENVELOPE, envelope(7, row));
    expect(kind).toBe("too_large");
    const change = changeOf({ body: "", transport: {}, unreadable: { code: "too_large_in_topic" }, outline });
    expect(change.row).toEqual({ id: 7, store: "store-b", note: [], list: [] });
  });

  it("cannot grow without limit from a few bytes", () => {
    const schema = array(record("Item", { ["n".repeat(200_000)]: "boolean" }));
    const bytes = [0x80, 0x80, 0x01, ...Array(8192).fill(0), 0];
    expect(converterOf(schema).convert(frame(1, bytes))).toEqual({ kind: "too_large", outline: undefined });
  });

  const doubling = (levels) =>
    levels === 0 ? record("T0", { a: "int" }) : record(`T${levels}`, { a: doubling(levels - 1), b: `T${levels - 1}` });
  it.each([
    ["contains itself", record("Node", { next: ["null", "Node"] })],
    ["more than 50000 types", doubling(25)],
    ["undefined type name", "Missing"],
  ])("is refused as a schema: %s", (why, schema) => {
    expect(() => converterOf(schema)).toThrow(why);
  });
});
