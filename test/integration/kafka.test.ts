import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Producer } from "@platformatic/kafka";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { FatalError } from "../../src/base/errors.js";
import { MAX_MESSAGE_BYTES } from "../../src/base/limits.js";
import { kafkaSource } from "../../src/config/kafka-source.js";
import { fetchPacked } from "../../src/source/kafka/fetch.js";
import { openKafkaSource } from "../../src/source/kafka/kafka.js";
import { probeKafka } from "../../src/source/kafka/probe.js";
import { PASSWORD, startKafka } from "../servers/kafka.js";
import { freePort, until } from "../servers/process.js";
import { startSchemaRegistry } from "../servers/schema-registry.js";
import { CLIENT, startTokenEndpoint } from "../servers/token-endpoint.js";
import { bodiesOf, Consumer, numbered, silentLog, sourceContract } from "../source/contract.js";
import { ENVELOPE, envelope, framed, KEY } from "../source/kafka/avro.js";
import { Workspace } from "../support/workspace.js";

let kafka: Awaited<ReturnType<typeof startKafka>>;
beforeAll(async () => {
  kafka = await startKafka();
});
afterAll(() => kafka?.stop());

let topics = 0;
async function newTopic(partitions = 1, settings = {}) {
  const topic = `topic-${++topics}`;
  await kafka.createTopic(topic, partitions, settings);
  return topic;
}

const newProducer = (options = {}) => new Producer({ clientId: "test", bootstrapBrokers: [kafka.broker], ...options });
const toRecord = (topic, record) => {
  const { value, key, ...rest } = typeof record === "string" ? { value: record, key: undefined } : record;
  return {
    topic,
    partition: 0,
    value: value === null ? undefined : Buffer.from(value),
    key: key && Buffer.from(key),
    ...rest,
  };
};
/** Sends bodies, or records with a `value`, in batches of `batch`. */
async function publish(topic, records, batch = 500) {
  const producer = newProducer();
  for (let at = 0; at < records.length; at += batch) {
    await producer.send({ acks: -1, messages: records.slice(at, at + batch).map((record) => toRecord(topic, record)) });
  }
  await producer.close();
}

const configOf = (settings) => kafkaSource.parse({ type: "kafka", brokers: [kafka.broker], ...settings });
/** `settings` is read again at each restart. */
const consume = (settings) => new Consumer((context) => openKafkaSource(configOf(settings), context)).restart();
const drain = async (settings) => (await consume(settings)).drain();

const change = (pos, padding = "") =>
  JSON.stringify({ before: null, after: { pos, padding }, source: { name: "kds", file: "log.1", pos }, op: "c" });
const positionsOf = (messages) => messages.map(({ body }) => JSON.parse(body).after.pos);
const upTo = (count) => Array.from({ length: count }, (_, at) => at);

/** Lets `edit` hold or change the broker's answer to each fetch. It also gets the partitions in the order asked. */
function interceptFetches(edit = (results, _asked) => results) {
  const real = fetchPacked.async;
  const spy = vi.spyOn(fetchPacked, "async").mockImplementation(async (...args) => {
    const asked = args[7].flatMap(({ partitions }) => partitions.map(({ partition }) => partition));
    return edit(await real(...args), asked);
  });
  onTestFinished(() => spy.mockRestore());
  return spy;
}

function skipTime(ms) {
  const now = performance.now.bind(performance);
  const spy = vi.spyOn(performance, "now").mockImplementation(() => now() + ms);
  onTestFinished(() => spy.mockRestore());
}

sourceContract("Kafka", async () => {
  const topic = await newTopic();
  return {
    publish: (bodies) => publish(topic, bodies),
    open: (context) => openKafkaSource(configOf({ topics: [topic] }), context),
  };
});

