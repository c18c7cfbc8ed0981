import assert from "node:assert/strict";
import { UsageError } from "../../src/base/errors.js";
import { startGeneration } from "../../src/operations/held.js";
import { ignoreStore, moveStore } from "../../src/operations/stores.js";
import { rebuildTenant } from "../../src/operations/tenants.js";
import { TurnMoved } from "../../src/router/router.js";
import { readMappings } from "../../src/state/registries.js";
import { readSource } from "../../src/state/sources.js";
import { CASCADING_TABLES, KDS_TABLES } from "../support/events.js";
import { configWith, type MappingRow, Pipeline } from "../support/pipeline.js";
import { Database, STORES, TABLES, type Traits } from "./database.js";
import { Faults, Injected } from "./faults.js";
import { checkAccounting, Isolation, type Owners, rowsOwedTo } from "./promises.js";
import { Random } from "./random.js";
import { type Delivery, deliver, type Partitioning } from "./transport.js";
import { rowsHeldBy, type World } from "./world.js";

const TENANTS = ["t0", "t1", "t2"];
const CONFIGS = {
  plain: configWith(),
  cascading: configWith({ tables: CASCADING_TABLES }),
  ordersOnly: configWith({ tables: { orders: KDS_TABLES.orders } }),
};

/** What a run has exercised, so that a simulation that does nothing cannot pass. */
export interface Tally {
  events: number;
  faults: number;
  rows: number;
}

/** Runs one seed, and throws if a promise is broken. `trace` is told each step. */
export async function simulate(seed: number, world: World, trace = (_step: string) => {}): Promise<Tally> {
  const simulation = new Simulation(new Random(seed), world, trace);
  try {
    return await simulation.run();
  } catch (error) {
    error.message = `seed ${seed}: ${error.message}`;
    throw error;
  }
}

class Simulation {
  readonly #traits: Traits;
  readonly #database: Database;
  readonly #deliveries: Delivery[];
  readonly #faults: Faults;
  readonly #pipeline: Pipeline;
  /** The operator's commands meet no faults: each is one transaction, which happens or does not. */
  readonly #operator: Pipeline;
  #owners: Owners = new Map();
  #ownersInWindow: Owners[] = [];
  #committed = 0;
  #violation: unknown;

  constructor(
    private readonly random: Random,
    private readonly world: World,
    private readonly trace: (step: string) => void,
  ) {
    const partitioning = random.pick<Partitioning>(["none", "none", "by table", "by key"]);
    const mysql = random.chance(0.35);
    // Cascades need one ordered stream.
    const cascades = mysql && partitioning === "none" && random.chance(0.8);
    const accounts = random.chance(0.2) ? ["acme", "zest"] : ["acme"];
    const inOrder = partitioning !== "by key";
    const [failover, lateTables] = [inOrder && random.chance(0.25), random.chance(0.12)];
    this.#traits = {
      accounts,
      mysql,
      cascades,
      keyChanges: inOrder,
      foreignKeys: cascades && (failover || lateTables),
      failover,
    };
    this.#database = new Database(random.fork(), this.#traits);
    for (let steps = random.between(5, 50); steps > 0; steps--) this.#database.step();
    this.#database.complete();
    this.#deliveries = deliver(this.#database.log, partitioning, random.fork());
    trace(`${JSON.stringify(this.#traits)}, partitioned: ${partitioning}`);

