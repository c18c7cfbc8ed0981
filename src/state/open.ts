import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf, FatalError, messageOf, UsageError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import { migrate } from "./migrations.js";
import type { State } from "./sql.js";

/** The state holds customers' rows, so a new data folder is its owner's alone. */
export function makeDataFolder(folder: string): void {
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  } catch (error) {
    if (codeOf(error) !== "EEXIST" && codeOf(error) !== "ENOTDIR") throw error;
    throw new UsageError(`${folder} is a file, or is inside one. Set data_dir to a folder.`);
  }
}

export function stateFile({ data_dir }: Pick<Config, "data_dir">): string {
  return join(data_dir, "state.db");
}

const MOVED = "This state has been moved to PostgreSQL. Set state to its URL in the configuration.";

/** It outlasts the embedded state's file, so that a configuration that lacks `state` does not start a new, empty one. */
function movedFile({ data_dir }: Pick<Config, "data_dir">): string {
  return join(data_dir, "state.moved");
}

export function markMoved(config: Pick<Config, "data_dir">): void {
  writeFileSync(movedFile(config), `${MOVED}\n`, { flush: true });
}

/** Opens the state, creating or migrating it if need be. */
export async function openState(config: Pick<Config, "data_dir" | "state">): Promise<State> {
  let state: State | undefined;
  try {
    if (config.state === undefined) {
      if (existsSync(movedFile(config))) throw new UsageError(MOVED);
      makeDataFolder(config.data_dir);
      state = await (await import("./sqlite.js")).openSqlite(stateFile(config));
    } else {
      const { checkEncoding, openPostgres } = await import("./postgres.js");
      state = openPostgres(config.state);
      await checkEncoding(state);
    }
    await migrate(state);
    return state;
  } catch (error) {
    await state?.close();
    if (error instanceof FatalError || error instanceof UsageError) throw error;
    const next =
      config.state === undefined
        ? `Check that ${config.data_dir} can be written and has room. If state.db is damaged, restore it from a backup.`
        : "Check the URL under state, that the server is up, and that the user may create a schema.";
    throw new FatalError(`Cannot open the state: ${messageOf(error)}. ${next}`);
  }
}

/** A state that leaves nothing behind. */
export async function openScratchState(): Promise<State> {
  const state = await (await import("./sqlite.js")).openSqlite(":memory:");
  await migrate(state);
  return state;
}