describe("records", () => {
  it("come with their key, headers and place, and a tombstone with no body", async () => {
    const topic = await newTopic(2);
    const pairs = [
      ["account", "acme"],
      ["__proto__", "x"],
      ["binary", [0xff]],
    ];
    const headers = new Map(pairs.map(([name, value]) => [Buffer.from(name), Buffer.from(value)]));
    await publish(topic, [
      { partition: 1, key: '{"id":1}', value: "{}", headers },
      { partition: 1, key: '{"id":1}', value: null },
    ]);
    const [first, tombstone] = await drain({ topics: [topic] });
    expect(first).toMatchObject({ body: "{}", key: '{"id":1}', transport: { topic, partition: 1, offset: 0 } });
    expect(Object.entries(first.attributes)).toEqual(pairs.slice(0, 2));
    expect(tombstone).toMatchObject({ body: "", key: '{"id":1}', transport: { offset: 1 } });
    expect(tombstone.unreadable).toBeUndefined();
  });

  it("are unreadable when oversized or not UTF-8, and hold up nothing", async () => {
    const [quiet, topic] = [await newTopic(), await newTopic()];
    await publish(quiet, [change(1)]);
    await publish(topic, [{ value: [0, 0xc3, 0x28] }, "x".repeat(MAX_MESSAGE_BYTES + 1), change(2)], 1);
    const read = await drain({ topics: [quiet, topic] });
    expect(read.filter(({ unreadable }) => unreadable)).toMatchObject([
      { body: "AMMo", transport: { body_encoding: "base64" }, unreadable: { code: "not_utf8_in_topic" } },
      { body: "", transport: { offset: 1 }, unreadable: { code: "too_large_in_topic" } },
    ]);
    expect(positionsOf(read.filter(({ unreadable }) => !unreadable))).toEqual([1, 2]);
  });

  // The broker does the packing, so these are the bytes of Kafka's own Java codecs.
  it.each(["gzip", "snappy", "lz4", "zstd"])("are unpacked from %s", async (codec) => {
    const topic = await newTopic(1, { "compression.type": codec });
    const bodies = upTo(1200).map((pos) => change(pos, randomBytes(pos).toString("hex")));
    await publish(topic, bodies);
    await publish(topic, ["last"]);
    expect(bodiesOf(await drain({ topics: [topic] }))).toEqual([...bodies, "last"]);
  });

  it("are read across the gaps that compaction leaves", async () => {
    const topic = await newTopic(1, {
      "cleanup.policy": "compact",
      "segment.ms": "50",
      "min.cleanable.dirty.ratio": "0",
    });
    await publish(
      topic,
      upTo(10).map((at) => ({ key: `key ${at % 2}`, value: String(at) })),
      3,
    );
    const consumer = await consume({ topics: [topic] });
    await consumer.commit((await consumer.drain()).slice(0, 2));
    const rest = await until("compaction", async () => {
      await publish(topic, [{ key: "roll", value: "roll" }]);
      const bodies = bodiesOf(await (await consumer.restart()).drain()).filter((body) => body !== "roll");
      return bodies.length <= 2 && bodies;
    });
    expect(rest).toEqual(["8", "9"]);
  });
});

