import { readFileSync } from "node:fs";
import { ListObjectsV2Command } from "@aws-sdk/client-s3";
import { expect, it, onTestFinished, vi } from "vitest";
import { readConfig } from "../../src/config/config.js";
import { addOwnedWarehouse } from "../../src/operations/owned-warehouses.js";
import { readLoads, retryNow } from "../../src/state/tenant-loads.js";
import { startHttp } from "../servers/http.js";
import { until } from "../servers/process.js";
import { s3Error } from "../servers/s3.js";
import { startTcpProxy } from "../servers/tcp-proxy.js";
import { opened } from "../state/contract.js";
import { create, order } from "../support/events.js";
import { type Workspace, workspace } from "../support/workspace.js";
import { useServers } from "./cluster/cluster.js";

const servers = useServers();
const PASSWORD = "customer-password";

/** A database in which each role owns the schema of its own name, and has no other right than to connect. */
async function customerDatabase(database: string, roles: string[]) {
  const { postgres } = servers;
  await postgres.createDatabase(database);
  const each = roles.map(
    (role) => `create role ${role} login password '${PASSWORD}'; create schema ${role} authorization ${role};
      grant connect on database ${database} to ${role};`,
  );
  const closed = `revoke all on database ${database} from public; revoke all on schema public from public;`;
  await postgres.query(closed + each.join(""), database);
  return {
    urlOf: (role: string, port = postgres.port) =>
      `postgres://${role}:${PASSWORD}@127.0.0.1:${port}/${database}?sslmode=disable`,
    rows: async (sql: string) => (await postgres.query(sql, database)).rows,
  };
}

/** Each tenant has one store, of its own name, with one order. */
async function register(work: Workspace, warehouseByTenant: Record<string, string>) {
  const all = Object.entries(warehouseByTenant);
  work.write(
    "tenants.csv",
    `tenant_id,tenant_database,warehouse\n${all.map(([id, at]) => `${id},${id},${at}\n`).join("")}`,
  );
  const mappings = all.map(([id]) => `kds,acme,${id},co,${id}\n`);
  work.write("mappings.csv", `source,source_account_id,store_guid,company_id,tenant_id\n${mappings.join("")}`);
  await work.ok("tenants", "import", "tenants.csv");
  await work.ok("mappings", "import", "mappings.csv");
  work.append(all.map(([id]) => create("orders", order(`of-${id}`, id))));
}

const stateOf = (work: Workspace) => {
  const config = readConfig(work.path("tenant-cdc.yaml"));
  return opened(config).then((state) => ({ config, state, actor: "test" }));
};

