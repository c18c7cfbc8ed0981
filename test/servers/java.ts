import { execFile, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { until } from "./process.js";

const CACHE = fileURLToPath(new URL("../../.cache", import.meta.url));
export const SMALL = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"];

/** A folder in the cache. The first time, one of Maven's dependency goals fills it. */
export async function fromMaven(name: string, goal: string, ...args: string[]) {
  const folder = join(CACHE, name);
  if (existsSync(folder)) return folder;
  const partial = `${folder}.${process.pid}`;
  mkdirSync(partial, { recursive: true });
  const plugin = `org.apache.maven.plugins:maven-dependency-plugin:3.6.1:${goal}`;
  // Test files run side by side, and two Mavens must not fill its own repository at once.
  const maven = ["mvn", "-B", "-q", plugin, ...args, `-DoutputDirectory=${partial}`];
  await promisify(execFile)("flock", [join(CACHE, "maven.lock"), ...maven], { cwd: partial });
  await rename(partial, folder).catch(() => rm(partial, { recursive: true }));
  return folder;
}

/** The folder of the jars that one of this folder's POMs names. */
function jars(name = "pom.xml") {
  const pom = fileURLToPath(new URL(name, import.meta.url));
  const hash = createHash("sha256").update(readFileSync(pom)).digest("hex").slice(0, 12);
  return fromMaven(`jars-${hash}`, "copy-dependencies", "-f", pom);
}

export function writeProperties(file: string, properties: Record<string, string | number | boolean>) {
  const lines = Object.entries(properties).map(([name, value]) => `${name}=${value}\n`);
  writeFileSync(file, lines.join(""));
}

export async function runJava(folder: string, ...args: string[]) {
  await promisify(execFile)("java", [...SMALL, "-cp", `${await jars()}/*`, ...args], { cwd: folder });
}

/** Starts a class in `folder`, and waits until `ready` gives something truthy. Gives the function that stops it. */
export async function startJava(folder: string, args: string[], ready: () => unknown, pom?: string) {
  const classPath = `${await jars(pom)}/*`;
  const main = args.find((arg) => !arg.startsWith("-"));
  const log = openSync(join(folder, "log"), "a");
  const child = spawn("java", [...SMALL, "-cp", classPath, ...args], {
    cwd: folder,
    stdio: ["ignore", log, log],
  });
  closeSync(log);
  const exited = once(child, "exit");
  const kill = () => child.kill("SIGKILL");
  process.once("exit", kill);
  const stop = async () => {
    process.off("exit", kill);
    kill();
    await exited;
  };
  const failure = await until(`${main}`, () => child.exitCode !== null || ready(), 300_000).then(
    () => undefined,
    (error) => error,
  );
  if (failure === undefined && child.exitCode === null) return stop;
  await stop();
  const tail = readFileSync(join(folder, "log"), "utf8").slice(-4000);
  throw new Error(`${main} did not start:\n${tail}`, { cause: failure });
}
