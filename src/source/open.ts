import type { SourceConfig } from "../config/schema.js";
import type { Tables } from "../config/tables.js";
import { openFileSource } from "./file/file.js";
import { PostgresUpstream } from "./postgres/upstream.js";
import type { DatabaseContext, Source } from "./source.js";
import type { Upstream } from "./upstream.js";

export async function openSource(config: SourceConfig, context: DatabaseContext): Promise<Source> {
  switch (config.type) {
    case "file":
      return openFileSource(config, context);
    case "sqs":
      return (await import("./sqs/sqs.js")).openSqsSource(config, context);
    case "kafka":
      return (await import("./kafka/kafka.js")).openKafkaSource(config, context);
    case "postgres":
      return (await import("./postgres/postgres.js")).openPostgresSource(config, context);
  }
}

/** Undefined for a source that reads another program's stream. */
export function upstreamOf(name: string, config: SourceConfig | undefined, tables: Tables): Upstream | undefined {
  return config?.type === "postgres" ? new PostgresUpstream(name, config, tables) : undefined;
}
