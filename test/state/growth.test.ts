import { expect, onTestFinished, test, vi } from "vitest";
import { storesOf } from "../../src/delivery/export.js";
import { planConfig } from "../../src/operations/config-plan.js";
import { TenantRowsOpener } from "../../src/operations/tenant-rows.js";
import { readChores } from "../../src/state/chores.js";
import { readLakeBacklog, readSharedBacklog } from "../../src/state/lake-writes.js";
import { readDueTenants } from "../../src/state/tenant-loads.js";
import { create, order, remove, truncate } from "../support/events.js";
import { type MappingRow, startPipeline } from "../support/pipeline.js";

// Work that must not grow with other rows or tenants. It is counted, and never timed.

async function start(settings?: Parameters<typeof startPipeline>[0]) {
  const p = await startPipeline(settings);
  onTestFinished(() => p.state.close());
  return p;
}

/** The queries that some work makes, and the steps of their plans that go through a whole table or index. */
async function queriesOf({ state }, work: () => Promise<unknown>) {
  const spies = [vi.spyOn(state, "all"), vi.spyOn(state, "tuples")];
  await work();
  const queries = spies.flatMap(({ mock }) => mock.calls) as [string, unknown[]][];
  for (const spy of spies) spy.mockRestore();
  const steps: string[] = [];
  for (const [text, values] of queries)
    for (const { detail } of await state.all(`explain query plan ${text}`, values)) steps.push(detail);
  return {
    count: queries.length,
    steps,
    scans: steps.filter((step) => /^SCAN (?!\(|page|merged|json_each)/.test(step)),
  };
}

const range = (length: number) => Array.from({ length }, (_, at) => at);

test("a truncate reads none of the rows that were deleted or truncated before it", async () => {
  const truncateAfter = async (gone: number) => {
    const p = await start();
    await p.run(
      ...range(gone).map((at) => create("orders", order(`truncated${at}`, "north"))),
      truncate("orders"),
      ...range(gone).flatMap((at) => [create, remove].map((op) => op("orders", order(`deleted${at}`, "north")))),
      create("orders", order("live", "north")),
    );
    p.limits = { ...p.limits, pageSize: 5 };
    const queries = await queriesOf(p, () => p.run(truncate("orders")));
    expect(p.keys("t1", "orders")).toEqual([]);
    return queries;
  };
  const [few, many] = [await truncateAfter(10), await truncateAfter(100)];
  expect(many.count).toBe(few.count);
  const byStore = many.steps.filter((step) => step.includes("rows_by_store"));
  expect(byStore).not.toEqual([]);
  for (const step of byStore) expect(step).toContain("scope_id=? AND live=? AND store_id");
});

test("reading a tenant's rows asks nothing about other tenants' accounts", async () => {
  const readLast = async (count: number) => {
    const mappings = range(count).map((at): MappingRow => [`account${at}`, "north", "co", `t${at}`]);
    const p = await start({ mappings, tenants: mappings.map(([, , , tenant]) => tenant) });
    await p.run(...mappings.map(([name]) => create("orders", order(name, "north"), { name })));
    const opener = new TenantRowsOpener(p.state);
    await opener.open("t0");
    const keys: string[] = [];
    const queries = await queriesOf(p, async () => {
      for await (const page of (await opener.open("t1")).pages("orders")) keys.push(...page.map(([, { key }]) => key));
    });
    expect(keys).toEqual(["account1"]);
    return queries.count;
  };
  expect(await readLast(20)).toBe(await readLast(2));
});

test("what a run asks at each tick, and what is asked for each tenant, goes through no idle tenant", async () => {
  const p = await start();
  const { scans } = await queriesOf(p, async () => {
    await readDueTenants(p.state, 0, 0);
    await readLakeBacklog(p.state);
    await readSharedBacklog(p.state);
  });
  expect(scans.filter((step) => !/^SCAN (chores|c|sources)\b/.test(step))).toEqual([]);
  const forTenant = await queriesOf(p, () => Promise.all([readChores(p.state, "t1"), storesOf(p.state, "t1")]));
  expect(forTenant.scans).toEqual([]);
});

test("a plan of no change copies nothing", async () => {
  const p = await start();
  await p.run();
  const { steps } = await queriesOf(p, async () => expect((await planConfig(p.control)).sources).toEqual([]));
  expect(steps.filter((step) => /mappings|tenant_loads/.test(step))).toEqual([]);
});
