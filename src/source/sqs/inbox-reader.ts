import type { Message } from "../../model/message.js";
import type { Inbox } from "../source.js";

/** The inbox gives fewer if they are large. */
const PAGE = 1000;

/**
 * Hands out each inbox message once. Another process may commit a lower id late, as during a failover, so the place
 * in the inbox is only a shortcut: what counts is the set of ids that the router holds.
 */
export class InboxReader {
  readonly #handedOut = new Set<number>();
  #committed: (readonly number[])[] = [];
  #afterId = 0;
  /** The last page was full. */
  hasMore: boolean = false;

  constructor(private readonly inbox: Inbox) {}

  /** Takes effect at the next read, as one under way may have seen these rows before they were deleted. */
  committed(ids: readonly number[]): void {
    if (ids.length > 0) this.#committed.push(ids);
  }

  rewind(): void {
    this.#afterId = 0;
  }

  async read(): Promise<Message[]> {
    if (this.#committed.length > 0) this.rewind();
    for (const ids of this.#committed.splice(0)) for (const id of ids) this.#handedOut.delete(id);
    for (;;) {
      const page = await this.inbox.read(this.#afterId, PAGE);
      this.hasMore = page.length === PAGE;
      if (page.length === 0) return page;
      this.#afterId = page.at(-1)?.inboxId as number;
      const fresh = page.filter(({ inboxId }) => !this.#handedOut.has(inboxId as number));
      for (const { inboxId } of fresh) this.#handedOut.add(inboxId as number);
      if (fresh.length > 0) return fresh;
    }
  }
}
