import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { parseConfig, readConfig } from "../../src/config/config.js";
import { ROUTES } from "../../src/http/api/contract.js";
import { type Server, startServer } from "../../src/http/server.js";
import { readAudit } from "../../src/state/audit.js";
import { openState } from "../../src/state/open.js";
import type { State } from "../../src/state/sql.js";
import { Workspace } from "../support/workspace.js";
import { call, registerMany, send, withHeldStore } from "./support.js";

const [WRITER, READER] = ["the-token-that-writes", "the-token-that-reads"];
const tokens = { onboarding: { token: WRITER, access: "read-write" }, dashboard: { token: READER } };
const place = new Workspace({ http: { tokens } });
let server: Server;
let state: State;
let document: ReturnType<typeof JSON.parse>;

// No pipeline runs and nothing carries the changes out, so each test sees just what was written.
beforeAll(async () => {
  await withHeldStore(place);
  const config = readConfig(place.path("tenant-cdc.yaml"));
  state = await openState(config);
  server = await startServer({ config, state, host: "127.0.0.1", port: 0 });
  document = JSON.parse((await send(server.url, "/api/v1/openapi.json")).text);
});
afterAll(async () => {
  await server?.close();
  await state?.close();
  await place.remove();
});

const api = (path, body?) => call(server.url, path, body, WRITER);

async function everything() {
  const tables = await state.tuples("select name from sqlite_schema where type = 'table'");
  return Promise.all(tables.map(([table]) => state.all(`select * from ${table}`)));
}

async function lastAudit() {
  let last: object;
  for await (const entry of readAudit(state)) last = entry;
  return last;
}

/** The document's own schema of an endpoint's answer. */
function answerSchema(method, path) {
  const { schema } = document.paths[path][method].responses[200].content["application/json"];
  const text = JSON.stringify({ ...schema, $defs: document.components.schemas });
  return z.fromJSONSchema(JSON.parse(text.replaceAll("#/components/schemas/", "#/$defs/")));
}

const south = { tenant_id: "south", tenant_database: "db_south" };
const line = { source: "kds", source_account_id: "acme", company_id: "co", tenant_id: "south" };
const bucket = { tenant_id: "north", url: "s3://theirs/kds", region: "us-east-1", secret: "env:NO_SUCH_KEY" };

test.each([
  ["tenants", { tenants: [south] }, { added: 1, revision: null }, "tenants import"],
  ["tenants/north/pause", {}, { tenant: { condition: "paused" } }, "tenants pause"],
  ["tenants/north/resume", {}, { tenant: { condition: "ok" } }, "tenants resume"],
  ["tenants/north/rebuild", {}, { tenant: { unfinished: [{ kind: "rebuild" }] } }, "rebuild"],
  ["held-events/discard", { kind: "parked", table: "item_bumps" }, { events: 1 }, "parked discard"],
  ["mappings/ignore", { source: "kds", store: "new-store" }, { from: null, held_events: 3 }, "mappings ignore"],
  ["mappings", { mappings: [{ ...line, store_guid: "new-store" }] }, { releases: 3 }, "mappings import"],
  [
    "mappings/move",
    { source: "kds", store: "old-store", tenant: "south", history: "keep" },
    { from: "north" },
    "mappings move",
  ],
  [
    "tenants/set-company",
    { tenants: ["south"], company_id: "new" },
    { tenants: [{ from: "co" }] },
    "tenants set-company",
  ],
  ["warehouses", { name: "theirs", tenant_id: "north", secret: "env:NO_SUCH_URL" }, { schema: null }, "warehouses add"],
  ["warehouses/theirs/remove", {}, { name: "theirs" }, "warehouses remove"],
  ["buckets", bucket, { external_id: null }, "buckets set"],
  ["buckets/north/remove", { abandon: true }, { url: bucket.url }, "buckets remove"],
  ["tenants/south/erase", {}, { plan: { stores: ["old-store", "new-store"] } }, "tenants erase"],
])(
  "POST /%s has a preview that writes nothing, and is audited by its token's name",
  async (path, body, answer, action) => {
    const before = await everything();
    expect(await api(path, { ...body, dry_run: true })).toMatchObject({ status: 200, dry_run: true, ...answer });
    expect(await everything()).toEqual(before);
    const { revision, ...same } = answer;
    expect(await api(path, { ...body, dry_run: false })).toMatchObject({ dry_run: false, warning: null, ...same });
    expect(await lastAudit()).toMatchObject({ actor: "token:onboarding", action });
  },
);

