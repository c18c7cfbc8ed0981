import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { installAvroConverters } from "./avro-converters.js";
import { startJava, writeProperties } from "./java.js";
import { freePort, until } from "./process.js";

/** A throwaway Kafka Connect worker on loopback, with Debezium's PostgreSQL and MariaDB connectors, and Avro if asked. */
export async function startConnect(broker: string, { avro = false } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "tenant-cdc-connect-"));
  const url = `http://127.0.0.1:${await freePort()}`;
  writeProperties(join(folder, "worker.properties"), {
    "bootstrap.servers": broker,
    listeners: url,
    "key.converter": "org.apache.kafka.connect.json.JsonConverter",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    "offset.storage.file.filename": join(folder, "offsets"),
    "offset.flush.interval.ms": 300,
    "plugin.discovery": "service_load",
    ...(avro && { "plugin.path": await installAvroConverters(folder) }),
  });
  const call = async (method: string, path: string, body?: object) => {
    const headers = { "content-type": "application/json" };
    const response = await fetch(url + path, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${text}`);
    return text && JSON.parse(text);
  };
  const main = ["org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties"];
  const stopServer = await startJava(folder, main, () => call("GET", "/health"));
  const task = async (name: string) => (await call("GET", `/connectors/${name}/status`)).tasks[0];
  return {
    /** Starts a connector. */
    async add(name: string, config: Record<string, string | number | boolean>) {
      await call("PUT", `/connectors/${name}/config`, config);
      await until(`connector ${name}`, () => task(name));
    },
    /** The stack trace of a connector that has failed. */
    failure: async (name: string): Promise<string | undefined> => (await task(name)).trace,
    /** The source position up to which Kafka has every record. */
    offset: async (name: string) => (await call("GET", `/connectors/${name}/offsets`)).offsets[0]?.offset,
    restart: (name: string) => call("POST", `/connectors/${name}/tasks/0/restart`),
    remove: (name: string) => call("DELETE", `/connectors/${name}`),
    log: () => readFileSync(join(folder, "log"), "utf8"),
    async stop() {
      await stopServer();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
