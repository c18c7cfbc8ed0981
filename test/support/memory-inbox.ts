import type { Message } from "../../src/model/message.js";
import type { Inbox } from "../../src/source/source.js";

export class MemoryInbox implements Inbox {
  readonly waiting = new Map<number, Message>();
  readonly #messageIds = new Set<unknown>();
  #lastId = 0;

  async add(messages: readonly Message[]) {
    for (const message of messages) {
      if (this.#messageIds.has(message.transport.message_id)) continue;
      this.#messageIds.add(message.transport.message_id);
      this.waiting.set(++this.#lastId, { ...message, inboxId: this.#lastId });
    }
  }

  async read(afterId: number, limit: number) {
    const ids = [...this.waiting.keys()].filter((id) => id > afterId).sort((a, b) => a - b);
    return ids.slice(0, limit).map((id) => this.waiting.get(id) as Message);
  }

  async depth(limit: number) {
    return Math.min(this.waiting.size, limit);
  }

  /** What a window's commit does. */
  consume(inboxIds: readonly number[]) {
    for (const id of inboxIds) {
      this.#messageIds.delete(this.waiting.get(id)?.transport.message_id);
      this.waiting.delete(id);
    }
  }
}