it("takes a customer's warehouse from adding to erasing, with one schema's rights and no restart", async () => {
  const { urlOf, rows } = await customerDatabase("theirs", ["taco"]);
  const unset = { type: "postgres", url: "$".concat("{UNSET_URL}") };
  const work = workspace({ warehouses: { default: { type: "postgres", url: servers.postgres.url() }, unset } });
  const run = work.start("run");
  await work.ok("warehouses", "add", "taco_dw", "--tenant", "taco", "--secret", "env:TACO_URL");
  const control = await stateOf(work);
  const loadOf = async (id: string) => (await readLoads(control.state)).find(({ tenant }) => tenant.tenantId === id);

  work.write("wrong.csv", "tenant_id,tenant_database,warehouse\nother,other,taco_dw\n");
  expect(await work.cli("tenants", "import", "wrong.csv")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("tenant taco's own"),
  });
  for (const taken of [
    { name: "taco_dw", secret: "env:B" },
    { name: "b", secret: "env:TACO_URL" },
  ]) {
    await expect(addOwnedWarehouse(control, { tenant_id: "other", ...taken })).rejects.toThrow("tenant taco's own");
  }
  await register(work, { taco: "taco_dw", plain: "default", stuck: "unset" });
  await until("a neighbour to load", async () => (await loadOf("plain")).loaded_at);
  expect(await until("an error", async () => (await loadOf("taco")).error)).toContain("has no TACO_URL");
  expect(await until("an error", async () => (await loadOf("stuck")).error)).toContain("has no UNSET_URL");
  expect((await work.cli("warehouses", "test")).code).toBe(1);

  work.write("tenant-cdc.env", `TACO_URL=${urlOf("taco")}`);
  expect(await work.ok("warehouses", "test", "taco_dw")).toContain("owns the schema taco");
  await retryNow(control.state);
  await until("the load", async () => (await loadOf("taco")).loaded_at);
  expect(await work.json("query", "taco", "select order_guid from orders")).toEqual([{ order_guid: "of-taco" }]);
  const checked = async () =>
    JSON.parse((await work.cli("check", "--json")).stdout).checks.find(({ name }) => name === "customers' warehouses");
  expect(await checked()).toMatchObject({
    ok: true,
    detail: expect.stringContaining("1 loaded tenant(s) are in place"),
  });
  await rows("delete from taco.orders; drop table taco._cdc_ledger");
  expect(await checked()).toMatchObject({ ok: false, detail: expect.stringContaining("lost or replaced") });
  await work.ok("rebuild", "taco");
  await until("the rebuild", async () => (await rows("select from taco.orders").catch(() => [])).length === 1);
  await until("a match", async () => (await work.cli("verify", "taco")).code === 0);

  // The customer can edit the ledger, whose types an export puts into SQL on this machine.
  await rows(
    `update taco._cdc_ledger set catalog = replace(catalog, '"kind":"text"', '"kind":"varchar,extra\\u0020int"')`,
  );
  expect((await work.cli("export", "taco")).stdout).toMatch(/^taco failed: .*type/is);

  expect((await work.cli("warehouses", "remove", "taco_dw")).code).toBe(2);
  expect(await work.json("tenants", "erase", "taco", "--yes")).toMatchObject({ erased: true });
  expect(await rows("select from pg_tables where schemaname = 'taco'")).toEqual([]);
  await work.ok("warehouses", "remove", "taco_dw");
  expect(await work.json("warehouses", "list")).toEqual([]);
  const audit = await work.ok("audit", "--json");
  expect(audit).toMatch(/warehouses add.*env:TACO_URL.*warehouses remove/s);
  const { code, stderr } = await run.stop();
  expect(code).toBe(0);
  expect(audit + stderr + readFileSync(work.path("data/state.db"), "latin1")).not.toContain(PASSWORD);
});

it("loads 200 customers' warehouses over a few connections, though those that come first hang", async () => {
  const tenants = Array.from({ length: 200 }, (_, at) => `c${String(at).padStart(3, "0")}`);
  const hung = tenants.slice(0, 6);
  const { urlOf, rows } = await customerDatabase("many", tenants);
  const [well, silent] = await Promise.all([1, 2].map(() => startTcpProxy(servers.postgres.port)));
  onTestFinished(() => Promise.all([well.stop(), silent.stop()]).then(() => {}));
  silent.hang();
  const work = workspace({ state: await servers.postgres.createDatabase() });
  const control = await stateOf(work);
  for (const id of tenants) {
    work.write(`secrets/${id}`, `${urlOf(id, (hung.includes(id) ? silent : well).port)}\n`);
    const timeout = hung.includes(id) ? "1s" : "1m";
    await addOwnedWarehouse(control, { name: id, tenant_id: id, secret: `file:${work.path("secrets", id)}`, timeout });
  }
  await register(work, Object.fromEntries(tenants.map((id) => [id, id])));
  let most = 0;
  const timer = setInterval(() => {
    most = Math.max(most, well.connections() + silent.connections());
  }, 10);
  onTestFinished(() => clearInterval(timer));
  const run = work.start("run");
  const waiting = async () => (await readLoads(control.state)).filter(({ loaded_at }) => loaded_at === null);
  await until("the others to load", async () => (await waiting()).length === hung.length);
  expect((await waiting()).map(({ error }) => error)).toEqual(
    hung.map(() => expect.stringContaining("cannot connect")),
  );
  silent.recover();
  await retryNow(control.state);
  await until("all to load", async () => (await waiting()).length === 0);
  expect((await run.stop()).code).toBe(0);
  // Sixteen stay open, six are at work, and a few are closing.
  expect(most).toBeGreaterThan(0);
  expect(most).toBeLessThanOrEqual(28);
  const all = await rows(tenants.map((id) => `select '${id}' as id, order_guid from ${id}.orders`).join(" union all "));
  expect(all.map(({ id, order_guid }) => [id, order_guid]).sort()).toEqual(tenants.map((id) => [id, `of-${id}`]));
});

