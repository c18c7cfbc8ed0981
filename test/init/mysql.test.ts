import { expect, test } from "vitest";
import { collationOf, warningsOf } from "../../src/init/mysql.js";

test("init warns of MySQL's compressed transactions, and not of a variable that the server lacks", () => {
  const given = (value) => warningsOf(new Map([["binlog_transaction_compression", value]]));
  expect(given("ON")).toEqual([expect.stringMatching(/binlog_transaction_compression = ON.*one position/)]);
  expect(given("OFF")).toEqual([]);
});

test.each([
  ["utf8mb4_0900_ai_ci", { ignoresCase: true, ignoresEndSpaces: false, ignoresMore: true }],
  ["utf8mb4_0900_as_ci", { ignoresCase: true, ignoresEndSpaces: false, ignoresMore: false }],
  ["utf8mb4_0900_as_cs", { ignoresCase: false, ignoresEndSpaces: false, ignoresMore: false }],
  ["utf8mb4_uca1400_ai_cs", { ignoresCase: false, ignoresEndSpaces: true, ignoresMore: true }],
])("reads what %s disregards from its name", (name, expected) => {
  expect(collationOf(name, "varchar(9)")).toEqual(expected);
});
