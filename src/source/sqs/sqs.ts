import { setTimeout as sleep } from "node:timers/promises";
import type { SqsSourceConfig } from "../../config/sqs-source.js";
import type { Message } from "../../model/message.js";
import type { Chunk, Source, SourceContext } from "../source.js";
import { InboxReader } from "./inbox-reader.js";
import { InboxWriter } from "./inbox-writer.js";
import { Queue } from "./queue.js";
import { Receivers } from "./receivers.js";

/** Messages gather for this long, so that one read of the inbox serves many receives. */
const GATHER_MS = 25;

export async function openSqsSource(config: SqsSourceConfig, context: SourceContext): Promise<Source> {
  const queue = new Queue(config);
  try {
    await queue.describe();
  } catch (error) {
    queue.close();
    throw error;
  }
  return new SqsSource(queue, config, context);
}

/** The inbox is the position, so there is no cursor. */
class SqsSource implements Source {
  readonly #reader: InboxReader;
  readonly #writer: InboxWriter;
  readonly #receivers: Receivers;
  /** `stored`, as of the last look at the inbox. */
  #seen = -1;
  #wasDrained = false;
  #lookedMs = Number.NEGATIVE_INFINITY;

  constructor(queue: Queue, config: SqsSourceConfig, context: SourceContext) {
    this.#reader = new InboxReader(context.inbox);
    this.#writer = new InboxWriter(context.inbox);
    this.#receivers = new Receivers(queue, this.#writer, config, context);
  }

  async read(waitMs: number): Promise<Chunk> {
    const deadline = performance.now() + waitMs;
    // Always gives way to the event loop, where the receivers run, even if the inbox answers without it.
    const gatherMs = this.#reader.hasMore ? 0 : Math.min(waitMs, this.#lookedMs + GATHER_MS - performance.now());
    await (gatherMs > 0 ? sleep(gatherMs) : new Promise(setImmediate));
    for (let first = true; ; first = false) {
      // Taken before the inbox is read, or a batch stored in between would be left behind.
      const { drained, stored, failure } = this.#receivers;
      const newlyDrained = drained && !this.#wasDrained;
      if (newlyDrained) this.#reader.rewind();
      if (first || newlyDrained || stored !== this.#seen) {
        this.#seen = stored;
        const messages = await this.#reader.read();
        this.#lookedMs = performance.now();
        this.#writer.remember(messages);
        if (messages.length > 0) return chunkOf(messages, false);
      }
      if (failure) throw failure;
      this.#wasDrained = drained;
      const left = deadline - performance.now();
      if (newlyDrained || left <= 0) return chunkOf([], drained);
      await sleep(Math.min(left, GATHER_MS));
    }
  }

  async committed(_cursor: string | null, inboxIds: readonly number[]): Promise<void> {
    this.#reader.committed(inboxIds);
  }

  close(): Promise<void> {
    return this.#receivers.stop();
  }
}

function chunkOf(messages: readonly Message[], drained: boolean): Chunk {
  return { messages, drained, cursorAfter: () => null };
}
