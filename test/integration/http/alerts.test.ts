import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { addressOf, send, withHeldStore } from "../../http/support.js";
import { until, workspace } from "../../support/workspace.js";
import { App, withPostgres } from "../direct/support.js";

const postgres = withPostgres();
const ROOT = new URL("../../../", import.meta.url);
const read = (path) => readFileSync(new URL(path, ROOT), "utf8");
const promtool = (args, input?) => execFileSync("promtool", args, { cwd: ROOT, input, encoding: "utf8" });

test("promtool accepts the rules, and their tests pass", () => {
  expect(promtool(["check", "rules", "ops/alerts.yml"])).toContain("SUCCESS");
  expect(promtool(["test", "rules", "ops/alerts.test.yml"])).toContain("SUCCESS");
});

async function scrape(space) {
  const url = await addressOf(space.start("run", "--port", "0"));
  await until("it is ready", async () => (await send(url, "/readyz")).status === 200);
  const { text } = await send(url, "/metrics");
  promtool(["check", "metrics"], text);
  return text;
}

test("runs export each metric and label value that a rule names, and just the documented metrics", async () => {
  const schema = "create table orders (id int primary key, shop text)";
  const direct = await App.create(postgres.server, schema, { orders: { key: "id", store: "shop" } });
  await direct.ok("run", "--once");
  const text = (await scrape(await withHeldStore(workspace()))) + (await scrape(direct));
  const samples = text.split("\n").filter((line) => line.startsWith("tenant_cdc_"));
  const exported = new Set(samples.map((line) => /^\w+/.exec(line)[0]));

  for (const { alert, expr } of parse(read("ops/alerts.yml")).groups.flatMap(({ rules }) => rules)) {
    const selectors = [...expr.matchAll(/(tenant_cdc_\w+)(?:\{(\w+)[=!~]+"([^"]+)"\})?/g)];
    expect(selectors, alert).not.toEqual([]);
    for (const [, name, label, values] of selectors) {
      expect(exported, alert).toContain(name);
      const own = samples.filter((line) => line.startsWith(`${name}{`)).join("\n");
      for (const value of values?.split("|") ?? []) expect(own, alert).toContain(`${label}="${value}"`);
    }
  }
  const documented = [...read("docs/monitoring.md").matchAll(/^\| `(tenant_cdc_\w+)`/gm)].map(([, name]) => name);
  expect(new Set(documented)).toEqual(exported);
});
