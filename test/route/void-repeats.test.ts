import { expect, test } from "vitest";
import { requestRefill } from "../../src/state/chores.js";
import { interruptRouters } from "../../src/state/meta.js";
import { setPaused } from "../../src/state/tenant-loads.js";
import { create, item, lsn, order, update } from "../support/events.js";
import { startScenario } from "./scenario.js";

test("a void line's repeat is retracted too, although it has yet to load when the line could go", async () => {
  const p = await startScenario();
  await p.play(
    create("orders", order("o1", "north"), lsn(100)),
    update("orders", order("o1", "south"), lsn(400)),
    create("items", item("i1", "o1", { name: "north's own" }), lsn(200)),
  );
  const route = async () => {
    while (!(await p.routeWindow()));
  };
  // This is held, so the refill can only repeat the row's last line.
  p.send(update("items", item("i1", "o2", { name: "later" }), lsn(300)));
  await route();
  await p.state.transaction(async (sql) => interruptRouters(sql).then(() => requestRefill(sql, "t2", ["items"])));
  await setPaused(p.state, "t2", true);
  p.send(create("orders", order("o2", "south"), lsn(250)));
  await route();
  await p.load();
  await route();
  await p.load();
  await setPaused(p.state, "t2", false);
  await p.play();
  expect(p.lakeText("t2")).not.toContain("north's own");
});
