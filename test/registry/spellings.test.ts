import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { importMappings, listMappings, revise } from "../../src/operations/mappings.js";
import { ignoreStore, moveStore } from "../../src/operations/stores.js";
import { readMappingsCsv } from "../../src/registry/csv.js";
import { startScenario } from "../route/scenario.js";
import { create, order } from "../support/events.js";
import { scratchFolder } from "../support/folders.js";

function importing(p, ...lines: string[]) {
  const file = join(scratchFolder(), "mappings.csv");
  writeFileSync(
    file,
    `source,source_account_id,company_id,store_guid,tenant_id\n${lines.map((line) => `kds,acme,co,${line}\n`).join("")}`,
  );
  return importMappings(p.control, file, readMappingsCsv(file), { dryRun: false });
}
const stores = async (p) => (await listMappings(p.control)).map(({ store_guid }) => store_guid);

test("spaces that end a quoted store count only if an event or a mapping has them", async () => {
  const p = await startScenario({ mappings: [] });
  await p.play(create("orders", order("o1", "west  ")));
  for (const added of [2, 0]) {
    expect(await importing(p, '"west  ",t1', '"east ",t2')).toMatchObject({ added });
    await p.play();
  }
  expect([await stores(p), p.owners()]).toEqual([['"west  "', "east"], { o1: "t1" }]);
});

test("a store in another spelling is the same store, so it cannot get a second tenant", async () => {
  const [uuid, bytes] = ["00000000-0000-0000-0000-000000000001", "AAAAAAAAAAAAAAAAAAAAAQ=="];
  const p = await startScenario({ mappings: [] });
  await expect(importing(p, `${bytes},t1`, `${uuid},t2`)).rejects.toThrow("also has the active tenant");
  await importing(p, `${bytes},t1`);
  await p.play(create("orders", order("o1", bytes)));
  expect(await importing(p, `${uuid},t1`)).toMatchObject({ unchanged: 1 });
  await expect(importing(p, `${uuid},t2`)).rejects.toThrow("already has rows");
});

test("a store that 0.1.0 mapped in two spellings moves, is purged and is ignored whole", async () => {
  const stores = ["00000000-0000-0000-0000-000000000001", "AAAAAAAAAAAAAAAAAAAAAQ=="];
  const p = await startScenario({ mappings: [] });
  for (const [at, store_guid] of stores.toReversed().entries()) {
    const mapping = { source: "kds", source_account_id: "acme", store_guid, company_id: "co", tenant_id: "t1" };
    await p.state.transaction((sql) => revise(sql, [{ ...mapping, status: "active", origin: "" }]));
    await p.play(create("orders", order(`o${at}`, store_guid, { note: "history" })));
  }
  await moveStore(p.control, { source: "kds", store: stores[0], tenant: "t2", history: "purge" });
  await p.play();
  expect([p.owners(), p.lakeText("t1").includes("history")]).toEqual([{ o0: "t2", o1: "t2" }, false]);
  await ignoreStore(p.control, { source: "kds", store: stores[1] });
  await p.play();
  expect(p.owners()).toEqual({});
});
