import type { Problem } from "./problem.js";

/** Where a message came from: file and line, SQS ids, or Kafka's topic, partition and offset. Shown to users. */
export type Transport = Readonly<Record<string, string | number | null>>;

export interface Message {
  /** The untouched text. Empty for a tombstone. */
  readonly body: string;
  readonly transport: Transport;
  /**
   * Set by a source that puts the body together: its text up to the payload, and the payload. Decoding them spares joining
   * each row to a copy of its schema wrapper, which is most of a message.
   */
  readonly parts?: { readonly wrapper: string; readonly payload: string };
  /** The Kafka record key. */
  readonly key?: string;
  /** SQS message attributes or Kafka headers. */
  readonly attributes?: Readonly<Record<string, string>>;
  /**
   * Why the body cannot be read. The message is quarantined. Bytes that are not UTF-8 come as
   * base64, with `body_encoding` in the transport. An oversized body stays where the transport points.
   */
  readonly unreadable?: Problem;
  /** What an `Outliner` kept of an unreadable body. */
  readonly outline?: string;
  /** Set on a message read from the inbox. The window that consumes it deletes it. */
  readonly inboxId?: number;
}
