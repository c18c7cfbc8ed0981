import { rmSync } from "node:fs";
import { expect, it } from "vitest";
import { bump, create, family, item, order, update } from "../../support/events.js";
import { until, workspace } from "../../support/workspace.js";
import { withPostgres } from "../direct/support.js";

const postgres = withPostgres();

it("moves the embedded state to PostgreSQL, where its rows, held events and waiting work carry on", async () => {
  const work = await workspace().map({ north: "t1", south: "t2" });
  const many = Array.from({ length: 6000 }, (_, at) =>
    create("items", item(`many-${at}`, "o1", { note: "a\tb\\N é" })),
  );
  work.append([
    ...family("north"),
    ...many,
    create("orders", order("o2", "west")),
    create("item_bumps", bump("b9", "i9")),
    "{",
  ]);
  await work.ok("tenants", "pause", "t1");
  await work.cli("run", "--once");
  await work.ok("rebuild", "t2");
  const held = await Promise.all([work.json("quarantine", "list"), work.json("parked", "list")]);
  const state = await postgres.server.createDatabase();

  const run = work.start("run");
  await until("it routes", () => run.output.stderr.includes("routing"));
  expect((await work.cli("state", "copy", state)).stderr).toContain("Stop it");
  await run.stop();
  const { records, former_file } = await work.json("state", "copy", state);
  expect(records).toBeGreaterThan(6000);
  rmSync(former_file);
  expect(await work.cli("run", "--once")).toMatchObject({ code: 2, stderr: expect.stringContaining("has been moved") });

  work.configure({ state });
  expect(await Promise.all([work.json("quarantine", "list"), work.json("parked", "list")])).toEqual(held);
  await work.ok("tenants", "resume", "t1");
  await work.map({ west: "t1" });
  await work.ok("rebuild", "t1");
  work.append([create("items", item("i9", "o2")), update("orders", order("o1", "south"))]);
  await work.ok("run", "--once");
  expect(await work.json("query", "t1", "select bump_guid from item_bumps")).toEqual([{ bump_guid: "b9" }]);
  const notes = "select note, count(*) as n from items where note is not null group by 1";
  expect(await work.json("query", "t2", notes)).toEqual([{ note: "a\tb\\N é", n: 6000 }]);
  await work.ok("verify");
  expect((await work.json("audit")).map(({ action }) => action)).toContain("state copy");

  expect((await workspace().cli("state", "copy", state)).stderr).toContain("holds another state");
});
