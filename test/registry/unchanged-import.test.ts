import { expect, test } from "vitest";
import { startPipeline } from "../support/pipeline.js";

test("an import that changes nothing leaves the routers their turn", async () => {
  const p = await startPipeline();
  await p.run();
  const turn = async () => (await p.state.all("select turn from sources"))[0].turn;
  const importBoth = async () => {
    await p.register(["t9"]);
    await p.map(["acme", "west", "co", "t9"]);
  };
  const first = await turn();
  await importBoth();
  const second = await turn();
  await importBoth();
  expect([second > first, await turn()]).toEqual([true, second]);
});
