import { readFileSync } from "node:fs";
import { Command } from "commander";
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
import { addBucketCommands, addOwnedWarehouseCommands } from "./owned.js";
import { addRowsCommands } from "./rows.js";
import { addRunCommand } from "./run.js";
import { addSimulateCommand } from "./simulate.js";
import { addSourcesCommands } from "./sources.js";
import { addStateCommands } from "./state.js";
import { addStatusCommand } from "./status.js";
import { addTableCommands } from "./tables.js";
import { addTenantsCommands } from "./tenants.js";

const { version }: { version: string } = JSON.parse(
  readFileSync(new URL("../../package.json", import.meta.url), "utf8"),
);

/** The whole command line. A mistake in the arguments is thrown, and does not end the process. */
export function createProgram(): Command {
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
    addTableCommands,
    addStateCommands,
    addAuditCommand,
    addSimulateCommand,
  ]) {
    add(program);
  }
  return program;
}
