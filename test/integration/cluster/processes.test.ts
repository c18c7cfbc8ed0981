import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { hang } from "../../servers/http-proxy.js";
import { until } from "../../servers/process.js";
import { create, order } from "../../support/events.js";
import { MAIN, workspace } from "../../support/workspace.js";
import { Cluster, hasLoaded, hasRouted, useServers } from "./cluster.js";

const servers = useServers();
const oneOrder = () => [create("orders", order("o1", "north"))];

it("splits the work by --role", async () => {
  const cluster = await Cluster.create(servers);
  const router = await cluster.start(["--role", "router"]);
  await until("a waiting batch", async () => (await cluster.statusOf("t1")).pending_batches > 0);
  expect((await router.stop()).code).toBe(0);
  expect((await cluster.status()).sources[0].router).toBeNull();

  const loader = await cluster.start(["--role", "loader"]);
  await cluster.expectExact();
  cluster.flow();
  const second = await cluster.start(["--role", "router"]);
  await cluster.loadsGoOn();
  await cluster.expectExact();
  expect([router, loader, second].map((machine) => [hasRouted(machine), hasLoaded(machine)])).toEqual([
    [true, false],
    [false, true],
    [true, false],
  ]);
  await cluster.expectCleanStop(router);
});

describe("run --once on a shared state", () => {
  it("drains it, alone or several at once", async () => {
    const cluster = await Cluster.create(servers);
    cluster.send(200);
    const machines = await Promise.all([1, 2, 3].map(() => cluster.start(["--once"])));
    for (const { ended } of machines) expect((await ended).code).toBe(0);
    await cluster.expectExact();
    cluster.send(5);
    await cluster.desk.ok("run", "--once", "--role", "router");
    expect((await cluster.statusOf("t1")).pending_batches).toBeGreaterThan(0);
    await cluster.desk.ok("run", "--once", "--role", "loader");
    await cluster.expectExact();
  });

  it("gives way to a router that lives, and waits out the job of one that was killed", async () => {
    const cluster = await Cluster.create(servers);
    const machine = await cluster.start();
    await cluster.router();
    const refused = await cluster.desk.cli("run", "--once");
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("Another process routes source kds") });
    await machine.stop("SIGKILL");
    cluster.send(5);
    await cluster.desk.ok("run", "--once");
    await cluster.expectExact();
  });
});

it("leaves a source to the process that has it in its configuration", async () => {
  const cluster = await Cluster.create(servers);
  await cluster.desk.ok("run", "--once");
  const stranger = await cluster.start([], { sources: { other: { type: "file", path: "events" } } });
  await until("the other source to be routed", () => hasRouted(stranger));
  await cluster.start();
  cluster.flow();
  await cluster.loadsGoOn();
  await cluster.expectExact();
  await cluster.expectCleanStop();
});

it("bounds its connections, however many tenants and warehouses there are", async () => {
  const tenantsOf = (name) => [name, Array.from({ length: 8 }, (_, at) => `${name}${at}`)];
  const tenants = Object.fromEntries([..."abcdef"].map(tenantsOf));
  const cluster = await Cluster.create(servers, { tenants, warehouse: { max_connections: 2 } });
  const { name } = await cluster.start([], { loaders: 24 });
  const most = { state: 0, warehouses: 0 };
  const sample = async () => {
    const { rows } = await servers.postgres.query(
      `select count(*) filter (where datname = '${cluster.name}')::int as state,
         count(*) filter (where application_name = '${name}')::int as warehouses from pg_stat_activity`,
    );
    for (const kind of Object.keys(most)) most[kind] = Math.max(most[kind], rows[0][kind]);
    return (await cluster.status()).tenants.every(({ loaded_at }) => loaded_at !== null);
  };
  await until("every tenant to load", sample);
  // The server lists a connection for a moment after it is closed, so twice the limit may show.
  expect(most.warehouses).toBeGreaterThan(0);
  expect(most.warehouses).toBeLessThanOrEqual(2 * 6 * 2);
  expect(most.state).toBeLessThanOrEqual(20);
  await cluster.expectExact();
  await cluster.expectCleanStop();
});

