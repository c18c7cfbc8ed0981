import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { Directory, findOwners, findStore, resolveAll } from "../src/index.js";
import { workspace } from "./support/workspace.js";

const blocks = (language) =>
  [...readFileSync("docs/library.md", "utf8").matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))].map(
    ([, text]) => text,
  );

test("the examples in docs/library.md compile against the package, and print what the page says", async () => {
  const work = workspace();
  mkdirSync(work.path("node_modules"));
  symlinkSync(resolve("."), work.path("node_modules/tenant-cdc"), "junction");
  const names = ["one-owner", "several-owners"];
  expect(blocks("ts")).toHaveLength(names.length);
  for (const [at, name] of names.entries()) work.write(`${name}.mts`, blocks("ts")[at]);
  const node = (...args) => work.spawn(process.execPath, args).ended;
  const flags = ["--strict", "--module", "nodenext", "--target", "es2022"];
  const compiled = await node(
    resolve("node_modules/typescript/bin/tsc"),
    ...flags,
    ...names.map((name) => `${name}.mts`),
  );
  expect(compiled).toEqual({ code: 0, stdout: "", stderr: "" });
  for (const [at, name] of names.entries())
    expect(await node(`${name}.mjs`)).toEqual({ code: 0, stdout: blocks("text")[at], stderr: "" });
});

describe("a row with any number of owners", () => {
  const stores = [
    ["north", "t1"],
    ["north2", "t1"],
    ["south", "t2"],
    ["closed", "t3", "inactive"],
  ];
  const directory = new Directory(
    stores.map(([store_guid, tenant_id, status = "active"]) => ({
      source: "kds",
      source_account_id: "acme",
      store_guid,
      company_id: "co",
      tenant_id,
      status,
      revision: 1,
    })),
    [{ tenant_id: "t1", tenant_database: "db1", warehouse: "default", active: true }],
  );
  const row = (key, rest = {}) => ({ table: "rows", key, ownStore: null, parent: null, standing: "known", ...rest });
  const inStore = (ownStore, rest = {}) => row(ownStore, { ownStore, ...rest });
  const claimedBy = (...claimants) => row("claimed", { rule: "claimed", claimants });
  const results = (one, account = "acme") =>
    resolveAll(directory, "kds", account, one).map(
      (result) => `${result.kind} ${result.tenant?.tenantId ?? result.store}`,
    );

  test("resolves once for each tenant, and once for each store that has none", () => {
    const user = claimedBy(...["north", "north", "north2", "south", "closed"].map((store) => inStore(store)));
    expect(findOwners(user).stores.map(({ store }) => store)).toEqual(["north", "north2", "south", "closed"]);
    expect(results(user)).toEqual(["resolved t1", "unusable_warehouse t2", "missing_mapping closed"]);
  });

  test("has the path through claims and their parents", () => {
    const file = claimedBy(row("avatar", { parent: claimedBy(row("member", { parent: inStore("north") })) }));
    expect(findOwners(file).stores[0].path.map(({ key }) => key)).toEqual(["avatar", "claimed", "member", "north"]);
  });

  test("gets no owner from a claim that is held, waits or is filtered", () => {
    const waiting = row("member", { parent: row("team", { standing: "unknown" }) });
    const user = claimedBy(inStore("north", { standing: "held" }), waiting, inStore("south", { filtered: true }));
    expect(findOwners(user)).toEqual({ kind: "owners", stores: [] });
    expect(resolveAll(directory, "kds", "acme", waiting)).toMatchObject([
      { kind: "unresolved", waitingFor: { key: "team" } },
    ]);
  });

  test("goes to the account's active tenants if it is shared, or a shared row claims it", () => {
    const shared = row("country", { rule: "shared" });
    for (const one of [shared, claimedBy(inStore("north2"), shared)])
      expect(results(one)).toEqual(["resolved t1", "unusable_warehouse t2"]);
    expect(results(shared, "other")).toEqual([]);
  });

  test("is nobody's beneath a filtered row, and findStore says what to call instead", () => {
    const child = row("child", { parent: inStore("north", { filtered: true }) });
    expect(results(child)).toEqual([]);
    expect(() => findStore(child)).toThrow("Use findOwners or resolveAll");
  });
});
