import { TurnMoved } from "../../src/router/router.js";
import { readTableFacts } from "../../src/state/catalog.js";
import { readSource } from "../../src/state/sources.js";
import { Pipeline } from "../support/pipeline.js";
import { checkAccounting, checkFinalCounts } from "./accounting.js";
import { configFor } from "./configure.js";
import { Convergence } from "./convergence.js";
import { Database } from "./database.js";
import { Faults, Injected } from "./faults.js";
import { drawGraph, type Table } from "./graph.js";
import { Histories } from "./histories.js";
import { HistoryTables, type Version, versionsOf } from "./history-tables.js";
import { Isolation } from "./isolation.js";
import { checkLakes, readMarks } from "./lakes.js";
import { isUpsert } from "./log.js";
import { Mappings } from "./mappings.js";
import { Operator, TENANTS } from "./operator.js";
import { Oracle } from "./oracle.js";
import { Policies } from "./policies.js";
import { Random } from "./random.js";
import { idOf } from "./rules.js";
import { Tally } from "./tally.js";
import { type Line, tapLines } from "./tap.js";
import { describeDelivery, describeSeed, shorten, type Trace } from "./trace.js";
import { drawTraits, hasReplays, isOrdered, type Limits, type Traits } from "./traits.js";
import { type Delivery, deliver } from "./transport.js";
import { expectEqual, Violation } from "./violation.js";
import { rowsHeldBy, type World } from "./world.js";

export interface Options extends Limits {
  /** Is told each step. */
  readonly trace?: Trace;
}

/** Runs one seed, and throws if a promise is broken. Gives what it exercised. */
export async function simulate(seed: number, world: World, options: Options = {}) {
  const random = new Random(seed);
  const trace = options.trace && ((step: string) => options.trace(shorten(step)));
  try {
    return await new Simulation(random, drawTraits(random, options), world, trace).run();
  } catch (error) {
    error.message = `seed ${seed}: ${shorten(error.message)}`;
    throw error;
  }
}

class Simulation {
  readonly #tally = new Tally();
  readonly #tables: Table[];
  readonly #database: Database;
  readonly #histories = new Histories();
  readonly #deliveries: Delivery[] = [];
  readonly #mappings = new Mappings();
  readonly #policies: Policies;
  readonly #oracle: Oracle;
  readonly #isolation: Isolation;
  readonly #faults: Faults;
  readonly #pipeline: Pipeline;
  /** The same state, lake and warehouse, with no faults. */
  readonly #direct: Pipeline;
  readonly #operator: Operator;
  /** The number of log entries that have been given to the transport. */
  #published = 0;
  /** The number of messages whose window has committed. */
  #committed = 0;
  #lines = 0;
  #erasedRows = false;
  #violation: unknown;

  constructor(
    private readonly random: Random,
    private readonly has: Traits,
    private readonly world: World,
    private readonly trace: Trace | undefined,
  ) {
    const tables = drawGraph(random.fork(), has);
    this.#tables = tables;
    if (trace) for (const line of describeSeed(has, tables)) trace(line);
    this.#database = new Database(random.fork(), has, tables, this.#tally);
    this.#oracle = new Oracle(this.#histories, has, this.#mappings);
    this.#isolation = new Isolation(this.#oracle, this.#mappings);

    this.#policies = new Policies(tables, has, random.fork());
    if (trace) for (const one of tables) trace(`policy ${one.name} ${JSON.stringify(this.#policies.written(one))}`);
    const config = this.#configFor(has.late_tables ? tables.slice(0, random.between(1, tables.length - 1)) : tables);
    const faults = new Faults(random.fork());
    const { state, lake, warehouse } = world;
    this.#faults = faults;
    this.#direct = new Pipeline(config, state, lake, warehouse);
    this.#operator = new Operator(
      this.#direct,
      this.#deliveries,
      this.#mappings,
      random.fork(),
      has,
      this.#tally,
      trace,
    );
    const pipeline = new Pipeline(config, faults.state(state), faults.lake(lake), faults.warehouse(warehouse));
    this.#pipeline = pipeline;
    // Past every commit time.
    if (has.retention) pipeline.wait(30 * 86_400_000);
    // A window of few bytes fills up between one tenant of a row and the next.
    const limits = has.small_windows
      ? {
          events: random.pick([1, 3, 8]),
          rows: random.pick([4, 1000]),
          pageSize: random.pick([1, 2, 100]),
          bytes: random.pick([300, 2000, 1e6]),
        }
      : { events: 100, rows: 1000, pageSize: random.pick([2, 100, 100]) };
    pipeline.limits = { ...pipeline.limits, ...limits };
    // Isolation is judged by what has been read, so it is sharpest when messages are read one at a time.
    pipeline.chunkSize = random.pick([1, 4, 100]);
    trace?.(`limits: ${JSON.stringify({ ...limits, chunk: pipeline.chunkSize }).replaceAll('"', "")}`);
    pipeline.onAcknowledge = async (cursor) => {
      const { progress } = await readSource(state, "kds");
      expectEqual("accounting: acknowledged before it was durable", Number(progress.cursor), cursor);
    };
    // A command may land while a window is open.
    pipeline.onRead = async () => (faults.rate > 0 && random.chance(0.02) ? this.#operator.anyCommand() : undefined);
  }

