import { expect, onTestFinished } from "vitest";
import type { Message } from "../../../src/model/message.js";
import { sendToQueue } from "../../../src/source/sqs/send.js";
import { startSqs } from "../../servers/sqs.js";
import { expectConverged, expectIsolated } from "./compare.js";
import { type Kitchen, TENANTS } from "./kitchen.js";
import type { Service } from "./service.js";

/** Drains the source, and checks what each tenant has. Gives the counts. */
export async function expectDelivered(kitchen: Kitchen, service: Service) {
  await service.ok("run", "--once");
  const counts = await expectConverged(kitchen, service);
  expectIsolated(service);
  return counts;
}

/** The same, with one store mapped only after its events were read. */
export async function expectDeliveredAfterRepair(kitchen: Kitchen, service: Service) {
  const { "store-late": _, ...early } = TENANTS;
  await service.map(early, { account: "kds" });
  await service.ok("run", "--once");
  expect((await service.json("status")).events.quarantined).toBeGreaterThan(0);
  await expectDelivered(kitchen, await service.map(TENANTS, { account: "kds" }));
}

/** The same, with the messages of the connector `queue` sent through SQS. */
export async function expectDeliveredBySqs(kitchen: Kitchen, messages: Message[], serve: (source: object) => Service) {
  const sqs = await startSqs("elasticmq");
  onTestFinished(() => sqs.stop());
  const queue = await sqs.createQueue();
  const sent = await sendToQueue(
    queue,
    messages.map(({ body }) => body),
  );
  const service = await serve({ type: "sqs", ...queue }).map(TENANTS, { account: "queue" });
  expect((await expectDelivered(kitchen, service)).received).toBe(sent);
  expect(await sqs.depth(queue)).toBe(0);
}
