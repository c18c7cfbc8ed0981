import fc from "fast-check";
import { expect, test } from "vitest";
import { parseDeclaredType } from "../../src/values/declared-type.js";
import { comparableNumber } from "../../src/values/numbers.js";
import { sameValue } from "../../src/values/same-value.js";
import type { FieldSchema } from "../../src/values/shape.js";
import { normalize } from "../../src/warehouse/normalize.js";
import { arrayOf, bits, data, decimal, plain, time, unscaled, VALUES } from "../warehouse/values.js";

const SEEDED = { seed: 11, numRuns: 500 };

/** Reads one value by a schema, a declared type or neither. */
function read(type: FieldSchema | string | null, json: string) {
  const columns = new Map(typeof type === "string" ? [["v", type]] : []);
  const shape = type === null || typeof type === "string" ? null : [{ ...type, field: "v" }];
  const row = normalize(new Map([["t", { key: ["v"], columns }]]), "t", `{"v":${json}}`, shape);
  return typeof row === "string" ? { cause: row } : row.cells[0];
}

test.each(VALUES)("%j reads %s", (schema, json, text) => expect(read(schema, json)).toMatchObject({ text }));

test.each([
  ["decimal(12,2)", "12.34", "12.34"],
  ["decimal(12,2)", '"12.34"', "12.34"],
  ["NUMERIC (12, 2)", '"BNI="', "12.34"],
  ["decimal(12,2)", '"12"', "12"],
  ["decimal(12,2)", '"12345678"', "12345678"],
  ["decimal(12,2)", '"12.3400"', "12.34"],
  ["decimal(12,2) digits", '"1234"', "1234"],
  ["decimal(12,2) base64", '"1234"', "-26588.24"],
  ["decimal", '"1234"', "1234"],
  ["decimal", '{"scale":1,"value":"BNI="}', "123.4"],
  ["bigint unsigned", "-1", "18446744073709551615"],
  ["bigint unsigned", '"AP//////////"', "18446744073709551615"],
  ["timestamp", "1000", "1970-01-01 00:00:00.001"],
  ["timestamp(6) without time zone", "1000", "1970-01-01 00:00:00.001"],
  ["timestamp(3)", "1000", "1970-01-01 00:00:01"],
  ["datetime", "1000", "1970-01-01 00:00:01"],
  ["timestamp(ns)", "1000", "1970-01-01 00:00:00.000001"],
  ["timestamp with time zone", '"2026-03-01T00:30:00+01:00"', "2026-02-28 23:30:00+00"],
  ["time(ms)", "1000", "00:00:01"],
  ["bytes", '"-_8"', "\\xfbff"],
  ["bytea hex", '"FBff"', "\\xfbff"],
  ["bit(4)", '"BQ=="', "0101"],
  ["bool[]", "[1,null]", '["true",null]'],
  ["jsonb", '"{}"', "{}"],
  ["varchar(5)", '"BNI="', "BNI="],
])("declared %s reads %s", (type, json, text) => expect(read(type, json)).toMatchObject({ text }));

test.each(["", "money", "decimal(0)", "decimal base64", "time(3)", "int[][]", "constructor"])("%j is no type", (text) =>
  expect(parseDeclaredType(text)).toBeUndefined(),
);

