import type { Problem } from "./problem.js";

/** Where a message came from: file and line, SQS ids, or Kafka's topic, partition and offset. Shown to users. */
export type Transport = Readonly<Record<string, string | number | null>>;

export interface Message {
  /** The untouched text. Empty for a tombstone. */
  readonly body: string;
  readonly transport: Transport;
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
