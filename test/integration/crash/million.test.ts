import { beforeAll, expect, test } from "vitest";
import { listBatches } from "../../../src/operations/batches.js";
import { control, select, sharedWorkspace, statusOf } from "../../cli/support.js";
import { create, item, order, truncate } from "../../support/events.js";
import { until } from "../../support/workspace.js";

const ROWS = Number(process.env.CRASH_ROWS ?? 1_000_000);
/** Half of the items have the first order, so that one parent's children span many pages. */
const ORDERS = 1000;
const PATIENCE = { timeout: 1_800_000 };

// Each test works on what the one before has left.
const space = sharedWorkspace({ window: { interval: `${Math.ceil(ROWS / 2000)}ms` } });

/** The changes that have been committed for a tenant, loaded or not. */
const changesFor = (tenant: string) =>
  control(space, async (one) => {
    let sum = 0;
    for await (const { changes = 0 } of listBatches(one, { tenant, loaded: true })) sum += changes;
    return sum;
  });

/** Kills a run when about half of its changes for the tenant are committed, and lets a second run finish. */
async function killHalfway(tenant: string, total: number) {
  const before = await changesFor(tenant);
  const done = async () => (await changesFor(tenant)) - before;
  const run = space.start("run", "--once");
  const pace = { everyMs: ROWS / 5000, timeoutMs: PATIENCE.timeout };
  await until("it is halfway", async () => !run.isRunning() || (await done()) >= 0.45 * total, pace);
  expect((await run.stop("SIGKILL")).code).toBeNull();
  expect(await done()).toBeLessThan(0.9 * total);
  expect((await statusOf(space)).sources).toMatchObject([{ has_tasks: true }]);
  await space.ok("run", "--once");
  // No row was skipped, and none was sent twice.
  expect(await done()).toBe(total);
}

async function expectRows(tenant: string, orders: number, items: number) {
  const differences = (stored: string, wanted: string) =>
    `(select count(*)::int from ((${stored} except all ${wanted}) union all (${wanted} except all ${stored})))`;
  const sql = `select ${[
    differences("select order_guid, store_guid from orders", `select 'o' || n, 'big' from range(${orders}) t(n)`),
    differences(
      "select item_guid, order_guid, n from items",
      `select 'i' || n, 'o' || if(n % 2 = 0, 0, n % ${ORDERS}), n from range(${items}) t(n)`,
    ),
  ]}`;
  expect(await select(space, tenant, sql)).toEqual([[0, 0]]);
}

async function expectAllRouted(received: number) {
  const none = { duplicate: 0, superseded: 0, ignored: 0, parked: 0, quarantined: 0, discarded: 0 };
  expect((await statusOf(space)).events).toEqual({ received, routed: received, ...none });
}

beforeAll(async () => {
  await space.map({ small: "buyer" });
  space.append(Array.from({ length: ORDERS }, (_, n) => create("orders", order(`o${n}`, "big"))));
  for (let from = 0; from < ROWS; from += 10_000) {
    const numbers = Array.from({ length: Math.min(10_000, ROWS - from) }, (_, at) => from + at);
    space.append(numbers.map((n) => create("items", item(`i${n}`, `o${n % 2 === 0 ? 0 : n % ORDERS}`, { n }))));
  }
  await space.ok("run", "--once");
  expect((await statusOf(space)).events).toMatchObject({ parked: ROWS, quarantined: ORDERS });
}, PATIENCE.timeout);

test(`a release of ${ROWS} rows survives a kill halfway`, PATIENCE, async () => {
  await space.map({ big: "seller" });
  await killHalfway("seller", ORDERS + ROWS);
  await expectRows("seller", ORDERS, ROWS);
  await expectAllRouted(ORDERS + ROWS);
});

test(`a move of ${ROWS} rows survives a kill halfway`, PATIENCE, async () => {
  await space.ok("mappings", "move", "kds", "big", "buyer", "--keep-history");
  await killHalfway("buyer", ORDERS + ROWS);
  await expectRows("buyer", ORDERS, ROWS);
  await expectRows("seller", 0, 0);
  await expectAllRouted(ORDERS + ROWS);
});

test(`a truncate of ${ROWS} rows survives a kill halfway, and spares the row that follows it`, PATIENCE, async () => {
  space.append([truncate("items"), create("items", item("i0", "o0", { n: 0 }))]);
  await killHalfway("buyer", ROWS + 1);
  await expectRows("buyer", ORDERS, 1);
  await expectAllRouted(ORDERS + ROWS + 2);
});
