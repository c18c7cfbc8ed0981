import type { Message } from "../../model/message.js";
import type { Inbox } from "../source.js";

/** Enough to outlast a visibility timeout at the rate of a busy queue. */
const REMEMBERED_IDS = 100_000;

/**
 * Stores what the receivers get. One commit runs at a time, so inbox ids follow the order of receipt, and all that
 * arrives during a commit shares the next.
 */
export class InboxWriter {
  #waiting: Message[] = [];
  #nextCommit: Promise<void> | undefined;
  #lastCommit: Promise<void> = Promise.resolve();
  /** A message whose delete failed comes again, perhaps after a window has taken it out of the inbox. */
  #ids = new Set<unknown>();
  #olderIds = new Set<unknown>();

  constructor(private readonly inbox: Inbox) {}

  /** Durable when it returns. After one failure every later call fails too, so nothing overtakes. */
  add(messages: readonly Message[]): Promise<void> {
    this.#waiting.push(...messages);
    if (!this.#nextCommit) {
      this.#nextCommit = this.#lastCommit.then(() => this.#commit());
      this.#lastCommit = this.#nextCommit;
    }
    return this.#nextCommit;
  }

  /** Notes messages that are, or have been, in the inbox. */
  remember(messages: readonly Message[]): void {
    for (const { transport } of messages) this.#ids.add(transport.message_id);
    if (this.#ids.size < REMEMBERED_IDS) return;
    this.#olderIds = this.#ids;
    this.#ids = new Set();
  }

  async #commit(): Promise<void> {
    // A commit to SQLite blocks the thread, so let the answers that have already come join it.
    await new Promise(setImmediate);
    const fresh = new Map<unknown, Message>();
    for (const message of this.#waiting) {
      const id = message.transport.message_id;
      if (!this.#ids.has(id) && !this.#olderIds.has(id) && !fresh.has(id)) fresh.set(id, message);
    }
    this.#waiting = [];
    this.#nextCommit = undefined;
    if (fresh.size === 0) return;
    const messages = [...fresh.values()];
    await this.inbox.add(messages);
    this.remember(messages);
  }
}