test("follows an erasure, tests a destination, and replays", async () => {
  expect(await api("tenants/south/erasure")).toMatchObject({ stage: "under_way" });
  expect(await api("tenants/south")).toMatchObject({ condition: "erased" });
  await api("warehouses", { name: "theirs", tenant_id: "north", secret: "env:NO_SUCH_URL" });
  await api("buckets", bucket);
  for (const [list, name] of Object.entries({ warehouses: "theirs", buckets: "north" })) {
    expect(await api(`${list}/${name}/test`, {})).toMatchObject({
      ok: false,
      detail: expect.stringContaining("NO_SUCH"),
    });
    expect([(await api(`${list}?tenant=north`)).total, (await api(`${list}?tenant=nort`)).total]).toEqual([1, 0]);
  }
  expect(await api("held-events/replay", {})).toMatchObject({ events: 1 });
  expect(await api("mappings/confirm", { dry_run: true })).toMatchObject({ lost: [], confirmed: true });
});

test("replaces another's mapping or registration only when told to", async () => {
  const mapping = (tenant_id) => ({ ...line, source_account_id: "other", store_guid: "empty", tenant_id });
  await api("mappings", { mappings: [mapping("east")], tenants: [{ tenant_id: "east", tenant_database: "east" }] });
  const moved = { mappings: [mapping("east")], tenants: [{ tenant_id: "east", tenant_database: "elsewhere" }] };
  for (const body of [moved, { mappings: [mapping("west")] }]) {
    expect(await api("mappings", body)).toMatchObject({ status: 422, error: expect.stringContaining("already") });
    expect(await api("mappings", { ...body, replace: true })).toMatchObject({ status: 200 });
  }
  expect((await api("mappings?store=empty&revisions=all")).items).toMatchObject([
    { tenant_id: "west", current: true },
    { tenant_id: "east", current: false },
  ]);
});

test("a read-only token reads everything, as the document describes it, and changes nothing", async () => {
  const [{ cause }] = (await api("causes")).items;
  const [{ id }] = (await api("held-events")).items;
  const names = { tenant: "north", name: "theirs", cause, event: id };
  const bodies = { "POST /explain": { table: "items", key: ["item-2"] } };
  for (const { endpoint, method, path } of ROUTES) {
    const address = path.slice(1).replace(/\{(\w+)\}/, (_, name) => names[name]);
    const body = method === "GET" ? undefined : (bodies[endpoint] ?? {});
    const answer = await call(server.url, address, body, READER);
    expect(answer.status, endpoint).toBe(method === "GET" || endpoint in bodies ? 200 : 403);
    if (answer.status === 200) answerSchema(method.toLowerCase(), path).parse(answer);
  }
  expect(answerSchema("get", "/status").safeParse({}).success).toBe(false);
});

test("the document has the rules that requests are held to, and the manual names each endpoint", () => {
  const { parameters, requestBody } = document.paths["/tenants/{tenant}/erase"].post;
  expect(parameters).toMatchObject([{ name: "tenant", in: "path", required: true, schema: { type: "string" } }]);
  expect(requestBody.content["application/json"].schema).toMatchObject({
    required: ["dry_run"],
    additionalProperties: false,
  });
  const limit = document.paths["/tenants"].get.parameters.find(({ name }) => name === "limit");
  expect(limit).toMatchObject({
    in: "query",
    required: false,
    schema: { type: "integer", maximum: 1000, default: 50 },
  });
  const manual = readFileSync("docs/api.md", "utf8").split("## Endpoints")[1].split("###")[0];
  const named = manual.match(/(?<=`)(GET|POST) \/(?!api)[^`]+/g);
  expect(named.sort()).toEqual(ROUTES.map(({ endpoint }) => endpoint).sort());
});

test("no answer grows with the number of tenants", async () => {
  await registerMany((path, body) => api(path, body), 1000);
  for (const path of ["status", "setup", "tenants?order=worst", "mappings?revisions=all"]) {
    expect(JSON.stringify(await api(path)).length, path).toBeLessThan(20_000);
  }
  expect(await api("tenants?search=CUST_99&offset=10")).toMatchObject({
    total: 11,
    items: [{ tenant_id: "cust_999" }],
  });
});

test("two names cannot share a token", () => {
  const settings = {
    ...JSON.parse(readFileSync(place.path("tenant-cdc.yaml"), "utf8")),
    http: { token: READER, tokens },
  };
  expect(() => parseConfig(JSON.stringify(settings), "file")).toThrow(
    "http.tokens.dashboard.token: another name has the same",
  );
});
