import { expect, test } from "vitest";
import { planErasure, startErasure } from "../../src/operations/erase.js";
import { readKeptHistory } from "../../src/operations/history.js";
import { listMappings } from "../../src/operations/mappings.js";
import { moveStore } from "../../src/operations/stores.js";
import { readMappings } from "../../src/state/registries.js";
import { create, order } from "../support/events.js";
import { startPipeline } from "../support/pipeline.js";

const move = (p, tenant, history, from?) =>
  moveStore(p.control, { source: "kds", store: "north", tenant, history, from });

test.each([
  ["declares its account", {}],
  ["declares no account", { account: null }],
])("on a source that %s, the sellers' history can be purged after the buyer is erased", async (_, settings) => {
  const p = await startPipeline({ tenants: ["t1", "t2", "t3"], ...settings });
  await p.run(create("orders", order("o1", "north", { note: "sold" })), create("orders", order("own", "north2")));
  for (const buyer of ["t2", "t3"]) {
    await move(p, buyer, "keep");
    await p.run();
  }
  const stores = (await readMappings(p.state)).filter(({ tenant_id }) => tenant_id === "t3");
  const kept = () => readKeptHistory(p.state, p.config, stores);
  const command = "tenant-cdc mappings move kds north t3 --account acme --purge-history --from";
  expect(await kept()).toMatchObject(["t1", "t2"].map((id) => ({ tenant_id: id, command: `${command} ${id}` })));

  await startErasure(p.control, await planErasure(p.control, p.lake, "t3"));
  await p.run();
  expect(await move(p, "t3", "purge", "t1")).toMatchObject({ moves_rows: false, not_purged: { tenants: ["t2"] } });
  expect(await p.run(create("orders", order("o2", "north", { note: "sold" })))).toMatchObject({ ignored: 1 });
  expect(p.lakeText("t1")).not.toContain("sold");
  expect(p.lakeText("t1")).toContain("own");
  expect(await kept()).toMatchObject([{ tenant_id: "t2" }]);

  await move(p, "t3", "purge");
  await p.run();
  expect(p.lakeText()).not.toContain("sold");
  expect(await listMappings(p.control, { store: "north" })).toMatchObject([{ status: "erased" }]);
});

test("a purge of an earlier owner does not switch a mapping back on", async () => {
  const p = await startPipeline();
  await move(p, "t2", "keep");
  await p.map(["acme", "north", "co", "t2", false]);
  await move(p, "t2", "purge", "t1");
  expect(await listMappings(p.control, { store: "north" })).toMatchObject([{ status: "inactive" }]);
});
