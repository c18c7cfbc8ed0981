import type { Log } from "../base/log.js";
import type { Tables } from "../config/tables.js";
import type { Message } from "../model/message.js";

/** At most about 2,000 messages or 2 MB, in transport order. */
export interface Chunk {
  readonly messages: readonly Message[];
  /** Nothing more is to be had for now, so `run --once` may finish. */
  readonly drained: boolean;
  /** The cursor from which a new source resumes after this chunk's first `count` messages, with `count` >= 1. */
  cursorAfter(count: number): string | null;
  /** Set if it has no messages, and yet `cursorAfter(0)` is a new cursor to commit. */
  readonly hasMoved?: boolean;
  /** Whether more of one source transaction follows the first `count` messages. Left out if only the messages can tell. */
  isInsideTransaction?(count: number): boolean;
}

/**
 * One change stream. A message is acknowledged only when it, or its outcome, is durable in the state.
 * After any error the router closes the source and opens a new one from the committed cursor, unless the error is a
 * `FatalError` or `UsageError`, which stops the source.
 */
export interface Source {
  /** The next messages. Waits up to about `waitMs` for the first. Calls never overlap. */
  read(waitMs: number): Promise<Chunk>;
  /** A window is durable. Messages that were read after its last one are still the router's, and do not come again. */
  committed(cursor: string | null, inboxIds: readonly number[]): Promise<void>;
  close(): Promise<void>;
}

/** One source's durable queue in the state, for transports that cannot seek. */
export interface Inbox {
  /** Durable when it returns. A `transport.message_id` that is already waiting is skipped. */
  add(messages: readonly Message[]): Promise<void>;
  /** Waiting messages with an `inboxId` above `afterId`, in id order. Concurrent adds may commit out of id order. */
  read(afterId: number, limit: number): Promise<Message[]>;
  /** How many messages wait, counted no further than `limit`. */
  depth(limit: number): Promise<number>;
}

/** What `tenant-cdc snapshot` asked for. */
export interface SnapshotRequest {
  readonly id: number;
  /** Null for all. */
  readonly tables: readonly string[] | null;
}

export interface SourceContext {
  readonly name: string;
  /** As last committed, or null for a new source. */
  readonly cursor: string | null;
  readonly inbox: Inbox;
  readonly log: Log;
}

/** What a source needs that reads a database directly. */
export interface DatabaseContext extends SourceContext {
  readonly tables: Tables;
  /** The tables of which the state may have rows. */
  readonly knownTables: ReadonlySet<string>;
  /** Whether the run ends when the source is drained. The source then need not give what comes after its opening. */
  readonly once: boolean;
  /** Fires when the run is told to stop. */
  readonly signal: AbortSignal;
  /** Makes a cursor durable at once. Only for use while the source is being opened. */
  save(cursor: string): Promise<void>;
  /** Those with an id above `afterId`, in order. */
  requests(afterId: number): Promise<SnapshotRequest[]>;
}