describe("Avro", () => {
  const JUNK = Buffer.from([0, 0, 0, 0, 99, 1, 2, 3]);
  const payloadsOf = (messages) => messages.map(({ body }) => JSON.parse(body)).map((one) => one.payload ?? one);
  const idsOf = (messages) => payloadsOf(messages).map(({ after }) => after.id ?? after.pos);

  async function newRegistry() {
    const registry = await startSchemaRegistry();
    onTestFinished(registry.stop);
    return registry;
  }

  async function setUp(partitions = 1) {
    const [registry, topic] = [await newRegistry(), await newTopic(partitions)];
    const [keyId, id] = [registry.add(KEY), registry.add(ENVELOPE)];
    const avro = (pos, partition = 0) => ({
      partition,
      key: framed(keyId, KEY, { id: pos }),
      value: framed(id, ENVELOPE, envelope(pos)),
    });
    return { registry, topic, avro, settings: { topics: [topic], schema_registry: { url: registry.url } } };
  }

  it("is merged with JSON across partitions and restarts, and each schema is fetched once", async () => {
    const { registry, topic, avro, settings } = await setUp(3);
    const partitionOf = (pos) => ((pos * 7) % 11) % 3;
    const json = (pos) => ({ partition: partitionOf(pos), value: JSON.stringify(envelope(pos)) });
    await publish(
      topic,
      upTo(5000).map((pos) => (pos % 5 === 0 ? json(pos) : avro(pos, partitionOf(pos)))),
      5000,
    );
    const consumer = await consume(settings);
    const first = (await consumer.take(1234)).slice(0, 1234);
    expect(registry.calls).toHaveLength(2);
    await consumer.commit(first);
    expect(idsOf([...first, ...(await (await consumer.restart()).drain())])).toEqual(upTo(5000));
  });

  it("is given out in small chunks, however much larger it is as JSON", async () => {
    const { registry, topic, settings } = await setUp();
    const schema = { type: "int", "connect.doc": "x".repeat(100_000) };
    await publish(topic, Array(2000).fill({ value: framed(registry.add(schema), schema, 1) }), 2000);
    const { length } = await (await consume(settings)).take(1);
    expect(length).toBeLessThan(30);
  });

  it("waits for a registry that fails, and then loses nothing", async () => {
    const { registry, topic, avro, settings } = await setUp();
    await publish(topic, [avro(1), avro(2)]);
    registry.fault = () => [503, "busy"];
    const consumer = await consume(settings);
    const error = await consumer.drain().catch((error) => error);
    expect(error.message).toMatch(/schema registry at .* answered 503/);
    expect(error).not.toBeInstanceOf(FatalError);
    registry.fault = undefined;
    expect(idsOf(await (await consumer.restart()).drain())).toEqual([1, 2]);
  });

  it("quarantines strays, even the first or only record of a run, but nothing under a wrong registry", async () => {
    const { topic, avro, settings } = await setUp();
    const cut = { value: avro(9).value.subarray(0, 9) };
    await publish(topic, [{ value: JUNK }, avro(1), cut, avro(2)]);
    const config = { sources: { kds: { type: "kafka", brokers: [kafka.broker], ...settings } } };
    const work = new Workspace({ ...config, tables: { orders: { key: "id", store: "store" } } });
    onTestFinished(() => work.remove());
    await work.map({ "store-a": "ta" });
    await work.ok("run", "--once");
    await publish(topic, [cut]);
    await work.ok("run", "--once");
    expect((await work.json("status")).events).toMatchObject({ received: 5, routed: 2, quarantined: 3 });
    expect(await work.ok("quarantine", "list")).toContain("the schema registry has no schema 99");

    const consumer = await consume(settings);
    await consumer.commit(await consumer.drain());
    await publish(topic, [avro(3)]);
    const right = settings.schema_registry;
    const wrong = await newRegistry();
    settings.schema_registry = { url: wrong.url };
    await expect((await consumer.restart()).drain()).rejects.toThrow(/offset 5 .* no schema 2.*schema_registry\.url/);
    wrong.add("string");
    wrong.add(KEY);
    await expect((await consumer.restart()).drain()).rejects.toThrow(/does not fit schema 2.*schema_registry\.url/);
    settings.schema_registry = right;
    expect(idsOf(await (await consumer.restart()).drain())).toEqual([3]);
  });

  it("stops a source that has no registry, unless its id is listed", async () => {
    const topic = await newTopic();
    await publish(topic, [{ key: JUNK, value: change(1) }, { value: JUNK }]);
    const consumer = await consume({ topics: [topic] });
    expect(positionsOf(await consumer.take(1))).toEqual([1]);
    const error = await consumer.drain().catch((error) => error);
    expect(error).toBeInstanceOf(FatalError);
    expect(error.message).toMatch(/offset 1 .* is Avro.*Set schema_registry/);
    const [, held] = await drain({ topics: [topic], quarantine_schema_ids: [99] });
    expect(held).toMatchObject({ body: JUNK.toString("base64"), unreadable: { code: "avro_without_registry" } });
  });

  it("is probed with the newest records", async () => {
    const { registry, topic, avro, settings } = await setUp();
    const probe = (more = {}) => probeKafka(configOf({ ...settings, ...more }));
    expect(await probe()).toContain("no Avro record was found");
    await publish(topic, [avro(1), { ...avro(1), value: null }]);
    expect(await probe()).toContain("reads the newest Avro of 1 topic(s)");
    await expect(probe({ schema_registry: undefined })).rejects.toThrow("Set schema_registry");
    await expect(probe({ schema_registry: { url: (await newRegistry()).url } })).rejects.toThrow("has no schema 2");
    await registry.stop();
    await expect(probe()).rejects.toThrow("did not answer");
  });
});

