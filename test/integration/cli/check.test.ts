import { once } from "node:events";
import { existsSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { openState } from "../../../src/state/open.js";
import { check, contentsOf } from "../../check/support.js";
import { freePort } from "../../servers/process.js";
import { startS3 } from "../../servers/s3.js";
import { startSqs } from "../../servers/sqs.js";
import { create, KDS_TABLES, order } from "../../support/events.js";
import { until, workspace } from "../../support/workspace.js";

const like = (pattern) => expect.stringMatching(pattern);

async function afterRun(settings = {}) {
  const work = await workspace(settings).map({ north: "t1" });
  work.append([create("orders", order("o1", "north"))]);
  await work.ok("run", "--once");
  return work;
}

test("passes a new configuration, and creates nothing", async () => {
  const work = workspace();
  const before = contentsOf(work.folder);
  const { code, ok, found } = await check(work);
  expect({ code, ok }).toEqual({ code: 0, ok: true });
  expect(Object.keys(found)).toEqual(["configuration", "state", "lake", "sources.kds", "warehouses.default"]);
  expect(await work.ok("check")).toMatch(/^ok +state .*first import or run.*All checks passed/ms);
  expect(contentsOf(work.folder)).toEqual(before);
});

test("reads a state during a run, after its kill and after a clean end, and changes no byte", async () => {
  const work = await afterRun();
  const unchangedBy = async (mappings) => {
    const before = contentsOf(work.folder);
    expect((await check(work)).found.state).toContain(`holds ${mappings} active mapping(s)`);
    expect(await work.json("check", "--events", "events")).toMatchObject({ active_mappings: mappings });
    expect(contentsOf(work.folder)).toEqual(before);
  };
  await unchangedBy(1);

  const run = work.start("run");
  await until("it routes", () => run.output.stderr.includes("routing"));
  await work.map({ south: "t2" });
  expect(await check(work)).toMatchObject({ code: 0, found: { state: like(/holds 2 active/) } });
  await run.stop("SIGKILL");
  expect(existsSync(work.path("data/state.db-wal"))).toBe(true);
  await unchangedBy(2);
});

test("reports what run would refuse on the existing state, and run agrees", async () => {
  const work = await afterRun();
  work.configure({ tables: { ...KDS_TABLES, more: { key: "id", store: "store_guid" } } });
  expect((await check(work)).found.configuration).toMatch(/^ok: .*replays the held events of kds/);

  work.configure({ tables: { ...KDS_TABLES, orders: { key: "id", store: "store_guid" } } });
  const { code, found } = await check(work);
  expect({ code, ...found }).toMatchObject({ code: 1, configuration: like(/^FAIL: tables.orders.key has changed/) });
  expect((await work.cli("run", "--once")).stderr).toContain(found.configuration.slice("FAIL: ".length));
});

test("reports a tenant's missing warehouse, and a replaced event file", async () => {
  const work = await afterRun();
  work.configure({ warehouses: { east: { type: "duckdb" } } });
  work.write("events/001.jsonl", `${JSON.stringify(create("orders", order("o2", "north")))}\n`);
  expect((await check(work)).found).toMatchObject({
    configuration: like(/^FAIL: Tenant t1 is on the warehouse "default"/),
    "sources.kds": like(/^FAIL: .*001.jsonl/),
  });
});

test("reports a state that is damaged, or is a later release's", async () => {
  const work = workspace();
  const state = await openState({ data_dir: work.path("later") });
  await state.run("update meta set format = format + 1");
  await state.close();
  work.configure({ data_dir: "later" });
  expect((await check(work)).found.state).toMatch(/^FAIL: .*Upgrade tenant-cdc/);

  work.configure();
  work.write("data/state.db", "not a database, though long enough to be taken for one".repeat(20));
  expect((await check(work)).found.state).toMatch(/^FAIL: .*restore it from a backup/);
});

test("names the setting of each folder that is wrong", async () => {
  const work = workspace({ data_dir: "file/data" });
  work.write("file", "");
  rmSync(work.path("events"), { recursive: true });
  expect((await check(work)).found).toMatchObject({
    state: like(/^FAIL: .*is not a folder. Set data_dir/),
    lake: like(/^FAIL: .*Set lake/),
    "sources.kds": like(/^FAIL: .*correct sources.kds.path/),
    "warehouses.default": like(/^FAIL: .*warehouses.default.path/),
  });
});

test("says how to mend each server that is down, and prints no secret", async () => {
  const address = `127.0.0.1:${await freePort()}`;
  const url = `postgres://app:xyzzy@${address}/db`;
  const sasl = { mechanism: "PLAIN", username: "app", password: "xyzzy" };
  const work = workspace({
    state: url,
    warehouses: { pg: { type: "postgres", url }, rs: { type: "redshift", url, iam_role: "default" } },
    sources: { k: { type: "kafka", brokers: [address], topics: ["a"], sasl } },
  });
  const { code, ok, found, printed } = await check(work);
  expect({ code, ok }).toEqual({ code: 1, ok: false });
  expect(found).toMatchObject({
    state: like(/^FAIL: .*ECONNREFUSED.*host and port in state/),
    lake: like(/^ok/),
    "sources.k": like(/^FAIL: .*brokers/),
    "warehouses.pg": like(/^FAIL: .*ECONNREFUSED.*warehouses.pg.url/),
    "warehouses.rs": like(/^FAIL: Redshift loads from S3/),
  });
  expect(printed).not.toContain("xyzzy");
});

test("gives up on servers that never answer", async () => {
  const server = createServer((socket) => socket.on("error", () => {}).resume()).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const address = `127.0.0.1:${server.address().port}`;
  const work = workspace({
    state: `postgres://app@${address}/db`,
    lake: { url: "s3://bucket", endpoint: `http://${address}` },
    warehouses: { pg: { type: "postgres", url: `postgres://app@${address}/db` } },
    sources: {
      k: { type: "kafka", brokers: [address], topics: ["a"] },
      q: { type: "sqs", queue_url: `http://${address}/1/q.fifo`, endpoint: `http://${address}` },
    },
  });
  const { configuration, ...connections } = (await check(work, "--timeout", "1")).found;
  expect(Object.values(connections)).toEqual(Array(5).fill(like(/^FAIL: No answer within 1 s/)));
});

test("tries a queue and a bucket, and takes no message", async () => {
  const [sqs, s3] = await Promise.all([startSqs(), startS3()]);
  onTestFinished(() => Promise.all([sqs.stop(), s3.stop()]));
  const [good, plain, lake] = [await sqs.createQueue(), await sqs.createQueue({ fifo: false }), await s3.createLake()];
  await sqs.send(good, "{}");
  const work = workspace({ lake, sources: { good: { type: "sqs", ...good }, plain: { type: "sqs", ...plain } } });
  expect((await check(work)).found).toMatchObject({
    lake: like(/^ok: .*written, read and deleted/),
    "sources.good": like(/^ok: a FIFO queue with about 1 messages/),
    "sources.plain": like(/^FAIL: .*FIFO/),
  });
  expect(await sqs.depth(good)).toBe(1);
  work.configure({ lake: { ...lake, url: "s3://absent" } });
  expect((await check(work)).found.lake).toMatch(/^FAIL: .*Create the bucket/);
});
