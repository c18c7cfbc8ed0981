import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { startPostgres } from "../../servers/postgres.js";
import { until } from "../../servers/process.js";
import { startSchemaRegistry } from "../../servers/schema-registry.js";
import { expectSameAsJson, ODD_ROWS, ODD_TABLE } from "./avro.js";
import { DISCOUNT } from "./columns.js";
import { expectConverged, expectIsolated } from "./compare.js";
import {
  apicurioAvro,
  asOneQueue,
  changesOf,
  confluentAvro,
  expectSameOrder,
  flattened,
  postgresConnector,
  startDebezium,
} from "./debezium.js";
import { Kitchen, TENANTS } from "./kitchen.js";
import { expectDelivered, expectDeliveredAfterRepair, expectDeliveredBySqs } from "./routes.js";
import { Service } from "./service.js";

const CONNECTORS = ["kds", "queue", "flat", "bare", "confluent", "apicurio"];
const ESCAPED_NAMES = { "field.name.adjustment.mode": "avro_unicode" };

let postgres: Awaited<ReturnType<typeof startPostgres>>;
let debezium: Awaited<ReturnType<typeof startDebezium>>;
let registry: Awaited<ReturnType<typeof startSchemaRegistry>>;
let kitchen: Kitchen;
let embedded: Service;
const services: Service[] = [];

const withRegistry = () => ({ schema_registry: { url: registry.url } });

function fromKafka(prefix: string, settings = {}, more = {}) {
  const source = { type: "kafka", brokers: [debezium.kafka.broker], topic_pattern: `${prefix}\\..*`, ...more };
  return newService(source, settings);
}

function newService(source, settings = {}) {
  services.push(new Service(source, { tables: kitchen.tables(), ignore_tables: ["signals"], ...settings }));
  return services.at(-1);
}

/**
 * Starts the connector `kds` so that `statements` are written before its snapshot and commit after it. A new slot
 * waits for two rounds of open transactions, but not for one that begins during the second.
 */
async function snapshotAround(statements: string[]) {
  const [first, second, third] = await Promise.all([kitchen.connect(), kitchen.connect(), kitchen.connect()]);
  const begin = async (session) => {
    await session.query("begin");
    const [[pid]] = await session.query("select pg_backend_pid(), txid_current()");
    const waiting = `select 1 from pg_stat_activity where ${pid} = any(pg_blocking_pids(pid))`;
    return () => until("the slot to wait", async () => (await kitchen.execute(waiting)).length > 0);
  };
  const firstAwaited = await begin(first);
  const added = debezium.connect.add("kds", {
    ...postgresConnector(kitchen.url, "kds"),
    "signal.data.collection": "public.signals",
  });
  await firstAwaited();
  const secondAwaited = await begin(second);
  await first.query("commit");
  await secondAwaited();
  await begin(third);
  for (const sql of statements) await third.query(sql);
  await second.query("commit");
  await added;
  await debezium.started("kds");
  await third.query("commit");
  await Promise.all([first.end(), second.end(), third.end()]);
}

async function workWithWitnesses(transactions: number, numbers: number[]) {
  const witness = async () => {
    for (const { setUp, move } of numbers.map((number) => kitchen.witness(number))) {
      await kitchen.execute(setUp, "begin", ...move, "commit");
    }
  };
  await Promise.all([kitchen.work(transactions), witness()]);
}

beforeAll(async () => {
  postgres = await startPostgres({ fsync: "off" });
  registry = await startSchemaRegistry();
  debezium = await startDebezium({ avro: true });
  kitchen = new Kitchen(await postgres.createDatabase("kds"));
  await kitchen.create();
  await kitchen.work(40);
  const { setUp, move } = kitchen.witness(0);
  await kitchen.execute(setUp);

  await debezium.kafka.createTopic("queue");
  const forms = {
    queue: asOneQueue("queue"),
    flat: flattened("schema,lsn,sequence"),
    bare: { "value.converter.schemas.enable": false, "decimal.handling.mode": "string" },
    confluent: { ...confluentAvro(registry.url), ...ESCAPED_NAMES },
    apicurio: apicurioAvro(registry.url),
  };
  for (const [name, form] of Object.entries(forms)) {
    await debezium.connect.add(name, { ...postgresConnector(kitchen.url, name), ...form });
    await debezium.started(name);
  }
  await snapshotAround(move);
  await workWithWitnesses(80, [1, 2, 3, 4, 5, 6]);
  await debezium.caughtUp(kitchen, ...CONNECTORS);
});

afterAll(async () => {
  await debezium?.stop();
  await registry?.stop();
  await postgres?.stop();
  for (const service of services) await service.remove();
});