describe("transactions", () => {
  const transactional = () => {
    const producer = newProducer({
      idempotent: true,
      transactionalId: `producer-${++topics}`,
      retries: 50,
      retryDelay: 100,
    });
    onTestFinished(() => producer.close());
    return async (topic, bodies) => {
      const transaction = await producer.beginTransaction();
      await transaction.send({ messages: bodies.map((body) => toRecord(topic, body)) });
      return transaction;
    };
  };

  it("give only what was committed, and a cursor that survives the removal of their markers", async () => {
    const [topic, begin] = [await newTopic(), transactional()];
    await (await begin(topic, ["aborted 1"])).abort();
    await (await begin(topic, ["first"])).commit();
    // This one spans several fetches.
    const long = await begin(topic, ["aborted 2"]);
    for (const _ of upTo(4)) await long.send({ messages: [toRecord(topic, "x".repeat(700_000))] });
    await publish(topic, ["plain"]);
    await long.abort();
    await (await begin(topic, ["last"])).commit();
    const consumer = await consume({ topics: [topic] });
    const read = await consumer.drain();
    expect(bodiesOf(read)).toEqual(["first", "plain", "last"]);
    await consumer.commit(read);
    await kafka.admin.deleteRecords({ topics: [{ name: topic, partitions: [{ partition: 0, offset: -1n }] }] });
    expect(await (await consumer.restart()).drain()).toEqual([]);
  });

  it("hold back other partitions while one is open", async () => {
    const [orders, items] = [await newTopic(), await newTopic()];
    const move = await transactional()(orders, [change(1)]);
    await publish(items, [change(2)]);
    const consumer = await consume({ topics: [orders, items] });
    expect(await consumer.source.read(500)).toMatchObject({ messages: [], drained: false });
    await move.commit();
    expect(positionsOf(await consumer.drain())).toEqual([1, 2]);
  });

  it("are polled without the wait for tiered storage, and named when one stays open", async () => {
    const topic = await newTopic();
    const open = await transactional()(topic, [change(1)]);
    const fetches = interceptFetches();
    const { source } = await consume({ topics: [topic] });
    await until("three fetches", async () => (await source.read(0)) && fetches.mock.calls.length >= 3, 20_000);
    skipTime(120_000);
    await expect(source.read(5000)).rejects.toThrow(`An open transaction at offset 0 of ${topic}:0`);
    await open.abort();
  });
});

