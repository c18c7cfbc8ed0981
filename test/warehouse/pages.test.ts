import { join } from "node:path";
import { DuckDBConnection, DuckDBInstance } from "@duckdb/node-api";
import { expect, onTestFinished, test, vi } from "vitest";
import { exportTenant } from "../../src/delivery/export.js";
import { FileLake } from "../../src/lake/file.js";
import { DuckDbWarehouse } from "../../src/warehouse/duckdb/warehouse.js";
import { scratchFolder } from "../support/folders.js";
import { removal, TABLES, TestTenant, upsert } from "./tenant.js";

test.each([
  ["a few at a time", "v", 3],
  ["all at once if a column hides DuckDB's row ids", "RowId", 1],
])("an export has each large row once, and reads them %s", async (_, column, queries) => {
  const warehouse = new DuckDbWarehouse(scratchFolder(), TABLES);
  onTestFinished(() => warehouse.close());
  const t = new TestTenant(warehouse);
  const keys = Array.from({ length: 20 }, (_, at) => String(at + 10));
  await t.load(keys.map((key) => upsert("t", key, { [column]: key.repeat(250_000) })));
  await t.load([removal("t", "12")]);
  const stream = vi.spyOn(DuckDBConnection.prototype, "stream");
  onTestFinished(() => stream.mockRestore());
  const folder = scratchFolder();
  const [{ path }] = await exportTenant(warehouse, t.target, new FileLake(folder));
  expect(stream).toHaveBeenCalledTimes(queries);

  const instance = await DuckDBInstance.create();
  const connection = await instance.connect();
  const whole = `select _cdc_key from '${join(folder, path)}' where "${column}" = repeat(_cdc_key, 250000) order by 1`;
  const found = (await connection.runAndReadAll(whole)).getRows().flat();
  connection.closeSync();
  instance.closeSync();
  expect(found).toEqual(keys.filter((key) => key !== "12"));
});
