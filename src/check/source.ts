import type { SourceConfig } from "../config/schema.js";
import type { Tables } from "../config/tables.js";
import { openFileSource } from "../source/file/file.js";
import { PostgresUpstream } from "../source/postgres/upstream.js";
import type { Inbox, Source } from "../source/source.js";

function noInbox(): never {
  throw new TypeError("a file source has no inbox");
}

const NO_INBOX: Inbox = { add: noInbox, read: noInbox, depth: noInbox };

/** Event files, with what the source would log as a warning added to `warnings`. */
export function openFiles(name: string, path: string, cursor: string | null, warnings: Set<string>): Promise<Source> {
  const ignore = (): void => {};
  const warn = (...parts: unknown[]): void => void warnings.add(String(parts.at(-1)));
  const log = { debug: ignore, info: ignore, warn, error: warn };
  return openFileSource({ type: "file", path }, { name, cursor, inbox: NO_INBOX, log });
}

/** Takes no message from a queue, and moves no cursor. */
export async function probeSource(
  name: string,
  source: SourceConfig,
  tables: Tables,
  cursor: string | null,
): Promise<string> {
  if (source.type === "postgres") return new PostgresUpstream(name, source, tables).check(cursor);
  if (source.type === "sqs") return (await import("../source/sqs/probe.js")).probeQueue(source);
  if (source.type === "kafka") return (await import("../source/kafka/probe.js")).probeKafka(source);
  const warnings = new Set<string>();
  const files = await openFiles(name, source.path, cursor, warnings);
  const { messages } = await files.read(0).finally(() => files.close());
  return [`${source.path} has ${messages.length > 0 ? "" : "no "}unread events`, ...warnings].join("; ");
}
