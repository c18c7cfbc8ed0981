#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { Command, CommanderError } from "commander";
import { codeOf, isDiskFull, messageOf, UsageError } from "../base/errors.js";
import { addAuditCommand } from "./audit.js";
import { addBatchesCommands } from "./batches.js";
import { addCheckCommand } from "./check.js";
import { addConfigCommands } from "./config.js";
import { addConsoleCommand } from "./console.js";
import { withExamples } from "./context.js";
import { addDemoCommand } from "./demo.js";
import { addExplainCommand } from "./explain.js";
import { addHeldCommands } from "./held.js";
import { addInitCommand } from "./init.js";
import { addMappingsCommands } from "./mappings.js";
import { printable } from "./output.js";
import { addBucketCommands, addOwnedWarehouseCommands } from "./owned.js";
import { addRowsCommands } from "./rows.js";
import { addRunCommand } from "./run.js";
import { addSimulateCommand } from "./simulate.js";
import { addSourcesCommands } from "./sources.js";
import { addStateCommands } from "./state.js";
import { addStatusCommand } from "./status.js";
import { addTenantsCommands } from "./tenants.js";
import { addWarehouseCommands } from "./warehouse.js";

const { version }: { version: string } = JSON.parse(
  readFileSync(new URL("../../package.json", import.meta.url), "utf8"),
);

const program = new Command("tenant-cdc")
  .description("Splits one shared database's change stream into one warehouse per customer.")
  .version(version)
  .option("-c, --config <file>", "the configuration", "tenant-cdc.yaml")
  .configureHelp({ showGlobalOptions: true })
  .showHelpAfterError("(add --help for usage)")
  .exitOverride();
withExamples(program, "demo", "tenants import tenants.csv", "mappings import mappings.csv", "run --once", "status");

for (const add of [
  addDemoCommand,
  addInitCommand,
  addCheckCommand,
  addRunCommand,
  addStatusCommand,
  addConsoleCommand,
  addExplainCommand,
  addMappingsCommands,
  addTenantsCommands,
  addOwnedWarehouseCommands,
  addBucketCommands,
  addRowsCommands,
  addConfigCommands,
  addHeldCommands,
  addSourcesCommands,
  addBatchesCommands,
  addWarehouseCommands,
  addStateCommands,
  addAuditCommand,
  addSimulateCommand,
]) {
  add(program);
}

function exitCodeFor(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const message =
    isDiskFull(error) && !/nothing is lost/i.test(messageOf(error))
      ? "The disk is full. Free some space, and try again."
      : messageOf(error);
  process.stderr.write(`error: ${message.split("\n").map(printable).join("\n")}\n`);
  // Only a fault of this program's own is worth its stack.
  if (error instanceof TypeError || error instanceof RangeError) process.stderr.write(`${error.stack}\n`);
  return error instanceof UsageError ? 2 : 1;
}

// A reader such as `head` may leave early.
process.stdout.on("error", (error) => process.exit(codeOf(error) === "EPIPE" ? 0 : exitCodeFor(error)));

// SQL that opens with a comment line would be taken for an option.
const args = process.argv.map((argument) => (/^--.*\r?\n/.test(argument) ? ` ${argument}` : argument));

try {
  await program.parseAsync(args);
} catch (error) {
  process.exitCode = exitCodeFor(error);
}
