import { userInfo } from "node:os";
import { type Command, InvalidArgumentError } from "commander";
import type { Config } from "../config/config.js";
import type { Destinations } from "../delivery/destinations.js";
import type { Control } from "../operations/control.js";
import { printable } from "./output.js";

// Commands import what they need when they run, so that each starts quickly.

export async function configOf(command: Command): Promise<Config> {
  const { readConfig } = await import("../config/config.js");
  return readConfig(command.optsWithGlobals<{ config: string }>().config);
}

function actorName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container's user may have no name.
    return `uid ${process.getuid?.()}`;
  }
}

export async function withState<T>(config: Config, work: (control: Control) => Promise<T>): Promise<T> {
  const state = await (await import("../state/open.js")).openState(config);
  try {
    return await work({ config, state, actor: actorName() });
  } finally {
    await state.close();
  }
}

export async function withControl<T>(command: Command, work: (control: Control) => Promise<T>): Promise<T> {
  return withState(await configOf(command), work);
}

/** For a command that may change the registries. Its change is marked even if it fails afterwards. */
export function withRegistries<T>(command: Command, work: (control: Control) => Promise<T>): Promise<T> {
  return withControl(command, async (control) => {
    const { readMeta } = await import("../state/meta.js");
    const before = await readMeta(control.state);
    try {
      return await work(control);
    } finally {
      if ((await readMeta(control.state)).revision !== before.revision) {
        const warning = await (await import("../operations/mark.js")).markChange(control);
        if (warning !== null) process.stderr.write(`Warning: ${printable(warning)}\n`);
      }
    }
  });
}

export async function withDestinations<T>(
  { config, state }: Control,
  work: (destinations: Destinations) => Promise<T>,
): Promise<T> {
  const [{ Destinations }, { createLog }] = await Promise.all([
    import("../delivery/destinations.js"),
    import("../base/log.js"),
  ]);
  const destinations = await Destinations.open(config, state, createLog("warn"));
  return work(destinations).finally(() => destinations.close());
}

/** Adds a command that reports, with `--json` and its examples. */
export function reporting(parent: Command, usage: string, description: string, ...examples: string[]): Command {
  const command = parent.command(usage).description(description).option("--json", "print JSON, for scripts");
  return examples.length > 0 ? withExamples(command, ...examples) : command;
}

export function withExamples(command: Command, ...examples: string[]): Command {
  return command.addHelpText(
    "after",
    `\nExamples:\n${examples.map((example) => `  tenant-cdc ${example}`).join("\n")}`,
  );
}

export function positiveInteger(text: string): number {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError("Expected a whole number from 1.");
  return Number(text);
}

/** Fires on SIGTERM or Ctrl-C. A second one ends the process at once, which loses nothing either. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGTERM", "SIGINT"] as const) process.once(name, () => controller.abort());
  return controller.signal;
}
