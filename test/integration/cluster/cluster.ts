import { gunzipSync } from "node:zlib";
import pg from "pg";
import { afterAll, beforeAll, expect, onTestFailed, onTestFinished } from "vitest";
import { openLake } from "../../../src/lake/open.js";
import { areaPrefix } from "../../../src/lake/paths.js";
import { readStatus } from "../../../src/operations/status.js";
import { sendToQueue } from "../../../src/source/sqs/send.js";
import { readSource } from "../../../src/state/sources.js";
import type { State } from "../../../src/state/sql.js";
import { readLoads } from "../../../src/state/tenant-loads.js";
import { startPostgres } from "../../servers/postgres.js";
import { until } from "../../servers/process.js";
import { startS3 } from "../../servers/s3.js";
import { opened } from "../../state/contract.js";
import { MAIN, type Started, type Workspace, workspace } from "../../support/workspace.js";
import { COLUMNS, Traffic } from "./traffic.js";

interface Servers {
  postgres: Awaited<ReturnType<typeof startPostgres>>;
  s3: Awaited<ReturnType<typeof startS3>>;
}

/** PostgreSQL and S3, for as long as the file's tests run. */
export function useServers() {
  const servers = {} as Servers;
  beforeAll(async () => {
    servers.postgres = await startPostgres({ fsync: "off", max_connections: 200 });
    servers.s3 = await startS3();
  });
  afterAll(async () => {
    await servers.s3?.stop();
    await servers.postgres?.stop();
  });
  return servers;
}

/** A `run` process with a folder of its own. Its connections to the warehouses carry its name. */
export type Machine = Started & { name: string; pid: number; signal(name: NodeJS.Signals): void };

export interface Layout {
  /** Each warehouse's tenants. */
  readonly tenants?: Record<string, string[]>;
  /** Where the state or a warehouse is reached, if not directly. */
  readonly ports?: Record<string, number>;
  readonly warehouse?: object;
  /** Of a window. */
  readonly interval?: string;
  /** Carries the events, in place of the file. */
  readonly queue?: Parameters<typeof sendToQueue>[0];
}

let clusters = 0;

/** Processes on one state, one lake and one event file, with a database for each tenant. It goes when the test ends. */
export class Cluster {
  readonly machines: Machine[] = [];
  readonly name = `cluster${++clusters}`;
  readonly tenants: string[];
  readonly traffic: Traffic;
  /** Holds the event file, and runs commands. */
  readonly desk = workspace();
  state: State;
  #lake: Awaited<ReturnType<Servers["s3"]["createLake"]>>;
  #timer: NodeJS.Timeout | undefined;
  #sent: Promise<unknown> = Promise.resolve();

  private constructor(
    readonly servers: Servers,
    readonly layout: Layout,
  ) {
    this.tenants = Object.values(layout.tenants).flat();
    this.traffic = new Traffic(this.tenants);
  }

  static async create(servers: Servers, layout: Layout = {}) {
    const cluster = new Cluster(servers, { tenants: { default: ["t1", "t2", "t3", "t4"] }, ...layout });
    await cluster.#prepare();
    return cluster;
  }

