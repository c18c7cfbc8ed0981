import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openDatabase } from "../src/base/sqlite-driver.js";
import { readCauses } from "../src/state/catalog.js";
import { openSqlite } from "../src/state/sqlite.js";
import type { Case, Trial } from "./cases.js";
import { pageSeconds, type Request } from "./console.js";
import { type Context, median, type Sample } from "./context.js";
import { cpuSecondsOf } from "./process.js";
import { count, MEMORY_LIMIT_BYTES, type Row } from "./report.js";
import { drain } from "./throughput.js";
import { ACCOUNT, groupsOf, lineOf, type Shape, storesOf, workload } from "./workload.js";
import { setupOf, Workspace } from "./workspace.js";

// Work that must not grow with what it has no need of: deleted rows, other tenants, and other tenants' rows.

const REPEATS: number = 3;
const IDLE_MS: number = 3000;
/** The events that a large state is multiplied from. They make 700 rows, of the first four stores. */
const SEED: Shape = { events: 1000, tenants: 1, wrapped: false, childrenFirst: false };
const SEED_ROWS: number = 700;
const UNMAPPED: string = "unmapped-store";

const tenantsFor = (events: number): number => events / 100;

function expectEqual(what: string, actual: unknown, expected: unknown): void {
  if (actual !== expected) throw new Error(`expected ${what} to be ${expected}, and it is ${actual}`);
}

async function medianOf(measure: (repeat: number) => Promise<number>): Promise<number> {
  const all: number[] = [];
  for (let repeat = 0; repeat < REPEATS; repeat++) all.push(await measure(repeat));
  return median(all);
}

/** Writes a file source's events, in the order of the calls. */
class Orders {
  #number = 0;

  constructor(readonly folder: string) {
    mkdirSync(folder, { recursive: true });
  }

