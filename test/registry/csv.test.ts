import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { UsageError } from "../../src/base/errors.js";
import { readMappingsCsv, readTenantsCsv } from "../../src/registry/csv.js";
import { scratchFolder } from "../support/folders.js";

function saved(content: string | Buffer) {
  const file = join(scratchFolder(), "m.csv");
  writeFileSync(file, content);
  return file;
}

const HEADER = "source,source_account_id,store_guid,company_id,tenant_id,active";
const CLEAN = `${HEADER}\nkds,acme,007,co,ta,true\nkds,,Café 2,co,tb,false\n`;
const LINES = [
  { source: "kds", source_account_id: "acme", store_guid: "007", company_id: "co", tenant_id: "ta", active: true },
  { source: "kds", source_account_id: "", store_guid: "Café 2", company_id: "co", tenant_id: "tb", active: false },
];
const eachLine = (change) => CLEAN.trim().split("\n").map(change).join("\n");

describe("a mappings file gives the same result with", () => {
  it.each(
    Object.entries({
      "nothing changed": CLEAN,
      "a byte-order mark": `\uFEFF${CLEAN}`,
      semicolons: CLEAN.replaceAll(",", ";"),
      tabs: CLEAN.replaceAll(",", "\t"),
      "tabs and spaces": CLEAN.replaceAll(",", " \t "),
      "a sep= line": `\uFEFFsep=;\r\n${CLEAN.replaceAll(",", ";")}`,
      "an unusual declared separator": `sep=^\n${CLEAN.replaceAll(",", "^")}`,
      CRLF: CLEAN.replaceAll("\n", "\r\n"),
      CR: CLEAN.replaceAll("\n", "\r"),
      "headers as people write them": CLEAN.replace(
        HEADER,
        "SOURCE,Source Account ID,storeGuid,Company-Id,Tenant_ID,Active?",
      ),
      "columns in another order": eachLine((line) => line.split(",").reverse().join(",")),
      "spaces around cells": CLEAN.replaceAll(",", "\u00a0 , "),
      "quotes and spaces": eachLine((line) => `"${line.replaceAll(",", '" , "')}"`),
      "empty rows": CLEAN.replaceAll("\n", "\n\n,,,,,\n  \n"),
      "a title": `"Stores; all of them, 12" screens\n\n${CLEAN}`,
      "extra columns": eachLine((line, index) => `${index ? '"two\nlines, ""q"""' : "action"},${line},Joe's "Diner",`),
      "trailing separators": eachLine((line, index) => (index ? `${line},,` : line)),
      "TRUE and No": CLEAN.replace("true", "TRUE").replace("false", "No"),
      "1 and 0": CLEAN.replace("true", "1").replace("false", "0"),
      "a last cell left out": CLEAN.replace(",true", ""),
      "a repeated header": CLEAN.replace("true\n", `true\n${HEADER}\n`),
      "digits kept as text": CLEAN.replace("007", '="007"'),
    }),
  )("%s", (_, text) => {
    expect(readMappingsCsv(saved(text))).toEqual(LINES.map((line) => ({ ...line, line: expect.any(Number) })));
  });
});

it("counts lines past titles, blank rows and cells of several lines", () => {
  const text = 'Title\r\n\r\ntenant_id,tenant_database,"the\r\nnote"\r\na,db_a,"x\r\n\r\ny"\r\n\r\nb,db_b,\r\n';
  expect(readTenantsCsv(saved(text))).toEqual([
    { line: 5, tenant_id: "a", tenant_database: "db_a", warehouse: "default", active: true },
    { line: 9, tenant_id: "b", tenant_database: "db_b", warehouse: "default", active: true },
  ]);
});

it("reads a tenant's warehouse and switch, and treats __proto__ as a name", () => {
  const text = "tenant_id,__proto__,tenant_database,warehouse,active\n__proto__,x,constructor,east,no";
  expect(readTenantsCsv(saved(text))).toEqual([
    { line: 2, tenant_id: "__proto__", tenant_database: "constructor", warehouse: "east", active: false },
  ]);
});

it.each(["12e34", "1.2.3", '="1.0"'])("accepts the store %s", (store) => {
  expect(readMappingsCsv(saved(CLEAN.replace("007", store)))[0].store_guid).toBe(store.replace(/[="]/g, ""));
});

it.each([
  ["an empty file", "", /:1: there is no header/],
  ["a missing column", `Title\n${CLEAN.replace("tenant_id", "tenant")}`, /:2: the header lacks tenant_id/],
  ["a doubled column", CLEAN.replace("active", "Tenant ID"), /:1: the header has tenant_id twice/],
  ...["actve", "acitve", "is_active", "Enabled"].map((name) => [
    name,
    CLEAN.replace("active", name),
    /:1: .* looks like active/,
  ]),
  ["a shortened column", CLEAN.replace("source_account_id", "account"), /:1: .* looks like source_account_id/],
  ["a blank store", CLEAN.replace("007", " "), /:2: store_guid is blank/],
  ["a path as an id", CLEAN.replace("tb", "../tb"), /:3: tenant_id "..\/tb" is not 1 to 63/],
  ["scientific notation", CLEAN.replace("007", "1.2E+11"), /:2: store_guid is "1.2E\+11".*spreadsheet/],
  ["an account as a number", CLEAN.replace("acme", '"1,234"'), /:2: source_account_id is "1,234".*spreadsheet/],
  ["a failed look-up", CLEAN.replace("007", "#N/A"), /:2: store_guid is the spreadsheet error/],
  ["a control character", CLEAN.replace("007", "0\x1b07"), /:2: store_guid .* U\+001B/],
  ["an invisible character", CLEAN.replace("007", "007\u200b"), /:2: store_guid .* U\+200B/],
  ["Latin-1", Buffer.from(CLEAN, "latin1"), /:3: the line is not UTF-8/],
  ["UTF-16", Buffer.from(CLEAN, "utf16le"), /:1: the line is not UTF-8/],
  ["a cell too many", CLEAN.replace("false", "false,x"), /:3: the row has 7 cells, but the header has 6/],
  ["a cell left out in the middle", CLEAN.replace("acme,", ""), /:2: tenant_id is "true" and the row has fewer cells/],
  ["an unknown switch", CLEAN.replace("false", "maybe"), /:3: active is "maybe"/],
  ["an open quote", CLEAN.replace("007", '"007'), /:2: a quote is not closed/],
])("refuses %s, naming the file and line", (_, content, cause) => {
  const file = saved(content);
  expect(() => readMappingsCsv(file)).toThrow(UsageError);
  expect(() => readMappingsCsv(file)).toThrow(new RegExp(`m\\.csv${cause.source}`));
});

it("refuses a misspelt warehouse column and a missing file", () => {
  expect(() => readTenantsCsv(saved("tenant_id,tenant_database,wharehous\na,b,c"))).toThrow(/looks like warehouse/);
  expect(() => readTenantsCsv(join(scratchFolder(), "absent.csv"))).toThrow(/absent.csv: there is no such file/);
});
