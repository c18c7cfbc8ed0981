import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";

export interface Finished {
  readonly seconds: number;
  readonly stdout: string;
}

export interface Started<T> {
  /** Fails unless the process exits with 0. */
  readonly finished: Promise<T>;
  /** The first line that it prints, or all that it has printed when it ends. */
  readonly firstLine: Promise<string>;
  readonly pid: number;
  stop(): void;
}

/** The AWS clients find no real account, and look for none beyond this machine. */
export function isolateFromAws(): void {
  for (const name of Object.keys(process.env)) if (name.startsWith("AWS_")) delete process.env[name];
  Object.assign(process.env, {
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: "test",
    AWS_SECRET_ACCESS_KEY: "test",
  });
}

/** Times a whole process, from before it starts until it has ended. */
export function start(program: string, args: readonly string[], env: NodeJS.ProcessEnv = {}): Started<Finished> {
  const began = performance.now();
  const child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  let [stdout, stderr] = ["", ""];
  child.stdout.setEncoding("utf8").on("data", (text) => {
    stdout += text;
  });
  const firstLine = new Promise<string>((resolve) => {
    const look = (): void => {
      if (!stdout.includes("\n")) return;
      child.stdout.off("data", look);
      resolve(stdout.slice(0, stdout.indexOf("\n")));
    };
    child.stdout.on("data", look).on("end", () => resolve(stdout));
  });
  child.stderr.setEncoding("utf8").on("data", (text) => {
    stderr = (stderr + text).slice(-8000);
  });
  const kill = (): boolean => child.kill("SIGKILL");
  process.once("exit", kill);
  const finished = once(child, "close").then(([code, signal]): Finished => {
    process.off("exit", kill);
    if (code === 0) return { seconds: (performance.now() - began) / 1000, stdout };
    throw new Error(`${program} ended with ${code ?? signal}:\n${stdout.slice(-2000)}${stderr}`);
  });
  return { finished, firstLine, pid: child.pid ?? 0, stop: () => child.kill("SIGTERM") };
}

/** The unit of times in /proc, on every architecture that Node runs on. */
const TICKS_PER_SECOND: number = 100;

/** The processor time of a running process, with its threads and those of its children that have ended. */
export function cpuSecondsOf(pid: number): number {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  const times = stat
    .slice(stat.lastIndexOf(")") + 2)
    .split(" ")
    .slice(11, 15);
  return times.reduce((sum, ticks) => sum + Number(ticks), 0) / TICKS_PER_SECOND;
}