// The tests take one database through its history, in order.
describe("PostgreSQL, through Debezium", () => {
  it("has a history with every hard case in it", async () => {
    const messages = await debezium.read("kds\\..*");
    const changes = changesOf(messages);
    const snapshotLsn = changes.find(({ op }) => op === "r").source.lsn;
    const count = (matches) => changes.filter(matches).length;
    expect(count(({ op, source }) => op !== "r" && source.lsn < snapshotLsn)).toBe(5);
    expect(count(({ op, after }) => op === "u" && after.note === "__debezium_unavailable_value")).toBeGreaterThan(0);
    expect(count(({ op, after }) => op === "c" && after.note === "__debezium_unavailable_value")).toBeGreaterThan(0);
    expect(count(({ op, before }) => op === "d" && before.store_guid === "store-b")).toBeGreaterThan(0);
    expect(messages.some(({ attributes }) => attributes?.["__debezium.oldkey"])).toBe(true);
    expect(messages.some(({ body }) => body === "")).toBe(true);
  });

  it("is merged into Debezium's own order", async () => {
    expectSameOrder(await debezium.read("kds\\..*"), await debezium.read("queue"));
  });

  it("reaches each tenant through Kafka, with one store mapped late", async () => {
    embedded = fromKafka("kds");
    await expectDeliveredAfterRepair(kitchen, embedded);
  });

  it("reaches PostgreSQL warehouses live, across ALTER TABLE, a restarted connector and a killed service", async () => {
    const state = await postgres.createDatabase("state");
    const warehouses = { default: { type: "postgres", url: postgres.url() } };
    const service = await fromKafka("kds", { state, warehouses }).map(TENANTS, { account: "kds" });
    const killed = service.start("run");
    await Promise.all([kitchen.work(40), kitchen.alter()]);
    await until("the first window", async () => (await service.json("status")).events.routed > 0);
    await Promise.all([kitchen.work(30), killed.stop("SIGKILL"), debezium.connect.restart("kds")]);
    expect((await killed.ended).code).toBeNull();
    const second = service.start("run");
    await kitchen.work(30);
    await debezium.caughtUp(kitchen, ...CONNECTORS);
    const { length } = await debezium.read("kds\\..*");
    await until("every message", async () => (await service.json("status")).events.received >= length);
    expect((await second.stop()).code).toBe(0);
    await service.ok("run", "--once");
    expect((await expectConverged(kitchen, service)).received).toBe(length);
  });

  it("reaches each tenant flattened", async () => {
    const service = await fromKafka("flat").map(TENANTS, { account: "flat" });
    await expectDelivered(kitchen, service);
  });

  it("reaches each tenant with no schema wrapper", async () => {
    const tables = Object.entries(kitchen.tables()).map(([name, table]) => {
      const types = kitchen.columns[name].map(({ name, type, declared }) => [name, declared ?? type]);
      const wider = name === "items" ? { number: "bigint", total: "decimal(20,2)", discount: DISCOUNT.type } : {};
      return [name, { ...table, columns: { ...Object.fromEntries(types), ...wider } }];
    });
    const service = await fromKafka("bare", { tables: Object.fromEntries(tables) }).map(TENANTS, { account: "bare" });
    await expectDelivered(kitchen, service);
  });

  it.each(["confluent", "apicurio"])("is read from %s's Avro as it is from JSON", async (name) => {
    const [avro, json] = [await debezium.read(`${name}\\..*`, withRegistry()), await debezium.read("queue")];
    expect(avro.some(({ body, key }) => body === "" && key !== undefined)).toBe(true);
    expectSameAsJson(avro, json, 1000);
  });

  it("reaches each tenant through Avro", async () => {
    const service = await fromKafka("confluent", {}, withRegistry()).map(TENANTS, { account: "confluent" });
    expect(await service.ok("check")).toContain("the schema registry reads the newest Avro of");
    await service.ok("run", "--once");
    // This release of the converter cannot be told to keep a null in a column that has a default.
    await expectConverged(kitchen, service, { channel: "coalesce(channel, 'counter')" });
    expectIsolated(service);
  });

  it("has the same odd names, types and defaults in Avro as in JSON", async () => {
    const database = new Kitchen(await postgres.createDatabase("odd"));
    await database.execute(...ODD_TABLE, "insert into odd default values");
    const forms = { oddjson: {}, oddavro: { ...confluentAvro(registry.url), ...ESCAPED_NAMES } };
    for (const [name, form] of Object.entries(forms)) {
      await debezium.connect.add(name, {
        ...postgresConnector(database.url, name),
        "hstore.handling.mode": "map",
        ...form,
      });
      await debezium.started(name);
    }
    await database.execute(ODD_ROWS, "delete from odd where id = 1");
    await debezium.caughtUp(database, ...Object.keys(forms));
    const read = (name) => debezium.read(`${name}\\..*`, withRegistry());
    expectSameAsJson(await read("oddavro"), await read("oddjson"), 3);
    for (const name of Object.keys(forms)) await debezium.connect.remove(name);
  });

  it("follows a truncate and an incremental snapshot", async () => {
    await kitchen.execute("truncate item_bumps");
    const request = '{"data-collections": ["public.orders", "public.items", "public.item_bumps", "public.customers"]}';
    const signal = kitchen.execute(`insert into signals values ('again', 'execute-snapshot', '${request}')`);
    await Promise.all([workWithWitnesses(50, [7, 8, 9]), signal]);
    await until("the incremental snapshot", async () => {
      const changes = changesOf(await debezium.read("kds\\.public\\.customers"));
      return changes.some(({ source }) => source.snapshot === "incremental");
    });
    await debezium.caughtUp(kitchen, ...CONNECTORS);
    await expectDelivered(kitchen, embedded);
  });

  it("reaches each tenant through SQS, as Debezium Server sends it", async () => {
    await expectDeliveredBySqs(kitchen, await debezium.read("queue"), newService);
  });
});
