import fc from "fast-check";
import { expect, test } from "vitest";
import type { FieldSchema } from "../../src/values/shape.js";
import { normalize } from "../../src/warehouse/normalize.js";
import { arrayOf, bits, data, plain, time, unscaled } from "../warehouse/values.js";

const text = fc.string({ unit: "binary" });
const int = (size: number) => fc.bigInt(-(2n ** BigInt(size - 1)), 2n ** BigInt(size - 1) - 1n);
const quoted = (value: unknown) => JSON.stringify(value);

/** Nanoseconds in a text such as -838:59:59.5. */
function nanosOf(clock: string) {
  const [hours, minutes, seconds, fraction = ""] = clock.replace("-", "").split(/[:.]/);
  const nanos =
    BigInt(Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * 10n ** 9n + BigInt(fraction.padEnd(9, "0"));
  return clock.startsWith("-") ? -nanos : nanos;
}

/** A schema, its values, how Debezium writes one, and how to read it back from the text that is loaded. */
const TYPES: Record<string, [FieldSchema, fc.Arbitrary<unknown>, (value) => string, (text: string) => unknown]> = {
  int16: [plain("int16"), int(16), String, BigInt],
  int32: [plain("int32"), int(32), String, BigInt],
  int64: [plain("int64"), int(64), String, BigInt],
  double: [
    plain("double"),
    fc.double(),
    (value) =>
      Object.is(value, -0) ? "-0.0" : Number.isFinite(value) ? value.toExponential().toUpperCase() : `"${value}"`,
    Number,
  ],
  text: [plain("string"), text, quoted, String],
  uuid: [data("Uuid"), fc.uuid(), (value) => quoted(value.toUpperCase()), String],
  JSON: [data("Json"), fc.json({ stringUnit: "binary" }), quoted, String],
  bytes: [
    plain("bytes"),
    fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    (bytes) => quoted(bytes.toString("base64")),
    (hex) => Buffer.from(hex.slice(2), "hex"),
  ],
  bits: [
    bits(70),
    fc.bigInt(0n, 2n ** 70n - 1n),
    (value) => quoted(Buffer.from(value.toString(16).padStart(18, "0"), "hex").reverse().toString("base64")),
    (digits) => digits.length === 70 && BigInt(`0b${digits}`),
  ],
  "decimal of any scale": [
    data("VariableScaleDecimal", "struct"),
    fc.tuple(int(200), fc.nat(50)),
    ([digits, scale]) => `{"scale":${scale},"value":${unscaled(digits)}}`,
    (digits) => [BigInt(digits.replace(".", "")), digits.split(".")[1]?.length ?? 0],
  ],
  date: [
    time("Date", "int32"),
    fc.integer({ min: -719_162, max: 2_932_896 }),
    String,
    (day) => Date.parse(day) / 86_400_000,
  ],
  "time in ms": [time("Time", "int32"), fc.bigInt(0n, 86_400_000n), String, (clock) => nanosOf(clock) / 10n ** 6n],
  "time in µs, as long as MySQL's": [time("MicroTime"), int(42), String, (clock) => nanosOf(clock) / 1000n],
  "duration in ns": [time("NanoDuration"), int(64), String, nanosOf],
  "timestamp in ns": [
    time("NanoTimestamp"),
    fc.bigInt(1n - 2n ** 63n, 2n ** 63n - 2n),
    String,
    (moment) => BigInt(Date.parse(moment.slice(0, 10))) * 10n ** 6n + nanosOf(moment.slice(11)),
  ],
  "array of text": [arrayOf(plain("string")), fc.array(fc.option(text)), quoted, JSON.parse],
  "array of int64": [
    arrayOf(plain("int64")),
    fc.array(int(64)),
    (values) => `[${values}]`,
    (list) => JSON.parse(list).map(BigInt),
  ],
};

test.each(Object.entries(TYPES))(
  "every %s round-trips, and a null stays null",
  (_, [schema, values, write, readBack]) => {
    const shape = [{ ...schema, field: "v" }];
    const load = (json: string) => normalize(new Map(), "t", `{"v":${json}}`, shape).cells[0].text;
    const property = fc.property(values, (value) => {
      expect(readBack(load(write(value)))).toEqual(value);
    });
    fc.assert(property, { seed: 5, numRuns: 300 });
    expect(load("null")).toBeNull();
  },
);
