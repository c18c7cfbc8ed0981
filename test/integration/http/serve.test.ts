import { once } from "node:events";
import { createServer } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { addressOf, call, send, TOKEN, withHeldStore } from "../../http/support.js";
import { create, order } from "../../support/events.js";
import { until, workspace } from "../../support/workspace.js";

const mapping = (store_guid, tenant_id, dry_run = false) => ({
  mappings: [{ source: "kds", source_account_id: "acme", store_guid, company_id: "co", tenant_id }],
  dry_run,
});

describe("console", () => {
  test("prints a link with a random token, and with no pipeline releases a store by itself", async () => {
    // The state keeps a store that ends in a space in quotes.
    const place = await withHeldStore(workspace(), "new store ");
    place.append([create("orders", order("unread", "old-store"))]);
    const started = place.start("console");
    const [url, token] = (await addressOf(started)).split("#token=");
    const api = (path, body?) => call(url, path, body, token);
    const [stopped] = (await api("status")).concerns;
    const [{ store_guid }] = (await api("causes")).items;

    expect(await api("mappings", mapping(store_guid, "north", true))).toMatchObject({ releases: 3, revision: null });
    expect((await api("mappings")).total).toBe(1);
    expect(await api("mappings", mapping(store_guid, "north"))).toMatchObject({ added: 1 });
    expect(await api("mappings", mapping("new store ", "south"))).toMatchObject({
      status: 422,
      error: expect.stringContaining("already mapped to north"),
    });
    await until("they are loaded", async () => {
      const { events, tenants, concerns } = await api("status");
      // The console's own run reads no input, and must not pass for a pipeline.
      expect(concerns[0]).toMatchObject({ code: "source_not_running", since: stopped.since });
      return events.routed === 4 && tenants.pending_batches === 0;
    });

    const { code, stderr } = await started.stop();
    expect(code).toBe(0);
    expect(token).toMatch(/^[\w-]{32}$/);
    expect(stderr).not.toContain(token);
    expect(await place.json("query", "north", "select bump_guid from item_bumps")).toEqual([{ bump_guid: "bump-2" }]);
    expect((await place.json("status")).events.received).toBe(4);
    expect(await place.json("audit")).toContainEqual(expect.objectContaining({ actor: "console" }));
  });

  test("reports a change that it cannot carry out", async () => {
    const place = await withHeldStore(workspace({ http: { port: 0, token: TOKEN } }));
    const url = await addressOf(place.start("console"));
    expect(url).not.toContain(TOKEN);
    place.configure({ no_such_key: 1 });
    await call(url, "mappings", mapping("new-store", "north"));
    const failure = async () =>
      (await call(url, "status")).concerns.find(({ code }) => code === "change_not_carried_out");
    expect((await until("it fails", failure)).fix).toContain("no_such_key");
  });
});

describe("run", () => {
  test("fails health when one source stops, and keeps a random token out of its log", async () => {
    const file = (path) => ({ type: "file", path });
    const place = workspace({ sources: { kds: file("./events"), other: file("./other.jsonl") } });
    place.append([create("orders", order("order-1", "store"))], "other.jsonl");
    const run = place.start("run", "--port", "0");
    const url = await addressOf(run);
    await until("it has read", async () => (await send(url, "/metrics")).text.includes('_total{source="other"} 1'));
    expect((await send(url, "/healthz")).status).toBe(200);

    place.write("other.jsonl", `${JSON.stringify(create("orders", order("a-replaced-file", "store")))}\n`);
    await until("health fails", async () => (await send(url, "/healthz")).text.includes('"other":"stopped"'));
    const health = await send(url, "/healthz");
    expect(health.status).toBe(503);
    expect(JSON.parse(health.text).sources).toEqual({ kds: "ok", other: "stopped" });
    expect((await send(url, "/readyz")).status).toBe(503);
    expect((await send(url, "/metrics")).text).toContain("tenant_cdc_healthy 0");
    expect(run.output.stdout + run.output.stderr).not.toContain("token=");
  });
});

test.each(["run", "console"])("%s names a port that is in use, or is none", async (command) => {
  const holder = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void holder.close());
  await once(holder, "listening");
  const { port } = holder.address();
  const place = workspace();
  expect(await place.cli(command, "--port", String(port))).toMatchObject({
    code: 1,
    stderr: `error: Cannot listen on port ${port} of 127.0.0.1: it is in use. Stop what uses it, or choose another port with --port.\n`,
  });
  expect((await place.cli(command, "--port", "70000")).code).toBe(2);
});
