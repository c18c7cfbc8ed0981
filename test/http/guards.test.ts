import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Started, until, Workspace } from "../support/workspace.js";
import { addressOf, call, send, TOKEN, withHeldStore } from "./support.js";

const place = new Workspace({ http: { port: 0, token: TOKEN, names: ["cdc.internal"] } });
const authorization = `Bearer ${TOKEN}`;
const json = { "content-type": "application/json" };
let run: Started;
let url: string;
let routes: [path: string, body?: object][];
const line = {
  source: "kds",
  source_account_id: "acme",
  store_guid: "new-store",
  company_id: "co",
  tenant_id: "north",
};

beforeAll(async () => {
  await withHeldStore(place);
  run = place.start("run", "--log-level", "debug");
  url = await addressOf(run);
  const [{ cause }] = (await call(url, "causes")).items;
  const [{ id }] = (await call(url, `held-events?cause=${cause}`)).items;
  routes = [
    ["status"],
    ["mappings"],
    [`causes/${cause}`],
    [`held-events/${id}`],
    ["tenants/north/batches"],
    ["tenants/north/retry", {}],
    ["explain", { table: "orders", key: ["order-1"] }],
    ["mappings", { mappings: [line], dry_run: true }],
  ];
});
afterAll(() => place.remove());

/** The distinct statuses of all routes. */
async function statuses(headers, query = "") {
  const seen = new Set();
  for (const [path, body] of routes) {
    const options = body
      ? { method: "POST", headers: { ...json, ...headers }, body: JSON.stringify(body) }
      : { headers };
    const { status, text } = await send(url, `/api/v1/${path}${query}`, options);
    if (status !== 200) expect(Object.keys(JSON.parse(text))).toEqual(["error"]);
    seen.add(status);
  }
  return [...seen];
}

describe("the API", () => {
  test("binds to loopback", () => expect(new URL(url).hostname).toBe("127.0.0.1"));

  test.each([
    {},
    { host: "localhost:8080" },
    { host: "[::1]:8080" },
    { host: "CDC.internal:8080" },
    { host: "localhost:8080", origin: "http://localhost:8080" },
    // As through a proxy that replaces the host.
    { "sec-fetch-site": "same-origin", origin: "https://cdc.example" },
  ])("answers the token with %j", async (headers) => {
    expect(await statuses({ authorization, ...headers })).toEqual([200]);
  });

  test.each([
    {},
    { authorization: "Bearer " },
    { authorization: TOKEN },
    { authorization: `${authorization}x` },
    { authorization: authorization.slice(0, -1) },
    { cookie: `token=${TOKEN}` },
  ])("refuses %j, and a token in the query", async (headers) => {
    expect(await statuses(headers, `?token=${TOKEN}`)).toEqual([401]);
  });

  test.each([
    { "sec-fetch-site": "cross-site" },
    { "sec-fetch-site": "same-site" },
    { origin: "http://other.example" },
    { origin: "http://127.0.0.1:1" },
    { origin: "null" },
    { host: "other.example" },
    { host: "localhost.other.example" },
    { host: "127.0.0.1.other.example" },
    { host: "other.example", origin: "http://other.example", "sec-fetch-site": "same-origin" },
  ])("refuses even the token with %j", async (headers) => {
    expect(await statuses({ authorization, ...headers })).toEqual([403]);
  });

  test.each(["/%61pi/v1/status", "//api/v1/status", "/x/../api/v1/status", "/../package.json", "/..%2fpackage.json"])(
    "gives nothing for %s",
    async (path) => expect([401, 404]).toContain((await send(url, path)).status),
  );

  test("allows no other origin in a preflight", async () => {
    const asked = { origin: "http://other.example", "access-control-request-method": "POST" };
    const { headers } = await send(url, "/api/v1/explain", { method: "OPTIONS", headers: asked });
    expect(headers).not.toHaveProperty("access-control-allow-origin");
  });

  test.each([
    ["text/plain", "{}", 415],
    ["application/x-www-form-urlencoded", "table=orders", 415],
    ["application/json", "{", 400],
    ["application/json", "null", 400],
    ["application/json", JSON.stringify({ table: "x".repeat(1_100_000) }), 413],
  ])("refuses a bad body of %s", async (type, body, status) => {
    const headers = { authorization, "content-type": type };
    expect((await send(url, "/api/v1/explain", { method: "POST", headers, body })).status).toBe(status);
  });

  test.each([
    ["held-events/x", undefined, 400, "is not an id"],
    ["held-events/999999", undefined, 404, "No held event"],
    ["held-events?after=-1", undefined, 400, "is not an id"],
    ["causes/999999", undefined, 404, "No event is held"],
    ["tenants/nobody/batches", undefined, 404, "nobody"],
    ["tenants/nobody/pause", {}, 404, "nobody"],
    ["tenants/%00/batches", undefined, 400, "tenant: expected"],
    ["tenants?search=%00", undefined, 400, "NUL"],
    ["tenants?limit=5000", undefined, 400, "limit"],
    ["tenants/north/pause?dry_run=true", {}, 400, "takes no query"],
    ["tenants/north/pause", { dryRun: true }, 400, "dryRun"],
    ["tenants/north/pause", { tenant: "south" }, 400, "the path gives it"],
    ["tenants/north/erase", {}, 400, "dry_run"],
    ["held-events/discard", { kind: "parked", dry_run: false }, 400, "say which events"],
    ["explain", { table: "nothing", key: ["1"] }, 422, "is not under tables"],
  ])("says what is wrong with %s %j", async (path, body, status, message) => {
    expect(await call(url, path, body)).toEqual({ status, error: expect.stringContaining(message) });
  });

  test.each([
    [{ tenant_id: "../north" }, 400, "mappings.0.tenant_id: expected"],
    [{ company_id: "other" }, 422, "Refused: tenant north would be in two companies"],
  ])("maps and registers nothing for %j", async (change, status, message) => {
    const body = { mappings: [{ ...line, ...change }], tenants: [{ tenant_id: "south", tenant_database: "south" }] };
    expect(await call(url, "mappings", body)).toEqual({ status, error: expect.stringContaining(message) });
    expect((await call(url, "mappings?revisions=all")).total).toBe(1);
    expect((await call(url, "tenants")).total).toBe(1);
  });
});

