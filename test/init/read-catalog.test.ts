import { expect, test } from "vitest";
import { UsageError } from "../../src/base/errors.js";
import { readCatalog } from "../../src/init/read-catalog.js";

test.each([
  ["host=127.0.0.1 password=xyzzy", /postgres:\/\/ or mysql:\/\//],
  ["jdbc:mysql://reader:xyzzy@127.0.0.1/app", /postgres:\/\/ or mysql:\/\//],
  ["postgres://reader:xy#xyzzy@127.0.0.1/app", /# as %23/],
  ["postgres://127.0.0.1:1/xyzzy@127.0.0.1/app", /\/ as %2F/],
  ["mysql://reader:100%xyzzy@127.0.0.1:1/app", /% as %25/],
  ["mysql://reader:xyzzy@127.0.0.1:1/app?useSSL=true", /only \?ssl-mode=/],
])("init refuses %s without quoting it", async (url, message) => {
  const error = await readCatalog(url, []).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain("xyzzy");
});
