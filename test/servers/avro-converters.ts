import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { debeziumServerFiles } from "./debezium-server.js";

export const CONFLUENT = "io.confluent.connect.avro.AvroConverter";
export const APICURIO = "io.apicurio.registry.utils.converter.AvroConverter";

/** Confluent publishes nothing to Maven Central, but Debezium Server's archive has both converters. */
const CONFLUENT_JARS = /^(avro-|common-utils|commons-compress|guava|kafka-(avro|connect-avro|schema)-)/;
const APICURIO_JARS =
  /^(apicurio|kiota|microsoft-kiota|std-uritemplate|vertx-(core|auth|web|uri)|netty-|opentelemetry-(api|context|common)-\d|commons-(lang3|io|codec))/;

/** Makes a Kafka Connect plugin of each Avro converter under `folder`, and gives the `plugin.path`. */
export async function installAvroConverters(folder: string) {
  const files = await debeziumServerFiles();
  const plugins = join(folder, "plugins");
  const link = (plugin: string, from: string, names: RegExp) => {
    mkdirSync(join(plugins, plugin), { recursive: true });
    for (const name of readdirSync(from).filter((name) => names.test(name))) {
      symlinkSync(join(from, name), join(plugins, plugin, name));
    }
  };
  const cassandra = join(files, "connectors/debezium-connector-cassandra-4");
  link("confluent", cassandra, CONFLUENT_JARS);
  link("apicurio", join(files, "lib"), APICURIO_JARS);
  link("apicurio", cassandra, /^(avro-|commons-compress)/);

  // This release of Confluent's is older than the manifests by which the worker finds plugins.
  const services = join(folder, "manifest/META-INF/services");
  mkdirSync(services, { recursive: true });
  writeFileSync(join(services, "org.apache.kafka.connect.storage.Converter"), CONFLUENT);
  execFileSync("jar", ["cf", join(plugins, "confluent/manifest.jar"), "-C", join(folder, "manifest"), "."]);
  return plugins;
}
