import { once } from "node:events";
import type { Duplex } from "node:stream";
import { both } from "pg-copy-streams";
import { type Frame, readFrame, statusFrame } from "./pgoutput.js";
import { lsnText } from "./positions.js";
import type { Session } from "./session.js";

/** Past either, the connection is not read, and the server waits. */
const MAX_FRAMES = 10_000;
const MAX_BYTES = 8 * 1024 * 1024;

const STATUS_EVERY_MS = 1000;
/** After this, the server frees the slot of a process that has frozen, so that another can take the source over. */
export const SENDER_TIMEOUT_MS: number = 20_000;
const ASK_AFTER_MS = 10_000;
const CLOSE_MS = 1000;
const SILENT_MS = 120_000;
/** A server does not finish shutting down while a connection has yet to confirm what it was sent. */
const UNREAD_MS = 60_000;

/** The frames of one slot, from one position on, with a bounded queue. */
export class Replication {
  #frames: Frame[] = [];
  #bytes = 0;
  #error: Error | undefined;
  #wake: (() => void) | undefined;
  #heardAt = Date.now();
  #takenAt = Date.now();
  readonly #timer: NodeJS.Timeout;

  private constructor(
    private readonly session: Session,
    private readonly stream: Duplex,
    private confirmed: bigint,
  ) {
    stream.on("data", (bytes: Buffer) => this.#hear(bytes));
    stream.on("error", (error) => this.#fail(error));
    stream.on("end", () => this.#fail(new Error("the source database has ended the stream, as it does when it stops")));
    this.#timer = setInterval(() => this.#beat(), STATUS_EVERY_MS);
  }

  /** Takes a replication session over. Transactions that committed before `from` do not come. */
  static async start(session: Session, slot: string, publication: string, from: bigint): Promise<Replication> {
    await session.run(`set statement_timeout = 0; set lock_timeout = 0; set wal_sender_timeout = ${SENDER_TIMEOUT_MS}`);
    const start = `start_replication slot "${slot}" logical ${lsnText(from)} (proto_version '1', publication_names '"${publication}"')`;
    const stream = both(start, { alignOnCopyDataFrame: true, readableObjectMode: true, readableHighWaterMark: 4 });
    return new Replication(session, session.client.query(stream), from);
  }

  /** The frames that have come. Waits up to `waitMs` for the first. */
  async take(waitMs: number): Promise<Frame[]> {
    if (this.#frames.length === 0 && this.#error === undefined) {
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, waitMs);
        this.#wake = (): void => {
          clearTimeout(timer);
          resolve();
        };
      });
    }
    if (this.#error !== undefined) throw this.#error;
    const frames = this.#frames;
    [this.#frames, this.#bytes, this.#takenAt] = [[], 0, Date.now()];
    this.stream.resume();
    return frames;
  }

  confirm(lsn: bigint): void {
    this.confirmed = lsn;
    this.#sendStatus(false);
  }

  /** Gives the server a moment to read the last confirmation and let the slot go. Cutting the connection could lose that. */
  async close(): Promise<void> {
    const { connection } = this.session.client;
    const closed = new Error("the stream was closed");
    if (this.#error === undefined) {
      this.#error = closed;
      this.stream.resume();
      connection.end();
      await once(connection.stream, "close", { signal: AbortSignal.timeout(CLOSE_MS) }).catch(() => {});
    }
    this.#fail(closed);
  }

  #hear(bytes: Buffer): void {
    if (this.#error !== undefined) return;
    this.#heardAt = Date.now();
    const frame = readFrame(bytes);
    if (frame === undefined) return;
    if (frame.kind === "keepalive" && frame.wantsReply) this.#sendStatus(false);
    this.#frames.push(frame);
    this.#bytes += bytes.length;
    if (this.#frames.length >= MAX_FRAMES || this.#bytes >= MAX_BYTES) this.stream.pause();
    this.#wake?.();
    this.#wake = undefined;
  }

  #beat(): void {
    const now = Date.now();
    if (this.stream.isPaused()) this.#heardAt = now;
    if (now - this.#heardAt > SILENT_MS) {
      this.#fail(new Error(`the source database has sent nothing for ${SILENT_MS / 1000} s`));
    } else if (now - this.#takenAt > UNREAD_MS && this.#frames.length > 0) {
      this.#fail(new Error(`the stream was closed, as routing had not read it for ${UNREAD_MS / 1000} s`));
    } else this.#sendStatus(now - this.#heardAt > ASK_AFTER_MS);
  }

  #sendStatus(wantsReply: boolean): void {
    if (this.#error === undefined) this.stream.write(statusFrame(this.confirmed, wantsReply));
  }

  #fail(error: Error): void {
    this.#error ??= error;
    clearInterval(this.#timer);
    this.stream.destroy();
    this.session.client.connection.stream.destroy();
    this.#wake?.();
  }
}