// This broker has no remote store, so its answers are changed to those of one that does.
describe("tiered storage", () => {
  const withheld = (fetched, errorCode = 0) => ({ ...fetched, errorCode, batches: Buffer.alloc(0) });
  const UNKNOWN_SERVER_ERROR = -1;
  const NOTHING_YET = { messages: [], drained: false };
  let topic: string;
  beforeAll(async () => {
    topic = await newTopic(3);
    await publish(
      topic,
      upTo(9).map((pos) => ({ partition: 2 - (pos % 3), value: change(pos) })),
    );
  });

  it("holds back other partitions while a fetch is slow, and does not start that fetch again", async () => {
    let answer = () => {};
    const answered = new Promise<void>((resolve) => {
      answer = resolve;
    });
    const fetches = interceptFetches((results) => answered.then(() => results));
    const consumer = await consume({ topics: [topic] });
    for (const _ of upTo(2)) expect(await consumer.source.read(0)).toMatchObject(NOTHING_YET);
    answer();
    expect(positionsOf(await consumer.drain())).toEqual(upTo(9));
    expect(fetches).toHaveBeenCalledTimes(1);
  });

  it.each([
    ["come back empty", 0],
    ["are refused", UNKNOWN_SERVER_ERROR],
  ])("is read in order when all but the first partition of a fetch %s", async (_, errorCode) => {
    interceptFetches((results, [first]) =>
      results.map((one) => (one.index === first ? one : withheld(one, errorCode))),
    );
    expect(positionsOf(await drain({ topics: [topic] }))).toEqual(upTo(9));
  });

  it("is reported when it fails", async () => {
    interceptFetches((results) => results.map((one) => (one.index === 2 ? withheld(one, UNKNOWN_SERVER_ERROR) : one)));
    await expect(drain({ topics: [topic] })).rejects.toThrow(/Kafka at .* answered/);
  });

  it("is not passed over while it sends nothing, and is named in the end", async () => {
    const fetches = interceptFetches((results) => results.map((one) => (one.index === 2 ? withheld(one) : one)));
    const consumer = await consume({ topics: [topic] });
    while (fetches.mock.calls.length < 4) expect(await consumer.source.read(50)).toMatchObject(NOTHING_YET);
    skipTime(120_000);
    await expect(consumer.drain()).rejects.toThrow(/records at offset 0 of topic-\d+:2.*remote\.fetch\.max\.wait\.ms/);
    fetches.mockRestore();
    expect(positionsOf(await (await consumer.restart()).drain())).toEqual(upTo(9));
  });
});

describe("the merge", () => {
  it("orders a backlog far larger than its buffers, across restarts", async () => {
    const [orders, items] = [await newTopic(3), await newTopic(3)];
    const records = upTo(9000).map((pos) => ({
      pos,
      partition: ((pos * pos) % 7) % 3,
      value: change(pos, "x".repeat(pos % 3000)),
    }));
    const isOrder = ({ pos }) => pos % 11 === 0 || pos > 8000;
    await publish(
      items,
      records.filter((record) => !isOrder(record)),
    );
    await publish(orders, records.filter(isOrder));
    const consumer = await consume({ topics: [orders, items] });
    const first = (await consumer.take(3333)).slice(0, 3333);
    await consumer.commit(first);
    expect(positionsOf([...first, ...(await (await consumer.restart()).drain())])).toEqual(upTo(9000));
  });

  it("keeps the order of events that arrive while it reads", async () => {
    const topic = await newTopic(5);
    const consumer = await consume({ topics: [topic] });
    const sent = publish(
      topic,
      upTo(1500).map((pos) => ({ partition: ((pos * 7) % 11) % 5, value: change(pos) })),
      1,
    );
    const read = [];
    while (read.length < 1500) read.push(...(await consumer.source.read(0)).messages);
    await sent;
    expect(positionsOf(read)).toEqual(upTo(1500));
  });

  it("does not overtake a new topic or a new partition", async () => {
    await kafka.createTopic("grow.items");
    await kafka.createTopic("not.grow.items");
    await publish("not.grow.items", [change(0)]);
    const consumer = await consume({ topic_pattern: "grow\\..*", topics: ["later"] });
    expect(await consumer.drain()).toEqual([]);
    await Promise.all([kafka.createTopic("grow.orders"), kafka.createTopic("later"), kafka.growTopic("grow.items", 2)]);
    await publish("grow.items", [change(4), { partition: 1, value: change(3) }]);
    await publish("grow.orders", [change(1)]);
    await publish("later", [change(2)]);
    const read = await consumer.drain();
    expect(positionsOf(read)).toEqual([1, 2, 3, 4]);
    await consumer.commit(read);
    expect(await (await consumer.restart()).drain()).toEqual([]);
  });
});

