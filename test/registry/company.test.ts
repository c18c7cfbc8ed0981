import { expect, test, vi } from "vitest";
import { setCompany } from "../../src/operations/company.js";
import { planErasure, startErasure } from "../../src/operations/erase.js";
import { listMappings } from "../../src/operations/mappings.js";
import { moveStore } from "../../src/operations/stores.js";
import { switchTenant } from "../../src/operations/tenants.js";
import { startScenario } from "../route/scenario.js";
import { create, KDS_TABLES, order } from "../support/events.js";

const sale = (key, store = "north", total: unknown = 1) =>
  create("orders", order(key, store, { note: `of-${store}.`, total }));
const companiesOf = (p, tenant) => [
  ...new Set(
    [...p.lake.objects.keys(), p.lakeText(tenant)]
      .filter((text) => text.match(`tenant_id(=|":")${tenant}`))
      .flatMap((text) => [...text.matchAll(/company_id(?:=|": ?")(\w+)/g)].map(([, company]) => company)),
  ),
];

/** t1 has a loaded batch, a failed row and a waiting batch, all under the company `wrong`. */
async function start() {
  const p = await startScenario({
    tables: { orders: { ...KDS_TABLES.orders, columns: { total: "integer" } } },
    mappings: [
      ["acme", "north", "wrong", "t1"],
      ["acme", "north2", "wrong", "t1"],
      ["other", "south", "wrong", "t2"],
    ],
  });
  await p.play(sale("o1"), sale("bad", "north", "no number"), sale("n1", "north2"));
  p.send(sale("o2"));
  while (!(await p.routeWindow()));
  return p;
}

test("a corrected company reaches the mappings, the paths and the headers, and waiting batches load at once", async () => {
  const p = await start();
  expect(await setCompany(p.control, ["t1"], "right")).toMatchObject({ tenants: [{ tenant_id: "t1", from: "wrong" }] });
  expect((await p.status()).unfinished).toMatchObject([{ kind: "relocation", tenant_id: "t1" }]);
  p.send(sale("o3"));
  while (!(await p.routeWindow()));
  expect(await p.drain("t1")).toBeUndefined();
  expect(p.keys("t1", "orders")).toEqual(["n1", "o1", "o2", "o3"]);
  expect(companiesOf(p, "t1")).toEqual(["right"]);
  expect(p.rawChanges("t1")).toHaveLength(5);
  for (const batch of await p.batches())
    expect(p.lake.objects.has(batch.raw_object ?? batch.failed_package)).toBe(true);
  expect((await listMappings(p.control)).map(({ company_id }) => company_id)).toEqual(["right", "right", "wrong"]);
  expect((await p.status()).unfinished).toEqual([]);
});

test.each(["put", "remove"])("it resumes after a failed %s, and its batches can be read halfway", async (step) => {
  const p = await start();
  await switchTenant(p.control, "t1", "pause");
  await p.play(sale("o3"));
  await setCompany(p.control, ["t1"], "right");
  const real = p.lake[step].bind(p.lake);
  const { raw_object } = (await p.batches()).findLast(({ state }) => state === "pending");
  const spy = vi.spyOn(p.lake, step as "put");
  spy.mockImplementation((path, bytes) =>
    String(path).endsWith(raw_object.slice(-25)) ? Promise.reject(new Error("cut off")) : real(path, bytes),
  );
  await p.play();
  expect(companiesOf(p, "t1").sort()).toEqual(["right", "wrong"]);
  await expect(setCompany(p.control, ["t1"], "third")).rejects.toThrow(/still being moved to right/);
  await switchTenant(p.control, "t1", "resume");
  await p.play();
  expect(p.keys("t1", "orders")).toEqual(["n1", "o1", "o2", "o3"]);
  spy.mockRestore();
  await p.play();
  expect(companiesOf(p, "t1")).toEqual(["right"]);
  expect(p.rawChanges("t1")).toHaveLength(5);
});

test("it waits for a batch that is being written under the old company", async () => {
  const p = await start();
  const put = p.lake.put.bind(p.lake);
  vi.spyOn(p.lake, "put").mockImplementationOnce(async (...late) => {
    await setCompany(p.control, ["t1"], "right");
    while (!(await p.routeWindow()));
    await p.drain("t1");
    expect((await p.status()).unfinished).toMatchObject([{ kind: "relocation", error: null }]);
    return put(...late);
  });
  await p.writeTenant("t1");
  await p.play();
  expect(companiesOf(p, "t1")).toEqual(["right"]);
  expect(p.rawChanges("t1").map(({ key }) => key)).toEqual(["o1", "bad", "n1", "o2"]);
});

test("a purge or an erasure that is asked for before the objects have moved reaches them", async () => {
  const [purged, erased] = [await start(), await start()];
  await moveStore(purged.control, { source: "kds", store: "north2", tenant: "t2", history: "purge" });
  await setCompany(purged.control, ["t1", "t2"], "right");
  await purged.play();
  expect(purged.lakeText("t1")).not.toContain("of-north2.");
  expect(purged.owners()).toEqual({ o1: "t1", o2: "t1", n1: "t2" });

  await setCompany(erased.control, ["t1"], "right");
  await startErasure(erased.control, await planErasure(erased.control, erased.lake, "t1"));
  await erased.play();
  expect(companiesOf(erased, "t1")).toEqual([]);
});

test("the refusals of two companies name the command, and an account's tenants change together", async () => {
  const p = await start();
  await p.map(["acme", "west", "wrong", "t3"]);
  const both = '"tenant-cdc tenants set-company t1 t3 --company right"';
  await expect(p.map(["third", "east", "right", "t1"])).rejects.toThrow("tenants set-company t1 --company right");
  await expect(p.map(["acme", "east", "right", "t4"])).rejects.toThrow(both);
  await expect(setCompany(p.control, ["t1"], "right")).rejects.toThrow(both);
  await expect(setCompany(p.control, ["t1", "t3"], "WRONG")).rejects.toThrow(/one folder/);
  await expect(setCompany(p.control, ["t1", "t3"], "../x")).rejects.toThrow(/is not 1 to 63/);
  await expect(setCompany(p.control, ["t1", "t3"], "wrong")).rejects.toThrow(/already/);
  await expect(setCompany(p.control, ["t9"], "right")).rejects.toThrow(/no tenant/);
  expect((await p.status()).unfinished).toEqual([]);
  await setCompany(p.control, ["t1", "t3"], "right");
  expect(await p.map(["acme", "east", "right", "t4"])).toMatchObject({ added: 1 });
});
