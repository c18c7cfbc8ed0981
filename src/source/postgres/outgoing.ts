import type { Message } from "../../model/message.js";
import type { Chunk } from "../source.js";
import { type Cursor, writeCursor } from "./cursor.js";

const MAX_MESSAGES = 2000;
const MAX_BYTES = 2 * 1024 * 1024;
/** While the tables are quiet and the log grows, the cursor is committed this often, so that the slot can let the log go. */
const QUIET_COMMIT_MS = 2000;

/** The messages that are ready for the router, each with the cursor that follows it. */
export class Outgoing {
  #messages: Message[] = [];
  #cursors: Cursor[] = [];
  /** Follows all of the messages. */
  #cursor: Cursor;
  /** The last that the router was given. */
  #given: Cursor;
  #givenAt = 0;
  /** The end of a transaction whose messages the router has had already. */
  #lateEnd: Cursor | undefined;

  constructor(start: Cursor) {
    this.#cursor = start;
    this.#given = start;
  }

  get cursor(): Cursor {
    return this.#cursor;
  }

  get isEmpty(): boolean {
    return this.#messages.length === 0 && this.#lateEnd === undefined;
  }

  add(message: Message, after: Cursor): void {
    this.#messages.push(message);
    this.#cursors.push(after);
    this.#cursor = after;
  }

  /** Goes on with no message. Once the last message's transaction has ended, its cursor says so. */
  moveTo(cursor: Cursor): void {
    this.#cursor = cursor;
    if (cursor.skip > 0) return;
    if (this.#cursors.length > 0) this.#cursors[this.#cursors.length - 1] = cursor;
    else if (this.#given.skip > 0) this.#lateEnd = cursor;
  }

  /** `drained` holds once the messages are all taken. With `flush`, a cursor that has moved does not wait for its time. */
  take(drained: boolean, flush: boolean): Chunk {
    let count = 0;
    for (let bytes = 0; this.#lateEnd === undefined && count < MAX_MESSAGES && bytes < MAX_BYTES; count++) {
      const message = this.#messages[count];
      if (message === undefined) break;
      bytes += message.body.length;
    }
    const messages = this.#messages.splice(0, count);
    const cursors = [this.#lateEnd ?? this.#cursor, ...this.#cursors.splice(0, count)];
    const cursorAt = (taken: number): Cursor => cursors[taken] as Cursor;
    const last = cursorAt(count);
    const isDue =
      flush ||
      this.#lateEnd !== undefined ||
      last.plan !== this.#given.plan ||
      Date.now() - this.#givenAt >= QUIET_COMMIT_MS;
    // Changes that are left out move the cursor into a transaction, for which no window should wait.
    const hasMoved = count === 0 && last !== this.#given && last.skip === 0 && isDue;
    if (count > 0 || hasMoved) [this.#given, this.#givenAt] = [last, Date.now()];
    this.#lateEnd = undefined;
    return {
      messages,
      drained: drained && this.isEmpty,
      hasMoved,
      cursorAfter: (taken) => writeCursor(cursorAt(taken)),
      isInsideTransaction: (taken) => cursorAt(taken).skip > 0,
    };
  }
}
