import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { scratchFolder } from "../support/folders.js";
import { CREDENTIALS } from "./fauxqs.js";
import { fromMaven, SMALL } from "./java.js";
import { until } from "./process.js";

const VERSION = "3.6.1.Final";

/** The folder of the unpacked archive, which is not to be changed. */
export async function debeziumServerFiles() {
  const cached = await fromMaven(
    `debezium-server-${VERSION}`,
    "unpack",
    `-Dartifact=io.debezium:debezium-server-dist:${VERSION}:tar.gz`,
  );
  return join(cached, "debezium-server");
}

/** Debezium Server as it is when freshly unpacked, sending to a loopback queue. It goes when the running test ends. */
export async function unpackDebeziumServer(queue: { queue_url: string; region: string; endpoint: string }) {
  const folder = scratchFolder();
  const unpacked = await debeziumServerFiles();
  for (const name of readdirSync(unpacked).filter((name) => name !== "config")) {
    symlinkSync(join(unpacked, name), join(folder, name));
  }
  mkdirSync(join(folder, "config"));

  const java = await promisify(execFile)("bash", [fileURLToPath(new URL("../../.ci/java", import.meta.url))]);
  // Nothing else is inherited, so run.sh starts no JMX port, metrics exporter or telemetry agent.
  const env = {
    PATH: process.env.PATH,
    JAVA_HOME: java.stdout.trim(),
    JAVA_OPTS: SMALL.join(" "),
    OTEL_SDK_DISABLED: "true",
    QUARKUS_HTTP_HOST: "127.0.0.1",
    QUARKUS_HTTP_PORT: "0",
    QUEUE_URL: queue.queue_url,
    DB_PASSWORD: "test-password",
    AWS_REGION: queue.region,
    AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: "true",
  };

  function start(properties: string) {
    const settings = `${properties}\ndebezium.sink.sqs.endpoint=${queue.endpoint}\n`;
    writeFileSync(join(folder, "config/application.properties"), settings);
    const child = spawn("bash", ["run.sh"], { cwd: folder, env, stdio: ["ignore", "pipe", "pipe"] });
    let log = "";
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => {
        log += text;
      });
    }
    const exited = once(child, "close").then(([code]) => code);
    const stop = (signal: NodeJS.Signals = "SIGTERM") => {
      child.kill(signal);
      return exited;
    };
    onTestFinished(() => stop("SIGKILL"));
    return {
      log: () => log,
      /** Waits for the server to end by itself, and gives its exit code. */
      exit: () => until("Debezium Server to exit", () => child.exitCode !== null).then(() => exited),
      stop,
      /** Waits for something that the server brings about. Fails with its log if it exits instead. */
      async until(what: string, probe: () => unknown) {
        const failure = await until(what, () => child.exitCode !== null || probe(), 120_000).then(
          () => undefined,
          (error) => error,
        );
        if (failure === undefined && child.exitCode === null) return;
        throw new Error(`Debezium Server did not reach ${what}:\n${log.slice(-6000)}`, { cause: failure });
      },
    };
  }
  return { folder, start };
}
