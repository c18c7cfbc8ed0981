import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { addressOf, TOKEN, withHeldStore } from "../../http/support.js";
import { workspace } from "../../support/workspace.js";

test("the onboarding in docs/api.md runs as written", async () => {
  const manual = readFileSync("docs/api.md", "utf8");
  const place = await withHeldStore(workspace(), "store-17");
  place.configure(parse(/```yaml\n(.*?)```/s.exec(manual)[1]));
  place.write("tenant-cdc.env", `TOKEN=${TOKEN}\n`);
  const url = await addressOf(place.start("run", "--port", "0"));
  const env = { API: `${url}api/v1`, TOKEN, no_proxy: "*" };

  const steps = [...manual.matchAll(/^\$ (.+(?:\n +.+)*)\n(\{.*)$/gm)];
  expect(steps).toHaveLength(6);
  for (const [, command, shown] of steps) {
    const answer = async () => JSON.parse((await place.spawn("sh", ["-c", command], env).ended).stdout);
    if (command.includes("/explain"))
      await expect.poll(answer, { timeout: 60_000, interval: 250 }).toMatchObject(JSON.parse(shown));
    else expect(await answer(), command).toMatchObject(JSON.parse(shown));
  }
  expect(await place.json("query", "taco_town", "select bump_guid from item_bumps")).toEqual([{ bump_guid: "bump-2" }]);
  expect((await place.json("audit")).at(-1)).toMatchObject({ actor: "token:onboarding", action: "mappings import" });
});
