import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import { until } from "../../servers/process.js";
import { startSqs } from "../../servers/sqs.js";
import { startTcpProxy } from "../../servers/tcp-proxy.js";
import { Cluster, hasLoaded, type Layout, type Machine, useServers } from "./cluster.js";

const FAILOVER_MS = 30_000;
const servers = useServers();

/** Three processes, with events flowing through to every tenant. */
async function running(layout?: Layout) {
  const cluster = await Cluster.create(servers, layout);
  await cluster.startThree();
  cluster.flow();
  await cluster.loadsGoOn();
  return cluster;
}

async function expectFailover(cluster: Cluster, router: Machine, signal: NodeJS.Signals, meanwhile?: () => unknown) {
  const lostAt = Date.now();
  router.signal(signal);
  await meanwhile?.();
  const next = await cluster.router(router);
  expect(Date.now() - lostAt).toBeLessThan(FAILOVER_MS);
  await cluster.loadsGoOn();
  return next;
}

async function proxied() {
  const proxy = await startTcpProxy(servers.postgres.port);
  onTestFinished(() => proxy.stop());
  return proxy;
}

function waitingCopy(database: string) {
  const text = `select from pg_stat_activity
    where datname = '${database}' and state = 'active' and query like 'copy %' and wait_event = 'ClientRead'`;
  return until("a COPY to wait for its client", async () => (await servers.postgres.query(text)).rowCount);
}

const blocked = (cluster: Cluster, tenant: string) =>
  until(`${tenant} to be blocked`, async () => (await cluster.statusOf(tenant)).error);

it("spreads loads, and outlives a killed router and a loader killed during a load", async () => {
  const cluster = await running();
  await until("each process to load", () => cluster.machines.every(hasLoaded));
  const router = await cluster.router();
  await expectFailover(cluster, router, "SIGKILL");

  await cluster.start();
  const lock = await cluster.lock(cluster.databaseOf("t1"), "orders");
  const name = await lock.waiter();
  const loader = cluster.machines.find((machine) => machine.name === name);
  await loader.stop("SIGKILL");
  await lock.release();
  await cluster.loadsGoOn();
  await cluster.expectExact();
  await cluster.expectCleanStop(router, loader);
});

it("loses nothing of a queue when its router is killed, and the next one freezes", async () => {
  const sqs = await startSqs("elasticmq");
  onTestFinished(() => sqs.stop());
  const queue = await sqs.createQueue();
  const cluster = await running({ queue });
  const killed = await cluster.router();
  const frozen = await expectFailover(cluster, killed, "SIGKILL");
  await expectFailover(cluster, frozen, "SIGSTOP");
  frozen.signal("SIGCONT");
  await cluster.loadsGoOn();
  await cluster.expectExact();
  await until("an empty queue", async () => (await sqs.depth(queue)) === 0);
  await cluster.expectCleanStop(killed);
});

it("fences a router that wakes after its job has gone, with a window planned", async () => {
  const cluster = await running({ interval: "3s" });
  const router = await cluster.router();
  // A second after a commit, the next window is open and has events. It has looked at its turn, so only its commit can stop it.
  const received = async () => (await cluster.status()).events.received;
  const before = await received();
  await until("a commit", async () => (await received()) > before);
  await sleep(1000);
  const next = await expectFailover(cluster, router, "SIGSTOP");
  router.signal("SIGCONT");
  await cluster.loadsGoOn();
  expect(await cluster.router()).toBe(next);

  // It is a standby again.
  const others = cluster.machines.filter((machine) => machine !== router);
  for (const { code } of await Promise.all(others.map((machine) => machine.stop()))) expect(code).toBe(0);
  await cluster.loadsGoOn();
  await cluster.expectExact();
  await cluster.expectCleanStop(...others);
});

it("takes over from a router that froze between two statements of its commit", async () => {
  const cluster = await running();
  const router = await cluster.router();
  const lock = await cluster.lock(cluster.name, "tenant_cdc.tenant_loads");
  await lock.waiter(
    "pid in (select pid from pg_locks where relation = 'tenant_cdc.sources'::regclass and mode = 'RowExclusiveLock')",
  );
  await expectFailover(cluster, router, "SIGSTOP", lock.release);
  router.signal("SIGCONT");
  await cluster.loadsGoOn();
  await cluster.expectExact();
  await cluster.expectCleanStop();
});

