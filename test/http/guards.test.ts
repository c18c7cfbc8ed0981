import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Started, until, Workspace } from "../support/workspace.js";
import { addressOf, call, send, TOKEN, withHeldStore } from "./support.js";

const place = new Workspace({ http: { port: 0, token: TOKEN } });
const authorization = `Bearer ${TOKEN}`;
const json = { "content-type": "application/json" };
let run: Started;
let url: string;
let routes: [path: string, body?: object][];
let mapping: string;

beforeAll(async () => {
  await withHeldStore(place);
  run = place.start("run", "--log-level", "debug");
  url = await addressOf(run);
  const [{ cause }] = (await call(url, "overview")).held;
  const [{ id }] = (await call(url, `causes/${cause}/events`)).events;
  mapping = `causes/${cause}/mapping`;
  routes = [
    ["overview"],
    ["mappings"],
    [`causes/${cause}/events`],
    [`events/${id}`],
    ["tenants/north/batches"],
    ["tenants/north/retry", {}],
    ["explain", { table: "orders", key: ["order-1"] }],
    [mapping, { company_id: "co", tenant_id: "north", dry_run: true }],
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
    const { status, text } = await send(url, `/api/${path}${query}`, options);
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

  test.each(["/%61pi/overview", "//api/overview", "/x/../api/overview", "/../package.json", "/..%2fpackage.json"])(
    "gives nothing for %s",
    async (path) => expect([401, 404]).toContain((await send(url, path)).status),
  );

  test("allows no other origin in a preflight", async () => {
    const asked = { origin: "http://other.example", "access-control-request-method": "POST" };
    const { headers } = await send(url, "/api/explain", { method: "OPTIONS", headers: asked });
    expect(headers).not.toHaveProperty("access-control-allow-origin");
  });

  test.each([
    ["text/plain", "{}", 415],
    ["application/x-www-form-urlencoded", "table=orders", 415],
    ["application/json", "{", 400],
    ["application/json", "null", 400],
    ["application/json", JSON.stringify({ table: "x".repeat(70_000) }), 413],
  ])("refuses a bad body of %s", async (type, body, status) => {
    const headers = { authorization, "content-type": type };
    expect((await send(url, "/api/explain", { method: "POST", headers, body })).status).toBe(status);
  });

  test.each([
    ["events/x", undefined, "is not an id"],
    ["events/999999", undefined, "No held event"],
    ["causes/1/events?after=-1", undefined, "is not an id"],
    ["tenants/nobody/batches", undefined, "nobody"],
    ["tenants/%00/batches", undefined, "NUL"],
    ["explain", { table: "nothing", key: ["1"] }, "is not under tables"],
    ["causes/999999/mapping", { company_id: "co", tenant_id: "north", dry_run: false }, "No event is held"],
  ])("says what is wrong with %s", async (path, body, message) => {
    expect(await call(url, path, body)).toEqual({ status: 400, error: expect.stringContaining(message) });
  });

  test.each([
    [{ company_id: "co", tenant_id: "../north", dry_run: false }, "tenant_id: must be"],
    [{ company_id: "co", tenant_id: "north" }, "dry_run"],
    [{ company_id: "other", tenant_id: "north", dry_run: false }, "Refused: tenant north would be in two companies"],
  ])("maps nothing for %j", async (body, message) => {
    expect(await call(url, mapping, body)).toEqual({ status: 400, error: expect.stringContaining(message) });
    expect((await call(url, "mappings?history=1")).total).toBe(1);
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
