import { describe, expect, it, onTestFinished } from "vitest";
import type { Message } from "../../src/model/message.js";
import type { DatabaseContext, Inbox, Source, SourceContext } from "../../src/source/source.js";
import { MemoryInbox } from "../support/memory-inbox.js";

/** A new, empty stream with one order: a folder, a message group or a partition. */
export interface Stream {
  /** Appends messages, which a source can have once this returns. */
  publish(bodies: string[]): Promise<void>;
  open(context: SourceContext & Pick<DatabaseContext, "save">): Promise<Source>;
  /** Where a stream that had to be prepared starts. */
  cursor?: string | null;
  /** For a source that makes its own messages: the published text that one carries. */
  unwrap?(message: Message): string;
  /** The server refuses characters above U+FFFF. */
  noEmoji?: boolean;
  /** The default is one in memory. */
  inbox?: Consumer["inbox"];
}

type Read = Message & { cursor(): string | null };

export const silentLog = { debug() {}, info() {}, warn() {}, error() {} };
export const bodiesOf = (messages: readonly Message[]) => messages.map(({ body }) => body);
export const numbered = (from: number, count: number) =>
  Array.from({ length: count }, (_, index) => `{"n":${from + index}}`);

/** Drives a source as the router does, and keeps what the state would keep. */
export class Consumer {
  cursor: string | null = null;
  inbox: Inbox & { consume(inboxIds: readonly number[]): unknown } = new MemoryInbox();
  log: SourceContext["log"] = silentLog;
  source: Source | undefined;
  waitMs = 50;
  unwrap = ({ body }: Message) => body;

  constructor(readonly open: Stream["open"]) {
    onTestFinished(() => this.close());
  }

  /** Opens the source from what was committed, closing the one before. */
  async restart() {
    await this.close();
    const save = async (cursor: string) => {
      this.cursor = cursor;
    };
    this.source = await this.open({ name: "kds", cursor: this.cursor, inbox: this.inbox, log: this.log, save });
    return this;
  }

  async close() {
    const { source } = this;
    this.source = undefined;
    await source?.close();
  }

  /** Reads until the source is drained, as `run --once` does. */
  drain() {
    return this.#readUntil((_, drained) => drained);
  }

  /** Reads until at least `count` messages have come, as `run` does. */
  take(count: number) {
    return this.#readUntil((read) => read >= count);
  }

  /** Makes a window durable. A crash can come before the source hears of it. */
  async commit(window: readonly Read[], { tellSource = true } = {}) {
    const inboxIds = window.flatMap(({ inboxId }) => inboxId ?? []);
    if (window.length > 0) this.cursor = window[window.length - 1].cursor();
    await this.inbox.consume(inboxIds);
    if (tellSource) await this.source?.committed(this.cursor, inboxIds);
  }

  async #readUntil(done: (read: number, drained: boolean) => boolean) {
    const read: Read[] = [];
    const deadline = Date.now() + 90_000;
    while (Date.now() < deadline) {
      const chunk = await (this.source as Source).read(this.waitMs);
      expect(chunk.messages.length).toBeLessThanOrEqual(2500);
      read.push(
        ...chunk.messages.map((message, index) => ({
          ...message,
          body: this.unwrap(message),
          cursor: () => chunk.cursorAfter(index + 1),
        })),
      );
      if (done(read.length, chunk.drained)) return read;
    }
    throw new Error(`timed out after ${read.length} messages`);
  }
}

/** What every source must do. `create` runs inside each test, so it may call `onTestFinished`. */
export function sourceContract(name: string, create: () => Stream | Promise<Stream>) {
  const start = async (bodies: string[]) => {
    const stream = await create();
    if (bodies.length > 0) await stream.publish(bodies);
    const consumer = new Consumer((context) => stream.open(context));
    consumer.inbox = stream.inbox ?? consumer.inbox;
    consumer.cursor = stream.cursor ?? null;
    consumer.unwrap = stream.unwrap ?? consumer.unwrap;
    return { stream, consumer: await consumer.restart() };
  };

  describe(`${name} keeps the source contract`, () => {
    it("reports an empty stream as drained", async () => {
      const { consumer } = await start([]);
      expect(await consumer.drain()).toEqual([]);
    });

    it("gives every message once and in order before it reports drained, with no commit between", async () => {
      const { consumer } = await start(numbered(0, 2600));
      const read = await consumer.drain();
      expect(bodiesOf(read)).toEqual(numbered(0, 2600));
      expect(new Set(read.map(({ transport }) => JSON.stringify(transport))).size).toBe(2600);
      expect(await consumer.drain()).toEqual([]);
    });

    it("leaves bodies untouched, JSON or not", async () => {
      const { stream, consumer } = await start([]);
      const text = `{"s":"é 漢 ${stream.noEmoji ? "" : "🍔"} \\n"}`;
      const bodies = ['{"n": 12345678901234567890.10}', text, "not json", ` {"s":"${"x".repeat(200_000)}"} `];
      await stream.publish(bodies);
      await consumer.restart();
      const read = await consumer.drain();
      expect(bodiesOf(read)).toEqual(bodies);
      expect(read.filter(({ unreadable }) => unreadable)).toEqual([]);
    });

    it("follows messages that come after it was drained", async () => {
      const { stream, consumer } = await start(numbered(0, 3));
      await consumer.commit(await consumer.drain());
      await stream.publish(numbered(3, 3));
      expect(bodiesOf(await consumer.take(3))).toEqual(numbered(3, 3));
    });

    it("gives again what was read but not committed", async () => {
      const { consumer } = await start(numbered(0, 25));
      const first = await consumer.drain();
      const again = await (await consumer.restart()).drain();
      expect(bodiesOf(again)).toEqual(numbered(0, 25));
      expect(again.map(({ transport }) => transport)).toEqual(first.map(({ transport }) => transport));
    });

    it.each([true, false])("resumes after a window that ends inside a chunk (told of it: %s)", async (tellSource) => {
      const { consumer } = await start(numbered(0, 25));
      await consumer.commit((await consumer.drain()).slice(0, 7), { tellSource });
      const rest = await (await consumer.restart()).drain();
      expect(bodiesOf(rest)).toEqual(numbered(7, 18));
      await consumer.commit(rest, { tellSource });
      expect(await (await consumer.restart()).drain()).toEqual([]);
    });

    it("does not repeat messages that were read past a committed window", async () => {
      const { stream, consumer } = await start(numbered(0, 25));
      const read = await consumer.drain();
      await consumer.commit(read.slice(0, 7));
      await stream.publish(numbered(25, 5));
      const more = await consumer.take(5);
      expect(bodiesOf([...more, ...(await consumer.drain())])).toEqual(numbered(25, 5));
      await consumer.commit([...read.slice(7), ...more.slice(0, 2)]);
      expect(bodiesOf(await (await consumer.restart()).drain())).toEqual(numbered(27, 3));
    });

    it("finds what was published while it was closed", async () => {
      const { stream, consumer } = await start(numbered(0, 5));
      await consumer.commit(await consumer.drain());
      await consumer.close();
      await stream.publish(numbered(5, 5));
      expect(bodiesOf(await (await consumer.restart()).drain())).toEqual(numbered(5, 5));
    });
  });
}