it("takes over from a router that froze inside a COPY of its commit", async () => {
  const proxy = await proxied();
  const cluster = await running({ ports: { state: proxy.port } });
  const router = await cluster.router();
  await proxy.stallAfter(/copy batches/);
  await expectFailover(cluster, router, "SIGSTOP", () => waitingCopy(cluster.name));
  router.signal("SIGCONT");
  await cluster.loadsGoOn();
  await cluster.expectExact();
  await cluster.expectCleanStop();
});

it("takes a tenant from a loader that froze inside a COPY", async () => {
  const proxy = await proxied();
  const cluster = await Cluster.create(servers, { tenants: { default: ["t1"] }, ports: { default: proxy.port } });
  await cluster.start(["--role", "router"]);
  const frozen = await cluster.start(["--role", "loader"]);
  cluster.flow();
  await cluster.loadsGoOn();
  await proxy.stallAfter(/copy .*orders/);
  frozen.signal("SIGSTOP");
  await waitingCopy(cluster.databaseOf("t1"));
  await cluster.start(["--role", "loader"]);
  await cluster.loadsGoOn();
  frozen.signal("SIGCONT");
  await cluster.loadsGoOn();
  await cluster.expectExact();
  await cluster.expectCleanStop();
});

it("goes on after PostgreSQL restarts, twice", async () => {
  const cluster = await running();
  for (const _ of [1, 2]) {
    await servers.postgres.restart();
    await cluster.loadsGoOn();
  }
  for (const { output } of cluster.machines) output.stderr = output.stderr.replace(/^.*"msg":"loaded".*\n/gm, "");
  await until("each process to load again", () => cluster.machines.every(hasLoaded));
  await cluster.expectExact();
  await cluster.expectCleanStop();
});

it("goes on after S3 fails, and shows why meanwhile", async () => {
  const cluster = await running();
  for (const [how, cause] of [
    ["error", /SlowDown/],
    ["reset", /socket hang up|ECONNRESET/],
  ] as const) {
    servers.s3.fail(how);
    await until("the tenant's lake error", async () => {
      await cluster.ageBatches();
      return cause.test((await cluster.statusOf("t1")).lake_error);
    });
    servers.s3.recover();
    await cluster.loadsGoOn();
    await until("the lake to be written again", async () => (await cluster.statusOf("t1")).lake_error === null);
  }
  servers.s3.proxy.intercept = (call, forward) =>
    decodeURIComponent(call.url).includes("tenant_id=t1/") ? Promise.reject() : forward();
  await until("t1's lake error", async () => {
    await cluster.ageBatches();
    return (await cluster.statusOf("t1")).lake_error?.includes("s3://");
  });
  await cluster.loadsGoOn();

  const hung = new Promise<void>((resolve) => {
    servers.s3.proxy.intercept = () => new Promise(() => resolve());
  });
  await hung;
  servers.s3.recover();
  await cluster.loadsGoOn();
  await cluster.expectExact();
  await cluster.expectCleanStop();
});

it("keeps loading a tenant's neighbours while its table is locked", async () => {
  const cluster = await running();
  const lock = await cluster.lock(cluster.databaseOf("t1"), "orders");
  await lock.waiter();
  await cluster.loadsGoOn(["t2", "t3", "t4"]);
  expect(await blocked(cluster, "t1")).toContain("timeout");
  await cluster.loadsGoOn(["t2", "t3", "t4"]);
  await lock.release();
  await cluster.expectExact();
  await cluster.expectCleanStop();
});

it("gives a warehouse that hangs no more than its share of the loaders", async () => {
  const proxy = await proxied();
  // More tenants than the three processes have loaders.
  const hung = Array.from({ length: 16 }, (_, at) => `h${at}`);
  const cluster = await Cluster.create(servers, { tenants: { hung, well: ["t1", "t2"] }, ports: { hung: proxy.port } });
  proxy.hang();
  let most = 0;
  const timer = setInterval(() => {
    most = Math.max(most, proxy.connections());
  }, 20);
  onTestFinished(() => clearInterval(timer));
  await cluster.startThree();
  cluster.flow();
  await cluster.loadsGoOn(["t1", "t2"]);
  for (const tenant of hung) expect(await blocked(cluster, tenant)).toContain("cannot connect");
  await cluster.loadsGoOn(["t1", "t2"]);
  // Each process has two loaders for it, and one for its retries.
  expect(most).toBeLessThanOrEqual(9);
  proxy.recover();
  await cluster.expectExact();
  await cluster.expectCleanStop();
});