  create(key: string, store: string): string {
    const values = [key, store, "open", "1.00"];
    return lineOf({ table: "orders", op: "c", values, number: this.#number++, final: true }, false);
  }

  delete(key: string, store: string): string {
    const event = JSON.parse(this.create(key, store));
    return JSON.stringify({ ...event, op: "d", before: event.after, after: null });
  }

  truncate(): string {
    return JSON.stringify({ ...JSON.parse(this.create("", "")), op: "t", after: null });
  }

  write(lines: readonly string[]): void {
    writeFileSync(join(this.folder, `${String(this.#number).padStart(10, "0")}.jsonl`), `${lines.join("\n")}\n`);
  }
}

/** The seconds of a run that truncates a table of 100 rows, after `deleted` others have come and gone. */
async function truncateAfter(context: Context, deleted: number): Promise<number> {
  const orders = new Orders(context.folder("truncate-events"));
  const setup = setupOf(orders.folder, 1);
  const store = setup.stores[0]?.store ?? "";
  const workspace = await Workspace.create(context.folder("truncate"), setup);
  const keys = (name: string, length: number): string[] => Array.from({ length }, (_, at) => `${name}-${at}`);
  const expectRows = async (rows: number): Promise<void> => {
    const { stdout } = await workspace.run("query", "tenant_0", "select count(*) as n from orders", "--json");
    expectEqual("the count of orders", Number(JSON.parse(stdout)[0].n), rows);
  };
  orders.write(keys("gone", deleted).flatMap((key) => [orders.create(key, store), orders.delete(key, store)]));
  return medianOf(async (repeat) => {
    orders.write(keys(`live-${repeat}`, 100).map((key) => orders.create(key, store)));
    await workspace.run("run", "--once");
    await expectRows(100);
    orders.write([orders.truncate()]);
    const { seconds } = await workspace.run("run", "--once");
    await expectRows(0);
    return seconds;
  });
}

/**
 * Copies the seed's rows until the state has about `rows`, as routing that many would take minutes. The copies go to the stores
 * given, in turn. No key finds them, and no warehouse has them.
 */
function multiply(workspace: Workspace, rows: number, stores: ReturnType<typeof storesOf>): void {
  const state = openDatabase(join(workspace.folder, "data", "state.db"));
  // Far above the ids that the source gives out.
  const [firstName, firstRow] = [2n ** 38n, 2n ** 39n];
  state.exec(
    "pragma journal_mode = delete; pragma synchronous = off; pragma secure_delete = on; pragma cache_size = -500000",
  );
  state.exec("begin; create temp table seed as select * from source_rows order by id");
  const names = new Map<string, bigint>();
  const addName = state.prepare("insert into names (id, text) values (?, ?)");
  const idOf = (text: string): bigint => {
    const id = names.get(text) ?? firstName + BigInt(names.size);
    if (!names.has(text)) addName.run(id, text);
    names.set(text, id);
    return id;
  };
  const copy = state.prepare(
    `insert into source_rows (id, scope_id, key_hash, parent_id, store_id, tenant_id, live, row_key, newest, image)
     select id + :shift, scope_id, id + :shift - ${firstRow}, parent_id + :shift, :store, :tenant, live, row_key, newest, image
     from seed limit ${SEED_ROWS}`,
  );
  for (let at = 0; (at + 1) * SEED_ROWS < rows; at++) {
    const { store = "", tenant = "" } = stores[at % stores.length] ?? {};
    copy.run({ shift: firstRow + BigInt(at * 2 * SEED.events), store: idOf(store), tenant: idOf(tenant) });
  }
  state.exec("commit; pragma journal_mode = wal");
  state.close();
}

/** The seed is loaded for `tenant_0`. Of the other tenants, the first `REPEATS` have one order each, keyed by `secretOf`. One order is held. */
async function seeded(context: Context, tenants: number): Promise<Workspace> {
  const orders = new Orders(context.folder("seed-events"));
  const stores = storesFor(tenants);
  const workspace = await Workspace.create(context.folder("seeded"), { ...setupOf(orders.folder, 1), stores });
  const seed = [...groupsOf(SEED)].flatMap(({ changes }) => changes.map((change) => lineOf(change, false)));
  const single = stores.filter((_, at) => at % 4 === 0).slice(1, 1 + REPEATS);
  orders.write([...seed, ...single.map(({ store, tenant }) => orders.create(secretOf(tenant), store))]);
  await drain(workspace, SEED.events + REPEATS);
  orders.write([orders.create("stray", UNMAPPED)]);
  await workspace.run("run", "--once");
  return workspace;
}

/** Each tenant has four stores in a row, so that the seed's are all the first tenant's. */
function storesFor(tenants: number): ReturnType<typeof storesOf> {
  return storesOf(tenants).map(({ store }, at) => ({ store, tenant: `tenant_${Math.floor(at / 4)}` }));
}

const othersOf = (tenants: number): ReturnType<typeof storesOf> => storesFor(tenants).slice(4 * (1 + REPEATS));
const secretOf = (tenant: string): string => `only-of-${tenant}`;

/** The seconds to erase a tenant of one row, from a state of `rows`. */
async function eraseAmong(context: Context, rows: number): Promise<number> {
  const workspace = await seeded(context, 10);
  multiply(workspace, rows, othersOf(10));
  const isInState = (text: string): boolean => readFileSync(join(workspace.folder, "data", "state.db")).includes(text);
  return medianOf(async (repeat) => {
    const tenant = `tenant_${1 + repeat}`;
    expectEqual("the row's being in the state", isInState(secretOf(tenant)), true);
    const { seconds } = await workspace.run("tenants", "erase", tenant, "--yes");
    expectEqual("the erased row's being in the state", isInState(secretOf(tenant)), false);
    expectEqual("a log's size", workspace.bytes("state.db-wal"), 0);
    return seconds;
  });
}

/** The seconds for each tenant that `verify` and `export` take, when nearly all are empty. */
async function allTenants(workspace: Workspace, tenants: number, size: string): Promise<Sample> {
  const sample: Record<string, number> = {};
  for (const command of ["verify", "export"]) {
    const { seconds, stdout } = await workspace.run(command, "--json");
    expectEqual(`the tenants of ${command}`, JSON.parse(stdout).length, tenants);
    sample[`${command} ${size}`] = seconds / tenants;
  }
  return sample;
}

/** The share of a core that a run takes once it has nothing to do. */
async function idleShare(workspace: Workspace): Promise<number> {
  const { finished, stop, pid } = workspace.start("run");
  // The quietest stretch is taken, as the first ones include the start.
  const shares: number[] = [];
  for (let stretch = 0; stretch < REPEATS; stretch++) {
    const before = cpuSecondsOf(pid);
    await Promise.race([sleep(IDLE_MS), finished]);
    shares.push((cpuSecondsOf(pid) - before) / (IDLE_MS / 1000));
  }
  stop();
  await finished;
  return Math.min(...shares);
}

/** Each with a part of its right answer. */
const INTERACTIVE: Readonly<Record<string, readonly [args: readonly string[], answer: string]>> = {
  status: [["status"], "tenant_9"],
  explain: [["explain", "orders", secretOf("tenant_1")], "tenant_1"],
  "config plan": [["config", "plan", "--json"], '"differences"'],
  "mappings list": [["mappings", "list", "--tenant", "tenant_9"], "tenant_9"],
  "export of one tenant": [["export", "tenant_1"], "orders: 1 row"],
};

/** The requests that each page of the console makes. */
function pagesFor(cause: string): Record<string, readonly Request[]> {
  // biome-ignore format: a page a line
  return {
    overview: [["/causes?limit=3", UNMAPPED], ["/tenants?order=worst&limit=5", "tenant_"]],
    tenants: [["/tenants?order=worst", "tenant_"]],
    tenant: [["/tenants/tenant_1", "tenant_1"], ["/tenants/tenant_1/batches", '"items"']],
    mappings: [["/mappings?search=tenant_9", "tenant_9"]],
    held: [["/causes", UNMAPPED]],
    cause: [[`/causes/${cause}`, UNMAPPED], [`/held-events?cause=${cause}`, "stray"]],
    row: [["/explain", "tenant_1", { table: "orders", key: [secretOf("tenant_1")] }]],
    sources: [["/upstreams", '"items"']],
  };
}

/** The seconds of each page of the console, and of the slowest. */
async function consolePages(workspace: Workspace): Promise<Sample> {
  const state = await openSqlite(join(workspace.folder, "data", "state.db"));
  const [cause] = await readCauses(state).finally(() => state.close());
  const sample: Record<string, number> = {};
  for (const [page, requests] of Object.entries(pagesFor(`${cause?.id}`)))
    sample[`page ${page}`] = await medianOf(() => pageSeconds(workspace, requests));
  return { ...sample, "slowest page": Math.max(...Object.values(sample)) };
}

/** The seconds to import one new tenant, and one new store. */
async function smallImports(workspace: Workspace): Promise<Sample> {
  const files = {
    tenants: (name: string): string => `tenant_id,tenant_database\n${name},${name}\n`,
    mappings: (name: string): string =>
      `source,source_account_id,store_guid,company_id,tenant_id\nkds,${ACCOUNT},${name},company,${name}\n`,
  };
  const sample: Record<string, number> = {};
  for (const [registry, textOf] of Object.entries(files)) {
    sample[`${registry} import of one line`] = await medianOf(async (repeat) => {
      const file = join(workspace.folder, "one-line.csv");
      writeFileSync(file, textOf(`new_${repeat}`));
      const { seconds, stdout } = await workspace.run(registry, "import", file, "--json");
      expectEqual(`the ${registry} added`, JSON.parse(stdout).added, 1);
      return seconds;
    });
  }
  return sample;
}

async function crowd(context: Context): Promise<Sample> {
  const tenants = tenantsFor(context.events);
  const [few, many] = [Math.max(10, tenants / 10), Math.max(10, tenants)];
  const [small, large] = [await seeded(context, few), await seeded(context, many)];
  const sample = { ...(await allTenants(small, few, "few")), ...(await allTenants(large, many, "many")) };
  multiply(large, 10 * context.events, othersOf(many));
  let peakBytes = 0;
  for (const [name, [args, answer]] of Object.entries(INTERACTIVE)) {
    sample[name] = await medianOf(async () => {
      const result = await large.run(...args);
      if (!result.stdout.includes(answer))
        throw new Error(`${name} did not say ${answer}: ${result.stdout.slice(0, 500)}`);
      peakBytes = Math.max(peakBytes, result.peakBytes);
      return result.seconds;
    });
  }
  const [idleFew = 0, idleMany = 0] = await Promise.all([small, large].map(idleShare));
  Object.assign(sample, await consolePages(large), await smallImports(large));
  for (const [size, workspace, of] of [
    ["few", small, few],
    ["many", large, many],
  ] as const)
    sample[`import ${size}`] = workspace.importSeconds / of;
  return { ...sample, "idle few": idleFew, "idle many": idleMany, peakBytes };
}

async function exportMemory(context: Context): Promise<Sample> {
  const { folder, expected, events } = workload({ ...SEED, events: context.events });
  const workspace = await Workspace.create(context.folder("large-tenant"), setupOf(folder, 1));
  await drain(workspace, events);
  const rows = Object.values(expected).reduce((sum, [some]) => sum + some, 0);
  const [exported, verified] = [await workspace.run("export", "--json"), await workspace.run("verify", "--json")];
  const tables: { rows: number }[] = JSON.parse(exported.stdout)[0].tables;
  expectEqual(
    "the rows exported",
    tables.reduce((sum, table) => sum + table.rows, 0),
    rows,
  );
  expectEqual("the rows verified", JSON.parse(verified.stdout)[0].rows, rows);
  return { export: exported.peakBytes, verify: verified.peakBytes };
}

export const SCALE_TRIALS = {
  truncate: async (c) => ({ few: await truncateAfter(c, c.events / 50), many: await truncateAfter(c, c.events / 5) }),
  erase: async (c) => ({ few: await eraseAmong(c, c.events / 10), many: await eraseAmong(c, c.events) }),
  crowd,
  "export memory": exportMemory,
} satisfies Record<string, (context: Context) => Promise<Sample>>;

const seconds = (value: number): string => `${value.toFixed(2)} s`;

function tenfold(trial: Trial, measure: (events: number) => string): Case {
  return {
    trials: [trial],
    rows: (figure, events) => [
      {
        measure: measure(events),
        result: seconds(figure(trial, "many")),
        beside: `a tenth as many, ${seconds(figure(trial, "few"))}`,
        ratio: figure(trial, "many") / figure(trial, "few"),
        target: { atMost: 1.25 },
      },
    ],
  };
}

export const SCALE_CASES: Readonly<Record<string, Case>> = {
  truncate: tenfold("truncate", (events) => `A truncate after ${count(events / 5)} deleted rows`),
  erase: tenfold("erase", (events) => `Erasing a tenant of one row among ${count(events)}`),
  crowd: {
    trials: ["crowd"],
    rows: (figure, events) => {
      const tenants = `${count(tenantsFor(events))} tenants`;
      const tenfoldRow = (measure: string, name: string, words: (value: number) => string, atMost: number) => {
        const [few, many] = [figure("crowd", `${name} few`), figure("crowd", `${name} many`)];
        return {
          measure,
          result: words(many),
          beside: `a tenth as many, ${words(few)}`,
          ratio: many / few,
          target: { atMost },
        };
      };
      const inASecond = (name: string, measure: string = name): Row => ({
        measure: `${measure}, with ${tenants} and ${count(10 * events)} rows`,
        result: seconds(figure("crowd", name)),
        beside: "a second",
        ratio: figure("crowd", name),
        target: { atMost: 1 },
      });
      return [
        ...["verify", "export", "import"].map((name) =>
          tenfoldRow(`${name} of ${tenants}`, name, (value) => `${(value * 1000).toFixed(2)} ms a tenant`, 1),
        ),
        tenfoldRow(`An idle run, with ${tenants}`, "idle", (value) => `${(value * 100).toFixed(1)}% of a core`, 2),
        ...Object.keys(INTERACTIVE).map((name) => ({ ...inASecond(name), peakBytes: figure("crowd", "peakBytes") })),
        inASecond("slowest page", "The console's slowest page"),
        inASecond("tenants import of one line"),
        inASecond("mappings import of one line"),
      ];
    },
  },
  "export-memory": {
    trials: ["export memory"],
    rows: (figure, events) =>
      ["export", "verify"].map((name) => ({
        measure: `Memory of ${name}, for a tenant of ${count(events)} events`,
        result: `${count(figure("export memory", name) / 1e6)} MB`,
        beside: `${MEMORY_LIMIT_BYTES / 1e6} MB`,
        ratio: figure("export memory", name) / MEMORY_LIMIT_BYTES,
        target: { atMost: 1 },
      })),
  },
};