describe("offsets", () => {
  const groupOffset = async (group) => {
    const [{ topics }] = await kafka.admin.listConsumerGroupOffsets({ groups: [group] });
    return topics[0]?.partitions[0].committedOffset;
  };
  const failure = (consumer) =>
    consumer.restart().then(
      () => undefined,
      (error) => error,
    );
  const codeIn = (error) => /accept_gap: (gap-\w+)/.exec(error.message)[1];
  const trim = (name, offset) =>
    kafka.admin.deleteRecords({ topics: [{ name, partitions: [{ partition: 0, offset }] }] });

  it("reach the group only once committed, and are never read from it", async () => {
    const settings = { topics: [await newTopic()], group_id: "lag" };
    await publish(settings.topics[0], numbered(0, 10));
    const consumer = await consume(settings);
    await consumer.commit((await consumer.drain()).slice(0, 4));
    await consumer.close();
    expect(await groupOffset("lag")).toBe(4n);
    expect(await drain(settings)).toHaveLength(10);
  });

  it("stop the source when retention has passed them, until that one gap is accepted", async () => {
    const topic = await newTopic();
    const settings = { topics: [topic], accept_gap: undefined };
    await publish(topic, numbered(0, 10));
    const consumer = await consume(settings);
    await consumer.commit((await consumer.drain()).slice(0, 2));
    await trim(topic, 5n);
    const error = await failure(consumer);
    expect(error).toBeInstanceOf(FatalError);
    expect(error.message).toContain(`offsets 2 to 4 of ${topic}:0`);

    settings.accept_gap = codeIn(error);
    const rest = await (await consumer.restart()).drain();
    expect(bodiesOf(rest)).toEqual(numbered(5, 5));
    await consumer.commit(rest.slice(0, 1));
    await trim(topic, 8n);
    expect(await failure(consumer)).toBeInstanceOf(FatalError);
  });

  it("are never skipped by a running source", async () => {
    const topic = await newTopic();
    const consumer = await consume({ topics: [topic] });
    await publish(topic, numbered(0, 2));
    await consumer.commit(await consumer.drain());
    await publish(topic, numbered(2, 5));
    await trim(topic, 5n);
    await expect(consumer.drain()).rejects.toThrow(/range/);
    expect(await failure(consumer)).toBeInstanceOf(FatalError);
  });

  it("do not carry over to a topic that was made again", async () => {
    const topic = await newTopic();
    const settings = { topics: [topic], accept_gap: undefined };
    await publish(topic, numbered(0, 2));
    const consumer = await consume(settings);
    await consumer.commit(await consumer.drain());
    await kafka.deleteTopic(topic);
    await kafka.createTopic(topic);
    await publish(topic, numbered(10, 5));
    await expect(consumer.drain()).rejects.toThrow("was deleted");
    const error = await failure(consumer);
    expect(error).toBeInstanceOf(FatalError);
    expect(error.message).toContain("deleted and made again");
    settings.accept_gap = codeIn(error);
    expect(bodiesOf(await (await consumer.restart()).drain())).toEqual(numbered(10, 5));
  });

  it("are kept for a topic that leaves the configuration and comes back", async () => {
    const [a, b] = [await newTopic(), await newTopic()];
    const settings = { topics: [a] };
    await publish(a, numbered(0, 2));
    await publish(b, numbered(2, 2));
    const consumer = await consume(settings);
    await consumer.commit(await consumer.drain());
    settings.topics = [b];
    await consumer.commit(await (await consumer.restart()).drain());
    settings.topics = [a, b];
    expect(await (await consumer.restart()).drain()).toEqual([]);
  });
});