test.each([
  ["decimal(12,2)", '"1234"', 'declare "decimal(12,2) base64" or "decimal(12,2) digits"'],
  ["decimal(12,2)", "1.005", "more than 2 digits after"],
  ["decimal(4,2)", "100", "more than 2 digits before"],
  ["decimal(12,2) base64", '"12.34"', "not a decimal"],
  [decimal(12, 2), '{"not":"one"}', "not a decimal"],
  [decimal(12, 2), "1e999999999", "not a decimal"],
  [plain("int16"), "32768", "16 bits"],
  [plain("int64"), "9223372036854775808", "64 bits"],
  [plain("int32"), "1.5", "whole number"],
  [plain("double"), "1e999", "floating-point"],
  [plain("boolean"), "256", "not true, false"],
  [plain("string"), "1", "not a string"],
  [plain("bytes"), '"a b"', "not base64"],
  [bits(2), '"BQ=="', "more than 2 bits"],
  [data("Json"), '"{"', "not valid JSON"],
  [data("Uuid"), '"1"', "not a UUID"],
  ["date", '"2026-02-29"', "not a valid date"],
  ["date", '"2026-02-01T10:00:00Z"', "not a valid date"],
  ["timestamp", '"2026-02-01T10:00:00+02:00"', "not a valid timestamp"],
  ["timestamptz", '"2026-02-01T10:00:00"', "with an offset"],
  ["time", '"24:00:00.1"', "not a valid time"],
  [arrayOf(plain("int32")), '[1,"x"]', "has an item that"],
  [null, '["__debezium_unavailable_value"]', "TOAST"],
])("%j refuses %s", (type, json, cause) => expect(read(type, json)).toEqual({ cause: expect.stringContaining(cause) }));

test("no value crashes any type", () => {
  const types = [
    ...VALUES.map(([schema]) => schema),
    "decimal(5,2)",
    "decimal",
    "bigint unsigned",
    "bits",
    "bytes hex",
  ];
  const values = fc.oneof(
    fc.json(),
    fc.string(),
    fc.bigInt().map(String),
    fc.constantFrom(...VALUES.map(([, json]) => json)),
  );
  const property = fc.property(fc.constantFrom(...types), values, (type, json) => {
    expect(Object.keys(read(type, json)).join()).toMatch(/^(cause|type,text)$/);
  });
  fc.assert(property, { ...SEEDED, numRuns: 5000 });
});

test("a decimal keeps every digit, in each mode", () => {
  const property = fc.property(
    fc.bigInt(1n - 10n ** 70n, 10n ** 70n - 1n),
    fc.integer({ min: 1, max: 60 }),
    (digits, scale) => {
      const { text } = read(decimal(70, scale), unscaled(digits));
      expect([BigInt(text.replace(".", "")), text.split(".")[1].length]).toEqual([digits, scale]);
      expect(read(`decimal(70,${scale})`, `"${text}"`).text).toBe(text);
      expect(comparableNumber(read(null, `${digits}e-${scale}`).text)).toBe(comparableNumber(text));
    },
  );
  fc.assert(property, SEEDED);
});

test("a timestamp agrees with Date, in each unit and as ISO text", () => {
  const property = fc.property(fc.date({ noInvalidDate: true }), (date) => {
    const { text } = read(time("Timestamp"), String(date.getTime()));
    const [, year, rest, bc, clock] = /^(\d+)(-\d\d-\d\d)( \(BC\))? (.+)$/.exec(text) ?? [];
    const signed = bc ? 1 - Number(year) : Number(year);
    const iso = `${signed < 0 ? "-" : "+"}${String(Math.abs(signed)).padStart(6, "0")}${rest}T${clock}Z`;
    expect(new Date(iso)).toEqual(date);
    expect(read(time("MicroTimestamp"), String(BigInt(date.getTime()) * 1000n)).text).toBe(text);
    expect(read(time("ZonedTimestamp"), JSON.stringify(date)).text).toBe(`${text}+00`);
  });
  fc.assert(property, SEEDED);
});

test.each([
  [null, "9007199254740993", "9007199254740992"],
  [null, "0.1", "0.10000000000000000001"],
  [null, '"1.0"', "1"],
  [null, '""', null],
  ["date", "0", "1970-01-01 00:00:01"],
  ["date", '"0044-03-15"', "0044-03-15 BC"],
  ["int[]", "[1]", '["1","2"]'],
  ["int[]", "[1]", "one"],
])("%s %s is not %s", (type, json, stored) => expect(sameValue(read(type, json), stored)).toBe(false));