  async #prepare() {
    const { postgres, s3 } = this.servers;
    this.state = await opened({ data_dir: "unused", state: await postgres.createDatabase(this.name) });
    this.#lake = await s3.createLake();
    onTestFinished(() => s3.recover());
    onTestFailed(() => {
      for (const { name, output } of this.machines) {
        console.error(`${name}:\n${output.stderr.replace(/^.*"debug".*\n/gm, "").slice(-3000)}`);
      }
    });
    const tenants = Object.entries(this.layout.tenants).flatMap(([warehouse, ids]) =>
      ids.map((id) => `${id},${this.databaseOf(id)},${warehouse}\n`),
    );
    const mappings = this.tenants.map((id) => `kds,acme,${id},co,${id}\n`);
    this.desk.configure(this.settings("desk"));
    this.desk.write("tenants.csv", `tenant_id,tenant_database,warehouse\n${tenants.join("")}`);
    this.desk.write("mappings.csv", `source,source_account_id,store_guid,company_id,tenant_id\n${mappings.join("")}`);
    await this.desk.ok("tenants", "import", "tenants.csv");
    await this.desk.ok("mappings", "import", "mappings.csv");
    this.send();
  }

  databaseOf(tenant: string) {
    return `${this.name}_${tenant}`;
  }

  settings(machine: string) {
    const { postgres } = this.servers;
    const urlOf = (server: string, database?: string) =>
      Object.assign(new URL(postgres.url(database)), { port: this.layout.ports?.[server] ?? postgres.port });
    const warehouses = Object.keys(this.layout.tenants).map((name) => {
      const url = urlOf(name);
      url.searchParams.set("application_name", machine);
      return [name, { type: "postgres", url: url.href, timeout: "20s", ...this.layout.warehouse }];
    });
    const { queue } = this.layout;
    const source = queue ? { type: "sqs", ...queue } : { type: "file", path: this.desk.path("events") };
    return {
      state: urlOf("state", this.name).href,
      lake: this.#lake,
      warehouses: Object.fromEntries(warehouses),
      sources: { kds: { ...source, account: { field: "source.name" } } },
      window: { interval: this.layout.interval ?? "500ms" },
    };
  }

  async start(flags: string[] = [], settings: object = {}): Promise<Machine> {
    const name = `${this.name}_machine${this.machines.length + 1}`;
    const folder: Workspace = workspace({ ...this.settings(name), ...settings });
    const command = [process.execPath, MAIN, "run", "--log-level", "debug", ...flags];
    const started = folder.spawn("sh", ["-c", 'echo $$; exec "$@"', "sh", ...command]);
    const machine = { ...started, name, pid: 0, signal: (signal) => void started.stop(signal) };
    this.machines.push(machine);
    machine.pid = await until("its process id", () => Number(started.output.stdout));
    return machine;
  }

  startThree() {
    return Promise.all([this.start(), this.start(), this.start()]);
  }

  send(rounds = 1) {
    const events = Array.from({ length: rounds }, () => this.traffic.round()).flat();
    const { queue } = this.layout;
    if (queue === undefined) return this.desk.append(events);
    const bodies = events.map((event) => (typeof event === "string" ? event : JSON.stringify(event)));
    this.#sent = this.#sent.then(() => sendToQueue(queue, bodies));
  }

  /** Keeps events coming, until `expectExact`. */
  flow() {
    this.#timer = setInterval(() => this.send(), this.layout.queue ? 1000 : 300);
    onTestFinished(() => clearInterval(this.#timer));
  }

  /** The machine that holds the source, once it is not `former`. */
  router(former?: Machine): Promise<Machine> {
    const find = async () => {
      const pid = Number((await readSource(this.state, "kds"))?.router?.split(":")[1]);
      return this.machines.find((machine) => machine.pid === pid && machine !== former);
    };
    return until("a router", find);
  }

  /** Waits until each of these tenants has loaded a batch that does not exist yet. */
  async loadsGoOn(tenants = this.tenants) {
    const read = async () => (await readLoads(this.state)).filter(({ tenant }) => tenants.includes(tenant.tenantId));
    const before = await until("the state", read);
    const loaded = async () => (await read()).every((load, at) => load.loaded_sequence > before[at].last_sequence);
    await until(`new batches of ${tenants} to load`, loaded);
  }

  /** Has the batches that wait for the lake written now, as if they were a minute old. */
  async ageBatches() {
    // One row at a time, so that this cannot deadlock with a window's commit.
    const text = "update tenant_loads set unwritten_since = 0 where unwritten_since is not null and tenant_id = ?";
    for (const tenant of this.tenants) await this.state.run(text, [tenant]);
  }

  status() {
    return readStatus({ state: this.state });
  }

  async statusOf(tenant: string) {
    return (await this.status()).tenants.find(({ tenant_id }) => tenant_id === tenant);
  }

  /** Locks a table until `release`. `waiter` gives the name of a session that waits for it, and meets a condition. */
  async lock(database: string, table: string) {
    const { postgres } = this.servers;
    const client = new pg.Client(postgres.url(database)).on("error", () => {});
    await client.connect();
    onTestFinished(() => client.end());
    const [{ pid }] = (await client.query("select pg_backend_pid() as pid")).rows;
    await client.query(`begin; lock table ${table} in exclusive mode`);
    const waiter = async (condition = "true"): Promise<string> => {
      const text = `select application_name from pg_stat_activity where ${pid} = any(pg_blocking_pids(pid)) and ${condition}`;
      const find = async () => (await postgres.query(text, database)).rows[0]?.application_name;
      return until(`a wait for ${table}`, find);
    };
    return { waiter, release: () => client.query("rollback") };
  }

  /** Stops the events, waits for the last, and compares counts, tables and raw objects with the model. */
  async expectExact() {
    clearInterval(this.#timer);
    await this.#sent;
    const { counts } = this.traffic;
    const drained = async () => {
      const { events, tenants, sources } = await this.status();
      const routed = events.routed >= counts.routed && !sources.some(({ has_tasks }) => has_tasks);
      return routed && tenants.every(({ pending_batches, state }) => pending_batches === 0 && state === "ok");
    };
    await until("the last batch", drained);
    const { events } = await this.status();
    // A queue gives a message again if its receiver died before deleting it, and that delivery is counted too.
    if (this.layout.queue) expect(events).toMatchObject({ routed: counts.routed, parked: 0, superseded: 0 });
    else expect(events).toEqual(counts);
    await until("the last raw object", async () => {
      await this.ageBatches();
      return (await this.status()).tenants.every(({ unwritten_bytes }) => unwritten_bytes === 0);
    });
    const lake = await openLake(this.#lake);
    onTestFinished(() => lake.close());
    for (const { tenant } of await readLoads(this.state)) {
      const id = tenant.tenantId;
      for (const [table, expected] of Object.entries(this.traffic.tablesOf(id))) {
        const text = `select concat_ws(' ', ${COLUMNS[table]}) as row from ${table}`;
        const { rows } = await this.servers.postgres.query(text, this.databaseOf(id)).catch((error) => {
          // A table comes with its first row.
          if (error.code !== "42P01") throw error;
          return { rows: [] };
        });
        expect(rows.map(({ row }) => row).sort(), `${table} of ${id}`).toEqual(expected);
      }
      let raw = "";
      for await (const path of lake.list(areaPrefix(tenant, "raw"))) raw += gunzipSync(await lake.get(path));
      expect(raw).not.toBe("");
      expect(raw.match(/only for \w+\./g)?.filter((note) => note !== `only for ${id}.`) ?? []).toEqual([]);
    }
  }

  /** Each machine that was not killed must still run, and end cleanly. */
  async expectCleanStop(...killed: Machine[]) {
    const living = this.machines.filter((machine) => !killed.includes(machine));
    expect(living.filter((machine) => !machine.isRunning())).toEqual([]);
    for (const { code, stderr } of await Promise.all(living.map((machine) => machine.stop()))) {
      expect(code).toBe(0);
      expect(stderr.split("\n").filter((line) => line !== "" && !line.startsWith('{"level"'))).toEqual([]);
      expect(stderr).not.toMatch(/test-password|only for/);
    }
  }
}

export const hasLoaded = ({ output }: Machine) => output.stderr.includes('"msg":"loaded"');
export const hasRouted = ({ output }: Machine) => output.stderr.includes('"msg":"routing"');
