import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { addressOf, call, send, TOKEN, withHeldStore } from "../../http/support.js";
import { startPostgres } from "../../servers/postgres.js";
import { startTcpProxy } from "../../servers/tcp-proxy.js";
import { until, workspace } from "../../support/workspace.js";

async function probe(url, path) {
  const { status, text } = await send(url, path);
  return { status, ...JSON.parse(text) };
}

const untilSourceIs = (url, condition) =>
  until(`the source is ${condition}`, async () => (await probe(url, "/healthz")).sources.kds === condition, {
    timeoutMs: 150_000,
  });

test("on a shared state a standby is healthy, maps a store for the router, and is not ready while the state hangs", async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.stop());
  const proxy = await startTcpProxy(postgres.port);
  onTestFinished(() => proxy.stop());
  const state = (await postgres.createDatabase()).replace(`:${postgres.port}/`, `:${proxy.port}/`);
  const place = await withHeldStore(workspace({ state, http: { port: 0, token: TOKEN } }));
  const router = place.start("run");
  await untilSourceIs(await addressOf(router), "ok");
  const url = await addressOf(place.start("run", "--role", "router"));
  await untilSourceIs(url, "standby");
  expect(await probe(url, "/readyz")).toMatchObject({ status: 200, sources: { kds: "standby" }, loader: null });

  expect((await call(url, "held-events")).items).toHaveLength(3);
  const store = { source: "kds", source_account_id: "acme", store_guid: "new-store" };
  const mappings = [{ ...store, company_id: "co", tenant_id: "north" }];
  expect(await call(url, "mappings", { mappings, dry_run: true })).toMatchObject({ releases: 3 });
  expect(await call(url, "mappings", { mappings })).toMatchObject({ added: 1 });
  await until(
    "the bump is loaded",
    async () => (await call(url, "explain", { table: "item_bumps", key: ["bump-2"] })).items[0].loaded,
  );
  await router.stop();
  await untilSourceIs(url, "ok");

  proxy.hang();
  await until("it is not ready", async () => (await probe(url, "/readyz")).state === "failing");
  expect((await probe(url, "/healthz")).status).toBe(200);
  const { text } = await send(url, "/metrics");
  expect(text).toContain("tenant_cdc_state_up 0");
  expect(text).not.toContain("tenant_cdc_events");
  expect(await call(url, "status")).toEqual({ status: 500, error: "The state does not answer." });
  proxy.recover();
  await until("it is ready again", async () => (await probe(url, "/readyz")).status === 200);
});

test("a queue that keeps failing makes the process unready, and then unhealthy", async () => {
  const queue = createServer((_request, response) => response.writeHead(503).end()).listen(0, "127.0.0.1");
  onTestFinished(() => void queue.close());
  await once(queue, "listening");
  const endpoint = `http://127.0.0.1:${queue.address().port}`;
  const kds = { type: "sqs", endpoint, queue_url: `${endpoint}/000000000000/kds.fifo`, region: "us-east-1" };
  const url = await addressOf(workspace({ sources: { kds } }).start("run", "--port", "0"));
  await untilSourceIs(url, "failing");
  expect([(await probe(url, "/healthz")).status, (await probe(url, "/readyz")).status]).toEqual([200, 503]);
  await untilSourceIs(url, "stalled");
  expect((await probe(url, "/healthz")).status).toBe(503);
  expect((await send(url, "/metrics")).text).toContain('tenant_cdc_source_failing{source="kds"} 1');
});