    const config = lateTables ? CONFIGS.ordersOnly : this.#wholeConfig;
    const faults = new Faults(random.fork());
    this.#faults = faults;
    this.#operator = new Pipeline(config, world.state, world.lake, world.warehouse);
    this.#pipeline = new Pipeline(
      config,
      faults.state(world.state),
      faults.lake(world.lake),
      faults.warehouse(world.warehouse),
    );
    const [events, rows, pageSize] = [
      random.pick([1, 3, 8, 100, 100]),
      random.pick([4, 1000, 1000]),
      random.pick([1, 2, 100]),
    ];
    this.#pipeline.limits = { ...this.#pipeline.limits, events, rows, pageSize };
    this.#pipeline.chunkSize = random.pick([1, 4, 100]);
    this.#watch();
  }

  get #wholeConfig() {
    return this.#traits.cascades ? CONFIGS.cascading : CONFIGS.plain;
  }

  #watch() {
    const pipeline = this.#pipeline;
    const isolation = new Isolation(this.#deliveries);
    this.#faults.onPut = (path, bytes) => {
      try {
        isolation.check(path, bytes, this.#committed, pipeline.position, this.#ownersInWindow);
      } catch (error) {
        this.#violation ??= error;
      }
    };
    pipeline.onAcknowledge = async (cursor) => {
      const { progress } = await readSource(this.world.state, "kds");
      assert.equal(Number(progress.cursor), cursor, "accounting: acknowledged before it was durable");
    };
    // A command may land while a window is open.
    pipeline.onRead = async () => (this.#faults.rate > 0 && this.random.chance(0.02) ? this.#command() : undefined);
  }

  async run(): Promise<Tally> {
    const { random } = this;
    const pipeline = this.#pipeline;
    await this.#operator.register(TENANTS);
    await this.#mapStores(random.pick([0.4, 0.7, 1]));
    this.#faults.rate = random.pick([0, 0.03, 0.1]);
    while (pipeline.messages.length < this.#deliveries.length) {
      const next = this.#deliveries.slice(pipeline.messages.length, pipeline.messages.length + random.between(1, 20));
      for (const { body } of next) this.trace(`send ${body}`);
      pipeline.send(...next.map(({ body }) => body));
      for (let windows = random.between(0, 4); windows > 0 && !(await this.#route()); windows--);
      if (random.chance(0.5)) await this.#attempt("load", () => pipeline.drain(random.pick(TENANTS)));
      while (random.chance(0.4)) await this.#command();
    }

    this.#configureAllTables();
    await this.#mapStores(1);
    await this.#drainSource();
    await this.#attempt("load", () => pipeline.load());
    this.#faults.rate = 0;
    // Containment: the others converge while one warehouse is down.
    this.#faults.broken = random.pick(TENANTS);
    await pipeline.load();
    let rows = 0;
    for (const tenant of TENANTS) if (tenant !== this.#faults.broken) rows += await this.#checkConvergence(tenant);
    const { broken } = this.#faults;
    this.#faults.broken = undefined;
    await pipeline.load();
    rows += await this.#checkConvergence(broken);
    await this.#checkFinalCounts();
    return { events: this.#deliveries.length, faults: this.#faults.injected, rows };
  }

  async #attempt<T>(what: string, step: () => Promise<T>) {
    try {
      const result = await step();
      this.trace(`${what}: ${JSON.stringify(result)}`);
      return result;
    } catch (error) {
      if (!(error instanceof Injected || error instanceof TurnMoved)) throw error;
      this.trace(`${what} failed at ${error.message || "a moved turn"}`);
    } finally {
      this.#faults.restart();
    }
  }

  async #route() {
    this.#ownersInWindow = [this.#owners];
    const idle = await this.#attempt("route", () => this.#pipeline.routeWindow());
    if (this.#violation) throw this.#violation;
    if (idle !== undefined || (await readSource(this.world.state, "kds"))) {
      const counts = await checkAccounting(this.world.state);
      this.#committed = counts.received;
      this.trace(`  ${JSON.stringify(counts)}`);
    }
    return idle;
  }

  async #drainSource() {
    for (let windows = 0; ; windows++) {
      assert(windows < 5000, "the router makes no progress");
      // The router is idle once it has routed all that was there when it last read.
      if (!(await this.#route()) || this.#committed < this.#deliveries.length) continue;
      // A command that raced the last window may have undone a mapping.
      if (await this.#mapStores(1)) continue;
      if (!this.#traits.failover || (await startGeneration(this.#operator.control, "kds")).length === 0) return;
      this.trace("new generation");
    }
  }

  /** Gives that share of the stores with no active mapping one. Tells whether anything changed. */
  async #mapStores(share: number) {
    const all = this.#traits.accounts.flatMap((account) => STORES.map((store) => [account, store]));
    const wanted = all.filter(
      ([account, store]) => !this.#owners.has(`${account}/${store}`) && this.random.chance(share),
    );
    if (wanted.length === 0) return false;
    const mappings = await readMappings(this.world.state);
    const rows = wanted.map(([account, store]): MappingRow => {
      const former = mappings.find((one) => one.source_account_id === account && one.store_guid === store)?.tenant_id;
      return [account, store, "co", former || this.random.pick(TENANTS)];
    });
    await this.#operate(`map ${rows.join(" ")}`, () => this.#operator.map(...rows));
    return true;
  }

  #configureAllTables() {
    if (this.#pipeline.config !== CONFIGS.ordersOnly) return;
    this.trace("configure all tables");
    this.#pipeline.config = this.#wholeConfig;
    this.#pipeline.restart();
  }

  async #command() {
    const { random } = this;
    const { control } = this.#operator;
    const [account, store, tenant] = [random.pick(this.#traits.accounts), random.pick(STORES), random.pick(TENANTS)];
    const name = { source: "kds", account, store };
    const owner = this.#owners.get(`${account}/${store}`);
    const history = random.pick(["keep", "purge"] as const);
    const roll = random.next();
    if (roll < 0.3) await this.#mapStores(0.5);
    else if (roll < 0.55)
      await this.#operate(
        `switch off ${account} ${store}`,
        async () => owner && this.#operator.map([account, store, "co", owner, false]),
      );
    else if (roll < 0.7)
      await this.#operate(`move ${account} ${store} ${tenant} ${history}`, () =>
        moveStore(control, { ...name, tenant, history }),
      );
    else if (roll < 0.76) await this.#operate(`ignore ${account} ${store}`, () => ignoreStore(control, name));
    else if (roll < 0.82) await this.#operate(`rebuild ${tenant}`, () => rebuildTenant(control, tenant));
    else if (roll < 0.9) await this.#operate("new generation", () => startGeneration(control, "kds"));
    else if (roll < 0.95) this.#faults.broken = random.chance(0.5) ? tenant : undefined;
    else this.#configureAllTables();
  }

  /** The product may refuse a command, as it does a move to the tenant that has the store. */
  async #operate(what: string, command: () => Promise<unknown>) {
    try {
      await command();
      this.trace(what);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      this.trace(`${what}: refused, ${error.message}`);
      if (/being purged/.test(error.message)) await this.#operator.load();
      return;
    }
    const active = (await readMappings(this.world.state)).filter(({ status }) => status === "active");
    this.#owners = new Map(active.map((one) => [`${one.source_account_id}/${one.store_guid}`, one.tenant_id]));
    this.#ownersInWindow.push(this.#owners);
  }

  async #checkConvergence(tenant: string) {
    const columnsOf = (name: string) => {
      const { key, parent } = TABLES.find((table) => table.name === name);
      return [key, ...(parent ? [parent.key] : []), "store_guid", "mark", "note"];
    };
    const owed = rowsOwedTo(tenant, this.#database.rows, this.#owners);
    const held = await rowsHeldBy(this.world.warehouse, tenant, columnsOf);
    assert.deepEqual(
      held,
      owed,
      `convergence: ${tenant} has\n${JSON.stringify(held)}\nand is owed\n${JSON.stringify(owed)}`,
    );
    return Object.keys(owed).length;
  }

  async #checkFinalCounts() {
    const count = (kind: Delivery["kind"]) => this.#deliveries.filter((one) => one.kind === kind).length;
    const { received, parked, quarantined, duplicate, discarded } = await checkAccounting(this.world.state);
    const expected = { received: this.#deliveries.length, parked: 0, quarantined: count("junk"), discarded: 0 };
    assert.deepEqual({ received, parked, quarantined, discarded }, expected, "accounting: the final counts are wrong");
    // After a failover, a newer event of its row can overtake one in quarantine, which then is a duplicate too.
    const expectedDuplicates = this.#traits.failover ? Math.max(duplicate, count("again")) : count("again");
    assert.equal(duplicate, expectedDuplicates, "accounting: the redeliveries, and only they, are duplicates");
  }
}
