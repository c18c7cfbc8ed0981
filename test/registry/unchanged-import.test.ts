import { expect, test, vi } from "vitest";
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

test("a long file that changes nothing takes no lock", async () => {
  const p = await startPipeline();
  const tenants = Array.from({ length: 200 }, (_, at) => `many${at}`);
  await p.register(tenants);
  const transaction = vi.spyOn(p.state, "transaction");
  await p.register(tenants);
  expect(transaction).not.toHaveBeenCalled();
  await p.register([...tenants, "another"]);
  expect(transaction).toHaveBeenCalledOnce();
});
