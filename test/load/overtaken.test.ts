import { expect, test, vi } from "vitest";
import { planErasure, readErasure, startErasure } from "../../src/operations/erase.js";
import { startScenario } from "../route/scenario.js";
import { family } from "../support/events.js";

test("a load that an erasure overtakes is erased too, under the same receipt", async () => {
  const p = await startScenario();
  p.send(...family("north"));
  while (!(await p.routeWindow()));
  let receipt: object;
  const load = p.warehouse.load.bind(p.warehouse);
  vi.spyOn(p.warehouse, "load").mockImplementationOnce(async (...late) => {
    await startErasure(p.control, await planErasure(p.control, p.lake, "t1"));
    await p.run();
    receipt = await readErasure(p.control, "t1");
    return load(...late);
  });
  await p.drain("t1");
  expect(receipt).toMatchObject({ stage: "done" });
  expect(p.owners()).toEqual({});
  expect(await readErasure(p.control, "t1")).toEqual(receipt);
});
