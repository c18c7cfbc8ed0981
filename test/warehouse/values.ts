import fc from "fast-check";
import type { FieldSchema } from "../../src/values/shape.js";

export const time = (name: string, type = "int64"): FieldSchema => ({ type, name: `io.debezium.time.${name}` });
export const data = (name: string, type = "string"): FieldSchema => ({ type, name: `io.debezium.data.${name}` });
export const plain = (type: string): FieldSchema => ({ type });
export const arrayOf = (items: FieldSchema): FieldSchema => ({ type: "array", items });
export const bits = (length: number) => ({ ...data("Bits", "bytes"), parameters: { length: String(length) } });
export const decimal = (precision: number, scale: number): FieldSchema => ({
  type: "bytes",
  name: "org.apache.kafka.connect.data.Decimal",
  parameters: { scale: String(scale), "connect.decimal.precision": String(precision) },
});

/** A Kafka Connect decimal, as JSON. */
export function unscaled(value: bigint) {
  let bytes = 1;
  while (BigInt.asIntN(bytes * 8, value) !== value) bytes++;
  const hex = BigInt.asUintN(bytes * 8, value)
    .toString(16)
    .padStart(bytes * 2, "0");
  return JSON.stringify(Buffer.from(hex, "hex").toString("base64"));
}

const AWKWARD = `a,"b"\r\n\\.\n\\N\t'; {x} [y] \u{1F354} `;

/** A schema (null for none), a value as JSON text, and the text that it must load as. */
export const VALUES: [FieldSchema | null, string, string][] = [
  [plain("boolean"), "true", "true"],
  [plain("boolean"), "0", "false"],
  [plain("int8"), "-128", "-128"],
  [plain("int32"), "2147483647", "2147483647"],
  [plain("int64"), "9007199254740993", "9007199254740993"],
  [plain("int64"), "-9223372036854775808", "-9223372036854775808"],
  [plain("float"), "3.140000104904175", "3.140000104904175"],
  [plain("double"), "1.0E300", "1e+300"],
  [plain("double"), "4.9E-324", "5e-324"],
  [plain("double"), '"NaN"', "NaN"],
  [plain("double"), '"-Infinity"', "-Infinity"],
  [decimal(12, 2), '"+y4="', "-12.34"],
  [decimal(12, 2), "12.34", "12.34"],
  [decimal(3, 5), '"ew=="', "0.00123"],
  [decimal(3, -2), '"ew=="', "12300"],
  [decimal(38, 38), unscaled(10n ** 38n - 1n), `0.${"9".repeat(38)}`],
  [decimal(38, 10), "1111111111111111111111111111.0123456789", "1111111111111111111111111111.0123456789"],
  [decimal(65, 30), unscaled(10n ** 64n + 1n), `1${"0".repeat(34)}.${"0".repeat(29)}1`],
  [decimal(12, 2), '"NAN"', "NaN"],
  [data("VariableScaleDecimal", "struct"), '{"scale":3,"value":"BNI="}', "1.234"],
  [time("Date", "int32"), "19439", "2023-03-23"],
  [time("Date", "int32"), "-735160", "0044-03-15 (BC)"],
  [time("Date", "int32"), "2145042905", "5874897-12-31"],
  [time("Date", "int32"), "-2147472692", "infinity"],
  [time("Date", "int32"), "-2147472691", "-infinity"],
  [time("IsoDate", "string"), '"2024-02-29Z"', "2024-02-29"],
  [time("Time", "int32"), "45296789", "12:34:56.789"],
  [time("MicroTime"), "86400000000", "24:00:00"],
  [time("MicroTime"), "-3020399000000", "-838:59:59"],
  [time("NanoTime"), "86399999999999", "23:59:59.999999999"],
  [time("IsoTime", "string"), '"04:05:06.7Z"', "04:05:06.7"],
  [time("ZonedTime", "string"), '"04:05:06.123456Z"', "04:05:06.123456+00"],
  [time("ZonedTime", "string"), '"04:05:06-03:30"', "04:05:06-03:30"],
  [time("Timestamp"), "-1", "1969-12-31 23:59:59.999"],
  [time("Timestamp"), "9223372036825200", "infinity"],
  [time("MicroTimestamp"), "253402300799999999", "9999-12-31 23:59:59.999999"],
  [time("MicroTimestamp"), "-9223372036832400000", "-infinity"],
  [time("NanoTimestamp"), "1790000000123456789", "2026-09-21 14:13:20.123456789"],
  [time("NanoTimestamp"), "9223372036854775807", "infinity"],
  [time("IsoTimestamp", "string"), '"+12345-01-02T03:04:05Z"', "12345-01-02 03:04:05"],
  [time("ZonedTimestamp", "string"), '"2026-01-01T01:00:00.5+05:30"', "2025-12-31 19:30:00.5+00"],
  [time("ZonedTimestamp", "string"), '"-0043-03-15T12:00:00Z"', "0044-03-15 (BC) 12:00:00+00"],
  [time("ZonedTimestamp", "string"), '"1500-02-20T00:00:00Z"', "1500-02-20 00:00:00+00"],
  [time("ZonedTimestamp", "string"), '"2026-01-01T00:00:00.123456789Z"', "2026-01-01 00:00:00.123456789+00"],
  [time("ZonedTimestamp", "string"), '"infinity"', "infinity"],
  [time("MicroDuration"), "93784000005", "26:03:04.000005"],
  [time("NanoDuration"), "-1", "-00:00:00.000000001"],
  [time("Interval", "string"), '"P1Y2M3DT4H5M6.78S"', "P1Y2M3DT4H5M6.78S"],
  [time("Year", "int32"), "2026", "2026"],
  [time("StructuredDate", "struct"), '{"year":2026,"month":1,"day":2,"specialValue":null}', "2026-01-02"],
  [time("StructuredTime", "struct"), '{"hour":1,"minute":2,"second":3,"nanos":4000}', "01:02:03.000004"],
  [time("StructuredTimestamp", "struct"), '{"year":null,"specialValue":"POSITIVE_INFINITY"}', "infinity"],
  [time("StructuredDate", "struct"), '{"year":0,"month":0,"day":0}', '{"year":0,"month":0,"day":0}'],
  [plain("string"), '""', ""],
  [plain("string"), JSON.stringify(AWKWARD), AWKWARD],
  [plain("bytes"), '"AP8iXA=="', "\\x00ff225c"],
  [plain("bytes"), '""', "\\x"],
  [bits(10), '"AQI="', "1000000001"],
  [data("Uuid"), '"0A1B2C3D-0000-4000-8000-00000000000F"', "0a1b2c3d-0000-4000-8000-00000000000f"],
  [data("Json"), '"{\\"b\\": 1.10, \\"a\\": 1e999}"', '{"b": 1.10, "a": 1e999}'],
  [data("Json"), '"null"', "null"],
  [data("Json"), '"[\\"\\\\ud800\\"]"', '["\\ud800"]'],
  [data("Json"), '"[\\"\\\\u0000\\"]"', '["\\u0000"]'],
  [data("EnumSet"), '"a,b"', "a,b"],
  [
    data("geometry.Point", "struct"),
    '{"x":1.5,"y":2,"wkb":"AQ==","srid":null}',
    '{"x":1.5,"y":2,"wkb":"AQ==","srid":null}',
  ],
  [plain("map"), '{"k":"v"}', '{"k":"v"}'],
  [arrayOf(plain("int64")), "[9007199254740993,null]", '["9007199254740993",null]'],
  [arrayOf(plain("int32")), "[]", "[]"],
  [arrayOf(plain("string")), JSON.stringify([AWKWARD, "NULL", "", null]), JSON.stringify([AWKWARD, "NULL", "", null])],
  [arrayOf(plain("bytes")), '["AP8=",""]', '["\\\\x00ff","\\\\x"]'],
  [arrayOf(plain("boolean")), "[true,false]", '["true","false"]'],
  [arrayOf(decimal(12, 2)), '["BNI="]', '["12.34"]'],
  [arrayOf(time("Date", "int32")), "[0,-735160]", '["1970-01-01","0044-03-15 (BC)"]'],
  [arrayOf(data("Json")), '["{\\"a\\": \\"\\\\\\"\\"}"]', JSON.stringify(['{"a": "\\""}'])],
  [null, "7", "7"],
  [null, "2.5", "2.5"],
  [null, "1.5e-7", "0.00000015"],
  [null, "1e300", `1${"0".repeat(300)}`],
  [null, "1e999999", "1e999999"],
  [null, "18446744073709551615", "18446744073709551615"],
  [null, "0.12345678901234567890123456789012345678901", "0.12345678901234567890123456789012345678901"],
  [null, '{"a":[12345678901234567890]}', '{"a":[12345678901234567890]}'],
];

