import type { Decoded } from "../decode/event.js";
import type { Chunk } from "../source/source.js";

/** A larger transaction may be split between windows, since a window is held in memory. */
const MAX_MESSAGES = 50_000;
const MAX_BYTES = 64 * 1024 * 1024;
/** The marker of a transaction's end may have been filtered out, or be on a partition that is behind. */
const MAX_SILENCE_MS = 5000;

/**
 * Follows where the source's transactions end. A warehouse loads whole windows, so if no window ends inside a transaction,
 * no reader sees a part of one. A source tells that itself, or its stream has Debezium's BEGIN and END markers.
 */
export class Transactions {
  #isInside = false;
  /** Whether the last message belongs to a transaction whose bounds are known. */
  #isBounded = false;
  #messages = 0;
  #bytes = 0;
  #heardAt = 0;

  get isInside(): boolean {
    return this.#isInside;
  }

  /** Call it for a chunk's message number `count`, from 1, or with 0 for a chunk that has none. */
  note(chunk: Chunk, count: number, event: Decoded | undefined): void {
    const wasInside = this.#isInside;
    const marker = event?.kind === "ignored" ? event.transaction : undefined;
    this.#isInside = chunk.isInsideTransaction?.(count) ?? (marker === undefined ? wasInside : marker === "BEGIN");
    this.#isBounded = wasInside || this.#isInside || chunk.isInsideTransaction !== undefined;
    this.#messages = (wasInside ? this.#messages : 0) + 1;
    this.#bytes = (wasInside ? this.#bytes : 0) + (chunk.messages[count - 1]?.body.length ?? 0);
  }

  /** The source has given messages. */
  hear(now: number): void {
    this.#heardAt = now;
  }

  /** Whether a window that is due must stay open. `hasTasks` says that the last message's work is not done. */
  holdOpen(now: number, hasTasks: boolean): boolean {
    if (!this.#isBounded || this.#messages > MAX_MESSAGES || this.#bytes > MAX_BYTES) return false;
    return hasTasks || (this.#isInside && now - this.#heardAt < MAX_SILENCE_MS);
  }
}
