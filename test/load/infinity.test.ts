import { expect, test } from "vitest";
import { normalize } from "../../src/warehouse/normalize.js";

const read = (type: string, json: string) =>
  normalize(new Map([["t", { key: ["v"], columns: new Map([["v", type]]) }]]), "t", `{"v":${json}}`, null).cells[0]
    .text;

test.each([
  ["date", "-622191234", "-625821272"],
  ["date", "2146033979", "-2147472691"],
  ["date", "2147483647", "-2147483648"],
  ["date", '"-5877611-06-21Z"', '"-5877611-06-22Z"'],
  ["date", '"+5877611-06-21Z"', '"-5877611-06-22Z"'],
  ["date", '"+292278994-08-16Z"', '"+292269055-12-02Z"'],
  ["timestamp", '"+294247-01-10T04:00:25.2Z"', '"-290308-12-21T19:59:27.6Z"'],
  ["timestamp", '"+292278994-08-16T23:00:00Z"', '"-292275055-05-16T23:00:00Z"'],
  ["timestamptz", '"+292278994-08-16T23:00:00.000000Z"', '"+292269055-12-02T23:00:00.000000Z"'],
  ...["ms", "us", "ns"].map((unit) => [`timestamp(${unit})`, "9223372036854775807", "-9223372036854775808"]),
])("a %s is infinite at %s and %s", (type, plus, minus) => {
  expect([read(type, plus), read(type, minus)]).toEqual(["infinity", "-infinity"]);
  expect(read(`${type}[]`, `[${plus},${minus}]`)).toBe('["infinity","-infinity"]');
});

test("a moment next to one of those is finite", () => {
  expect(read("timestamp", "9223372036854775806")).toBe("294247-01-10 04:00:54.775806");
  expect(read("timestamp", '"+294247-01-10T04:00:25.21Z"')).toBe("294247-01-10 04:00:25.21");
});
