#!/usr/bin/env node
import { CommanderError } from "commander";
import { codeOf, DiskFullError, isDiskFull, messageOf, UsageError } from "../base/errors.js";
import { printable } from "./output.js";
import { createProgram } from "./program.js";

function exitCodeFor(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const message =
    isDiskFull(error) && !(error instanceof DiskFullError)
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
  await createProgram().parseAsync(args);
} catch (error) {
  process.exitCode = exitCodeFor(error);
}