describe("connections", () => {
  let topic: string;
  beforeAll(async () => {
    topic = await newTopic(2);
    await publish(topic, ["secret"]);
  });
  const trusting = () => ({ ca: kafka.certificate.cert });
  const withSasl = (sasl = {}) => ({
    topics: [topic],
    brokers: [kafka.saslBroker],
    tls: trusting(),
    sasl: { mechanism: "PLAIN", username: "reader", password: PASSWORD, ...sasl },
  });

  it("use a client certificate", async () => {
    const tls = { ...trusting(), ...kafka.certificate };
    expect(bodiesOf(await drain({ topics: [topic], brokers: [kafka.tlsBroker], tls }))).toEqual(["secret"]);
  });

  it.each(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])("use %s over TLS", async (mechanism) => {
    expect(bodiesOf(await drain(withSasl({ mechanism })))).toEqual(["secret"]);
  });

  it("outlast a SASL session", async () => {
    const consumer = await consume(withSasl({ mechanism: "SCRAM-SHA-512" }));
    await consumer.drain();
    for (const end = Date.now() + 4500; Date.now() < end; await sleep(1)) {
      expect((await consumer.source.read(0)).drained).toBe(true);
    }
  });

  describe("with OAUTHBEARER", () => {
    async function withTokens(seconds, more = {}) {
      const issuer = await startTokenEndpoint(kafka.certificate.key, seconds);
      onTestFinished(issuer.stop);
      const sasl = { mechanism: "OAUTHBEARER", token_url: issuer.url, ...CLIENT, audience: "kafka", ...more };
      return { issuer, settings: { ...withSasl(), sasl } };
    }

    it("outlast their tokens", async () => {
      const { issuer, settings } = await withTokens(2, { extensions: { logicalCluster: "one" } });
      const consumer = await consume(settings);
      expect(bodiesOf(await consumer.drain())).toEqual(["secret"]);
      for (const end = Date.now() + 6000; Date.now() < end; await sleep(1)) {
        expect((await consumer.source.read(0)).drained).toBe(true);
      }
      expect(issuer.calls.length).toBeGreaterThan(2);
      expect(issuer.calls.length).toBeLessThan(8);

      issuer.fault = () => [503, ""];
      const error = await consumer.take(1).catch((error) => error);
      expect(error.message).toMatch(/token endpoint at .* answered 503/);
      expect(error).not.toBeInstanceOf(FatalError);
      issuer.fault = undefined;
      expect(bodiesOf(await (await consumer.restart()).drain())).toEqual(["secret"]);
    });

    it.each([
      ["a wrong secret", { client_secret: "wrong secret" }, /401 \(invalid_client\).*sasl\.client_secret/, true],
      ["a token that the broker refuses", { audience: "other" }, /refused the token.*sasl\.audience/, false],
    ])("say how to mend %s", async (_, more, advice, isFatal) => {
      const error = await consume((await withTokens(60, more)).settings).catch((error) => error);
      expect(error.message).toMatch(advice);
      expect(error.message).not.toMatch(/(test|wrong) secret|eyJ/);
      expect(error instanceof FatalError).toBe(isFatal);
    });

    it("offer an MSK token, which only MSK accepts", async () => {
      const sasl = { mechanism: "AWS_MSK_IAM", region: "eu-west-1" };
      await expect(consume({ ...withSasl(), sasl })).rejects.toThrow(/refused the token.*kafka-cluster:Connect/);
    });
  });

  it("pass over a broker that is down", async () => {
    const brokers = [`127.0.0.1:${await freePort()}`, kafka.broker];
    expect(bodiesOf(await drain({ topics: [topic], brokers }))).toEqual(["secret"]);
  });

  it("warn of a topic that is not there, and do not make it", async () => {
    const log = { ...silentLog, warn: vi.fn() };
    const consumer = Object.assign(
      new Consumer((context) => openKafkaSource(configOf({ topics: ["typo"] }), context)),
      { log },
    );
    expect(await (await consumer.restart()).drain()).toEqual([]);
    expect(log.warn.mock.calls[0][1]).toContain("no topic named typo");
    expect(await kafka.admin.listTopics()).not.toContain("typo");
  });

  it("are probed", async () => {
    const found = await probeKafka(configOf({ ...withSasl(), topics: [topic, "empty"] }));
    expect(found).toBe("can read 2 partition(s) of 1 topic(s); not there yet: empty");
  });

  it.each([
    ["a wrong password", () => withSasl({ password: "not-the-password" }), "sasl.password"],
    [
      "a wrong SCRAM password",
      () => withSasl({ mechanism: "SCRAM-SHA-256", password: "not-the-password" }),
      "sasl.password",
    ],
    ["a user with no rights", () => withSasl({ username: "stranger" }), "Read and Describe"],
    ["an unknown authority", () => ({ ...withSasl(), tls: true }), "tls.ca"],
    [
      "another name",
      () => ({ ...withSasl(), brokers: [kafka.saslBroker.replace("127.0.0.1", "localhost")] }),
      "another name",
    ],
    ["no SASL", () => ({ ...withSasl(), sasl: undefined }), "tls and sasl"],
    ["no TLS", () => ({ ...withSasl(), tls: undefined }), "tls and sasl"],
    ["TLS on a plain port", () => ({ topics: [topic], tls: true }), "tls and sasl"],
    ["SASL on a plain port", () => ({ topics: [topic], sasl: withSasl().sasl }), "Remove sasl"],
    ["no client certificate", () => ({ topics: [topic], brokers: [kafka.tlsBroker], tls: trusting() }), "tls.cert"],
    [
      "a broken key",
      () => ({ ...withSasl(), tls: { ...kafka.certificate, key: "-----BEGIN PRIVATE KEY-----" } }),
      "tls.key",
    ],
    ["a closed port", async () => ({ topics: [topic], brokers: [`127.0.0.1:${await freePort()}`] }), "is running"],
    ["no such topic", () => ({ topic_pattern: "topic" }), "whole name"],
  ])("say how to mend %s", async (_, settings, advice) => {
    const error = await probeKafka(configOf(await settings())).catch((error) => error);
    expect(error).toBeInstanceOf(FatalError);
    expect(error.message).toContain(advice);
    expect(error.message).not.toMatch(/(test|the)-password/);
  });

  it("go on after the broker is killed and started again", async () => {
    const own = await newTopic();
    const consumer = await consume({ topics: [own] });
    await publish(own, numbered(0, 3));
    await consumer.commit(await consumer.drain());
    const restarted = kafka.restart();
    await sleep(200);
    const error = await consumer.drain().catch((error) => error);
    await restarted;
    expect(error).toBeInstanceOf(Error);
    expect(error).not.toBeInstanceOf(FatalError);
    await until("the partition's leader", () => consumer.restart());
    await publish(own, numbered(3, 3));
    expect(bodiesOf(await consumer.drain())).toEqual(numbered(3, 3));
  });
});

describe("two brokers", () => {
  it("are merged, and lose nothing when one dies in the middle of a backlog", async () => {
    const kill = await kafka.addBroker();
    onTestFinished(kill);
    await kafka.createTopic("spread", 4, {}, 2);
    const { topics } = await kafka.admin.metadata({ topics: ["spread"], forceUpdate: true });
    expect(new Set(topics.get("spread").partitions.map(({ leader }) => leader)).size).toBe(2);
    await publish(
      "spread",
      upTo(8000).map((pos) => ({ partition: ((pos * 7) % 11) % 4, value: change(pos, "x".repeat(2000)) })),
      200,
    );
    const consumer = await consume({ topics: ["spread"] });
    const first = await consumer.take(1000);
    await consumer.commit(first);
    await kill();
    const error = await consumer.drain().catch((error) => error);
    expect(error).toBeInstanceOf(Error);
    expect(error).not.toBeInstanceOf(FatalError);
    await until("new leaders", () => consumer.restart());
    expect(positionsOf([...first, ...(await consumer.drain())])).toEqual(upTo(8000));
  });
});