const text = fc.string({
  unit: fc.oneof(fc.constantFrom(...`"',\\\n\r{}[] .`), fc.string({ unit: "grapheme", maxLength: 1 })),
});
const int64 = fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(-(10n ** 15n), 10n ** 15n)).map(String);
const double = fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => JSON.stringify(value));
const typed = (schema: FieldSchema | null, json: fc.Arbitrary<string>) => json.map((one) => ({ schema, json: one }));
const scalars: [FieldSchema, fc.Arbitrary<string>][] = [
  [plain("int64"), int64],
  [plain("double"), double],
  [plain("string"), text.map((one) => JSON.stringify(one))],
  [plain("bytes"), fc.base64String().map((one) => `"${one}"`)],
  [decimal(20, 4), fc.bigInt(1n - 10n ** 20n, 10n ** 20n - 1n).map(unscaled)],
  [decimal(60, 9), fc.bigInt(1n - 10n ** 60n, 10n ** 60n - 1n).map(unscaled)],
  [time("Date", "int32"), fc.oneof(fc.integer(), fc.integer({ min: -3e6, max: 1e8 })).map(String)],
  ...["Timestamp", "MicroTimestamp", "NanoTimestamp", "MicroTime", "NanoTime", "MicroDuration"].map(
    (name): [FieldSchema, fc.Arbitrary<string>] => [time(name), int64],
  ),
  [time("ZonedTimestamp", "string"), fc.date({ noInvalidDate: true }).map((one) => JSON.stringify(one))],
  [data("Json"), fc.json({ maxDepth: 2 }).map((one) => JSON.stringify(one))],
];

/** A valid value of any type. */
export const anyValue = fc.oneof(
  fc.constantFrom(...VALUES).map(([schema, json]) => ({ schema, json })),
  typed(
    null,
    fc.oneof(
      int64,
      double,
      fc.integer().map((cents) => String(cents / 100)),
    ),
  ),
  ...scalars.map(([schema, json]) => typed(schema, json)),
  fc.oneof(
    ...scalars.map(([schema, json]) =>
      typed(
        arrayOf(schema),
        fc.array(json, { maxLength: 3 }).map((all) => `[${all}]`),
      ),
    ),
  ),
);