describe("without the token", () => {
  test("the page comes with a strict policy, and only to its own host", async () => {
    const { status, headers } = await send(url, "/");
    expect(status).toBe(200);
    expect(headers["content-security-policy"]).toMatch(
      /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
    );
    expect(headers["content-security-policy"]).not.toMatch(/unsafe|\*/);
    expect(headers).toMatchObject({ "cache-control": "no-store", "x-content-type-options": "nosniff" });
    expect((await send(url, "/", { headers: { host: "other.example" } })).status).toBe(403);
  });

  test("health and metrics answer by any name, and name no tenant, account, store, table or key", async () => {
    await until("it is ready", async () => (await send(url, "/readyz")).status === 200);
    for (const path of ["/healthz", "/readyz", "/metrics"]) {
      const { status, text } = await send(url, path, { headers: { host: "tenant-cdc.internal:8080" } });
      expect(status).toBe(200);
      expect(text).not.toMatch(/north|acme|-store|\border|item|onions/);
    }
  });

  test("metrics count what status counts", async () => {
    expect((await send(url, "/metrics")).text.split("\n")).toEqual(
      expect.arrayContaining([
        'tenant_cdc_events_received_total{source="kds"} 4',
        "tenant_cdc_retracted_lines_total 0",
        'tenant_cdc_events{source="kds",outcome="routed"} 1',
        'tenant_cdc_events{source="kds",outcome="parked"} 2',
        'tenant_cdc_held_events{source="kds",reason="missing_store_mapping"} 3',
        'tenant_cdc_held_events{source="kds",reason="missing_parent"} 0',
        'tenant_cdc_tenants{state="ok"} 1',
      ]),
    );
  });
});

test("the run ends on SIGTERM, and has not printed the token", async () => {
  const { code, stdout, stderr } = await run.stop();
  expect(code).toBe(0);
  expect(stdout + stderr).not.toContain(TOKEN);
});
