import type { KafkaSourceConfig } from "../../../config/kafka-source.js";
import type { Schemas } from "./schemas.js";

/** Loads the code that reads Avro only for a source that has a registry. It makes no call yet. */
export async function openSchemas({ schema_registry: config }: KafkaSourceConfig): Promise<Schemas | undefined> {
  if (config === undefined) return undefined;
  const [{ Schemas }, { Registry }] = await Promise.all([import("./schemas.js"), import("./registry.js")]);
  return new Schemas(new Registry(config));
}
