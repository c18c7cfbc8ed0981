import { expect, test } from "vitest";
import { nearestName } from "../../src/check/nearest.js";

const COLUMNS = ["id", "email", "name", "phone1", "phone2", "date_of_birth", "apiKey"];

test.each([
  ["emial", "email"],
  ["emails", "email"],
  ["ID", "id"],
  ["api_key", "apiKey"],
  ["dat_of_brith", "date_of_birth"],
  ["phone", undefined],
  ["ip", undefined],
  ["note", undefined],
  ["salary", undefined],
])("the obvious column for %s is %s", (written, nearest) => {
  expect(nearestName(written, COLUMNS)).toBe(nearest);
});