it("exports to each tenant's bucket as that customer, and withdraws from it in a purge and an erasure", async () => {
  const { s3 } = servers;
  let required: string | undefined;
  const sts = await startHttp(({ body }) => {
    if (required !== undefined && new URLSearchParams(body).get("ExternalId") !== required) {
      return [403, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"];
    }
    const key = "<AccessKeyId>ASSUMED</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>";
    return [
      200,
      `<AssumeRoleResponse><AssumeRoleResult><Credentials>${key}</Credentials></AssumeRoleResult></AssumeRoleResponse>`,
    ];
  });
  const manager = await startHttp(() => [200, { SecretString: '{"AccessKeyId":"THEIRS","SecretAccessKey":"s"}' }]);
  const endpoints = { S3: s3.proxy.endpoint, STS: sts.url, SECRETS_MANAGER: manager.url };
  for (const [service, url] of Object.entries(endpoints)) vi.stubEnv(`AWS_ENDPOINT_URL_${service}`, url);
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    s3.recover();
    await Promise.all([sts.stop(), manager.stop()]);
  });
  const [keyed, assumed] = [(await s3.createLake("/in")).url, (await s3.createLake("")).url];
  const keysIn = async (url: string) =>
    (await s3.client.send(new ListObjectsV2Command({ Bucket: new URL(url).host }))).Contents?.map(({ Key }) => Key) ??
    [];
  const signers = new Set<string>();
  s3.proxy.intercept = ({ url, headers }, forward) => {
    signers.add(`s3://${url.split(/[/?]/)[1]} ${/Credential=(\w+)/.exec(headers.authorization)[1]}`);
    return forward();
  };

  const work = await workspace().map({ north: "t1", south: "t1", east: "t2" });
  work.append(["north", "south", "east"].map((store) => create("orders", order(`of-${store}`, store))));
  await work.ok("run", "--once");
  const set = (...args: string[]) => work.json("buckets", "set", ...args, "--region", "us-east-1");
  await set("t1", keyed, "--secret", "aws:keys/t1");
  const { external_id } = await set("t2", assumed, "--role", "arn:aws:iam::123456789012:role/exports");
  expect((await work.cli("buckets", "test", "t2")).stdout).toContain("takes any external id");
  required = external_id;
  await work.ok("buckets", "test");
  await work.ok("export");
  expect(await keysIn(keyed)).toContain("in/curated/company_id=co/tenant_id=t1/entity=orders/current.parquet");
  expect(await keysIn(assumed)).toContain("curated/company_id=co/tenant_id=t2/entity=orders/current.parquet");
  expect(signers).toEqual(new Set([`s3://${new URL(keyed).host} THEIRS`, `${assumed} ASSUMED`]));
  expect(JSON.parse(manager.calls[0].body)).toEqual({ SecretId: "keys/t1" });

  // A bucket that refuses keeps the purge open, but not the rows in the warehouse.
  s3.proxy.intercept = () => s3Error(403, "AccessDenied");
  await work.ok("mappings", "move", "kds", "south", "t2", "--account", "acme", "--purge-history");
  expect((await work.cli("run", "--once")).code).toBe(1);
  expect(await work.json("query", "t1", "select order_guid from orders")).toEqual([{ order_guid: "of-north" }]);
  expect((await work.cli("buckets", "remove", "t1")).stderr).toContain("--abandon");
  const writes: string[] = [];
  s3.proxy.intercept = ({ method, url, body }, forward) => {
    if (method !== "GET" && `${url}${body}`.includes("orders")) writes.push(method === "PUT" ? "put" : "delete");
    return forward();
  };
  await work.ok("run", "--once");
  expect(writes).toEqual(["delete", "put"]);

  expect(await work.json("tenants", "erase", "t2", "--yes")).toMatchObject({ erased: true });
  await work.ok("buckets", "remove", "t1");
  expect([await keysIn(keyed), await keysIn(assumed)]).toEqual([[], []]);
});