describe("a data folder", () => {
  it.each(["lake", "warehouse"])("must be the first one while the %s is local", async (local) => {
    const state = await servers.postgres.createDatabase();
    const warehouses = { default: { type: "postgres", url: state, isolation: "schema" } };
    const settings = local === "lake" ? { state, warehouses } : { state, lake: await servers.s3.createLake() };
    const [first, second] = [await workspace(settings).map({ north: "t1" }), workspace(settings)];
    first.append(oneOrder());
    await first.ok("run", "--once");
    for (const flags of [[], ["--role", "loader"]]) {
      const refused = await second.cli("run", ...flags);
      expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("another data folder") });
    }
    await first.ok("verify");
  });

  it("can be shared by processes, with DuckDB warehouses", async () => {
    const folder = workspace({ state: await servers.postgres.createDatabase(), window: { interval: "100ms" } });
    await folder.map({ north: "t1" });
    const processes = [1, 2, 3].map(() => folder.start("run", "--log-level", "debug"));
    let sent = 0;
    const loaders = () => {
      folder.append([create("orders", order(`o${sent++}`, "north"))]);
      return processes.filter(hasLoaded).length;
    };
    await until("two processes to load the tenant", () => loaders() > 1);
    for (const { code } of await Promise.all(processes.map((one) => one.stop()))) expect(code).toBe(0);
    await folder.ok("run", "--once");
    expect(await folder.json("query", "t1", "select count(*)::int as n from orders")).toEqual([{ n: sent }]);
  });
});

it("loads a driver only when it is configured", async () => {
  const DRIVERS = [
    "@photostructure/sqlite",
    "@duckdb",
    "pg",
    "bullmq",
    "@aws-sdk/client-s3",
    "@aws-sdk/client-sqs",
    "@platformatic",
    "mysql2",
  ];
  const driversOf = async (settings) => {
    const folder = await workspace(settings).map({ north: "t1" });
    folder.append(oneOrder());
    // Node reports the files of every thread that it has run.
    const env = { NODE_V8_COVERAGE: folder.path("coverage") };
    expect((await folder.spawn(process.execPath, [MAIN, "run", "--once"], env).ended).code).toBe(0);
    const files = readdirSync(env.NODE_V8_COVERAGE).map((name) => readFileSync(folder.path("coverage", name), "utf8"));
    return DRIVERS.filter((driver) => files.some((text) => text.includes(`/node_modules/${driver}/`)));
  };
  expect(await driversOf({})).toEqual(["@photostructure/sqlite", "@duckdb"]);
  const state = await servers.postgres.createDatabase();
  const warehouses = { default: { type: "postgres", url: state, isolation: "schema" } };
  expect(await driversOf({ state, warehouses, lake: await servers.s3.createLake() })).toEqual([
    "pg",
    "bullmq",
    "@aws-sdk/client-s3",
  ]);
});

it("stops although the lake never answers a read of the mark", async () => {
  const folder = await workspace({ lake: await servers.s3.createLake() }).map({ north: "t1" });
  folder.append(oneOrder());
  onTestFinished(() => servers.s3.recover());
  const hung = new Promise<void>((resolve) => {
    servers.s3.proxy.intercept = () => {
      resolve();
      return hang();
    };
  });
  const run = folder.start("run");
  await hung;
  await run.stop();
  servers.s3.recover();
  await folder.ok("run", "--once");
  expect(await folder.json("query", "t1", "select order_guid from orders")).toEqual([{ order_guid: "o1" }]);
});

describe("a stop during a load that hangs", () => {
  it("ends the process, even a program that embeds the pipeline, and the next run repeats the load", async () => {
    const folder = await workspace({ lake: await servers.s3.createLake() }).map({ north: "t1" });
    folder.append(oneOrder());
    // The batch leaves the state, so that the load must read it from the lake.
    await folder.ok("run", "--once", "--role", "router");
    onTestFinished(() => servers.s3.recover());
    const hung = new Promise<void>((resolve) => {
      servers.s3.proxy.intercept = (call, forward) => {
        if (call.method !== "GET" || !call.url.includes("/raw/")) return forward();
        resolve();
        return hang();
      };
    });
    // The timer stands for whatever else a program keeps open.
    folder.write("busy.cjs", "setInterval(() => {}, 1000);");
    const run = folder.spawn(process.execPath, ["--require", "./busy.cjs", MAIN, "run"]);
    await hung;
    expect(await run.stop()).toMatchObject({ code: 1, stderr: expect.stringContaining("A load was cut off") });
    servers.s3.recover();
    await folder.ok("run", "--once");
    expect(await folder.json("query", "t1", "select order_guid from orders")).toEqual([{ order_guid: "o1" }]);
  });

  it("ends it even if the thread is stuck in a system call", async () => {
    const folder = await workspace().map({ north: "t1" });
    folder.append(oneOrder());
    await folder.ok("run", "--once", "--role", "router");
    const raw = folder.path("data/lake/raw");
    const object = join(
      raw,
      readdirSync(raw, { recursive: true, encoding: "utf8" }).find((name) => name.endsWith(".gz")),
    );
    // A read from a pipe that nobody writes to hangs, as one from a lost network disk does.
    rmSync(object);
    execFileSync("mkfifo", [object]);
    const run = folder.start("run");
    const pipe = await open(object, "w");
    onTestFinished(() => pipe.close());
    expect(await run.stop()).toMatchObject({ code: null, stderr: expect.stringContaining("A thread is stuck") });
  });
});
