import { once } from "node:events";
import { type Command, InvalidArgumentError } from "commander";
import { configOf, stopSignal, withControl, withExamples } from "./context.js";
import { print } from "./output.js";

export const LOOPBACK: string = "127.0.0.1";

export function portNumber(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65_535) {
    throw new InvalidArgumentError("Expected a port from 1 to 65535, or 0 for any free one.");
  }
  return Number(text);
}

function hostName(text: string): string {
  // To Node, a blank host means every address.
  if (text.trim() === "") throw new InvalidArgumentError("Expected an address of this machine.");
  return text;
}

export function addConsoleCommand(program: Command): void {
  const command = program
    .command("console")
    .description("serve the web console until stopped, with or without a running pipeline")
    .option("--port <port>", "the port to listen on; the default is any free one", portNumber)
    .option("--host <address>", "the address to listen on", hostName, LOOPBACK)
    .action(serveConsole);
  withExamples(command, "console", "console --port 8080");
}

async function serveConsole({ host, port = 0 }: { host: string; port?: number }, command: Command): Promise<void> {
  const signal = stopSignal();
  const [{ startServer }, { Tasks }] = await Promise.all([import("../http/server.js"), import("../http/tasks.js")]);
  await withControl(command, async ({ config, state }) => {
    const tasks = new Tasks(state, () => configOf(command), signal);
    const token = config.http?.token;
    const server = await startServer({ config, state, host, port, tasks });
    await print(server.link);
    const how =
      token === undefined ? "Open this link, and keep it to yourself." : "Open this link, and enter http.token.";
    process.stderr.write(`${how} Ctrl-C stops the console.\n`);
    if (!signal.aborted) await once(signal, "abort");
    await server.close();
    await tasks.settled();
  });
}
