import { expect, test } from "vitest";
import { savePulse } from "../../src/state/sources.js";
import { create, order } from "../support/events.js";
import { startScenario } from "./scenario.js";

test("a source's lag ends once it has had nothing new for a minute", async () => {
  const p = await startScenario();
  await p.play(create("orders", order("o1", "north"), { ts_ms: p.now() - 3_600_000 }));
  const lagAfter = async (ms: number) => {
    await savePulse(p.state, "kds", "test", { polledAt: p.now() + ms, error: null });
    return Math.round((await p.status()).sources[0].lag_seconds);
  };
  expect([await lagAfter(1000), await lagAfter(61_000)]).toEqual([3600, 0]);
});
