import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { FatalError, messageOf } from "../base/errors.js";

/** Throws unless the folder could be written, or made. Touches nothing. */
export function requireWritable(folder: string, setting: string): void {
  let existing = folder;
  while (!existsSync(existing) && existing !== dirname(existing)) existing = dirname(existing);
  try {
    if (!statSync(existing).isDirectory()) throw new Error(`${existing} is not a folder`);
    accessSync(existing, constants.W_OK | constants.X_OK);
  } catch (error) {
    throw new FatalError(`${messageOf(error)}. Set ${setting} to a folder that this user may write.`);
  }
}
