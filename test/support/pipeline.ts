import { gunzipSync } from "node:zlib";
import { type Config, parseConfig } from "../../src/config/config.js";
import { Destinations } from "../../src/delivery/destinations.js";
import { expireObjects } from "../../src/delivery/expiry.js";
import { writeToLake } from "../../src/delivery/lake-writer.js";
import { drainTenant } from "../../src/delivery/loader.js";
import type { Lake } from "../../src/lake/lake.js";
import type { Message } from "../../src/model/message.js";
import { listHeld, type Selection } from "../../src/operations/held.js";
import { importMappings } from "../../src/operations/mappings.js";
import { readStatus } from "../../src/operations/status.js";
import { importTenants } from "../../src/operations/tenants.js";
import { Router, WINDOW_LIMITS, type WindowLimits } from "../../src/router/router.js";
import { applySetup } from "../../src/router/setup.js";
import type { Source } from "../../src/source/source.js";
import { readOpenIntents } from "../../src/state/intents.js";
import { forgetLakeWrites, readLakeBacklog, recordLakeFailure } from "../../src/state/lake-writes.js";
import { readMeta } from "../../src/state/meta.js";
import { openScratchState } from "../../src/state/open.js";
import { finishRowErasures } from "../../src/state/row-erasures.js";
import { readSource, takeSource } from "../../src/state/sources.js";
import type { State } from "../../src/state/sql.js";
import { readDueTenants, readLoads, retryNow } from "../../src/state/tenant-loads.js";
import type { Warehouse } from "../../src/warehouse/warehouse.js";
import { KDS_TABLES } from "./events.js";
import { MemoryLake } from "./memory-lake.js";
import { MemoryWarehouse } from "./memory-warehouse.js";

export const silent = { debug() {}, info() {}, warn() {}, error() {} };

export function configWith({
  tables = KDS_TABLES,
  account = { field: "source.name" },
  order,
  moved,
  ...rest
}: Record<string, unknown> = {}) {
  const kds = { type: "file", path: "events", order, moved, ...(account ? { account } : {}) };
  return parseConfig(JSON.stringify({ sources: { kds }, tables, ...rest }), "tenant-cdc.yaml");
}

/** account, store, company, tenant, and whether it is active. */
export type MappingRow = readonly [string, string, string, string, boolean?];

/** The real router and loader, in this process, on one source whose messages are a list. */
export class Pipeline {
  readonly messages: Message[] = [];
  limits: WindowLimits = { ...WINDOW_LIMITS, events: 50_000, intervalMs: Infinity, seenBits: 64 };
  chunkSize = 2000;
  /** How far the present router has read. */
  position = 0;
  onRead = async () => {};
  onAcknowledge = async (_cursor: number) => {};
  #router: Router | undefined;
  #time = Date.UTC(2027, 0, 1);
  readonly #destinations: Destinations;

  constructor(
    public config: Config,
    readonly state: State,
    readonly lake: Lake,
    readonly warehouse: Warehouse,
  ) {
    this.#destinations = new Destinations(lake, new Map([["default", async () => warehouse]]));
  }

  get control() {
    return { config: this.config, state: this.state, actor: "test" };
  }

  readonly now = () => this.#time++;

  map(...rows: MappingRow[]) {
    const lines = rows.map(([source_account_id, store_guid, company_id, tenant_id, active = true], at) => {
      return { line: at + 2, source: "kds", source_account_id, store_guid, company_id, tenant_id, active };
    });
    return importMappings(this.control, "mappings.csv", lines, { dryRun: false });
  }

  register(tenants: string[], active = true) {
    const lines = tenants.map((id, at) => ({
      line: at + 2,
      tenant_id: id,
      tenant_database: id,
      warehouse: "default",
      active,
    }));
    return importTenants(this.control, "tenants.csv", lines, { dryRun: false });
  }

  send(...events: (object | string)[]) {
    for (const event of events) {
      const body = typeof event === "string" ? event : JSON.stringify(event);
      this.messages.push({ body, transport: { file: "events.jsonl", line: this.messages.length + 1 } });
    }
  }

  restart() {
    this.#router = undefined;
  }

