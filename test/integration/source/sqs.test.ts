import { setTimeout as sleep } from "node:timers/promises";
import { ReceiveMessageCommand } from "@aws-sdk/client-sqs";
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { FatalError, UsageError } from "../../../src/base/errors.js";
import { sqsSource } from "../../../src/config/sqs-source.js";
import { openSource } from "../../../src/source/open.js";
import { probeQueue } from "../../../src/source/sqs/probe.js";
import { Queue } from "../../../src/source/sqs/queue.js";
import { sendToQueue } from "../../../src/source/sqs/send.js";
import { hang } from "../../servers/http-proxy.js";
import { until } from "../../servers/process.js";
import { startSqs } from "../../servers/sqs.js";
import { bodiesOf, Consumer, numbered, sourceContract } from "../../source/contract.js";

const json = (status, body) => ({ status, body: JSON.stringify(body) });
const denied = () => json(403, { __type: "AccessDenied", message: "Injected" });

describe.each(["fauxqs", "elasticmq"] as const)("on %s", (kind) => {
  let sqs: Awaited<ReturnType<typeof startSqs>>;
  beforeAll(async () => {
    sqs = await startSqs(kind);
  });
  afterEach(() => {
    sqs.proxy.intercept = undefined;
  });
  afterAll(() => sqs.stop());

  const opener = (settings) => (context) => openSource(sqsSource.parse({ type: "sqs", ...settings }), context);
  const proxied = (queue) => ({ ...queue, endpoint: sqs.proxy.endpoint });
  const on = (action, intercept) => {
    sqs.proxy.intercept = (call, forward) =>
      call.headers["x-amz-target"] === `AmazonSQS.${action}`
        ? intercept(JSON.parse(String(call.body)), forward)
        : forward();
  };
  async function filled(count, settings = {}) {
    const queue = await sqs.createQueue();
    await sendToQueue(queue, numbered(0, count));
    return { queue, consumer: new Consumer(opener({ ...proxied(queue), ...settings })) };
  }

  sourceContract("the SQS source", async () => {
    const queue = await sqs.createQueue();
    return {
      publish: async (bodies) => void (await sendToQueue(queue, bodies)),
      open: opener(queue),
      noEmoji: kind === "fauxqs",
    };
  });

  it("gives a message's ids and attributes", async () => {
    const { queue, consumer } = await filled(0);
    const sent = await sqs.send(queue, "{}", "g", { account: { DataType: "String", StringValue: "acme" } });
    expect(await (await consumer.restart()).drain()).toMatchObject([
      {
        transport: { message_id: sent.MessageId, group_id: "g", sequence_number: sent.SequenceNumber },
        attributes: { account: "acme" },
      },
    ]);
  });

  it("keeps each group in order while receivers share commits", async () => {
    const { queue, consumer } = await filled(0);
    const groups = Array.from({ length: 30 }, (_, index) => `g${index}`);
    for (const body of numbered(0, 25)) await Promise.all(groups.map((group) => sqs.send(queue, body, group)));
    const add = consumer.inbox.add.bind(consumer.inbox);
    const sizes: number[] = [];
    consumer.inbox.add = async (messages) => {
      sizes.push(messages.length);
      await sleep(20);
      await add(messages);
    };
    const read = await (await consumer.restart()).drain();
    for (const group of groups) {
      expect(bodiesOf(read.filter(({ transport }) => transport.group_id === group))).toEqual(numbered(0, 25));
    }
    expect(Math.max(...sizes)).toBeGreaterThan(10);
    expect(await sqs.depth(queue)).toBe(0);
  });

  it("deletes nothing that the inbox failed to store", async () => {
    const { queue, consumer } = await filled(1, { visibility_timeout: "1s" });
    const { add } = consumer.inbox;
    consumer.inbox.add = () => Promise.reject(new Error("disk is full"));
    await expect((await consumer.restart()).drain()).rejects.toThrow("disk is full");
    expect(await sqs.depth(queue)).toBe(1);
    consumer.inbox.add = add;
    expect(bodiesOf(await (await consumer.restart()).drain())).toEqual(numbered(0, 1));
  });

  it("is not drained while a dead process's message locks the group", async () => {
    const { queue, consumer } = await filled(15);
    await sqs.client.send(new ReceiveMessageCommand({ QueueUrl: queue.queue_url, VisibilityTimeout: 3 }));
    expect(bodiesOf(await (await consumer.restart()).drain())).toEqual(numbered(0, 15));
  });

  it("tries again only the entry of a delete that failed", async () => {
    const { queue, consumer } = await filled(0, { visibility_timeout: "10m" });
    for (const group of ["a", "b", "c"]) await sqs.send(queue, group, group);
    const sizes: number[] = [];
    on("DeleteMessageBatch", async (input, forward) => {
      if (sizes.push(input.Entries.length) > 1) return forward();
      const [failed, ...Entries] = input.Entries;
      await forward(JSON.stringify({ ...input, Entries }));
      return json(200, { Failed: [{ Id: failed.Id, Code: "InternalError", SenderFault: false }] });
    });
    expect(bodiesOf(await (await consumer.restart()).drain()).sort()).toEqual(["a", "b", "c"]);
    expect(sizes).toEqual([3, 1]);
  });

  it("drops the redelivery after an expired receipt, though a window has consumed the message", async () => {
    const { queue, consumer } = await filled(1, { visibility_timeout: "2s" });
    let deletes = 0;
    const expired = { Failed: [{ Id: "0", Code: "ReceiptHandleIsInvalid", SenderFault: true }] };
    on("DeleteMessageBatch", (_, forward) => (++deletes === 1 ? json(200, expired) : forward()));
    await consumer.commit(await (await consumer.restart()).take(1));
    expect(await consumer.drain()).toEqual([]);
    expect([deletes, await sqs.depth(queue)]).toEqual([2, 0]);
  });

  it("repeats a receive whose connection broke under the same attempt id", async () => {
    const { consumer } = await filled(3);
    const ids: string[] = [];
    on("ReceiveMessage", (input, forward) =>
      ids.push(input.ReceiveRequestAttemptId) === 1 ? Promise.reject() : forward(),
    );
    expect(bodiesOf(await (await consumer.restart()).drain())).toEqual(numbered(0, 3));
    expect(ids[1]).toBe(ids[0]);
    expect(new Set(ids).size).toBe(ids.length - 1);
  });

  it("pauses while the inbox is deep, and goes on when windows empty it", async () => {
    const { queue, consumer } = await filled(100, { inbox_limit: 20 });
    const read = await (await consumer.restart()).take(20);
    await sleep(500);
    expect(await sqs.depth(queue)).toBeGreaterThanOrEqual(60);
    await consumer.commit(read);
    while (read.length < 100) {
      const window = await consumer.take(1);
      await consumer.commit(window);
      read.push(...window);
    }
    expect(bodiesOf(read)).toEqual(numbered(0, 100));
  });

  it.each(["ReceiveMessage", "DeleteMessageBatch"])("fails its read when %s is denied", async (action) => {
    const { consumer } = await filled(1);
    on(action, denied);
    await expect((await consumer.restart()).drain()).rejects.toThrow(`Allow sqs:${action.replace("Batch", "")}`);
  });

  it("ends a call that gets no answer, and closes in spite of one", async () => {
    const { queue, consumer } = await filled(0);
    let calls = 0;
    on("ReceiveMessage", () => ++calls && hang());
    const impatient = new Queue(proxied(queue), 100);
    onTestFinished(() => impatient.close());
    await expect(impatient.receive(0, 30)).rejects.toThrow(/Check the endpoint/);
    calls = 0;
    await consumer.restart();
    await until("a poll", () => calls > 0);
    await consumer.close();
    expect(calls).toBe(1);
  });

  it("refuses a standard queue and a missing one", async () => {
    const standard = await sqs.createQueue({ fifo: false });
    const missing = { ...standard, queue_url: `${standard.queue_url}-absent.fifo` };
    for (const [queue, cause] of [
      [standard, /Use a FIFO queue/],
      [missing, /Create the queue/],
    ]) {
      for (const use of [
        () => new Consumer(opener(queue)).restart(),
        () => probeQueue(queue),
        () => sendToQueue(queue, ["x"]),
      ]) {
        await expect(use()).rejects.toSatisfy((error) => error instanceof UsageError && cause.test(error.message));
      }
    }
  });

  it("probes without taking a message", async () => {
    const queue = await sqs.createQueue({ attributes: { ContentBasedDeduplication: "false" } });
    await sqs.send(queue, "{}");
    expect(await probeQueue(queue)).toMatch(/about 1 messages; turn on content-based/);
    on("DeleteMessageBatch", denied);
    await expect(probeQueue(proxied(queue))).rejects.toSatisfy(
      (error) => error instanceof FatalError && /Allow sqs:DeleteMessage/.test(error.message),
    );
    expect((await sqs.client.send(new ReceiveMessageCommand({ QueueUrl: queue.queue_url }))).Messages).toHaveLength(1);
  });

  it("sends equal and large bodies in order, and leaves out empty ones", async () => {
    const { queue, consumer } = await filled(0);
    const bodies = ["a", "a", ...["b", "c", "d"].map((letter) => letter.repeat(200_000)), "a"];
    expect(await sendToQueue(queue, ["", ...bodies])).toBe(6);
    expect(bodiesOf(await (await consumer.restart()).drain())).toEqual(bodies);
  });
});
