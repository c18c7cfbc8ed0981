import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import {
  DeleteMessageBatchCommand,
  GetQueueAttributesCommand,
  type QueueAttributeName,
  ReceiveMessageCommand,
  SendMessageBatchCommand,
  type SendMessageBatchRequestEntry,
  SQSClient,
  type Message as SqsMessage,
} from "@aws-sdk/client-sqs";
import { explain, nameOf, requestHandler, withDeadline } from "../../base/aws.js";
import { FatalError, messageOf, UsageError } from "../../base/errors.js";
import type { Message } from "../../model/message.js";

export interface QueueAddress {
  readonly queue_url: string;
  readonly region?: string | undefined;
  readonly endpoint?: string | undefined;
}

export interface Delivery {
  readonly receipt: string;
  readonly message: Message;
}

type QueueAttributes = Partial<Record<QueueAttributeName, string>>;

export const MAX_BATCH: number = 10;
const ATTEMPTS = 3;
const ATTEMPT_MS = 5000;
const DELETE_PAUSES_MS = [100, 500];
const ADVICE: Readonly<Record<string, string>> = {
  QueueDoesNotExist: "Create the queue, or correct queue_url and region.",
};

/** The calls made on one queue. Each has a deadline, and fails with its cause and the next step. */
export class Queue {
  readonly #client: SQSClient;
  readonly #url: string;
  readonly #calls = new Set<AbortController>();
  #closed = false;

  constructor(
    { queue_url, region, endpoint }: QueueAddress,
    private readonly attemptMs: number = ATTEMPT_MS,
  ) {
    this.#url = queue_url;
    this.#client = new SQSClient({
      region: region ?? /[/.]sqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\./.exec(queue_url)?.[1],
      endpoint,
      maxAttempts: ATTEMPTS,
      requestHandler: requestHandler(attemptMs),
    });
  }

  /** Refuses a queue that is missing or not FIFO. */
  async describe(): Promise<QueueAttributes> {
    const attributes = await this.#attributes(["All"]).catch((error: Error): never => {
      throw nameOf(error.cause) === "QueueDoesNotExist" ? new UsageError(error.message) : error;
    });
    if (attributes.FifoQueue === "true") return attributes;
    throw new UsageError(
      `${this.#url} is a standard queue, which reorders messages and so could give a row to the wrong tenant. ` +
        "Use a FIFO queue, whose name ends in .fifo.",
    );
  }

  /** Messages in flight count: those that a dead process received lock their group, and come back. */
  async isEmpty(): Promise<boolean> {
    const counts: QueueAttributeName[] = [
      "ApproximateNumberOfMessages",
      "ApproximateNumberOfMessagesNotVisible",
      "ApproximateNumberOfMessagesDelayed",
    ];
    const attributes = await this.#attributes(counts);
    return counts.every((count) => Number(attributes[count] ?? 0) === 0);
  }

  async receive(waitSeconds: number, visibilitySeconds: number): Promise<Delivery[]> {
    const command = new ReceiveMessageCommand({
      QueueUrl: this.#url,
      MaxNumberOfMessages: MAX_BATCH,
      WaitTimeSeconds: waitSeconds,
      VisibilityTimeout: visibilitySeconds,
      // With it a retry gets the messages of a lost answer, which would otherwise lock their groups.
      ReceiveRequestAttemptId: randomUUID(),
      MessageSystemAttributeNames: ["MessageGroupId", "SequenceNumber"],
      MessageAttributeNames: ["All"],
    });
    const requestTimeout = waitSeconds * 1000 + this.attemptMs;
    const { Messages = [] } = await this.#call(
      "sqs:ReceiveMessage",
      (abortSignal) => this.#client.send(command, { abortSignal, requestTimeout }),
      requestTimeout,
    );
    return Messages.map(deliveryOf);
  }

  /** Gives the error code of each message that stays on the queue. It will be delivered again. */
  async delete(receipts: readonly string[]): Promise<string[]> {
    const codes: string[] = [];
    let Entries = receipts.map((ReceiptHandle, index) => ({ Id: String(index), ReceiptHandle }));
    for (let attempt = 0; ; attempt++) {
      const command = new DeleteMessageBatchCommand({ QueueUrl: this.#url, Entries });
      const { Failed = [] } = await this.#call("sqs:DeleteMessage", (abortSignal) =>
        this.#client.send(command, { abortSignal }),
      );
      const pauseMs = DELETE_PAUSES_MS[attempt];
      // An expired receipt is the sender's fault, and never works again.
      const final = Failed.filter(({ SenderFault }) => SenderFault || pauseMs === undefined);
      codes.push(...final.map(({ Code }) => Code ?? "unknown"));
      Entries = Entries.filter(({ Id }) => Failed.some((failure) => failure.Id === Id && !final.includes(failure)));
      if (Entries.length === 0) return codes;
      await sleep(pauseMs);
    }
  }

  async send(Entries: SendMessageBatchRequestEntry[]): Promise<void> {
    const command = new SendMessageBatchCommand({ QueueUrl: this.#url, Entries });
    const { Failed } = await this.#call("sqs:SendMessage", (abortSignal) =>
      this.#client.send(command, { abortSignal }),
    );
    // Sending it again would put it behind later ones.
    const failed = Failed?.[0];
    if (failed)
      throw new Error(`${this.#url} refused message ${failed.Id} (${failed.Code}). Check its size and characters.`);
  }

  close(): void {
    this.#closed = true;
    for (const call of this.#calls) call.abort();
    this.#client.destroy();
  }

  async #attributes(AttributeNames: QueueAttributeName[]): Promise<QueueAttributes> {
    const command = new GetQueueAttributesCommand({ QueueUrl: this.#url, AttributeNames });
    const answer = await this.#call("sqs:GetQueueAttributes", (abortSignal) =>
      this.#client.send(command, { abortSignal }),
    );
    return answer.Attributes ?? {};
  }

  async #call<T>(
    permission: string,
    call: (abortSignal: AbortSignal) => Promise<T>,
    attemptMs: number = this.attemptMs,
  ): Promise<T> {
    const controller = new AbortController();
    if (this.#closed) controller.abort();
    this.#calls.add(controller);
    try {
      return await withDeadline(ATTEMPTS * attemptMs, call, controller);
    } catch (error) {
      throw new Error(`${this.#url}: ${explain(error, permission, ADVICE)}`, { cause: error });
    } finally {
      this.#calls.delete(controller);
    }
  }
}

function deliveryOf({ MessageId, ReceiptHandle, Body = "", Attributes, MessageAttributes = {} }: SqsMessage): Delivery {
  if (!MessageId || !ReceiptHandle)
    throw new Error("the server sent a message with no id or receipt. Check the endpoint.");
  const transport = {
    message_id: MessageId,
    group_id: Attributes?.MessageGroupId ?? null,
    sequence_number: Attributes?.SequenceNumber ?? null,
  };
  const texts = Object.entries(MessageAttributes).flatMap(([name, { StringValue }]): [string, string][] =>
    StringValue === undefined ? [] : [[name, StringValue]],
  );
  const message = { body: Body, transport, ...(texts.length > 0 && { attributes: Object.fromEntries(texts) }) };
  return { receipt: ReceiptHandle, message };
}

/** For commands, which do not try again as the router does. */
export function stop(error: unknown): never {
  throw error instanceof UsageError ? error : new FatalError(messageOf(error));
}