  /** True when there is nothing left to route. After an error, the next call starts a new router. */
  async routeWindow() {
    this.#router ??= await this.#startRouter();
    return this.#router.routeWindow().catch((error) => {
      this.restart();
      throw error;
    });
  }

  async #startRouter() {
    const { state, config, limits, now } = this;
    await applySetup(state, config);
    await takeSource(state, "kds", "test");
    const record = await readSource(state, "kds");
    this.position = Number(record.progress.cursor);
    const source: Source = {
      read: async () => {
        await this.onRead();
        const from = this.position;
        const messages = this.messages.slice(from, from + this.chunkSize);
        this.position += messages.length;
        return { messages, drained: this.position === this.messages.length, cursorAfter: (count) => `${from + count}` };
      },
      committed: (cursor) => this.onAcknowledge(Number(cursor)),
      close: async () => {},
    };
    const { signal } = new AbortController();
    return Router.open(
      { state, limits, owner: "test", once: true, signal, now, retainMs: config.retain },
      record,
      source,
    );
  }

  async drain(tenantId: string) {
    const { state, now } = this;
    const stateId = (await readMeta(state)).state_id;
    return drainTenant(
      { state, stateId, destinations: this.#destinations, exportEveryMs: undefined, log: silent, now },
      tenantId,
    );
  }

  /** Writes one tenant's batches to the lake, and throws if that fails. */
  writeTenant(tenantId: string) {
    return writeToLake({ state: this.state, destinations: this.#destinations, log: silent }, tenantId, Infinity);
  }

  /** Writes every tenant's batches to the lake. A tenant's failure is recorded, as a run does. */
  async writeLake() {
    for (const { tenant_id } of await readLakeBacklog(this.state)) {
      await this.writeTenant(tenant_id).catch(({ message }) =>
        recordLakeFailure(this.state, tenant_id, { error: message, fault: "tenant", retryAt: 0 }),
      );
    }
  }

  /** As the end of a run: loads what can be loaded, and writes the lake. A tenant that fails is left in its backoff. */
  async load() {
    await retryNow(this.state);
    for (;;) {
      // An injected crash may have left a write open, and a chore would wait for it.
      await forgetLakeWrites(this.state);
      const due = await readDueTenants(this.state, 0, 0);
      if (due.length === 0) return this.writeLake();
      for (const { tenant_id } of due) await this.drain(tenant_id);
    }
  }

  /** As one `run --once` of a new process. Gives the counts. */
  async run(...events: (object | string)[]) {
    this.send(...events);
    this.restart();
    do {
      while (!(await this.routeWindow()));
      await this.load();
    } while ((await readOpenIntents(this.state)).some(({ intent }) => ["reconfirm", "rebuild"].includes(intent.kind)));
    await this.keepHouse();
    return (await this.status()).events;
  }

  /** What a run does last: it ends erasures of rows, and removes the objects that are older than `retain`. */
  async keepHouse() {
    const { state, config } = this;
    await finishRowErasures(state);
    if (config.retain === undefined) return;
    for (const { tenant } of await readLoads(state))
      await expireObjects(
        { state, destinations: this.#destinations, log: silent },
        tenant.tenantId,
        this.now() - config.retain,
      );
  }

  /** Sets the clock forward. */
  wait(ms: number) {
    this.#time += ms;
  }

  status() {
    return readStatus(this.control);
  }

  async held(selection: Selection = {}) {
    const records = [];
    for await (const record of listHeld(this.control, selection)) records.push(record);
    return records;
  }
}

export class MemoryPipeline extends Pipeline {
  declare readonly lake: MemoryLake;
  declare readonly warehouse: MemoryWarehouse;

  rows(tenant: string, table: string) {
    return this.#sorted(tenant, table).map(({ image }) => JSON.parse(image));
  }

  keys(tenant: string, table: string) {
    return this.#sorted(tenant, table).map(({ key }) => key);
  }

  #sorted(tenant: string, table: string) {
    return this.warehouse.rows(tenant, table).sort((a, b) => (a.key < b.key ? -1 : 1));
  }

  /** A history's rows in order, each with its `op`, `at` and delivered columns as text. */
  history(tenant: string, table: string) {
    const { catalog = [], histories } = this.warehouse.databases.get(tenant) ?? {};
    const columns = catalog.find(({ history }) => history?.of === table)?.columns ?? [];
    const named = (histories?.get(table) ?? []).map((row) =>
      Object.fromEntries(columns.map(({ name }, at) => [name.replace("_cdc_", ""), row[at + 3] ?? null])),
    );
    return named.map(({ order, owners, ...rest }) => rest);
  }

  /** The names of a current table's columns. */
  columns(tenant: string, table: string) {
    const { catalog = [] } = this.warehouse.databases.get(tenant) ?? {};
    return catalog.find(({ source, history }) => source === table && !history)?.columns.map(({ name }) => name);
  }

  /** All the text under a tenant's lake paths, or under any, in the order of the paths. */
  lakeText(tenant?: string) {
    return [...this.lake.objects]
      .filter(([path]) => tenant === undefined || path.includes(`tenant_id=${tenant}/`))
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([path, bytes]) => (path.endsWith(".gz") ? gunzipSync(bytes) : bytes).toString())
      .join("");
  }
}

const MAPPINGS: MappingRow[] = [
  ["acme", "north", "co", "t1"],
  ["acme", "north2", "co", "t1"],
  ["acme", "south", "co", "t2"],
];

/** By default the stores north and north2 are t1's, and south is t2's. */
export async function startPipeline({
  mappings = MAPPINGS,
  tenants = ["t1", "t2"],
  ...settings
}: Record<string, unknown> & { mappings?: MappingRow[]; tenants?: string[] } = {}) {
  const config = configWith(settings);
  const pipeline = new MemoryPipeline(
    config,
    await openScratchState(),
    new MemoryLake(),
    new MemoryWarehouse(config.tables),
  );
  await pipeline.register(tenants);
  await pipeline.map(...mappings);
  return pipeline;
}
