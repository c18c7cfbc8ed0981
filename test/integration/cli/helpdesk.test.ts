import { copyFileSync, cpSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { readConfig } from "../../../src/config/config.js";
import { filesWith } from "../../cli/support.js";
import { workspace } from "../../support/workspace.js";

const FOLDER = "examples/helpdesk";
const [load, ask, late] = [...readFileSync(`${FOLDER}/README.md`, "utf8").matchAll(/^```sh\n(.*?)\n```/gms)].map(
  ([, block]) => block.split("\n"),
);

/** Runs the README's lines, and gives what each printed. */
async function follow(space, lines: string[]) {
  const printed = [];
  for (const line of lines) {
    const [program, ...args] = [...line.matchAll(/"([^"]*)"|\S+/g)].map(([word, quoted]) => quoted ?? word);
    if (program === "cp") copyFileSync(space.path(args[0]), space.path(args[1]));
    else printed.push(await space.ok(...args));
  }
  return printed;
}

async function keysOf(space, tenant: string) {
  const selects = [...readConfig(`${FOLDER}/tenant-cdc.yaml`).tables].map(
    ([name, { key }]) => `(select string_agg(${key}::text, ' ' order by ${key}::text) from ${name}) as ${name}`,
  );
  return (await space.json("query", tenant, `select ${selects.join(", ")}`))[0];
}

test("the help desk's README can be followed, and each tenant gets just its own rows", async () => {
  const space = workspace();
  for (const name of ["tenant-cdc.yaml", "tenants.csv", "mappings.csv", "late.jsonl", "events/001.jsonl"])
    cpSync(`${FOLDER}/${name}`, space.path(name));
  const [bakery, cycles] = (await follow(space, load)).slice(-2);
  expect(bakery).toMatch(/Freelancer\nbaker\n$/);
  expect(cycles).toMatch(/^login\nFreelancer\n$/i);

  expect(await follow(space, ask)).toEqual([
    expect.stringMatching(/parent +users Freelancer.*claim by +members 3.*tenant +bakery.*members 4.*tenant +cycles/s),
    expect.stringContaining("This row is unclaimed"),
    expect.stringContaining("This row is filtered"),
    expect.stringContaining("shared with every store of its account. It is in 2 tenants. That is loaded."),
    expect.stringContaining("was deleted from tenant bakery"),
    expect.stringMatching(/an earlier row with this key.*belongs to tenant bakery/s),
  ]);
  expect(await space.ok("explain", "users", "freelancer", "--tenant", "cycles")).not.toContain("bakery");

  const lakesWith = async (text) =>
    Object.keys(await filesWith(space, text)).flatMap((name) => /tenant_id=(\w+)/.exec(name)?.[1] ?? []);
  expect(await lakesWith(/Bring the wheel/)).toEqual(["bakery"]);
  const [before, , after, status] = await follow(space, late);
  for (const messages of [before, after]) expect(messages).toContain("Bring the wheel");
  expect(status).toContain("1 line retracted");
  expect(status).not.toMatch(/Held|drift/);
  expect(await lakesWith(/Bring the wheel/)).toEqual(["cycles"]);
  expect(await lakesWith(/Third complaint|visitor/)).toEqual([]);

  const both = { avatars: "1", priorities: "low urgent" };
  expect(await keysOf(space, "bakery")).toEqual({
    ...both,
    tickets: "1",
    contacts: null,
    members: "1 2 3",
    messages: "1",
    notes: "1",
    taggings: "1 3",
    users: "Freelancer baker",
    templates: "1",
  });
  expect(await keysOf(space, "cycles")).toEqual({
    ...both,
    tickets: "2 3",
    contacts: "1",
    members: "4",
    messages: "3",
    notes: null,
    taggings: "2",
    users: "Freelancer",
    templates: "1 2",
  });

  for (const flags of [[], ["--yes"]])
    expect(await space.ok("tenants", "erase", "cycles", ...flags)).toContain("5 claimed or shared rows");
});
