import { readFileSync } from "node:fs";
import { format, parse } from "node:path";
import { parseEnv } from "node:util";
import { codeOf, messageOf, UsageError } from "../base/errors.js";

/** `tenant-cdc.env` for `tenant-cdc.yaml`. It keeps secrets out of the file that is shared. */
export function envFileOf(config: string): string {
  const { dir, name } = parse(config);
  return format({ dir, name, ext: ".env" });
}

/** The variables that a configuration's env file sets, if it has one. */
export function readEnvFile(config: string): object {
  try {
    return parseEnv(new TextDecoder().decode(readFileSync(envFileOf(config))));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return {};
    throw new UsageError(`${messageOf(error)}. Let this user read that file, or remove it and set its variables.`);
  }
}
