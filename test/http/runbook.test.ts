import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { QUARANTINE_REASONS } from "../../src/model/problem.js";

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
const rules = parse(read("ops/alerts.yml")).groups.flatMap((group) => group.rules);

function entriesUnder(heading) {
  const section = read("docs/runbook.md")
    .split(/^## /m)
    .find((text) => text.startsWith(`${heading}\n`));
  return [...section.matchAll(/^### (.+)\n\n[^#\n]/gm)].map(([, name]) => name).sort();
}

test("each alert has an entry, links to it, and has a test in which it fires", () => {
  expect(entriesUnder("Alerts")).toEqual(rules.map(({ alert }) => alert).sort());
  for (const { alert, annotations } of rules) {
    expect(annotations.runbook).toBe(`docs/runbook.md#${alert.toLowerCase()}`);
    expect(read("ops/alerts.test.yml")).toContain(`alertname="${alert}"`);
  }
});

test("each reason to hold an event has an entry", () => {
  expect(entriesUnder("Held events")).toEqual([...QUARANTINE_REASONS, "missing_parent", "unsettled"].sort());
});

test("each reason to block a tenant has an entry", () => {
  // They exist only as a type.
  const [, union] = /readonly blocked_reason: (.+);/.exec(read("src/operations/status.ts"));
  expect(entriesUnder("Blocked tenants")).toEqual([...union.matchAll(/"(\w+)"/g)].map(([, name]) => name).sort());
});