  async run() {
    const untap = tapLines((line) => this.#checkLine(line));
    try {
      await this.#stream();
      const doubted = await this.#finish();
      // A snapshot mends most of what was tolerated, and then those rows must be exact too.
      if (doubted.length > 0 && this.random.chance(0.5)) {
        for (const id of doubted) this.#database.snapshot(id);
        this.#publish();
        this.#send(Infinity);
        await this.#finish();
      }
      const { entries } = this.#database.log;
      checkLakes(await this.#readMarks(), entries, this.#oracle, this.#mappings, this.has, this.#tally);
      if (this.has.row_erasures) await this.#eraseRows();
    } finally {
      untap();
    }
    this.#countStream();
    const facts = this.has.retention ? await readTableFacts(this.world.state) : [];
    this.#tally.add("retention", facts.filter(([, , { horizon }]) => horizon !== null).length);
    return this.#tally.counts;
  }

  async #stream() {
    const { random, has } = this;
    for (let steps = random.between(5, 30 + 5 * this.#tables.length); steps > 0; steps--) this.#database.step();
    this.#database.complete();
    this.#publish();
    await this.#direct.register(TENANTS);
    await this.#operator.mapStores(has.mappings ? random.pick([0.4, 0.7, 1]) : 1);
    this.#faults.rate = has.faults ? random.pick([0.03, 0.1]) : 0;
    while (this.#pipeline.messages.length < this.#deliveries.length) {
      this.#send(random.between(1, 20));
      for (let windows = random.between(0, 4); windows > 0 && !(await this.#route()); windows--);
      const tenant = random.pick(TENANTS);
      if (random.chance(0.4)) await this.#attempt(`load ${tenant}`, () => this.#pipeline.drain(tenant));
      else if (random.chance(0.25)) await this.#attempt("load all", () => this.#pipeline.load());
      while (random.chance(0.4)) await this.#operator.anyCommand();
      if (has.faults && random.chance(0.08)) this.#faults.broken = random.chance(0.5) ? tenant : undefined;
      if (random.chance(0.1)) this.#configureAllTables();
      if (has.delivery_changes && random.chance(0.3)) await this.#changeDelivery();
      if (has.retention && random.chance(0.5)) await this.#expire();
    }
    this.#configureAllTables();
  }

  #publish() {
    const entries = this.#database.log.entries.slice(this.#published);
    this.#published += entries.length;
    this.#histories.add(entries);
    deliver(entries, this.#deliveries, this.has, this.random.fork());
  }

  #send(count: number) {
    const { messages } = this.#pipeline;
    for (const delivery of this.#deliveries.slice(messages.length, messages.length + count)) {
      this.#pipeline.send(delivery.body);
      this.trace?.(describeDelivery(delivery, messages.length, this.#database.log.entries));
    }
  }

  #configureAllTables() {
    if (this.#pipeline.config.tables.size === this.#tables.length) return;
    this.trace?.("configure all tables");
    if (this.#committed > 0) this.#tally.add("late_tables");
    this.#pipeline.config = this.#direct.config = this.#configFor(this.#tables);
    this.#pipeline.restart();
  }

  #configFor(tables: readonly Table[]) {
    return configFor(tables, this.#policies, this.has.retention ? 1 : undefined);
  }

  /** The router is left running, as it must find the change by itself. */
  async #changeDelivery() {
    const purges = this.random.chance(0.6);
    const configure = () => {
      this.#pipeline.config = this.#direct.config = this.#configFor(this.#tables);
    };
    await this.#policies.change(purges, () => {
      configure();
      for (const one of this.trace ? this.#tables : [])
        this.trace(`policy ${one.name} ${JSON.stringify(this.#policies.written(one))}`);
      return this.#operator.apply(purges);
    });
    configure();
  }

  /** A router looks for expired records once, when it has drained its source. */
  async #expire() {
    this.#pipeline.restart();
    for (let windows = 0; windows < 50 && !(await this.#route()); windows++);
    await this.#attempt("expire objects", () => this.#pipeline.keepHouse());
  }

  async #readVersions(tenant: string) {
    return this.has.history ? versionsOf(this.world.warehouse, tenant, this.#idOf) : [];
  }

  async #readMarks() {
    const versions = new Map<string, Version[]>();
    for (const tenant of TENANTS) versions.set(tenant, await this.#readVersions(tenant));
    return readMarks(this.world.lake, versions, this.#policies);
  }

  /** No tenant and no held event keeps an earlier value of an erased row, even when all of its events come again. */
  async #eraseRows() {
    const { random } = this;
    const upserts = this.#database.log.entries.filter(isUpsert);
    const erased = new Set<string>();
    this.#faults.rate = this.has.faults ? 0.05 : 0;
    for (const { row } of upserts.filter(() => random.chance(0.15)))
      if (await this.#operator.eraseRow(row)) erased.add(row.id);
    for (const entry of this.#database.log.entries.filter(
      ({ row, body }) => body && erased.has(row?.id) && !this.has.failover,
    )) {
      this.#deliveries.push({ kind: "again", entry, body: entry.body });
    }
    this.#send(Infinity);
    this.#erasedRows = erased.size > 0;
    await this.#finish();
    await this.#direct.keepHouse();
    expectEqual("erasure: it has no receipt", (await this.#direct.status()).row_erasures, []);
    const bodies = (await this.#direct.held()).map(({ body }) => JSON.stringify(body)).join();
    const kept = await this.#readMarks();
    for (const { row } of upserts.filter((one) => erased.has(one.row.id))) {
      const mark = `${row.values.mark}`;
      if (this.#histories.of(row.id).at(-1).row === row && isUpsert(this.#histories.of(row.id).at(-1))) continue;
      const holder =
        TENANTS.find((tenant) => kept.get(tenant)?.has(mark)) ??
        (bodies.includes(`mark\\":\\"${mark}\\"`) && "a held event");
      if (holder) throw new Violation("erasure: an earlier value is kept", `${holder} has ${row.id} ${mark}`);
      this.#tally.add("row_erasures");
    }
  }

  /** A violation is kept for later, as the product would take an error here for one of its own. */
  #checkLine({ tenant, account, table, key, image }: Line) {
    this.#lines++;
    try {
      const id = this.#idOf(account, table, key);
      const mark = image && /"mark":"(\w+)"/.exec(image)[1];
      this.trace?.(`    ${tenant} ${mark ? `+ ${id} ${mark}` : `- ${id}`}`);
      if (image && !this.has.delivery_changes) this.#policies.checkWithheld(`a line for ${tenant}`, table, image);
      const { position } = this.#pipeline;
      if (mark) this.#isolation.checkUpsert(tenant, account, id, mark, this.#committed, position);
      else this.#isolation.checkRemoval(tenant, account, id, position);
    } catch (error) {
      this.#violation ??= error;
    }
  }

  readonly #idOf = (account: string, table: string, key: string) =>
    idOf(
      account,
      this.#tables.find(({ name }) => name === table),
      // The product quotes a key that ends in a space.
      key.startsWith('"') ? JSON.parse(key) : key,
    );

  async #attempt<T>(what: string, step: () => Promise<T>) {
    try {
      const result = await step();
      if (what !== "route") this.trace?.(what);
      return result;
    } catch (error) {
      if (!(error instanceof Injected || error instanceof TurnMoved)) throw error;
      this.trace?.(`${what} failed at ${error.message.split("\n")[0].slice(0, 50) || "a moved turn"}`);
    } finally {
      this.#faults.restart();
    }
  }

  /** Tells whether the router is idle. */
  async #route() {
    this.#mappings.inWindow = [this.#mappings.active];
    const idle = await this.#attempt("route", () => this.#pipeline.routeWindow());
    if (this.#violation) throw this.#violation;
    const counts = await checkAccounting(this.world.state);
    this.#committed = counts?.received ?? 0;
    this.#tally.add("windows");
    if (counts && idle !== undefined) {
      this.trace?.(`  routed to ${counts.received}, parked ${counts.parked}, quarantined ${counts.quarantined}`);
    }
    return idle;
  }

  /** Routes everything, and repairs whatever an operator can. */
  async #drainSource() {
    const operator = this.#operator;
    await operator.mapStores(1);
    for (let windows = 0; windows < 5000; windows++) {
      // The router is idle once it has routed all that was there when it last read.
      if (!(await this.#route()) || this.#committed < this.#deliveries.length) continue;
      // A command that raced the last window may have undone a mapping.
      if (
        !(await operator.mapStores(1)) &&
        !(await operator.acceptFailover()) &&
        !(await operator.discardInvalid()) &&
        !(await operator.discardExpired())
      )
        return;
    }
    throw new Violation("progress: the router is never idle", `after message ${this.#committed}`);
  }

  /** A loader's chore can give the router work, and the other way round. Gives the status once neither has any. */
  async #settle() {
    for (let rounds = 0; rounds < 50; rounds++) {
      await this.#pipeline.load();
      const status = await this.#direct.status();
      const works = ({ tenant_id }) => tenant_id !== this.#faults.broken;
      const isLoading =
        status.unfinished.some(works) || status.tenants.some((one) => works(one) && one.pending_batches > 0);
      if (!isLoading && !status.sources.some(({ has_tasks }) => has_tasks)) return status;
      await this.#drainSource();
    }
    const { unfinished, tenants } = await this.#direct.status();
    throw new Violation(
      "progress: loads or chores never end",
      JSON.stringify([unfinished, tenants.map(({ error }) => error)]),
    );
  }

  /** Drains the stream and compares the warehouses. Gives the rows whose outcome was open. */
  async #finish() {
    const faults = this.#faults;
    await this.#drainSource();
    if (faults.rate > 0) await this.#attempt("load", () => this.#pipeline.load());
    faults.rate = 0;
    // Containment: the others converge while one warehouse is down.
    const broken = this.has.faults ? this.random.pick(TENANTS) : undefined;
    faults.broken = broken;
    let status = await this.#settle();
    const view = { by: "arrival", upTo: this.#deliveries.length } as const;
    const convergence = new Convergence(this.#oracle, view, this.#mappings, this.#policies, this.#tally);
    const historyTables = new HistoryTables(this.#histories, this.#mappings, this.#policies, this.has, this.#tally);
    const check = async (tenant: string) => {
      const held = await rowsHeldBy(this.world.warehouse, tenant, this.#idOf);
      if (!this.#mappings.erasedTenants.has(tenant)) convergence.check(tenant, held);
      else if (held.size > 0) throw new Violation("erasure: the warehouse keeps rows", tenant);
      if (this.has.history && !this.#erasedRows)
        historyTables.check(tenant, await this.#readVersions(tenant), held, convergence.doubted);
    };
    for (const tenant of TENANTS) if (tenant !== broken) await check(tenant);
    if (broken !== undefined) {
      faults.broken = undefined;
      status = await this.#settle();
      await check(broken);
    }
    // An erasure discards held events and retracts lines.
    if (this.#erasedRows) return convergence.doubted;
    await checkFinalCounts(this.#direct, this.#deliveries, this.#oracle, this.has, this.#operator.markedForDiscard);
    this.#checkRetractions((status as { retracted?: number }).retracted);
    return convergence.doubted;
  }

  #checkRetractions(retracted: number | undefined) {
    const { has } = this;
    if (!has.retraction) return;
    // An invalid event ends its row's link or claims only when it is discarded, which is late.
    if (isOrdered(has) && !hasReplays(has) && !has.invalid)
      expectEqual("retraction: on an ordered stream", retracted, 0);
    else if (retracted > 0) this.#tally.add("seeds that retracted");
  }

  #countStream() {
    const { has } = this;
    const deliveries = this.#deliveries;
    const entries = this.#database.log.entries;
    const overtaking = entries.filter((entry, at) => entry.arrival < entries[at - 1]?.arrival).length;
    const namesTextKey = entries.some(({ row }) => row?.links.parent?.reference.target.keyType === "text");
    this.#tally.addAll({
      seeds: 1,
      events: deliveries.length,
      lines: this.#lines,
      faults: this.#faults.injected,
      redelivery: deliveries.filter(({ kind }) => kind === "again").length,
      by_table: has.by_table ? overtaking : 0,
      by_key: has.by_key ? overtaking : 0,
      accounts: entries.filter(({ account }) => account !== "acme").length,
      mysql: Number(has.mysql),
      mysql_text_keys: Number(has.mysql && namesTextKey),
      policies: Number(has.policies),
      small_windows: Number(has.small_windows),
    });
  }
}
