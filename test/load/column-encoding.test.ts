import { expect, test } from "vitest";
import { normalize } from "../../src/warehouse/normalize.js";
import { arrayOf, bits, data, decimal, plain, time } from "../warehouse/values.js";

const from = (type: string, sourceType: string) => ({
  type,
  parameters: { "__debezium.source.column.type": sourceType },
});

/** The kind and text of one value, or the cause for which its row fails. */
function read(field, declared: string | null, json: string) {
  const tables = new Map([["t", { key: ["v"], columns: new Map(declared ? [["v", declared]] : []) }]]);
  const row = normalize(tables, "t", `{"v":${json}}`, [{ ...field, field: "v" }]);
  return typeof row === "string" ? row : `${row.cells[0].type.kind} ${row.cells[0].text}`;
}

const UUID = "00112233-4455-6677-8899-aabbccddeeff";

test.each([
  [plain("int64"), "bigint unsigned", "-2", "number 18446744073709551614"],
  [plain("int16"), "boolean", "1", "boolean true"],
  [plain("int32"), "date", "1", "date 1970-01-02"],
  [plain("int64"), "timestamp(ms)", "1000", "timestamp 1970-01-01 00:00:01"],
  [plain("string"), "uuid", `"${UUID.toUpperCase()}"`, `uuid ${UUID}`],
  [plain("bytes"), "uuid", '"ABEiM0RVZneImaq7zN3u/w=="', `uuid ${UUID}`],
  [plain("string"), "bigint", '"12"', "number 12"],
  [plain("string"), "uuid", `"${UUID.replaceAll("-", "")}"`, `uuid ${UUID}`],
  [plain("string"), "json", '"{}"', "json {}"],
  [plain("string"), "decimal(12,2)", '"1234"', "number 1234"],
  [plain("string"), "decimal(12,2) base64", '"12.34"', "number 12.34"],
  [plain("string"), "decimal", '"1E-8"', "number 0.00000001"],
  [plain("string"), "bytes hex", '"00ff"', "bytes \\x00ff"],
  [plain("bytes"), "decimal(12,2)", '"1234"', "number -26588.24"],
  [arrayOf(plain("string")), "decimal(4,1)[]", '["1.50"]', 'array ["1.5"]'],
  [from("int64", "BIGINT UNSIGNED"), null, "-2", "number 18446744073709551614"],
  [from("int64", "BIGINT UNSIGNED ZEROFILL"), "bigint", "-2", "number 18446744073709551614"],
  [from("int16", "BOOLEAN"), null, "0", "boolean false"],
  [from("string", "NUMERIC"), null, '"1.50"', "number 1.50"],
])("%j is refined, with %s under columns", (field, declared, json, cell) =>
  expect(read(field, declared, json)).toBe(cell),
);

test.each([
  [plain("int64"), "integer", "4294967296"],
  [plain("boolean"), "tinyint", "true"],
  [plain("double"), "decimal(12,2) base64", "1.005"],
  [decimal(20, 0), "bigint unsigned", '"AP//////////"'],
  [decimal(14, 4), "decimal(12,2) digits", '"BNI="'],
  [time("Timestamp"), "timestamp", "1000"],
  [time("Timestamp"), "date", "1000"],
  [time("ZonedTimestamp", "string"), "timestamp", '"2026-01-01T00:00:00Z"'],
  [time("MicroDuration"), "text", "1"],
  [time("Interval", "string"), "interval", '"P1M"'],
  [time("Year", "int32"), "year", "2026"],
  [data("Uuid"), "text", `"${UUID}"`],
  [plain("string"), "bytea", '"deadbeef"'],
  [plain("map"), "hstore", '{"a":"b"}'],
  [plain("bytes"), "bytes hex", '"AP8="'],
  [bits(2), "bits", '"AQ=="'],
  [arrayOf(time("Timestamp")), "timestamp[]", "[1000]"],
  [from("string", "UUID"), "text", `"${UUID}"`],
])("%j agrees with %s, and stands", (field, declared, json) => {
  expect(read(field, declared, json)).toBe(read(field, null, json));
  expect(read(field, declared, json)).not.toContain("Correct");
});

test.each([
  [plain("boolean"), "date", "true", "boolean"],
  [plain("string"), "boolean", '"7"', "string"],
  [plain("int32"), "uuid", "7", "int32"],
  [time("Year", "int32"), "date", "2026", "io.debezium.time.Year"],
  [time("MicroTimestamp"), "decimal(12,2)", "7", "io.debezium.time.MicroTimestamp"],
  [arrayOf(plain("int32")), "text[]", "[7]", "int32[]"],
  [arrayOf(plain("int32")), "integer", "[7]", "int32[]"],
])("%j conflicts with %s", (field, declared, json, name) =>
  expect(read(field, declared, json)).toBe(
    `column "v" is ${name} in the schema wrapper, but ${declared} under columns. Correct its type under columns, and run batches retry`,
  ),
);

test("a value that does not fit is blamed on whichever gave the type", () => {
  expect(read(plain("string"), "uuid", '"x"')).toContain("Correct its type under columns");
  expect(read(data("Uuid"), "uuid", '"x"')).toContain("Correct the value at the source");
});
